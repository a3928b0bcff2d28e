"""The cells of a table file before its header is known, and the limits on their number."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from app.protocol.errors import SizeLimitError

MAX_ROWS = 10_000
MAX_LINES = 2 * MAX_ROWS  # including titles and empty rows
MAX_COLUMNS = 16_384  # the width of an Excel sheet
MAX_CELLS = 2_000_000  # in one sheet
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_ERROR = re.compile(r"#(N/A|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!|NAME\?|#{3,})")
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f\u200b\ufeff]")


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    is_number: bool = False  # in a workbook, so its point is a decimal point
    error_message: str = ""
    is_column_sum: bool = False  # its formula adds up other rows of its column
    legacy_text: str | None = None  # what legacy row keys were computed from, if it is not `text`


EMPTY_CELL = Cell()


@dataclass
class Sheet:
    """A worksheet, or a text file split by one separator. Row numbers are those shown in a spreadsheet."""

    name: str = ""
    separator: str = ""  # of a text file
    rows: dict[int, list[Cell]] = field(default_factory=dict)  # without the empty ones
    hidden: set[int] = field(default_factory=set)
    error_message: str = ""  # why the rest could not be read
    cell_count: int = 0  # counted against MAX_CELLS

    def count_cells(self, count: int) -> None:
        self.cell_count += count
        check_cell_count(self.cell_count)

    def add_row(self, row_number: int, cells: list[Cell]) -> None:
        while cells and not (cells[-1].text or cells[-1].error_message):
            cells.pop()
        if cells:
            self.count_cells(len(cells))
            self.rows[row_number] = cells


def create_text_cell(text: str) -> Cell:
    """Return a cell with `text` normalized, and without control and zero-width characters."""
    text = _INVISIBLE.sub("", unicodedata.normalize("NFC", text))
    text = text.replace("\xa0", " ").replace("\u202f", " ").strip()
    return Cell(text, error_message="is a spreadsheet error" if _ERROR.fullmatch(text) else "")


def build_row_limit_error(path: Path) -> SizeLimitError:
    return SizeLimitError(f"{path.name} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


def check_column_count(path: Path, row_number: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise SizeLimitError(
            f"Row {row_number} of {path.name} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}."
        )


def check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise SizeLimitError(
            f"The table has more than {MAX_CELLS:,} cells, which is the limit. Remove unused columns."
        )


def encode_sheets(sheets: Iterable[Sheet]) -> Iterator[object]:
    """Yield JSON records: an object for each sheet, followed by a list for each of its rows."""
    for sheet in sheets:
        yield vars(sheet) | {"rows": {}, "hidden": list(sheet.hidden)}
        for row_number, cells in sheet.rows.items():
            yield row_number, [cell.text if cell == Cell(cell.text) else astuple(cell) for cell in cells]


def decode_record(record: Any, sheets: list[Sheet]) -> None:
    """Add a record from `encode_sheets` to `sheets`."""
    if isinstance(record, dict):
        record["hidden"] = set(record["hidden"])
        sheets.append(Sheet(**record))
    else:
        row_number, cells = record
        sheets[-1].rows[row_number] = [
            Cell(*cell) if isinstance(cell, list) else Cell(cell) if cell else EMPTY_CELL for cell in cells
        ]
