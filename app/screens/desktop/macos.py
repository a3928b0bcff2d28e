"""The macOS back end. Coordinates are in points; a Retina display has 2x2 pixels per point."""

import contextlib
import os
import string
import subprocess
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import AppKit  # type: ignore[import-not-found, import-untyped, unused-ignore]
import Quartz

from app.loop.tool import ToolError
from app.screens.desktop import accessibility
from app.screens.desktop.applications import Application
from app.screens.desktop.autogui import AutoGuiDevices
from app.screens.desktop.macos_keys import NAMED_KEY_CODES, get_key_code
from app.screens.desktop.macos_windows import build_window
from app.screens.desktop.system import CpuMeter, MouseButton, UserInput, Window
from app.screens.keys import Chord
from app.screens.snapshot import Point

_APPLICATION_DIRECTORIES = ("/Applications", "/System/Applications", "~/Applications")
_FINDER = Path("/System/Library/CoreServices/Finder.app")
_MODIFIER_FLAGS = {"Shift": 1 << 17, "Control": 1 << 18, "Alt": 1 << 19, "Meta": 1 << 20}


class MacSystem(CpuMeter):
    accessibility_hint = ""
    native_queries = None

    def list_windows(self) -> list[Window]:
        options = Quartz.kCGWindowListOptionOnScreenOnly | Quartz.kCGWindowListExcludeDesktopElements
        window_infos = (
            Quartz.CGWindowListCopyWindowInfo(options, Quartz.kCGNullWindowID) or ()
        )  # front to back
        return [window for window_info in window_infos if (window := build_window(window_info))]

    def get_active_window_id(self) -> Hashable:
        pid = accessibility.get_foreground_pid()
        return next(
            (
                window.id
                for window in self.list_windows()
                if window.pid == pid and window.kind in ("normal", "dialog")
            ),
            None,
        )

    def activate_window(self, window: Window) -> None:
        accessibility.activate_window(window, self.list_windows())

    def wait_for_response(self, window: Window, timeout_seconds: float) -> bool:
        return True  # an AX call to an unresponsive program has its own timeout

    def list_applications(self) -> list[Application]:
        directories = [Path(directory).expanduser() for directory in _APPLICATION_DIRECTORIES]
        bundles = [
            app
            for directory in directories
            for pattern in ("*.app", "*/*.app")
            for app in directory.glob(pattern)
        ]
        return [Application(bundle.stem, (str(bundle),)) for bundle in (*bundles, _FINDER)]

    def find_file_handler(self, path: Path) -> Application:
        workspace = AppKit.NSWorkspace.sharedWorkspace()
        if not (url := workspace.URLForApplicationToOpenURL_(AppKit.NSURL.fileURLWithPath_(str(path)))):
            raise ToolError(f"No installed program opens {path.name}. Name one in `app`.")
        return Application(Path(url.path()).stem, (str(url.path()),))

    def launch_with_file(self, program: Application, path: Path) -> None:
        self.launch_application(replace(program, command=(*program.command, str(path))))

    def launch_application(self, program: Application) -> None:
        process = subprocess.run(
            ["/usr/bin/open", "-a", *program.command], capture_output=True, text=True, check=False
        )
        if process.returncode:
            raise ToolError(f"{program.name} could not be started: {process.stderr.strip()}")

    def show_recording_indicator(self, label: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def close_connection(self) -> None:
        pass


def _get_typed_text(event: Any) -> str:
    text = str(Quartz.CGEventKeyboardGetUnicodeString(event, 8, None, None)[1] or "")
    return text if text.isprintable() else ""  # arrow and function keys have private-use characters


class MacDevices(AutoGuiDevices):
    """Uses Quartz: pyautogui sends no click count or drag event, and its cmd+a is cmd+q on AZERTY."""

    command_modifier = "Meta"

    def __init__(self) -> None:
        super().__init__()
        self._modifier_flags = 0

    def move_pointer(self, point: Point, *, dragging: bool = False) -> None:
        if dragging:
            self._post_event(Quartz.CGEventCreateMouseEvent(None, Quartz.kCGEventLeftMouseDragged, point, 0))
        else:
            super().move_pointer(point)

    def send_button(self, button: MouseButton, *, down: bool, count: int = 1) -> None:
        event_type = getattr(Quartz, f"kCGEvent{button.title()}Mouse{'Down' if down else 'Up'}")
        event = Quartz.CGEventCreateMouseEvent(
            None, event_type, self.get_pointer_position(), int(button == "right")
        )
        Quartz.CGEventSetIntegerValueField(event, Quartz.kCGMouseEventClickState, count)
        self._post_event(event)

    def send_wheel(self, right: int, down: int) -> None:
        super().send_wheel(-right * 5, down * 5)  # the unit is lines, and positive x is left

    def send_key(self, key: str, *, down: bool) -> None:
        code = get_key_code(key)
        flag = _MODIFIER_FLAGS.get(key, 0)
        self._modifier_flags = self._modifier_flags | flag if down else self._modifier_flags & ~flag
        self._post_event(Quartz.CGEventCreateKeyboardEvent(None, code, down))

    def send_character(self, character: str) -> None:
        accessibility.send_text(character)

    @contextlib.contextmanager
    def listen_for_input(
        self, on_input: Callable[[UserInput], None], *, with_text: bool = False
    ) -> Iterator[None]:
        move_types = (Quartz.kCGEventMouseMoved, Quartz.kCGEventLeftMouseDragged)
        button_types: dict[int, tuple[Literal["button", "release"], Literal["left", "right", "other"]]] = {
            Quartz.kCGEventLeftMouseDown: ("button", "left"),
            Quartz.kCGEventLeftMouseUp: ("release", "left"),
            Quartz.kCGEventRightMouseDown: ("button", "right"),
            Quartz.kCGEventScrollWheel: ("button", "other"),
        }
        key_types = (Quartz.kCGEventKeyDown, Quartz.kCGEventFlagsChanged)
        key_names = {
            get_key_code(key): key for key in (*string.ascii_lowercase, *string.digits, *NAMED_KEY_CODES)
        }

        def handle_event(_: object, event_type: int, event: Any, __: object) -> Any:
            if event_type not in (
                *move_types,
                *button_types,
                *key_types,
            ):  # macOS disabled the event tap after a timeout
                Quartz.CGEventTapEnable(tap, True)
            elif Quartz.CGEventGetIntegerValueField(event, Quartz.kCGEventSourceUnixProcessID) != os.getpid():
                code = Quartz.CGEventGetIntegerValueField(event, Quartz.kCGKeyboardEventKeycode)
                modifiers = tuple(
                    name for name, flag in _MODIFIER_FLAGS.items() if Quartz.CGEventGetFlags(event) & flag
                )
                x, y = map(int, Quartz.CGEventGetLocation(event))
                if event_type in key_types:
                    is_typing = event_type == Quartz.kCGEventKeyDown and not {"Control", "Meta"} & {
                        *modifiers
                    }
                    text = _get_typed_text(event) if with_text and is_typing else ""
                    on_input(UserInput("key", chord=Chord(modifiers, key_names.get(code, "")), text=text))
                elif event_type == Quartz.kCGEventScrollWheel:
                    up = Quartz.CGEventGetIntegerValueField(event, Quartz.kCGScrollWheelEventDeltaAxis1)
                    on_input(
                        UserInput("button", (x, y), button="up" if up > 0 else "down" if up else "other")
                    )
                elif event_type in button_types:
                    kind, button = button_types[event_type]
                    on_input(UserInput(kind, (x, y), button=button, modifiers=modifiers))
                else:
                    on_input(UserInput("move", (x, y)))
            return event

        mask = sum(1 << event_type for event_type in (*move_types, *button_types, *key_types))
        tap = Quartz.CGEventTapCreate(
            Quartz.kCGSessionEventTap,
            Quartz.kCGHeadInsertEventTap,
            Quartz.kCGEventTapOptionListenOnly,
            mask,
            handle_event,
            None,
        )
        if tap is None:
            raise ToolError(
                "The stop key cannot be noticed. Switch Deskhand on in System Settings > Privacy & Security "
                "> Input Monitoring."
            )
        stop_event = threading.Event()

        def run_event_tap() -> None:
            source = Quartz.CFMachPortCreateRunLoopSource(None, tap, 0)
            Quartz.CFRunLoopAddSource(Quartz.CFRunLoopGetCurrent(), source, Quartz.kCFRunLoopDefaultMode)
            while not stop_event.is_set():
                Quartz.CFRunLoopRunInMode(Quartz.kCFRunLoopDefaultMode, 0.2, False)
            Quartz.CFMachPortInvalidate(tap)

        threading.Thread(target=run_event_tap, name="user-input", daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def _post_event(self, event: Any) -> None:
        Quartz.CGEventSetFlags(event, self._modifier_flags)
        Quartz.CGEventPost(Quartz.kCGHIDEventTap, event)
