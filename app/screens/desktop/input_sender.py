"""Sends gestures event by event, checking before each that input is allowed and reaches the target window."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from app.loop.tool import ToolError
from app.screens.desktop.input_monitor import UserInputMonitor
from app.screens.desktop.system import InputDevices, MouseButton, Window, WindowSystem, find_window_at
from app.screens.keys import Chord
from app.screens.snapshot import Point

DRAG_STEPS = 12
DRAG_STEP_SECONDS = 0.012  # programs sample a drag per frame, and treat a single jump as a click
MAX_QUEUED_CHARACTERS = 40  # in the program's event queue; these can still appear after a stop
RESPONSE_TIMEOUT_SECONDS = 10
HUD_MOVE_TIMEOUT_SECONDS = 2
DOUBLE_CLICK_SECONDS = 0.5
DOUBLE_CLICK_PIXELS = 8


class InputSender:
    def __init__(
        self,
        system: WindowSystem,
        devices: InputDevices,
        input_monitor: UserInputMonitor,
        request_hud_move: Callable[[], None],
    ) -> None:
        self.command_modifier = devices.command_modifier
        self._system = system
        self._devices = devices
        self._input_monitor = input_monitor
        self._request_hud_move = request_hud_move
        self._last_click: tuple[Point, float] = (0, 0), -math.inf

    def hover_point(self, window: Window, point: Point) -> None:
        self._require_unobscured(window, point)
        self._move_pointer(point)

    def click_point(
        self,
        window: Window,
        point: Point,
        button: MouseButton = "left",
        click_count: int = 1,
        modifiers: Sequence[str] = (),
    ) -> None:
        self.hover_point(window, point)
        with contextlib.ExitStack() as held_keys:
            for key in modifiers:
                held_keys.enter_context(self._hold_down(partial(self._devices.send_key, key)))
            for count in range(1, click_count + 1):
                with self._hold_down(partial(self._devices.send_button, button, count=count), point):
                    pass
            if modifiers:  # a window manager delays the click, which must arrive before the keys' release
                self._system.wait_for_response(window, RESPONSE_TIMEOUT_SECONDS)
        self._last_click = point, time.monotonic()

    def click_and_wait(self, window: Window, point: Point) -> None:
        """Click `point` once, and wait until the program has processed the click.

        A window manager delays clicks but not keys. A late click, or one that forms a double click with the
        previous one, changes the selection that the keys replace.
        """
        last_point, last_click_time = self._last_click
        while (
            math.dist(last_point, point) < DOUBLE_CLICK_PIXELS
            and time.monotonic() < last_click_time + DOUBLE_CLICK_SECONDS
        ):
            self._input_monitor.require_input_allowed()
            time.sleep(0.01)
        self.click_point(window, point)
        if not self._system.wait_for_response(window, RESPONSE_TIMEOUT_SECONDS):
            raise ToolError(f"{window.program} stopped responding, so nothing was typed.")

    def drag_pointer(self, window: Window, start: Point, end: Point) -> None:
        self._require_unobscured(window, end)
        self.hover_point(window, start)
        with self._hold_down(partial(self._devices.send_button, "left"), start):
            for step in range(1, DRAG_STEPS + 1):
                x, y = (round(a + (b - a) * step / DRAG_STEPS) for a, b in zip(start, end, strict=True))
                self._move_pointer((x, y), dragging=True)
                time.sleep(DRAG_STEP_SECONDS)

    def scroll_wheel(self, window: Window, point: Point, right: int, down: int, notches: int) -> None:
        self.hover_point(window, point)
        for _ in range(notches):
            self._input_monitor.require_input_allowed()
            self._devices.send_wheel(right, down)

    @contextlib.contextmanager
    def prepare_keyboard(self, window: Window) -> Iterator[None]:
        """Context manager that must enclose calls of `press_chord` and `write_text`."""
        wait_for_program = partial(self._system.wait_for_response, window, RESPONSE_TIMEOUT_SECONDS)
        with self._devices.prepare_keyboard(wait_for_program, lambda: self._input_monitor.is_input_allowed):
            yield

    def press_chord(self, window: Window, chord: Chord) -> None:
        if len(chord.key) == 1 and not chord.modifiers:
            return self.write_text(window, chord.key)
        self._require_focus(window)
        with contextlib.ExitStack() as held_keys:
            for key in (*chord.modifiers, chord.key):
                held_keys.enter_context(self._hold_down(partial(self._devices.send_key, key)))
        return None

    def write_text(self, window: Window, text: str) -> None:
        for count, character in enumerate(text, 1):
            self._require_focus(window)
            self._input_monitor.require_input_allowed()
            self._devices.send_character(character)
            if count % MAX_QUEUED_CHARACTERS == 0 and not self._system.wait_for_response(
                window, RESPONSE_TIMEOUT_SECONDS
            ):
                raise ToolError(f"{window.program} stopped responding, so only part of the text was typed.")

    @contextlib.contextmanager
    def _hold_down(
        self, send_event: Callable[..., None], expected_point: Point | None = None
    ) -> Iterator[None]:
        """Hold a key or button down. Its release is the only event that is still sent after a stop."""
        self._input_monitor.require_input_allowed()
        if (
            expected_point
            and max(
                abs(a - b) for a, b in zip(expected_point, self._devices.get_pointer_position(), strict=True)
            )
            > 2
        ):
            raise ToolError("Not done: the pointer was moved away.")
        send_event(down=True)
        try:
            yield
        finally:
            send_event(down=False)

    def _move_pointer(self, point: Point, *, dragging: bool = False) -> None:
        point = round(point[0]), round(point[1])
        if self._devices.is_in_corner(point):
            raise ToolError("The very corner of the screen stops the task. Aim a little further in.")
        self._input_monitor.require_input_allowed()
        self._input_monitor.set_pointer_position(point)
        self._devices.move_pointer(point, dragging=dragging)

    def _require_focus(self, window: Window) -> None:
        if self._system.get_active_window_id() != window.id:
            raise ToolError("Another window took the focus, so the keys were not all sent.")

    def _require_unobscured(self, window: Window, point: Point) -> None:
        def find_top_window() -> Window | None:
            return find_window_at(self._system.list_windows(), point)

        if (top_window := find_top_window()) and top_window.is_own:
            self._request_hud_move()
            deadline = time.monotonic() + HUD_MOVE_TIMEOUT_SECONDS
            while (top_window := find_top_window()) and top_window.is_own and time.monotonic() < deadline:
                self._input_monitor.require_input_allowed()
                time.sleep(0.01)
        if top_window and top_window.is_own:
            raise ToolError("Not done: Deskhand's own window is in the way, and it cannot be used.")
        if (
            top_window
            and top_window.id != window.id
            and (top_window.kind, top_window.pid) != ("popup", window.pid)
        ):
            raise ToolError(f"Not done: a window of {top_window.program} lies over that place.")
