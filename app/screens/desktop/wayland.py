"""The Wayland back end. Wayland isolates clients, so windows are listed through the accessibility bus."""

from collections.abc import Hashable

from app.screens.desktop import accessibility
from app.screens.desktop.linux import LinuxSystem
from app.screens.desktop.system import Window


class WaylandSystem(LinuxSystem):
    """Accessibility actions need no focus, so the window that the agent selected is treated as active."""

    def __init__(self) -> None:
        super().__init__()
        self._active_id: Hashable = None
        self._focused_id: Hashable = None

    def list_windows(self) -> list[Window]:
        entries = [
            (window, is_active) for window, is_active in accessibility.list_windows() if not window.is_own
        ]
        focused_id = next((window.id for window, is_active in entries if is_active), None)
        if focused_id not in (None, self._focused_id):
            self._active_id = self._focused_id = focused_id
        return sorted((window for window, _ in entries), key=lambda window: window.id != self._active_id)

    def get_active_window_id(self) -> Hashable:
        return self._active_id

    def activate_window(self, window: Window) -> None:
        self._active_id = window.id

    def wait_for_response(self, window: Window, timeout_seconds: float) -> bool:
        return True  # an accessibility action returns after the program has received it
