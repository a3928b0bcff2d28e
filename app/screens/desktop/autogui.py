"""Pointer and named-key input through pyautogui. Each back end overrides what fails on its platform."""

import contextlib
import sys
from collections import deque
from collections.abc import Callable, Iterator

from app.screens.desktop.system import MouseButton
from app.screens.snapshot import Point

# Block pyautogui's import of mouseinfo, which exits the process if Tk is missing.
sys.modules.setdefault("mouseinfo", None)  # type: ignore[arg-type]

import pyautogui  # noqa: E402

pyautogui.PAUSE = 0
# The caller checks the corners before each event. FAILSAFE would also block the release of a held key.
pyautogui.FAILSAFE = False

_KEY_NAMES = {"Control": "ctrl", "Meta": "winleft"}


class AutoGuiDevices:
    command_modifier = "Control"

    def __init__(self) -> None:
        self.sent_points: deque[Point] = deque(maxlen=64)

    def is_in_corner(self, point: Point | None = None) -> bool:
        return (point or self.get_pointer_position()) in pyautogui.FAILSAFE_POINTS

    def get_pointer_position(self) -> Point:
        x, y = pyautogui.position()
        return x, y

    def move_pointer(self, point: Point, *, dragging: bool = False) -> None:
        self.sent_points.append(point)
        pyautogui.moveTo(*point)

    def send_button(self, button: MouseButton, *, down: bool, count: int = 1) -> None:
        physical_button = {"left": "right", "right": "left"}[button] if self._is_left_handed() else button
        (pyautogui.mouseDown if down else pyautogui.mouseUp)(button=physical_button)

    def send_wheel(self, right: int, down: int) -> None:
        if down:
            pyautogui.scroll(-down)
        if right:
            pyautogui.hscroll(right)

    def send_key(self, key: str, *, down: bool) -> None:
        (pyautogui.keyDown if down else pyautogui.keyUp)(self._translate_key_name(key))

    @contextlib.contextmanager
    def prepare_keyboard(
        self, wait_for_program: Callable[[], object], is_input_allowed: Callable[[], bool]
    ) -> Iterator[None]:
        yield

    def _is_left_handed(self) -> bool:
        return False

    @staticmethod
    def _translate_key_name(key: str) -> str:
        return _KEY_NAMES.get(key) or key.lower().removeprefix("arrow")
