"""The process that parses CSV and XLSX files."""

from collections.abc import Iterator
from pathlib import Path

from app.automation.batch.sheet import WORKBOOK_SUFFIXES, encode_sheets
from app.system.file_reading import translate_os_errors
from app.system.parser_worker import serve_requests
lazy from app.automation.batch import csv_reader, xlsx_reader


def parse_table(path: Path) -> Iterator[object]:
    reader = xlsx_reader if path.suffix.lower() in WORKBOOK_SUFFIXES else csv_reader
    with translate_os_errors(f"read {path}"):
        return encode_sheets(reader.read_sheets(path))


if __name__ == "__main__":
    serve_requests(parse_table)
