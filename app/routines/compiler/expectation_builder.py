"""Builds a step's postcondition from the recorded effect of its action."""

import re
from collections.abc import Sequence

from app.protocol.actions import get_action
from app.routines.compiler.parameters import (
    ParameterExtractor,
    extract_stems,
    has_letters,
    is_short,
    loosen_pattern,
)
from app.routines.compiler.traced_actions import FILE_TOOLS, TracedAction
from app.routines.schema import RoutineStep
from app.screens.matching import templates
from app.screens.matching.locator import MAX_WILDCARDS, Expectation
from app.screens.matching.postconditions import matches_field_value, strip_url_query
from app.screens.matching.resolver import LOADING_PATTERN, split_cells
from app.screens.tracing.provenance import find_numbers

# Up to this many new lines are a message, and all are required. More lines are content, which varies.
MAX_MESSAGE_LINES = 3
MAX_ALTERNATIVES = 6


class ExpectationBuilder:
    """Builds the postconditions of one routine, in the order of its steps."""

    def __init__(self, extractor: ParameterExtractor) -> None:
        self._extractor = extractor
        self._varying_segments: set[str] = set()  # of the URLs that depended on a parameter
        self._entered_names: list[str] = []  # the values entered since the last other action

    def build_expectation(
        self, step: RoutineStep, action: TracedAction, variable_values: Sequence[str], *, is_last: bool
    ) -> Expectation:
        """`variable_values` are the values that the task later read from the resulting screen."""
        effect, is_entry = action.trace.effect, get_action(step.do).sets_value
        self._entered_names += templates.list_variable_names(step.text or step.option or "")
        entered_names = self._entered_names
        if not is_entry or step.enter:
            self._entered_names = []
        if step.do in ("scroll", *FILE_TOOLS) or step.close or action.has_session_effect:
            return Expectation()
        if step.do == "upload":
            return Expectation(change=effect.change)
        has_navigated = bool(effect.address) and strip_url_query(effect.address) != strip_url_query(
            action.trace.address
        )
        if is_entry and not (step.enter or has_navigated):
            return self._build_entry_expectation(step, action)
        url = self._build_url_pattern(step, action) if has_navigated else None
        if get_action(step.do).navigates:
            return Expectation(address=url, download=effect.download)
        opens_menu = effect.state == "expanded" and not action.has_side_effect
        if (opens_menu or effect.state in ("checked", "unchecked")) and not has_navigated:
            return Expectation(state=effect.state)
        if action.is_login and (has_navigated or effect.gone):  # a start page shows whatever is new
            return Expectation(address=url, gone=True)
        patterns = self._generalize_lines(effect.texts, () if step.asks else variable_values)
        entered_values = [self._extractor.values[name] for name in entered_names]
        is_record_click = step.do == "click" and bool(step.referenced_names)
        if not is_record_click and _is_search(
            action, entered_values, has_next_step=not is_last or bool(variable_values)
        ):
            # The site may remember a search, and then shows its result before the step.
            names = [
                name for name in entered_names if any(_uses_any(pattern, [name]) for pattern in patterns)
            ]
            return Expectation(address=url, contains=tuple(f"{{*}}{{{name}}}{{*}}" for name in names[:1]))
        shows, one_of = self._select_patterns(step, action, patterns, variable_values)
        is_new_page = has_navigated or "#/" in effect.address
        if is_new_page and step.on and step.on.role == "link" and not step.asks:
            shows, one_of = tuple(line for line in shows if _uses_any(line, step.referenced_names)), ()
        gone = effect.gone and not has_navigated and step.do == "click"
        has_specific_effect = url or shows or one_of or gone or effect.state or effect.download
        return Expectation(
            address=url,
            state=effect.state,
            shows=shows,
            one_of=one_of,
            gone=gone,
            download=effect.download,
            change=effect.change and not has_specific_effect,
        )

    def _build_entry_expectation(self, step: RoutineStep, action: TracedAction) -> Expectation:
        effect, entered_text = action.trace.effect, step.text or step.option or ""
        pattern = f"{{*}}{entered_text}{{*}}" if step.do == "write" else entered_text
        if effect.value is not None and matches_field_value(effect.value, pattern, self._extractor.values):
            return Expectation(value=pattern, contains=self._list_record_lines(step, action))
        if step.do == "select":  # a custom drop-down shows its selection elsewhere, if at all
            names = templates.list_variable_names(entered_text)
            return Expectation(contains=tuple(f"{{*}}{{{name}}}{{*}}" for name in names[:1] if effect.change))
        # A password, or a field that reformats its input.
        return Expectation(change=effect.change and "{{secret:" not in entered_text)

    def _list_record_lines(self, step: RoutineStep, action: TracedAction) -> tuple[str, ...]:
        """Return the line that shows that a chosen record has loaded, such as "Customer: {customer}"."""
        names = templates.list_variable_names(step.option or "")
        patterns = self._generalize_lines(
            [line for line in action.trace.effect.texts if not split_cells(line)], ()
        )
        return tuple(loosen_pattern(pattern) for pattern in patterns if _uses_any(pattern, names))[:1]

    def _build_url_pattern(self, step: RoutineStep, action: TracedAction) -> str | None:
        """Return a pattern for the prefix of the new URL that does not depend on parameter values."""
        url, extractor = action.trace.effect.address, self._extractor
        if not url.startswith("http"):
            return None if "://" in url else templates.escape_template(url)  # an error page, or a program
        if (step.url or "").startswith("{"):
            return None
        segments = strip_url_query(url).split("/")
        value_stems = {
            stem
            for name, value in extractor.values.items()
            if name not in extractor.login_names
            for stem in extract_stems(value.replace("_", " "))
        }
        if step.do == "click" and step.referenced_names:
            self._varying_segments |= set(segments[3:][-1:]) - set(action.trace.address.split("/"))
        patterns = [templates.escape_template("/".join(segments[:3]))]
        for segment in segments[3:]:
            is_in_step = f"/{segment}/" in f"{(step.url or '').partition('?')[0]}/"
            is_varying = (
                re.search(r"\d", segment) or extract_stems(re.sub(r"[_\d]", " ", segment)) & value_stems
            )
            if not is_in_step and (is_varying or segment in self._varying_segments):
                return "/".join([*patterns, "{*}"])
            is_user_name = not is_in_step and extractor.find_name(segment) in extractor.login_names
            patterns.append(
                "{*}" if is_user_name and "{*}" not in patterns else templates.escape_template(segment)
            )
        return "/".join(patterns)

    def _generalize_lines(self, lines: Sequence[str], variable_values: Sequence[str]) -> list[str]:
        extractor = self._extractor
        wildcards = {value: "#" if find_numbers(value) == [value] else "*" for value in variable_values}
        # If two names have the same value, it is unknown which of them a line refers to.
        texts = list(extractor.values.values())
        wildcards |= {value: "*" for value in texts if texts.count(value) > 1 and not is_short(value)}
        wildcards |= {value: "#" if value.isdigit() else "*" for value in texts if is_short(value)}
        # With a valid session, the user is whoever is logged in.
        wildcards |= {extractor.values[name]: "*" for name in extractor.login_names}
        patterns = (
            extractor.generalize_text(line, mask_numbers=True, extra_placeholders=wildcards)
            for line in lines
            if not LOADING_PATTERN.search(line)
        )
        return [
            pattern
            for pattern in dict.fromkeys(patterns)
            if (has_letters(pattern) or templates.list_variable_names(pattern))
            and templates.list_placeholders(pattern).count("*") <= MAX_WILDCARDS
        ]

    def _select_patterns(
        self, step: RoutineStep, action: TracedAction, patterns: Sequence[str], variable_values: Sequence[str]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the patterns for `shows` (all are required) and `one_of` (at least one is required)."""
        effect, is_short_effect = action.trace.effect, len(action.trace.effect.texts) <= MAX_MESSAGE_LINES
        texts = [pattern for pattern in patterns if not split_cells(pattern)]
        has_rows = len(texts) < len(patterns)
        # A field's content is the record's, so only its presence is expected.
        control_lines = [line for line in effect.controls if not line.startswith(("link ", "option "))]
        controls = [
            re.sub(r'(?<=")(?: \w+)* = .*', "{*}", pattern, flags=re.S)
            for pattern in self._generalize_lines(control_lines, variable_values)
            if pattern.count("{*}") < MAX_WILDCARDS
        ]
        shows_record = bool(step.on and step.referenced_names and not action.has_side_effect)
        if texts and is_short_effect and not has_rows:
            with_values = [pattern for pattern in texts if templates.list_variable_names(pattern)]
            if len(texts) == 1 and not (shows_record and controls and not with_values):
                return tuple(texts), ()
            if not (action.is_on_record or shows_record):
                return tuple(texts), ()
            if with_values:
                return tuple(map(loosen_pattern, with_values) if shows_record else with_values), ()
        # A value that this step used, or that a new row contains, identifies the expected result.
        identifying_names = [
            name
            for pattern in patterns
            for name in templates.list_variable_names(pattern)
            if name in step.referenced_names or (has_rows and is_short_effect)
        ]
        shows = tuple(f"{{*}}{{{name}}}{{*}}" for name in identifying_names[:1])
        half = MAX_ALTERNATIVES // 2
        texts.sort(key=lambda pattern: not templates.list_variable_names(pattern))
        alternatives = dict.fromkeys([*texts[:half], *controls, *texts[half:]])
        # Without a control, the alternatives could all be texts of the recorded record.
        is_record_text = shows_record and not controls and not variable_values
        return shows, () if is_record_text else tuple(alternatives)[:MAX_ALTERNATIVES]


def _uses_any(pattern: str, names: Sequence[str]) -> bool:
    return not set(templates.list_variable_names(pattern)).isdisjoint(names)


def _is_search(action: TracedAction, entered_values: Sequence[str], *, has_next_step: bool) -> bool:
    """Return True if the action only lists the results for `entered_values`, which stay in their fields."""
    effect, before, after = action.trace.effect, action.before, action.after
    if action.has_side_effect or not has_next_step or not entered_values:
        return False
    field_values = [element.value for element in after.elements] if after else [effect.value]
    if not any(value in field_values for value in entered_values):
        return False
    remaining_lines = {line for line in after.lines if isinstance(line, str)} if after else set()
    has_removed_rows = bool(before and after) and any(
        isinstance(line, str) and split_cells(line) and line not in remaining_lines
        for line in (before.lines if before else ())
    )
    is_list = len(effect.texts) > MAX_MESSAGE_LINES or any(map(split_cells, effect.texts))
    return bool(effect.address) or is_list or has_removed_rows
