"""`deskhand routines`."""

from collections.abc import Sequence
from pathlib import Path

import click

from app.cli import schedules
from app.cli.client import (
    Json,
    build_routine_path,
    parse_key_values,
    quote_path_segment,
    to_absolute_path,
)
from app.cli.output import Output, create_list_group, create_private_file, with_output
from app.cli.rows import rows
from app.cli.task_monitor import report_outcome, start_and_monitor_task
from app.cli.temporary_app import connect_or_start, request_json
from app.protocol.channels import CHANNEL_LABELS
from app.protocol.limits import truncate_text
lazy from app.system.file_reading import read_text, translate_os_errors

NO_ROUTINES_MESSAGE = (
    "No routines yet. Try `deskhand routines keep TASK_ID NAME`, or `deskhand routines teach NAME`."
)
_VALUES_ARGUMENT = click.argument("values", metavar="[KEY=VALUE]...", nargs=-1)


def _list_routines(output: Output) -> None:
    """List the routines."""
    reply = request_json("GET", "/api/agent/routines")
    output.print_result(reply, "\n".join(map(_format_routine, reply["routines"])) or NO_ROUTINES_MESSAGE)


routines = create_list_group(
    "routines", "Keep, run and schedule routines: tasks that replay with no model.", _list_routines
)
for command in (rows, *schedules.COMMANDS):
    routines.add_command(command)


@routines.command()
@click.argument("name")
@with_output
def show(output: Output, name: str) -> bool:
    """Show a routine's parameters and steps."""
    return _print_routine(output, request_json("GET", build_routine_path(name)))


@routines.command()
@click.argument("task_id", metavar="TASK_ID")
@click.argument("name")
@with_output
def keep(output: Output, task_id: str, name: str) -> bool:
    """Keep a completed task as a routine. If it was a scheduled task, its schedule then uses the routine."""
    return _print_routine(output, request_json("POST", "/api/agent/routines", task_id=task_id, name=name))


@routines.command()
@click.argument("name")
@_VALUES_ARGUMENT
@click.option("--no-heal", is_flag=True, help="If a step no longer fits, stop; do not ask a model.")
@click.option("--dry-run", is_flag=True, help="Stop at the first write request, show it, and send nothing.")
@click.option("--restart", is_flag=True, help="Begin a new run, instead of continuing a loop that stopped.")
@with_output
def run(output: Output, name: str, values: Sequence[str], no_heal: bool, **options: bool) -> bool:
    """Replay a routine, and follow it. A parameter that is left out has its recorded value."""
    params = parse_key_values(values)
    with connect_or_start() as client:
        task = start_and_monitor_task(
            client, output, f"{build_routine_path(name)}/run", params=params, heal=not no_heal, **options
        )
    if task["mended"]:
        output.print_progress(
            f'A model had to take over. See the mended steps with `deskhand routines show "{name}"`.'
        )
    return report_outcome(output, task)


@routines.command()
@click.argument("name")
@click.argument("url", default="")
@click.option("--desktop", is_flag=True, help="Record your programs. With URL, record the browser too.")
@with_output
def teach(output: Output, name: str, url: str, desktop: bool) -> bool:
    """Record your own clicks and typing in Deskhand's browser, from URL on, as a routine."""
    with connect_or_start() as client:
        task = start_and_monitor_task(
            client, output, "/api/agent/routines/teach", name=name, url=url, desktop=desktop
        )
        if task["status"] == "completed":
            return _print_routine(output, client.get_json(build_routine_path(name)))
    return report_outcome(output, task)


@routines.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", help="Another name than the one in the file.")
@with_output
def import_file(output: Output, file: Path, name: str | None) -> bool:
    """Add a routine from a file. It has no approvals."""
    with translate_os_errors(f"read {file}"):
        text = read_text(to_absolute_path(file))
    return _print_routine(output, request_json("POST", "/api/agent/routines/import", text=text, name=name))


