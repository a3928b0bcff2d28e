"""Gives the desktop to a task of another channel: a specialist agent, or a routine."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from app.channels.channel import ScreenChannel, ScreenTools
from app.loop.context import TaskContext
from app.models.model import ModelInfo
from app.protocol.errors import ConflictError

POLL_INTERVAL_SECONDS = 0.02


@contextlib.asynccontextmanager
async def open_desktop_session(
    desktop: ScreenChannel, context: TaskContext, model_info: ModelInfo | None
) -> AsyncIterator[ScreenTools]:
    context.require_channel("computer_use")
    context.task_input.read_local_data = True  # any window may show the user's files
    vision, model_name = (model_info.vision, model_info.name) if model_info else (False, "")
    async with desktop.open_screen(context, vision=vision, model_name=model_name) as tools:
        monitor_task = asyncio.create_task(_fail_when_switched_off(context))
        try:
            yield tools
        finally:
            monitor_task.cancel()


async def _fail_when_switched_off(context: TaskContext) -> None:
    """Poll the switch: ToolExecutor checks it only between calls, and one call can type for minutes."""
    try:
        while True:
            context.require_channel("computer_use")
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
    except ConflictError as error:
        context.fail_task(str(error))
