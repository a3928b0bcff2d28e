"""Runs the steps of one routine: the task's own, or one that a `run` step calls."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import cast

from app.loop.context import LimitReached
from app.loop.tool import Risk
from app.protocol.actions import RoutineChannel, get_action
from app.protocol.errors import ConflictError, DeskhandError
from app.protocol.limits import truncate_text
from app.protocol.task import CallStatus, RunOutcome, RunOutcomeKind, Step
from app.routines import file_steps
from app.routines.flow import plan
from app.routines.flow.conditions import evaluate_screen_condition
from app.routines.flow.item_list import ItemList
from app.routines.flow.item_loop import ItemLoop
from app.routines.flow.journal import ItemPath
from app.routines.flow.model_fallback import request_model_answer
from app.routines.flow.plan import StepNode
from app.routines.flow.plugin_step import run_plugin_call
from app.routines.flow.run_state import RoutineGrant, RunState, SkipSignal, StepFailedError
from app.routines.flow.segment_repair import SegmentRepair
from app.routines.flow.variables import Variables
from app.routines.replay.errors import DryRunStop, StepMismatchError, UserDeclinedError
from app.routines.replay.step_executor import StepExecutor
from app.routines.schema import Routine, RoutineStep, number_steps
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.store.database import StoreError
lazy from app.routines.desktop.executor import DesktopStepExecutor

REPAIR_OFFER_MESSAGE = " A mended routine is on offer in Routines."


class RoutineCall:
    def __init__(
        self, routine: Routine, variables: Variables, grant: RoutineGrant, state: RunState, path: ItemPath
    ) -> None:
        self.routine = routine
        self.variables = variables
        self.nodes = plan.build_nodes(routine, grant.approved_steps)
        self._grant = grant
        self._state = state
        self._task = state.task
        self._path = path  # of the current item, or of this call
        self._step_count = len(all_steps := routine.all_steps)
        self._is_linear = (
            len(plan.find_segment(routine, self.nodes, 0)) == self._step_count and not routine.outputs
        )
        self._model_channels = {routine.get_step_channel(step) for step in all_steps if step.do == "model"}
        self._retained_names = set(routine.outputs).union(
            *(step.referenced_names for step in all_steps if step.sum)
        )
        self._executors: dict[RoutineChannel, StepExecutor] = {}  # the last one used is last
        self._has_pending_writes = False
        self._result_lines: list[str] = []  # of the last action
        self._notes: list[str] = []  # appended to the answer
        self._model_answer: str | None = None

    async def run_routine(self) -> str:
        """Return the answer. Raise StepFailedError or DryRunStop."""
        empty_names = self.variables.empty_names
        for node in plan.iterate_unconditional_nodes(self.nodes):  # so that it does not stop halfway
            if not (empty_names and empty_names & set(node.step.referenced_names)):
                async with self._report_failure(node):
                    self._require_channel(node.step)
        with self._task.apply_site_trust(self._grant.site_trust):
            try:
                await self._run_steps(self.nodes)
            except SkipSignal as signal:
                return f"Skipped. {signal}".strip()
        if (executor := self._executors.get("browser_use")) and executor.withheld_requests:
            self._notes.append(f"Not sent, as it was not recorded: {', '.join(executor.withheld_requests)}.")
        return "\n".join([await self._build_answer(), *self._notes])

    def release_screens(self) -> None:
        """End the checks of write requests, so that a model can continue on the same screen."""
        for executor in self._executors.values():
            executor.release_screen()

    async def _run_steps(self, block: list[StepNode]) -> None:
        """Run the steps of the routine or of one item, and wait for the writes that they caused."""
        try:
            await self._run_block(block)
        except SkipSignal:
            await self._finish_writes(block[-1])
            raise
        await self._finish_writes(block[-1])

    async def _run_block(self, block: list[StepNode]) -> None:
        index = 0
        while index < len(block):
            node = block[index]
            progress = index / len(block) if block is self.nodes else None
            self._task.set_activity(node.step.format_summary(self.variables.values), progress)
            if delay_seconds := self._state.options.step_delay_seconds:
                await asyncio.sleep(delay_seconds)
                self._invalidate_snapshots()
            async with self._report_failure(node):
                index = await self._run_node(block, index)

    async def _run_node(self, block: list[StepNode], index: int) -> int:
        """Return the index of the next step to run."""
        node = block[index]
        if not (step := self.variables.prepare_step(node.step)):
            self._record_step(node.step, "Skipped, as its value is empty")
            return index + 1
        channel = self.routine.get_step_channel(step)
        self._require_channel(step)
        if self._task.task.dry_run and _has_unchecked_effect(step, channel):
            summary = step.format_summary(self.variables.values)
            raise DryRunStop(f"It stopped before step {node.number}: {summary}.")
        if step.do in ("for_each", "run") or (
            channel != "browser_use" and not get_action(step.do).is_control
        ):
            await self._finish_writes(block[max(index - 1, 0)])
        match step.do:
            case "for_each":
                await self._run_loop(block, index, step)
            case "if":
                holds = await self._evaluate_condition(step)
                self._record_step(step, "Yes" if holds else "No")
                await self._run_block(node.steps if holds else node.otherwise)
            case "skip":
                holds = await self._evaluate_condition(step)
                self._record_step(step, "Yes" if holds else "No")
                if holds:
                    raise SkipSignal(self.variables.render_template(step.text or ""))
            case "compute":
                self._record_step(step, quote_text(self.variables.compute_value(step)))
            case "run":
                await self._call_routine(node, step)
            case _ if channel in ("user_plugin", "swarm"):
                await self._run_service_step(node, step)
            case _:
                return await self._run_screen_step(block, index, step)
        return index + 1

    def _require_channel(self, step: RoutineStep) -> None:
        if step.reads_screen or not get_action(step.do).is_control:
            self._task.require_channel(self.routine.get_step_channel(step))

    async def _get_executor(self, channel: RoutineChannel) -> StepExecutor:
        tools = await self._state.screens.activate_screen(
            channel, has_model_step=channel in self._model_channels
        )
        if not (executor := self._executors.pop(channel, None)):
            parameters = {name: self.routine.parameters[name] for name in self.variables.user_names}
            routine = self.routine.model_copy(update={"channel": channel, "parameters": parameters})
            executor_class = DesktopStepExecutor if channel == "computer_use" else StepExecutor
            executor = executor_class(routine, self.variables.values, tools, self._task)
        self._executors[channel] = executor
        self._has_pending_writes |= channel == "browser_use"
        return executor

    def _invalidate_snapshots(self) -> None:
        for executor in self._executors.values():
            executor.invalidate_snapshot()

    async def _finish_writes(self, last_node: StepNode) -> None:
        """Wait for an autosave, which may need an approval or be rejected."""
        if self._has_pending_writes:
            self._has_pending_writes = False
            async with self._report_failure(last_node):
                await self._executors["browser_use"].finish_writes()

    async def _run_screen_step(self, block: list[StepNode], index: int, step: RoutineStep) -> int:
        channel, node = self.routine.get_step_channel(step), block[index]
        executor, recorded_count = await self._get_executor(channel), len(self._task.steps)
        repair = partial(
            SegmentRepair, self.routine, block, index, self.variables, self._state, self._is_linear
        )
        if channel == "computer_use" and _has_unchecked_effect(step, channel):
            self._state.scope.has_effect = True
            if step.do == "model":  # the executor reports the effects of the other steps
                self._task.ledger.set_outcome(channel, RunOutcome(kind=RunOutcomeKind.ACCEPTED))
        if step.do == "model":
            executor.raise_if_denied()
            self._result_lines = [await repair().run_model_step()]
            executor.invalidate_snapshot()
            executor.mark_action()
            return index + 1
        try:
            later_steps = [later_node.step for later_node in block[index + 1 :]]
            executor.confirmation_lines = self._result_lines
            await executor.execute_step(step, later_steps, is_approved=node.is_approved)
        except StepMismatchError as mismatch:
            if not await (segment_repair := repair()).is_possible(mismatch):
                raise
            self._record_stop(f"Step {node.number} no longer fits. {mismatch}")
            replaced_steps = [replaced.step for replaced in block[index : segment_repair.end_index]]
            async with (
                cast("DesktopStepExecutor", executor).verify_repair(replaced_steps)
                if channel == "computer_use"
                else contextlib.nullcontext()
            ):
                answer = await segment_repair.take_over(mismatch)
            executor.invalidate_snapshot()
            await self._finish_writes(node)
            offered = await segment_repair.offer_repair(self.nodes, recorded_count, self._grant)
            note = f"Step {node.number} no longer fitted, so the model took over."
            note += REPAIR_OFFER_MESSAGE * offered
            self._notes += [note] * (note not in self._notes)
            self._result_lines, self._model_answer = [answer], answer if self._is_linear else None
            return segment_repair.end_index
        self._result_lines = executor.confirmation_lines
        return index + 1

    async def _run_service_step(self, node: StepNode, step: RoutineStep) -> None:
        """Run a plugin or file step, and record its effect, which no write request shows."""
        task, state, recorded_count = self._task, self._state, len(self._task.steps)
        task.begin_step(partial(step.is_risk_approved, node.is_approved))
        set_outcome = partial(task.ledger.set_outcome, object())
        set_outcome(RunOutcome(kind=RunOutcomeKind.NO_REPLY))
        try:
            if step.do == "plugin":
                text = await run_plugin_call(step, self.variables, state.channels["user_plugin"], task)
            else:
                text = await file_steps.run_file_step(
                    step, self.variables.values, task, state.dependencies, self.variables.user_names
                )
        except DeskhandError as error:
            calls = task.steps[recorded_count:]
            if not any(call.planned and call.status is not CallStatus.DENIED for call in calls):
                set_outcome(RunOutcome())
            if task.is_denied:
                raise UserDeclinedError("You did not allow it.") from error
            raise
        set_outcome(RunOutcome(kind=RunOutcomeKind.ACCEPTED))
        self._result_lines = [text]
        self._invalidate_snapshots()
        if step.into:
            self.variables.set_value(step.into, text.strip())

    async def _evaluate_condition(self, step: RoutineStep) -> bool:
        if not (condition := step.when):
            return True
        if not step.reads_screen:
            return self.variables.compare_values(condition) != condition.negate
        executor = await self._get_executor(channel := self.routine.get_step_channel(step))
        screen = self._state.screens.open_tools[channel].observation_tools.screen
        return await evaluate_screen_condition(condition, executor, screen) != condition.negate

    async def _run_loop(self, block: list[StepNode], index: int, step: RoutineStep) -> None:
        node, channel, outer_path = block[index], self.routine.get_step_channel(step), self._path
        executor = await self._get_executor(channel)
        opening_nodes = plan.find_opening_nodes(self.routine, block, index)
        can_reopen = opening_nodes and not self._state.has_scope_effect()
        item_list = ItemList(
            step,
            executor,
            self._state.screens.open_tools[channel],
            self.routine.patience,
            partial(self._replay_nodes, opening_nodes) if can_reopen else None,
        )

        async def run_body(item_path: ItemPath) -> None:
            self._path = item_path
            await self._run_steps(node.steps)

        inner_names = {name for entry in number_steps([step]) for name in entry.step.defined_names}
        loop_path = (*outer_path, node.scope_id)
        loop = ItemLoop(
            node,
            self._state,
            self.variables,
            item_list,
            loop_path,
            inner_names & self._retained_names,
            run_body,
        )
        try:
            summary = await loop.run_items(
                needs_list=plan.uses_screen_state(self.routine, node.steps, channel)
            )
        finally:
            self._path = outer_path
        self._result_lines = []
        if not self._state.scope.path:
            self._notes.append(f"For each {step.into}: {summary}.")
        if plan.uses_screen_state(self.routine, block[index + 1 :], channel):
            await item_list.return_to_list()

    async def _replay_nodes(self, nodes: Sequence[StepNode]) -> None:
        for index, node in enumerate(nodes):
            if step := self.variables.prepare_step(node.step):
                executor = await self._get_executor(self.routine.get_step_channel(step))
                later_steps = [later_node.step for later_node in nodes[index + 1 :]]
                await executor.execute_step(step, later_steps, is_approved=node.is_approved)

    async def _call_routine(self, node: StepNode, step: RoutineStep) -> None:
        state, variables = self._state, self.variables
        stored_routine = state.callees[plan.get_callee_name(step)]
        callee = stored_routine.require_routine()
        assert state.build_grant
        arguments = {
            name: variables.render_argument(value, callee.parameters[name])
            for name, value in step.arguments.items()
        }
        callee_variables = Variables(callee, arguments)
        callee_variables.user_names -= {
            name
            for name, value in step.arguments.items()
            if not set(templates.list_variable_names(value if isinstance(value, str) else ""))
            <= variables.user_names
        }
        # A site that is named by a value from a page does not become one of the callee's own sites.
        user_values = {name: callee_variables.values[name] for name in callee_variables.user_names}
        grant = state.build_grant(stored_routine, user_values)
        if grant.approved_steps or grant.site_trust.is_trusted:
            await self._require_trust(callee.name)
        self._record_step(step, "Started")
        call = RoutineCall(callee, callee_variables, grant, state, (*self._path, node.scope_id))
        try:
            answer = await call.run_routine()
        finally:
            self._invalidate_snapshots()
        for executor in self._executors.values():
            executor.mark_action()
        self._result_lines = answer.split("\n")
        if step.into:
            variables.set_value(step.into, answer)
        variables.copy_outputs(callee_variables, step.outputs)

    async def _require_trust(self, callee_name: str) -> None:
        """An imported routine must not gain the approvals of another one merely by running it."""
        trust = self._grant.site_trust
        if trust.is_trusted or await trust.load_trust():
            return
        question = (
            f"Let the imported routine {quote_text(self.routine.name)} run {quote_text(callee_name)}, with "
            "the approvals of that routine?\nIf you approve, it behaves like a routine that you kept: "
            "it also saves changes on its own sites without asking."
        )
        if not await self._task.ask_for_approval(Risk("confirm", f"routine {self.routine.name}", question)):
            raise UserDeclinedError("You did not allow it.")
        trust.is_trusted = True
        await trust.store_trust()

    async def _build_answer(self) -> str:
        routine = self.routine
        if self._model_answer is not None:
            return self._model_answer
        if routine.reason and self._executors:
            channel, executor = [*self._executors.items()][-1]
            request = self.variables.render_template(routine.request) or routine.name
            return await request_model_answer(
                request, executor, self._state.screens.get_channel(channel), self._task
            )
        if routine.answer:
            return self.variables.render_template(routine.answer)
        return "\n".join(["Done.", *(line for line in self._result_lines if line != "Done.")])

    @contextlib.asynccontextmanager
    async def _report_failure(self, node: StepNode) -> AsyncIterator[None]:
        """Convert the block's errors to a StepFailedError that names the step."""
        try:
            yield
        except (DeskhandError, StepMismatchError, UserDeclinedError) as error:
            if isinstance(error, StepFailedError) and node.step.do != "run":
                raise
            if isinstance(error, StepMismatchError):
                self._record_stop(f"Step {node.number} no longer fits. {error}")
            await self._task.wait_for_step_screenshot()
            is_fatal = (
                isinstance(error, UserDeclinedError | ConflictError | StoreError | LimitReached)
                or (isinstance(error, StepFailedError) and error.is_fatal)
                or self._task.is_denied
            )
            summary = node.step.format_summary(self.variables.values)
            raise StepFailedError(
                f"It stopped at step {node.number} of {self._step_count}: {summary}. {error}",
                is_fatal=is_fatal,
            ) from error

    def _record_stop(self, text: str) -> None:
        summary = self._task.redact_secrets(text)
        self._task.record_step(Step(tool="check", summary=summary, ok=False, output=summary, planned=False))

    def _record_step(self, step: RoutineStep, text: str) -> None:
        redact, text = self._task.redact_secrets, truncate_text(text, 200)
        summary = redact(f"{step.format_summary(self.variables.values)}: {text}")
        self._task.record_step(
            Step(tool=step.do, summary=summary, ok=True, output=redact(text), planned=False)
        )


def _has_unchecked_effect(step: RoutineStep, channel: RoutineChannel) -> bool:
    """Return whether `step` can change something other than by a write request, which a dry run blocks."""
    action = get_action(step.do)
    if channel == "browser_use" and not action.is_control:
        return step.do in ("model", "extract_table") or step.expect.download
    return not (
        action.is_control or action.read_only or action.only_moves_view or step.do in ("window", "ask")
    )
