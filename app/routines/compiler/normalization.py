"""Rewrites of a task's recorded steps, before they are compiled to a routine."""

import itertools
from collections.abc import Container, Sequence
from pathlib import PurePath

from app.protocol.actions import ACTIONS
from app.protocol.task import Step
from app.screens.matching.resolver import format_line
from app.screens.snapshot import Element

_READ_ONLY_TOOLS = [name for name, action in ACTIONS.items() if action.read_only]
_SEARCH_TOOLS = {"scroll", *_READ_ONLY_TOOLS} - {"ask_user", "finish"}


def retain_partial_entries(steps: Sequence[Step]) -> list[Step]:
    """Marks a failed `type` step as successful if it left text in a field that no later step acted on.

    Without the step, a replay would submit the form with that field empty and report success.
    """
    retained = list(steps)
    for index, step in enumerate(steps):
        trace = step.trace
        if step.ok or not (trace and trace.on and trace.effect.value and trace.effect.change):
            continue
        later_fields = (later.trace.on for later in steps[index + 1 :] if later.trace and later.trace.on)
        if not any((field.role, field.name) == (trace.on.role, trace.on.name) for field in later_fields):
            retained[index] = step.model_copy(update={"ok": True})
    return retained


def merge_dropdown_clicks(steps: Sequence[Step]) -> list[Step]:
    """The successful steps, with one `select` for each click on a combobox and then on one of its options.

    The scroll steps between the two clicks reach only the recorded option; `select` searches the whole list.
    """
    selected_refs = {step.arguments.get("ref") for step in steps if step.tool == "select"}
    merged: list[Step] = []
    for step in (step for step in steps if step.ok):
        index = len(merged) - 1
        while index >= 0 and merged[index].tool in _SEARCH_TOOLS:
            index -= 1
        if index >= 0 and (select_step := _build_select_step(merged[index], step, selected_refs)):
            merged[index:] = [select_step]
        else:
            merged.append(step)
    return merged


def rename_moved_downloads(steps: Sequence[Step]) -> list[Step]:
    """Replace a `move_file` of the new download, whose name differs on each run, by `save_download`."""
    renamed = list(steps)
    for index, (previous, step) in enumerate(itertools.pairwise(steps), 1):
        is_after_download = previous.trace and previous.trace.effect.download
        if (
            step.tool == "move_file"
            and is_after_download
            and PurePath(step.arguments["source"]).name in previous.output
        ):
            arguments = {"path": step.arguments["destination"]}
            renamed[index] = step.model_copy(update={"tool": "save_download", "arguments": arguments})
    return renamed


def _build_select_step(expand_step: Step, option_step: Step, selected_refs: Container[object]) -> Step | None:
    """Return None unless `expand_step` expanded a combobox and `option_step` set its value."""
    if not (
        expand_step.trace
        and option_step.trace
        and _is_plain_click(expand_step)
        and _is_plain_click(option_step)
    ):
        return None
    combobox, option, effect = expand_step.trace.on, option_step.trace.on, option_step.trace.effect
    if not (
        combobox and option and combobox.role == "combobox" and expand_step.trace.effect.state == "expanded"
    ):
        return None
    if effect.address or not effect.gone or option.role not in ("option", "clickable"):
        return None
    if format_line(Element(None, "combobox", combobox.name, option.name, ("collapsed",))) in effect.controls:
        effect = effect.model_copy(update={"value": option.name})
    elif option.name not in effect.texts and expand_step.arguments["ref"] not in selected_refs:
        return None
    trace = expand_step.trace.model_copy(update={"moment": option_step.trace.moment, "effect": effect})
    return expand_step.model_copy(
        update={"tool": "select", "arguments": {"option": option.name}, "trace": trace}
    )


def _is_plain_click(step: Step) -> bool:
    return step.tool == "click" and step.arguments.keys() == {"ref"} and not (step.trace and step.trace.asks)
