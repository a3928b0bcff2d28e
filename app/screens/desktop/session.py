"""Owns the desktop back end and the driver thread, and builds the tools for each task."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.loop.context import TaskContext
from app.loop.tool import ToolError
from app.screens.desktop import backends
from app.screens.desktop.controller import WindowController
from app.screens.desktop.data_directory_guard import DataDirectoryGuard
from app.screens.desktop.document_tools import FileAccess
from app.screens.desktop.driver import DesktopDriver
from app.screens.desktop.input_monitor import UserInputMonitor
from app.screens.desktop.input_sender import InputSender
from app.screens.desktop.observer import DesktopObserver
from app.screens.desktop.readiness import WAYLAND_LIMITS
from app.screens.desktop.screen import DesktopScreen
from app.screens.desktop.snapshot_builder import SnapshotBuilder
from app.screens.desktop.system import InputDevices, WindowSystem
from app.screens.desktop.tools import DesktopTools
from app.screens.desktop.window_reader import WindowReader
from app.screens.keys import Chord
from app.store.secrets import SecretStore
from app.system.paths import AppPaths


class DesktopSession:
    def __init__(self, paths: AppPaths, secrets: SecretStore, stop_key: Chord) -> None:
        self._paths = paths
        self._secrets = secrets
        self.stop_key = stop_key
        self._executor = ThreadPoolExecutor(1, "desktop")
        self._backend: tuple[WindowSystem, InputDevices | None] | None = None

    @contextlib.asynccontextmanager
    async def open_tools(
        self,
        context: TaskContext,
        *,
        vision: bool,
        thousandths: bool,
        stop_all: Callable[[], object],
        request_hud_move: Callable[[], None],
        list_granted_directories: Callable[[], Sequence[Path]],
    ) -> AsyncIterator[DesktopTools]:
        system, devices = await asyncio.wrap_future(self._executor.submit(self._connect_backend))
        vision = vision and devices is not None
        input_monitor = UserInputMonitor(context, system, devices, self.stop_key, stop_all)
        window_reader = WindowReader(
            system,
            DataDirectoryGuard(self._paths),
            compare_pixels=vision,
            should_continue=lambda: not input_monitor.action_cancelled.is_set(),
        )
        input_sender = InputSender(system, devices, input_monitor, request_hud_move) if devices else None
        driver = DesktopDriver(WindowController(context, system, window_reader, input_monitor, input_sender))
        screen = DesktopScreen(
            self._executor,
            driver,
            window_reader,
            input_monitor,
            SnapshotBuilder(vision=vision, accessibility_hint=system.accessibility_hint),
        )
        tools = DesktopTools(
            screen,
            system,
            self._secrets,
            FileAccess(list_granted_directories, self._paths.data_directory, context.task_input),
            vision=vision,
            thousandths=thousandths,
            has_input=bool(input_sender),
        )
        listener_stack, grace_task = (
            contextlib.ExitStack(),
            asyncio.create_task(input_monitor.extend_grace_period()),
        )
        try:
            if devices:
                await screen.run_on_driver_thread(
                    lambda: input_monitor.set_pointer_position(devices.get_pointer_position())
                )
                await screen.run_on_driver_thread(
                    lambda: listener_stack.enter_context(devices.listen_for_input(input_monitor.handle_input))
                )
                context.thumbnail_provider = tools.capture_thumbnail
            yield tools
        finally:
            context.thumbnail_provider = None
            grace_task.cancel()
            # The executor runs this after the task's last action, and before the next task's first.
            self._executor.submit(listener_stack.close)

    @contextlib.asynccontextmanager
    async def open_observer(self, stop_all: Callable[[], object]) -> AsyncIterator[DesktopObserver]:
        """Show the recording indicator, and report the user's input for as long as it is shown."""
        loop = asyncio.get_running_loop()
        system, devices = await loop.run_in_executor(self._executor, self._connect_backend)
        if not devices:
            raise ToolError(WAYLAND_LIMITS)
        window_reader = WindowReader(
            system, DataDirectoryGuard(self._paths), compare_pixels=False, should_continue=lambda: True
        )
        observer = DesktopObserver(
            self._executor, system, window_reader, self.stop_key, lambda: loop.call_soon_threadsafe(stop_all)
        )
        stack = contextlib.ExitStack()

        def start_listening() -> None:
            label = f"Deskhand is recording your clicks and keys. {self.stop_key} cancels."
            stack.enter_context(system.show_recording_indicator(label))
            stack.enter_context(devices.listen_for_input(observer.handle_input, with_text=True))

        try:
            await loop.run_in_executor(self._executor, start_listening)
            yield observer
        finally:
            observer.stop_queueing()
            await asyncio.shield(loop.run_in_executor(self._executor, stack.close))

    async def close_session(self) -> None:
        if self._backend:
            self._executor.submit(self._backend[0].close_connection)
        await asyncio.to_thread(self._executor.shutdown)

    def _connect_backend(self) -> tuple[WindowSystem, InputDevices | None]:
        self._backend = self._backend or backends.connect_backend()
        return self._backend
