"""Classifies the screen actions that need approval. A model can flag an action, but never exempt one."""

import re
import tomllib
import unicodedata
from functools import cache

import resources
from app.loop.tool import Risk
from app.protocol.task import RiskKind
from app.screens.keys import Chord, parse_chord
from app.screens.screen import Target

_LABEL_RISK_KINDS: tuple[RiskKind, ...] = ("pay", "delete", "send")
_CONSEQUENCES: dict[RiskKind, str] = {
    "pay": "This may spend money.",
    "delete": "This may delete something.",
    "send": "This may send or publish something.",
    "change": "This may move or copy files.",
    "overwrite": "This may overwrite a file.",
    "terminal": "This may run a command.",
    "confirm": "Deskhand cannot read this dialog, so this may confirm something that cannot be undone.",
    "flagged": "The model thinks that this cannot be undone.",
}
# Elements with these roles only fill in a form or change the view.
_HARMLESS_ROLES = {
    "textbox",
    "searchbox",
    "checkbox",
    "radio",
    "tab",
    "combobox",
    "slider",
    "spinbutton",
    "treeitem",
}
# These open a run dialog, a launcher or a terminal.
_LAUNCHER_CHORDS = {
    (frozenset(chord.modifiers), chord.key)
    for chord in map(parse_chord, ("win+r", "win+x", "cmd+space", "alt+f2", "ctrl+alt+t", "ctrl+escape"))
}


@cache
def _load_patterns() -> dict[str, re.Pattern[str]]:
    groups = tomllib.loads(resources.read_text("risky_words.toml"))
    return {
        name: re.compile(
            rf"(?<![\w.])(?:{'|'.join(group['words'])})(?![\w(])|{'|'.join(group['signs'])}", re.I
        )
        for name, group in groups.items()
    }


def _matches_keywords(group: str, text: str, *, at_start: bool = False) -> bool:
    pattern = _load_patterns()[group]
    return bool(pattern.match(text) if at_start and text.isascii() else pattern.search(text))


def classify_label(text: str, *, link: bool = False) -> RiskKind | None:
    visible_text = "".join(
        character
        for character in unicodedata.normalize("NFKC", text)
        if unicodedata.category(character) != "Cf"
    )
    text = _load_patterns()["harmless"].sub(" ", visible_text).strip()
    word_count = len(text.split())
    # A long link is a headline or a card, not a command. A command is short, or starts with its verb.
    if link and (word_count > 4 or len(text) > 12 * word_count + 4):
        return None
    return next(
        (
            kind
            for kind in _LABEL_RISK_KINDS
            if _matches_keywords(kind, text, at_start=link or word_count > 8)
        ),
        None,
    )


def _classify_button(name: str, target: Target) -> RiskKind | None:
    kind = _classify_command(name, target)
    # In a file manager, "Send To" copies a file, and a dialog's other keywords come from file names.
    return None if target.file_manager and kind in ("send", "pay") else kind


def _classify_command(name: str, target: Target) -> RiskKind | None:
    if target.native and _matches_keywords("unsaved", name):
        return "delete"
    if (
        target.native
        and _matches_keywords("exists", target.dialog)
        and (_matches_keywords("overwrite", name) or _matches_keywords("agree", name))
    ):
        return "overwrite"
    if kind := classify_label(name, link=target.navigates):
        return kind
    if target.navigates or _matches_keywords("decline", name):
        return None
    is_commit = _matches_keywords("submit", name) or _matches_keywords("agree", name)
    if target.card and (target.submits or is_commit):
        return "pay"
    if is_commit and (
        kind := next((kind for kind in _LABEL_RISK_KINDS if _matches_keywords(kind, target.dialog)), None)
    ):
        return kind
    if target.search or target.login:
        return None
    if (target.drafted and _matches_keywords("sends_draft", name)) or (
        target.submits and target.posts and _matches_keywords("submit", name)
    ):
        return "send"
    return None