@routines.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@with_output
def export(output: Output, name: str, file: Path | None) -> None:
    """Write a routine to a new FILE, or print it."""
    reply = request_json("GET", f"{build_routine_path(name)}/text")
    if not file:
        return output.print_result(reply, reply["text"].removesuffix("\n"))
    with create_private_file(path := to_absolute_path(file)) as output_file:
        output_file.write(reply["text"])
    return output.print_result({"saved": str(path)}, f"Saved to {path}")


@routines.command()
@click.argument("name")
@with_output
def edit(output: Output, name: str) -> bool:
    """Open a routine's file in your editor, then check it."""
    with connect_or_start() as client:
        click.edit(filename=client.get_json(build_routine_path(name))["path"])
        return _print_routine(output, client.get_json(build_routine_path(name)))


@routines.command()
@click.argument("name")
@click.argument("new")
@click.option("--parameter", metavar="OLD", help="Rename this parameter, not the routine.")
@with_output
def rename(output: Output, name: str, new: str, parameter: str | None) -> bool:
    """Rename a routine, or one of its parameters."""
    subpath = f"/parameters/{quote_path_segment(parameter, 'parameter')}" if parameter else ""
    return _print_routine(
        output, request_json("POST", f"{build_routine_path(name)}{subpath}/rename", name=new)
    )


@routines.command()
@click.argument("name")
@click.argument("step", type=int)
@click.option("--revoke", is_flag=True, help="Have it ask again.")
@with_output
def approve(output: Output, name: str, step: int, revoke: bool) -> bool:
    """Let one step go ahead without asking."""
    return _print_routine(
        output,
        request_json("POST", f"{build_routine_path(name)}/steps/{step}/approval", approved=not revoke),
    )


@routines.command()
@click.argument("name")
@click.option("--discard", is_flag=True, help="Keep the routine as it is.")
@with_output
def mend(output: Output, name: str, discard: bool) -> bool:
    """Take the mended steps that are on offer since a model had to take over."""
    return _print_routine(
        output, request_json("DELETE" if discard else "POST", f"{build_routine_path(name)}/mended")
    )


@routines.command()
@click.argument("name")
@with_output
def remove(output: Output, name: str) -> None:
    """Delete a routine, with its approvals and schedules."""
    removed = request_json("DELETE", build_routine_path(name))
    output.print_result(removed, f'Deleted "{removed["name"]}".')


def _format_routine(routine: Json) -> str:
    if routine["problem"]:
        return f"{routine['name']}  Broken: {routine['problem']}"
    parameters = f" ({', '.join(routine['parameters'])})" if routine["parameters"] else ""
    steps = f"{len(routine['steps'])} step{'s' * (len(routine['steps']) > 1)}"
    repair_note = "; a mended version is on offer" if routine["mended"] else ""
    return f"{routine['name']}{parameters}  {CHANNEL_LABELS[routine['channel']]}, {steps}{repair_note}"


def _print_routine(output: Output, routine: Json) -> bool:
    lines = [_format_routine(routine), *filter(None, [routine["request"]]), f"File: {routine['path']}"]
    for name, parameter in routine["parameters"].items():
        lines.append(_format_parameter(name, parameter))
    lines += map(_format_step, routine["steps"])
    if routine["outputs"]:
        lines.append(f"Outputs: {', '.join(routine['outputs'])}")
    lines += (f"Warning, step {warning['step']}: {warning['message']}" for warning in routine["warnings"])
    if routine["mended"]:
        lines += [
            f'Mended; take it with `deskhand routines mend "{routine["name"]}"`:',
            *map(_format_step, routine["mended"]),
        ]
    output.print_result(routine, "\n".join(lines))
    return not routine["problem"]


def _format_parameter(name: str, parameter: Json) -> str:
    if (default := parameter["default"]) is None:
        return f"  {name} {'is optional' if parameter['optional'] else 'must be given'}"
    return f"  {name}={truncate_text(default, 100)}{' (optional)' * parameter['optional']}"


def _format_step(step: Json) -> str:
    note = " (approved)" if step["approved"] else " (asks first)" if step["asks"] else ""
    prefix = "    " * step["depth"] + "Otherwise: " * step["otherwise"]
    return f"{step['number']:>3}. {prefix}{step['summary']}{note}"
