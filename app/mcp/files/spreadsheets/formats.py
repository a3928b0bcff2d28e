"""Chooses between CSV and XLSX by a file's extension."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from app.mcp.files.spreadsheets.csv_file import append_csv_row, render_csv
from app.mcp.files.spreadsheets.xlsx_writer import render_workbook
from app.protocol.errors import ConflictError, InvalidInputError
lazy from app.mcp.files.spreadsheets.xlsx_append import append_workbook_row

DEFAULT_SHEET_NAME = "Table"


def validate_table_path(path: Path, *, is_append: bool) -> None:
    suffixes = (".csv", ".xlsx", *[".xlsm"] * (is_append and path.exists()))
    if path.suffix.lower() not in suffixes:
        raise InvalidInputError(f"The file's name must end in .csv or .xlsx, and {path.name} does not.")
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise InvalidInputError(f"{path} is a link or a folder. Give the path of an ordinary file.")
    # The program would undo the change when it next saves the file.
    for lock_path in (path.with_name(f"~${path.name}"), path.with_name(f".~lock.{path.name}#")):
        if path.exists() and lock_path.exists():
            raise ConflictError(
                f"{path.name} is open in a spreadsheet program. Close it, or delete {lock_path}."
            )


def render_table(path: Path, rows: Sequence[Sequence[str]], sheet_name: str = DEFAULT_SHEET_NAME) -> bytes:
    """Return the content of a file with the format of `path`. The first row is the header."""
    return render_csv(rows) if _is_csv(path) else render_workbook(rows, sheet_name)


def append_row(path: Path, content: bytes | None, cells: Mapping[str, str], sheet_name: str) -> bytes:
    """Return `content` with one more row. A new or empty file gets the keys of `cells` as its header."""
    if content:
        return (
            append_csv_row(content, cells, path)
            if _is_csv(path)
            else append_workbook_row(content, cells, path, sheet_name)
        )
    if len(sheet_name) > 31 or set(sheet_name) & set("\\/*?:[]"):
        raise InvalidInputError(
            f'"{sheet_name}" cannot name a sheet. Use at most 31 characters, and none of \\/*?:[].'
        )
    return render_table(path, [list(cells), list(cells.values())], sheet_name or DEFAULT_SHEET_NAME)


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"
