"""Reminders. Each is a deferred task, which this plugin completes at its due time."""

import asyncio
import json
import time
import urllib.request
from datetime import datetime, timedelta
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("Reminders", log_level="WARNING")
READ_ONLY = ToolAnnotations(read_only_hint=True)
MINUTES_PER_DAY = 24 * 60
pending_reminders: dict[str, tuple[datetime, str, asyncio.Task[None]]] = {}


@server.tool(annotations=READ_ONLY, structured_output=False)
async def remind_in(text: str, minutes: Annotated[float, Field(gt=0)], ctx: Context) -> dict[str, Any]:
    """Set a reminder or timer for some minutes from now. `text` is what to remind of."""
    if minutes > MINUTES_PER_DAY:
        raise ToolError("A reminder can be 24 hours ahead at most.")
    return _schedule_reminder(text, datetime.fromtimestamp(time.time() + minutes * 60), ctx)


@server.tool(annotations=READ_ONLY, structured_output=False)
async def remind_at(
    text: str, clock: Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")], ctx: Context
) -> dict[str, Any]:
    """Set a reminder or alarm for a time within the next 24 hours. `clock` is 24-hour HH:MM."""
    now, (hour, minute) = datetime.now(), map(int, clock.split(":"))
    due = now.replace(hour=hour, minute=minute, second=0, microsecond=0)
    return _schedule_reminder(text, due if due > now else due + timedelta(days=1), ctx)


@server.tool(annotations=READ_ONLY)
async def list_reminders() -> str:
    """List the reminders that are set."""
    lines = (
        f"{_format_due_time(due)}: {text}"
        for due, text, _ in sorted(pending_reminders.values(), key=lambda reminder: reminder[0])
    )
    return "\n".join(lines) or "No reminder is set."


@server.tool()
async def cancel_deferred(task_id: str) -> str:
    """Deskhand calls this when a reminder's task is cancelled."""
    if task_id in pending_reminders:
        pending_reminders.pop(task_id)[2].cancel()
    return "Cancelled."


def _schedule_reminder(text: str, due: datetime, ctx: Context) -> dict[str, Any]:
    meta: Any = ctx.request_context.meta
    task = meta["deskhand"]
    pending_reminders[task["task_id"]] = due, text, asyncio.create_task(_complete_when_due(text, due, task))
    return {"deferred": True, "message": f"Reminder set for {_format_due_time(due)}"}


def _format_due_time(due: datetime) -> str:
    return f"{due:%H:%M} {'today' if due.date() == datetime.now().date() else 'tomorrow'}"


async def _complete_when_due(text: str, due: datetime, task: dict[str, str]) -> None:
    # Poll the wall clock, because asyncio.sleep does not advance while the computer is suspended.
    while (remaining_seconds := due.timestamp() - time.time()) > 0:
        await asyncio.sleep(min(remaining_seconds, 5))
    del pending_reminders[task["task_id"]]
    request = urllib.request.Request(
        task["complete_url"],
        json.dumps({"result": f"Reminder: {text}"}).encode(),
        {"Authorization": f"Bearer {task['token']}", "Content-Type": "application/json"},
    )
    direct_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    (await asyncio.to_thread(direct_opener.open, request, timeout=30)).close()


if __name__ == "__main__":
    server.run()
