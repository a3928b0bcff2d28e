"""The interfaces that each platform's back end implements. Every method is blocking."""

import contextlib
import os
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import psutil

from app.screens.desktop.applications import Application
from app.screens.desktop.tree import NativeQueries
from app.screens.geometry import contains_point
from app.screens.keys import Chord
from app.screens.snapshot import Box, Point

MouseButton = Literal["left", "right"]


@dataclass(frozen=True)
class Window:
    """A top-level window. `box` is in pointer units: pixels, or points on macOS."""

    id: Hashable
    pid: int
    program: str
    title: str
    box: Box
    kind: Literal["normal", "dialog", "popup", "panel"] = "normal"
    is_hidden: bool = False  # minimised, or on another workspace
    owner_id: Hashable = None  # of a dialog

    @property
    def is_own(self) -> bool:
        return self.pid == os.getpid()


def find_window_at(windows: Sequence[Window], point: Point) -> Window | None:
    """Return the topmost visible one of `windows`, which are in stacking order, that contains `point`."""
    return next(
        (window for window in windows if not window.is_hidden and contains_point(window.box, point)), None
    )


@dataclass(frozen=True)
class UserInput:
    """An input event from the user. Back ends filter out the events that Deskhand sent."""

    kind: Literal["move", "button", "release", "key"]  # "button" is a press or a wheel step
    point: Point = (0, 0)
    chord: Chord | None = None
    button: Literal["left", "right", "up", "down", "other"] = "other"  # "up" and "down" are the wheel
    modifiers: tuple[str, ...] = ()  # held during a button event
    text: str = field(default="", repr=False)  # what the key types; empty for a shortcut


class WindowSystem(Protocol):
    """Lists and activates windows, and launches applications."""

    accessibility_hint: str  # tells the user how to make a program expose its controls

    @property
    def native_queries(self) -> NativeQueries | None: ...

    def list_windows(self) -> list[Window]:
        """Return the windows in stacking order, topmost first."""

    def get_active_window_id(self) -> Hashable:
        """Return the id of the window with keyboard focus. Must be fast: it is called before every key."""

    def activate_window(self, window: Window) -> None: ...

    def wait_for_response(self, window: Window, timeout_seconds: float) -> bool:
        """Wait until the program has read its pending input. Return False after `timeout_seconds`."""

    def is_process_busy(self, pid: int) -> bool: ...

    def list_applications(self) -> Sequence[Application]: ...

    def launch_application(self, program: Application) -> None:
        """Start `program` detached, so that it keeps running after Deskhand exits."""

    def find_file_handler(self, path: Path) -> Application:
        """Return the default program for `path`. Raise ToolError if there is none, or if it runs the file."""

    def launch_with_file(self, program: Application, path: Path) -> None:
        """Like `launch_application`, with the absolute `path` as the document to open."""

    def show_recording_indicator(self, label: str) -> AbstractContextManager[None]:
        """Mark the screen as being recorded, where that is possible without the tray app's HUD."""

    def close_connection(self) -> None: ...


class CpuMeter:
    """Samples CPU time over one clock tick, on systems that do not report whether a process is running."""

    TICK_SECONDS = 0.016

    def is_process_busy(self, pid: int) -> bool:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            initial_cpu_seconds = sum(process.cpu_times()[:2])
            time.sleep(self.TICK_SECONDS)
            return bool(sum(process.cpu_times()[:2]) - initial_cpu_seconds > self.TICK_SECONDS / 2)
        return False


class InputDevices(Protocol):
    """Sends pointer and keyboard events. Key names are those of `Chord`."""

    command_modifier: str  # the modifier of shortcuts such as select-all

    def is_in_corner(self, point: Point | None = None) -> bool:
        """Return True if `point` (default: the pointer) is one of pyautogui's fail-safe points."""

    def get_pointer_position(self) -> Point: ...

    def move_pointer(self, point: Point, *, dragging: bool = False) -> None: ...

    def send_button(self, button: MouseButton, *, down: bool, count: int = 1) -> None: ...

    def send_wheel(self, right: int, down: int) -> None: ...

    def send_key(self, key: str, *, down: bool) -> None: ...

    def send_character(self, character: str) -> None:
        """Type `character` in any keyboard layout, without using the clipboard."""

    def prepare_keyboard(
        self, wait_for_program: Callable[[], object], is_input_allowed: Callable[[], bool]
    ) -> AbstractContextManager[None]:
        """Enclose `send_key` and `send_character`. `wait_for_program` blocks until the keys are read."""

    def listen_for_input(
        self, on_input: Callable[[UserInput], None], *, with_text: bool = False
    ) -> AbstractContextManager[None]:
        """Call `on_input` on a listener thread for each event from the user.

        `UserInput.text` is set only with `with_text`.
        """
