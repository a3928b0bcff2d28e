"""The Computer Use channel, which runs the agent loop with desktop tools."""

import asyncio
import contextlib
import platform
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from datetime import date

import resources
from app.channels.channel import Channel, ScreenTools
from app.channels.dependencies import Dependencies
from app.loop.context import TaskContext
from app.loop.loop import AgentLoop, Profile
from app.models.model import ToolSpec
from app.protocol.channels import ChannelName
from app.screens.desktop import readiness
from app.screens.guide import SnapshotGuide
from app.screens.keys import parse_chord
from app.system.background_tasks import BackgroundTasks
from app.system.display import is_wayland_session
from app.system.imports import import_in_thread
lazy from app.screens.desktop.observer import DesktopObserver
lazy from app.screens.desktop.session import DesktopSession
lazy from app.screens.desktop.tools import DesktopTools, build_desktop_specs

# These models are trained to output coordinates from 0 to 1000, regardless of the prompt.
_THOUSANDTHS_MODEL_PATTERN = re.compile(r"gemini|gemma|qwen-?(2-?vl|3)|glm|internvl", re.I)


class DesktopChannel:
    name: ChannelName = "computer_use"
    description = "works in programs on this computer with mouse and keyboard: opens, reads, types, saves."
    concurrency = 1

    def __init__(self, dependencies: Dependencies) -> None:
        self.stop_all: Callable[[], Awaitable[object]] | None = None
        self.request_hud_move: Callable[[], None] = lambda: None  # called from any thread
        self._dependencies = dependencies
        self.model = dependencies.models.get_role_model("desktop")
        self._session: DesktopSession | None = None
        self._desktop_lock = asyncio.Lock()
        self._background_tasks = BackgroundTasks()

    async def check_ready(self) -> None:
        limitations = await asyncio.to_thread(readiness.check_desktop, vision=True)
        if not (await self.model.refresh_info()).vision and limitations:
            await asyncio.to_thread(readiness.check_desktop, vision=False)

    async def list_tool_specs(self) -> Sequence[ToolSpec]:
        await import_in_thread(lambda: build_desktop_specs)
        has_input = not is_wayland_session()
        return build_desktop_specs(
            vision=has_input, thousandths=self._uses_thousandths(""), has_input=has_input
        )

    async def run_task(self, context: TaskContext) -> str:
        model_info = await self.model.get_info()
        async with self.open_screen(context, vision=model_info.vision, model_name=model_info.name) as tools:
            profile = await self.build_profile(tools)
            return await AgentLoop(profile, context, self._dependencies.settings.limits).run_task(
                context.task.instruction
            )

    async def build_profile(self, tools: ScreenTools) -> Profile:
        limitations = await asyncio.to_thread(readiness.check_desktop, vision=tools.observation_tools.vision)
        prompt = resources.render_prompt(
            "desktop",
            today=f"{date.today():%A %Y-%m-%d}",
            system=platform.system().replace("Darwin", "macOS"),
            limits=limitations,
        )
        return Profile(prompt, self.model, [tools], guide=SnapshotGuide(tools.observation_tools))

    @contextlib.asynccontextmanager
    async def open_screen(
        self, context: TaskContext, *, vision: bool, model_name: str = ""
    ) -> AsyncIterator[DesktopTools]:
        """Lock the desktop and yield its tools, while monitoring the stop key and user input."""
        async with (
            self._lock_desktop(context, vision=vision) as session,
            session.open_tools(
                context,
                vision=vision,
                thousandths=self._uses_thousandths(model_name),
                stop_all=self._request_stop,
                request_hud_move=lambda: self.request_hud_move(),
                list_granted_directories=lambda: self._dependencies.settings.file.files.folders,
            ) as tools,
        ):
            yield tools

    @contextlib.asynccontextmanager
    async def open_observer(self, context: TaskContext) -> AsyncIterator[DesktopObserver]:
        """Lock the desktop, so that no agent uses it, and yield an observer of the user's input."""
        async with (
            self._lock_desktop(context, vision=False) as session,
            session.open_observer(self._request_stop) as observer,
        ):
            yield observer

    async def release_conversation(self, conversation_id: str) -> None:
        """Do nothing: applications that a task opened belong to the user."""

    async def close_channel(self) -> None:
        await self._background_tasks.cancel_all()
        if self._session:
            await self._session.close_session()

    @contextlib.asynccontextmanager
    async def _lock_desktop(self, context: TaskContext, *, vision: bool) -> AsyncIterator[DesktopSession]:
        if self._desktop_lock.locked():
            context.set_activity("Waiting for another task to finish with the desktop")
        async with self._desktop_lock:
            await import_in_thread(lambda: DesktopSession)
            dependencies = self._dependencies
            stop_key = parse_chord(dependencies.settings.file.desktop.stop_key)
            if not self._session:
                await asyncio.to_thread(readiness.check_desktop, vision=vision)
                self._session = DesktopSession(dependencies.paths, dependencies.secrets, stop_key)
            self._session.stop_key = stop_key
            yield self._session

    def _request_stop(self) -> None:
        self._background_tasks.start_task(self._stop_all_tasks())

    def _uses_thousandths(self, model_name: str) -> bool:
        positions = self._dependencies.settings.file.desktop.positions
        return (
            bool(_THOUSANDTHS_MODEL_PATTERN.search(model_name))
            if positions == "auto"
            else positions == "thousandths"
        )

    async def _stop_all_tasks(self) -> None:
        if self.stop_all:
            await self.stop_all()


def set_desktop_callbacks(
    channels: Mapping[ChannelName, Channel],
    stop_all: Callable[[], Awaitable[object]],
    request_hud_move: Callable[[], None],
) -> None:
    """Set the channel's callbacks for the stop key, and for a Deskhand window that covers a click target."""
    if isinstance(channel := channels.get("computer_use"), DesktopChannel):
        channel.stop_all, channel.request_hud_move = stop_all, request_hud_move
