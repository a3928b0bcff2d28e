"""The Windows back end. Coordinates are physical pixels on every monitor."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Callable, Hashable, Iterator
from ctypes import wintypes
from pathlib import Path
from typing import Any, Literal

import psutil

from app.loop.tool import ToolError
from app.screens.desktop import accessibility
from app.screens.desktop.applications import Application, is_instance_of
from app.screens.desktop.system import CpuMeter, UserInput, Window
from app.screens.keys import Chord

assert sys.platform == "win32"

_user32, _dwm, _shlwapi = map(ctypes.WinDLL, ("user32", "dwmapi", "shlwapi"))
# Must precede the import of pyautogui, which locks in a DPI mode that scales a second monitor's coordinates.
_user32.SetProcessDpiAwarenessContext(wintypes.HANDLE(-4))  # per monitor, version 2
_user32.GetForegroundWindow.restype = _user32.GetWindow.restype = wintypes.HWND

from pynput import keyboard, mouse  # noqa: E402

from app.screens.desktop.autogui import AutoGuiDevices  # noqa: E402

_ENUM_WINDOWS_CALLBACK = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.HWND, wintypes.LPARAM)
_FRAME_BOUNDS, _CLOAKED = 9, 14  # DWMWINDOWATTRIBUTE
_STYLE, _EXTENDED_STYLE = -16, -20
_CAPTION, _POPUP, _CLICK_THROUGH = 0xC00000, 0x80000000, 0x20
_OWNER = 4  # GW_OWNER
_RESTORE, _SWAPPED_BUTTONS, _WHEEL_NOTCH = 9, 23, 120
_ASSOCIATED_EXECUTABLE, _ASSOCIATED_NAME, _IGNORE_UNKNOWN = 2, 4, 0x400  # ASSOCSTR and ASSOCF
_IGNORED_CLASSES = {"Progman", "WorkerW", "tooltips_class32", "SysShadow"}
_PANEL_CLASSES = {"Shell_TrayWnd", "Shell_SecondaryTrayWnd", "NotifyIconOverflowWindow"}
_MODIFIERS = {"Control": (0x11,), "Alt": (0x12,), "Shift": (0x10,), "Meta": (0x5B, 0x5C)}
_KEY_NAMES = {
    0x08: "Backspace",
    0x09: "Tab",
    0x0D: "Enter",
    0x1B: "Escape",
    0x2D: "Insert",
    0x2E: "Delete",
    **dict(enumerate(("Space", "PageUp", "PageDown", "End", "Home"), 0x20)),
    **dict(enumerate(("ArrowLeft", "ArrowUp", "ArrowRight", "ArrowDown"), 0x25)),
    **dict(enumerate("0123456789", 0x30)),
    **{0x6F + window_id: f"F{window_id}" for window_id in range(1, 13)},
    **{code: chr(code).lower() for code in range(ord("A"), ord("Z") + 1)},
}
_START_APPS_SCRIPT = "[Console]::OutputEncoding = [Text.Encoding]::UTF8; ConvertTo-Json @(Get-StartApps)"


class WindowsSystem(CpuMeter):
    accessibility_hint = "A program that runs as administrator can be neither read nor used."
    native_queries = None

    def list_windows(self) -> list[Window]:
        handles: list[int] = []

        def collect_handle(handle: int, _: int) -> bool:
            handles.append(handle)
            return True

        _user32.EnumWindows(_ENUM_WINDOWS_CALLBACK(collect_handle), 0)  # topmost first
        return [window for handle in handles if (window := _build_window(handle))]

    def get_active_window_id(self) -> Hashable:
        return int(_user32.GetForegroundWindow() or 0)

    def activate_window(self, window: Window) -> None:
        handle = _to_hwnd(window.id)
        if _user32.IsIconic(handle):
            _user32.ShowWindow(handle, _RESTORE)
        if not _user32.SetForegroundWindow(handle):  # fails unless this process sent the last input
            accessibility.activate_window(window, self.list_windows())

    def wait_for_response(self, window: Window, timeout_seconds: float) -> bool:
        handle, result = _to_hwnd(window.id), ctypes.c_size_t()
        has_replied = _user32.SendMessageTimeoutW(
            handle, 0, None, None, 0, int(timeout_seconds * 1000), ctypes.byref(result)
        )
        return bool(has_replied) or not _user32.IsHungAppWindow(handle)

    def list_applications(self) -> list[Application]:
        try:
            process = subprocess.run(
                ["powershell", "-NoProfile", "-NonInteractive", "-Command", _START_APPS_SCRIPT],
                capture_output=True,
                creationflags=subprocess.CREATE_NO_WINDOW,
                timeout=30,
                check=True,
            )
            apps = json.loads(process.stdout.decode("utf-8-sig"))
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise ToolError(f"The Start menu could not be read: {error}") from error
        # Names are localized but ids are not: Microsoft.WindowsCalculator_8wekyb3d8bbwe!App.
        return [
            Application(app["Name"], (app["AppID"],), (_parse_app_name(app["AppID"]),))
            for app in apps
            if app["Name"]
        ]

    def launch_application(self, program: Application) -> None:
        try:
            os.startfile(f"shell:AppsFolder\\{program.command[0]}")
        except OSError as error:
            raise ToolError(f"{program.name} could not be started: {error}") from error

    def find_file_handler(self, path: Path) -> Application:
        if path.is_dir():
            return Application("explorer", ())
        if _shlwapi.AssocIsDangerous(path.suffix):
            raise ToolError(f"Windows treats {path.suffix} files as programs, and open_file never runs one.")
        executable = ctypes.create_unicode_buffer(1024)
        length = wintypes.DWORD(len(executable))
        # A packaged app has a name, but no executable.
        for query in (_ASSOCIATED_EXECUTABLE, _ASSOCIATED_NAME):
            length.value = len(executable)
            if not _shlwapi.AssocQueryStringW(
                _IGNORE_UNKNOWN, query, path.suffix, None, executable, ctypes.byref(length)
            ):
                return Application(Path(executable.value).stem, ())
        raise ToolError(f"No installed program opens {path.name}.")

    def launch_with_file(self, program: Application, path: Path) -> None:
        """A Start menu entry takes no arguments, so the file's default program always opens it."""
        default_program = self.find_file_handler(path)
        if program.command and not is_instance_of(default_program.name, program):
            raise ToolError(
                f"{path.name} opens in {default_program.name}. Use the Open dialog of {program.name}."
            )
        try:
            os.startfile(path, "explore" if path.is_dir() else "open")
        except OSError as error:
            raise ToolError(f"{path.name} could not be opened: {error}") from error

    def show_recording_indicator(self, label: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def close_connection(self) -> None:
        pass


def _parse_app_name(app_id: str) -> str:
    last_segment = app_id.rsplit("\\", 1)[-1].split("_")[0].removesuffix(".exe")
    return last_segment.rsplit(".", 1)[-1].removeprefix("Windows")


def _to_hwnd(window_id: Any) -> wintypes.HWND:
    return wintypes.HWND(window_id)


def _build_window(window_id: int) -> Window | None:
    handle, cloaked, rect, pid = _to_hwnd(window_id), wintypes.DWORD(), wintypes.RECT(), wintypes.DWORD()
    if (
        not _user32.IsWindowVisible(handle)
        or _user32.GetWindowLongW(handle, _EXTENDED_STYLE) & _CLICK_THROUGH
    ):
        return None
    _dwm.DwmGetWindowAttribute(handle, _CLOAKED, ctypes.byref(cloaked), ctypes.sizeof(cloaked))
    if _dwm.DwmGetWindowAttribute(handle, _FRAME_BOUNDS, ctypes.byref(rect), ctypes.sizeof(rect)):
        _user32.GetWindowRect(handle, ctypes.byref(rect))
    class_name, title = ctypes.create_unicode_buffer(256), ctypes.create_unicode_buffer(512)
    _user32.GetClassNameW(handle, class_name, len(class_name))
    if (
        cloaked.value
        or class_name.value in _IGNORED_CLASSES
        or min(rect.right - rect.left, rect.bottom - rect.top) < 3
    ):
        return None
    _user32.InternalGetWindowText(handle, title, len(title))  # sends no message, so it cannot hang
    _user32.GetWindowThreadProcessId(handle, ctypes.byref(pid))
    program = "a program"
    with contextlib.suppress(psutil.Error):
        program = psutil.Process(pid.value).name().lower().removesuffix(".exe")
    if (program, class_name.value) == ("explorer", "#32770"):
        program = "Run"  # Explorer's other dialogs have the same class, and titles are localized
    elif program == "applicationframehost":
        program = title.value.rsplit(" - ", 1)[-1]
    fields = (window_id, pid.value, program, title.value, (rect.left, rect.top, rect.right, rect.bottom))
    style = _user32.GetWindowLongW(handle, _STYLE)
    if class_name.value in _PANEL_CLASSES:
        return Window(*fields, "panel")
    has_frame = style & _CAPTION == _CAPTION or window_id == _user32.GetForegroundWindow()
    if style & _POPUP and not has_frame:
        # Deskhand's frameless window is the HUD, unless its Qt class name contains "Popup".
        return Window(
            *fields, "panel" if pid.value == os.getpid() and "Popup" not in class_name.value else "popup"
        )
    # A modal dialog of any window class disables its owner.
    owner = _user32.GetWindow(handle, _OWNER)
    is_dialog = class_name.value == "#32770" or (owner and not _user32.IsWindowEnabled(_to_hwnd(owner)))
    return Window(*fields, "dialog" if is_dialog else "normal", bool(_user32.IsIconic(handle)), owner)


def _list_held_modifiers() -> tuple[str, ...]:
    return tuple(
        name
        for name, codes in _MODIFIERS.items()
        if any(_user32.GetAsyncKeyState(code) & 0x8000 for code in codes)
    )


class WindowsDevices(AutoGuiDevices):
    def send_wheel(self, right: int, down: int) -> None:
        if right:  # pyautogui would scroll vertically
            mouse.Controller().scroll(right, 0)
        super().send_wheel(0, down * _WHEEL_NOTCH)

    def send_key(self, key: str, *, down: bool) -> None:
        # pyautogui cannot map letters on a Cyrillic layout, and sends numeric keypad codes for arrows.
        if key in _MODIFIERS or (len(key) == 1 and not key.isalnum()):
            super().send_key(key, down=down)
        else:
            accessibility.send_key(key, down=down)

    def send_character(self, character: str) -> None:
        accessibility.send_text(character)

    @contextlib.contextmanager
    def listen_for_input(
        self, on_input: Callable[[UserInput], None], *, with_text: bool = False
    ) -> Iterator[None]:
        def handle_move(x: int, y: int, injected: bool) -> None:
            # A move by SetCursorPos, which pyautogui uses, may arrive without the `injected` flag.
            if not injected and (x, y) not in self.sent_points:
                on_input(UserInput("move", (x, y)))

        def handle_click(x: int, y: int, button: Any, is_pressed: bool, injected: bool) -> None:
            if not injected:
                name = button.name if button.name in ("left", "right") else "other"
                kind: Literal["button", "release"] = "button" if is_pressed else "release"
                on_input(UserInput(kind, (x, y), button=name, modifiers=_list_held_modifiers()))

        def handle_scroll(x: int, y: int, _: int, up: int, injected: bool) -> None:
            if not injected:
                on_input(UserInput("button", (x, y), button="up" if up > 0 else "down" if up else "other"))

        def handle_key_press(key: Any, injected: bool) -> None:
            if not injected:
                modifiers, code = _list_held_modifiers(), getattr(getattr(key, "value", key), "vk", 0)
                # AltGr is reported as Control and Alt.
                is_shortcut = "Meta" in modifiers or ("Control" in modifiers) != ("Alt" in modifiers)
                text = " " if key == keyboard.Key.space else getattr(key, "char", None) or ""
                text = text if with_text and text.isprintable() and not is_shortcut else ""
                on_input(UserInput("key", chord=Chord(modifiers, _KEY_NAMES.get(code, "")), text=text))

        with (
            mouse.Listener(on_move=handle_move, on_click=handle_click, on_scroll=handle_scroll),
            keyboard.Listener(on_press=handle_key_press),
        ):
            yield

    def _is_left_handed(self) -> bool:
        return bool(_user32.GetSystemMetrics(_SWAPPED_BUTTONS))
