"""Writes CSV in which no cell is a formula, and reads such a cell back exactly."""

import contextlib
import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from app.mcp.files.spreadsheets.headings import find_header_row, map_columns, rate_header
from app.protocol.errors import InvalidInputError
from app.system.file_reading import decode_utf8

SEPARATORS = ",;\t|"
# A text that already starts with apostrophes gets one more, so that escaping can be undone.
_FORMULA = re.compile(r"'*(?:\s*[-=+@＝＋－＠]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[$€£]?\d[\d.,]*(?: ?[%$€£])?")


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _escape_unless_number(text: str) -> str:
    """A negative amount is no formula, and other programs expect it as it is."""
    return text if _NEGATIVE_NUMBER.fullmatch(text) else escape_formula(text)


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def render_csv(rows: Iterable[Sequence[str]], escape: Callable[[str], str] = _escape_unless_number) -> bytes:
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a cell.
    writer = csv.writer(output := io.StringIO(newline=""), quoting=csv.QUOTE_ALL)
    writer.writerows(map(escape, row) for row in rows)
    return output.getvalue().encode("utf-8-sig")  # without the BOM, Excel misreads UTF-8


def append_csv_row(content: bytes, cells: Mapping[str, str], path: Path) -> bytes:
    """Return `content` followed by one row, with the file's separator and line ending."""
    text = decode_utf8(content, path).removeprefix("\ufeff")
    if not text.strip():
        return render_csv([list(cells), list(cells.values())])
    declaration = re.match(r'"?sep=(.)"?\r?\n', text, re.I)
    body, headers = text[declaration.end() :] if declaration else text, {}
    for separator in declaration[1] if declaration else SEPARATORS:
        with contextlib.suppress(csv.Error):
            records = csv.reader(io.StringIO(body, newline=""), delimiter=separator, skipinitialspace=True)
            rows = ([field.strip() for field in record] for record in records)
            headers[separator] = find_header_row(enumerate(rows), cells)[1]
    separator = max(headers, key=lambda candidate: rate_header(headers[candidate], cells), default=",")
    try:  # after an unclosed quotation mark, the new row would be part of a cell
        sum(1 for _ in csv.reader(io.StringIO(body, newline=""), delimiter=separator, strict=True))
    except csv.Error as error:
        raise InvalidInputError(f"{path.name} has a stray or unclosed quotation mark ({error}).") from error
    columns = map_columns(headers[separator], cells, path.name)
    row = [
        _escape_unless_number(cells[columns[index]]) if index in columns else ""
        for index in range(len(headers[separator]))
    ]
    line_ending = match[0] if (match := re.search(r"\r\n|\r|\n", text)) else "\r\n"
    has_separator = any(candidate in field for candidate in SEPARATORS for field in row)
    quoting: Literal[0, 1] = csv.QUOTE_ALL if has_separator or body.startswith('"') else csv.QUOTE_MINIMAL
    csv.writer(output := io.StringIO(newline=""), delimiter=separator, quoting=quoting).writerow(row)
    line = output.getvalue().removesuffix("\r\n") + line_ending
    return content + (line if text.endswith(("\r", "\n")) else line_ending + line).encode()
