"""The interface to one sheet of a spreadsheet, and reading a range through it."""

from collections.abc import Callable
from typing import Protocol

from app.loop.tool import ToolError
from app.screens.desktop.cell_range import CellGrid, CellPosition, parse_range

MAX_READ_CELLS = 20_000
# A program does not report its used range, which is taken to end at a gap of this size.
MAX_EMPTY_ROWS = 20
MAX_EMPTY_COLUMNS = 5
WIDE_SCAN_ROWS = 5  # the first filled rows, in which headers determine the width


class Sheet(Protocol):
    """Every method is blocking, and raises ToolError if the cell cannot be reached."""

    supports_editor: bool

    def get_size(self) -> tuple[int, int]:
        """Return the numbers of rows and columns."""

    def get_text(self, position: CellPosition) -> str: ...

    def get_number(self, position: CellPosition) -> float | None:
        """Return the cell's numeric value, which is 0 for text, or None if the program does not report it."""

    def require_editable(self, position: CellPosition) -> None: ...

    def is_regular(self, position: CellPosition) -> bool:
        """Return True if the cell is neither hidden nor merged, so that Tab and Enter stop at it."""

    def is_active(self, position: CellPosition) -> bool: ...

    def select_cell(self, position: CellPosition) -> None:
        """Ask the program to make the cell the active one, with no other cell selected."""

    def set_number(self, position: CellPosition, number: float) -> bool:
        """Set the value without typing. Return False if that is unsupported."""

    def is_editing(self) -> bool:
        """Return True if a cell's editor is open. Always False without `supports_editor`."""

    def set_editor_text(self, text: str) -> None: ...


def read_range(sheet: Sheet, cell_range: str | None, require_running: Callable[[], None]) -> CellGrid:
    """Read `cell_range`, or the used range if it is None. `require_running` raises to abort the read."""
    if cell_range is None:
        return _read_used_range(sheet, require_running)
    (top, left), (bottom, right) = parse_range(cell_range)
    require_within_sheet(sheet, (bottom, right))
    if (cell_count := (bottom - top + 1) * (right - left + 1)) > MAX_READ_CELLS:
        raise ToolError(f"The range has {cell_count:,} cells; the limit is {MAX_READ_CELLS:,}.")
    rows = []
    for row in range(top, bottom + 1):
        require_running()
        rows.append(tuple(sheet.get_text((row, column)) for column in range(left, right + 1)))
    return CellGrid(top, left, tuple(rows))


def require_within_sheet(sheet: Sheet, position: CellPosition) -> None:
    row_count, column_count = sheet.get_size()
    if position[0] >= row_count or position[1] >= column_count:
        raise ToolError(f"The range is outside the sheet's {row_count:,} rows and {column_count:,} columns.")


def _read_used_range(sheet: Sheet, require_running: Callable[[], None]) -> CellGrid:
    row_count, column_count = sheet.get_size()
    rows: list[list[str]] = []
    width = height = filled_row_count = 0
    while len(rows) < min(height + MAX_EMPTY_ROWS, row_count) and height * width < MAX_READ_CELLS:
        require_running()
        margin = MAX_EMPTY_COLUMNS if filled_row_count < WIDE_SCAN_ROWS else 1
        texts: list[str] = []
        while len(texts) < min(width + margin, column_count):
            texts.append(sheet.get_text((len(rows), len(texts))))
            width = max(width, len(texts)) if texts[-1] else width
        rows.append(texts)
        if any(texts):
            height, filled_row_count = len(rows), filled_row_count + 1
    padded_rows = tuple(tuple([*texts, *[""] * width][:width]) for texts in rows[:height])
    return CellGrid(0, 0, padded_rows, is_truncated=height * width >= MAX_READ_CELLS)
