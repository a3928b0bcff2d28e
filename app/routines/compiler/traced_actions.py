"""Pairs each action of a task with its final effect and the screens that were recorded around it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from app.protocol.actions import ActionSpec, get_action
from app.protocol.task import Step, WriteRecord
from app.protocol.trace import CandidateSet, RecordedScreen, Trace, ValueSource
from app.routines.compiler.normalization import (
    merge_dropdown_clicks,
    rename_moved_downloads,
    retain_partial_entries,
)
from app.screens.action_tools import MASKED_TEXT
from app.screens.snapshot import Element, ScrollExtent, Snapshot, quote_text
from app.store.secrets import SECRET_PLACEHOLDER

FILE_TOOLS = ("extract_table", "save_download", "move_file", "append_row")


@dataclass(eq=False)
class TracedAction:
    step: Step
    trace: Trace  # includes every effect observed before the next action
    before: Snapshot | None = None  # None if the task recorded no snapshots
    after: Snapshot | None = None
    writes: tuple[WriteRecord, ...] = ()  # includes those that ended before the next action
    parameter_name: str | None = None  # set if the entire text is one parameter
    sources: list[ValueSource] = field(default_factory=list)
    boxes: list[TracedAction] = field(default_factory=list)  # one for each character of its text
    part_name: str = ""  # names the text, if this is one of another action's `parts`
    constant_prefix: str = ""  # the directory of its path, which `text` leaves out
    is_one_time_code: bool = False
    is_in_popup: bool = False  # its element is in a menu that the previous action opened
    is_login: bool = False
    is_optional: bool = False
    has_session_effect: bool = False  # where it leads depends on whether the browser is logged in
    is_on_record: bool = False  # its screen shows a record that a parameter or an earlier step selected

    @property
    def spec(self) -> ActionSpec:
        return get_action(self.step.tool)

    @property
    def text(self) -> str:
        text = "" if self.parts else str(self.step.arguments.get(self.spec.text_argument, ""))
        return text.removeprefix(self.constant_prefix)

    @cached_property
    def parts(self) -> list[TracedAction]:
        """For a call with several texts, one action for each, so that each can be a parameter."""
        arguments = self.step.arguments
        match self.step.tool:
            case "upload" if isinstance(arguments["path"], list):
                texts = [("file", path) for path in arguments["path"]]
            case "move_file":
                texts = [("source", arguments["source"]), ("destination", arguments["destination"])]
            case "append_row":
                texts = [("file", arguments["path"]), *arguments["cells"].items()]
            case _:
                return []
        return [
            TracedAction(
                self.step.model_copy(update={"tool": "upload", "arguments": {"path": str(text)}}),
                self.trace,
                part_name=name,
            )
            for name, text in texts
        ]

    @property
    def entered_texts(self) -> list[str]:
        return [part.text for part in self.parts or [self]]

    @property
    def candidates(self) -> CandidateSet | None:
        return self.trace.snapshots.on if self.trace.snapshots else None

    @property
    def has_side_effect(self) -> bool:
        is_file_step = self.step.tool in FILE_TOOLS
        return bool(self.writes or self.trace.asks or self.trace.effect.download or is_file_step)

    @property
    def types_secret(self) -> bool:
        return self.text == MASKED_TEXT or bool(SECRET_PLACEHOLDER.search(self.text))

    def is_typing(self, value: str) -> bool:
        """Return True if it enters `value`. A code may have been given in groups, as in "123 456"."""
        return bool(value) and self.text in (
            value,
            "".join(value.split()) if self.is_one_time_code else value,
        )

    @property
    def user_answer(self) -> str:
        return self.step.user_answer.split("\n")[0].strip()


@dataclass
class TaskRecording:
    actions: list[TracedAction]
    finish: TracedAction | None
    start_location: str
    screens: list[tuple[int, Snapshot]]  # with the action count at which each was visible; oldest first


def load_recording(task_steps: Sequence[Step]) -> TaskRecording:
    before_by_number, screens = _load_screens(task_steps)
    steps = rename_moved_downloads(merge_dropdown_clicks(retain_partial_entries(task_steps)))
    traced = [(step, step.trace) for step in steps if step.trace]
    last_traces = {trace.moment: trace for _, trace in traced}
    last_screens = dict(screens)
    actions, writes = [], dict[int, tuple[WriteRecord, ...]]()
    for step, trace in traced:
        for write in step.writes:
            moment = trace.moment - (write.from_earlier_action and not get_action(step.tool).read_only)
            writes[moment] = (*writes.get(moment, ()), write)
    for step, trace in traced:
        if step.tool == "ask_user":
            actions.append(TracedAction(step, trace))
        elif not get_action(step.tool).read_only:
            actions.append(
                TracedAction(
                    step,
                    _merge_final_effect(trace, last_traces[trace.moment]),
                    before_by_number.get(step.number),
                    last_screens.get(trace.moment) if trace.snapshots else None,
                    writes.get(trace.moment, ()),
                )
            )
    for previous, action in itertools.pairwise(actions):
        action.is_in_popup = _is_in_popup(action, previous)
    finish = next((TracedAction(*pair) for pair in reversed(traced) if pair[0].tool == "finish"), None)
    return TaskRecording(actions, finish, next((trace.address for _, trace in traced), ""), screens)


def number_task_steps(task_steps: Sequence[Step]) -> list[Step]:
    return [step.model_copy(update={"number": number}) for number, step in enumerate(task_steps, 1)]


def _is_in_popup(action: TracedAction, previous: TracedAction) -> bool:
    element, opener, effect = action.trace.on, previous.trace.on, previous.trace.effect
    if not (element and opener and previous.step.tool == "click") or effect.address:
        return False
    label = f"{element.role} {quote_text(element.name)}"
    if previous.before and action.before:
        old_count, new_count = (
            sum(line.label == label for line in screen.elements)
            for screen in (previous.before, action.before)
        )
        is_new = new_count == old_count + 1
    else:
        is_new = any(line.startswith(label) for line in effect.controls)
    # A button that shows more rows also adds elements, but it is in no row and does not expand.
    return is_new and (opener.in_row or effect.state == "expanded")


def _load_screens(steps: Sequence[Step]) -> tuple[dict[int, Snapshot], list[tuple[int, Snapshot]]]:
    """Return the screen before each step, by its number, and every screen with its action count."""
    before_by_number, screens, current = {}, list[tuple[int, Snapshot]](), None
    for step in steps:
        if not (trace := step.trace) or not (record := trace.snapshots):
            continue
        if current := _build_snapshot(record.before) or current:
            before_by_number[step.number] = current
            screens.append((trace.moment - (not get_action(step.tool).read_only), current))
        if current := _build_snapshot(record.after) or current:
            screens.append((trace.moment, current))
    return before_by_number, screens


def _build_snapshot(screen: RecordedScreen | None) -> Snapshot | None:
    if not screen:
        return None
    lines = (
        line if isinstance(line, str) else Element(index, line[0], line[1], line[3], tuple(line[2].split()))
        for index, line in enumerate(screen.lines)
    )
    return Snapshot(None, "", tuple(lines), ScrollExtent(below=0 if screen.is_complete else 1))


def _merge_final_effect(trace: Trace, last_trace: Trace) -> Trace:
    """Merge both effects: a transient message may be only in `trace`, a slow page only in `last_trace`."""
    effect = last_trace.effect
    if not effect.texts and trace.effect.texts and not effect.address:
        effect = effect.model_copy(update={"texts": trace.effect.texts, "change": True})
    element = trace.on
    if element and element.role == "combobox" and f'combobox "{effect.value}"' in effect.controls:
        # Its name is its selected option.
        element = element.model_copy(update={"name": "", "named": False})
    return trace.model_copy(update={"on": element, "effect": effect, "title": last_trace.title})
