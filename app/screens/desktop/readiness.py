"""Checks the requirements for desktop tasks and explains how to meet them. Has no side effects."""

import contextlib
import os
import sys

lazy from jeepney import DBusErrorResponse, message_bus
lazy from jeepney.io.blocking import Proxy, open_dbus_connection
lazy from Xlib import X, error
lazy from Xlib.display import Display

from app.protocol.errors import DeskhandError
from app.screens.desktop.permissions import list_missing_permissions
from app.system.display import has_display, is_wayland_session

ENABLE_ACCESSIBILITY_HINT = (
    "Qt programs and browsers describe their controls only with accessibility on: run `gsettings set "
    "org.gnome.desktop.interface toolkit-accessibility true`, then start them again."
)
WAYLAND_LIMITS = (
    "On Wayland, Deskhand can only read windows, press their controls and fill in their fields. It cannot "
    "press keys, move the pointer, scroll, drag or take screenshots, and it notices neither the stop key nor "
    "your own input: use Stop all. An X11 (Xorg) session has none of these limits."
)
_NO_BUS_MESSAGE = (
    "Accessibility is off: this session has no AT-SPI bus, so programs cannot describe their controls. "
    "Install at-spi2-core, and log in again."
)
_PERMISSION_MESSAGE = (
    "macOS has not given Deskhand the {0} permission. Switch it on for Deskhand (or the terminal that "
    "starts it) in System Settings > Privacy & Security > {0}, then start Deskhand again."
)


def check_desktop(*, vision: bool) -> str:
    """Return a description of any limitations, or "". Raise DeskhandError if no task could run.

    Blocking; call from a worker thread.
    """
    if missing := list_missing_permissions():
        raise DeskhandError(" ".join(_PERMISSION_MESSAGE.format(permission.name) for permission in missing))
    return _check_linux(vision) if sys.platform == "linux" else ""


def _check_linux(vision: bool) -> str:
    if not has_display():
        raise DeskhandError("There is no display. Run Deskhand in a desktop session, with DISPLAY set.")
    if not is_wayland_session():
        _check_x11()
    if _has_accessibility_bus():
        return WAYLAND_LIMITS if is_wayland_session() else ""
    if is_wayland_session():
        raise DeskhandError(_NO_BUS_MESSAGE)
    if not vision:
        raise DeskhandError(
            f"{_NO_BUS_MESSAGE} Or choose a model with vision, which can work from screenshots."
        )
    return f"{_NO_BUS_MESSAGE} Until then the model works from screenshots alone."


def _check_x11() -> None:
    try:
        display = Display()
    except (error.DisplayError, error.XauthError, error.ConnectionClosedError, OSError) as display_error:
        raise DeskhandError(
            f"The display {os.environ.get('DISPLAY')} cannot be opened ({display_error}). "
            "Check DISPLAY and XAUTHORITY."
        ) from display_error
    with contextlib.closing(display):
        for extension, purpose in (("XTEST", "send input"), ("RECORD", "notice the stop key")):
            if not display.query_extension(extension):
                raise DeskhandError(
                    f"The X server lacks the {extension} extension, which Deskhand needs to {purpose}. "
                    f"Start it with `+extension {extension}`."
                )
        manager_atom = display.intern_atom("_NET_SUPPORTING_WM_CHECK")
        if not display.screen().root.get_full_property(manager_atom, X.AnyPropertyType):
            raise DeskhandError("No window manager runs on this display. Start one, such as Openbox.")


def _has_accessibility_bus() -> bool:
    with (
        contextlib.suppress(DBusErrorResponse, OSError, KeyError, RuntimeError, ValueError),
        open_dbus_connection() as session,
    ):
        bus = Proxy(message_bus, session, timeout=5)
        return "org.a11y.Bus" in (*bus.ListNames()[0], *bus.ListActivatableNames()[0])
    return False
