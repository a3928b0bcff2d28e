"""Hands a segment, which is a sequence of steps on one screen, to a model, and offers the repair."""

from app.loop.context import TaskFailed
from app.loop.tool import Risk
from app.routines.flow import plan
from app.routines.flow.model_fallback import ModelFallback
from app.routines.flow.plan import StepNode
from app.routines.flow.run_state import RoutineGrant, RunState
from app.routines.flow.screens import find_model
from app.routines.flow.variables import Variables
from app.routines.replay.errors import StepMismatchError
from app.routines.schema import Parameter, Routine, RoutineStep

MAX_TAKEOVERS = 5  # in one task, so that a broken loop does not cost a repair for each item
SEGMENT_REQUEST = "Do only the steps that are listed below, then finish. A routine does everything else."


class SegmentRepair:
    def __init__(
        self,
        routine: Routine,
        block: list[StepNode],
        index: int,
        variables: Variables,
        state: RunState,
        is_linear: bool,
    ) -> None:
        """`block[index]` is the current step. With `is_linear`, the segment is the whole routine."""
        segment = plan.find_segment(routine, block, index)
        if not is_linear:  # a model reports no values, so the routine resumes at its next read
            later_indices = range(index + 1, segment.stop)
            segment = range(
                segment.start, next((i for i in later_indices if block[i].step.into), segment.stop)
            )
        self.end_index = segment.stop
        self._routine = routine
        self._block = block
        self._start_index = segment.start
        self._offset = index - segment.start
        self._state = state
        self._is_linear = is_linear
        steps = plan.list_steps(block[segment.start : segment.stop])
        channel = routine.get_step_channel(block[index].step)
        own_names = {name for step in steps for name in step.defined_names}
        segment_fields = {
            "channel": channel,
            "steps": steps,
            "request": "",
            "answer": None,
            "reason": False,
            "outputs": (),
            "parameters": {name: Parameter() for name in variables.values if name not in own_names},
        }
        self._fallback = ModelFallback(
            routine if is_linear else routine.model_copy(update=segment_fields),
            block[segment.start].number,
            variables.render_template(routine.request) or routine.name if is_linear else SEGMENT_REQUEST,
            variables.values,
            variables.empty_names,
            state.screens.get_channel(channel),
            state.screens.open_tools[channel],
            state.task,
            state.dependencies.settings.limits,
        )

    async def run_model_step(self) -> str:
        if not await find_model(self._fallback.channel):
            raise TaskFailed("This step needs a model, and none is available.")
        return await self._fallback.run_model_step(self._offset)

    async def is_possible(self, mismatch: StepMismatchError) -> bool:
        """A model reports no values, so it cannot replace a step whose value is needed afterwards."""
        state = self._state
        return (
            state.options.allow_repair
            and mismatch.is_repairable
            and not state.task.task.dry_run
            and state.takeover_count < MAX_TAKEOVERS
            and (self._is_linear or not self._fallback.routine.steps[self._offset].into)
            and bool(await find_model(self._fallback.channel))
        )

    async def take_over(self, mismatch: StepMismatchError) -> str:
        self._state.takeover_count += 1
        return await self._fallback.take_over(self._offset, mismatch)

    async def offer_repair(self, nodes: list[StepNode], recorded_count: int, grant: RoutineGrant) -> bool:
        """Return whether a repair is on offer. `nodes` are the routine's top-level steps."""
        if not (repaired := await self._fallback.build_repair(self._offset, recorded_count)):
            return False
        if not self._is_linear:
            repaired = await self._replace_steps(nodes, repaired.steps[self._offset :])
        return bool(grant.offer_repair and await grant.offer_repair(repaired))

    async def _replace_steps(self, nodes: list[StepNode], steps: tuple[RoutineStep, ...]) -> Routine:
        """Return the whole routine with `steps`. If the user agrees, the remaining items use them too."""
        span = slice(self._start_index + self._offset, self.end_index)
        old_nodes = self._block[span]
        number, channel = old_nodes[0].number, old_nodes[0].step.channel
        new_steps = [step.model_copy(update={"channel": channel}) for step in steps]
        new_nodes = [StepNode(number, step, False, "", [], []) for step in new_steps]
        self._block[span] = new_nodes
        repaired = self._routine.model_copy(update={"steps": plan.list_steps(nodes)})
        summaries = "\n".join(step.format_summary() for step in new_steps)
        question = f"The model repaired step {number}. Use these steps for the remaining items?\n{summaries}"
        risk = Risk("confirm", f"repairs of {self._routine.name}", question)
        if self._state.has_waiting_items and await self._state.task.ask_for_approval(risk):
            self.end_index = span.start + len(new_nodes)
        else:
            self._block[span.start : span.start + len(new_nodes)] = old_nodes
        return repaired
