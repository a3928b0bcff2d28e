"""Resolves locators to an element or a value in a snapshot. An ambiguous match is an error."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.screens.element_context import ElementContext, RecordedContext, build_window_context
from app.screens.matching import templates
from app.screens.matching.locator import Locator, ValueLocator
from app.screens.matching.templates import Values
from app.screens.screen import Screen, Target
from app.screens.snapshot import Element, Line, Snapshot, quote_text

TRACKED_STATES = ("checked", "unchecked", "expanded", "collapsed", "selected", "pressed")
FIELD_ROLES = ("textbox", "searchbox", "combobox", "listbox", "spinbutton", "slider", "file")
MAX_LINE_LENGTH = 2200
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
LOADING_PATTERN = re.compile(r"(…|\.\.\.)$|^(loading|please wait)\b|^[-\u2013\u2014?]$", re.I)
_EMPTY_VALUE = re.compile(r"[\W_]*(n/?a|nan|null|none|undefined)?[\W_]*", re.I)


class NoMatchError(ToolError):
    """The snapshot has no unique, usable match for a locator."""


class NotPresentError(NoMatchError):
    """No text at all matches a ValueLocator."""


@runtime_checkable
class ContextProvider(Protocol):
    """A screen that can describe the ancestors of its elements."""

    async def get_element_contexts(
        self, elements: Sequence[Element]
    ) -> list[tuple[str, ElementContext] | None]:
        """Return the site and context of each of `elements`, or None for one that was removed."""


def format_line(line: Line) -> str:
    if isinstance(line, str):
        return line
    state = "".join(f" {state}" for state in line.states if state in TRACKED_STATES)
    return f'{line.role} "{line.name}"{state}' + (f" = {line.value}" if line.value else "")


def get_field_value(element: Element) -> str:
    """Return the value of `element`. Some programs expose a combobox's selection as its name."""
    return element.value or (element.name if element.role == "combobox" else "")


def list_added_lines(before: Iterable[Line], after: Iterable[Line]) -> list[Line]:
    line_counts = Counter(map(format_line, before))
    added_lines = []
    for line in after:
        line_counts[text := format_line(line)] -= 1
        if line_counts[text] < 0:
            added_lines.append(line)
    return added_lines


def find_same_element(element: Element, before: Snapshot, after: Snapshot) -> Element | None:
    """Return the element of `after` that corresponds to `element`, even if the page re-rendered it."""
    if same_element := next(
        (candidate for candidate in after.elements if candidate.key == element.key), None
    ):
        return same_element
    old_matches, new_matches = (
        [
            candidate
            for candidate in snapshot.elements
            if (candidate.label, candidate.row) == (element.label, element.row)
        ]
        for snapshot in (before, after)
    )
    return (
        new_matches[0]
        if len(old_matches) == len(new_matches) == 1 and before.identity == after.identity
        else None
    )


def get_location(snapshot: Snapshot) -> str:
    return snapshot.url or next((window.program for window in snapshot.windows), "")


def split_cells(line: str) -> list[str]:
    is_row = line.startswith("| ") and line.endswith(" |")
    return [cell.strip().replace("\\|", "|") for cell in _CELL_SEPARATOR.split(line)[1:-1]] if is_row else []


def pair_with_headers(lines: Iterable[Line]) -> Iterator[tuple[str, str]]:
    """Yield (text, header) for each of `lines`.

    `header` is the table's first row, or "" if not a body row.
    """
    header = ""
    for line in lines:
        text = format_line(line)
        if isinstance(line, str) and not (header and len(split_cells(text)) == len(split_cells(header))):
            header = text if split_cells(text) else ""
            yield text, ""
        else:
            yield text, header if isinstance(line, str) else ""


def get_target_context(target: Target, snapshot: Snapshot, element: Element | None = None) -> ElementContext:
    title = snapshot.window_title if target.dialog else ""
    return target.around or build_window_context(element or target.element, snapshot.lines, title)


def matches_name(locator: Locator, element: Element, values: Values) -> bool:
    has_matching_name = locator.name is None or templates.matches_template(locator.name, element.name, values)
    return element.role == locator.role and has_matching_name


def matches_context(
    locator: Locator, origin: str, context: ElementContext | RecordedContext, values: Values
) -> bool:
    def count_matches(patterns: Sequence[str], texts: Sequence[str]) -> int:
        return sum(
            any(templates.matches_template(pattern, text, values) for text in texts) for pattern in patterns
        )

    def list_column_texts(title: str) -> list[str]:
        return [
            cell.text
            for cell in context.list_cells()
            if templates.matches_template(title, cell.column, values)
        ]

    row = context.get_row_texts(locator.reach)
    return (
        locator.place in (None, origin)
        and locator.area in (None, context.area)
        and (locator.section is None or templates.matches_template(locator.section, context.section, values))
        and (locator.within is None or templates.matches_template(locator.within, context.within, values))
        and (locator.label is None or templates.matches_template(locator.label, context.label, values))
        and count_matches(locator.row, row) == len(locator.row)
        and (
            not (locator.column and locator.row)
            or count_matches(locator.row[:1], list_column_texts(locator.column)) > 0
        )
        and (locator.leads is None or locator.leads == bool(count_matches(locator.row[:1], row[:1])))
        and 2 * count_matches(locator.beside, [fragment.text for fragment in context.neighbours])
        >= len(locator.beside)
        and (
            not locator.near
            or count_matches(locator.near, [fragment.text for fragment in context.neighbours]) > 0
        )
    )


