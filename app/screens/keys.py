"""Parses the key and chord names that models write."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from app.loop.tool import ToolError

_MODIFIERS = {
    **dict.fromkeys(["ctrl", "control"], "Control"),
    **dict.fromkeys(["alt", "option"], "Alt"),
    **dict.fromkeys(["cmd", "command", "meta", "win", "super"], "Meta"),
    "shift": "Shift",
}
_BASE_KEY_NAMES = [
    "Enter",
    "Escape",
    "Tab",
    "Space",
    "Backspace",
    "Delete",
    "Insert",
    "Home",
    "End",
    "PageUp",
    "PageDown",
]
_KEYS = {
    **{name.lower(): name for name in [*_BASE_KEY_NAMES, *(f"F{number}" for number in range(1, 13))]},
    **{
        f"{prefix}{direction.lower()}": f"Arrow{direction}"
        for direction in ("Up", "Down", "Left", "Right")
        for prefix in ("", "arrow")
    },
    "return": "Enter",
    "esc": "Escape",
    "del": "Delete",
    "plus": "+",
}
NAMED_KEYS = tuple(name for name in dict.fromkeys(_KEYS.values()) if len(name) > 1)


@dataclass(frozen=True)
class Chord:
    """A key with its modifiers, named as in the DOM's KeyboardEvent."""

    modifiers: tuple[str, ...]
    key: str

    def __str__(self) -> str:
        return "+".join([*self.modifiers, self.key])


def parse_modifiers(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_MODIFIERS[name] for name in names))


def parse_chord(keys: str) -> Chord:
    *modifier_names, key_name = [part.strip() for part in re.split(r"\+(?=.)", keys.strip() or "space")]
    modifiers = tuple(_MODIFIERS.get(part.lower(), "") for part in modifier_names)
    if len(key_name) == 1 and key_name.isascii() and key_name.isprintable():
        key = key_name.lower() if modifier_names else key_name
    else:
        key = _KEYS.get(re.sub(r"[ _-]", "", key_name.lower()), "")
    if not key or "" in modifiers:
        raise ToolError(
            f'"{keys}" is not one key or chord. Examples: Enter, ArrowDown, ctrl+a. Use type for text.'
        )
    return Chord(modifiers, key)
