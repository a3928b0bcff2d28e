"""`deskhand mcp`."""

lazy import asyncio

import click

from app.cli.output import Output, with_output
lazy from app.cli.mcp_server import serve_stdio


@click.command()
@with_output
def mcp(output: Output) -> None:
    """Serve the running app to another assistant, over standard input and output."""
    asyncio.run(serve_stdio())
