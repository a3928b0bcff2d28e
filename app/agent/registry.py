"""Manages each task from its submission to the delivery of its result."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest

from app.agent.eraser import Eraser
from app.agent.live_task import LiveTask, TaskDependencies
from app.agent.scheduler import Scheduler
from app.agent.switches import Switches
from app.bridge.reliable_sender import ReliableSender, generate_retry_delays
from app.channels.channel import Channel
from app.config.settings import Limits
from app.loop.context import CORRECTION_TOOL_NAME, TaskContext, TaskInput
from app.loop.redaction import RecordRedactor
from app.protocol.automation import is_confirmation
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError, DeskhandError, NotFoundError, format_error
from app.protocol.events import EventSink, TaskDeleted, TaskResult, TaskUpdate
from app.protocol.limits import MAX_ACTIVE_TASKS, validate_text
from app.protocol.task import AgentRun, Priority, Task
from app.store.permissions import PermissionRepository
from app.store.secrets import SecretStore
from app.store.tasks import TaskRepository
from app.system.background_tasks import BackgroundTasks

TaskOperation = Callable[[TaskContext], Awaitable[str]]
log = logging.getLogger(__name__)
RETENTION_SECONDS = 300
EVICTION_INTERVAL_SECONDS = 60
MAX_UNSERIALIZED_TASKS = 100  # ended tasks; older ones are cached as JSON, in a tenth of the memory
MAINTENANCE_LANE = "upkeep"
STOP_ALL_MESSAGE = "You chose Stop all after asking."
INTERRUPTED_MESSAGE = "Deskhand stopped unexpectedly while it was under way. It was not started again."


class TaskRegistry:
    def __init__(
        self,
        channels: Mapping[ChannelName, Channel],
        switches: Switches,
        task_repository: TaskRepository,
        permissions: PermissionRepository,
        secrets: SecretStore,
        limits: Limits,
        result_sender: ReliableSender,
        emit_event: EventSink,
        has_own_timeout: Callable[[str], bool],
    ) -> None:
        self._live_tasks: dict[str, LiveTask] = {}
        self._active_tasks: dict[str, LiveTask] = {}
        self._emitted_agent_runs: dict[str, tuple[AgentRun, ...]] = {}
        self._finished_task_ids: deque[str] = deque()
        self._serialized_tasks: dict[str, tuple[float, str]] = {}  # (ended_at, JSON) by task id
        self._channels = channels
        self._task_repository = task_repository
        self._result_sender = result_sender
        self._emit_event = emit_event
        self._has_own_timeout = has_own_timeout  # by task id; limits.seconds does not end such a task
        self._dependencies = TaskDependencies(
            switches,
            permissions,
            secrets,
            Eraser(task_repository.database, secrets),
            limits,
            self._emit_update,
            self._publish_task,
            self._amend_task,
            task_repository.add_screenshot,
        )
        self.stopped_at = 0.0  # when Stop all was last chosen
        self._stop_generation = 0
        self._submissions: dict[object, int] = {}  # the generation in which each coroutine began submitting
        self._scheduler = Scheduler(self._concurrency_limits)
        self._runners = BackgroundTasks()
        self._background = BackgroundTasks()

    @property
    def active_tasks(self) -> list[LiveTask]:
        return list(self._active_tasks.values())

    async def recover_tasks(self) -> None:
        async with self._scheduler.acquire_slot(MAINTENANCE_LANE, Priority.CRITICAL):
            for task in reversed(await self._task_repository.list_undelivered()):
                if not task.ended:
                    task = task.copy_with(
                        status="failed",
                        error=INTERRUPTED_MESSAGE,
                        request=None,
                        activity="",
                        ended_at=time.time(),
                    )
                    # The crash may have occurred between storing a step and updating `step_count`.
                    task = task.copy_with(step_count=len((await self.get_task(task.id)).steps))
                    self._task_repository.save_task(task)
                self._background.start_task(self._deliver_result(task))
        self._background.start_task(self._run_eviction_loop())

    def stop_all(self) -> list[Task]:
        """Cancel every active task, and refuse every submission that has begun."""
        self.stopped_at = time.time()
        self._stop_generation += 1
        stopped_tasks = self.active_tasks
        for live_task in stopped_tasks:
            live_task.end_task("cancelled")
        return [live_task.task for live_task in stopped_tasks]

    @contextlib.contextmanager
    def begin_submission(self) -> Iterator[None]:
        """After a Stop all during this block, every `submit_task` call in it is refused.

        Wrap whatever is awaited between the user's request and `submit_task`. The outermost block applies.
        """
        coroutine = asyncio.current_task()
        is_outermost = coroutine not in self._submissions
        self._submissions.setdefault(coroutine, self._stop_generation)
        try:
            yield
        finally:
            if is_outermost:
                del self._submissions[coroutine]

    async def submit_task(
        self,
        task: Task,
        task_input: TaskInput,
        priority: Priority = Priority.HIGH,
        operation: TaskOperation | None = None,
    ) -> Task:
        """`operation` runs in the channel's slot instead of the channel, which then need not be ready."""
        instruction = validate_text(task.instruction, "instruction")
        with self.begin_submission():
            await self._dependencies.secrets.load_site_secrets()
            if not operation:
                await self._dependencies.switches.require_ready(task.channel)
            elif not is_confirmation(task):
                self._dependencies.switches.require_enabled(task.channel)
            # Nothing is awaited from here until the task is active, where Stop all finds it.
            if self._submissions[asyncio.current_task()] != self._stop_generation:
                raise ConflictError(STOP_ALL_MESSAGE)
        if len(self._active_tasks) >= MAX_ACTIVE_TASKS:
            raise ConflictError(
                f"{MAX_ACTIVE_TASKS:,} tasks are already under way. Wait for some, or cancel them."
            )
        task = task.copy_with(instruction=self._dependencies.secrets.redact_saved(instruction))
        live_task = self._live_tasks[task.id] = self._active_tasks[task.id] = LiveTask(
            task, task_input, self._dependencies
        )
        live_task.is_correctable &= operation is None
        self._publish_task(task)
        # The task is neither acknowledged nor started until its record is durable.
        write_future = self._task_repository.wait_until_written()
        operation = operation or self._channels[task.channel].run_task
        live_task.runner = self._runners.start_task(
            self._run_task(live_task, write_future, priority, operation)
        )
        live_task.runner.add_done_callback(lambda _: self._serialize_oldest_task(task.id))
        await asyncio.shield(write_future)
        return task

    async def redact_text(self, text: str) -> str:
        """Return `text` as a task's instruction would be stored: with placeholders for saved secrets."""
        await self._dependencies.secrets.load_site_secrets()
        return self._dependencies.secrets.redact_saved(text)

    def set_limits(self, limits: Limits) -> None:
        """`limits` applies only to tasks that are submitted after this call."""
        self._dependencies = replace(self._dependencies, limits=limits)
        self._scheduler.set_limits(self._concurrency_limits)

    @property
    def _concurrency_limits(self) -> dict[str, int]:
        return {name: channel.concurrency for name, channel in self._channels.items()}

    async def correct_task(self, task_id: str, text: str) -> Task:
        (await self.require_live_task(task_id)).add_correction(text)
        return await self.get_task(task_id)

    async def rerun_task(self, task_id: str) -> Task:
        """Submit a new task with the instruction, images and corrections of task `task_id`."""
        with self.begin_submission():
            original_task = await self.get_task(task_id)
            if original_task.routine:
                raise ConflictError(
                    f'Task {task_id} replayed the routine "{original_task.routine}". Run that instead.'
                )
            # A model may have written the instruction, and only a user message can authorize a URL.
            user_message, images = (
                await self._task_repository.get_user_message(original_task)
                if original_task.turn
                else (original_task.instruction, ())
            )
            task_input = TaskInput(
                [user_message],
                images,
                read_local_data=original_task.read_local_data,
                login_sites=set(original_task.login_sites),
            )
            task = Task(
                channel=original_task.channel,
                instruction=original_task.instruction,
                conversation=original_task.conversation,
                turn=original_task.turn,
            )
            live_task = self._live_tasks[(await self.submit_task(task, task_input)).id]
        for step in original_task.steps:
            if step.tool == CORRECTION_TOOL_NAME:
                live_task.add_correction(step.output)
        return live_task.task

    async def delete_task(self, task_id: str) -> None:
        if not (await self.get_task(task_id)).ended:
            raise ConflictError(f"Task {task_id} is under way. Cancel it first.")
        await self._task_repository.delete_task(task_id)
        self._live_tasks.pop(task_id, None)
        self._serialized_tasks.pop(task_id, None)
        self._emit_event(TaskDeleted(task_id=task_id))

    async def get_task(self, task_id: str) -> Task:
        if stored_task := await self._task_repository.get_task(task_id):
            return self._merge_cached_task(stored_task)
        if task := self._get_cached_task(task_id):  # the disk may be full
            return task
        raise NotFoundError(f'There is no task "{task_id}".')

    async def list_tasks(self, limit: int, before: str | None, *, steps: bool) -> list[Task]:
        return [
            self._merge_cached_task(task)
            for task in await self._task_repository.list_recent_tasks(limit, before, steps=steps)
        ]

    def get_live_task(self, task_id: str) -> LiveTask | None:
        """Return the task if it is active or has ended recently."""
        return self._live_tasks.get(task_id)

    async def wait_for_runner(self, task_id: str) -> None:
        """Wait until the task has ended and its channel has cleaned up."""
        if (live_task := self._live_tasks.get(task_id)) and live_task.runner:
            await asyncio.wait([live_task.runner])

    async def require_live_task(self, task_id: str) -> LiveTask:
        if live_task := self._live_tasks.get(task_id):
            return live_task
        raise ConflictError(f"Task {task_id} has ended: it is {(await self.get_task(task_id)).status}.")

    def evict_expired_tasks(self, now: float) -> None:
        for task_id, live_task in list(self._live_tasks.items()):
            if live_task.task.ended_at and now - live_task.task.ended_at >= RETENTION_SECONDS:
                del self._live_tasks[task_id]
        self._serialized_tasks = {
            key: entry for key, entry in self._serialized_tasks.items() if now - entry[0] < RETENTION_SECONDS
        }

    async def shut_down(self) -> None:
        for live_task in self.active_tasks:
            live_task.end_task("cancelled", error="Cancelled, because Deskhand was closed.")
        await self._runners.cancel_all()
        await self._dependencies.eraser.stop_erasing()
        await self._background.cancel_all()

    def _serialize_oldest_task(self, finished_task_id: str) -> None:
        self._finished_task_ids.append(finished_task_id)
        if len(self._finished_task_ids) > MAX_UNSERIALIZED_TASKS and (
            oldest_task := self._live_tasks.pop(self._finished_task_ids.popleft(), None)
        ):
            self._serialized_tasks[oldest_task.task.id] = (
                oldest_task.task.ended_at or 0,
                oldest_task.task.model_dump_json(exclude_none=True),
            )

    def _get_cached_task(self, task_id: str) -> Task | None:
        if live_task := self._live_tasks.get(task_id):
            return self._redact_task(live_task.task)
        serialized_task = self._serialized_tasks.get(task_id)
        return self._redact_task(Task.model_validate_json(serialized_task[1])) if serialized_task else None

    def _redact_task(self, task: Task) -> Task:
        """Mask the values that other tasks have typed. The live task keeps them, as it may need them."""
        return RecordRedactor(self._dependencies.secrets.typed_rules).redact_task(task)

    def _merge_cached_task(self, stored_task: Task) -> Task:
        # A live task may have changed during the database read. `steps` must match `step_count`,
        # and a final status is reported only once it is stored, unless the disk is full.
        if not (task := self._get_cached_task(stored_task.id)):
            return stored_task
        is_consistent = (task.step_count, task.ended) == (stored_task.step_count, stored_task.ended)
        return (
            task.copy_with(steps=stored_task.steps)
            if is_consistent or self._task_repository.has_pending_writes
            else stored_task
        )

    async def _run_task(
        self, live_task: LiveTask, write_future: Awaitable[None], priority: Priority, operation: TaskOperation
    ) -> None:
        # The tasks of one unattended run execute in order, and hold no channel slot while they wait.
        run_id = live_task.task.run
        run_slot = (
            self._scheduler.acquire_slot(f"run {run_id}", priority) if run_id else contextlib.nullcontext()
        )
        lane = live_task.task.id if is_confirmation(live_task.task) else live_task.task.channel
        try:
            await asyncio.shield(write_future)
            async with run_slot, self._scheduler.acquire_slot(lane, priority):
                await live_task.wait_if_paused()
                live_task.mark_started()
                timer = self._background.start_task(self._enforce_timeout(live_task))
                try:
                    live_task.end_task("completed", result=await operation(live_task))
                finally:
                    timer.cancel()
        except asyncio.CancelledError:
            pass  # or `runner` would retain the traceback, and with it the model's message history
        except Exception as error:
            if not isinstance(error, DeskhandError):
                log.exception("Task %s failed", live_task.task.id)
            live_task.fail_task(format_error(error))
        finally:
            live_task.end_task("cancelled")
            live_task.task_input = TaskInput()  # release its images

    async def _enforce_timeout(self, live_task: LiveTask) -> None:
        timeout_seconds, start_time = self._dependencies.limits.seconds, time.perf_counter()
        while (
            remaining_seconds := timeout_seconds
            - (time.perf_counter() - start_time - live_task.user_wait_seconds)
        ) > 0:
            await asyncio.sleep(max(remaining_seconds, 0.05))
        # A confirmation task may be waiting for a batch, each of whose rows has its own limit.
        if not (self._has_own_timeout(live_task.task.id) or is_confirmation(live_task.task)):
            live_task.fail_task(f"It reached the limit of {timeout_seconds:g} seconds (limits.seconds).")

    def _emit_update(self, task: Task) -> None:
        emitted_runs = self._emitted_agent_runs.pop(task.id, ())
        if task.agents and not task.ended:
            self._emitted_agent_runs[task.id] = task.agents
            task = task.copy_with(
                agents=tuple(
                    new_run
                    for new_run, old_run in zip_longest(task.agents, emitted_runs)
                    if new_run is not old_run
                )
            )
        self._emit_event(TaskUpdate(task=task))

    def _publish_task(self, task: Task) -> None:
        if task.ended:
            del self._active_tasks[task.id]
        self._emit_update(task)
        for step in task.steps:
            self._task_repository.add_step(task.id, step)
        self._task_repository.save_task(self._redact_task(task))
        if task.ended:
            self._background.start_task(self._deliver_result(task))

    def _amend_task(self, task: Task) -> None:
        if task.id in self._live_tasks:  # otherwise the user has deleted it
            self._emit_update(task)
            self._task_repository.save_task(self._redact_task(task))

    async def _deliver_result(self, task: Task) -> None:
        if task.handed_to and (live_task := self._live_tasks.get(task.id)) and live_task.runner:
            await asyncio.wait(
                [live_task.runner]
            )  # the result must report a failure to stop the remote agent
            task = live_task.task
        result = TaskResult(task=task)
        self._emit_event(result)
        await self._result_sender.send_until_acknowledged(task.id, result, generate_retry_delays())
        self._task_repository.mark_delivered(task.id)

    async def _run_eviction_loop(self) -> None:
        while True:
            await asyncio.sleep(EVICTION_INTERVAL_SECONDS)
            async with self._scheduler.acquire_slot(MAINTENANCE_LANE, Priority.LOW):
                if not self._task_repository.has_pending_writes:
                    self.evict_expired_tasks(time.time())
