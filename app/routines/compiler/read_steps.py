"""Plans the `read` steps for the screen values that a task typed, clicked or gave as its answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from app.protocol.trace import ValueSource
from app.routines.compiler import answer_template, url_parameters, validation
from app.routines.compiler.item_selection import add_row_selector_parameters
from app.routines.compiler.parameters import ParameterExtractor, extract_stems, has_letters, is_short, slugify
from app.routines.compiler.traced_actions import TaskRecording, TracedAction
from app.routines.compiler.value_locators import build_value_locator, get_value_label
from app.routines.desktop.compiler import DesktopCompiler
from app.routines.schema import RoutineStep
from app.routines.serialization import validate_step
from app.screens.matching import templates
from app.screens.matching.locator import ValueLocator
from app.screens.matching.resolver import split_cells
from app.screens.snapshot import quote_text
from app.screens.tracing.provenance import find_numbers

_BROWSING_ROLES = ("link", "tab", "searchbox")


class ReadPlanner:
    def __init__(
        self, recording: TaskRecording, extractor: ParameterExtractor, desktop: DesktopCompiler
    ) -> None:
        self._recording = recording
        self._desktop = desktop
        self._extractor = extractor
        self._finish_action = recording.finish
        self._pending_sources: list[ValueSource] = []
        self._names: dict[ValueSource, str] = {}
        self._unlocatable_sources: set[ValueSource] = set()  # no screen text anchors these
        self._classification = answer_template.AnswerClassification()

    def find_sources(self, actions: Sequence[TracedAction], *, include_answer: bool) -> None:
        user_answers = [action.user_answer for action in actions if action.user_answer]
        for action in actions:
            action.sources = list(
                self._select_sources(action, is_answered=any(map(action.is_typing, user_answers)))
            )
        # The answer to an export states its row count and path, which the replay reports itself.
        include_answer &= all(action.step.tool != "extract_table" for action in actions)
        if include_answer and (finish := self._finish_action):
            self._classify_answer(finish)
        for source in (source for action in actions for source in action.sources):
            add_row_selector_parameters(source, self._extractor)
        consumers = [*actions, *filter(None, [self._finish_action])]
        self._pending_sources = list(
            dict.fromkeys(source for action in consumers for source in action.sources)
        )

    def build_steps(self, moment: int | None) -> list[RoutineStep]:
        """Return read steps for the pending sources observed up to `moment`, or for all if it is None."""
        extractor = self._extractor
        due_sources = [
            source for source in self._pending_sources if moment is None or source.moment <= moment
        ]
        self._pending_sources = [source for source in self._pending_sources if source not in due_sources]
        steps = []
        for source in due_sources:
            if cell := self._desktop.find_source_cell(source):
                hint = slugify(self._desktop.get_cell_label(cell))
                self._names[source] = extractor.reserve_name(hint, source.value)
                steps.append(self._desktop.build_read_step(cell, self._names[source]))
                continue
            name = extractor.reserve_name(self._choose_name(source), source.value)
            variable_values = [
                other.value for other in due_sources if other.line == source.line and other is not source
            ]
            if locator := build_value_locator(source, name, extractor, variable_values):
                self._names[source] = name
                steps.append(self._build_validated_step(source, name, locator))
            else:
                self._unlocatable_sources.add(source)
        extractor.values |= {
            self._names[source]: source.value for source in due_sources if source in self._names
        }
        return steps

    def discard_answer_sources(self, moments: range) -> None:
        """Leave the answer to a model if it uses values from `moments`, which a loop repeats."""
        if (finish := self._finish_action) and any(source.moment in moments for source in finish.sources):
            self._pending_sources = [
                source for source in self._pending_sources if source not in finish.sources
            ]
            finish.sources = []
            self._classification = answer_template.AnswerClassification(needs_model=self._is_lookup())

    def has_unlocatable_source(self, action: TracedAction) -> bool:
        return not self._unlocatable_sources.isdisjoint(action.sources)

    def generalize_text(
        self, text: str, sources: Sequence[ValueSource], extra_placeholders: Mapping[str, str] | None = None
    ) -> str:
        read_names = {source.value: self._names[source] for source in sources if source in self._names}
        return self._extractor.generalize_text(
            text, extra_placeholders={**read_names, **(extra_placeholders or {})}
        )

    def list_variable_values(self, action: TracedAction) -> list[str]:
        """Return the values that the task read from the screen after `action`."""
        values = [
            source.value
            for source in self._pending_sources
            if source.moment == action.trace.moment
            and (source.value.rstrip(".") != source.line.rstrip(".") or find_numbers(source.value))
        ]
        if self._classification.needs_model and self._finish_action:
            answer_stems = extract_stems(str(self._finish_action.step.arguments["answer"]))
            labelled_values = (line.partition(": ")[2] for line in action.trace.effect.texts)
            values += (value for value in labelled_values if extract_stems(value) & answer_stems)
        return values

    def build_answer_fields(self) -> dict[str, Any]:
        """Return the Routine fields for the answer. Call it after the last `build_steps`."""
        finish = self._finish_action
        if self._classification.needs_model or (finish and self.has_unlocatable_source(finish)):
            return {"reason": True}
        if not finish or not finish.sources:
            return {}
        if self._classification.is_template:
            return {"answer": self.generalize_text(str(finish.step.arguments["answer"]), finish.sources)}
        names = (self._names[source] for source in finish.sources)
        lines = (f"{name.replace('_', ' ').capitalize()}: {{{name}}}" for name in names)
        return {"answer": "\n".join(["Done.", *lines])}

    def _select_sources(self, action: TracedAction, *, is_answered: bool) -> Iterator[ValueSource]:
        extractor, trace = self._extractor, action.trace
        if action.step.tool == "navigate":
            values = url_parameters.list_values(action.step.arguments["url"], extractor)
            sources = [
                source for source in trace.sources if source.value in values and find_numbers(source.value)
            ]
            sources = [source for source in sources if not extractor.find_name(source.value)]
            yield from answer_template.select_sources(" ".join(values), sources, extractor)
        elif action.spec.traced_argument and not action.parameter_name and not is_answered:
            # Exclude the element's own line: it shows the option as available or selected.
            element_line = f"{trace.on.role} {quote_text(trace.on.name)}" if trace.on else "\0"
            sources = [source for source in trace.sources if not source.line.startswith(element_line)]
            yield from answer_template.select_sources("\n".join(action.entered_texts), sources, extractor)
        if element := trace.on:
            sources = [
                source
                for source in trace.naming
                if not (is_short(source.value) or source.alike or source.header)
            ]
            yield from answer_template.select_sources(
                " ".join([element.name, *element.row]), sources, extractor
            )

    def _classify_answer(self, finish: TracedAction) -> None:
        answer = str(finish.step.arguments["answer"])
        finish.sources = answer_template.select_sources(answer, finish.trace.sources, self._extractor)
        for source in finish.sources:
            add_row_selector_parameters(source, self._extractor)
        final_lines = [
            line
            for _, screen in self._recording.screens[-1:]
            for line in screen.lines
            if isinstance(line, str)
        ]
        final_text = " ".join(final_lines or finish.trace.effect.texts)
        self._classification = answer_template.classify_answer(
            answer, finish.sources, self._extractor, is_lookup=self._is_lookup(), final_text=final_text
        )
        if self._classification.needs_model:
            finish.sources = []

    def _is_lookup(self) -> bool:
        def is_browsing(action: TracedAction) -> bool:
            is_browsing_role = action.trace.on and action.trace.on.role in _BROWSING_ROLES
            return bool(is_browsing_role or action.spec.only_moves_view) and not action.has_side_effect

        return all(
            action.is_optional or action.types_secret or is_browsing(action)
            for action in self._recording.actions
        )

    def _choose_name(self, source: ValueSource) -> str:
        label = templates.render_template(self._extractor.generalize_text(get_value_label(source)), {})
        if not has_letters(templates.escape_template(label)):  # the row's other cell is a parameter
            label = "".join(split_cells(source.header)[1:2]) or label
        words = [word for word in re.findall(r"[^\W\d]+", label) if len(word) > 2 or not word.isascii()]
        return slugify(
            " ".join(words[-2:]) or label, "number" if f"#{source.value}" in source.line else "value"
        )

    def _build_validated_step(self, source: ValueSource, name: str, locator: ValueLocator) -> RoutineStep:
        """Add a neighbouring line to `locator` if the recorded screen needs one to single out the value."""
        screens = [screen for moment, screen in self._recording.screens if moment == source.moment]
        anchors = [
            {side: self._extractor.generalize_text(text, mask_numbers=True)}
            for side, text in (("after", source.above), ("before", source.below))
            if text and not locator.column
        ]
        for anchor in ({}, *anchors):
            anchored = locator.model_copy(update=anchor)
            value = validation.read_recorded_value(anchored, name, screens, self._extractor.values)
            if value and value.casefold() == source.value.casefold():
                return validate_step(do="read", into=name, at=anchored)
        return validate_step(do="read", into=name, at=locator, warnings=[validation.NO_VALUE_WARNING])
