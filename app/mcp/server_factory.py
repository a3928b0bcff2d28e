"""Exposes coroutine functions as the tools of an in-process MCP server."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic.json_schema import SkipJsonSchema

from app.protocol.errors import DeskhandError

# An argument omitted from the published schema. Deskhand sets it; ToolExecutor rejects it from a model.
InjectedArgument = Annotated[str, SkipJsonSchema()]
Handler = Callable[..., Awaitable[str]]


def create_server(
    name: str,
    read_tools: Sequence[Handler],
    additive_tools: Sequence[Handler] = (),
    destructive_tools: Sequence[Handler] = (),
) -> MCPServer:
    server = MCPServer(name, log_level=None)  # any level would reconfigure the app's logging
    for handlers, is_read_only, is_destructive in (
        (read_tools, True, False),
        (additive_tools, False, False),
        (destructive_tools, False, True),
    ):
        hints = ToolAnnotations(
            read_only_hint=is_read_only, destructive_hint=is_destructive, open_world_hint=False
        )
        for handler in handlers:
            description = " ".join((handler.__doc__ or "").split())
            server.add_tool(
                _wrap_errors(handler), description=description, annotations=hints, structured_output=False
            )
    return server


def _wrap_errors(handler: Handler) -> Callable[..., Awaitable[str | CallToolResult]]:
    @functools.wraps(handler)
    async def call_handler(**arguments: Any) -> str | CallToolResult:
        try:
            return await handler(**arguments)
        except DeskhandError as error:
            return CallToolResult(content=[TextContent(type="text", text=str(error))], is_error=True)

    return call_handler
