"""Finds the cell that a CellLocator means in today's sheet, and the value to enter there."""

import re
from dataclasses import dataclass, field

from app.protocol.limits import truncate_text
from app.routines.desktop.errors import DocumentMismatchError
from app.screens.desktop.cell_range import CellPosition, format_cell, parse_range
from app.screens.desktop.tracing.sheet import Sheet
from app.screens.document_locator import CellLocator
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.system.text import normalize_text

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*")
# Typed into a cell, these would start a formula, or lose a leading zero, a plus sign or digits.
_NEEDS_TEXT_ENTRY = re.compile(r"[=+@'].*|-(?![\d.,]+\s?%?$).*|0\d+|\d{16,}", re.S)
_REFERENCE = re.compile(
    r'"[^"]*"|(?<![\w.!$])(?P<column>\$?[A-Z]{1,3})(?P<row>\d+)(?![\w(])(?P<colon>:)?', re.I
)


@dataclass
class CellResolver:
    """Remembers each table's first empty row, so that all cells of a new row are in the same row."""

    _first_new_rows: dict[tuple[object, ...], int] = field(default_factory=dict)

    def forget_new_rows(self) -> None:
        self._first_new_rows.clear()

    def find_cell(
        self, sheet: Sheet, locator: CellLocator, values: templates.Values, document: str
    ) -> CellPosition:
        if locator.address:
            return parse_range(locator.address)[0]
        header_row, column = -1, locator.offset or 0
        if locator.column is not None:
            header_row, column = _find_header(sheet, templates.render_template(locator.column, values))
        if locator.new_row is None:
            row, key_column = _find_key(sheet, locator, values, header_row, column)
            if locator.column is None and (column := key_column + column) < 0:
                raise DocumentMismatchError(f"The cell would be left of column A, in row {row + 1}.")
            return row, column
        if locator.column is None:
            first_row = min((row for row, cells in sheet.rows.items() if cells), default=0)
            columns, table = [*{column for cells in sheet.rows.values() for column in cells}], None
        else:
            prefilled = {
                normalize_text(templates.render_template(name, values)) for name in locator.prefilled
            }
            first_row, table_columns = header_row + 1, sheet.get_table_columns(header_row, column)
            columns = [
                c for c in table_columns if normalize_text(sheet.get_value(header_row, c)) not in prefilled
            ]
            table = header_row, table_columns.stop
        table_id = document, sheet.name, table
        first_new_row = self._first_new_rows.setdefault(table_id, sheet.find_empty_row(first_row, columns))
        return first_new_row + locator.new_row - 1, column


def require_overwritable(sheet: Sheet, locator: CellLocator, position: CellPosition, text: str) -> None:
    if locator.empty and (value := sheet.get_value(*position)) not in ("", text):
        raise DocumentMismatchError(
            f"Cell {format_cell(*position)} was empty when the routine was recorded, but holds "
            f"{_quote_value(value)}. It was not overwritten."
        )


def render_entry(pattern: str, locator: CellLocator, values: templates.Values, row: int) -> tuple[str, bool]:
    """Return the text for a cell in `row`, and whether the program may parse it as a number or formula."""
    if locator.kind != "formula":
        text = templates.render_template(pattern, values)
        return text, locator.kind == "auto" and not _NEEDS_TEXT_ENTRY.fullmatch(text)

    def encode_operand(value: str) -> str:
        if not re.fullmatch(r"[\w .,-]*", value) or (not _NUMBER.fullmatch(value) and '"' not in pattern):
            raise DocumentMismatchError(f"The value {_quote_value(value)} cannot be part of a formula.")
        return value

    if locator.formula_row and not locator.address:
        pattern = _move_references(pattern, locator.formula_row, row + 1, is_new_row=bool(locator.new_row))
    return templates.render_template(pattern, values, encode_operand), True


def _move_references(formula: str, old_row: int, new_row: int, *, is_new_row: bool) -> str:
    """Move references to the formula's own row. In a new row, also move those to the row above it."""

    def move_reference(match: re.Match[str]) -> str:
        if not match["row"] or formula[: match.start()].endswith("{"):
            return match[0]
        row = int(match["row"])
        is_moved = row == old_row or (is_new_row and row == old_row - 1 and not match["colon"])
        return f"{match['column']}{row + (new_row - old_row) * is_moved}{match['colon'] or ''}"

    return _REFERENCE.sub(move_reference, formula)


def _find_header(sheet: Sheet, header: str) -> CellPosition:
    if not (cells := sheet.find_cells(header)):
        raise DocumentMismatchError(f"The sheet has no column with the header {_quote_value(header)}.")
    if len(cells) > 1 and cells[1][0] == cells[0][0]:
        raise DocumentMismatchError(
            f"Several columns have the header {_quote_value(header)}: {_format_cells(cells[:2])}."
        )
    return cells[0]


def _find_key(
    sheet: Sheet, locator: CellLocator, values: templates.Values, header_row: int, column: int
) -> CellPosition:
    key = templates.render_template(locator.key or "", values)
    cells = [cell for cell in sheet.find_cells(key) if cell[0] > header_row]
    if locator.key_column is not None:
        _, key_column = _find_header(sheet, templates.render_template(locator.key_column, values))
        cells = [cell for cell in cells if cell[1] == key_column]
    elif locator.column is not None:
        cells = [cell for cell in cells if cell[1] in sheet.get_table_columns(header_row, column)]
    if len(cells) != 1:
        found = f"Several rows have {_quote_value(key)}: {_format_cells(cells)}." if cells else ""
        raise DocumentMismatchError(found or f"No row has {_quote_value(key)}.")
    return cells[0]


def _format_cells(cells: list[CellPosition]) -> str:
    return ", ".join(format_cell(*cell) for cell in cells[:5])


def _quote_value(value: str) -> str:
    return quote_text(truncate_text(value, 80))
