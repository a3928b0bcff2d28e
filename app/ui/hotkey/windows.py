"""The Windows backend: RegisterHotKey, on a dedicated message-loop thread."""

import contextlib
import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from ctypes import wintypes

from app.screens.keys import Chord

assert sys.platform == "win32"

_user32 = ctypes.WinDLL("user32")
_MODIFIERS = {"Alt": 0x1, "Control": 0x2, "Shift": 0x4, "Meta": 0x8}
_NO_REPEAT, _WM_QUIT, _WM_HOTKEY, _ID = 0x4000, 0x12, 0x312, 1
_CODES = {"Escape": 0x1B, "Space": 0x20, "Backspace": 0x08, "End": 0x23, "Home": 0x24}
_CODES |= {f"F{number}": 0x6F + number for number in range(1, 13)}


@contextlib.contextmanager
def register_hotkey(chord: Chord, on_pressed: Callable[[], None]) -> Iterator[bool]:
    modifiers = sum(_MODIFIERS[name] for name in set(chord.modifiers)) | _NO_REPEAT
    code = _CODES.get(chord.key) or ord(chord.key.upper())
    registered: Future[bool] = Future()

    def run_message_loop() -> None:
        message = wintypes.MSG()
        # Creates this thread's message queue.
        _user32.PeekMessageW(ctypes.byref(message), None, 0, 0, 0)
        registered.set_result(bool(_user32.RegisterHotKey(None, _ID, modifiers, code)))
        while _user32.GetMessageW(ctypes.byref(message), None, 0, 0) > 0:
            if message.message == _WM_HOTKEY:
                on_pressed()
        _user32.UnregisterHotKey(None, _ID)

    thread = threading.Thread(target=run_message_loop, name="ask-key", daemon=True)
    thread.start()
    try:
        yield registered.result()
    finally:
        _user32.PostThreadMessageW(thread.native_id, _WM_QUIT, wintypes.WPARAM(0), wintypes.LPARAM(0))
        thread.join(2)
