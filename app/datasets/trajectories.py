"""Rebuilds the chat messages of one agent on one task from the recorded steps."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from app.loop.context import CORRECTION_TOOL_NAME, format_correction
from app.models.model import Json
from app.protocol.task import AgentRun, InitialPrompt, Status, Step, Task


@dataclass(frozen=True)
class Trajectory:
    task: Task
    agent: str
    profile: str
    status: Status
    initial_prompt: InitialPrompt
    instruction: str
    previous_messages: Sequence[Json]  # the history that a reused sub-agent retained
    own_messages: Sequence[Json]
    is_delegated: bool = False

    @property
    def messages(self) -> list[Json]:
        return [
            {"role": "system", "content": self.initial_prompt.system},
            *self.previous_messages,
            *self.own_messages,
        ]

    @property
    def is_finished(self) -> bool:
        """Whether the model called `finish`, as opposed to a limit, an error or the user ending the run."""
        return self.own_messages[-1].get("name") == "finish"


class TrajectoryBuilder:
    """Pass tasks oldest first: a delegation may continue the history of one in an earlier task."""

    def __init__(self) -> None:
        self._histories: dict[str, Sequence[Json]] = {}

    def build_trajectories(
        self, task: Task, initial_prompts: Mapping[str, InitialPrompt]
    ) -> Iterator[Trajectory]:
        default_run = AgentRun(id="", profile=task.channel, query="", tier="", model="", status=task.status)
        for run in task.agents or (default_run,):
            if not (initial_prompt := initial_prompts.get(run.id)):
                continue  # no model took a step, as in a routine or a plugin's call
            previous_messages = self._histories.pop(run.follows or "", ())
            steps = [step for step in task.steps if step.agent == run.id and step.tool and step.planned]
            if any(step.reply for step in steps):  # the task's URL is opened before the model's first reply
                steps = [step for step in steps if step.reply]
            if not steps:
                continue
            corrections = [step for step in task.steps if step.tool == CORRECTION_TOOL_NAME]
            own_messages = list(
                _generate_messages(initial_prompt, steps, corrections, len(previous_messages))
            )
            if run.parent:
                self._histories[run.id] = [*previous_messages, *own_messages]
            instruction = initial_prompt.messages[0] if run.parent else task.instruction
            yield Trajectory(
                task,
                run.id,
                run.profile,
                run.status,
                initial_prompt,
                instruction,
                previous_messages,
                own_messages,
                bool(run.parent),
            )


def _generate_messages(
    initial_prompt: InitialPrompt,
    steps: Sequence[Step],
    corrections: Sequence[Step],
    previous_message_count: int,
) -> Iterator[Json]:
    call_numbers = itertools.count(previous_message_count + 1)
    user_texts, previous_step_number = list(initial_prompt.messages), 0
    for _, group in itertools.groupby(steps, lambda step: step.reply):
        # Mistral's chat template requires call ids of nine characters.
        calls = {f"call{next(call_numbers):05}": step for step in group}
        first_step_number = min(step.number for step in calls.values())
        user_texts += [
            format_correction(step.output)
            for step in corrections
            if previous_step_number <= step.number < first_step_number
        ]
        if user_texts:  # merged, since some chat templates reject consecutive user messages
            yield {"role": "user", "content": "\n\n".join(user_texts)}
        user_texts, previous_step_number = [], first_step_number
        yield {
            "role": "assistant",
            "content": "".join(step.said for step in calls.values()),
            "tool_calls": [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": step.tool, "arguments": step.arguments},
                }
                for call_id, step in calls.items()
            ],
        }
        for call_id, step in calls.items():
            yield {"role": "tool", "tool_call_id": call_id, "name": step.tool, "content": step.output}
