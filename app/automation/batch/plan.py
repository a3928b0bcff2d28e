"""Builds a batch's plan by matching a table's rows to the records of earlier runs."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from app.automation.batch.result_writer import (
    STATUS_LABELS,
    build_header,
    format_result_cells,
    validate_results_path,
)
from app.automation.batch.row_matching import (
    STARTED_STATUSES,
    RowIdentity,
    build_identities,
    get_digests,
    match_rows,
)
from app.automation.batch.table_parser import Table, read_table
from app.automation.batch.uploads import resolve_upload_paths
from app.automation.repository import REMOVED_ROW_NUMBER, AutomationRepository, BatchSource, PreviousBatch
from app.automation.results_file import ResultsFile
from app.automation.row_status import load_outcomes
from app.protocol.automation import BatchRequest, DuplicateRowsError, RowState, RowStatus
from app.protocol.errors import ConflictError, InvalidInputError
from app.routines.schema import Parameter, Routine
from app.store.tasks import TaskRepository


@dataclass
class BatchPlan:
    source: BatchSource
    table: Table
    rows: dict[int, RowState]
    identities: dict[int, RowIdentity]  # of the rows that can be run
    matched_keys: list[str]  # of this source's earlier records that `rows` replace
    pending_rows: list[int]
    results: ResultsFile
    output_names: tuple[str, ...]
    upload_paths: dict[int, dict[str, str]]  # of each pending row: absolute paths, by parameter name

    @property
    def counts(self) -> dict[RowStatus, int]:
        status_counts = Counter(row.status for row in self.rows.values())
        return {status: status_counts[status] for status in STATUS_LABELS}

    def iter_result_rows(self) -> Iterator[list[str]]:
        """Yield the table's rows, each with its number prepended and its results appended."""
        headings = self.table.headings
        yield build_header(headings, self.output_names)
        for row in self.table.rows:
            state = self.rows[row.number]
            yield [
                str(row.number),
                *row.cells[: len(headings)],
                *format_result_cells(state, self.output_names),
            ]


async def build_plan(
    routine: Routine, request: BatchRequest, repository: AutomationRepository, history: TaskRepository
) -> BatchPlan:
    table, rows, identities = await asyncio.to_thread(_load_rows, routine, request)
    source = BatchSource(routine.name, request.path, table.sheet)
    previous = await repository.get_previous_batch(source)
    matched_keys: dict[int, str] = {}
    if not request.again:
        matches = await match_rows(identities, previous.rows, history, request.run_rows)
        if matches.ambiguous:
            raise _build_ambiguity_error(source, matches.ambiguous[0], source)
        matched_keys = matches.keys
        _validate_rows_unchanged(Path(request.path), identities, matched_keys, previous.rows)
        records = {row_number: previous.rows[key] for row_number, key in matched_keys.items()}
        new_numbers = identities.keys() - records.keys()
        records |= await _find_rows_from_other_sources(
            source, identities, new_numbers, previous, request, repository, history
        )
        for row_number, record in records.items():
            rows[row_number] = record.model_copy(
                update={"number": row_number, "values": rows[row_number].values}
            )
    states = await load_outcomes(rows, history)
    has_deleted_tasks = any(rows[row_number].task_id != row.task_id for row_number, row in states.items())
    results = await asyncio.to_thread(
        _choose_results_file, request, previous.results, has_deleted_tasks=has_deleted_tasks
    )
    pending_rows = list_pending_rows(states, retry=request.retry)
    upload_paths = await asyncio.to_thread(
        resolve_upload_paths, routine, Path(request.path), table, [states[number] for number in pending_rows]
    )
    return BatchPlan(
        source,
        table,
        states,
        identities,
        list(matched_keys.values()),
        pending_rows,
        results,
        routine.outputs,
        upload_paths,
    )


def list_pending_rows(rows: dict[int, RowState], *, retry: bool = False) -> list[int]:
    return [
        row_number
        for row_number, row in rows.items()
        if row.status in ("waiting", "failed") or (retry and row.is_retryable)
    ]


def _load_rows(
    routine: Routine, request: BatchRequest
) -> tuple[Table, dict[int, RowState], dict[int, RowIdentity]]:
    """Return the table, the initial state of each row, and the row identities."""
    table, rows = _load_table(routine, request), {}
    for row in table.rows:
        if row.skip_reason:
            rows[row.number] = RowState(
                number=row.number, values={}, status="skipped", outcome=row.skip_reason
            )
            continue
        arguments = request.params | row.values
        try:
            routine.resolve_values(arguments)
        except InvalidInputError as error:
            raise InvalidInputError(f"Row {row.number} of {Path(request.path).name}: {error}") from error
        # Not the resolved values: a date such as "today" would give the row another identity each day.
        values = {name: arguments[name] for name in routine.parameters}
        rows[row.number] = RowState(number=row.number, values=values, status="waiting")
    values_by_row = {row_number: row.values for row_number, row in rows.items() if row.status != "skipped"}
    return table, rows, build_identities(values_by_row, {row.number: row.legacy_values for row in table.rows})


