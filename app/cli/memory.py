"""`deskhand memory`."""

import time
from collections.abc import Sequence

import click

from app.cli.client import Json, build_query
from app.cli.output import Output, with_output
from app.cli.temporary_app import connect_or_start
from app.protocol.errors import InvalidInputError


@click.group(invoke_without_command=True)
@with_output
def memory(output: Output) -> None:
    """View and delete what tasks have learned. With no command, list it."""
    if not click.get_current_context().invoked_subcommand:
        _print_notes(output, "")


@memory.command("list")
@click.argument("query", nargs=-1)
@with_output
def list_notes(output: Output, query: Sequence[str]) -> None:
    """List the notes, newest first, or those that a task about QUERY would recall."""
    _print_notes(output, " ".join(query))


@memory.command()
@click.argument("note_ids", metavar="[ID]...", nargs=-1, type=int)
@click.option("--all", "delete_all", is_flag=True, help="Delete every note.")
@with_output
def delete(output: Output, note_ids: Sequence[int], delete_all: bool) -> None:
    """Delete notes for good."""
    if bool(note_ids) == delete_all:
        raise InvalidInputError("Give the ids of notes, or --all.")
    with connect_or_start() as client:
        reply = client.request_json("DELETE", f"/api/memory?{build_query(id=note_ids, all=delete_all)}")
    output.print_result(
        reply, f"Deleted {reply['deleted']:,} {'note' if reply['deleted'] == 1 else 'notes'}."
    )


def _print_notes(output: Output, query: str) -> None:
    with connect_or_start() as client:
        reply = client.get_json(f"/api/memory?{build_query(query=query)}")
    empty_message = (
        "No note is about that." if query else "Nothing is remembered yet. Swarm tasks leave notes here."
    )
    output.print_result(reply, "\n".join(map(_format_note, reply["notes"])) or empty_message)


def _format_note(note: Json) -> str:
    prefix = f"{note['id']:>4}  {time.strftime('%Y-%m-%d', time.localtime(note['created_at']))}  "
    source_line = f"\nFrom: {', '.join(note['sources'])}" if note["sources"] else ""
    return prefix + f"{note['text']}{source_line}".replace("\n", "\n" + " " * len(prefix))
