"""Converts the user's actions in the agent's browser to steps, and takes the snapshots between them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from app.loop.context import TaskContext, TaskFailed
from app.loop.tool_executor import ToolExecutor
from app.models.model import ToolCall
from app.protocol.task import Usage
from app.routines.recorder.event_converter import EventConverter
from app.routines.recorder.recorded_step import MAX_RECORDED_STEPS
lazy from app.screens.browser.tools import BrowserTools
lazy from app.screens.browser.user_events import UserEvent, UserEventListener

SNAPSHOT_INTERVAL_SECONDS = 0.1  # several times the duration of a snapshot


class BrowserCapture:
    def __init__(self, tools: BrowserTools, listener: UserEventListener, converter: EventConverter) -> None:
        self.input_count = 0
        self._tools = tools
        self._listener = listener
        self._converter = converter

    @classmethod
    @contextlib.asynccontextmanager
    async def open_capture(
        cls, tools: BrowserTools, converter: EventConverter, context: TaskContext, url: str
    ) -> AsyncIterator[BrowserCapture]:
        if url:
            await converter.record_navigation("navigate", url=url)
            result = await ToolExecutor(context, tools.list_tools()).execute_call(
                ToolCall("navigate", {"url": url}), Usage()
            )
            if not result.ok:
                raise TaskFailed(result.text.split("\n")[0])
        async with UserEventListener(tools.session) as listener:
            with tools.session.suspend_interception():
                await listener.subscribe_to_new_tabs()
                capture = cls(tools, listener, converter)
                await capture._take_snapshot()
                yield capture

    async def capture_input(self, finished: asyncio.Event) -> None:
        listener, interval, is_finished = self._listener, SNAPSHOT_INTERVAL_SECONDS, False
        while len(self._converter.steps) < MAX_RECORDED_STEPS and not (
            is_finished and listener.queue.empty()
        ):
            is_finished = finished.is_set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(interval):
                    event = await listener.queue.get()
                await self._handle_event(event)
                interval, is_finished = SNAPSHOT_INTERVAL_SECONDS / 2, False
                continue
            start_time = time.perf_counter()
            await listener.subscribe_to_new_tabs()
            await self._take_snapshot()
            interval = min(max(SNAPSHOT_INTERVAL_SECONDS, 3 * (time.perf_counter() - start_time)), 1)

    async def _handle_event(self, event: UserEvent) -> None:
        session, converter = self._tools.session, self._converter
        url = None if event.payload else await self._listener.get_manually_opened_url(event)
        if (event.payload or url) and event.tab in session.tabs and event.tab is not session.tab:
            await converter.record_navigation("tab", number=session.tabs.index(event.tab) + 1)
            await session.switch_to_tab(event.tab)
        if event.payload and event.on:
            await converter.record_event(event.payload, event.on, event.to)
        elif url:
            await converter.record_navigation("navigate", url=url)
        self.input_count += bool(event.payload or url)

    async def _take_snapshot(self) -> None:
        tools, listener, converter = self._tools, self._listener, self._converter
        session = tools.session
        with contextlib.suppress(TaskFailed):  # the window has been closed
            snapshot = await tools.observation_tools.screen.take_snapshot(full_page=True)
            # With an event queued, the snapshot may show its effect and not the current step's.
            if listener.queue.empty() and not snapshot.failure and session.tabs:
                events, session.events = tuple(session.events), []
                await converter.record_snapshot(replace(snapshot, events=events))