def _load_table(routine: Routine, request: BatchRequest) -> Table:
    if unknown := [name for name in (*request.columns, *request.params) if name not in routine.parameters]:
        routine.resolve_values(dict.fromkeys(unknown, ""))  # raises an error that lists the valid names
    if conflicts := request.columns.keys() & request.params.keys():
        raise InvalidInputError(
            f'"{min(conflicts)}" has both a column and one value for every row. Give only one.'
        )
    examples = {
        name: _get_example(parameter)
        for name, parameter in routine.parameters.items()
        if name not in request.params
    }
    if not examples:
        raise InvalidInputError(
            f'"{routine.name}" has no parameter left for a row to fill, so every row would do the same.'
        )
    return read_table(
        Path(request.path),
        examples,
        request.columns,
        request.sheet,
        as_written=request.as_written,
        run_rows=request.run_rows,
        skip_rows=request.skip_rows,
        optional_names=[name for name, parameter in routine.parameters.items() if parameter.optional],
    )


def _get_example(parameter: Parameter) -> str:
    """Return a value in the format to which the cells of `parameter` are converted."""
    if parameter.kind == "date":
        return "2027-01-31"  # the routine applies its own format
    return parameter.default or ("0.0" if parameter.kind == "number" else "")


def _build_ambiguity_error(
    source: BatchSource, row_numbers: list[int], matched_source: BatchSource
) -> ConflictError:
    return ConflictError(
        f"Cannot tell whether row {' or '.join(map(str, row_numbers))} of "
        f"{Path(source.path).name} has been run: "
        f"a row of {matched_source.name} was run with values that differ at most in format, "
        f"as 1.10 and 1.1 do. "
        "Restore the original format, or list the rows that have not been run in --run-rows."
    )


def _validate_rows_unchanged(
    path: Path,
    identities: Mapping[int, RowIdentity],
    matched_keys: Mapping[int, str],
    previous_rows: dict[str, RowState],
) -> None:
    """Raise ConflictError if an unfinished batch has a started row whose values have changed.

    After a finished batch, new values at an old row number are new rows. Before that, they may be an edit.
    """
    if not any(row.number and row.status in ("waiting", "failed") for row in previous_rows.values()):
        return
    present_keys = set(matched_keys.values())
    for key, row in previous_rows.items():
        is_replaced = key not in present_keys and row.number in identities and row.number not in matched_keys
        if is_replaced and row.status in STARTED_STATUSES:
            raise ConflictError(
                f"Row {row.number} of {path.name} has been run, and has other values now. "
                "Delete it from the file to go on with the rest, or start over to run every row."
            )


async def _find_rows_from_other_sources(
    source: BatchSource,
    identities: Mapping[int, RowIdentity],
    new_numbers: set[int],
    previous: PreviousBatch,
    request: BatchRequest,
    repository: AutomationRepository,
    history: TaskRepository,
) -> dict[int, RowState]:
    """Return the records of the rows in `new_numbers` that were already started from another source."""
    started_rows: dict[int, RowState] = {}
    source_counts, stopped_copies, unmatched = Counter[BatchSource](), set(), set(new_numbers)
    digests = get_digests({row_number: identities[row_number] for row_number in new_numbers})
    for other_source in await repository.find_sources(source.routine, digests):
        if other_source == source or not unmatched:
            continue
        records = (await repository.get_previous_batch(other_source)).rows
        matches = await match_rows(identities, records, history, request.run_rows)
        if ambiguous := next(filter(unmatched.intersection, matches.ambiguous), None):
            raise _build_ambiguity_error(source, ambiguous, other_source)
        for row_number in unmatched & matches.keys.keys():
            unmatched.remove(row_number)
            if (record := records[matches.keys[row_number]]).status in STARTED_STATUSES:
                started_rows[row_number] = record
                source_counts[other_source] += 1
        current_records = {key: row for key, row in records.items() if row.number != REMOVED_ROW_NUMBER}
        if any(row.status == "waiting" for row in current_records.values()) and current_records.keys() <= set(
            matches.keys.values()
        ):
            stopped_copies.add(other_source)
    if not started_rows or request.resume:
        return started_rows
    other_source = source_counts.most_common(1)[0][0]
    if other_source in stopped_copies and len(source_counts) == 1 and not previous.rows:
        return started_rows  # `source` is a renamed copy of `other_source`
    count_text = "One row" if len(started_rows) == 1 else f"{len(started_rows):,} rows"
    raise DuplicateRowsError(
        f"{count_text} of {Path(source.path).name} had a run with the same values already, "
        f"from {other_source.name}"
        f"{' and elsewhere' * (len(source_counts) > 1)}. If it is the same work, leave those out (--resume). "
        "If it is to be done once more, start over (--again)."
    )


def _choose_results_file(
    request: BatchRequest, previous: ResultsFile | None, *, has_deleted_tasks: bool
) -> ResultsFile:
    """Reuse the source's results file, unless it changed or holds answers that were deleted from history."""
    table_path = Path(request.path)
    default_path = table_path.with_name(f"{table_path.stem} results.xlsx")
    requested_path = Path(request.results) if request.results else None
    if previous and requested_path in (None, previous.path, previous.requested_path):
        if not (request.again or has_deleted_tasks):
            return previous.resolve_writable()
    elif requested_path:
        validate_results_path(requested_path)
    return ResultsFile.create_unused(requested_path or default_path)
