"""The X11 back end: lists and activates windows through the window manager."""

import contextlib
import itertools
import os
import select
import time
from collections.abc import Hashable, Sequence
from typing import Any

import psutil
import Xlib.threaded  # noqa: F401 (the listener thread also queries windows)
from Xlib import X, error
from Xlib.display import Display
from Xlib.protocol.event import ClientMessage

from app.screens.desktop.linux import LinuxSystem
from app.screens.desktop.system import Window
from app.screens.desktop.x11_indicator import show_screen_frame

WINDOW_MANAGER_TIMEOUT_SECONDS = 30
_DESTROYED_WINDOW_ERRORS = (error.BadWindow, error.BadDrawable, error.BadMatch, error.BadValue)
_CLIENT_PID_MASK = 2  # XRes: identify a client by its process id
_SOURCE_PAGER = 2  # EWMH source indication that bypasses focus-stealing prevention


class X11System(LinuxSystem):
    def __init__(self) -> None:
        super().__init__()
        self._display = Display()
        self._display.set_error_handler(lambda *_: None)  # a window may close at any moment
        self._root = self._display.screen().root
        self._ping_serials = itertools.count(1)
        self._probe_window = self._root.create_window(0, 0, 1, 1, 0, X.CopyFromParent)
        self._is_manager_responsive = True

    def list_windows(self) -> list[Window]:
        managed_ids = list(self._get_property(self._root, "_NET_CLIENT_LIST_STACKING"))
        windows = []
        for window in reversed(self._root.query_tree().children):
            with contextlib.suppress(*_DESTROYED_WINDOW_ERRORS):
                attributes = window.get_attributes()
                is_unmanaged = attributes.override_redirect and attributes.win_class == X.InputOutput
                if is_unmanaged and attributes.map_state == X.IsViewable:
                    windows.append(self._build_window(window, is_popup=True))
        for window_id in reversed(managed_ids):
            with contextlib.suppress(*_DESTROYED_WINDOW_ERRORS):
                windows.append(self._build_window(self._get_window_resource(window_id), is_popup=False))
        return [window for window in windows if window]

    def get_active_window_id(self) -> Hashable:
        return next(iter(self._get_property(self._root, "_NET_ACTIVE_WINDOW")), 0)

    def activate_window(self, window: Window) -> None:
        self._send_manager_request(self._get_window_resource(window.id), "_NET_ACTIVE_WINDOW", _SOURCE_PAGER)

    def wait_for_response(self, window: Window, timeout_seconds: float) -> bool:
        """Send _NET_WM_PING, which a program answers only after it has processed all earlier events."""
        target, ping = self._get_window_resource(window.id), self._get_atom("_NET_WM_PING")
        self._wait_for_manager()
        deadline, serial = time.monotonic() + timeout_seconds, next(self._ping_serials)
        # GTK replies with SubstructureNotifyMask, and Qt with StructureNotifyMask.
        self._root.change_attributes(event_mask=X.SubstructureNotifyMask | X.StructureNotifyMask)
        try:
            if ping not in self._get_property(target, "WM_PROTOCOLS"):
                self._wait_until_idle(window.pid, min(timeout_seconds, 1))
                return True
            target.send_event(self._build_client_message(target, "WM_PROTOCOLS", ping, serial, target.id))
            while time.monotonic() < deadline:
                while self._display.pending_events():
                    event = self._display.next_event()
                    if event.type == X.ClientMessage and list(event.data[1][:2]) == [ping, serial]:
                        return True
                if not select.select([self._display], [], [], 0.01)[0]:
                    target.get_geometry()
        except _DESTROYED_WINDOW_ERRORS:
            return True
        finally:
            self._root.change_attributes(event_mask=0)
        return False

    def show_recording_indicator(self, label: str) -> contextlib.AbstractContextManager[None]:
        return show_screen_frame(label)

    def close_connection(self) -> None:
        super().close_connection()
        with contextlib.suppress(error.ConnectionClosedError):
            self._display.close()

    def _send_manager_request(self, window: Any, request: str, *data: int) -> None:
        mask = X.SubstructureRedirectMask | X.SubstructureNotifyMask
        self._root.send_event(self._build_client_message(window, request, *data), event_mask=mask)
        self._display.flush()

    def _wait_for_manager(self) -> None:
        """Wait until the window manager has processed its event queue.

        Clicks pass through the window manager, which can be slow after keyboard mapping changes. It handles
        requests in order, so the reply to any request shows that the earlier events are processed.
        """
        request, reply_property = "_NET_REQUEST_FRAME_EXTENTS", "_NET_FRAME_EXTENTS"
        if self._is_manager_responsive and self._get_atom(request) in self._get_property(
            self._root, "_NET_SUPPORTED"
        ):
            self._probe_window.delete_property(self._get_atom(reply_property))
            self._send_manager_request(self._probe_window, request)
            deadline = time.monotonic() + WINDOW_MANAGER_TIMEOUT_SECONDS
            while not self._get_property(self._probe_window, reply_property) and self._is_manager_responsive:
                time.sleep(0.0005)
                self._is_manager_responsive = time.monotonic() < deadline

    def _wait_until_idle(self, pid: int, timeout_seconds: float) -> None:
        idle_count, deadline = 0, time.monotonic() + timeout_seconds
        # Require 3 idle samples: a busy process also sleeps briefly during each X server request.
        while (
            idle_count := 0 if self.is_process_busy(pid) else idle_count + 1
        ) < 3 and time.monotonic() < deadline:
            time.sleep(0.0005)

    def _build_window(self, window: Any, *, is_popup: bool) -> Window | None:
        types = set(self._get_property(window, "_NET_WM_WINDOW_TYPE"))

        def has_type(*names: str) -> bool:
            return any(self._get_atom(f"_NET_WM_WINDOW_TYPE_{name}") in types for name in names)

        geometry, origin = window.get_geometry(), self._root.translate_coords(window, 0, 0)
        if (
            has_type("TOOLTIP", "DND", "DESKTOP")
            or min(geometry.width, geometry.height) < 3
            or (is_popup and origin.x < -90)
        ):
            return None
        left, right, top, bottom = self._get_property(window, "_NET_FRAME_EXTENTS") or (0, 0, 0, 0)
        box = (
            origin.x - left,
            origin.y - top,
            origin.x + geometry.width + right,
            origin.y + geometry.height + bottom,
        )
        pid, program = self._get_process_info(window)
        if is_popup or has_type("DOCK", "NOTIFICATION", "SPLASH"):
            is_hud = pid == os.getpid() and has_type("UTILITY")
            return Window(window.id, pid, program, "", box, "popup" if is_popup and not is_hud else "panel")
        name = self._get_property(window, "_NET_WM_NAME") or self._get_property(window, "WM_NAME")
        title = name.decode(errors="replace") if isinstance(name, bytes) else str(name or "")
        is_hidden = window.get_attributes().map_state != X.IsViewable
        owner_id = next(iter(self._get_property(window, "WM_TRANSIENT_FOR")), None)
        is_dialog = has_type("DIALOG") or (
            owner_id is not None and not has_type("UTILITY", "TOOLBAR", "MENU")
        )
        return Window(
            window.id, pid, program, title, box, "dialog" if is_dialog else "normal", is_hidden, owner_id
        )

    def _get_process_info(self, window: Any) -> tuple[int, str]:
        # Prefer XRes to _NET_WM_PID, which some windows omit and which is namespaced in a sandbox.
        pids: Sequence[int] = ()
        if hasattr(self._display, "res_query_client_ids"):
            clients = self._display.res_query_client_ids(
                [{"client": window.id, "mask": _CLIENT_PID_MASK}]
            ).ids
            pids = [pid for client in clients for pid in client.value]
        pid = next(iter(pids or self._get_property(window, "_NET_WM_PID")), 0)
        with contextlib.suppress(psutil.Error):
            if not (name := psutil.Process(pid).name()).startswith(("python", "java", "perl")):
                return pid, name.removesuffix(".bin")
        return pid, (window.get_wm_class() or ["a program"])[0]

    def _get_window_resource(self, window_id: Hashable) -> Any:
        return self._display.create_resource_object("window", window_id)

    def _get_atom(self, name: str) -> int:
        return int(self._display.get_atom(name))

    def _get_property(self, window: Any, name: str) -> Any:
        reply = window.get_property(self._get_atom(name), X.AnyPropertyType, 0, 4096)
        return reply.value if reply else ()

    def _build_client_message(self, window: Any, message_type: str, *data: int) -> Any:
        return ClientMessage(
            window=window, client_type=self._get_atom(message_type), data=(32, [*data, *[0] * 5][:5])
        )
