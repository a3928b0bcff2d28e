"""Selects the platform's back end. Imports are lazy: pyautogui needs a display, and must load after Qt."""

import sys

from app.screens.desktop.system import InputDevices, WindowSystem
from app.system.display import is_wayland_session

if sys.platform == "win32":
    lazy from app.screens.desktop.windows import WindowsDevices, WindowsSystem
elif sys.platform == "darwin":
    lazy from app.screens.desktop.macos import MacDevices, MacSystem
else:
    lazy from app.screens.desktop.wayland import WaylandSystem
    lazy from app.screens.desktop.x11 import X11System
    lazy from app.screens.desktop.x11_devices import X11Devices


def connect_backend() -> tuple[WindowSystem, InputDevices | None]:
    """Return the window system and the input devices, which are None if synthetic input is unsupported."""
    if sys.platform == "win32":
        return WindowsSystem(), WindowsDevices()
    elif sys.platform == "darwin":  # noqa: RET505 (mypy skips other platforms only in this form)
        return MacSystem(), MacDevices()
    elif is_wayland_session():
        return WaylandSystem(), None
    else:
        return X11System(), X11Devices()
