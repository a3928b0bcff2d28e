"""Parses a CSV file into one sheet for each candidate separator."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path

from app.automation.batch.sheet import (
    MAX_LINES,
    Cell,
    Sheet,
    build_row_limit_error,
    check_column_count,
    create_text_cell,
)
from app.mcp.files.spreadsheets.csv_file import SEPARATORS, unescape_formula
from app.mcp.files.spreadsheets.formulas import is_column_sum
from app.system.file_reading import read_text

_FENCED_FILE = re.compile(r"(\s*)```\w*(\n.*\n)```\s*", re.S)
_INNER_FENCE = re.compile(r"(?<=\n)```\w*(?=\n)")


def read_sheets(path: Path) -> list[Sheet]:
    text = read_text(path)
    if fenced := _FENCED_FILE.fullmatch(text):  # a Markdown code block; the row numbers stay the same
        text = fenced[1] + fenced[2]
    if declaration := re.match(r'"?sep=(.)"?\n', text, re.I):
        return [_parse_sheet(path, text[declaration.end() :], declaration[1])]
    return [_parse_sheet(path, text, separator) for separator in SEPARATORS]


def _parse_sheet(path: Path, text: str, separator: str) -> Sheet:
    sheet, row_number = Sheet(separator=separator), 0
    records = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row_number, record in enumerate(records, 1):
            if row_number > MAX_LINES and any(record):
                raise build_row_limit_error(path)
            check_column_count(path, row_number, len(record))
            sheet.add_row(
                row_number,
                [_parse_field(field_text, row_number, index) for index, field_text in enumerate(record)],
            )
    except csv.Error as error:
        sheet.error_message = (
            f"Row {row_number + 1} of {path.name} has a stray or unclosed quotation mark ({error})."
        )
    return sheet


def _parse_field(text: str, row_number: int, column_index: int) -> Cell:
    cell = create_text_cell(_unwrap_text_formula(text))
    if (unescaped_text := unescape_formula(text)) != text:  # as in an export or a results file
        return replace(create_text_cell(unescaped_text), legacy_text=cell.text)
    if text.startswith("=") and is_column_sum(text, row_number, column_index):
        return replace(cell, is_column_sum=True)
    if _INNER_FENCE.search(text):
        return replace(cell, legacy_text=create_text_cell(_INNER_FENCE.sub("", text)).text)
    return cell


def _unwrap_text_formula(text: str) -> str:
    """Exports write ="007" to prevent a spreadsheet from converting the text to a number."""
    return wrapped[1] if (wrapped := re.fullmatch(r'="([^"]*)"', text)) else text
