"""Recognises a value typed into a row of one-character boxes, and one-time codes."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from app.routines.compiler.traced_actions import TaskRecording, TracedAction
from app.screens.matching.resolver import FIELD_ROLES
from app.screens.tracing.provenance import find_value_sources, generalize_numbers

MIN_BOX_COUNT = 4
MAX_ACTIONS_AFTER_PASSWORD = 3


def merge_code_entries(recording: TaskRecording) -> None:
    """Replace the actions on each row of boxes with one action, and set `is_one_time_code`."""
    actions: list[TracedAction] = []
    for box_key, group in itertools.groupby(recording.actions, _get_box_key):
        boxes = list(group)
        actions += [_merge_boxes(boxes, recording)] if box_key and len(boxes) >= MIN_BOX_COUNT else boxes
    recording.actions = actions
    for index, action in enumerate(actions):
        if not (element := action.trace.on) or not action.spec.types_text or action.types_secret:
            continue
        previous_actions = actions[max(index - MAX_ACTIONS_AFTER_PASSWORD, 0) : index]
        fields = (
            [line for line in action.before.elements if line.role in FIELD_ROLES] if action.before else []
        )
        is_second_factor = (
            any(previous.types_secret for previous in previous_actions)
            and bool(re.fullmatch(r"\d{3,4}[ -]?\d{3,4}", action.text))
            and len(fields) == 1
            and not _is_echoed(action.text, actions[index:])
            and element.role != "searchbox"
        )
        # Pages move the focus from box to box, so the whole code can be typed into the first one.
        is_in_boxes = bool(action.boxes) or (action.text[:1] == action.trace.effect.value != action.text)
        action.is_one_time_code = (
            element.is_one_time_code or is_second_factor or (is_in_boxes and action.text.isdecimal())
        )


def _is_echoed(text: str, actions: Sequence[TracedAction]) -> bool:
    """A site shows a number that was looked up, or has it in a URL, but never a one-time code."""
    effects = (action.trace.effect for action in actions)
    return any(text in line for effect in effects for line in (effect.address, *effect.texts))


def _get_box_key(action: TracedAction) -> tuple[str, ...] | None:
    element = action.trace.on
    # The fields of a table's column are separate values, such as the quantity of each row.
    if action.step.tool != "type" or len(action.text) != 1 or not element or any(element.columns):
        return None
    if element.in_row and action.candidates:
        rows = {other.row for other in action.candidates.others if other.name == element.name and other.row}
        if len(rows - {element.row}) >= MIN_BOX_COUNT - 1:
            return None
    return element.role, generalize_numbers(element.name), element.section


def _merge_boxes(boxes: list[TracedAction], recording: TaskRecording) -> TracedAction:
    first, last, text = boxes[0], boxes[-1], "".join(box.text for box in boxes)
    screens = [(moment, screen.lines) for moment, screen in recording.screens if moment < first.trace.moment]
    sources = [source for source in find_value_sources(text, screens[::-1], ()) if source.value == text]
    effect = last.trace.effect.model_copy(update={"value": None})
    return replace(
        first,
        step=first.step.model_copy(update={"arguments": {**last.step.arguments, "text": text}}),
        trace=first.trace.model_copy(update={"sources": tuple(sources), "computed": False, "effect": effect}),
        after=last.after,
        boxes=boxes,
    )
