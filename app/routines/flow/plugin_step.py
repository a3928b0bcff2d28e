"""Replays a call of a plugin's entry."""

from typing import cast

from app.channels.channel import Channel
from app.channels.plugins.channel import PluginChannel
from app.loop.context import TaskContext, TaskContextProxy, TaskFailed
from app.models.model import ToolCall
from app.protocol.errors import DeskhandError, NotFoundError
from app.protocol.task import Task
from app.routines.compiler.plugin_call import repair_plugin_call
from app.routines.flow.variables import Variables
from app.routines.replay.step_context import StepContext
from app.routines.schema import Routine, RoutineStep
from app.screens.matching import templates


class _InstructionOverride(TaskContextProxy):
    """A task context with a different instruction."""

    def __init__(self, task: TaskContext, instruction: str) -> None:
        super().__init__(task)
        self._instruction = instruction

    @property
    def task(self) -> Task:
        return self._parent.task.copy_with(instruction=self._instruction)


async def run_plugin_routine(
    routine: Routine, variables: Variables, channel: Channel, task: StepContext, *, allow_repair: bool
) -> tuple[str, Routine | None]:
    """Run a routine that is one call. Return the result, and a repaired routine if a model selected it."""
    step, values = routine.steps[0], variables.values
    task.task_input.call = _build_call(step, variables)
    try:
        return await channel.run_task(task), None
    except (NotFoundError, TaskFailed) as error:
        if any(task_step.planned for task_step in task.steps):  # the plugin failed or the user declined
            raise
        error_message = f"It stopped at step 1 of 1: {step.format_summary(values)}. {error}"
        if not (allow_repair and routine.request):
            raise TaskFailed(error_message) from error
    task.begin_model_step()
    task.task_input.call = None
    try:
        answer = await channel.run_task(
            _InstructionOverride(task, templates.render_template(routine.request, values))
        )
    except DeskhandError as error:
        raise TaskFailed(f"{error_message} {error}") from error
    return f"{answer}\nThe call no longer fitted, so the model chose it.", repair_plugin_call(
        routine, values, task.steps[-1]
    )


async def run_plugin_call(
    step: RoutineStep, variables: Variables, channel: Channel, task: TaskContext
) -> str:
    """Run `step` as one of several steps, and return the entry's result."""
    return await cast(PluginChannel, channel).run_call(task, _build_call(step, variables), ends_task=False)


def _build_call(step: RoutineStep, variables: Variables) -> ToolCall:
    return ToolCall(variables.render_template(step.name or ""), variables.render_json(step.arguments))
