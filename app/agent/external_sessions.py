"""Sessions in which an external MCP client calls a channel's screen tools directly.

The calls run inside an ordinary task, through `ToolExecutor`, so switches, approvals, the scheduler and
Stop all apply to them as they do to Deskhand's own agent loop.
"""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from app.agent.live_task import LiveTask
from app.agent.registry import TaskRegistry
from app.channels.channel import Channel, ScreenChannel
from app.loop.context import TaskContext, TaskFailed, TaskInput
from app.loop.tool import Action, Risk, Tool, ToolResult, ToolSource, build_object_schema
from app.loop.tool_executor import ToolExecutor
from app.models.model import ToolCall, ToolSpec
from app.protocol.channels import CHANNEL_LABELS, ChannelName
from app.protocol.errors import ConflictError, NotFoundError
from app.protocol.task import Task, Usage
from app.system.service import Service

IDLE_TIMEOUT_SECONDS = 300  # an idle session then ends and releases its channel
LOOK_SPEC = ToolSpec("look", "Describe the whole of what is in sight now.", build_object_schema())

CallQueue = asyncio.Queue[tuple[ToolCall, asyncio.Future[ToolResult]]]


@dataclass
class _ExternalSession:
    live_task: LiveTask
    call_queue: CallQueue


class ExternalSessionManager(Service):
    def __init__(self, registry: TaskRegistry, channels: Mapping[ChannelName, Channel]) -> None:
        self._registry = registry
        self._screen_channels = {
            name: channel for name, channel in channels.items() if isinstance(channel, ScreenChannel)
        }
        self._sessions: dict[tuple[str, ChannelName], _ExternalSession] = {}
        self._stopped_channels: set[ChannelName] = set()
        self._login_sites: dict[str, set[str]] = {}  # by client id; a client outlives an idle session
        self._open_lock = asyncio.Lock()

    async def list_tool_specs(self) -> dict[ChannelName, Sequence[ToolSpec]]:
        return {
            name: [LOOK_SPEC, *await screen_channel.list_tool_specs()]
            for name, screen_channel in self._screen_channels.items()
        }

    async def call_tool(
        self, client_id: str, client_title: str, channel: ChannelName, call: ToolCall
    ) -> ToolResult:
        if channel not in self._screen_channels:
            raise NotFoundError(f"{CHANNEL_LABELS[channel]} has no tools to call directly.")
        async with self._open_lock:
            session = await self._open_session(client_id, client_title, channel)
        result_future: asyncio.Future[ToolResult] = asyncio.get_running_loop().create_future()
        session.call_queue.put_nowait((call, result_future))
        assert session.live_task.runner
        futures: list[asyncio.Future[Any]] = [result_future, session.live_task.runner]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not result_future.done():
            raise ConflictError(f"Not done. {session.live_task.task.outcome}")
        return result_future.result()

    async def submit_task(self, channel: ChannelName, instruction: str) -> Task:
        """A model wrote `instruction`, so a URL in it does not count as one that the user gave."""
        return await self._registry.submit_task(Task(channel=channel, instruction=instruction), TaskInput())

    async def close_sessions(self, client_id: str) -> None:
        self._login_sites.pop(client_id, None)
        for (owner_id, _), session in self._sessions.items():
            if owner_id == client_id:
                session.live_task.end_task("completed", result="The assistant has finished.")

    async def _open_session(
        self, client_id: str, client_title: str, channel: ChannelName
    ) -> _ExternalSession:
        for key, ended_task in [
            (key, session.live_task.task)
            for key, session in self._sessions.items()
            if session.live_task.task.ended
        ]:
            del self._sessions[key]
            if ended_task.status == "cancelled":
                self._stopped_channels.add(ended_task.channel)
        if (client_id, channel) not in self._sessions:
            call_queue = CallQueue()
            task = Task(
                channel=channel, instruction=f"{client_title} is using the {CHANNEL_LABELS[channel].lower()}"
            )
            # No user messages: a URL from the client does not count as one that the user gave.
            task_input = TaskInput(login_sites=self._login_sites.setdefault(client_id, set()))
            await self._registry.submit_task(
                task, task_input, operation=partial(self._serve_calls, client_title, call_queue)
            )
            self._sessions[client_id, channel] = _ExternalSession(
                await self._registry.require_live_task(task.id), call_queue
            )
        return self._sessions[client_id, channel]

    async def _serve_calls(self, client_title: str, call_queue: CallQueue, context: TaskContext) -> str:
        channel = context.task.channel
        # A client would retry after a cancellation, so its next session requires the user's approval.
        if channel in self._stopped_channels:
            question = (
                f"You stopped an assistant. May {client_title} use the {CHANNEL_LABELS[channel].lower()} now?"
            )
            if not await context.request_approval(Risk("tool", f"{client_title} after a stop", question)):
                raise TaskFailed("The user stopped this, and has not allowed it to go on.")
            self._stopped_channels.discard(channel)
        async with self._screen_channels[channel].open_screen(context, vision=True) as tool_source:
            executor = ToolExecutor(
                context,
                [
                    Tool(
                        LOOK_SPEC.name,
                        LOOK_SPEC.description,
                        LOOK_SPEC.parameters,
                        partial(_plan_look, tool_source),
                    ),
                    *tool_source.list_tools(),
                ],
            )
            with contextlib.suppress(TimeoutError):
                while True:
                    context.set_activity(f"Waiting for {client_title}")
                    call, result_future = await asyncio.wait_for(call_queue.get(), IDLE_TIMEOUT_SECONDS)
                    result_future.set_result(await executor.execute_call(call, Usage()))
                    if call_queue.empty():  # queued calls were all planned against the same snapshot
                        tool_source.mark_results_read()
        return "The assistant made no more calls."


async def _plan_look(tool_source: ToolSource) -> Action:
    async def render_view() -> ToolResult:
        return ToolResult(await tool_source.render_view())

    return Action("Look", render_view)
