"""Finds the table in a file, and maps each of its rows to a routine's parameter values."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.automation.batch.sheet import MAX_ROWS, Cell, Sheet, build_row_limit_error, check_cell_count
from app.automation.batch.summary_rows import Classification, classify_rows
from app.automation.batch.table_file import load_sheets
from app.automation.batch.value_formats import ValueFormatError, build_formatter
from app.mcp.files.spreadsheets.headings import MAX_HEADER_SEARCH_ROWS, find_heading_indices
from app.protocol.automation import AmbiguousRowsError, TableInfo
from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text

MAX_LISTED_ERRORS = 5
_UNIT = re.compile(r"\(.*\)|\[.*\]|[$€£¥%]")


@dataclass(frozen=True)
class Row:
    number: int
    cells: tuple[str, ...]
    values: dict[str, str] = field(default_factory=dict)
    skip_reason: str = ""  # why it is not run
    legacy_values: dict[str, str] = field(default_factory=dict)  # those from a `Cell.legacy_text`


@dataclass(frozen=True)
class Table:
    sheet: str
    headings: tuple[str, ...]
    columns: dict[str, str]  # the heading that each parameter is read from
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class _Header:
    sheet: Sheet
    row_number: int
    column_indices: dict[str, list[int]]  # for each parameter that has a column

    @property
    def headings(self) -> tuple[str, ...]:
        return tuple(cell.text for cell in self.sheet.rows[self.row_number])

    @property
    def body(self) -> dict[int, list[Cell]]:
        return {
            row_number: cells for row_number, cells in self.sheet.rows.items() if row_number > self.row_number
        }

    @property
    def match_score(self) -> tuple[int, int]:
        return len(self.column_indices), sum(map(bool, self.headings))

    @property
    def overlong_rows(self) -> list[int]:
        """Text rows with more cells than the header. In a worksheet, an extra cell may be a side note."""
        width = len(self.headings)
        return (
            []
            if self.sheet.name
            else [row_number for row_number, cells in self.body.items() if len(cells) > width]
        )


def read_table(
    path: Path,
    examples: Mapping[str, str],
    columns: Mapping[str, str] | None = None,
    sheet_name: str | None = None,
    *,
    as_written: bool = False,
    run_rows: Collection[int] = (),
    skip_rows: Collection[int] = (),
    optional_names: Collection[str] = (),
) -> Table:
    """Read the parameter values of each row. Blocking; call from a worker thread.

    `examples` maps each parameter to an example value. `columns` maps a parameter to its heading, if that
    differs from its name. The whole column of a parameter in `optional_names` may be empty.
    """
    expected_headings = {name: (columns or {}).get(name, name) for name in examples}
    header = _find_header(path, _select_sheets(path, sheet_name), expected_headings)
    _validate_header(path, header, expected_headings)
    check_cell_count(len(header.headings) * len(header.body))  # each row is padded to the header's width
    column_indices = {name: indices[0] for name, indices in header.column_indices.items()}
    body = {
        row_number: cells + [Cell()] * (len(header.headings) - len(cells))
        for row_number, cells in header.body.items()
    }
    skip_reasons = _find_skipped_rows(path, header, body, set(run_rows), set(skip_rows))
    data_rows = {row_number: cells for row_number, cells in body.items() if row_number not in skip_reasons}
    if not data_rows:
        raise InvalidInputError(
            f"{path.name} has no rows to run below its header, which is row {header.row_number}."
        )
    if len(data_rows) > MAX_ROWS:
        raise build_row_limit_error(path)
    values: dict[int, dict[str, str]] = {row_number: {} for row_number in body}
    legacy_values: dict[int, dict[str, str]] = {row_number: {} for row_number in body}
    is_comma_separated = header.sheet.separator == "," and len(header.headings) > 1
    errors = []
    for name, column_index in column_indices.items():
        column = {row_number: cells[column_index] for row_number, cells in data_rows.items()}
        is_empty = not any(cell.text or cell.error_message for cell in column.values())
        if is_empty and len(column) > 1 and name not in optional_names:
            raise InvalidInputError(
                f'The column "{header.headings[column_index]}" of {path.name} is empty. '
                f"Choose another column for {name}, or give one value for every row."
            )
        formatter = (
            (lambda cell: cell.text)
            if as_written
            else build_formatter(examples[name], list(column.values()), is_comma_separated=is_comma_separated)
        )
        for row_number, cell in column.items():
            try:
                values[row_number][name] = _format_cell(cell, formatter)
                if cell.legacy_text is not None:
                    legacy_values[row_number][name] = formatter(replace(cell, text=cell.legacy_text))
            except ValueFormatError as error:
                cell_text = f'"{truncate_text(cell.text, 40)}"' if cell.text else "the cell"
                errors.append(
                    (
                        row_number,
                        f'Row {row_number}, column "{header.headings[column_index]}": {cell_text} {error}.',
                    )
                )
    if errors:
        advice = "Correct these cells, or use them as written:"
        raise InvalidInputError(format_cell_errors(path, advice, [text for _, text in sorted(errors)]))
    rows = (
        Row(
            row_number,
            tuple(cell.text for cell in cells),
            values[row_number],
            skip_reasons.get(row_number, ""),
            legacy_values[row_number],
        )
        for row_number, cells in body.items()
    )
    used_headings = {name: header.headings[column_index] for name, column_index in column_indices.items()}
    return Table(header.sheet.name, header.headings, used_headings, tuple(rows))


def describe_table(path: Path, names: list[str], sheet_name: str | None) -> TableInfo:
    """Return a file's sheets, its most likely headings, and those that match `names`. Blocking."""
    sheets = _select_sheets(path, None)
    selected_sheets = [sheet for sheet in sheets if sheet.name == sheet_name] or sheets
    header = _rank_headers(selected_sheets, {name: name for name in names})[0]
    matched = {name: header.headings[indices[0]] for name, indices in header.column_indices.items()}
    sheet_names = sorted(
        (sheet.name for sheet in sheets if sheet.name), key=lambda name: name != header.sheet.name
    )
    return TableInfo(sheets=sheet_names, headings=list(filter(None, header.headings)), matched=matched)


