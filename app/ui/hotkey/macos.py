"""The macOS backend: Carbon hotkeys, which require no permission."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import byref, c_int32, c_uint32, c_ulong, c_void_p

from app.screens.desktop.macos_keys import get_key_code
from app.screens.keys import Chord

_MODIFIERS = {"Meta": 1 << 8, "Shift": 1 << 9, "Alt": 1 << 11, "Control": 1 << 12}
_KEYBOARD, _HOT_KEY_PRESSED, _SIGNATURE = int.from_bytes(b"keyb"), 5, int.from_bytes(b"Dskh")
_HANDLER = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)


class _Pair(ctypes.Structure):
    """The memory layout of both EventTypeSpec and EventHotKeyID."""

    _fields_ = (("first", c_uint32), ("second", c_uint32))


@contextlib.contextmanager
def register_hotkey(chord: Chord, on_pressed: Callable[[], None]) -> Iterator[bool]:
    carbon = ctypes.CDLL("/System/Library/Frameworks/Carbon.framework/Carbon")
    carbon.GetApplicationEventTarget.restype = c_void_p
    target, handler, key = c_void_p(carbon.GetApplicationEventTarget()), c_void_p(), c_void_p()
    code, modifiers = get_key_code(chord.key), sum(_MODIFIERS[name] for name in set(chord.modifiers))

    def handle_event(*_: object) -> int:
        on_pressed()
        return 0

    callback, kind = _HANDLER(handle_event), _Pair(_KEYBOARD, _HOT_KEY_PRESSED)
    carbon.InstallEventHandler(target, callback, c_ulong(1), byref(kind), None, byref(handler))
    try:
        yield carbon.RegisterEventHotKey(code, modifiers, _Pair(_SIGNATURE, 1), target, 0, byref(key)) == 0
    finally:
        if key:
            carbon.UnregisterEventHotKey(key)
        carbon.RemoveEventHandler(handler)
