"""The X11 backend: a passive key grab on the root window."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from PySide6.QtCore import QSocketNotifier
from Xlib import XK, X, error
from Xlib.display import Display

from app.screens.keys import Chord

_MASKS = {"Control": X.ControlMask, "Alt": X.Mod1Mask, "Meta": X.Mod4Mask, "Shift": X.ShiftMask}
_NAMES = {"Space": "space", "Backspace": "BackSpace"}
_LOCKS = (0, X.LockMask), (0, X.Mod2Mask)  # X treats Caps Lock and Num Lock as modifiers

# The first Display() imports the X extension modules, which is not thread-safe.
Display().close()


@contextlib.contextmanager
def register_hotkey(chord: Chord, on_pressed: Callable[[], None]) -> Iterator[bool]:
    with contextlib.closing(Display()) as display:  # closing releases the grab
        code = display.keysym_to_keycode(XK.string_to_keysym(_NAMES.get(chord.key, chord.key)))
        mask, error_catcher = (
            sum(_MASKS[name] for name in set(chord.modifiers)),
            error.CatchError(error.BadAccess),
        )
        for locks in itertools.product(*_LOCKS) if code else ():  # keycode 0 would grab every key
            display.screen().root.grab_key(
                code, mask | sum(locks), False, X.GrabModeAsync, X.GrabModeAsync, onerror=error_catcher
            )
        display.sync()
        release_time = None

        def read_events() -> None:
            nonlocal release_time
            while display.pending_events():
                event = display.next_event()
                if event.type == X.KeyRelease:
                    release_time = event.time
                elif event.type == X.KeyPress and event.detail == code and event.time != release_time:
                    on_pressed()  # an auto-repeat press has the preceding release's timestamp, and is skipped

        notifier = QSocketNotifier(display.fileno(), QSocketNotifier.Type.Read)
        notifier.activated.connect(lambda: read_events())
        try:
            yield bool(code) and not error_catcher.get_error()
        finally:
            notifier.setEnabled(False)