def _format_cell(cell: Cell, formatter: Callable[[Cell], str]) -> str:
    if cell.error_message:
        raise ValueFormatError(cell.error_message)
    return cell.text and formatter(cell)


def format_cell_errors(path: Path, advice: str, errors: list[str]) -> str:
    omitted_count = len(errors) - MAX_LISTED_ERRORS
    lines = [*errors[:MAX_LISTED_ERRORS], *([f"And {omitted_count:,} more."] if omitted_count > 0 else [])]
    return "\n".join([f"No row of {path.name} was run. {advice}", *lines])


def _select_sheets(path: Path, sheet_name: str | None) -> list[Sheet]:
    sheets = load_sheets(path)
    if sheet_name is not None:
        names = ", ".join(f'"{sheet.name}"' for sheet in sheets if sheet.name) or "none"
        if not (sheets := [sheet for sheet in sheets if sheet.name.casefold() == sheet_name.casefold()]):
            raise InvalidInputError(f'{path.name} has no sheet "{sheet_name}". Its sheets are: {names}.')
    if not any(sheet.rows for sheet in sheets):
        raise InvalidInputError(
            next((sheet.error_message for sheet in sheets if sheet.error_message), f"{path.name} is empty.")
        )
    return [sheet for sheet in sheets if sheet.rows]


def _rank_headers(sheets: list[Sheet], expected_headings: Mapping[str, str]) -> list[_Header]:
    """Return the most likely header of each sheet, best match first."""

    def build_header(sheet: Sheet, row_number: int) -> _Header:
        texts = [cell.text for cell in sheet.rows[row_number]]
        column_indices = {
            name: find_heading_indices(texts, heading) for name, heading in expected_headings.items()
        }
        return _Header(
            sheet, row_number, {name: indices for name, indices in column_indices.items() if indices}
        )

    def find_best_header(sheet: Sheet) -> _Header:
        candidates = [
            build_header(sheet, row_number)
            for row_number in itertools.islice(sheet.rows, MAX_HEADER_SEARCH_ROWS)
        ]
        return max(candidates, key=lambda header: header.match_score)

    return sorted(
        map(find_best_header, sheets),
        key=lambda header: (header.match_score, not header.sheet.error_message, not header.overlong_rows),
        reverse=True,
    )


