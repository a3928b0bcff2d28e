"""The `document` and `cell` fields of a desktop routine's step."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from app.protocol.desktop_trace import CursorPosition
from app.screens.matching.locator import Pattern, StrictModel

ADDRESS_PATTERN = r"[A-Z]{1,3}[1-9]\d{0,6}"


def parse_source_address(line: str) -> str | None:
    """Return the address of the cell that a snapshot's `line` describes, if it is a cell with a value."""
    match = re.match(rf'cell "({ADDRESS_PATTERN})"[a-z ]* = ', line)
    return match[1] if match else None


class DocumentCheck(StrictModel):
    """The document that a step acts on, and the files that the step must change."""

    path: Pattern | None = None  # a file or a directory; "" for a document that has never been saved
    title: Pattern | None = None  # of the window, for a document whose program does not reveal its path
    dialog: Pattern | None = None  # the dialog that the step acts in; None for the main window
    in_text: bool = False  # the step acts in the document's text
    paragraph: Pattern | None = None  # the beginning of the paragraph that the step clicks
    cursor: CursorPosition | None = None  # the cursor is moved there before the step
    reveals: bool = False  # the step toggles the next step's element, so it is skipped if that is shown
    # Before the step, the document's text must:
    empty: bool = False
    digest: str | None = None
    contains: tuple[Pattern, ...] = ()
    # After the step:
    after: Pattern | None = None  # the typed text must directly follow this line
    opens_dialog: bool = False  # another dialog may be in front
    saves: tuple[Pattern, ...] = ()  # must be created or modified; ".pdf" replaces the suffix of `path`
    removes: tuple[Pattern, ...] = ()  # must no longer exist


class CellLocator(StrictModel):
    """Identifies a spreadsheet cell by its column's header and its row's meaning, or by its address."""

    sheet: Pattern | None = None
    column: Pattern | None = None  # the header
    new_row: int | None = Field(None, ge=1)  # 1 for the first empty row, 2 for the row below it
    prefilled: tuple[Pattern, ...] = ()  # the columns that may have a value in an empty row
    key: Pattern | None = None  # the value that identifies the row
    key_column: Pattern | None = None  # the header of the column that has `key`
    offset: int | None = None  # without `column`: the number of columns from `key`, or from column A
    address: str | None = Field(None, pattern=f"^{ADDRESS_PATTERN}$")
    empty: bool = False  # a value in the cell is never overwritten
    kind: Literal["auto", "text", "formula"] = "auto"  # with "auto", digits are entered as a number
    formula_row: int | None = Field(None, ge=1)  # the row for which the formula's references are written

    @model_validator(mode="after")
    def _validate_position(self) -> Self:
        if sum(field is not None for field in (self.new_row, self.key, self.address)) != 1:
            raise ValueError("cell needs exactly one of new_row, key and address")
        if self.address is None and self.column is None and self.offset is None:
            raise ValueError("cell needs a column or an offset with new_row or key")
        return self

    def __str__(self) -> str:
        if self.address:
            return f"cell {self.address}"
        column = f'column "{self.column}"' if self.column else "the cell"
        return f"{column} of a new row" if self.new_row else f'{column} in the row of "{self.key}"'
