"""Converts the user's keys on the desktop to steps."""

import math
from collections.abc import Hashable

from app.routines.recorder.desktop_steps import DesktopStepList, discard_steps
from app.routines.recorder.observation_history import ObservationHistory
from app.routines.recorder.typing_run import Focus, FocusKind, TypingRun
from app.screens import risk
from app.screens.action_tools import MASKED_TEXT
from app.screens.desktop.cell_range import CellPosition, format_cell
from app.screens.desktop.observer import Observation, ObservedInput
from app.screens.desktop.snapshot_builder import build_target
from app.screens.desktop.system import Window
from app.screens.desktop.tree import AccessibilityNode
from app.screens.keys import Chord
from app.screens.screen import Target

_CELL_OFFSETS = {"ArrowUp": (-1, 0), "ArrowDown": (1, 0), "ArrowLeft": (0, -1), "ArrowRight": (0, 1)}


class KeyboardConverter:
    def __init__(self, step_list: DesktopStepList, history: ObservationHistory) -> None:
        self.run: TypingRun | None = None
        self.focus_time = -math.inf  # of the last input that may have moved the focus
        self._step_list = step_list
        self._history = history
        self._predicted_focus = Focus()  # stands in until the window is read after `focus_time`
        self._predicted_cell: CellPosition | None = None

    def set_focus_moved(
        self, time: float, observation: Observation | None = None, clicked: AccessibilityNode | None = None
    ) -> None:
        self.focus_time, self._predicted_focus, self._predicted_cell = time, Focus(), None
        if observation and clicked and clicked.editable:
            self._predicted_focus = Focus.from_observation(observation, clicked)
            self._predicted_cell = clicked.cell

    async def record_key(self, observed: ObservedInput, window: Window | None) -> None:
        chord, text, time = observed.event.chord, observed.event.text, observed.time
        assert chord
        if (previous_run := self.run) and _get_id(previous_run.window) != _get_id(window):
            await self.end_run(time)
            self.set_focus_moved(previous_run.last_key_time)
        focus = self._find_focus(window, time)
        run = self.run or TypingRun(window, time, time)
        if text and not (text == " " and not self.run and focus.kind is FocusKind.CONTROL):
            run.add_text(text, time)
        elif not run.try_add_key(chord, focus.kind, time):
            # Between a compose key and its result, a key has neither text nor a function.
            if len(chord.key) > 1 or (chord.key and set(chord.modifiers) - {"Shift"}):
                await self._record_chord(chord, window, focus, time)
            return
        self.run = run

    async def end_run(self, time: float, *, with_enter: bool = False) -> bool:
        """Record the run as a step. Return True if that step includes pressing Enter."""
        run, self.run = self.run, None
        if not run or not run.window:
            return False
        focus = self._find_focus(run.window, time)
        if focus.kind is FocusKind.UNKNOWN:
            focus = self._find_changed_field(run) or focus
        if not (observation := focus.observation or self._find_observation(run.window, run.start_time)):
            return False
        step_list = self._step_list
        earlier = self._history.list_observations(run.window.id, self.focus_time, run.start_time)
        await step_list.enter_window(earlier[-1] if earlier else observation, run.start_time)
        if earlier and step_list.observation is not earlier[-1]:
            await step_list.record_observation(earlier[-1])
        later = self._history.list_observations(run.window.id, run.last_key_time, math.inf)
        final = next((other for other in reversed(later) if other.end_time < time), None)
        text = await self._resolve_text(run, focus, final, next(iter(later), None), time)
        target = self._build_typing_target(focus, observation)
        has_enter = with_enter and focus.kind is FocusKind.FIELD and text is not None
        if focus.kind in (FocusKind.FIELD, FocusKind.PASSWORD):
            if not (has_enter or run.text or run.is_edited or focus.kind is FocusKind.PASSWORD):
                if chord := run.select_all_chord:  # for example, before Copy
                    await step_list.begin_step("press", {"keys": str(chord)}, run.start_time, [target])
                return False
            self._discard_focusing_steps(target)
            arguments = {
                "text": MASKED_TEXT if text is None else text,
                **({"enter": True} if has_enter else {}),
            }
            risk_kind = risk.classify_typing(target, enter=has_enter)
            await step_list.begin_step("type", arguments, run.start_time, [target], risk_kind)
        elif text != "":
            text = MASKED_TEXT if text is None else text
            risk_kind = None if text == MASKED_TEXT else risk.classify_cursor_typing(target, text)
            await step_list.begin_step("write", {"text": text}, run.start_time, [target], risk_kind)
        if final and not has_enter:
            await step_list.record_observation(final)
        return has_enter

    async def _record_chord(self, chord: Chord, window: Window | None, focus: Focus, time: float) -> None:
        had_run = bool(self.run)
        if not await self.end_run(time, with_enter=chord == Chord((), "Enter")) and window:
            observation = focus.observation or self._find_observation(window, time)
            # Without a tree, the key's target is unknown.
            if observation and observation.state.content_nodes:
                if not had_run:
                    await self._step_list.enter_window(observation, time)
                target = _build_target(focus.node, observation)
                risk_kind = risk.classify_key_press(target, chord)
                await self._step_list.begin_step("press", {"keys": str(chord)}, time, [target], risk_kind)
        cell = self._predicted_cell if had_run else self._find_active_cell(window, time)
        self.set_focus_moved(time)
        if focus.kind is FocusKind.SHEET and cell and (offset := _CELL_OFFSETS.get(str(chord))):
            self._predicted_focus = focus
            self._predicted_cell = max(cell[0] + offset[0], 0), max(cell[1] + offset[1], 0)

    async def _resolve_text(
        self,
        run: TypingRun,
        focus: Focus,
        final: Observation | None,
        following: Observation | None,
        time: float,
    ) -> str | None:
        """Return the text to record, or None if it must not be recorded.

        `final` is the last observation before the input at `time`, and `following` the first after the run.
        """
        before = self._step_list.observation
        assert before and run.window
        if not focus.node or focus.kind in (FocusKind.UNKNOWN, FocusKind.PASSWORD):
            return None
        if focus.kind is FocusKind.FIELD:
            observations = self._history.list_observations(run.window.id, run.start_time, time)
            observations += [following] if following and not final else []
            initial_value = _get_value(focus.node.key, before)
            return run.resolve_field_value(focus.node, initial_value, [before, *observations])
        after = final or following
        if focus.kind is FocusKind.TEXT:
            is_in_body = focus.observation and focus.node.key in focus.observation.snapshot.body_keys
            if (before_text := before.snapshot.text) is not None and is_in_body:
                return run.resolve_document_text(before_text, after.snapshot.text if after else None)
            after_value = _get_value(focus.node.key, after) if after else None
            return run.resolve_document_text(_get_value(focus.node.key, before), after_value)
        has_password_field = any(node.is_password for node in (after or before).state.tree.nodes)
        is_unchanged = final and final is not before and final.snapshot.lines == before.snapshot.lines
        if has_password_field or (is_unchanged and focus.kind is FocusKind.CONTROL):
            return None
        if focus.kind is FocusKind.SHEET:
            if not (cell := self._find_active_cell(run.window, min(run.first_separator_time, time))):
                return None
            if before.snapshot.active_cell != format_cell(*cell):
                await self._step_list.record_observation(before, active_cell=format_cell(*cell))
            last_line = run.text.rpartition("\n")[2]
            self._predicted_cell = cell[0] + run.text.count("\n"), cell[1] + last_line.count("\t")
        return run.text

    def _find_focus(self, window: Window | None, time: float) -> Focus:
        """Return the focus just before `time`, from what was read since the focus last moved."""
        observations = (
            self._history.list_observations(_get_id(window), self.focus_time, time) if window else []
        )
        foci = list(map(Focus.from_observation, observations))
        predicted = self._predicted_focus
        if window and predicted.observation and predicted.observation.snapshot.identity == window.id:
            foci.insert(0, predicted)
        # A window that was just activated has no focused control yet.
        return next((focus for focus in reversed(foci) if focus.node), foci[-1] if foci else Focus())

    def _find_changed_field(self, run: TypingRun) -> Focus | None:
        """Return the one field that a later observation shows to have received the text of `run`."""
        assert run.window
        before = self._find_observation(run.window, run.start_time)
        after = next(iter(self._history.list_observations(run.window.id, run.last_key_time, math.inf)), None)
        if not (before and after and run.text):
            return None
        nodes = [
            node
            for node in after.state.tree.nodes
            if node.editable
            and run.text in node.value
            and (before is after or run.text not in _get_value(node.key, before))
        ]
        return Focus.from_observation(after, nodes[0]) if len(nodes) == 1 and not nodes[0].cell else None

    def _find_active_cell(self, window: Window | None, time: float) -> CellPosition | None:
        observations = self._history.list_observations(_get_id(window), self.focus_time, time)
        cells = (observation.state.tree.active_cell for observation in reversed(observations))
        return next(filter(None, cells), self._predicted_cell)

    def _find_observation(self, window: Window, time: float) -> Observation | None:
        return self._history.find_observation(window, time, self.focus_time)

    def _build_typing_target(self, focus: Focus, observation: Observation) -> Target:
        """Prefer the control as it was before the run. In a word processor, each line break adds one."""
        before = self._step_list.observation or observation
        nodes = (node for node in before.state.tree.nodes if focus.node and node.key == focus.node.key)
        if node := next(nodes, None):
            return _build_target(node, before)
        if (
            focus.kind is FocusKind.TEXT
            and (initial := Focus.from_observation(before)).kind is FocusKind.TEXT
        ):
            return _build_target(initial.node, before)
        return _build_target(focus.node, observation)

    def _discard_focusing_steps(self, target: Target) -> None:
        """A `type` step focuses its field and replaces the value, so the ways to reach it are redundant."""
        discard_steps(
            self._step_list.list_trailing_steps(
                lambda step: (
                    step.arguments.get("keys") in ("Tab", "Shift+Tab")
                    or (
                        step.tool in ("click", "type")
                        and not step.arguments.get("enter")
                        and step.target
                        and step.target.element.key == target.element.key
                    )
                )
            )
        )


def _build_target(node: AccessibilityNode | None, observation: Observation) -> Target:
    assert observation.state.front_window
    return build_target(node, observation.state, observation.state.front_window)


def _get_value(key: Hashable, observation: Observation) -> str:
    return next((node.value for node in observation.state.tree.nodes if node.key == key), "")


def _get_id(window: Window | None) -> Hashable:
    return window and window.id
