"""Assembles the rows that the page script reads, page by page, into one table with named columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]


class Cell(NamedTuple):
    text: str = ""
    url: str = ""
    is_control: bool = False  # only a button or an unticked box


_EMPTY_CELL = Cell()


@dataclass
class _Column:
    name: str
    slot: str  # a card field's position in its card
    series: str  # shared by the repetitions of one card field
    cells: dict[int, Cell] = field(default_factory=dict)  # by row index


class ListTable:
    def __init__(self) -> None:
        self.row_count = 0
        self._columns: dict[str, _Column] = {}

    def add_batch(self, batch: Json) -> None:
        """Add the result of the page script's `readList`."""
        for column_index, description in enumerate(batch["columns"]):
            column = self._columns.setdefault(
                description["key"], _Column("", description.get("slot", ""), description.get("series", ""))
            )
            column.name = column.name or description["name"]
            for row_index, row in enumerate(batch["rows"], self.row_count):
                if value := row["cells"][column_index]:
                    column.cells[row_index] = Cell(value) if isinstance(value, str) else Cell(*value)
        self.row_count += len(batch["rows"])

    def build_rows(self) -> tuple[list[str], list[list[str]]]:
        """Return the headings and the rows. The URLs of each column's links come after the page's columns."""
        columns = [
            column
            for column in _merge_variants(list(_join_series(list(self._columns.values()))))
            if column.name or not all(cell.is_control for cell in column.cells.values())
        ]
        names = _make_unique([column.name or f"Column {number}" for number, column in enumerate(columns, 1)])
        cells = [
            [column.cells.get(index, _EMPTY_CELL) for index in range(self.row_count)] for column in columns
        ]
        values = [[cell.text for cell in column_cells] for column_cells in cells]
        for name, column_cells in zip(list(names), cells, strict=True):
            if any(cell.url for cell in column_cells):
                names.append(f"{name} URL")
                values.append([cell.url for cell in column_cells])
        rows = [[column_values[index] for column_values in values] for index in range(self.row_count)]
        return _make_unique(names), rows


def _join_series(columns: Sequence[_Column]) -> Iterator[_Column]:
    """Join a field that cards have in varying numbers, such as tags, into one column."""
    series: dict[object, list[_Column]] = {}
    for index, column in enumerate(columns):
        series.setdefault(column.series or index, []).append(column)
    for first, *others in series.values():
        if all(other.cells.keys() == first.cells.keys() for other in others):
            yield from (first, *others)
            continue
        cells = {
            index: cell._replace(
                text=", ".join(
                    [cell.text, *(other.cells[index].text for other in others if index in other.cells)]
                )
            )
            for index, cell in first.cells.items()
        }
        yield _Column(first.name, first.slot, first.series, cells)


def _merge_variants(columns: Sequence[_Column]) -> list[_Column]:
    """Merge the fields that take turns in one position, such as a badge whose class names its state."""
    merged_columns: list[_Column] = []
    for column in columns:
        for index, other in enumerate(merged_columns):
            if column.slot and column.slot == other.slot and column.cells.keys().isdisjoint(other.cells):
                common_words = [word for word in other.name.split() if word in column.name.split()]
                merged_columns[index] = _Column(
                    " ".join(common_words), other.slot, "", other.cells | column.cells
                )
                break
        else:
            merged_columns.append(column)
    return merged_columns


def _make_unique(names: Sequence[str]) -> list[str]:
    unique_names: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique_names:
            candidate = f"{name} {(number := number + 1)}"
        unique_names[candidate] = None
    return list(unique_names)
