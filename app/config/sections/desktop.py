"""The [desktop] section."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator

from app.config.sections.base import Section

_MODIFIER = r"(ctrl|control|alt|option|shift|cmd|command|meta|win|super) *\+ *"
_STANDALONE_KEY = r"esc|escape|f[1-9]|f1[0-2]"
_KEY_ALIASES = {"control": "ctrl", "option": "alt", "esc": "escape"} | dict.fromkeys(
    ("command", "meta", "win", "super"), "cmd"
)


def normalize_chord(chord: str) -> set[str]:
    """Return the set of canonical key names in `chord`, independent of order, case and aliases."""
    return {_KEY_ALIASES.get(key := part.strip(), key) for part in chord.lower().split("+")}


def validate_hotkey(chord: str) -> str:
    pattern = rf"({_MODIFIER})*({_STANDALONE_KEY})|({_MODIFIER})+([a-z]|space|backspace|home|end)"
    if not re.fullmatch(pattern, chord.strip().lower()):
        raise ValueError(
            "must be Escape or F1 to F12, or modifiers with one of those, a letter, Space, Backspace, "
            'Home or End, such as "ctrl+shift+q"'
        )
    return chord


class DesktopSettings(Section):
    stop_key: Annotated[str, AfterValidator(validate_hotkey)] = "shift+escape"
    positions: Literal["auto", "pixels", "thousandths"] = "auto"
