"""Adapts an MCP server's tools for AgentLoop and ToolExecutor."""

import json
import re
import zlib
from collections.abc import Awaitable, Callable
from typing import Any

from app.loop.context import TaskContext
from app.loop.tool import Action, Risk, Tool, ToolResult
from app.mcp.client.connection import CALL_TIMEOUT_SECONDS, McpConnection
from app.mcp.client.records import ServerTool
from app.models.model import Json
from app.protocol.channels import ChannelName
from app.protocol.limits import truncate_text
from app.protocol.task import CallStatus

# Runs while a call is planned, and may raise ToolError to reject the call.
RiskClassifier = Callable[[ServerTool, Json], Awaitable[Risk | None]]
MAX_NAME_LENGTH = 64


def sanitize_tool_name(name: str) -> str:
    """Return a name that every provider accepts. A modified `name` gets a checksum to stay unique."""
    sanitized = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if sanitized == name and len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{sanitized[: MAX_NAME_LENGTH - 9]}_{zlib.crc32(name.encode()):08x}"


def classify_tool_risk(label: str, tool: ServerTool, arguments: Json, grant_target: str = "") -> Risk | None:
    if tool.read_only:
        return None
    # Truncate each value separately, so that a long value cannot hide the others.
    formatted_arguments = "".join(
        f"\n{name}: {truncate_text(json.dumps(value, ensure_ascii=False), 500)}"
        for name, value in arguments.items()
    )
    return Risk(
        "tool", f"{grant_target or label}/{tool.name}", f"Let {label} run {tool.name}?{formatted_arguments}"
    )


def adapt_tool(
    connection: McpConnection,
    tool: ServerTool,
    context: TaskContext,
    *,
    prefix: str = "",
    timeout: float = CALL_TIMEOUT_SECONDS,
    classify_risk: RiskClassifier | None = None,
    channel: ChannelName | None = None,
) -> Tool:
    """Without `classify_risk`, a tool that is not marked read-only requires the user's approval."""
    summary = f"{connection.label}: {tool.name}"

    async def plan_call(**arguments: Any) -> Action:
        async def perform_call() -> ToolResult:
            result = await connection.call_tool(
                tool.name,
                arguments,
                timeout,
                lambda progress, message: context.set_activity(message or summary, progress),
            )
            return ToolResult(
                result.display_text,
                CallStatus.from_success(result.ok),
                result.images,
                changed=result.ok and not tool.read_only,
            )

        risk = (
            await classify_risk(tool, arguments)
            if classify_risk
            else classify_tool_risk(connection.label, tool, arguments)
        )
        return Action(summary, perform_call, risk)

    return Tool(sanitize_tool_name(prefix + tool.name), tool.description, tool.parameters, plan_call, channel)
