"""Observes the user's input and the front window, without sending any input."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

from app.loop.tool import ToolError
from app.screens.desktop import applications
from app.screens.desktop.cell_range import CellGrid
from app.screens.desktop.input_monitor import is_stop_key
from app.screens.desktop.sheet import read_range
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.snapshot_builder import SnapshotBuilder, find_node_at
from app.screens.desktop.system import UserInput, Window, WindowSystem, find_window_at
from app.screens.desktop.tree import AccessibilityNode
from app.screens.desktop.window_reader import WindowReader, WindowState
from app.screens.geometry import contains_point, get_centre
from app.screens.keys import Chord
from app.screens.snapshot import Point

TYPING_BURST_SECONDS = 0.25  # characters this close together are meant for one window


@dataclass(frozen=True)
class ObservedInput:
    event: UserInput
    time: float  # of time.monotonic
    window: Window | None = None  # under the pointer or with the keyboard focus; None if unknown
    is_grabbed: bool = False  # a screen locker or a launcher may have received the key instead


@dataclass(frozen=True)
class Observation:
    """One read of the front window. Its window list is from `start_time`."""

    state: WindowState
    snapshot: DesktopSnapshot
    start_time: float
    end_time: float


@dataclass
class DesktopObserver:
    executor: Executor
    system: WindowSystem
    window_reader: WindowReader
    stop_key: Chord
    stop_all: Callable[[], object]  # called on the listener thread
    inputs: deque[ObservedInput] = field(default_factory=deque)  # appended to by the listener thread
    pointer_position: Point | None = None
    _is_stopped: bool = False
    _last_input: ObservedInput | None = None
    _snapshot_builder: SnapshotBuilder = field(
        default_factory=lambda: SnapshotBuilder(vision=False, accessibility_hint="")
    )

    def handle_input(self, event: UserInput) -> None:
        """Queue `event`, unless it is a bare modifier key or goes to one of Deskhand's own windows."""
        now = time.monotonic()
        if self._is_stopped:
            return
        if is_stop_key(event, self.stop_key):
            self.stop_queueing()
            self.stop_all()
        elif event.kind == "move":
            self.pointer_position = event.point
        elif event.kind == "release":
            self.inputs.append(ObservedInput(event, now))
        elif not event.chord or event.chord.key or event.text:
            # Listing the windows for each character could fall behind the user, and see a later window.
            last = self._last_input
            if event.text and last and last.event.text and now - last.time < TYPING_BURST_SECONDS:
                observed = replace(last, event=event, time=now)
            else:
                observed = self._locate_input(event, now)
            self._last_input = replace(observed, time=time.monotonic())
            if not (observed.window and observed.window.is_own):
                self.inputs.append(observed)

    def stop_queueing(self) -> None:
        self._is_stopped = True

    async def read_observation(self, *, has_input: bool) -> Observation:
        """With `has_input`, first wait until the program has processed it."""

        def read_window() -> Observation:
            if has_input and (window := self.window_reader.read_window_list().front_window):
                self.window_reader.wait_until_idle(window)
            start_time, state = time.monotonic(), self.window_reader.read_current_state()
            snapshot = self._snapshot_builder.build_snapshot(state, complete=False)
            return Observation(state, snapshot, start_time, time.monotonic())

        return await self._run_blocking(read_window)

    async def has_layout_changed(self, observation: Observation) -> bool:
        return (
            await self._run_blocking(self.window_reader.read_window_list)
        ).layout != observation.state.layout

    async def read_used_range(self, observation: Observation) -> CellGrid:
        """Return the cells of the sheet in `observation`. Empty without native queries."""

        def read_grid() -> CellGrid:
            if (native_queries := self.system.native_queries) and (
                table := observation.state.tree.sheet_node
            ):
                with contextlib.suppress(ToolError):  # the window has closed
                    return read_range(native_queries.open_sheet(table), None, lambda: None)
            return CellGrid(0, 0, ())

        return await self._run_blocking(read_grid)

    async def find_node(self, observation: Observation, point: Point) -> AccessibilityNode | None:
        """Return the control at `point`, which may be a cell that the snapshot omits."""
        state, native_queries = observation.state, self.system.native_queries
        node = find_node_at(state, point)
        if native_queries and node and node is state.tree.sheet_node:
            return await self._run_blocking(partial(native_queries.find_cell_at, node, point))
        return node if node and node.role != "text" else None

    async def find_application_name(self, window: Window) -> str | None:
        """Return the name by which open_app starts the program of `window`, if it is installed."""
        programs = applications.list_instances(
            window.program, await self._run_blocking(self.system.list_applications)
        )
        # The programs of an office suite share a process, and the title names the one in use.
        programs.sort(key=lambda program: (not window.title.endswith(program.name), len(program.command)))
        return programs[0].name if programs else None

    def _locate_input(self, event: UserInput, time: float) -> ObservedInput:
        windows = self.system.list_windows()
        if event.kind != "key":
            return ObservedInput(event, time, find_window_at(windows, event.point))
        active_id = self.system.get_active_window_id()
        active = next((window for window in windows if window.id == active_id), None)
        # A screen locker or a launcher grabs the keyboard without becoming the active window.
        is_covered = active and any(
            window.kind == "popup"
            and window.pid != active.pid
            and contains_point(window.box, get_centre(active.box))
            for window in windows
        )
        return (
            ObservedInput(event, time, is_grabbed=True) if is_covered else ObservedInput(event, time, active)
        )

    async def _run_blocking[T](self, operation: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.executor, operation)
