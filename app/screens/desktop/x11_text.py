"""Converts X11 key events to the text that they type, with libxkbcommon."""

import ctypes
import locale
from collections.abc import Sequence

from Xlib import XK, X

LAYOUT_GROUP_MASK = 0x6000  # the state bits that hold the active layout's index
_NUM_LOCK_MASK, _ALT_GRAPH_MASK = X.Mod2Mask, X.Mod5Mask
_SHORTCUT_MASK = X.ControlMask | X.Mod1Mask | X.Mod4Mask
_COMPOSE_NOTHING, _COMPOSE_COMPOSED = 0, 2  # xkb_compose_status


def select_keysym(keysyms: Sequence[int], state: int) -> int:
    """Return the one of a key's `keysyms`, in the order of the core protocol, that `state` selects."""
    keysyms = [*keysyms, *[X.NoSymbol] * 8]
    index = 2 * bool(state & LAYOUT_GROUP_MASK and keysyms[2])
    if state & _ALT_GRAPH_MASK and keysyms[index + 4]:
        index += 4
    is_shifted = bool(state & X.ShiftMask)
    if state & _NUM_LOCK_MASK and XK.XK_KP_Space <= keysyms[index + 1] <= XK.XK_KP_Equal:
        is_shifted = not is_shifted
    return (is_shifted and keysyms[index + 1]) or keysyms[index]


class KeyTextDecoder:
    """Keeps the state of a dead key or compose sequence between calls."""

    def __init__(self) -> None:
        self._library = library = ctypes.CDLL("libxkbcommon.so.0")
        for function in (
            library.xkb_context_new,
            library.xkb_compose_table_new_from_locale,
            library.xkb_compose_state_new,
        ):
            function.restype = ctypes.c_void_p
        context = ctypes.c_void_p(library.xkb_context_new(1))  # without keymap directories
        language = f"{locale.getlocale()[0] or 'C'}.UTF-8".encode()
        table = library.xkb_compose_table_new_from_locale(context, language, 0)
        self._compose_state = table and ctypes.c_void_p(
            library.xkb_compose_state_new(ctypes.c_void_p(table), 0)
        )

    def decode_key(self, keysym: int, state: int) -> str:
        if state & _SHORTCUT_MASK:
            return ""
        library, compose_state = self._library, self._compose_state
        text = chr(library.xkb_keysym_to_utf32(keysym))
        if compose_state and library.xkb_compose_state_feed(compose_state, keysym):
            status = library.xkb_compose_state_get_status(compose_state)
            if status != _COMPOSE_NOTHING:
                buffer = ctypes.create_string_buffer(64)
                if status == _COMPOSE_COMPOSED:
                    library.xkb_compose_state_get_utf8(compose_state, buffer, len(buffer))
                text = buffer.value.decode(errors="replace")
        if not text.isprintable():
            return ""
        return text.swapcase() if state & X.LockMask else text
