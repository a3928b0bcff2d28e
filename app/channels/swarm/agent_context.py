"""The per-agent view of a task's context."""

from dataclasses import dataclass, field

from app.loop.context import TaskContext, TaskContextProxy, ThumbnailProvider
from app.protocol.channels import ChannelName
from app.protocol.task import AgentRun, Step, Task, Usage


@dataclass
class SharedTaskState:
    """The state shared by all agents of one task."""

    root_context: TaskContext
    steps: list[Step] = field(default_factory=list)
    pause_count: int = 0  # `root_context` reports a pause once; every agent must observe it


class AgentContext(TaskContextProxy):
    """Delegates approvals, limits and cancellation to the task. Attributes steps and usage to the agent."""

    thumbnail_provider: ThumbnailProvider | None = None  # per agent, so it is not delegated

    def __init__(
        self, shared_state: SharedTaskState, agent_run: AgentRun, required_channel: ChannelName | None
    ) -> None:
        super().__init__(shared_state.root_context)
        self.agent_run = agent_run
        self._shared_state = shared_state
        self._required_channel = required_channel
        self._seen_pause_count = shared_state.pause_count
        self._parent.update_agent_run(agent_run)

    def update_run(self, **fields: object) -> None:
        self.agent_run = self.agent_run.model_copy(update=fields)
        self._parent.update_agent_run(self.agent_run)

    @property
    def task(self) -> Task:
        return self._parent.task.copy_with(steps=tuple(self._shared_state.steps))

    async def wait_if_paused(self) -> bool:
        if await self._parent.wait_if_paused():
            self._shared_state.pause_count += 1
        if self._required_channel:
            self.require_channel(self._required_channel)
        previous_count, self._seen_pause_count = self._seen_pause_count, self._shared_state.pause_count
        return previous_count != self._seen_pause_count

    def set_activity(self, activity: str, progress: float | None = None, *, thinking: bool = False) -> None:
        prefix = f"{self.agent_run.profile}: " if self.agent_run.parent else ""
        self._parent.set_activity(prefix + activity, progress, thinking=thinking)

    def record_step(self, step: Step) -> None:
        self._shared_state.steps.append(step)
        self._parent.record_step(step.model_copy(update={"agent": self.agent_run.id}))

    def add_usage(self, usage: Usage) -> None:
        self.update_run(usage=self.agent_run.usage + usage)
        self._parent.add_usage(usage)

    def add_file(self, path: str) -> None:
        if path not in self._parent.task.files:
            self._parent.add_file(path)
