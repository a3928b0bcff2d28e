"""Applies the detours and optional steps of a proposal, where the recording confirms them."""

import itertools
from collections.abc import Sequence

from app.routines.compiler.proposal import Proposal
from app.routines.compiler.traced_actions import TaskRecording, TracedAction
from app.screens.matching.resolver import format_line
from app.screens.snapshot import Snapshot


def remove_detours(recording: TaskRecording, proposal: Proposal) -> list[TracedAction]:
    """Return the actions without each run of proposed detours on which no later action depends."""
    actions, retained = recording.actions, list[TracedAction]()
    for is_proposed, group in itertools.groupby(
        actions, lambda action: action.step.number in proposal.detours
    ):
        run = list(group)
        later_actions = actions[actions.index(run[-1]) + 1 :]
        if not (is_proposed and _is_detour(run, later_actions, recording.finish)):
            retained += run
    return retained


def mark_optional_actions(actions: Sequence[TracedAction], proposal: Proposal) -> None:
    """A click is optional only if skipping it loses no write, and a later step shows that the run went on."""
    for action in actions[:-1]:
        is_plain_click = action.step.tool == "click" and action.trace.on and not action.has_side_effect
        is_toggle = action.trace.effect.state in ("checked", "unchecked", "pressed", "selected")
        if action.step.number in proposal.optional and is_plain_click and not is_toggle:
            action.is_optional = True


def _is_detour(
    run: Sequence[TracedAction], later_actions: Sequence[TracedAction], finish: TracedAction | None
) -> bool:
    if any(action.has_side_effect or action.types_secret or action.step.tool == "ask_user" for action in run):
        return False
    moments = range(run[0].trace.moment, run[-1].trace.moment + 1)
    consumers = [*later_actions, *filter(None, [finish])]
    sources = [source for action in consumers for source in (*action.trace.sources, *action.trace.naming)]
    # A value of the screen to which the run returned is also on the screen before it.
    start_screen, end_screen = run[0].before, run[-1].after
    has_returned = bool(start_screen and end_screen and _list_lines(start_screen) == _list_lines(end_screen))
    if any(source.moment in moments[: -1 if has_returned else None] for source in sources):
        return False
    if not later_actions:
        return False
    if later_actions[0].step.tool == "navigate":
        return True
    # The screen is as it was before the run, or the run's text was typed over.
    following = later_actions[0]
    is_overwritten = all(
        action.step.tool == "type" and action.trace.on == following.trace.on for action in run
    )
    is_same_address = run[0].trace.address == following.trace.address
    return is_same_address and (
        (has_returned and not any(action.spec.sets_value for action in run))
        or (
            is_overwritten
            and following.step.tool == "type"
            and not any(a.step.arguments.get("enter") for a in run)
        )
    )


def _list_lines(screen: Snapshot) -> list[str]:
    return [format_line(line) for line in screen.lines]