def _find_header(path: Path, sheets: list[Sheet], expected_headings: Mapping[str, str]) -> _Header:
    headers = _rank_headers(sheets, expected_headings)
    complete_headers = [
        header
        for header in headers
        if header.sheet.name and len(header.column_indices) == len(expected_headings)
    ]
    complete_headers = [header for header in complete_headers if header.body] or complete_headers
    if len(complete_headers) > 1:
        names = ", ".join(f'"{header.sheet.name}"' for header in complete_headers)
        raise InvalidInputError(
            f"More than one sheet of {path.name} has these columns: {names}. Choose the sheet."
        )
    return (complete_headers or headers)[0]


def _validate_header(path: Path, header: _Header, expected_headings: Mapping[str, str]) -> None:
    if header.sheet.error_message:
        raise InvalidInputError(header.sheet.error_message)
    if missing := [
        f'"{heading}"' for name, heading in expected_headings.items() if name not in header.column_indices
    ]:
        heading_list = truncate_text(", ".join(f'"{heading}"' for heading in header.headings if heading), 300)
        raise InvalidInputError(
            f"{path.name} has no column {', '.join(missing)}. Its header seems to be row "
            f"{header.row_number}: "
            f"{heading_list}. Rename a column, choose one for the parameter, or give one value for every row."
        )
    for name, column_indices in header.column_indices.items():
        if len(column_indices) > 1:
            raise InvalidInputError(
                f"{path.name} has {len(column_indices)} columns named "
                f'"{expected_headings[name]}". Rename all but one.'
            )
    if overlong_rows := header.overlong_rows:
        raise InvalidInputError(
            f"Row {overlong_rows[0]} of {path.name} has more cells than its header. "
            "A value with the separator in it needs quotation marks around it, and a column needs a name."
        )


def _find_skipped_rows(
    path: Path, header: _Header, body: dict[int, list[Cell]], run_rows: set[int], skip_rows: set[int]
) -> dict[int, str]:
    """Return the reason for each row that is not run. `run_rows` and `skip_rows` override the detection."""
    if conflicts := run_rows & skip_rows:
        raise InvalidInputError(f"Row {min(conflicts)} is listed both to run and to skip.")
    if unknown := (run_rows | skip_rows) - body.keys():
        raise InvalidInputError(
            f"{path.name} has no row {min(unknown)} below its header, or that row is empty."
        )
    classifications = dict(_find_layout_rows(header, body))
    width, column_indices = len(header.headings), [indices[0] for indices in header.column_indices.values()]
    candidates = {
        row_number: cells[:width] for row_number, cells in body.items() if row_number not in classifications
    }
    classifications |= classify_rows(candidates, set(range(max(body, default=0))) - header.sheet.rows.keys())
    for row_number, cells in candidates.items():
        if not any(cells[index].text or cells[index].error_message for index in column_indices):
            classifications[row_number] = Classification("Its cells for the routine are empty.")
    classifications |= dict.fromkeys(skip_rows, Classification("You chose to skip it."))
    classifications = {
        row_number: classification
        for row_number, classification in classifications.items()
        if row_number not in run_rows
    }
    if ambiguous := sorted(
        row_number for row_number, classification in classifications.items() if classification.is_ambiguous
    ):
        errors = [
            f"Row {row_number}, "
            f'"{truncate_text(" | ".join(cell.text for cell in body[row_number] if cell.text), 60)}": '
            f"{classifications[row_number].reason}"
            for row_number in ambiguous
        ]
        advice = (
            "These rows may be totals or footers. Skip or run each of them "
            f"(--skip-rows or --run-rows {truncate_text(','.join(map(str, ambiguous)), 1000)}):"
        )
        raise AmbiguousRowsError(format_cell_errors(path, advice, errors), ambiguous)
    return {row_number: classification.reason for row_number, classification in classifications.items()}


def _find_layout_rows(header: _Header, body: dict[int, list[Cell]]) -> Iterator[tuple[int, Classification]]:
    headings, first_number = list(filter(None, header.headings)), next(iter(body), 0)
    for row_number, cells in body.items():
        texts = [cell.text for cell in cells if cell.text]
        if row_number in header.sheet.hidden:
            yield row_number, Classification("It is hidden in the sheet.")
        elif texts == headings:
            yield row_number, Classification("It repeats the header.")
        elif row_number == first_number and texts and all(map(_UNIT.fullmatch, texts)):
            yield row_number, Classification("It holds the columns' units.")
