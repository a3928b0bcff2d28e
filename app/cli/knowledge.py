"""`deskhand knowledge`."""

import sys
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path

import click

from app.cli.client import ApiClient, Json, build_query, to_absolute_path
from app.cli.output import Output, create_list_group, with_output
from app.cli.temporary_app import connect_or_start

POLL_SECONDS = 0.05
MAX_SKIPPED_LINES = 10
NO_DIRECTORIES_MESSAGE = "No folder is indexed. Add one with `deskhand knowledge add FOLDER`."
_DIRECTORY_TYPE = click.Path(path_type=Path)


def _list_directories(output: Output) -> None:
    """List the folders, and every file that was skipped."""
    with connect_or_start() as client:
        status = client.get_json("/api/knowledge")
    rows = [f"{directory['documents']:>7,} documents  {directory['path']}" for directory in status["folders"]]
    skipped = [f"Skipped: {reason}" for reason in status["skipped"].values()]
    output.print_result(status, "\n".join([*rows, *skipped]) if rows else NO_DIRECTORIES_MESSAGE)


knowledge = create_list_group(
    "knowledge", "Pick, index and search the folders that agents can look things up in.", _list_directories
)


@knowledge.command()
@click.argument("directories", metavar="FOLDER...", nargs=-1, required=True, type=_DIRECTORY_TYPE)
@with_output
def add(output: Output, directories: Sequence[Path]) -> bool:
    """Add folders, and index them."""
    with connect_or_start() as client:
        for directory in directories:
            status = client.request_json(
                "POST", "/api/knowledge/folders", {"path": str(to_absolute_path(directory))}
            )
        return _monitor_indexing(client, output, status)


@knowledge.command()
@click.argument("directory", metavar="FOLDER", type=_DIRECTORY_TYPE)
@with_output
def drop(output: Output, directory: Path) -> None:
    """Take a folder out of the index. Its files are not touched."""
    with connect_or_start() as client:
        status = client.request_json(
            "DELETE", f"/api/knowledge/folders?{build_query(path=to_absolute_path(directory))}"
        )
    output.print_result(status, f"Dropped {to_absolute_path(directory)}.")


@knowledge.command()
@with_output
def index(output: Output) -> bool:
    """Index the files that are new or have changed."""
    with connect_or_start() as client:
        return _monitor_indexing(client, output, client.post_json("/api/knowledge/index"))


@knowledge.command()
@click.argument("query", nargs=-1, required=True)
@click.option("--limit", default=5, show_default=True, help="How many passages to show.")
@click.option("--path", default="", help="Only files whose path contains this.")
@with_output
def search(output: Output, query: Sequence[str], limit: int, path: str) -> None:
    """Show the passages that match best."""
    query_string = build_query(query=" ".join(query), limit=limit, path=path)
    with connect_or_start() as client:
        reply = client.get_json(f"/api/knowledge/search?{query_string}")
    passages = [f"{hit['source']}\n{textwrap.indent(hit['text'], '    ')}" for hit in reply["passages"]]
    output.print_result(reply, "\n\n".join([*reply["notes"], *(passages or ["Nothing matches."])]))


def _monitor_indexing(client: ApiClient, output: Output, status: Json) -> bool:
    while (stage := status["progress"]["stage"]) != "idle":
        total = status["progress"]["total"]
        label = f"{stage.title()} {total:,} {'passages' if stage == 'embedding' else 'files'}"
        with click.progressbar(length=total, label=label, file=sys.stderr, hidden=not total) as bar:
            while (status["progress"]["stage"], status["progress"]["total"]) == (stage, total):
                bar.update(status["progress"]["done"] - bar.pos)
                time.sleep(POLL_SECONDS)
                status = client.get_json("/api/knowledge")
            bar.update(0 if status["error"] else total - bar.pos)
    lines = [f"Skipped: {reason}" for reason in list(status["skipped"].values())[:MAX_SKIPPED_LINES]]
    if len(status["skipped"]) > MAX_SKIPPED_LINES:
        lines.append(f"{len(status['skipped']):,} were skipped in all; `deskhand knowledge` lists them.")
    lines.append(
        f"Documents: {status['documents']:,}. Passages: {status['passages']:,}. "
        f"Files read now: {status['read']:,}. Removed: {status['removed']:,}."
    )
    summary = "\n".join([*lines, *filter(None, [status["error"]])])
    output.print_result(status, summary if status["folders"] else NO_DIRECTORIES_MESSAGE)
    return not status["error"]
