"""Commands that operate on existing tasks."""

from collections.abc import Sequence
from pathlib import Path

import click

from app.cli.client import Json, build_query, build_task_path, create_client, to_absolute_path
from app.cli.output import Output, create_private_file, with_output
from app.cli.task_monitor import (
    format_prompt,
    parse_answer,
    read_line,
    report_outcome,
    start_and_monitor_task,
)
from app.cli.temporary_app import connect_or_start
from app.protocol.channels import CHANNEL_LABELS
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.limits import format_single_line

_ID_ARGUMENT = click.argument("task_id", metavar="ID")
_LIMIT_OPTION = click.option("--limit", default=20, show_default=True, help="How many to list.")


@click.command()
@_LIMIT_OPTION
@with_output
def tasks(output: Output, limit: int) -> None:
    """List tasks, newest first."""
    reply = create_client().get_json(f"/api/agent/tasks?{build_query(limit=limit, steps=output.as_json)}")
    output.print_result(
        reply, "\n".join(map(_format_task, reply["tasks"])) or "No tasks yet. Try `deskhand ask`."
    )


@click.command()
@click.argument("words", nargs=-1)
@click.option("--status", help="Only tasks that are, say, completed or failed.")
@_LIMIT_OPTION
@with_output
def search(output: Output, words: Sequence[str], status: str | None, limit: int) -> None:
    """Find the tasks that have all WORDS in their instruction, result, error or file names."""
    query = build_query(query=" ".join(words), limit=limit, status=status or None)
    with connect_or_start() as client:
        reply = client.get_json(f"/api/agent/search?{query}")
    output.print_result(reply, "\n".join(map(_format_task, reply["tasks"])) or "No task matches.")


@click.command()
@_ID_ARGUMENT
@click.argument("text", nargs=-1, required=True)
@with_output
def correct(output: Output, task_id: str, text: Sequence[str]) -> None:
    """Tell a task that is under way what to do differently."""
    task = create_client().post_json(f"{build_task_path(task_id)}/correct", text=" ".join(text))
    output.print_result(task, _format_task(task))


@click.command()
@_ID_ARGUMENT
@with_output
def repeat(output: Output, task_id: str) -> bool:
    """Run an earlier task again, and follow it."""
    with connect_or_start() as client:
        task = start_and_monitor_task(client, output, f"{build_task_path(task_id)}/repeat")
    return report_outcome(output, task)


@click.command()
@_ID_ARGUMENT
@with_output
def delete(output: Output, task_id: str) -> None:
    """Delete a task that has ended, with its steps and pictures."""
    with connect_or_start() as client:
        output.print_result(
            client.request_json("DELETE", build_task_path(task_id)), f"Deleted task {task_id}."
        )


@click.command()
@_ID_ARGUMENT
@with_output
def pause(output: Output, task_id: str) -> None:
    """Hold a task before its next action."""
    task = create_client().post_json(f"{build_task_path(task_id)}/pause")
    output.print_result(task, _format_task(task))


@click.command()
@_ID_ARGUMENT
@with_output
def resume(output: Output, task_id: str) -> None:
    """Let a paused task go on."""
    task = create_client().post_json(f"{build_task_path(task_id)}/resume")
    output.print_result(task, _format_task(task))


@click.command()
@click.argument("task_id", metavar="[ID]", required=False)
@click.option("--all", "cancel_all", is_flag=True, help="Cancel every task.")
@with_output
def cancel(output: Output, task_id: str | None, cancel_all: bool) -> bool:
    """Cancel a task, or all of them."""
    if bool(task_id) == cancel_all:
        raise InvalidInputError("Give a task's id, or --all.")
    if task_id:
        task = create_client().post_json(f"{build_task_path(task_id)}/cancel")
        output.print_result(task, _format_task(task))
        return bool(task["status"] == "cancelled")
    reply = create_client().post_json("/api/agent/stop")
    output.print_result(reply, "\n".join(map(_format_task, reply["tasks"])) or "No task was under way.")
    return True


@click.command()
@_ID_ARGUMENT
@click.option("--approve/--deny", "--yes/--no", "approve", default=None, help="Answer an approval.")
@click.option("--scope", type=click.Choice(["once", "task", "always"]), default="once", show_default=True)
@click.option("--text", help="Answer a question.")
@with_output
def answer(output: Output, task_id: str, approve: bool | None, scope: str, text: str | None) -> None:
    """Answer what a waiting task asks. With no option, it shows the request and reads your answer."""
    client = create_client()
    task = client.get_json(build_task_path(task_id))
    if not (request := task["request"]):
        raise ConflictError(f"Task {task_id} is not waiting for an answer: it is {task['status']}.")
    answer_fields: Json = {"approve": approve, "scope": scope, "text": text}
    if approve is None and text is None:
        output.print_progress(format_prompt(request))
        if (line := read_line()) is None:
            raise InvalidInputError("No answer was given. Use --approve, --deny or --text.")
        answer_fields = parse_answer(request, line)
    task = client.post_json(f"{build_task_path(task_id)}/answer", request_id=request["id"], **answer_fields)
    output.print_result(task, _format_task(task))


@click.command()
@_ID_ARGUMENT
@click.argument("file", type=click.Path(path_type=Path))
@with_output
def screenshot(output: Output, task_id: str, file: Path) -> None:
    """Save a task's last screenshot, such as the screen on which a routine stopped, as a new JPEG FILE."""
    with connect_or_start() as client:
        jpeg = client.get_bytes(f"{build_task_path(task_id)}/picture")
    with create_private_file(path := to_absolute_path(file)) as output_file:
        output_file.buffer.write(jpeg)
    output.print_result({"saved": str(path)}, f"Saved to {path}")


COMMANDS = (tasks, search, screenshot, correct, repeat, delete, pause, resume, cancel, answer)


def _format_task(task: Json) -> str:
    instruction = format_single_line(task["instruction"], 70)
    return f"{task['id']}  {task['status']:<9}  {CHANNEL_LABELS[task['channel']]:<8}  {instruction}"
