"""Converts an entry of Quartz's window list to a Window."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from app.screens.desktop.system import Window

_MODAL_LAYER, _MENU_LAYER = 8, 101  # kCGModalPanelWindowLevel, kCGPopUpMenuWindowLevel


def build_window(window_info: Mapping[str, Any]) -> Window | None:
    bounds, layer = window_info["kCGWindowBounds"], window_info["kCGWindowLayer"]
    if not window_info["kCGWindowAlpha"] or min(bounds["Width"], bounds["Height"]) < 3:
        return None
    pid = int(window_info["kCGWindowOwnerPID"])
    program = _get_program_name(pid) or str(window_info.get("kCGWindowOwnerName", ""))
    box = (bounds["X"], bounds["Y"], bounds["X"] + bounds["Width"], bounds["Y"] + bounds["Height"])
    fields = (
        int(window_info["kCGWindowNumber"]),
        pid,
        program,
        str(window_info.get("kCGWindowName", "")),
        box,
    )
    if layer == _MENU_LAYER:
        return Window(*fields, "popup")
    if layer in (0, _MODAL_LAYER) or (program == "Spotlight" and bounds["Width"] > 200):
        return Window(*fields, "dialog" if layer else "normal")
    # Omit the Dock and the menu bar: they are transparent windows that may cover the whole screen.
    return Window(*fields, "panel") if pid == os.getpid() else None


def _get_program_name(pid: int) -> str:
    """Return the bundle or executable name of `pid`. Unlike kCGWindowOwnerName, it is not localized."""
    with contextlib.suppress(psutil.Error):
        executable = Path(psutil.Process(pid).exe())
        return next((path.stem for path in executable.parents if path.suffix == ".app"), executable.name)
    return ""
