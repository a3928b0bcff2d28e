"""A run of typed characters, and the evidence that decides whether and how it is recorded.

Characters are recorded only if they are known to have gone to a control that displays them.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from app.screens.desktop.observer import Observation
from app.screens.desktop.system import Window
from app.screens.desktop.tracing.text import contains_text
from app.screens.desktop.tree import AccessibilityNode
from app.screens.keys import Chord

_CURSOR_KEYS = ("ArrowLeft", "ArrowRight", "Home", "End", "Delete", "Backspace")


class FocusKind(Enum):
    UNKNOWN = auto()
    PASSWORD = auto()
    FIELD = auto()  # its whole value is recorded
    TEXT = auto()  # a document's body, or another control with several lines
    SHEET = auto()
    CONTROL = auto()  # not editable, so a character acts as a shortcut


@dataclass(frozen=True)
class Focus:
    kind: FocusKind = FocusKind.UNKNOWN
    node: AccessibilityNode | None = None
    observation: Observation | None = None

    @classmethod
    def from_observation(cls, observation: Observation, node: AccessibilityNode | None = None) -> Focus:
        """`node` is a control that the user has clicked since `observation`."""
        state, tree = observation.state, observation.state.tree
        if not node:
            # The keys go to the field, although a row of its completion pop-up may be selected.
            fields = (other for other in tree.nodes if other.editable and "focused" in other.states)
            node = next(fields, None) if state.has_completion_popup else tree.focused_node
        if not node or node.is_terminal:
            return cls(observation=observation)
        table = tree.sheet_node
        if node.is_password:
            kind = FocusKind.PASSWORD
        elif table and not node.is_in_popup and (node.address == table.address or node.role == "paragraph"):
            kind, node = FocusKind.SHEET, table  # the paragraph is a cell's editor
        elif node.editable:
            kind = FocusKind.TEXT if node.multiline else FocusKind.FIELD
        else:
            kind = FocusKind.CONTROL
        return cls(kind, node, observation)


@dataclass
class TypingRun:
    window: Window | None  # that had the keyboard focus
    start_time: float
    last_key_time: float
    text: str = field(default="", repr=False)
    first_separator_time: float = math.inf  # of a tab or a line break
    is_edited: bool = False  # `text` alone does not determine the field's value
    select_all_chord: Chord | None = None  # set if the user selected the field's whole value

    def add_text(self, text: str, time: float) -> None:
        self.text, self.last_key_time = self.text + text, time

    def try_add_key(self, chord: Chord, kind: FocusKind, time: float) -> bool:
        """Return True if the key only edits the run's text, and so is not a step of its own."""
        modifiers, key = set(chord.modifiers), chord.key
        is_multiline = kind in (FocusKind.TEXT, FocusKind.SHEET)
        can_erase = self.text and not (kind is FocusKind.SHEET and self.text[-1] in "\t\n")
        if key == "Backspace" and not modifiers and can_erase and kind is not FocusKind.CONTROL:
            self.text = self.text[:-1]
        elif key in ("Enter", "Tab") and not modifiers and is_multiline:
            self.text += "\n" if key == "Enter" else "\t"
            self.first_separator_time = min(self.first_separator_time, time)
        elif kind is FocusKind.PASSWORD and key not in ("Enter", "Tab", "Escape"):
            pass
        elif kind is FocusKind.FIELD and key == "a" and modifiers in ({"Control"}, {"Meta"}):
            self.text, self.is_edited, self.select_all_chord = "", False, chord
        elif kind is FocusKind.FIELD and key in _CURSOR_KEYS and "Alt" not in modifiers:
            self.is_edited = True
        else:
            return False
        self.last_key_time = time
        return True

    def resolve_field_value(
        self, node: AccessibilityNode, initial_value: str, observations: Sequence[Observation]
    ) -> str | None:
        """Return the final value of the field `node`, from the `observations` made since the run began."""
        readings = [
            (observation.start_time, other.value)
            for observation in observations
            for other in observation.state.tree.nodes
            if other.key == node.key
        ]
        time, value = readings[-1] if readings else (-math.inf, "")
        if time > self.last_key_time and (self.is_edited or self.text.casefold() in value.casefold()):
            return value
        # The field closed or was cleared before it was read again, or the program formatted the text.
        has_password_field = any(
            other.is_password for observation in observations for other in observation.state.tree.nodes
        )
        if time > self.last_key_time and value not in ("", initial_value):
            return value
        if self.is_edited or has_password_field or (time > self.last_key_time and value):
            return None
        return self.text if self.select_all_chord else _extend_value(value, initial_value, self.text)

    def resolve_document_text(self, before: str, after: str | None) -> str | None:
        """Return the text that the run inserted into a document. `after` is None if it was not read."""
        if after is None or contains_text(after, self.text):
            return self.text
        if after == before:
            return None
        # An input method or autocorrect changed the characters.
        start = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, before, after, strict=False)))
        is_insertion = len(after) > len(before) and after.endswith(before[start:])
        return after[start : len(after) - len(before) + start] if is_insertion else self.text


def _extend_value(partial_value: str, initial_value: str, text: str) -> str:
    """Return the value after all of `text`, given the field's `partial_value` after a prefix of it."""
    for length in range(len(text) if partial_value != initial_value else 0, 0, -1):
        before, typed_part, after = partial_value.partition(text[:length])
        if typed_part and initial_value.startswith(before):
            return before + text + (after if initial_value.endswith(after) else "")
    return text
