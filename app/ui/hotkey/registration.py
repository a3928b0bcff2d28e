"""Registers the hotkey configured as `ask.key`, with one backend for each platform."""

import contextlib
import sys
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QGuiApplication

from app.system.display import is_wayland_session
from app.ui.formatting import format_chord
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
lazy from app.screens.keys import Chord, parse_chord

if sys.platform == "win32":
    lazy from app.ui.hotkey.windows import register_hotkey
elif sys.platform == "darwin":
    lazy from app.ui.hotkey.macos import register_hotkey
else:
    lazy from app.ui.hotkey.x11 import register_hotkey

# Registers a chord and runs the callback, on any thread, when it is pressed. Yields False if the chord is
# already in use.
HotkeyBackend = Callable[["Chord", Callable[[], None]], contextlib.AbstractContextManager[bool]]
HOTKEY_IN_USE_MESSAGE = tr("Another program has {key}. Choose another key for the ask box.")
HOTKEY_UNSUPPORTED_MESSAGE = tr(
    "This desktop gives programs no global key. Choose Ask… in the tray menu instead."
)


class GlobalHotkey(QObject):
    pressed = Signal()
    _backend_pressed = Signal()

    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client)
        self._client = client
        self._requested_chord = ""
        self._registration = contextlib.ExitStack()
        self._backend_pressed.connect(self.pressed, Qt.ConnectionType.QueuedConnection)
        client.ready.connect(self._apply_settings)
        client.settings_changed.connect(self._apply_settings)

    def unregister_hotkey(self) -> None:
        self._registration.close()

    def _apply_settings(self) -> None:
        client, requested_chord = self._client, self._client.runtime.settings.file.ask.key
        if requested_chord == self._requested_chord:
            return
        self.unregister_hotkey()
        self._requested_chord, client.hotkey, client.hotkey_error = requested_chord, "", ""
        if requested_chord:
            if not (backend := load_backend()):
                client.hotkey_error = HOTKEY_UNSUPPORTED_MESSAGE
            elif self._registration.enter_context(
                backend(parse_chord(requested_chord), self._backend_pressed.emit)
            ):
                client.hotkey = requested_chord
            else:
                client.hotkey_error = HOTKEY_IN_USE_MESSAGE.format(key=format_chord(requested_chord))
        client.state_changed.emit()


def load_backend() -> HotkeyBackend | None:
    """Return this platform's backend, or None. The first call imports it, so use a worker thread."""
    if QGuiApplication.platformName() not in ("windows", "cocoa", "xcb") or is_wayland_session():
        return None
    return register_hotkey
