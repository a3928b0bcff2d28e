"""`deskhand export`."""

import contextlib
import json
import time
from collections.abc import Iterator

import click

from app.cli.client import ApiClient, Json, NotRunningError, build_query, to_absolute_path
from app.cli.output import Output, create_private_file, with_output
from app.cli.temporary_app import connect_or_start
from app.protocol.errors import DeskhandError
from app.protocol.limits import format_single_line

PREVIEW_ROW_COUNT = 3
NO_ROWS_MESSAGES = {
    "sft": "No recorded work fits. Without --outcome, only good work is taken.",
    "dpo": "No pair fits. A pair is a good and a bad attempt at the same instruction.",
}


@click.command()
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["sft", "dpo"], case_sensitive=False),
    default="sft",
    show_default=True,
)
@click.option("--task", "tasks", multiple=True, metavar="ID", help="Only this task. May be repeated.")
@click.option("--conversation", metavar="ID", help="Only tasks of this conversation.")
@click.option("--tier", type=click.Choice(["local", "frontier"]), help="Only the work of this tier.")
@click.option(
    "--outcome",
    type=click.Choice(["good", "completed", "failed", "cancelled", "any"]),
    help="Only work that ended so. For SFT the default is good.",
)
@click.option("--judge", is_flag=True, help="Send unrated work to the frontier model, to be judged.")
@click.option(
    "--save",
    metavar="[FILE]",
    is_flag=False,
    flag_value="",
    help="Write JSONL to this new file, or to one in the current folder. Without it, only preview.",
)
@with_output
def export(output: Output, output_format: str, save: str | None, **filters: object) -> None:
    """Turn recorded tasks into training data."""
    name = save or time.strftime(f"deskhand-{output_format}-%Y%m%d-%H%M%S.jsonl")
    path = None if save is None else to_absolute_path(name)
    row_count, preview_rows = 0, []
    with (
        create_private_file(path) if path else contextlib.nullcontext() as file,
        connect_or_start() as client,
    ):
        for row_count, row in enumerate(_stream_rows(client, {"format": output_format, **filters}), 1):
            if file:
                file.write(json.dumps(row, ensure_ascii=False) + "\n")
            elif row_count <= PREVIEW_ROW_COUNT:
                preview_rows.append(row)
        if file and not row_count:
            raise DeskhandError(f"Nothing was saved. {NO_ROWS_MESSAGES[output_format]}")
    count_text = f"{row_count:,} {output_format.upper()} row{'' if row_count == 1 else 's'}"
    if path:
        return output.print_result({"rows": row_count, "saved": str(path)}, f"Saved {count_text} to {path}")
    summary = (
        f"{count_text}. This was a preview; --save writes them."
        if row_count
        else NO_ROWS_MESSAGES[output_format]
    )
    return output.print_result(
        {"rows": row_count, "saved": None, "preview": preview_rows},
        "\n\n".join([*map(_format_preview, preview_rows), summary]),
    )


def _stream_rows(client: ApiClient, filters: Json) -> Iterator[Json]:
    with client.stream_events(f"/api/agent/export?{build_query(**filters)}") as events:
        for event in events:
            if "error" in event:
                raise DeskhandError(event["error"])
            if "done" in event:
                return
            yield event["row"]
    raise NotRunningError


def _format_preview(row: Json) -> str:
    lines = [f"Task {row.get('task') or row['chosen_task']}, {row['profile']}"]
    for part in ("messages", "prompt", "chosen", "rejected"):
        lines += [f" {part}:"] if part in row else []
        for message in row.get(part, ()):
            calls = (call["function"] for call in message.get("tool_calls", ()))
            calls_text = "".join(
                f" {c['name']} {json.dumps(c['arguments'], ensure_ascii=False)}" for c in calls
            )
            lines.append(f"  {message['role']:<10}{format_single_line(message['content'] + calls_text, 100)}")
    return "\n".join(lines)
