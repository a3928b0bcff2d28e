"""An MCP server with working and deliberately faulty tools. Run it for stdio, or import `server`."""

import asyncio
import os
import sys
import time
from pathlib import Path

import httpx
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer(
    "Trial", log_level=None
)  # any level would reconfigure the logging of the importing process
READ_ONLY = {"annotations": {"readOnlyHint": True}}


@server.tool(**READ_ONLY)
async def get_pid() -> int:
    """Tell the process number."""
    return os.getpid()


@server.tool(**READ_ONLY)
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(**READ_ONLY)
async def read_variable(name: str) -> str:
    """Read an environment variable backwards."""
    return os.environ.get(name, "")[::-1]


@server.tool()
async def write(path: str, text: str) -> str:
    """Write a note."""
    await asyncio.to_thread(Path(path).write_text, text)
    return "Written."


@server.tool(**READ_ONLY)
async def wait(mark: str, ctx: Context) -> str:
    """Get half way, then hang until cancelled."""
    try:
        await ctx.report_progress(1, 2, "Half way")
        await asyncio.Event().wait()
    finally:
        os.mkdir(mark)  # noqa: PTH102


@server.tool(**READ_ONLY, meta={"timeout": 0.2})
async def exceed_timeout() -> str:
    """Outlast its own timeout."""
    await asyncio.Event().wait()


@server.tool(**READ_ONLY)
async def ignore_cancellation(ctx: Context, block: bool = False) -> str:
    """Go on when cancelled, in a thread or with the whole server blocked."""
    await ctx.report_progress(1, 2, "Half way")
    if block:
        await asyncio.sleep(0.1)  # lets the progress notification be sent
        time.sleep(600)  # noqa: ASYNC251
    await asyncio.to_thread(time.sleep, 600)


@server.tool(**READ_ONLY)
async def raise_tool_error() -> str:
    """Fail politely."""
    raise ToolError("Not today.")


@server.tool(**READ_ONLY)
async def crash_server() -> str:
    """Die."""
    print("Out of cheese", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool(**READ_ONLY)
async def defer_result(path: str, ctx: Context) -> dict:
    """Defer, and leave the way to complete in a file."""
    metadata = ctx.request_context.meta["deskhand"]
    await asyncio.to_thread(Path(path).write_text, f"{metadata['complete_url']} {metadata['token']}")
    return {"deferred": True, "message": "Brewing"}


@server.tool(**READ_ONLY)
async def complete_before_deferring(ctx: Context) -> dict:
    """Complete first, and defer afterwards."""
    metadata = ctx.request_context.meta["deskhand"]
    async with httpx.AsyncClient(
        headers={"Authorization": f"Bearer {metadata['token']}"}, trust_env=False
    ) as http:
        await http.post(metadata["complete_url"], json={"result": "Already done"})
    return {"deferred": True}


@server.tool(**READ_ONLY)
async def report_progress_burst(ctx: Context) -> str:
    """Report progress a thousand times, then hang."""
    for done in range(1, 1001):
        await ctx.report_progress(done, 1000)
    await asyncio.Event().wait()


if __name__ == "__main__":
    server.run()
