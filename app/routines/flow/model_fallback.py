"""What a model does in a replay: a `model` step, the rest after a mismatch, and a reasoned answer."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import resources
from app.channels.channel import ScreenChannel, ScreenTools
from app.config.settings import Limits
from app.loop.context import THINKING_ACTIVITY, TaskContext, TaskFailed
from app.loop.loop import AgentLoop
from app.models.model import Message, truncate_to_tokens
from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text
from app.protocol.task import Step
from app.routines.compiler.compile import repair_routine
from app.routines.flow.screens import find_model
from app.routines.flow.variables import list_operand_names
from app.routines.replay.duplicate_click_filter import DuplicateClickFilter
from app.routines.replay.errors import StepMismatchError
from app.routines.replay.step_context import StepContext
from app.routines.replay.step_executor import StepExecutor
from app.routines.schema import Routine
from app.screens.matching import templates
from app.screens.matching.resolver import format_line
from app.screens.snapshot import Snapshot

MAX_LISTED_STEPS = 40  # before and after the step at which the model starts
MAX_SCREEN_TEXT_CHARS = 2000  # returned if the answer needs a model and none is available
NO_MODEL_MESSAGE = "The steps are done. The answer needs a model, and none is available. The screen shows:"


@dataclass
class ModelFallback:
    """An `index` refers to `routine.steps`, which are consecutive steps on one screen."""

    routine: Routine
    first_number: int  # of `routine.steps[0]` in the whole routine
    request: str
    values: dict[str, str]
    empty_names: set[str]  # the steps that use them are skipped
    channel: ScreenChannel
    tools: ScreenTools
    task: StepContext
    limits: Limits

    async def run_model_step(self, index: int) -> str:
        step = templates.render_template(self.routine.steps[index].text or "", self.values)
        prompt = resources.render_prompt(
            "routine_step", step=step, request=self.request, done=self._format_completed_steps(index)
        )
        return await self._run_agent_loop(index, prompt)

    async def take_over(self, index: int, mismatch: StepMismatchError) -> str:
        """Have the model perform the steps from `index` on, and return its answer."""
        step = f"Step {self.first_number + index} ({self.routine.steps[index].format_summary(self.values)})"
        if mismatch.was_performed:
            situation = (
                f"{step} was carried out, but did not have its usual effect. {mismatch} "
                "It may have counted all the same: look before you try it again."
            )
        else:
            situation = f"{step} could not be done. {mismatch}"
        remaining_indices = range(index + mismatch.was_performed, len(self.routine.steps))[:MAX_LISTED_STEPS]
        prompt = resources.render_prompt(
            "routine_takeover",
            request=self.request,
            situation=situation,
            done=self._format_completed_steps(index),
            rest=self._format_steps(remaining_indices),
        )
        return await self._run_agent_loop(index + mismatch.was_performed, prompt)

    async def build_repair(self, index: int, recorded_count: int) -> Routine | None:
        """Compile the task's steps after the first `recorded_count` in place of those from `index` on."""
        return await asyncio.to_thread(
            repair_routine, self.routine, index, self.values, self.task.steps[recorded_count:]
        )

    async def _run_agent_loop(self, completed_count: int, prompt: str) -> str:
        task, steps = self.task, self.routine.steps
        task.begin_model_step()
        limits = self.limits.model_copy(update={"steps": self.limits.steps + task.task.step_count})
        remaining_targets = [step.on for step in steps[completed_count:]]
        clicked_buttons = {
            step_number: step.on
            for step_number, step in enumerate(steps[:completed_count], self.first_number)
            if step.do == "click"
            and step.on
            and step.on.role == "button"
            and not step.optional
            and step.on not in remaining_targets
        }
        try:
            profile = await self.channel.build_profile(
                DuplicateClickFilter(self.tools, clicked_buttons, self.values)
            )
            return await AgentLoop(profile, task, limits).run_task(task.redact_secrets(prompt))
        except DeskhandError as error:
            raise TaskFailed(f"The model took over, and did not finish. {error}") from error

    def _format_completed_steps(self, index: int) -> str:
        return self._format_steps(range(index)[-MAX_LISTED_STEPS:])

    def _format_steps(self, indices: Iterable[int]) -> str:
        def format_step(index: int) -> str:
            step = self.routine.steps[index]
            # `format_summary` truncates long text, which the model may have to type in full.
            text = templates.render_template(step.text or "", self.values)
            full_text_suffix = f" (in full: {text})" if len(text) > 200 else ""
            value_suffix = f" (it was {self.values[step.into]})" if step.into in self.values else ""
            summary = step.format_summary(self.values)
            return f"{self.first_number + index}. {summary}{full_text_suffix}{value_suffix}"

        steps = self.routine.steps
        indices = [index for index in indices if not self.empty_names & list_operand_names(steps[index])]
        return "\n".join(map(format_step, indices)) or "nothing"


async def request_model_answer(
    request: str, executor: StepExecutor, channel: ScreenChannel, context: TaskContext
) -> str:
    """Answer `request` from the screens that `executor` has seen."""
    snapshot = await executor.take_final_snapshot()
    if not (model_info := await find_model(channel)):
        return f"{NO_MODEL_MESSAGE}\n{truncate_text(_format_snapshot(snapshot), MAX_SCREEN_TEXT_CHARS)}"
    system = Message("system", resources.render_prompt("routine_answer", today=f"{date.today():%A %Y-%m-%d}"))
    pages = reversed(executor.poller.pages.values())
    screens = "\n\n".join(_format_snapshot(page) for page in pages if page.lines)
    text = context.redact_secrets(f"Request: {request}\n\nScreens, the newest first:\n{screens}")
    context.set_activity(THINKING_ACTIVITY, thinking=True)
    question = Message(
        "user", truncate_to_tokens(text, (model_info.prompt_tokens - system.token_count) * 9 // 10)
    )
    try:
        reply = await channel.model.generate_reply([system, question])
    except DeskhandError as error:
        raise TaskFailed(f"The steps are done, but the model gave no answer. {error}") from error
    context.add_usage(reply.usage)
    if not (answer := context.redact_secrets(reply.message.text.strip())):
        raise TaskFailed("The steps are done, but the model gave no answer.")
    summary = "Work out the answer"
    context.record_step(
        Step(tool="read", summary=summary, ok=True, output=answer, usage=reply.usage, planned=False)
    )
    return answer


def _format_snapshot(snapshot: Snapshot) -> str:
    return "\n".join([snapshot.heading, *map(format_line, snapshot.lines)])
