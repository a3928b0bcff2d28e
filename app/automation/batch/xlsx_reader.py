"""Reads the sheets of an XLSX file, with each cell's stored value as text."""

import io
import re
import zipfile
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import Any

from lxml import etree
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from app.automation.batch.sheet import (
    EMPTY_CELL,
    MAX_LINES,
    Cell,
    Sheet,
    build_row_limit_error,
    check_column_count,
    create_text_cell,
)
from app.mcp.files.spreadsheets.formulas import is_column_sum
from app.protocol.errors import DeskhandError, InvalidInputError, SizeLimitError
from app.system.file_reading import read_bytes

MAX_UNPACKED_BYTES = 100 * 1024 * 1024
_UNCOMPUTED = Cell(
    error_message="is a formula with no saved result (open the file in a spreadsheet, and save it)"
)
_DECORATION = re.compile(r'"[^"]*"|\[[^\]]*\]|[_*].|\\')
_STRICT_PREFIX = "http://purl.oclc.org/ooxml/"
_TRANSITIONAL_NAMESPACES = {
    f"{_STRICT_PREFIX}spreadsheetml/main": SHEET_MAIN_NS,
    f"{_STRICT_PREFIX}officeDocument/relationships": REL_NS,
}


def read_sheets(path: Path) -> list[Sheet]:
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_UNPACKED_BYTES:
                raise SizeLimitError(
                    f"{path.name} unpacks to {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}."
                )
            if _STRICT_PREFIX.encode() in archive.read("_rels/.rels"):
                data = _convert_strict_workbook(archive)
        reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
        with reader.archive:
            reader.read()
            part_names = {sheet.name: part.target for sheet, part in reader.parser.find_sheets()}
            return [
                _read_sheet(path, reader.archive, sheet, part_names[sheet.title])
                for sheet in reader.wb.worksheets
                if sheet.sheet_state == "visible"
            ]
    except DeskhandError:
        raise
    except Exception as error:  # openpyxl propagates any exception from its parsers
        raise InvalidInputError(
            f"{path.name} is damaged, needs a password, or is not an XLSX file."
        ) from error


def _convert_strict_workbook(archive: zipfile.ZipFile) -> bytes:
    """Return a Strict Open XML workbook with the Transitional namespaces that openpyxl reads."""
    with zipfile.ZipFile(output := io.BytesIO(), "w") as converted:
        for name in archive.namelist():
            content = archive.read(name)
            for strict, transitional in _TRANSITIONAL_NAMESPACES.items():
                content = content.replace(strict.encode(), transitional.encode())
            converted.writestr(name, content)
    return output.getvalue()


def _read_sheet(path: Path, archive: zipfile.ZipFile, worksheet: Any, part_name: str) -> Sheet:
    sheet = Sheet(worksheet.title)
    worksheet.reset_dimensions()  # some programs write incorrect dimensions
    for row_number, row in enumerate(worksheet.iter_rows(), 1):
        check_column_count(path, row_number, len(row))
        sheet.add_row(row_number, [_convert_cell(cell.value, cell.number_format or "") for cell in row])
        if row_number > MAX_LINES and row_number in sheet.rows:
            sheet.error_message = str(build_row_limit_error(path))
            return sheet
    with archive.open(part_name) as source:
        _add_layout(sheet, source)
    return sheet


def _add_layout(sheet: Sheet, source: Any) -> None:
    """Add what openpyxl's streaming reader omits: hidden rows, merged cells and formulas."""
    for _, element in etree.iterparse(source, tag=("{*}row", "{*}mergeCell"), resolve_entities=False):
        if merged := element.get("ref"):
            column_number, top, _, bottom = (edge or 0 for edge in range_boundaries(merged))
            if column_number <= len(top_row := sheet.rows.get(top, [])):
                merged_rows = range(top + 1, min(bottom, MAX_LINES) + 1)
                sheet.count_cells(len(merged_rows))
                for row_number in merged_rows:
                    if row_number in sheet.rows:
                        _set_cell(sheet, row_number, column_number, top_row[column_number - 1])
        elif element.get("hidden") in ("1", "true"):
            sheet.hidden.add(int(element.get("r", 0)))
        for cell in element.iterfind("{*}c[{*}f][@r]"):
            column_number, row_number, _, _ = (edge or 0 for edge in range_boundaries(cell.get("r", "")))
            if not cell.findtext("{*}v") and cell.get("t") != "str":
                _set_cell(sheet, row_number, column_number, _UNCOMPUTED)
            row = sheet.rows.get(row_number, [])
            if column_number <= len(row) and is_column_sum(
                cell.findtext("{*}f", ""), row_number, column_number - 1
            ):
                row[column_number - 1] = replace(row[column_number - 1], is_column_sum=True)
        element.clear()


def _set_cell(sheet: Sheet, row_number: int, column_number: int, cell: Cell) -> None:
    row = sheet.rows.setdefault(row_number, [])
    padding = [EMPTY_CELL] * (column_number - len(row))
    sheet.count_cells(len(padding))
    row += padding
    row[column_number - 1] = cell


def _convert_cell(value: object, number_format: str) -> Cell:
    match value:
        case None:
            return EMPTY_CELL
        case bool():
            return Cell(str(value).upper())
        case int() | float():
            return _convert_number(value, _DECORATION.sub("", number_format).split(";")[0])
        case datetime() if "h" in _DECORATION.sub("", number_format).lower():
            return Cell(f"{value.date()} {_format_time(value.time())}")
        case date():
            return Cell((value.date() if isinstance(value, datetime) else value).isoformat())
        case time():
            return Cell(_format_time(value))
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return Cell(f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else ""))
    return create_text_cell(unescape(str(value)))


def _format_time(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


def _convert_number(value: float, number_format: str) -> Cell:
    """Pad `value` with the zeros of `number_format`, without rounding, currency or grouping."""
    number = Decimal(f"{value:.15g}")  # a spreadsheet's precision, which hides floating-point error
    if abs(number) >= 10**15:
        return Cell(
            f"{number:f}", error_message="has lost digits, as a spreadsheet keeps only 15 (store it as text)"
        )
    if re.fullmatch(r"[0() -]*0", number_format) and number == int(number) >= 0:
        digits = f"{int(number):0{number_format.count('0')}}"
        if len(digits) == number_format.count("0") > 1:  # a postcode, a telephone number
            return Cell(number_format.replace("0", "{}").format(*digits))
    suffix = "%" if "%" in number_format else ""
    number = (number * 100 if suffix else number).normalize()
    if fixed := re.fullmatch(r"[^.#0]*[#,0]*0(?:\.(0+))?[^.#0?E/]*", number_format):
        rounded = number.quantize(Decimal(10) ** -len(fixed[1] or ""), ROUND_HALF_UP, Context(prec=60))
        if rounded != number:
            return Cell(f"{number:f}{suffix}", is_number=not suffix, legacy_text=f"{rounded:f}{suffix}")
        number = rounded
    return Cell(f"{number:f}{suffix}", is_number=not suffix)
