"""The warning before a scheduled routine takes the mouse and keyboard."""

import asyncio
import contextlib

from app.channels.channel import Channel, ScreenChannel
from app.loop.context import TaskContext, TaskContextProxy
from app.protocol.task import Task

COUNTDOWN_SECONDS = 15


class _WaitingContext(TaskContextProxy):
    """Reports the status "waiting", in which the stop key works and the user keeps the mouse and keyboard."""

    @property
    def task(self) -> Task:
        return self._parent.task.copy_with(status="waiting")


async def run_countdown(context: TaskContext, channel: Channel) -> None:
    """Count down from COUNTDOWN_SECONDS, and restart after a pause."""
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(channel, ScreenChannel):
            await stack.enter_async_context(channel.open_screen(_WaitingContext(context), vision=False))
        remaining_seconds = COUNTDOWN_SECONDS
        while remaining_seconds:
            context.set_activity(
                f"Takes the mouse and keyboard in {remaining_seconds} s, as scheduled",
                remaining_seconds / COUNTDOWN_SECONDS,
            )
            await asyncio.sleep(1)
            remaining_seconds = COUNTDOWN_SECONDS if await context.wait_if_paused() else remaining_seconds - 1
