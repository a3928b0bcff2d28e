"""Adapts a snapshot's lines for a model: drops repeated information, and adds the positions of a grid."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.screens.snapshot import Element, Line

MIN_RUN_LENGTH = 4
MAX_HANDLE_THICKNESS = 8  # pixels
_NUMBER_ROW = re.compile(r"\|(?: \d{1,2} \|){7}")


def condense_lines(lines: Sequence[Line]) -> list[Line]:
    condensed: list[Line] = []
    for role, group in itertools.groupby(_drop_calendar_rows(lines), _get_role):
        run = list(group)
        elements = [line for line in run if isinstance(line, Element) and line.box]
        if len(run) >= MIN_RUN_LENGTH and len(elements) == len(run):
            if role == "draggable" and all(map(_is_thin, elements)):
                run = [max(elements, key=lambda handle: sum(_get_centre(handle)))]  # the bottom right corner
            elif role == "clickable" and _is_grid(elements):
                run = list(map(_add_centre, elements))
        condensed += run
    return condensed


def _drop_calendar_rows(lines: Sequence[Line]) -> Iterator[Line]:
    """Drop the text of a full week if each of its days follows as an element."""
    for index, line in enumerate(lines):
        if isinstance(line, str) and _NUMBER_ROW.fullmatch(line):
            names = [getattr(day, "name", None) for day in lines[index + 1 : index + 8]]
            if names == re.findall(r"\d+", line):
                continue
        yield line


def _get_role(line: Line) -> str:
    return line.role if isinstance(line, Element) else ""


def _get_centre(element: Element) -> tuple[int, int]:
    left, top, right, bottom = element.box or (0, 0, 0, 0)
    return round((left + right) / 2), round((top + bottom) / 2)


def _is_thin(element: Element) -> bool:
    left, top, right, bottom = element.box or (0, 0, 0, 0)
    return min(right - left, bottom - top) <= MAX_HANDLE_THICKNESS


def _is_grid(elements: Sequence[Element]) -> bool:
    columns, rows = (set(axis) for axis in zip(*map(_get_centre, elements), strict=True))
    return min(len(columns), len(rows)) > 1 and len(columns) * (len(rows) - 1) < len(elements)


def _add_centre(element: Element) -> Element:
    if any("centre" in state for state in element.states):
        return element
    x, y = _get_centre(element)
    return replace(element, states=(*element.states, f"centre {x},{y}"))
