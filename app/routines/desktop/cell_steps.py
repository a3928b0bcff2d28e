"""Compiles entries in a sheet to `set_cell` steps, whose cells are identified by their meaning."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from app.protocol.desktop_trace import CellTrace
from app.protocol.trace import ValueSource
from app.routines.desktop.parameters import ParameterSource, generalize_exactly
from app.routines.desktop.recorded_actions import RecordedAction
from app.screens.desktop.cell_range import parse_range
from app.screens.document_locator import ADDRESS_PATTERN, CellLocator, parse_source_address
from app.screens.matching import templates
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers, is_computed_number

_ENTRY_TOOLS = ("type", "write", "fill_cells")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")


class CellCompiler:
    def __init__(self, parameters: ParameterSource, slugify: Callable[[str, str], str]) -> None:
        self._parameters = parameters
        self._slugify = slugify
        self._positions: dict[CellTrace, dict[str, Any]] = {}  # the fields of each locator, as plain text
        self._new_rows: dict[tuple[str, str, int], dict[str, Any]] = {}  # by document, sheet and row
        self._entered_texts: set[str] = set()
        self._form_values: set[str] = set()  # entered beside a label, and so not a header

    def rewrite_actions(self, actions: Sequence[RecordedAction]) -> list[RecordedAction]:
        """Split each entry into one action per cell, and drop the actions that only moved to its cell."""
        kept = [action for action in actions if not action.is_dropped]
        for index, action in enumerate(kept):
            if not _is_entry(action):
                continue
            for earlier in reversed(kept[:index]):
                if not _moves_cell_cursor(earlier):
                    break
                earlier.is_dropped = True
            for later in kept[index + 1 : index + 2]:  # `set_cell` commits its own value
                later.is_dropped |= str(later.chord) in ("Enter", "Tab") and later.role == "table"
        entries = (cell for action in kept if _is_entry(action) for cell in action.desktop.cells)
        self._entered_texts = {cell.text for cell in entries}
        rewritten = []
        for action in actions:
            for cell in () if action.is_dropped else action.desktop.cells:
                self._positions[cell] = self._find_position(cell)
            rewritten += self._split_entry(action) if _is_entry(action) else [action]
        return rewritten

    def add_source(self, cell: CellTrace) -> None:
        if cell not in self._positions:
            self._positions[cell] = self._find_position(cell)

    def get_label(self, cell: CellTrace) -> str:
        position = self._positions[cell]
        return str(position.get("column") or position.get("key") or "cell")

    def build_locator(self, cell: CellTrace) -> CellLocator:
        fields = {"sheet": cell.sheet or None, **self._positions[cell]}
        for name in ("sheet", "column", "key_column"):
            if text := fields.get(name):
                value_name = text in self._entered_texts and self._parameters.find_name(text)
                fields[name] = f"{{{value_name}}}" if value_name else templates.escape_template(text)
        if key := fields.get("key"):
            key_name = self._parameters.find_name(key)
            fields["key"] = f"{{{key_name}}}" if key_name else generalize_exactly(key, self._parameters)
        fields["prefilled"] = tuple(map(templates.escape_template, fields.get("prefilled", ())))
        return CellLocator(**fields)

    def build_entry_locator(self, cell: CellTrace) -> CellLocator:
        formula_row = parse_range(cell.address)[0][0] + 1 if cell.kind == "formula" else None
        changes = {"empty": not cell.previous, "kind": cell.kind, "formula_row": formula_row}
        return self.build_locator(cell).model_copy(update=changes)

    def list_warnings(self, cell: CellTrace, *, is_constant: bool = False) -> list[str]:
        """`is_constant` means that no screen was the source of the cell's text."""
        position, text = self._positions[cell], self._restore_spelling(cell.text)
        if is_constant and _DECIMAL.fullmatch(text) and not self._parameters.is_mentioned(text):
            return [f"The number {text} is not in the request. If it was calculated, pass it in each run."]
        if "address" in position and cell.previous:
            return [f"No header or label identifies cell {cell.address}, so its address is used."]
        if (key := position.get("key")) and cell.headers and not self._parameters.is_mentioned(key):
            return [f'The request does not name the row of "{key}". Check that it is always the right row.']
        return []

    def _split_entry(self, action: RecordedAction) -> list[RecordedAction]:
        parts: list[RecordedAction] = []
        for cell in action.desktop.cells:
            text = "" if cell.kind == "formula" else self._restore_spelling(cell.text)
            is_computed = self._is_computed(text, cell)
            changes = {
                "on": None,
                "sources": () if is_computed else self._select_sources(text, cell, action),
                "naming": (),
                "computed": is_computed,
                "snapshots": None if parts else action.trace.snapshots,
            }
            part = replace(
                action,
                step=action.step.model_copy(update={"tool": "set_cell", "arguments": {"text": text}}),
                trace=action.trace.model_copy(update=changes),
                passive_steps=[],
            )
            part.update_desktop_trace(cells=(cell,), label=self.get_label(cell))
            parts.append(part)
        parts[-1].passive_steps = action.passive_steps
        return parts

    def _restore_spelling(self, text: str) -> str:
        """Return "4.50" for the number 4.5, if that is how the request writes it."""
        if not _DECIMAL.fullmatch(text) or self._parameters.is_mentioned(text):
            return text
        numbers = (
            number for number in find_numbers(self._parameters.request_text) if _DECIMAL.fullmatch(number)
        )
        return next((number for number in numbers if float(number) == float(text)), text)

    def _is_computed(self, text: str, cell: CellTrace) -> bool:
        """Return True for a number that the model worked out from the request and the cell's row."""
        if not _DECIMAL.fullmatch(text) or self._parameters.is_mentioned(text):
            return False
        operands = dict.fromkeys([*find_numbers(self._parameters.request_text), *cell.row])
        numbers = [number for number in operands if _DECIMAL.fullmatch(number) and number != text]
        return is_computed_number(text, [(0, numbers)])

    def _select_sources(self, text: str, cell: CellTrace, action: RecordedAction) -> tuple[ValueSource, ...]:
        """A value that another row of the same sheet has is copied only if the request names that row."""

        def is_source(source: ValueSource) -> bool:
            if not (address := parse_source_address(source.line)):
                return not source.line.startswith("cell ")  # the address of an empty cell
            return not any(
                (other.address, other.document, other.sheet) == (address, cell.document, cell.sheet)
                and not any(self._parameters.is_mentioned(other.row[index]) for index in other.unique)
                for other in action.desktop.source_cells
            )

        sources = (
            source
            for source in action.trace.sources
            if compile_whole_value_pattern(source.value).search(text)
        )
        return tuple(filter(is_source, sources))

    def _find_position(self, cell: CellTrace) -> dict[str, Any]:
        row, column = parse_range(cell.address)[0]
        header = cell.headers[cell.column_index] if cell.headers else ""
        header = "" if header in self._form_values else header
        others = [index for index, text in enumerate(cell.row) if text and index != cell.column_index]
        row_id = cell.document, cell.sheet, row
        keys = [index for index in cell.unique if index != cell.column_index]
        named_keys = [
            index
            for index in cell.unique
            if cell.row[index] not in self._entered_texts
            and self._parameters.is_mentioned(cell.row[index])
            and (index != cell.column_index or not keys)
        ]
        # A row whose only values are those of prepared formulas, such as 0.00, counts as empty.
        is_empty_row = all(not re.search(r"[^\W0]", cell.row[index]) for index in others)
        if row_id not in self._new_rows and cell.is_first_empty and is_empty_row and not named_keys:
            previous = self._new_rows.get((cell.document, cell.sheet, row - 1), {"new_row": 0})
            prefilled = tuple(cell.headers[index] for index in others) if header else ()
            self._new_rows[row_id] = {"new_row": previous["new_row"] + 1, "prefilled": prefilled}
        if row_id in self._new_rows:
            return self._new_rows[row_id] | ({"column": header} if header else {"offset": column})
        labels = [index for index in keys if any(map(str.isalpha, cell.row[index]))]
        if header:
            candidates = named_keys or labels or keys
        else:  # the nearest label on its left
            candidates = named_keys or [index for index in reversed(labels) if index < cell.column_index]
        if not candidates or (not header and cell.row[candidates[0]] in self._entered_texts):
            return {"address": cell.address}
        key = cell.row[index := candidates[0]]
        if not header:
            self._form_values.add(cell.text)
            return {"key": key, "offset": cell.column_index - index}
        if name := self._parameters.add_parameter(self._slugify(cell.headers[index], "row"), key):
            self._parameters.selector_names.add(name)
        return {"key": key, "key_column": cell.headers[index] or None, "column": header}


def _is_entry(action: RecordedAction) -> bool:
    return action.tool in _ENTRY_TOOLS and bool(action.desktop.cells)


def _moves_cell_cursor(action: RecordedAction) -> bool:
    if action.desktop.before.dialog is not None or _is_entry(action):
        return False
    is_name_box = action.role in ("textbox", "combobox")
    return (
        action.tool == "scroll"
        or action.is_navigation_key
        or (action.is_plain_click and (action.role == "cell" or is_name_box))
        or str(action.chord) in ("Enter", "Tab", "Escape", "Control+Shift+F5")
        or (is_name_box and bool(re.fullmatch(ADDRESS_PATTERN, action.text.strip().upper())))
    )
