"""Replaces the ways in which a task reached a document with `open_file`, which works from any state."""

import itertools
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from app.protocol.actions import get_action
from app.protocol.desktop_trace import DesktopTrace, WindowTrace
from app.routines.desktop.recorded_actions import RecordedAction, create_action

_SWITCHING_TOOLS = ("open_app", "window")


def rewrite_opening_actions(
    actions: Sequence[RecordedAction], source_moments: Container[int]
) -> list[RecordedAction]:
    """`source_moments` are the action counts at which the task saw a value that it used."""
    _skip_tips(actions)
    for index, dialog_actions in list_dialog_runs(actions):
        _replace_open_dialog(actions[:index], dialog_actions)
    kept = [action for action in actions if not action.is_dropped]
    for action in kept:
        window = action.desktop.after
        is_switch = action.tool in _SWITCHING_TOOLS or (
            action.role == "tab"
            and action.is_plain_click
            and window.document != action.desktop.before.document
        )
        if is_switch and window.document and window.dialog is None:
            _convert_to_open_file(action, window.document)
    for action, next_action in itertools.pairwise(kept):
        is_detour = next_action.tool == "open_file" and action.trace.moment not in source_moments
        # An application that the task only started shows an empty document.
        action.is_dropped = is_detour and (action.tool == "open_app" or action.is_derived)
    first = next((action for action in actions if not action.is_dropped), None)
    if not first or (get_action(first.tool).is_entry_point and 0 not in source_moments):
        return list(actions)
    return [*_build_entry_actions(first, actions), *actions]


def build_reading_entry(window: WindowTrace, program: str) -> list[RecordedAction]:
    """Return the action that opens `window`'s document, for a task that began with it in front."""
    return [create_action("open_file", {"path": window.document}, 0, program, window)] * bool(window.document)


def list_dialog_runs(actions: Sequence[RecordedAction]) -> Iterator[tuple[int, list[RecordedAction]]]:
    """Yield each run of consecutive actions in dialogs, with the index of its first action."""
    entries = [(index, action) for index, action in enumerate(actions) if not action.is_dropped]
    for is_dialog, group in itertools.groupby(
        entries, lambda entry: entry[1].desktop.before.dialog is not None
    ):
        if is_dialog:
            run = list(group)
            yield run[0][0], [action for _, action in run]


def _skip_tips(actions: Sequence[RecordedAction]) -> None:
    """A replay closes a tip of the day whenever one appears."""
    previous = None
    for action in actions:
        switches_to_tip = action.tool == "window" and action.desktop.after.is_tip
        if switches_to_tip or (action.desktop.before.is_tip and not get_action(action.tool).is_entry_point):
            action.is_dropped = True
            if previous:
                previous.update_desktop_trace(after=action.desktop.after)
        else:
            previous = action


def _replace_open_dialog(earlier: Sequence[RecordedAction], run: Sequence[RecordedAction]) -> None:
    path, first_window = run[-1].desktop.after.document, run[0].desktop.before
    if not path or path == first_window.document or first_window.is_directory:
        return
    chooser = list(
        itertools.takewhile(lambda action: action.desktop.before.dialog == first_window.dialog, run)
    )
    names = {Path(text.strip()).name for action in chooser for text in (action.text, action.name)}
    if Path(path).name not in names or any(action.changes_files for action in run):
        return
    openers = [action for action in earlier if not action.is_dropped]
    for action in reversed(openers):  # one key or button, or a path through the menus
        if action.tool not in ("click", "press") or (action is not openers[-1] and action.role != "menuitem"):
            break
        action.is_dropped = True
    for action in chooser[:-1]:
        action.is_dropped = True
    _convert_to_open_file(chooser[-1], path)


def _convert_to_open_file(action: RecordedAction, path: str) -> None:
    action.step = action.step.model_copy(update={"tool": "open_file", "arguments": {"path": path}})
    action.trace = action.trace.model_copy(update={"on": None, "sources": (), "naming": (), "asks": ()})
    action.desktop, action.is_derived = DesktopTrace(after=action.desktop.after), True


def _build_entry_actions(first: RecordedAction, actions: Sequence[RecordedAction]) -> list[RecordedAction]:
    window, program = first.desktop.before, first.trace.address
    if window.document or not window.has_content or not any(action.changes_files for action in actions):
        return build_reading_entry(window, program)
    # The task saved a new document. Its title ends with the application's name, as in "Untitled 1 - Calc".
    _, separator, application = window.title.rpartition(" - ")
    return [create_action("open_app", {"name": application if separator else program}, 0, program, window)]
