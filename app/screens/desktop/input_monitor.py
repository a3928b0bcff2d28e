"""Stops a task on the stop key or a screen corner, and pauses it when the user uses the mouse or keyboard."""

import asyncio
import math
import threading
import time
from collections.abc import Callable

from app.loop.context import TaskContext
from app.loop.tool import ToolError
from app.screens.desktop.system import InputDevices, UserInput, WindowSystem
from app.screens.geometry import contains_point
from app.screens.keys import Chord
from app.screens.snapshot import Point

GRACE_SECONDS = 1.5  # user input is ignored for this long after Send, Approve or Resume
MOVE_THRESHOLD_PIXELS = 40
POINTER_IDLE_SECONDS = 1.0
TAKEOVER_MESSAGE = "Paused, because you used the mouse or keyboard. Resume when you are ready."
CORNER_MESSAGE = "Stopped, because the pointer is in a corner of the screen. Move it away, and ask again."


class InputInterruptedError(ToolError):
    """No more input may be sent for this action."""


def is_stop_key(event: UserInput, stop_key: Chord) -> bool:
    """Allow extra modifiers: the agent may be holding one down."""
    chord = event.chord
    return bool(chord and chord.key == stop_key.key and set(stop_key.modifiers) <= set(chord.modifiers))


class UserInputMonitor:
    """Decides whether a task may send input, without waiting for the event loop, which may be busy.

    `handle_input` runs on the listener thread, and `require_input_allowed` on the driver thread.
    """

    def __init__(
        self,
        context: TaskContext,
        system: WindowSystem,
        devices: InputDevices | None,
        stop_key: Chord,
        stop_all: Callable[[], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.action_cancelled = threading.Event()  # set when no caller awaits the current action
        self._context = context
        self._system = system
        self._devices = devices
        self._stop_key = stop_key
        self._stop_all = stop_all
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._is_pause_pending = self._has_left_corners = False
        self._grace_deadline = clock() + GRACE_SECONDS
        self._takeover_time = self._own_window_key_time = self._last_move_time = -math.inf
        self._rest_point: Point = (0, 0)
        self.pointer_position: Point | None = None  # last observed or set position

    @property
    def is_input_allowed(self) -> bool:
        is_paused = self._is_pause_pending or self._context.task.status == "paused"
        return not (is_paused or self._context.stop_event.is_set() or self.action_cancelled.is_set())

    @property
    def is_user_typing(self) -> bool:
        """True if the user is typing in Deskhand's own window, which must then keep the focus."""
        return self._clock() - self._own_window_key_time < GRACE_SECONDS

    def require_input_allowed(self) -> None:
        """Raise InputInterruptedError if input is not allowed. Called before every input event."""
        if self._devices and self.is_input_allowed:
            if not self._devices.is_in_corner():
                self._has_left_corners = True
            else:
                if not self._has_left_corners:  # it started in the corner, so report why the task ended
                    self._loop.call_soon_threadsafe(self._context.fail_task, CORNER_MESSAGE)
                self._stop_tasks()
        if not self.is_input_allowed:
            raise InputInterruptedError("The user interrupted this action, so it may be partly done.")

    async def extend_grace_period(self) -> None:
        """Restart the grace period continuously while the task's status is not "running"."""
        while True:
            if self._context.task.status != "running":
                self._grace_deadline, self._has_left_corners = self._clock() + GRACE_SECONDS, False
            await asyncio.sleep(0.05)

    def handle_input(self, event: UserInput) -> None:
        now, is_running = self._clock(), self._context.task.status == "running"
        if event.kind == "release":  # also reported for the agent's own clicks
            return None
        if is_stop_key(event, self._stop_key):
            return self._stop_tasks()
        if event.kind == "move":
            # A move towards a corner pauses the task first, so corners stay armed for GRACE_SECONDS.
            is_corner_armed = is_running or now - self._takeover_time < GRACE_SECONDS
            if is_corner_armed and self._devices and self._devices.is_in_corner(event.point):
                return self._stop_tasks()
            if not self._track_movement(event.point, now):
                return None
        if not is_running or self._is_pause_pending:
            return None
        if self._is_on_own_window(event):
            if event.kind == "key":
                self._own_window_key_time = now
        elif now >= self._grace_deadline:
            self._is_pause_pending, self._takeover_time = True, now
            self._loop.call_soon_threadsafe(self._pause_task)
        return None

    def _track_movement(self, point: Point, now: float) -> bool:
        if now - self._last_move_time > POINTER_IDLE_SECONDS:
            self._rest_point = self.pointer_position or point
        self._last_move_time, self.pointer_position = now, point
        if exceeds_threshold := math.dist(self._rest_point, point) > MOVE_THRESHOLD_PIXELS:
            self._rest_point = point
        return exceeds_threshold

    def set_pointer_position(self, point: Point) -> None:
        """Record that the agent moved the pointer to `point`."""
        self.pointer_position = self._rest_point = point

    def _is_on_own_window(self, event: UserInput) -> bool:
        windows = [window for window in self._system.list_windows() if not window.is_hidden]
        if event.kind == "key":
            active_id = self._system.get_active_window_id()
            return any(window.is_own for window in windows if window.id == active_id)
        return next((window.is_own for window in windows if contains_point(window.box, event.point)), False)

    def _stop_tasks(self) -> None:
        if not self._context.stop_event.is_set():
            self._loop.call_soon_threadsafe(self._stop_all)
            self._context.stop_event.set()

    def _pause_task(self) -> None:
        if not self._context.task.ended:
            self._context.pause_task(TAKEOVER_MESSAGE)
        self._is_pause_pending = False
