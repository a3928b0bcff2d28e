"""The table of screen actions. Code that treats actions differently reads their properties here.

A key is the name of a tool, the `do` of a routine step, or both.
"""

from dataclasses import dataclass, replace
from typing import Literal

RoutineChannel = Literal["browser_use", "computer_use", "user_plugin", "swarm"]
REPEAT_TOOL_NAME = "repeat_steps"
_BROWSER: tuple[RoutineChannel, ...] = ("browser_use",)
_DESKTOP: tuple[RoutineChannel, ...] = ("computer_use",)
_SCREENS = _BROWSER + _DESKTOP


@dataclass(frozen=True)
class ActionSpec:
    # As a routine step:
    channels: tuple[RoutineChannel, ...] = ()  # whose routines may contain it
    required_fields: tuple[str, ...] = ()  # of RoutineStep
    summary: str = ""  # a format string; RoutineStep.format_summary supplies its fields
    is_control: bool = False  # the runner performs it, so it belongs to no channel

    read_only: bool = False  # a screen change after it belongs to the previous action
    idempotent: bool = False  # a batch may rerun a row that got no further than such actions
    needs_input: bool = False  # not offered on a desktop that accepts no synthetic key or pointer events

    text_argument: str = ""  # the argument that can become a routine parameter
    traced_argument: str = ""  # the argument whose text is searched for on earlier screens
    sets_value: bool = False  # it changes the value of a field
    types_text: bool = False  # its `text` may be a password or card detail
    rejects_mask: bool = False  # a call is refused if an argument contains the redaction mask
    may_apply_partially: bool = False  # a failed call can leave an effect, so it is traced too
    targets_focus: bool = False  # it acts on the focused element, and takes no ref
    navigates: bool = False  # it leads to another page or window, whose address is its postcondition
    is_entry_point: bool = False  # a routine can start with it, whatever the screen shows
    only_moves_view: bool = False  # a task with only such actions is a lookup


_TYPING = ActionSpec(
    text_argument="text", traced_argument="text", sets_value=True, types_text=True, rejects_mask=True
)
_OPENING = ActionSpec(idempotent=True, navigates=True, is_entry_point=True)
_CONTROL = ActionSpec(is_control=True, idempotent=True)

ACTIONS = frozendict(
    click=ActionSpec(_SCREENS, ("on",), "{click_verb} {on}"),
    type=replace(
        _TYPING,
        channels=_SCREENS,
        required_fields=("on", "text"),
        summary="Type {quoted_value} into {on}{enter_suffix}",
        idempotent=True,
        may_apply_partially=True,
    ),
    select=ActionSpec(
        _SCREENS,
        ("on", "option"),
        "Choose {quoted_value} in {on}",
        idempotent=True,
        text_argument="option",
        traced_argument="option",
        sets_value=True,
    ),
    press=ActionSpec(_SCREENS, ("keys",), "Press {value}", needs_input=True, targets_focus=True),
    scroll=ActionSpec(
        _SCREENS,
        ("direction",),
        "Scroll {step.direction}",
        idempotent=True,
        needs_input=True,
        only_moves_view=True,
    ),
    drag=ActionSpec(_SCREENS, ("on",), "Drag {on}{destination_suffix}", needs_input=True),
    read=ActionSpec(_SCREENS, ("into",), "Read {step.into} from the screen", read_only=True, idempotent=True),
    ask=ActionSpec(_SCREENS, ("text", "into"), "Ask: {value}", idempotent=True),
    hand_over=ActionSpec(_SCREENS, ("text",), "Hand over to you: {value}"),
    model=ActionSpec(_SCREENS, ("text",), "With a model: {value}"),
    navigate=replace(
        _OPENING,
        channels=_BROWSER,
        required_fields=("url",),
        summary="Open {value}",
        traced_argument="url",
        rejects_mask=True,
        only_moves_view=True,
    ),
    back=ActionSpec(_BROWSER, (), "Go back", idempotent=True, navigates=True, only_moves_view=True),
    tab=ActionSpec(_BROWSER, ("number",), "{tab_verb} tab {step.number}", navigates=True),
    upload=ActionSpec(_BROWSER, ("on", "path"), "Upload {value}", text_argument="path"),
    extract_table=ActionSpec(
        _BROWSER, ("path",), "Save the table to {value}", text_argument="path", traced_argument="path"
    ),
    save_download=ActionSpec(
        _BROWSER, ("path",), "Save the download as {value}", text_argument="path", traced_argument="path"
    ),
    move_file=ActionSpec(
        ("swarm",),
        ("source", "path"),
        "Move {source} to {value}",
        text_argument="destination",
        traced_argument="destination",
    ),
    append_row=ActionSpec(("swarm",), ("path", "cells"), "Add a row to {value}", traced_argument="cells"),
    open_app=replace(
        _OPENING, channels=_DESKTOP, required_fields=("name",), summary="Open {value}", only_moves_view=True
    ),
    open_file=replace(
        _OPENING, channels=_DESKTOP, required_fields=("path",), summary="Open {value}", only_moves_view=True
    ),
    window=replace(_OPENING, channels=_DESKTOP, required_fields=("name",), summary="Switch to {value}"),
    write=replace(
        _TYPING,
        channels=_DESKTOP,
        required_fields=("text",),
        summary="Type {quoted_value}",
        needs_input=True,
        targets_focus=True,
    ),
    set_cell=replace(
        _TYPING, channels=_DESKTOP, required_fields=("cell", "text"), summary="Enter {quoted_value} in {cell}"
    ),
    plugin=ActionSpec(("user_plugin",), ("name",), "Run {value}"),
    for_each=replace(_CONTROL, required_fields=("into",), summary="For each {step.into}{items_suffix}"),
    **{"if": replace(_CONTROL, required_fields=("when",), summary="If {condition}")},
    skip=replace(_CONTROL, summary="Skip this item{condition_suffix}"),
    compute=replace(_CONTROL, required_fields=("into",), summary="Compute {step.into} as {formula}"),
    run=ActionSpec(required_fields=("name",), summary="Run the routine {quoted_value}", is_control=True),
    # Tools that are never routine steps:
    click_at=ActionSpec(),
    drag_at=ActionSpec(),
    fill_cells=ActionSpec(needs_input=True, rejects_mask=True),
    read_cells=ActionSpec(read_only=True, idempotent=True),
    find=ActionSpec(read_only=True, idempotent=True),
    wait=ActionSpec(read_only=True),
    screenshot=ActionSpec(read_only=True),
    zoom=ActionSpec(read_only=True),
    look=ActionSpec(read_only=True),
    ask_user=ActionSpec(read_only=True, idempotent=True),
    finish=ActionSpec(read_only=True, traced_argument="answer"),
)
_OTHER_TOOL = ActionSpec()


def get_action(name: str) -> ActionSpec:
    """A tool that is not in the table, such as a plugin's entry, is neither read-only nor idempotent."""
    return ACTIONS.get(name, _OTHER_TOOL)


def list_step_actions(channel: str) -> list[str]:
    """The values of `do` that a routine of `channel` may use. Empty if the channel has no routines."""
    return [name for name, action in ACTIONS.items() if channel in action.channels]
