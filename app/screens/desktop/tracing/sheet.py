"""The values of a sheet, and the table that surrounds a cell."""

import re
from collections import Counter
from dataclasses import dataclass, field

from app.protocol.desktop_trace import CellTrace
from app.screens.desktop.cell_range import CellGrid, CellPosition, format_cell
from app.system.text import normalize_text

MAX_TRACED_CHARS = 200  # of a value in the cell's row
_YEAR = re.compile(r"(19|20)\d\d")


def split_entry(start: CellPosition, text: str) -> list[tuple[int, int, str]]:
    """Return the row, column and text of each cell that typing `text` at `start` fills."""
    return [
        (row, column, cell_text)
        for row, line in enumerate(text.replace("\r\n", "\n").split("\n"), start[0])
        for column, cell_text in enumerate(line.split("\t"), start[1])
        if cell_text or not text
    ]


@dataclass
class Sheet:
    """Rows and columns are numbered from 0."""

    name: str = ""
    rows: dict[int, dict[int, str]] = field(default_factory=dict)  # only the cells that have a value

    @classmethod
    def from_grid(cls, name: str, grid: CellGrid) -> Sheet:
        sheet = cls(name)
        for row, values in enumerate(grid.rows, grid.top):
            for column, value in enumerate(values, grid.left):
                sheet.set_value(row, column, value)
        return sheet

    def get_value(self, row: int, column: int) -> str:
        return self.rows.get(row, {}).get(column, "")

    def set_value(self, row: int, column: int, value: str) -> None:
        if value:
            self.rows.setdefault(row, {})[column] = value
        else:
            self.rows.get(row, {}).pop(column, None)

    def find_cells(self, value: str) -> list[tuple[int, int]]:
        """Return the (row, column) of each cell that equals `value` except for case and spacing, in order."""
        expected = normalize_text(value)
        return sorted(
            (row, column)
            for row, values in self.rows.items()
            for column, text in values.items()
            if normalize_text(text) == expected
        )

    def get_table_columns(self, header_row: int, column: int) -> range:
        """Return the adjacent columns that have a header, and a first column of row labels that has none."""
        first = last = column
        while self.get_value(header_row, first - 1):
            first -= 1
        while self.get_value(header_row, last + 1):
            last += 1
        return range(first - bool(self.get_value(header_row + 1, first - 1)), last + 1)

    def find_empty_row(self, first_row: int, columns: list[int]) -> int:
        """Return the first row from `first_row` on that has no value in `columns`."""
        row = first_row
        while any(self.get_value(row, column) for column in columns):
            row += 1
        return row

    def describe_cell(self, row: int, column: int) -> CellTrace:
        top_row = row
        while self.rows.get(top_row - 1):
            top_row -= 1
        header_row = self._find_header_row(range(top_row, row), column)
        if header_row is None:
            columns = range(max([column, *self.rows.get(row, ())]) + 1)
        else:
            columns, top_row = self.get_table_columns(header_row, column), header_row + 1
        is_first_empty = row > 0 and self.find_empty_row(top_row, [column]) == row
        return CellTrace(
            address=format_cell(row, column),
            previous=self.get_value(row, column)[:MAX_TRACED_CHARS],
            sheet=self.name,
            headers=() if header_row is None else tuple(self.get_value(header_row, c) for c in columns),
            row=tuple(self.get_value(row, c)[:MAX_TRACED_CHARS] for c in columns),
            column_index=column - columns.start,
            unique=tuple(c - columns.start for c in columns if self._is_key(row, c)),
            is_first_empty=is_first_empty and (header_row is not None or top_row < row),
        )

    def _find_header_row(self, rows: range, column: int) -> int | None:
        """Return the first of `rows` that is wider than a title, if all its values are labels."""
        width = Counter(len(self.rows[row]) for row in rows).most_common(1)
        for row in rows:
            values = self.rows[row]
            if len(values) == 1 and (width[0][0] > 1 or len(self.rows[rows[-1]]) > 1):
                continue
            are_labels = all(_YEAR.fullmatch(text) or any(map(str.isalpha, text)) for text in values.values())
            if not (are_labels and column in values):
                return None
            # A replay uses the topmost cell with this text, which must be this one.
            matches = self.find_cells(values[column])
            return row if [cell for cell in matches if cell[0] <= row] == [(row, column)] else None
        return None

    def _is_key(self, row: int, column: int) -> bool:
        value = self.get_value(row, column)
        return (
            0 < len(value) <= MAX_TRACED_CHARS
            and sum(values.get(column) == value for values in self.rows.values()) == 1
        )
