"""Writes a new XLSX file in which every cell is text."""

import io
import itertools
import re
import zipfile
from collections.abc import Sequence
from html import escape

lazy from openpyxl import Workbook
lazy from openpyxl.cell import WriteOnlyCell
lazy from openpyxl.styles import Font
lazy from openpyxl.utils import get_column_letter

from app.protocol.limits import truncate_text

MAX_CELL_CHARS = 32_767  # Excel's limit
_SHEET_PART = "xl/worksheets/sheet1.xml"
# A spreadsheet reads _x0041_ as the letter A. The same notation carries the characters that XML forbids.
_NEEDS_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)|[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def escape_cell_text(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", truncate_text(text, MAX_CELL_CHARS))


def render_workbook(rows: Sequence[Sequence[str]], sheet_name: str) -> bytes:
    """The first row is the header. openpyxl writes everything but the cells, at which it is slow."""
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(sheet_name)
    sheet.freeze_panes = "A2"
    letters = []
    for column_number, column in enumerate(itertools.zip_longest(*rows, fillvalue=""), 1):
        letters.append(get_column_letter(column_number))
        sheet.column_dimensions[letters[-1]].width = min(max(*map(len, column), 8) + 2, 60)
    cell = WriteOnlyCell(sheet)
    cell.number_format = "@"
    body_style = cell.style_id
    cell.font = Font(bold=True)
    header_style = cell.style_id
    workbook.save(template := io.BytesIO())

    def render_row(row_number: int, row: Sequence[str]) -> str:
        style = body_style if row_number > 1 else header_style
        cells = (
            f'<c r="{letter}{row_number}" s="{style}" t="inlineStr">'
            f'<is><t xml:space="preserve">{escape(escape_cell_text(text), quote=False)}</t></is></c>'
            for letter, text in zip(letters, row, strict=False)
            if text
        )
        return f'<row r="{row_number}">{"".join(cells)}</row>'

    sheet_data = f"<sheetData>{''.join(itertools.starmap(render_row, enumerate(rows, 1)))}</sheetData>"
    with zipfile.ZipFile(template) as archive:
        before, after = re.split(r"<sheetData\s*(?:/>|></sheetData>)", archive.read(_SHEET_PART).decode())
        return replace_parts(archive, {_SHEET_PART: (before + sheet_data + after).encode()})


def replace_parts(archive: zipfile.ZipFile, parts: dict[str, bytes | None]) -> bytes:
    """Return a copy of `archive` with `parts` replaced, or removed where the value is None."""
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=3) as copy:
        for name in archive.namelist():
            if (content := parts[name] if name in parts else archive.read(name)) is not None:
                copy.writestr(name, content)
    return output.getvalue()
