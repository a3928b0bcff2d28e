"""The text around an element, and the parts of it that distinguish elements of the same name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from app.protocol.trace import ElementFingerprint
from app.screens.snapshot import Element

MAX_ROW_FRAGMENTS = 24  # a larger row is a page layout
MAX_NEIGHBOURS = 6
_WORD = re.compile(r"\w+")
_ROW_IDENTIFYING_ROLES = ("", "link", "checkbox", "radio", "cell")


class TextFragment(NamedTuple):
    text: str
    role: str = ""  # empty for plain text, and "title" for the page's own heading
    is_on_same_line: bool = False  # on the same line as the element
    column: str = ""  # the column header, in the element's own table row


class AncestorLevel(NamedTuple):
    """The text of one ancestor outside the previous level, in reading order."""

    fragments: tuple[TextFragment, ...]
    element_index: int = 0  # the number of fragments before the element


@dataclass(frozen=True)
class ElementContext:
    role: str
    own: str  # the element's name, formatted like a fragment's text
    rings: tuple[AncestorLevel, ...] = ()
    in_row: int | None = None  # the number of `rings` inside its table row or list item
    named: bool = True
    label: str = ""
    area: str = ""
    section: str = ""
    within: str = ""  # the heading of the section that encloses `section`
    field_name: str = ""
    is_placeholder: bool = False
    is_one_time_code: bool = False

    def get_row_texts(self, reach: int) -> list[str]:
        """Return the texts of the element's row, or of its card up to `reach` levels; for 0, of its line."""
        return self._line_texts if reach == 0 else [text for text, depth in self._row_texts if depth <= reach]

    def list_cells(self) -> list[TextFragment]:
        return [fragment for ancestor in self.rings for fragment in ancestor.fragments if fragment.column]

    @cached_property
    def neighbours(self) -> list[TextFragment]:
        """The fragments in the element's container, nearest first. A bar of buttons alone is no container."""
        neighbours: list[TextFragment] = []
        for ancestor in self.rings:
            order = sorted(
                range(len(ancestor.fragments)), key=lambda index: abs(index - ancestor.element_index + 0.5)
            )
            fragments = [
                fragment
                for fragment in (ancestor.fragments[index] for index in order)
                if self._is_distinctive(fragment)
            ]
            neighbours += fragments
            if not all(map(self._is_sibling_control, fragments)):
                break
        return neighbours

    def build_fingerprint(self, element: Element, origin: str) -> ElementFingerprint:
        has_duplicates = any(
            self._is_duplicate(fragment) for ancestor in self.rings for fragment in ancestor.fragments
        )
        row = (
            self._row_texts
            if self._is_row or has_duplicates
            else [entry for entry in self._row_texts if entry[1] == 1]
        )
        outer_levels = self.rings[self.in_row if self._is_row else self._unique_level_count :][:1]
        outer_texts = [fragment.text for ancestor in outer_levels for fragment in ancestor.fragments]
        if has_duplicates and not row:
            row, outer_texts = (
                [(text, 0) for text in self._line_texts],
                [outer_text for outer_text in outer_texts if outer_text not in self._line_texts],
            )
        shared_texts = {*outer_texts, *(word for text in outer_texts for word in _WORD.findall(text))}
        parts = (part for text, _ in row[:MAX_ROW_FRAGMENTS] for part in (text, *_WORD.findall(text)))
        columns = {fragment.text: fragment.column for fragment in reversed(self.list_cells())}
        neighbours = [
            fragment for fragment in self.neighbours if fragment.text and not self._is_duplicate(fragment)
        ]
        return ElementFingerprint(
            role=element.role,
            name=element.name,
            place=origin,
            named=self.named,
            label=self.label,
            area=self.area,
            section=self.section,
            within=self.within,
            row=tuple(text for text, _ in row[:MAX_ROW_FRAGMENTS]),
            reach=tuple(depth for _, depth in row[:MAX_ROW_FRAGMENTS]),
            columns=tuple(columns.get(text, "") for text, _ in row[:MAX_ROW_FRAGMENTS]),
            common=tuple(dict.fromkeys(part for part in parts if part in shared_texts)),
            in_row=self._is_row or has_duplicates,
            listed=self._is_listed,
            beside=tuple(fragment.text for fragment in neighbours if fragment.role)[:MAX_NEIGHBOURS],
            near=tuple(fragment.text for fragment in neighbours if not fragment.role)[:MAX_NEIGHBOURS],
            field_name=self.field_name,
            is_placeholder=self.is_placeholder,
            is_one_time_code=self.is_one_time_code,
        )

    @property
    def _is_listed(self) -> bool:
        """Whether it is one of a list. An inferred role cannot be compared, as fragments do not have one."""
        if self.role == "draggable" or (self.role == "clickable" and self.in_row == 0):
            return True
        return any(
            fragment.role == self.role for ancestor in self.rings[:3] for fragment in ancestor.fragments
        )

    @cached_property
    def _is_row(self) -> bool:
        return (
            self.in_row is not None
            and sum(len(ancestor.fragments) for ancestor in self.rings[: self.in_row]) <= MAX_ROW_FRAGMENTS
        )

    @cached_property
    def _unique_level_count(self) -> int:
        """The number of ancestor levels before the first one that contains a duplicate of the element."""
        duplicate_indices = (
            index
            for index, ancestor in enumerate(self.rings)
            if any(map(self._is_duplicate, ancestor.fragments))
        )
        return next(duplicate_indices, len(self.rings))

    @cached_property
    def _row_texts(self) -> list[tuple[str, int]]:
        row: list[tuple[str, int]] = []
        depth = 0
        for ancestor in self.rings[: self.in_row if self._is_row else self._unique_level_count]:
            if any(
                fragment.role in _ROW_IDENTIFYING_ROLES and fragment.text for fragment in ancestor.fragments
            ):
                depth = 1 if self._is_row else depth + 1
            before, after = (
                [
                    (fragment.text, depth)
                    for fragment in side
                    if fragment.role in _ROW_IDENTIFYING_ROLES and fragment.text
                ]
                for side in (
                    ancestor.fragments[: ancestor.element_index],
                    ancestor.fragments[ancestor.element_index :],
                )
            )
            row = [*before, *row, *after]
        return row

    @cached_property
    def _line_texts(self) -> list[str]:
        """The texts on the element's line, for rows that have no container element."""
        fragments = self.rings[0].fragments if self.rings else ()
        line_fragments = [fragment for fragment in fragments if fragment.is_on_same_line]
        if line_fragments and not any(map(self._is_duplicate, line_fragments)):
            return [
                fragment.text
                for fragment in line_fragments
                if fragment.role in _ROW_IDENTIFYING_ROLES and fragment.text
            ]
        # If the fragments start with a duplicate, each label follows its element instead of preceding it.
        return [self.label] if self.label and fragments and not self._is_duplicate(fragments[0]) else []

    def _is_duplicate(self, fragment: TextFragment) -> bool:
        is_role_inferred = self.role in ("clickable", "draggable") and not fragment.role
        return fragment.text == self.own and (fragment.role == self.role or is_role_inferred)

    def _is_distinctive(self, fragment: TextFragment) -> bool:
        is_counter = not fragment.role and not any(map(str.isalpha, fragment.text))
        return (
            fragment.role != "title" and not is_counter and (bool(fragment.role) or fragment.text != self.own)
        )

    def _is_sibling_control(self, fragment: TextFragment) -> bool:
        has_similar_name = bool(self.own) and self.own.casefold() in fragment.text.casefold()
        return fragment.role == self.role and (has_similar_name or self.area in ("form", "dialog"))


