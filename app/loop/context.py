"""TaskContext: the interface through which a running task reaches the Agent Server."""

import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from app.loop.redaction import TaskRedactor
from app.loop.tool import Risk
from app.models.model import ToolCall
from app.protocol.channels import ChannelName
from app.protocol.errors import DeskhandError
from app.protocol.task import AgentRun, RunOutcome, Step, Task, Usage

THINKING_ACTIVITY = "Thinking"  # the activity during a model request
CORRECTION_TOOL_NAME = "correction"  # the `tool` of a step that records a correction

type ThumbnailProvider = Callable[[], Awaitable[bytes | None]]


class TaskFailed(DeskhandError):
    """Ends the task. The message is shown to the user as the reason."""


class LimitReached(TaskFailed):
    """Ends the whole task, whichever of its agents reached the limit."""


@dataclass
class TaskInput:
    """The input of a task besides its instruction."""

    # Text that the user wrote. A model may have written the instruction, so only these can authorize a URL.
    user_messages: list[str] = field(default_factory=list)
    images: tuple[bytes, ...] = ()
    previous_results: str = ""
    read_local_data: bool = False
    # Added by the user during the task; append-only.
    corrections: list[str] = field(default_factory=list)
    call: ToolCall | None = None  # set if the task is a single call, such as a plugin entry
    # The logged-in sites whose text the task has read: origins, or cookie domains such as ".example.com".
    login_sites: set[str] = field(default_factory=set)
    # The sites that the task has read, and the sources of the notes that it received.
    text_sources: set[str] = field(default_factory=set)

    @property
    def has_private_text(self) -> bool:
        return self.read_local_data or bool(self.login_sites)


def format_correction(text: str) -> str:
    """Return the message that reports the user's correction `text` to a model."""
    return f"The user corrects the task: {text}"


class TaskContext(Protocol):
    stop_event: threading.Event
    task_input: TaskInput
    redactor: TaskRedactor
    thumbnail_provider: ThumbnailProvider | None

    @property
    def task(self) -> Task: ...

    @property
    def user_wait_seconds(self) -> float:
        """Seconds spent paused or waiting for the user. They count towards no time limit."""

    def require_channel(self, channel: ChannelName) -> None:
        """Raise ConflictError if `channel` or the master switch is off."""

    def redact_secrets(self, text: str) -> str: ...

    async def wait_if_paused(self) -> bool:
        """Wait while the task is paused, and return True if it was. Raise CancelledError if stopped."""

    async def request_approval(self, risk: Risk) -> bool: ...

    async def ask_user(self, question: str) -> str | None: ...

    async def hand_over_to_user(self, reason: str) -> bool: ...

    def set_activity(self, activity: str, progress: float | None = None, *, thinking: bool = False) -> None:
        """`thinking` marks a model request, during which the last step's screen does not change."""

    def pause_task(self, reason: str = "") -> None: ...

    def record_step(self, step: Step) -> None: ...

    async def wait_for_step_screenshot(self) -> None:
        """Wait for the last step's screenshot. Call this before the task's screen closes."""

    def add_usage(self, usage: Usage) -> None: ...

    def update_agent_run(self, run: AgentRun) -> None:
        """Add `run` to the task's agent tree, or update its entry."""

    def add_file(self, path: str) -> None: ...

    def remove_file(self, path: str) -> None:
        """Remove `path` from the task's files, because the task has moved that file."""

    def set_run_outcome(self, outcome: RunOutcome | None) -> None:
        """Store what has become of a replay's writes so far."""

    def mark_delegated(self, program: str) -> None:
        """Record that `program` runs the rest of the task, so pause requests are rejected."""

    def fail_task(self, reason: str) -> None:
        """Fail the task with `reason`, from outside its own coroutine."""

    def append_error(self, text: str) -> None:
        """Append `text` to the error of an ended task, to report a cleanup failure to the user."""


class TaskContextProxy:
    """A TaskContext that delegates every member to `parent`. Subclasses override the ones that differ."""

    def __init__(self, parent: TaskContext) -> None:
        self.stop_event = parent.stop_event
        self.task_input = parent.task_input
        self.redactor = parent.redactor
        self._parent = parent

    @property
    def thumbnail_provider(self) -> ThumbnailProvider | None:
        return self._parent.thumbnail_provider

    @thumbnail_provider.setter
    def thumbnail_provider(self, provider: ThumbnailProvider | None) -> None:
        self._parent.thumbnail_provider = provider

    @property
    def task(self) -> Task:
        return self._parent.task

    @property
    def user_wait_seconds(self) -> float:
        return self._parent.user_wait_seconds

    def require_channel(self, channel: ChannelName) -> None:
        self._parent.require_channel(channel)

    def redact_secrets(self, text: str) -> str:
        return self._parent.redact_secrets(text)

    async def wait_if_paused(self) -> bool:
        return await self._parent.wait_if_paused()

    async def request_approval(self, risk: Risk) -> bool:
        return await self._parent.request_approval(risk)

    async def ask_user(self, question: str) -> str | None:
        return await self._parent.ask_user(question)

    async def hand_over_to_user(self, reason: str) -> bool:
        return await self._parent.hand_over_to_user(reason)

    def set_activity(self, activity: str, progress: float | None = None, *, thinking: bool = False) -> None:
        self._parent.set_activity(activity, progress, thinking=thinking)

    def pause_task(self, reason: str = "") -> None:
        self._parent.pause_task(reason)

    def record_step(self, step: Step) -> None:
        self._parent.record_step(step)

    async def wait_for_step_screenshot(self) -> None:
        await self._parent.wait_for_step_screenshot()

    def add_usage(self, usage: Usage) -> None:
        self._parent.add_usage(usage)

    def update_agent_run(self, run: AgentRun) -> None:
        self._parent.update_agent_run(run)

    def add_file(self, path: str) -> None:
        self._parent.add_file(path)

    def remove_file(self, path: str) -> None:
        self._parent.remove_file(path)

    def set_run_outcome(self, outcome: RunOutcome | None) -> None:
        self._parent.set_run_outcome(outcome)

    def mark_delegated(self, program: str) -> None:
        self._parent.mark_delegated(program)

    def fail_task(self, reason: str) -> None:
        self._parent.fail_task(reason)

    def append_error(self, text: str) -> None:
        self._parent.append_error(text)
