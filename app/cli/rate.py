"""`deskhand rate`."""

import click

from app.cli.client import build_task_path
from app.cli.output import Output, with_output
from app.cli.temporary_app import connect_or_start


@click.command()
@click.argument("task_id", metavar="ID")
@click.argument("thumb", type=click.Choice(["up", "down", "none"], case_sensitive=False))
@with_output
def rate(output: Output, task_id: str, thumb: str) -> None:
    """Give a task that has ended a thumb up or down. `deskhand export` uses it."""
    with connect_or_start() as client:
        reply = client.post_json(
            f"{build_task_path(task_id)}/rating", thumb=None if thumb == "none" else thumb
        )
    output.print_result(
        reply, f"Task {task_id} has {'no rating' if thumb == 'none' else f'a thumb {thumb}'}."
    )
