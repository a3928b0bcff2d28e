"""Implements `Screen` for the desktop. All driver calls run on one thread, so actions never overlap."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor

from app.screens.desktop.cell_range import CellGrid
from app.screens.desktop.driver import DesktopDriver
from app.screens.desktop.input_monitor import UserInputMonitor
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.snapshot_builder import SnapshotBuilder
from app.screens.desktop.window_reader import WindowReader
from app.screens.keys import Chord
from app.screens.screen import ClickType, Screenshot, Target
from app.screens.screenshots import encode_jpeg
from app.screens.snapshot import Box, Point


class DesktopScreen:
    def __init__(
        self,
        executor: Executor,
        driver: DesktopDriver,
        window_reader: WindowReader,
        input_monitor: UserInputMonitor,
        snapshot_builder: SnapshotBuilder,
    ) -> None:
        self.driver = driver
        self.window_reader = window_reader
        self.snapshot_builder = snapshot_builder
        self._executor = executor
        self._input_monitor = input_monitor

    async def run_on_driver_thread[T](self, operation: Callable[[], T]) -> T:
        """Run `operation` on the driver thread. Cancellation stops it before its next input event."""
        action_cancelled = threading.Event()

        def run_operation() -> T:
            self._input_monitor.action_cancelled = action_cancelled
            return operation()

        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, run_operation)
        finally:
            action_cancelled.set()

    async def take_snapshot(self, *, full_page: bool = False) -> DesktopSnapshot:
        return self.snapshot_builder.build_snapshot(
            await self.run_on_driver_thread(lambda: self.driver.read_state(full_page)), complete=full_page
        )

    async def inspect_element(self, key: Hashable) -> Target:
        return await self.run_on_driver_thread(lambda: self.driver.inspect_element(key))

    async def inspect_at(self, point: Point) -> Target:
        return await self.run_on_driver_thread(lambda: self.driver.inspect_point(point))

    async def inspect_focus(self) -> Target:
        return await self.run_on_driver_thread(self.driver.inspect_focus)

    async def read_cells(self, cell_range: str | None = None) -> CellGrid:
        """Read `cell_range` of the visible sheet, or its used range."""
        return await self.run_on_driver_thread(lambda: self.driver.cell_editor.read_cells(cell_range))

    async def click_element(self, target: Target, press: ClickType, modifiers: Sequence[str] = ()) -> None:
        await self.run_on_driver_thread(lambda: self.driver.click_target(target, press, modifiers))

    async def drag_element(self, source: Target, destination: Target | None, offset: Point) -> None:
        await self.run_on_driver_thread(lambda: self.driver.drag_target(source, destination, offset))

    async def type_text(self, target: Target, text: str, *, secret: bool) -> None:
        await self.run_on_driver_thread(lambda: self.driver.text_entry.replace_text(target, text))

    async def list_options(self, target: Target) -> list[str] | None:
        return None

    async def select_option(self, target: Target, index: int) -> None:
        raise NotImplementedError("desktop lists have no settable options: click the list, then an item")

    async def press_keys(self, target: Target, chord: Chord) -> None:
        await self.run_on_driver_thread(lambda: self.driver.text_entry.press_chord(target, chord))

    async def scroll_view(self, direction: str, key: Hashable | None) -> None:
        await self.run_on_driver_thread(lambda: self.driver.scroll_view(direction, key))

    async def take_screenshot(self, region: Box | None = None) -> Screenshot:
        await self.run_on_driver_thread(self.driver.raise_front_window)
        return await self.run_on_driver_thread(lambda: self.capture_screenshot(region))

    def capture_screenshot(self, region: Box | None = None) -> Screenshot:
        image, (left, top, right, bottom) = self.window_reader.capture_window(region)
        return Screenshot(encode_jpeg(image, quality=95), (right - left, bottom - top), (left, top))
