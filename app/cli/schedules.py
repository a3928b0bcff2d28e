"""The schedule commands of `deskhand routines`."""

import time
from collections.abc import Sequence
from pathlib import Path

import click

from app.cli.client import (
    Json,
    build_query,
    build_routine_path,
    parse_channel,
    parse_key_values,
    quote_path_segment,
    to_absolute_path,
)
from app.cli.output import Output, with_output
from app.cli.task_monitor import format_row_status
from app.cli.temporary_app import request_json
from app.protocol.errors import InvalidInputError
from app.protocol.limits import format_single_line, truncate_text
from app.system.paths import AppPaths

_ONLY_CHANGES_OPTION = click.option(
    "--only-changes", is_flag=True, help="Notify only when the answer has changed."
)
_WATCH_OPTION = click.option(
    "--watch",
    type=click.Path(path_type=Path),
    metavar="DIRECTORY",
    help='In place of WHEN: run once for each new file. It may end in a pattern, as in "scans/*.pdf".',
)


@click.command()
@click.argument("name")
@click.argument("words", metavar="WHEN [KEY=VALUE]...", nargs=-1)
@_ONLY_CHANGES_OPTION
@_WATCH_OPTION
@click.option("--file-parameter", metavar="KEY", help="The parameter that receives each new file's path.")
@click.option("--no-heal", is_flag=True, help="If a step no longer fits, stop; do not ask a model.")
@with_output
def schedule(
    output: Output, name: str, words: Sequence[str], watch: Path | None, no_heal: bool, **options: object
) -> None:
    """Run a routine by itself while Deskhand runs.

    WHEN is "every 15 minutes", "daily 09:00", "weekly mon,thu 17:30", or cron, such as "0 9 1 * *".
    """
    _add_schedule(
        output,
        f"{build_routine_path(name)}/schedules",
        when=_build_when([word for word in words if "=" not in word], watch),
        params=parse_key_values([word for word in words if "=" in word]),
        heal=not no_heal,
        **options,
    )


@click.command("schedule-task")
@click.argument("channel")
@click.argument("text")
@click.argument("words", metavar="WHEN", nargs=-1)
@_ONLY_CHANGES_OPTION
@_WATCH_OPTION
@with_output
def schedule_task(
    output: Output, channel: str, text: str, words: Sequence[str], watch: Path | None, only_changes: bool
) -> None:
    """Have a model do the task TEXT on CHANNEL by itself. WHEN is as for `routines schedule`."""
    _add_schedule(
        output,
        "/api/agent/schedules",
        when=_build_when(words, watch),
        task=text,
        channels=[parse_channel(channel)],
        only_changes=only_changes,
    )


@click.command()
@click.argument("name", required=False)
@with_output
def schedules(output: Output, name: str | None) -> None:
    """List the schedules, or those of one routine."""
    reply = request_json("GET", f"/api/agent/schedules?{build_query(routine=name or None)}")
    listing = "\n".join(map(_format_schedule, reply["schedules"]))
    output.print_result(
        reply, listing or 'Nothing is scheduled. Try `deskhand routines schedule NAME "daily 09:00"`.'
    )


@click.command()
@click.argument("schedule_id", metavar="ID")
@with_output
def unschedule(output: Output, schedule_id: str) -> None:
    """Delete a schedule. `deskhand routines schedules` lists the ids."""
    output.print_result(
        request_json("DELETE", f"/api/agent/schedules/{quote_path_segment(schedule_id, 'schedule')}"),
        "Deleted the schedule.",
    )


COMMANDS = (schedule, schedule_task, schedules, unschedule)


def _build_when(words: Sequence[str], watch: Path | None) -> str:
    if bool(words) == bool(watch):
        raise InvalidInputError('Give either WHEN, such as "daily 09:00", or --watch DIRECTORY.')
    return f"watch {to_absolute_path(watch)}" if watch else " ".join(words)


def _add_schedule(output: Output, path: str, /, **body: object) -> None:
    added = request_json("POST", path, **body)
    later_runs = ", ".join(map(_format_time, added["next_runs"][1:]))
    output.print_result(added, _format_schedule(added) + f" Then: {later_runs}." * bool(later_runs))
    if not AppPaths.from_environment().read_runtime_info():
        output.print_progress(
            "Deskhand is not running, and schedules run only while it does. Start `deskhand`."
        )


def _format_time(timestamp: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M", time.localtime(timestamp))


def _format_schedule(entry: Json) -> str:
    title = entry["routine"] or f'"{format_single_line(entry["task"], 80)}"'
    values = "".join(f" {name}={truncate_text(value, 40)}" for name, value in entry["params"].items())
    values += f" {entry['file_parameter']}=(the new file)" * bool(entry["file_parameter"])
    notes = [f"{entry['words']}."]
    notes += ["Notifies only of changes."] * entry["only_changes"] + ["No repairs."] * (not entry["heal"])
    if entry["last_status"]:
        notes.append(f"Last run: {format_row_status(entry['last_status'])}, task {entry['last_task']}.")
    if task_id := entry["keepable_task"]:
        notes.append(f"To run it with no model: `deskhand routines keep {task_id} NAME`.")
    if entry["problem"]:
        notes.append(f"Due, but waiting: {entry['problem']}")
    elif not entry["watch"]:
        notes.append(f"Next: {_format_time(entry['next_at']) if entry['next_at'] else 'never'}.")
    return f"{entry['id']}  {title}{values}  {' '.join(notes)}"
