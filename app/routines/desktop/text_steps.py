"""Keeps the position at which a task typed into a document's text by its meaning."""

import itertools
from collections.abc import Sequence
from typing import Any

from app.protocol.actions import get_action
from app.routines.desktop.parameters import ParameterSource
from app.routines.desktop.recorded_actions import RecordedAction

_ABSOLUTE_CHORDS = ("Control+End", "Control+Home", "Meta+ArrowDown", "Meta+ArrowUp")


def rewrite_text_actions(actions: Sequence[RecordedAction], parameters: ParameterSource) -> None:
    """Leave `cursor` and `preceding` only in the traces whose steps must move the cursor or check it."""
    kept = [action for action in actions if not action.is_dropped]
    for index, action in enumerate(kept):
        if not (text := action.desktop.text) or not text.is_changed:
            continue
        moves = list(itertools.takewhile(_moves_text_cursor, reversed(kept[:index])))[::-1]
        origin = kept[index - len(moves) - 1] if index > len(moves) else None
        # After a search or other typing, the cursor is where those steps left it.
        is_from_opening = not origin or get_action(origin.tool).is_entry_point or origin.changes_files
        is_absolute = is_from_opening or any(str(move.chord) in _ABSOLUTE_CHORDS for move in moves)
        extends_named_line = text.cursor == "end" and parameters.is_mentioned(text.preceding)
        if action.tool == "type":
            if text.cursor in ("end", "new_line") and 0 < text.length < len(action.text):
                arguments = {"text": action.text[text.length :]}
                action.step = action.step.model_copy(update={"tool": "write", "arguments": arguments})
            else:
                _update_text_trace(action, cursor=None)
            _update_text_trace(action, preceding="")
        elif text.cursor and is_absolute and not (extends_named_line and "\n" not in action.text[:1]):
            for move in moves:
                move.is_dropped = True
            _update_text_trace(action, preceding="")
        else:
            _update_text_trace(action, cursor=None, preceding=text.preceding if is_absolute else "")
            if is_from_opening and moves and moves[0].is_navigation_key:
                _update_text_trace(moves[0], cursor="start")
    for action in kept:
        if action.desktop.text and get_action(action.tool).types_text:
            action.update_desktop_trace(label="text")
            for line in action.text.splitlines() if "\n" in action.text.strip() else ():
                if parameters.is_unused(line):
                    parameters.add_parameter("line", line.strip())


def remove_search_term_sources(actions: Sequence[RecordedAction]) -> None:
    """Text from a document that is typed into a field of its own window is a search term, not a copy."""
    documents = {action.trace.moment: action.desktop.after for action in actions}
    for action in actions:
        desktop = action.desktop
        if not (desktop.text or desktop.cells or desktop.label) and (document := desktop.before.document):
            sources = tuple(
                source
                for source in action.trace.sources
                if not (window := documents.get(source.moment)) or window.document != document
            )
            action.trace = action.trace.model_copy(update={"sources": sources})


def _moves_text_cursor(action: RecordedAction) -> bool:
    return action.tool == "scroll" or (
        bool(action.desktop.text) and (action.is_navigation_key or action.is_plain_click)
    )


def _update_text_trace(action: RecordedAction, **changes: Any) -> None:
    if text := action.desktop.text:
        action.update_desktop_trace(text=text.model_copy(update=changes))
