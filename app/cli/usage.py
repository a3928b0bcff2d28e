"""`deskhand usage`."""

import click

from app.cli.client import Json
from app.cli.output import Output, with_output
from app.cli.temporary_app import connect_or_start
lazy from app.protocol.task import Usage


@click.command()
@click.option("--days", default=7, show_default=True, help="How many days to show, today included.")
@with_output
def usage(output: Output, days: int) -> None:
    """Show tokens and money spent, by day, tier and model."""
    with connect_or_start() as client:
        reply = client.get_json(f"/api/agent/usage?days={days}")
    rows = [
        _format_usage_row(f"{row['day']}  {row['tier']:<10}{row['model']}", row["usage"])
        for row in reply["usage"]
    ]
    output.print_result(
        reply,
        "\n".join([*rows, _format_usage_row("Total", reply["total"])]) if rows else "No model was used.",
    )


def _format_usage_row(title: str, counts: Json) -> str:
    totals = Usage(**counts)
    return f"{title:<50} {totals.total_tokens:>12,} tokens  {totals.formatted_cost}"
