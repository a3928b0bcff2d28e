"""Spreadsheet addresses, such as B2 and A1:C20. Rows and columns are counted from 0."""

import re
from dataclasses import dataclass

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.screens.snapshot import quote_text

type CellPosition = tuple[int, int]  # row, column
type CellValue = str | int | float | None  # None leaves the cell unchanged

_CELL_PATTERN = re.compile(r"\$?([A-Z]{1,3})\$?([1-9][0-9]{0,6})", re.I | re.A)


@dataclass(frozen=True)
class CellGrid:
    """The displayed texts of a rectangle of cells."""

    top: int
    left: int
    rows: tuple[tuple[str, ...], ...]
    is_truncated: bool = False  # the used range continues below `rows`


def format_column(column: int) -> str:
    prefix, remainder = divmod(column, 26)
    return (format_column(prefix - 1) if prefix else "") + chr(ord("A") + remainder)


def format_cell(row: int, column: int) -> str:
    return f"{format_column(column)}{row + 1}"


def match_cell(address: str) -> CellPosition | None:
    if not (match := _CELL_PATTERN.fullmatch(address.strip())):
        return None
    column_number = 0
    for letter in match[1].upper():
        column_number = column_number * 26 + ord(letter) - ord("A") + 1
    return int(match[2]) - 1, column_number - 1


def parse_range(cell_range: str) -> tuple[CellPosition, CellPosition]:
    """Return the top left and bottom right cells of `cell_range`, which may be a single cell."""
    corners = [match_cell(part) for part in cell_range.split(":", 1)]
    if not ((first := corners[0]) and (last := corners[-1])):
        raise ToolError(
            f"{quote_text(truncate_text(cell_range, 40))} is not a cell or range of the visible sheet. "
            "Examples: B2, A1:C20."
        )
    (top, bottom), (left, right) = map(sorted, zip(first, last, strict=True))
    return (top, left), (bottom, right)
