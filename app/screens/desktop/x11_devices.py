"""Sends X11 key events in any keyboard layout, and distinguishes user input from synthetic input."""

import contextlib
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal

from Xlib import XK, X, error
from Xlib.display import Display
from Xlib.ext import record, xtest

from app.loop.tool import ToolError
from app.screens.desktop.autogui import AutoGuiDevices
from app.screens.desktop.system import MouseButton, UserInput
from app.screens.desktop.x11_text import LAYOUT_GROUP_MASK, KeyTextDecoder, select_keysym
from app.screens.keys import NAMED_KEYS, Chord

LISTENER_TIMEOUT_SECONDS = 0.05
_KEYSYM_NAMES = {
    "Enter": "Return",
    "Backspace": "BackSpace",
    "Space": "space",
    "PageUp": "Prior",
    "PageDown": "Next",
    "Control": "Control_L",
    "Alt": "Alt_L",
    "Meta": "Super_L",
    "Shift": "Shift_R",  # the user may be holding Shift_L for the stop key
}
_MODIFIER_MASKS = {"Control": X.ControlMask, "Alt": X.Mod1Mask, "Meta": X.Mod4Mask, "Shift": X.ShiftMask}
_BUTTON_NAMES: dict[int, Literal["left", "right", "up", "down"]] = {1: "left", 3: "right", 4: "up", 5: "down"}
_EVENT_STRUCT = struct.Struct("=BB18xhh4xH2x")  # type, detail, x, y, state


_load_text_decoder = cache(KeyTextDecoder)


def _get_keysym(key: str) -> int:
    if len(key) > 1:
        return int(XK.string_to_keysym(_KEYSYM_NAMES.get(key, key.removeprefix("Arrow"))))
    return ord(key) if ord(key) < 0x100 else 0x1000000 + ord(key)


