"""Builds a routine's steps from the recorded steps of a browser or desktop task."""

from collections.abc import Callable, Sequence
from typing import Any

from app.protocol.actions import get_action
from app.protocol.task import Step
from app.routines.compiler import item_selection, loop_builder, proposal_checks
from app.routines.compiler.action_steps import ActionStepBuilder
from app.routines.compiler.code_entry import merge_code_entries
from app.routines.compiler.file_paths import mark_constant_directories
from app.routines.compiler.loop_builder import LoopPlan
from app.routines.compiler.loop_finder import Repetition, find_repetition
from app.routines.compiler.model_steps import REMAINDER_INSTRUCTION
from app.routines.compiler.optional_steps import mark_optional_actions
from app.routines.compiler.paging import remove_paging
from app.routines.compiler.parameter_finder import find_parameters
from app.routines.compiler.parameters import ParameterExtractor, slugify
from app.routines.compiler.read_steps import ReadPlanner
from app.routines.compiler.traced_actions import TracedAction, load_recording, number_task_steps
from app.routines.desktop.compiler import DesktopCompiler
from app.routines.schema import RoutineStep
from app.routines.serialization import validate_step
from app.routines.values.recorded_requests import RecordedRequests
from app.screens.matching import templates

RepetitionFinder = Callable[[Sequence[TracedAction], ParameterExtractor], Repetition | None]


class StepBuilder:
    def __init__(
        self,
        task_steps: Sequence[Step],
        extractor: ParameterExtractor,
        *,
        is_browser: bool,
        find_loop: RepetitionFinder = find_repetition,
        allows_loop: bool = True,
    ) -> None:
        """Unless `allows_loop`, a model takes over where the task begins to repeat its actions."""
        self.answer_fields: dict[str, Any] = {}  # the Routine fields; set by `build_steps`
        self._extractor = extractor
        self._is_browser = is_browser
        self._desktop = DesktopCompiler(extractor, slugify)
        task_steps = self._desktop.rewrite_steps(number_task_steps(task_steps), is_repair=extractor.is_frozen)
        self._recording = recording = load_recording(task_steps)
        merge_code_entries(recording)
        mark_constant_directories(recording.actions, extractor.request_text)
        recording.actions = proposal_checks.remove_detours(recording, extractor.proposal)
        mark_optional_actions(
            recording.actions, is_answer_read=bool(recording.finish and recording.finish.trace.sources)
        )
        proposal_checks.mark_optional_actions(recording.actions, extractor.proposal)
        self._repetition = repetition = find_loop(recording.actions, extractor)
        self._plan = loop_builder.plan_loop(repetition, extractor) if repetition and allows_loop else None
        self._actions = recording.actions
        if repetition and self._plan:
            first_iteration = repetition.iterations[0]
            self._actions = [
                action
                for action in self._actions
                if action in first_iteration or action not in repetition.actions
            ]
        self._reads = ReadPlanner(recording, extractor, self._desktop)
        self._action_steps = ActionStepBuilder(
            self._actions, extractor, self._reads, RecordedRequests(task_steps)
        )

    @property
    def locator_errors(self) -> list[str]:
        return self._action_steps.locator_errors

    def build_steps(self, *, from_start: bool, include_answer: bool = True) -> list[RoutineStep]:
        """Raise LoopError if the loop does not fit every recorded iteration."""
        extractor, plan = self._extractor, self._plan
        item_name = extractor.reserve_name(plan.name_hint, plan.keys[0]) if plan else ""
        with extractor.bind_value(item_name, plan.keys[0] if plan else None):
            find_parameters(self._actions, extractor)
            if self._is_browser and not plan:
                self._actions[:] = remove_paging(self._actions, extractor)
            self._reads.find_sources(self._actions, include_answer=include_answer)
        steps = self._build_entry_steps() if from_start else []
        for action in self._actions:
            if plan and action in plan.repetition.actions:
                steps += (
                    self._build_loop_steps(plan, item_name) if action is plan.repetition.first_action else []
                )
            elif self._needs_model_from(action):
                return [*steps, validate_step(do="model", text=REMAINDER_INSTRUCTION)]
            else:
                for step in self._build_steps_for(action):
                    if steps and _is_repeated(step, steps[-1]):
                        steps.pop()
                    steps.append(step)
        steps += self._reads.build_steps(None)
        self.answer_fields = self._reads.build_answer_fields()
        return steps

    def build_loop(self) -> RoutineStep:
        """Return only the `for_each` step."""
        extractor, plan = self._extractor, self._plan
        assert plan
        item_name = extractor.reserve_name(plan.name_hint)
        with extractor.bind_value(item_name, plan.keys[0]):
            self._reads.find_sources(plan.repetition.iterations[0], include_answer=False)
        return self._build_loop_steps(plan, item_name)[0]

    def _build_steps_for(self, action: TracedAction) -> list[RoutineStep]:
        # `ask_user` does not advance `moment`, so values seen before it have the same `moment`.
        read_steps = self._reads.build_steps(action.trace.moment - (action.step.tool != "ask_user"))
        steps = self._action_steps.build_steps(action)
        return [*read_steps, *(self._desktop.complete_step(step, action.trace) for step in steps)]

    def _needs_model_from(self, action: TracedAction) -> bool:
        """Return True if the request may mean several items, so that the step count can differ."""
        if self._repetition and action is self._repetition.first_action:
            return True
        if action.step.number in self._extractor.proposal.judged:
            return False
        previous = self._action_steps.get_previous_action(action)
        return item_selection.is_selected_by_rule(action, previous, self._extractor)

    def _build_loop_steps(self, plan: LoopPlan, item_name: str) -> list[RoutineStep]:
        extractor, repetition = self._extractor, plan.repetition
        loop_builder.require_no_threshold(plan, extractor)
        self._reads.discard_answer_sources(
            range(repetition.first_action.trace.moment - 1, repetition.actions[-1].trace.moment + 1)
        )
        with extractor.bind_value(item_name, plan.keys[0]):
            body = []
            for action in repetition.iterations[0]:
                if (
                    len(repetition.iterations) == 1
                    and action is not repetition.first_action
                    and self._needs_model_from(action)
                ):
                    raise loop_builder.LoopError(
                        "A step for each item chooses a row that its key does not identify."
                    )
                body += [(step, action) for step in self._build_steps_for(action)]
            if not any(item_name in step.referenced_names for step, _ in body):
                raise loop_builder.LoopError("No step uses the item's key.")
            steps = loop_builder.validate_body(plan, item_name, body, extractor.values)
        for step in steps:
            extractor.values.pop(step.into or "", None)
        return [plan.build_step(item_name, steps, extractor)]

    def _build_entry_steps(self) -> list[RoutineStep]:
        """Return a step that opens the page or window that was already open when the task started, if any."""
        first = next((action for action in self._actions if action.step.tool != "ask_user"), None)
        location = self._recording.start_location
        is_loop_start = self._plan and first is self._plan.repetition.first_action
        if (first and get_action(first.step.tool).is_entry_point and not is_loop_start) or not location:
            return []
        if not self._is_browser:
            return [validate_step(do="window", name=templates.escape_template(location))]
        return [validate_step(do="navigate", url=templates.escape_template(location))] * location.startswith(
            "http"
        )


def _is_repeated(step: RoutineStep, previous: RoutineStep) -> bool:
    if step.do == previous.do == "navigate" and not step.new_tab:
        return (step.url or "").rstrip("/") == (previous.url or "").rstrip("/")
    return step.do == "model" and step == previous
