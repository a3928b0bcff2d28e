"""Detects the graphical session."""

import os
import sys


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def is_wayland_session() -> bool:
    session_type = os.environ.get("XDG_SESSION_TYPE")
    return session_type == "wayland" or (session_type != "x11" and bool(os.environ.get("WAYLAND_DISPLAY")))
