"""The [history] and [ask] sections."""

from typing import Annotated

from pydantic import AfterValidator, Field

from app.config.sections.base import Section
from app.config.sections.desktop import normalize_chord, validate_hotkey


def _validate_ask_key(chord: str) -> str:
    if normalize_chord(chord) == {"escape"}:
        raise ValueError("Escape alone would be taken from every other program")
    return validate_hotkey(chord) if chord.strip() else ""


class HistorySettings(Section):
    days: Annotated[int, Field(gt=0, le=36_500)] | None = None  # None: no expiry


class AskSettings(Section):
    key: Annotated[str, AfterValidator(_validate_ask_key)] = "ctrl+shift+space"  # empty: disabled
