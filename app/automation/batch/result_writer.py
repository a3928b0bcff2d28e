"""Reads and writes a batch's results file. Blocking; call from a worker thread.

Every cell is written as text, so that no value from a table or a page is evaluated as a formula.
"""

import csv
import hashlib
import io
import itertools
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

lazy from openpyxl import load_workbook
lazy from openpyxl.utils.escape import unescape

from app.automation.results_file import ResultsFile
from app.mcp.files.spreadsheets.csv_file import escape_formula, render_csv, unescape_formula
from app.mcp.files.spreadsheets.xlsx_writer import render_workbook
from app.protocol.automation import RowState, RowStatus
from app.protocol.errors import InvalidInputError
from app.system.file_reading import translate_os_errors
from app.system.filesystem import write_atomically

STATUS_LABELS: dict[RowStatus, str] = {
    "done": "done",
    "failed": "failed",
    "unsure": "to check",
    "waiting": "not run",
    "skipped": "skipped",
}
_RESULT_HEADINGS = ("Status", "Result")
_OUTPUT_SUFFIX = " (output)"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def validate_results_path(path: Path) -> None:
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InvalidInputError(f"The results file must end in .xlsx or .csv, and {path.name} does not.")
    if path.exists():
        raise InvalidInputError(
            f"{path} exists, and holds something else than these results. Choose another name."
        )


def render_results(path: Path, rows: Iterable[Sequence[str]]) -> bytes:
    """Return the file's content, in the format of `path`. The first row is the header."""
    cleaned = [[_NOT_IN_XML.sub("", text) for text in row] for row in rows]
    with translate_os_errors(f"write the results to {path}"):  # openpyxl uses a temporary file
        return render_csv(cleaned, escape_formula) if _is_csv(path) else render_workbook(cleaned, "Results")


def write_results(results: ResultsFile, content: bytes, table_path: Path) -> ResultsFile:
    """Write `content` with the permissions of `table_path`, to a new file if `results` has changed."""
    results = results.resolve_writable()
    path = results.path
    with translate_os_errors(f"write the results to {path}"):
        path.parent.stat()  # a mistyped directory is an error, and is not created
        write_atomically(path, content, permissions_from=table_path if table_path.exists() else None)
        if not (mode := path.stat().st_mode) & stat.S_IWUSR:  # Windows cannot replace a read-only file
            path.chmod(mode | stat.S_IWUSR)
    return ResultsFile(path, results.requested_path, hashlib.sha256(content).hexdigest())


def read_results(path: Path) -> list[list[str]]:
    """Return the rows of a file that `render_results` produced."""
    with translate_os_errors(f"read {path}"):
        content = path.read_bytes()
    if _is_csv(path):
        csv.field_size_limit(max(csv.field_size_limit(), len(content)))
        records = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        return [list(map(unescape_formula, record)) for record in records]
    sheet = load_workbook(io.BytesIO(content)).worksheets[0]
    return [[unescape(str(value or "")) for value in row] for row in sheet.iter_rows(values_only=True)]


def build_header(headings: Sequence[str], output_names: Sequence[str]) -> list[str]:
    """An output whose name is already a heading gets a suffix, so that the file can be a batch's input."""
    header = ["Row", *headings, *_RESULT_HEADINGS]
    used_names = {heading.casefold() for heading in header}
    return header + [name + _OUTPUT_SUFFIX * (name.casefold() in used_names) for name in output_names]


def format_result_cells(state: RowState, output_names: Sequence[str]) -> list[str]:
    return [
        STATUS_LABELS[state.status],
        state.outcome,
        *(state.outputs.get(name, "") for name in output_names),
    ]


def update_statuses(rows: list[list[str]], states: Mapping[int, RowState]) -> Iterator[list[str]]:
    """Yield `rows` with the results from `states`. An answer that history has lost is retained."""
    yield (header := rows[0])
    status_index = max(i for i, pair in enumerate(itertools.pairwise(header)) if pair == _RESULT_HEADINGS)
    output_names = [heading.removesuffix(_OUTPUT_SUFFIX) for heading in header[status_index + 2 :]]
    for row in rows[1:]:
        state = states.get(int(row[0]))
        if state and (state.task_id or row[status_index] != STATUS_LABELS[state.status]):
            yield [*row[:status_index], *format_result_cells(state, output_names)]
        else:
            yield row


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"