def classify_click(target: Target) -> RiskKind | None:
    if target.native and target.terminal and (target.point or target.element.role in ("menuitem", "button")):
        return "terminal"  # the click may paste a command
    if target.unreadable:
        return "confirm"
    if target.element.role in _HARMLESS_ROLES or target.editable:
        return None
    if target.file_manager and target.element.role in ("cell", "option"):
        return None  # a file's name is not a command
    return _classify_button(target.element.name, target) or classify_label(target.text, link=target.navigates)


def classify_drop(destination: Target) -> RiskKind | None:
    """Classify dropping something on `destination`, which may be a trash icon."""
    if destination.file_manager:
        return _classify_button(destination.element.name, destination)
    return classify_click(destination)


def classify_typing(target: Target, *, enter: bool) -> RiskKind | None:
    if target.terminal:
        return "terminal"
    return classify_enter(target.after_typing()) if enter else None


def classify_cursor_typing(target: Target, text: str) -> RiskKind | None:
    """Classify typing `text` at the cursor. Outside a field, its letters act as shortcuts."""
    return classify_typing(target, enter="\n" in text) or (
        None if target.editable else _classify_default_buttons(target)
    )


def _classify_default_buttons(target: Target) -> RiskKind | None:
    if target.unreadable:
        return "confirm"
    kinds = (_classify_button(name, target) for name in target.enter_buttons)
    is_prompt = target.dialog or target.element.role == "menuitem"
    # A main window's toolbar usually has a Delete button that is unrelated to the key.
    return next((kind for kind in kinds if kind and (is_prompt or kind in ("pay", "send"))), None)


def _classify_native_keys(target: Target, chord: Chord) -> RiskKind | None:
    modifiers, key = frozenset(chord.modifiers), chord.key
    if key in ("Delete", "Backspace") and not target.editable and (key == "Delete" or "Meta" in modifiers):
        return "delete"
    if key in ("Enter", "Space") and not modifiers and target.element.role in ("button", "menuitem", "link"):
        return classify_click(target)
    is_shortcut_letter = len(key) == 1 and ("Alt" in modifiers or not target.editable)
    # The role is "window" if the focused control is unknown, and it may be a button.
    may_press_button = key == "Enter" or (key == "Space" and target.element.role in ("window", "button"))
    return _classify_default_buttons(target) if may_press_button or is_shortcut_letter else None


def classify_key_press(target: Target, chord: Chord) -> RiskKind | None:
    if target.terminal or (target.native and (frozenset(chord.modifiers), chord.key) in _LAUNCHER_CHORDS):
        return "terminal"
    has_command_modifier = bool({"Control", "Meta"} & set(chord.modifiers))
    if (has_command_modifier and chord.key == "v") or str(chord) == "Shift+Insert":
        if target.file_manager:
            return None if target.editable else "change"
        return "send"  # the user's clipboard may contain sensitive data
    if target.native:
        return _classify_native_keys(target, chord)
    if chord.key == "Delete" and not target.editable:
        return "delete"
    if chord.key == "Enter" and (target.editable or target.enter_buttons):
        return classify_enter(target)
    return classify_click(target) if chord.key in ("Enter", "Space") else None


def classify_enter(target: Target) -> RiskKind | None:
    """Classify Enter in `target` like a click on the button that it activates."""
    if target.native:
        return _classify_default_buttons(target)
    if target.submits:  # Enter also submits a form that has no button
        return _classify_button(next(iter(target.enter_buttons), "Submit"), target)
    if target.search or target.element.role == "searchbox":
        return None
    kinds = [_classify_button(name, target) for name in target.enter_buttons]
    return next((kind for kind in kinds if kind in ("pay", "send")), None)


def build_risk(kind: RiskKind | None, summary: str, target: Target, is_flagged: bool = False) -> Risk | None:
    if not (kind := kind or ("flagged" if is_flagged else None)):
        return None
    return Risk(kind, target.place, f"{summary} on {target.place}? {_CONSEQUENCES[kind]}")