def matches_target(locator: Locator, target: Target, snapshot: Snapshot, values: Values) -> bool:
    context = get_target_context(target, snapshot)
    return matches_name(locator, target.element, values) and matches_context(
        locator, target.place, context, values
    )


async def get_contexts(
    screen: Screen, snapshot: Snapshot, elements: Sequence[Element]
) -> list[tuple[str, ElementContext] | None]:
    """Return the site or program and the context of each of `elements`, or None for one that was removed."""
    if not elements:
        return []
    if isinstance(screen, ContextProvider):
        return await screen.get_element_contexts(elements)
    front_target = await screen.inspect_element(elements[0].key)
    return [(front_target.place, get_target_context(front_target, snapshot, element)) for element in elements]


async def find_elements(
    screen: Screen, snapshot: Snapshot, locator: Locator, values: Values
) -> list[Element]:
    candidates = [element for element in snapshot.elements if matches_name(locator, element, values)]
    pairs = zip(candidates, await get_contexts(screen, snapshot, candidates), strict=True)
    return locator.select_matches(
        [element for element, entry in pairs if entry and matches_context(locator, *entry, values)]
    )


async def find_element(screen: Screen, snapshot: Snapshot, locator: Locator, values: Values) -> Element:
    elements = await find_elements(screen, snapshot, locator, values)
    if len(elements) > 1:
        raise NoMatchError(f"{len(elements)} elements fit equally well.")
    if elements:
        return elements[0]
    if locator.name and any(matches_name(locator, element, values) for element in snapshot.elements):
        raise NoMatchError(f"No {locator.role} of that name is in the right place.")
    raise NoMatchError(f"There is no such {locator.role}.")


def list_values(snapshot: Snapshot, locator: ValueLocator, name: str, values: Values) -> list[str]:
    return [value for value in _find_values(snapshot, locator, name, values) if value]


def read_value(snapshot: Snapshot, locator: ValueLocator, name: str, values: Values) -> str:
    visible_values = set(list_values(snapshot, locator, name, values))
    if not visible_values:
        raise NotPresentError("The value is not there.")
    loaded_values = {value for value in visible_values if not LOADING_PATTERN.search(value)}
    if len(loaded_values) > 1:
        examples = ", ".join(quote_text(truncate_text(value, 40)) for value in sorted(loaded_values)[:3])
        raise NoMatchError(f"{len(loaded_values)} values fit equally well: {examples}.")
    if not loaded_values:
        raise NoMatchError(
            f"The value has not come: it is still {quote_text(truncate_text(min(visible_values), 80))}."
        )
    value = loaded_values.pop()
    if locator.number and not re.search(r"\d", value):
        raise NoMatchError(f"It should be a number, but is {quote_text(truncate_text(value, 80))}.")
    return value


def is_placeholder_value(value: str) -> bool:
    """Return True if `value` looks like a loading placeholder, such as "0.00", "..." or "n/a"."""
    digits = [int(digit) for digit in re.findall(r"\d", value)]
    return not any(digits) if digits else bool(_EMPTY_VALUE.fullmatch(value))


def _find_values(
    snapshot: Snapshot, locator: ValueLocator, name: str, values: Values
) -> Iterator[str | None]:
    def matches_line(pattern: str | None, index: int) -> bool:
        return pattern is None or (
            0 <= index < len(lines) and templates.matches_template(pattern, lines[index][0], values)
        )

    lines = list(pair_with_headers(snapshot.lines))
    for index, (text, header) in enumerate(lines):
        if locator.column and header:
            row = split_cells(text)
            if all(
                any(templates.matches_template(pattern, cell, values) for cell in row)
                for pattern in locator.row
            ):
                for title, cell in zip(split_cells(header), row, strict=True):
                    if templates.matches_template(locator.column, title, values):
                        yield (
                            templates.capture_value(locator.line, cell, values, name)
                            if locator.line
                            else cell
                        )
        elif not locator.column and locator.line and len(text) <= MAX_LINE_LENGTH:
            has_matching_neighbours = matches_line(locator.after, index - 1) and matches_line(
                locator.before, index + 1
            )
            yield (
                templates.capture_value(locator.line, text, values, name) if has_matching_neighbours else None
            )