class RecordedContext:
    """Presents a stored fingerprint as the context that a locator is matched against."""

    def __init__(self, element: ElementFingerprint) -> None:
        self.label, self.area = element.label, element.area
        self.section, self.within = element.section, element.within
        self.neighbours = [TextFragment(text) for text in (*element.beside, *element.near)]
        self._element = element

    def get_row_texts(self, reach: int) -> list[str]:
        entries = zip(self._element.row, self._element.reach, strict=True)
        return [text for text, depth in entries if depth <= reach]

    def list_cells(self) -> list[TextFragment]:
        entries = zip(self._element.row, self._element.columns, strict=True)
        return [TextFragment(text, column=column) for text, column in entries if column]


def build_window_context(
    element: Element, lines: Sequence[str | Element], dialog_title: str
) -> ElementContext:
    """Build a context from `lines` alone, for a driver without ancestors. `dialog_title` may be empty."""
    element_index = next(
        (index for index, line in enumerate(lines) if not isinstance(line, str) and line.key == element.key),
        None,
    )
    if element_index is None:
        return ElementContext(
            element.role, element.name, area="dialog" * bool(dialog_title), section=dialog_title
        )

    def build_fragment(line: str | Element) -> TextFragment:
        if isinstance(line, str):
            return TextFragment(line)
        element_box, line_box = element.box, line.box
        is_on_same_line = bool(
            element_box and line_box and line_box[1] < (element_box[1] + element_box[3]) / 2 < line_box[3]
        )
        return TextFragment(line.name, line.role, is_on_same_line)

    before, after = (
        lines[max(element_index - MAX_ROW_FRAGMENTS, 0) : element_index],
        lines[element_index + 1 : element_index + 1 + MAX_ROW_FRAGMENTS],
    )
    label = before[-1] if before and isinstance(before[-1], str) else ""
    return ElementContext(
        element.role,
        element.name,
        (AncestorLevel(tuple(map(build_fragment, (*before, *after))), len(before)),),
        named=bool(element.name),
        label=label,
        area="dialog" * bool(dialog_title),
        section=dialog_title,
    )
