"""`deskhand orchestrate`."""

from pathlib import Path

import click

from app.cli.client import Json
from app.cli.output import Output, with_output
from app.cli.task_monitor import format_outcome, monitor_tasks
from app.cli.temporary_app import connect_or_start
lazy from app.automation.handoff.parser import parse_entries, read_handoff

NO_ENTRIES_MESSAGE = "The section has no numbered entries, so there is nothing to do."


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="List the entries, and run nothing.")
@with_output
def orchestrate(output: Output, file: Path, dry_run: bool) -> bool:
    """Have the swarm work through the "Computed Golden Path" of a Markdown handoff FILE."""
    text = read_handoff(file)
    instructions = parse_entries(text)
    if dry_run or not instructions:
        listing = "\n".join(
            f"{number}. {_indent_continuation(entry)}" for number, entry in enumerate(instructions, 1)
        )
        output.print_result(
            {"entries": [{"instruction": entry} for entry in instructions]}, listing or NO_ENTRIES_MESSAGE
        )
        return True
    entries: list[Json] = []

    def start_run() -> list[str]:
        entries.extend(client.post_json("/api/agent/runs", text=text)["entries"])
        return [entry["task_id"] for entry in entries if entry["task_id"]]

    with connect_or_start() as client:
        tasks = {task["id"]: task for task in monitor_tasks(client, output, start_run, print_titles=True)}
    results: list[Json] = []
    for entry in entries:
        task = tasks.get(entry["task_id"]) or {"status": "failed", "result": None, "error": entry["error"]}
        results.append({**entry, **{key: task[key] for key in ("status", "result", "error")}})
    completed_count = sum(entry["status"] == "completed" for entry in results)
    rows = [
        f"{number}. {entry['status']}: "
        + _indent_continuation(entry["instruction"].split("\n")[0] + "\n" + format_outcome(entry))
        for number, entry in enumerate(results, 1)
    ]
    output.print_result(
        {"entries": results}, "\n".join([*rows, f"{completed_count} of {len(results)} succeeded."])
    )
    return completed_count == len(results)


def _indent_continuation(text: str) -> str:
    return text.replace("\n", "\n   ")