class X11Devices(AutoGuiDevices):
    """pyautogui assumes a US layout. This class maps a missing character to an unused keycode instead."""

    def __init__(self) -> None:
        super().__init__()
        self._display = Display()
        self._pending_events: Counter[tuple[int, int]] = Counter()
        self._pending_events_lock = threading.Lock()
        self._temporary_keycodes: dict[int, int] = {}
        self._remapped_keycodes: set[int] = set()
        self._wait_for_program: Callable[[], object] = lambda: None
        self._is_secondary_layout = False
        self._text_decoder: KeyTextDecoder | None = None
        self._read_layout()

    def send_button(self, button: MouseButton, *, down: bool, count: int = 1) -> None:
        if down:
            self._expect_event(X.ButtonPress, 0)
        super().send_button(button, down=down)

    def send_wheel(self, right: int, down: int) -> None:
        self._expect_event(X.ButtonPress, 0, abs(right) + abs(down))
        super().send_wheel(right, down)

    def send_key(self, key: str, *, down: bool) -> None:
        code, needs_shift = self._find_keycode(_get_keysym(key))
        self._send_key_events(*[(code, down) for code in [self._shift_keycode] * needs_shift + [code]])

    def send_character(self, character: str) -> None:
        keysym = _get_keysym(character)
        code, needs_shift = (
            (self._map_unused_keycode(keysym), False)
            if self._is_secondary_layout
            else self._find_keycode(keysym)
        )
        codes = [self._shift_keycode] * needs_shift + [code]
        self._send_key_events(*[(code, True) for code in codes], *[(code, False) for code in reversed(codes)])
        # Wait for the listener to receive this key, or the stop key would queue behind synthetic keys.
        deadline = time.monotonic() + LISTENER_TIMEOUT_SECONDS
        while self._pending_events[X.KeyPress, code] and time.monotonic() < deadline:
            self._display.sync()  # the server flushes recorded events only with other output

    @contextlib.contextmanager
    def prepare_keyboard(
        self, wait_for_program: Callable[[], object], is_input_allowed: Callable[[], bool]
    ) -> Iterator[None]:
        self._wait_for_program = wait_for_program
        self._read_layout()
        state = self._display.screen().root.query_pointer().mask
        self._is_secondary_layout = bool(state & LAYOUT_GROUP_MASK)
        caps_lock = self._keys_by_keysym.get(XK.XK_Caps_Lock) if state & X.LockMask else None
        if caps_lock and is_input_allowed():
            self._send_key_events((caps_lock[0], True), (caps_lock[0], False))
        try:
            yield
        finally:
            if caps_lock and is_input_allowed():
                self._send_key_events((caps_lock[0], True), (caps_lock[0], False))
            self._restore_mapping()

    @contextlib.contextmanager
    def listen_for_input(
        self, on_input: Callable[[UserInput], None], *, with_text: bool = False
    ) -> Iterator[None]:
        self._text_decoder = _load_text_decoder() if with_text else None
        self._pending_events.clear()
        self.sent_points.clear()
        self._read_layout()
        record_display, started = Display(), threading.Event()
        empty_ranges = dict.fromkeys(("core_requests", "core_replies", "delivered_events", "errors"), (0, 0))
        empty_ranges |= dict.fromkeys(("ext_requests", "ext_replies"), (0, 0, 0, 0))  # type: ignore[arg-type]
        recorded_ranges = {
            "device_events": (X.KeyPress, X.MotionNotify),
            "client_started": 0,
            "client_died": 0,
        }
        context = record_display.record_create_context(
            0, [record.AllClients], [empty_ranges | recorded_ranges]
        )

        def handle_reply(reply: Any) -> None:
            started.set()
            if reply.category == record.FromServer:
                for fields in _EVENT_STRUCT.iter_unpack(reply.data):
                    if user_input := self._parse_user_input(*fields):
                        on_input(user_input)

        def run_recorder() -> None:
            with contextlib.suppress(error.ConnectionClosedError):
                record_display.record_enable_context(context, handle_reply)
                record_display.close()

        thread = threading.Thread(target=run_recorder, name="user-input", daemon=True)
        thread.start()
        if not started.wait(10):
            raise ToolError("The X server does not report input, so the stop key would not work.")
        try:
            yield
        finally:
            with contextlib.suppress(error.ConnectionClosedError):
                self._display.record_disable_context(context)
                self._display.sync()
            thread.join(2)

    def _parse_user_input(self, event_type: int, detail: int, x: int, y: int, state: int) -> UserInput | None:
        """Return None for a synthetic event. X11 reports no sender, so `_pending_events` counts them."""
        if event_type == X.MotionNotify:
            return None if (x, y) in self.sent_points else UserInput("move", (x, y))
        if event_type == X.ButtonRelease:
            return UserInput("release", (x, y), button=_BUTTON_NAMES.get(detail, "other"))
        if event_type not in (X.KeyPress, X.ButtonPress):
            return None
        with self._pending_events_lock:
            if self._pending_events[event := (event_type, detail if event_type == X.KeyPress else 0)]:
                self._pending_events[event] -= 1
                return None
        modifiers = tuple(name for name, mask in _MODIFIER_MASKS.items() if state & mask)
        if event_type == X.ButtonPress:
            return UserInput("button", (x, y), button=_BUTTON_NAMES.get(detail, "other"), modifiers=modifiers)
        key, text = self._names_by_keycode.get(detail, ""), ""
        if self._text_decoder:
            # The mapping is read for each key, because switching the layout changes it.
            keysym = select_keysym(self._display.get_keyboard_mapping(detail, 1)[0], state)
            key = "Enter" if keysym == XK.XK_KP_Enter else key
            text = self._text_decoder.decode_key(keysym, state)
        return UserInput("key", chord=Chord(modifiers, key), text=text)

    def _is_left_handed(self) -> bool:
        return bool(self._display.get_pointer_mapping()[0] == 3)

    def _expect_event(self, event_type: int, detail: int, count: int = 1) -> None:
        with self._pending_events_lock:
            self._pending_events[event_type, detail] += count

    def _send_key_events(self, *events: tuple[int, bool]) -> None:
        for code, down in events:
            if down:
                self._expect_event(X.KeyPress, code)
            xtest.fake_input(self._display, X.KeyPress if down else X.KeyRelease, code)
        self._display.sync()

    def _read_layout(self) -> None:
        while self._display.pending_events():
            self._display.next_event()  # discard MappingNotify events, which would accumulate
        min_keycode, max_keycode = (
            self._display.display.info.min_keycode,
            self._display.display.info.max_keycode,
        )
        keysyms_by_code = dict(
            enumerate(
                self._display.get_keyboard_mapping(min_keycode, max_keycode - min_keycode + 1), min_keycode
            )
        )
        self._unused_keycodes = [
            code for code, keysyms in keysyms_by_code.items() if not any(keysyms) and code > min_keycode
        ]
        self._keys_by_keysym: dict[int, tuple[int, bool]] = {}
        for level in (0, 1):
            for code, keysyms in keysyms_by_code.items():
                self._keys_by_keysym.setdefault(keysyms[level], (code, bool(level)))
        self._shift_keycode = (
            self._keys_by_keysym.get(XK.XK_Shift_R) or self._keys_by_keysym[XK.XK_Shift_L]
        )[0]
        keys = (*map(chr, range(33, 127)), *NAMED_KEYS)
        mapped_keys = [
            (self._keys_by_keysym[_get_keysym(key)], key)
            for key in keys
            if _get_keysym(key) in self._keys_by_keysym
        ]
        self._names_by_keycode = {
            code: key for (code, _), key in sorted(mapped_keys, key=lambda entry: not entry[0][1])
        }

    def _find_keycode(self, keysym: int) -> tuple[int, bool]:
        return self._keys_by_keysym.get(keysym) or (self._map_unused_keycode(keysym), False)

    def _map_unused_keycode(self, keysym: int) -> int:
        if keysym not in self._temporary_keycodes:
            if not self._unused_keycodes:
                raise ToolError("The keyboard layout has no free key with which to type this text.")
            if len(self._temporary_keycodes) == len(self._unused_keycodes):
                self._wait_for_program()  # a program resolves a keycode only when it reads the event
                self._temporary_keycodes.clear()
            self._temporary_keycodes[keysym] = self._unused_keycodes[len(self._temporary_keycodes)]
            self._remapped_keycodes.add(self._temporary_keycodes[keysym])
            self._display.change_keyboard_mapping(self._temporary_keycodes[keysym], [(keysym, keysym)])
        return self._temporary_keycodes[keysym]

    def _restore_mapping(self) -> None:
        if self._remapped_keycodes:
            self._wait_for_program()
            while self._remapped_keycodes:
                self._display.change_keyboard_mapping(
                    self._remapped_keycodes.pop(), [(X.NoSymbol, X.NoSymbol)]
                )
            self._temporary_keycodes.clear()
            self._display.sync()
