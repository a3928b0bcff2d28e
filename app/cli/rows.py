"""`deskhand routines rows`."""

import re
import signal
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from app.cli.client import (
    ApiClient,
    Json,
    build_routine_path,
    build_task_path,
    parse_key_values,
    to_absolute_path,
)
from app.cli.output import Output, with_output
from app.cli.task_monitor import TaskMonitor, format_row_status, format_screenshot_hint
from app.cli.temporary_app import connect_or_start
from app.protocol.limits import truncate_text
lazy from app.protocol.automation import Batch, RowState

POLL_SECONDS = 0.1
MAX_LISTED_ROWS = 10
_FILE_TYPE = click.Path(path_type=Path)


def _parse_row_numbers(_context: click.Context, _option: click.Parameter, texts: Sequence[str]) -> list[int]:
    """Expand "5,8-10" to [5, 8, 9, 10]."""
    row_numbers: list[int] = []
    for part in (part.strip() for text in texts for part in text.split(",")):
        bounds = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part)
        if not bounds or not (numbers := range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1)):
            raise click.BadParameter(f'"{part}" is not a row number, or a range such as 8-10.')
        row_numbers += numbers
    return row_numbers


_row_numbers_option = partial(click.option, multiple=True, metavar="5,8-10", callback=_parse_row_numbers)


@click.command()
@click.argument("name")
@click.argument("file", type=_FILE_TYPE)
@click.argument("values", metavar="[KEY=VALUE]...", nargs=-1)
@click.option("--column", "columns", multiple=True, metavar="KEY=HEADING", help="Where a parameter is.")
@click.option("--sheet", help="Which sheet of a workbook.")
@click.option("--as-written", is_flag=True, help="Do not check or respell dates and numbers.")
@_row_numbers_option("--run-rows", help="Rows that are data, even if they look like totals or footers.")
@_row_numbers_option("--skip-rows", help="Rows to leave out, such as totals or footers.")
@click.option("--results", type=_FILE_TYPE, help="An .xlsx or .csv file; by default, one beside FILE.")
@click.option("--retry", is_flag=True, help='Also run the rows that are "to check".')
@click.option("--resume", is_flag=True, help="Leave out the rows that were run from another file.")
@click.option("--again", is_flag=True, help="Start over: run every row, done or not.")
@click.option("--no-heal", is_flag=True, help="If a step no longer fits, fail the row; do not ask a model.")
@click.option("--dry-run", is_flag=True, help="Show each row's values, and run nothing.")
@with_output
def rows(
    output: Output,
    name: str,
    file: Path,
    values: Sequence[str],
    columns: Sequence[str],
    results: Path | None,
    dry_run: bool,
    no_heal: bool,
    **options: object,
) -> bool:
    """Run a routine for each row of a CSV or XLSX FILE. The same command resumes after a stop.

    A parameter is read from the column of its name. KEY=VALUE gives one value for every row.
    """
    request = {
        "path": str(to_absolute_path(file)),
        "params": parse_key_values(values),
        "columns": parse_key_values(columns),
        "heal": not no_heal,
        **options,
    }
    request["results"] = results and str(to_absolute_path(results))
    path = f"{build_routine_path(name)}/rows"
    with connect_or_start() as client:
        if dry_run:
            batch = client.request_json("POST", f"{path}/preview", request)
            lines = [*map(_format_planned_row, batch["rows"]), f"Rows that would be run: {batch['to_do']:,}."]
            output.print_result(batch, "\n".join(lines))
            return True
        started_batch = client.request_json("POST", path, request)
        if done_count := started_batch["counts"]["done"]:
            output.print_progress(
                f"Rows done before, and not run again: {done_count:,}. --again starts over."
            )
        is_interrupted = _monitor_batch(client, output, path, started_batch)
        batch = client.get_json(path)
    output.print_result(batch, _format_report(batch))
    if is_interrupted:
        sys.exit(130)
    return Batch.model_validate({**batch, "rows": ()}).is_complete


def _monitor_batch(client: ApiClient, output: Output, path: str, batch: Json) -> bool:
    """Print progress until the batch is idle, and return True if it was interrupted.

    The first Ctrl+C stops the batch after the current row, and the second cancels that row.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    monitor, total, interrupt_count, current_task_id = (
        TaskMonitor(client, output, print_steps=False),
        batch["to_do"],
        0,
        None,
    )
    while batch["status"] != "idle":
        try:
            if task_id := batch["task_id"]:
                if task_id != current_task_id:
                    if batch["row"]:  # otherwise the task is the offer of a repair
                        position = min(total - batch["to_do"] + 1, total)
                        output.print_progress(f"[{position}/{total}] Row {batch['row']}")
                    monitor.switch_task(current_task_id := task_id)
                monitor.print_updates(client.get_json(build_task_path(task_id)))
            time.sleep(POLL_SECONDS)
            batch = client.get_json(f"{path}?rows=false")
        except KeyboardInterrupt:
            interrupt_count += 1
            batch = client.post_json(f"{path}/stop")
            if interrupt_count == 1:
                output.print_progress("Stopping after this row. Press Ctrl+C again to stop at once.")
            elif batch["task_id"]:
                client.post_json(f"{build_task_path(batch['task_id'])}/cancel")
    return interrupt_count > 0


def _format_planned_row(row: Json) -> str:
    detail = "  ".join(f"{name}={value!r}" for name, value in row["values"].items()) or row["outcome"]
    return f"{row['number']:>5}  {format_row_status(row['status']):<8}  {detail}"


def _format_report(batch: Json) -> str:
    exceptional_rows = [row for row in batch["rows"] if row["status"] not in ("done", "waiting")]
    lines = [
        f"Row {row['number']}, {format_row_status(row['status'])}: {truncate_text(row['outcome'], 300)}"
        for row in exceptional_rows[:MAX_LISTED_ROWS]
    ]
    lines += filter(None, [batch["problem"], Batch.model_validate({**batch, "rows": ()}).summary])
    if batch["counts"]["waiting"] or batch["counts"]["failed"]:
        lines.append("The same command goes on with the rest.")
    if any(RowState.model_validate(row).is_retryable for row in exceptional_rows):
        lines.append("Look whether the rows to check were done. If none was, --retry runs them.")
    if stopped_row := next((row for row in exceptional_rows if row["task_id"]), None):
        lines.append(f"Row {stopped_row['number']}: {format_screenshot_hint(stopped_row['task_id'])}")
    return "\n".join([*lines, f"Results: {batch['results']}"])
