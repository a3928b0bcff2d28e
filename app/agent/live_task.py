"""The in-memory state of a task, and the only code that modifies it."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from app.agent.eraser import Eraser
from app.agent.step_screenshots import StepScreenshotRecorder
from app.agent.switches import Switches
from app.config.settings import Limits
from app.loop.context import CORRECTION_TOOL_NAME, TaskInput, ThumbnailProvider
from app.loop.redaction import TaskRedactor
from app.loop.tool import Risk
from app.protocol.channels import CORRECTABLE_CHANNELS, ChannelName
from app.protocol.commands import Answer
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.limits import MAX_CORRECTION_CHARS, truncate_text, validate_text
from app.protocol.task import (
    FINAL_STATUSES,
    AgentRun,
    ItemResult,
    RunOutcome,
    Status,
    Step,
    Task,
    Usage,
    UserRequest,
)
from app.store.permissions import PermissionRepository
from app.store.secrets import SecretStore


@dataclass(frozen=True)
class TaskDependencies:
    switches: Switches
    permissions: PermissionRepository
    secrets: SecretStore
    eraser: Eraser
    limits: Limits
    emit_update: Callable[[Task], None]
    publish_task: Callable[[Task], None]  # emits an update and stores the task
    amend_task: Callable[[Task], None]
    save_screenshot: Callable[[str, int, bytes], None]


class LiveTask:
    """Implements TaskContext. After the task has ended, the only allowed change is appending to `error`."""

    def __init__(self, task: Task, task_input: TaskInput, dependencies: TaskDependencies) -> None:
        self.task = task  # without its steps, which only TaskRepository stores
        self.task_input = task_input
        self.redactor = TaskRedactor(dependencies.secrets, self._erase_typed_values)
        self.stop_event = threading.Event()
        self.thumbnail_provider: ThumbnailProvider | None = None
        self.runner: asyncio.Task[None] | None = None
        self.is_correctable = task.channel in CORRECTABLE_CHANNELS
        # Stored with the task only when it ends, because a loop can have thousands of items.
        self.item_results: dict[str, ItemResult] = {}
        self._dependencies = dependencies
        self._screenshot_recorder = StepScreenshotRecorder(
            lambda: self.thumbnail_provider, partial(dependencies.save_screenshot, task.id)
        )
        self._grants: set[tuple[str, str]] = set()
        self._request_lock = asyncio.Lock()
        self._answer_future: asyncio.Future[Answer] | None = None
        self._resume_event = asyncio.Event()
        self._resume_event.set()
        self._was_paused = False
        self._is_action_pending = False  # an announced action runs after the next `wait_if_paused`
        self._total_wait_seconds = 0.0
        self._wait_count = 0
        self._wait_start_time = 0.0

    # Commands from the user and TaskRegistry.

    def mark_started(self) -> None:
        self._was_paused = False
        self._total_wait_seconds = 0.0
        self._apply_changes(started_at=time.time(), activity="Starting")

    def end_task(self, status: Status, *, result: str | None = None, error: str | None = None) -> None:
        """Set the final `status`, then cancel `runner`, which cleans up in the background."""
        if self.task.ended:
            return
        self.stop_event.set()
        self._resume_event.set()  # wakes `wait_if_paused`, which then sees `stop_event`
        self._screenshot_recorder.discard_pending_capture()
        self.task = self.redactor.record_redactor.redact_task(self.task).copy_with(
            status=status,
            result=result and self.redactor.redact_all(result),
            error=error and self.redactor.redact_all(error),
            request=None,
            activity="",
            progress=1.0 if status == "completed" else self.task.progress,
            ended_at=time.time(),
            items=tuple(self.item_results.values()),
            read_local_data=self.task_input.read_local_data,
            login_sites=tuple(sorted(self.task_input.login_sites)),
            agents=tuple(
                run if run.status in FINAL_STATUSES else run.model_copy(update={"status": status})
                for run in self.task.agents
            ),
        )
        self._dependencies.publish_task(self.task)
        if self.runner and self.runner is not asyncio.current_task():
            self.runner.cancel()
        if self._answer_future and not self._answer_future.done():  # awaited outside `runner`
            self._answer_future.set_result(Answer(request_id="", approve=False))

    def pause_task(self, reason: str = "") -> None:
        self._require_active()
        if remote_agent := self.task.handed_to:
            raise ConflictError(
                f"{remote_agent} is doing this task, and cannot be paused. Cancel the task to stop it."
            )
        self._was_paused = True
        self._resume_event.clear()
        self._apply_changes(activity=reason or self.task.activity)

    def resume_task(self) -> None:
        self._require_active()
        self._resume_event.set()
        if (request := self.task.request) and request.kind == "handover":
            self.answer_request(Answer(request_id=request.id, approve=True))
        self._apply_changes()

    def answer_request(self, answer: Answer) -> None:
        request = self.task.request
        if (
            not request
            or request.id != answer.request_id
            or not self._answer_future
            or self._answer_future.done()
        ):
            raise ConflictError(
                f"Task {self.task.id} is not waiting for request {answer.request_id} any more."
            )
        if request.kind == "approval" and answer.approve is None:
            raise InvalidInputError("This request needs a yes or a no (approve), not text.")
        if request.kind == "question" and answer.approve is not False:
            validate_text(answer.text or "", "answer")
        if request.kind == "approval" and answer.approve and answer.scope not in request.scopes:
            raise InvalidInputError(
                f"This request can be approved only with scope {' or '.join(request.scopes)}."
            )
        self._answer_future.set_result(answer)
        self._apply_changes(request=None)

    def add_correction(self, text: str) -> None:
        """Queue `text` for the model, and discard every action that it planned before reading it."""
        self._require_active()
        if not self.is_correctable:
            raise ConflictError(
                "This task is not guided by Deskhand's model, so it takes no correction. Cancel it."
            )
        text = self._dependencies.secrets.redact_saved(
            validate_text(text, "correction", MAX_CORRECTION_CHARS)
        )
        text = self.redact_secrets(text)
        self.task_input.user_messages.append(text)
        self.task_input.corrections.append(text)
        self._was_paused = True  # makes ToolExecutor skip an action that is already planned
        summary = f"You corrected: {truncate_text(text, 200)}"
        self._append_step(
            Step(tool=CORRECTION_TOOL_NAME, summary=summary, ok=True, output=text, planned=False)
        )
        if (request := self.task.request) and request.kind == "approval":
            self.answer_request(Answer(request_id=request.id, approve=False))
        elif request and request.kind == "question":
            self.answer_request(Answer(request_id=request.id, text=text))

    def update_task(self, **fields: Any) -> None:
        """Set `fields` of the task, then store and publish it. Does nothing once the task has ended."""
        self._apply_changes(**fields)

    # The TaskContext methods, called by the channel.

    @property
    def user_wait_seconds(self) -> float:
        return self._total_wait_seconds + (
            time.perf_counter() - self._wait_start_time if self._wait_count else 0
        )

    def require_channel(self, channel: ChannelName) -> None:
        self._dependencies.switches.require_enabled(channel)

    def redact_secrets(self, text: str) -> str:
        return self.redactor.redact_saved(text)

    async def wait_if_paused(self) -> bool:
        with self._measure_wait():
            await self._resume_event.wait()
        if self.stop_event.is_set():
            raise asyncio.CancelledError
        if self._is_action_pending:
            self._screenshot_recorder.discard_pending_capture()
        was_paused, self._was_paused = self._was_paused, False
        return was_paused

    async def request_approval(self, risk: Risk) -> bool:
        grant = (risk.kind, risk.grant_target)
        async with self._request_lock:
            if grant in self._grants or grant in await self._dependencies.permissions.list_grants():
                return True
            answer = await self._wait_for_answer(
                UserRequest(kind="approval", text=risk.question, scopes=risk.scopes, risk=risk.kind)
            )
            if not answer.approve:
                return False
            if answer.scope == "always":
                await self._dependencies.permissions.add_grant(*grant)
            elif answer.scope == "task" or risk.kind == "change":  # `change` asks once per site and task
                self._grants.add(grant)
            return True

    async def ask_user(self, question: str) -> str | None:
        async with self._request_lock:
            answer = await self._wait_for_answer(UserRequest(kind="question", text=question))
        if answer.text:
            self.task_input.user_messages.append(answer.text)
        return answer.text

    async def hand_over_to_user(self, reason: str) -> bool:
        async with self._request_lock:
            return (
                await self._wait_for_answer(UserRequest(kind="handover", text=reason))
            ).approve is not False

    def set_activity(self, activity: str, progress: float | None = None, *, thinking: bool = False) -> None:
        self._is_action_pending = not thinking
        if not self.task.ended:  # stored only with the next change, as crash recovery does not need it
            progress = self.task.progress if progress is None else progress
            self.task = self.task.copy_with(activity=self.redactor.redact_all(activity), progress=progress)
            self._dependencies.emit_update(self.task)

    def record_step(self, step: Step) -> None:
        self._is_action_pending = False
        if not self.task.ended:
            self._screenshot_recorder.schedule_capture(self._append_step(step))

    async def wait_for_step_screenshot(self) -> None:
        await self._screenshot_recorder.flush_pending_capture()

    def add_usage(self, usage: Usage) -> None:
        if not self.task.ended:  # published with the next step
            self.task = self.task.copy_with(usage=self.task.usage + usage)

    def update_agent_run(self, run: AgentRun) -> None:
        if not self.task.ended:  # published with the next change
            query = self.redactor.record_redactor.redact_text(run.query)
            self.task = self.task.with_agents([run.model_copy(update={"query": query})])

    def add_file(self, path: str) -> None:
        self._apply_changes(files=(*self.task.files, path))

    def remove_file(self, path: str) -> None:
        self._apply_changes(files=tuple(file for file in self.task.files if file != path))

    def set_run_outcome(self, outcome: RunOutcome | None) -> None:
        if outcome:
            outcome = outcome.model_copy(update={"message": self.redactor.redact_all(outcome.message)})
        if outcome != self.task.run_outcome:
            self._apply_changes(run_outcome=outcome)

    def mark_delegated(self, program: str) -> None:
        self._resume_event.set()
        self._apply_changes(handed_to=program)

    def fail_task(self, reason: str) -> None:
        self.end_task("failed", error=reason)

    def append_error(self, text: str) -> None:
        previous_error = self.task.error or ("Cancelled." if self.task.status == "cancelled" else "")
        self.task = self.task.copy_with(error=f"{previous_error} {self.redactor.redact_all(text)}".strip())
        self._dependencies.amend_task(self.task)

    async def _erase_typed_values(self) -> None:
        """The model has read the instruction by now, so the task continues with the redacted one."""
        self.task = self.redactor.record_redactor.redact_task(self.task)
        self._apply_changes()
        await self._dependencies.eraser.erase_values(self.task, self.redactor.typed_rules)

    def _append_step(self, step: Step) -> Step:
        step = self.redactor.record_redactor.redact_step(step).model_copy(
            update={"number": self.task.step_count + 1}
        )
        self._apply_changes(step, step_count=step.number)
        return step

    async def _wait_for_answer(self, request: UserRequest) -> Answer:
        declined_answer = Answer(request_id=request.id, approve=False)
        if self.task.ended:
            return declined_answer
        self._answer_future = asyncio.get_running_loop().create_future()
        self._apply_changes(
            request=request.model_copy(update={"text": self.redactor.redact_all(request.text)})
        )
        try:
            with self._measure_wait():
                async with asyncio.timeout(self._dependencies.limits.answer_seconds):
                    return await self._answer_future
        except TimeoutError:
            return declined_answer
        finally:
            if self.task.request:
                self._apply_changes(request=None)

    @contextlib.contextmanager
    def _measure_wait(self) -> Iterator[None]:
        self._total_wait_seconds, self._wait_start_time = self.user_wait_seconds, time.perf_counter()
        self._wait_count += 1
        try:
            yield
        finally:
            self._total_wait_seconds, self._wait_start_time = self.user_wait_seconds, time.perf_counter()
            self._wait_count -= 1

    def _require_active(self) -> None:
        if self.task.ended:
            raise ConflictError(f"Task {self.task.id} has ended: it is {self.task.status}.")

    def _apply_changes(self, step: Step | None = None, **fields: Any) -> None:
        if self.task.ended:
            return
        task = self.task.copy_with(**fields)
        status: Status = "running" if task.started_at else "queued"
        if task.request:
            status = "waiting"
        elif not self._resume_event.is_set():
            status = "paused"
        self.task = task.copy_with(status=status, read_local_data=self.task_input.read_local_data)
        self._dependencies.publish_task(self.task.copy_with(steps=(step,)) if step else self.task)
