"""Builds the routine steps that repeat one recorded action."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from app.routines.compiler import (
    derived_parameters,
    item_selection,
    locator_builder,
    url_parameters,
    validation,
)
from app.routines.compiler.expectation_builder import ExpectationBuilder
from app.routines.compiler.model_steps import build_model_instruction
from app.routines.compiler.parameter_names import choose_field_name
from app.routines.compiler.parameters import ParameterExtractor, is_short, limit_wildcards
from app.routines.compiler.read_steps import ReadPlanner
from app.routines.compiler.traced_actions import TracedAction
from app.routines.schema import VERBATIM_FIELDS, RoutineStep
from app.routines.serialization import validate_step
from app.routines.values.recorded_requests import RecordedRequests
from app.screens.action_tools import MASKED_TEXT
from app.screens.matching import templates
from app.screens.matching.locator import Locator
from app.screens.matching.postconditions import strip_url_query
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers


class ActionStepBuilder:
    """Call `build_steps` for each action in order: a step depends on what the earlier ones selected."""

    def __init__(
        self,
        actions: Sequence[TracedAction],
        extractor: ParameterExtractor,
        reads: ReadPlanner,
        requests: RecordedRequests,
    ) -> None:
        self.locator_errors: list[str] = []
        self._actions = actions
        self._extractor = extractor
        self._reads = reads
        self._requests = requests
        self._expectations = ExpectationBuilder(extractor)
        self._is_on_record = False

    def get_previous_action(self, action: TracedAction) -> TracedAction | None:
        earlier_actions = reversed(self._actions[: self._actions.index(action)])
        return next((earlier for earlier in earlier_actions if earlier.step.tool != "scroll"), None)

    def build_steps(self, action: TracedAction) -> list[RoutineStep]:
        action.is_on_record = self._is_on_record
        if action.is_on_record:
            self._extractor.varying_texts |= _find_record_titles(action, self._extractor)
        steps = self._build_required_steps(action)
        if steps and action.step.tool != "ask_user":
            self._track_record(steps[-1], action)
        is_optional = action.is_optional and not any(step.on and _selects_record(step.on) for step in steps)
        return [step.model_copy(update={"optional": is_optional and step.do != "model"}) for step in steps]

    def _build_required_steps(self, action: TracedAction) -> list[RoutineStep]:
        tool, arguments, trace, extractor = (
            action.step.tool,
            action.step.arguments,
            action.trace,
            self._extractor,
        )
        if tool == "ask_user":
            return self._build_ask_steps(action)
        if tool == "hand_over":
            return [validate_step(do=tool, text=extractor.generalize_text(arguments["reason"]))]
        if tool == "scroll" and not trace.effect.change:
            return []
        if MASKED_TEXT in (action.text, arguments.get("keys")):
            on = self._build_locator(action)
            request_fields = self._requests.build_step_fields(trace.moment, extractor.values)
            target_text = on.describe_element(extractor.values) if on else "its field"
            text = f"Type the {'card detail' if trace.card_entry else 'password'} into {target_text}."
            return [
                validate_step(do="hand_over", text=templates.escape_template(text), on=on),
                *[validate_step(do="press", keys="Enter", on=on, asks=trace.asks, **request_fields)]
                * bool(arguments.get("enter")),
            ]
        is_judged = (
            self._reads.has_unlocatable_source(action) or action.step.number in extractor.proposal.judged
        )
        if instruction := build_model_instruction(action, extractor, is_judged=is_judged):
            return [validate_step(do="model", text=instruction)]
        fields = self._build_argument_fields(action)
        if action.boxes:
            return self._build_box_steps(action, fields["text"])
        if tool == "extract_table":  # its only element is the control for the next page
            table = trace.table and trace.table.model_dump()
            return [self._complete_step(action, table=table, next=self._build_next_locator(action), **fields)]
        to = locator_builder.build_drop_locator(action, extractor) if trace.to else None
        return [self._complete_step(action, on=self._build_locator(action), to=to, **fields)]

    def _complete_step(self, action: TracedAction, **fields: Any) -> RoutineStep:
        """Build the step and its postcondition, and validate both on the recorded snapshots."""
        values, do = self._extractor.values, {"click_at": "click"}.get(action.step.tool, action.step.tool)
        verbatim_fields = {
            name: value for name in VERBATIM_FIELDS if (value := action.step.arguments.get(name))
        }
        step = validate_step(do=do, asks=tuple(dict.fromkeys(action.trace.asks)), **verbatim_fields, **fields)
        expectation = self._expectations.build_expectation(
            step, action, self._reads.list_variable_values(action), is_last=action is self._actions[-1]
        )
        step = step.model_copy(update={"expect": expectation})
        step = step.model_copy(
            update={"expect": validation.retain_valid_postconditions(step, action, values)}
        )
        step = step.model_copy(update=self._requests.build_step_fields(action.trace.moment, values))
        self.locator_errors += validation.list_locator_errors(step, action, values)
        warnings = validation.list_warnings(step, action, values)
        if item_selection.is_unexplained_choice(action, self._extractor):
            warnings += (validation.UNNAMED_ITEM_WARNING,)
        if step.url and url_parameters.has_unexplained_user_name(
            action.step.arguments["url"], self._extractor
        ):
            warnings += (validation.USER_NAME_WARNING,)
        return step.model_copy(update={"warnings": warnings})

    def _build_locator(self, action: TracedAction) -> Locator | None:
        if not action.trace.on:
            return None
        if action.boxes:
            return locator_builder.build_box_locator(action.boxes[0], self._extractor)
        previous = self.get_previous_action(action)
        is_result = bool(previous and item_selection.is_search_result(action, previous))
        return locator_builder.build_locator(action, self._extractor, is_result=is_result)

    def _build_next_locator(self, action: TracedAction) -> Locator | None:
        """A list can have its pager twice, and either one will do."""
        locator = self._build_locator(action)
        return locator and Locator(
            role=locator.role, name=locator.name, place=locator.place, area=locator.area
        )

    def _build_box_steps(self, action: TracedAction, pattern: str) -> list[RoutineStep]:
        """The last box gets the rest of the value, so that a value that is too long fails its check."""
        names = templates.list_variable_names(pattern)
        if [pattern] != [f"{{{name}}}" for name in names]:
            self.locator_errors.append("The text of a row of boxes is not one value.")
            return [
                validate_step(
                    do="hand_over", text="Type the code into its boxes.", on=self._build_locator(action)
                )
            ]
        action.boxes[-1].is_login, action.boxes[-1].is_on_record = action.is_login, action.is_on_record
        return [
            self._complete_step(
                box,
                on=locator_builder.build_box_locator(box, self._extractor),
                text=f"{{{names[0]}[{number}{':' * (number == len(action.boxes))}]}}",
            )
            for number, box in enumerate(action.boxes, 1)
        ]

    def _track_record(self, step: RoutineStep, action: TracedAction) -> None:
        """Note whether the screen after `step` shows a record that differs between runs."""
        element = action.trace.on
        if step.do == "navigate":
            self._is_on_record = bool(step.referenced_names)
        elif step.do == "model" or (action.writes and action.trace.effect.address and not action.is_login):
            self._is_on_record = True
        elif step.on and element and _selects_record(step.on):
            self._is_on_record = True
            own_texts = [text for text in element.row if text not in element.common and not is_short(text)]
            self._extractor.varying_texts |= {
                text
                for text in own_texts
                if element.in_row and not item_selection.has_known_value([text], self._extractor)
            }

    def _build_argument_fields(self, action: TracedAction) -> dict[str, Any]:
        tool, arguments, trace = action.step.tool, action.step.arguments, action.trace
        if action.parts:
            return self._build_part_fields(action)
        if action.spec.text_argument:
            return {action.spec.text_argument: self._build_text_pattern(action)}
        if tool == "navigate":
            return {"url": self._build_url_pattern(action)}
        if tool == "window":
            title = self._extractor.generalize_text(trace.title.lstrip("*"), mask_numbers=True)
            return {
                "name": templates.escape_template(trace.effect.address or trace.address),
                "title": limit_wildcards(f"{{*}}{title}{{*}}") if title else None,
            }
        key = {"press": "keys", "open_app": "name"}.get(tool)
        return {key: templates.escape_template(arguments[key])} if key else {}

    def _build_part_fields(self, action: TracedAction) -> dict[str, Any]:
        for part in action.parts:
            part.sources = action.sources
        patterns, arguments = list(map(self._build_text_pattern, action.parts)), action.step.arguments
        if action.step.tool == "upload":
            return {"path": patterns}
        if action.step.tool == "move_file":
            return {"source": patterns[0], "path": patterns[1]}
        cells = dict(zip(map(templates.escape_template, arguments["cells"]), patterns[1:], strict=True))
        return {
            "path": patterns[0],
            "cells": cells,
            "sheet": templates.escape_template(arguments.get("sheet", "")) or None,
        }

    def _build_url_pattern(self, action: TracedAction) -> str:
        typing_actions = [other for other in self._actions if other.parameter_name]
        # A segment of the page on which a value is typed was there before that value.
        constant_segments = {
            other.text
            for other in typing_actions
            if other.text in strip_url_query(other.trace.address).split("/")[3:] and not other.text.isdigit()
        }
        return url_parameters.build_url_pattern(
            action.step.arguments["url"],
            self._extractor,
            partial(self._reads.generalize_text, sources=action.sources),
            {other.parameter_name for other in typing_actions},
            constant_segments,
        )

    def _build_text_pattern(self, action: TracedAction) -> str:
        return templates.escape_template(action.constant_prefix) + self._build_variable_pattern(action)

    def _build_variable_pattern(self, action: TracedAction) -> str:
        extractor, text = self._extractor, action.text
        name = action.parameter_name or (None if action.sources else extractor.find_name(text))
        is_select = action.step.tool == "select"
        if name and is_select and extractor.values[name].casefold() != text.strip().casefold():
            return f"{{*}}{{{name}}}{{*}}"  # the rest of the option's label is a detail, such as its id
        if name and text.strip():  # surrounding white space is not a part of the value
            pattern = text.replace(text.strip(), f"{{{name}}}")
        else:
            pattern = self._reads.generalize_text(text, action.sources)
        if is_select:
            pattern = self._match_selected_option(action, pattern, name)
        hint = choose_field_name(action, extractor)
        if not templates.list_variable_names(pattern):
            return derived_parameters.parameterize_text(
                hint, templates.render_template(pattern, {}), extractor
            )
        if is_select and find_numbers(templates.render_template(pattern, {})):
            return limit_wildcards("{*}".join(["", *re.findall(r"\{\w+\}", pattern), ""]))
        if is_select or name:
            return pattern
        fragment_names = derived_parameters.parameterize_fragments(hint, pattern, extractor)
        return self._reads.generalize_text(text, action.sources, fragment_names)

    def _match_selected_option(self, action: TracedAction, pattern: str, name: str | None) -> str:
        """Adapt `pattern` if the select tool matched an option that only contains the text."""
        extractor, option = self._extractor, action.trace.effect.value
        if not option or templates.matches_template(pattern, option, extractor.values):
            return pattern
        if action.text.casefold() not in option.casefold():
            return pattern
        if not templates.list_variable_names(pattern):
            return templates.escape_template(option)
        if compile_whole_value_pattern(action.text).search(option):
            return f"{{*}}{pattern}{{*}}"
        if name in extractor.parameters:
            extractor.parameters[name] = extractor.parameters[name].model_copy(update={"default": option})
            extractor.values[name] = option
        return pattern

    def _build_ask_steps(self, action: TracedAction) -> list[RoutineStep]:
        """Return no step if no later action uses the answer: the recorded steps already reflect it."""
        answer, extractor = action.user_answer, self._extractor
        later_actions = [other for other in self._actions if other.trace.moment > action.trace.moment]
        consumer = next(
            (other for other in later_actions if other.is_typing(answer)),
            None,
        )
        texts = [
            text
            for other in later_actions
            for text in (other.text, *([other.trace.on.name, *other.trace.on.row] if other.trace.on else ()))
        ]
        is_secret = any(other.text == MASKED_TEXT for other in later_actions[:2])
        if not answer or (is_secret and answer not in texts):
            return []
        if not (consumer or any(map(compile_whole_value_pattern(answer).search, texts))):
            return []
        text = extractor.generalize_text(action.step.arguments["question"])
        name = extractor.reserve_name(choose_field_name(consumer, extractor) if consumer else "answer")
        extractor.values[name] = consumer.text if consumer else answer
        extractor.selector_names.add(name)
        # The question for a login's code is skipped together with the code's field.
        on = self._build_locator(consumer) if consumer and action.is_optional else None
        action.is_optional = bool(on)
        return [validate_step(do="ask", text=text, into=name, on=on)]


def _selects_record(locator: Locator) -> bool:
    return any(map(templates.list_variable_names, (locator.name or "", *locator.row)))


def _find_record_titles(action: TracedAction, extractor: ParameterExtractor) -> set[str]:
    """Return the lines of a record's screen that a control or message quotes, such as its title."""
    element, lines = action.trace.on, action.before.lines if action.before else ()
    quoted_texts = item_selection.find_quoted_texts(f"{element.name} {element.section}" if element else "")
    return {
        line
        for line in lines
        if isinstance(line, str)
        and not item_selection.has_known_value([line], extractor)
        and (
            line in quoted_texts
            or (" " in line and any(line in text and line != text for text in action.trace.effect.texts))
        )
    }
