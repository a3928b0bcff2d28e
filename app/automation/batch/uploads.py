"""Resolves the cells that name a file to upload."""

from collections.abc import Iterable
from pathlib import Path

from app.automation.batch.table_parser import Table, format_cell_errors
from app.automation.upload_parameters import list_upload_parameters
from app.protocol.automation import RowState
from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.routines.schema import Routine
from app.system.filesystem import expand_path


def resolve_upload_paths(
    routine: Routine, table_path: Path, table: Table, rows: Iterable[RowState]
) -> dict[int, dict[str, str]]:
    """Return the absolute paths of each row. A cell is relative to the table's directory. Blocking."""
    names = list_upload_parameters(routine)
    paths: dict[int, dict[str, str]] = {}
    errors = []
    for row in rows:
        for name in names:
            text = row.values[name]
            if not text and routine.parameters[name].optional:
                continue
            path = table_path.parent / expand_path(text)
            # The table may come from a web page, and its upload step may be approved in advance.
            is_outside = not expand_path(text).is_absolute() and not path.resolve().is_relative_to(
                table_path.parent
            )
            if path.is_file() and not is_outside:
                paths.setdefault(row.number, {})[name] = str(path)
                continue
            problem = f"there is no file {truncate_text(str(path), 300)}" if text else "no file is named"
            if is_outside:
                problem = (
                    f"{truncate_text(text, 300)} leads out of the table's directory, so it needs a full path"
                )
            if name not in table.columns:
                raise InvalidInputError(f'The parameter "{name}": {problem}.')
            errors.append(f'Row {row.number}, column "{table.columns[name]}": {problem}.')
    if errors:
        raise InvalidInputError(format_cell_errors(table_path, "Correct these cells:", errors))
    return paths
