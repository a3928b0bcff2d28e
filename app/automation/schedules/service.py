"""Starts routines and plain tasks when they are due.

Timers stop while the computer sleeps, and ignore changes to the system clock. The service therefore polls the
wall clock, and derives what is due only from it and from each schedule's last run. The same tick scans the
watched directories.
"""

import asyncio
import contextlib
import hashlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import tzinfo
from functools import partial

from app.agent.registry import TaskRegistry
from app.agent.routine_service import RoutineService
from app.agent.switches import Switches
from app.automation.repository import AutomationRepository
from app.automation.row_status import classify_task
from app.automation.schedules.launcher import RunLauncher, bind_parameters
from app.automation.schedules.record import PendingRun, ScheduleRecord, get_utc_offset, parse_trigger
from app.automation.schedules.recurrence import Recurrence
from app.automation.schedules.watch import DirectoryWatcher, FileState, Watch
from app.channels.channel import Channel
from app.loop.context import TaskContext
from app.protocol.automation import (
    SCHEDULE_RUN_PREFIX,
    Schedule,
    ScheduleRequest,
    TaskScheduleRequest,
    is_keepable,
)
from app.protocol.channels import ChannelName
from app.protocol.errors import DeskhandError, InvalidInputError, NotFoundError, format_error
from app.protocol.events import EventSink, ScheduleBlocked, SchedulesChanged, ScheduleSummaries
from app.protocol.limits import validate_text
from app.protocol.task import Task, generate_id
from app.routines.schema import Routine
from app.store.tasks import TaskRepository
from app.system.background_tasks import BackgroundTasks
from app.system.clock import load_local_zone
from app.system.service import Service

log = logging.getLogger(__name__)
TICK_SECONDS = 5.0
RESUME_DELAY_SECONDS = 20.0  # after system sleep, for the network to reconnect
MAX_LATENESS_SECONDS = 60
CLOCK_RESET_THRESHOLD_SECONDS = 24 * 3600


class ScheduleService(Service):
    def __init__(
        self,
        registry: TaskRegistry,
        switches: Switches,
        routines: RoutineService,
        channels: Mapping[ChannelName, Channel],
        repository: AutomationRepository,
        history: TaskRepository,
        emit: EventSink,
        offer_routine: Callable[[Task, str], Awaitable[None]],
    ) -> None:
        """`offer_routine` receives a plain task's first completed run, and the title of its schedule."""
        self._offer_routine = offer_routine
        self.get_time: Callable[[], float] = time.time
        self.get_zone: Callable[[], tzinfo] = load_local_zone
        self._registry = registry
        self._routines = routines
        self._launcher = RunLauncher(registry, switches, routines, channels, history, emit)
        self._history = history
        self._repository = repository
        self._emit = emit
        self._records: dict[str, ScheduleRecord] = {}
        self._error_messages: dict[str, str] = {}
        self._unsaved_ids: set[str] = set()
        self._watchers: dict[str, DirectoryWatcher] = {}
        self._emitted_summaries: tuple[str, ...] = ()
        self._run_ended = asyncio.Event()
        self._lock = asyncio.Lock()
        self._background = BackgroundTasks()
        self._polling_task: asyncio.Task[None] | None = None

    async def start_polling(self) -> None:
        records = map(ScheduleRecord.model_validate_json, await self._repository.list_schedules())
        self._records = {record.id: record for record in records}
        for record in self._records.values():
            if run := record.pending_run:
                record.pending_run = None
                self._unsaved_ids.add(record.id)
                if await self._history.get_task(run.task_id):
                    record.commit_run(run)
        self._emit_summaries()
        self._polling_task = self._background.start_task(self._poll_clock())

    async def stop_polling(self) -> None:
        """Start no more runs. For a temporary app instance, whose exit would interrupt a run."""
        if self._polling_task:
            self._polling_task.cancel()

    async def list_schedules(self, name: str | None = None) -> list[Schedule]:
        routine = name and (await self._routines.get_routine(name)).name
        records = [record for record in self._records.values() if routine in (None, record.routine)]
        return await self._build_views(records) if records else []

    def list_summaries(self) -> dict[str, str]:
        """Return a one-line description of each schedule, by id."""
        return {
            record.id: f"{record.trigger.description}: {record.title}"
            + "".join(f", {name}={value[:40]!r}" for name, value in record.order.params.items())
            for record in self._records.values()
        }

    async def get_channel(self, schedule_id: str) -> ChannelName:
        """Return a channel of the schedule. It is the browser if the routine's file cannot be loaded."""
        record = self._records[schedule_id]
        with contextlib.suppress(DeskhandError):
            return (await self._routines.get_routine(record.routine or "")).require_routine().channel
        return next(iter(record.channels), "browser_use")

    async def preview_schedule(
        self, name: str | None, request: ScheduleRequest | TaskScheduleRequest
    ) -> Schedule:
        """Return the schedule that `add_schedule` would add, without side effects."""
        return (await self._build_views([await self._build_record(name, request)]))[0]

    async def add_schedule(
        self,
        name: str | None,
        request: ScheduleRequest | TaskScheduleRequest,
        conversation: str | None = None,
    ) -> Schedule:
        """Schedule the routine `name`, or the plain task of a TaskScheduleRequest."""
        record = await self._build_record(name, request)
        async with self._lock:
            # Update an identical schedule, since a duplicate would do the work twice.
            if existing := next((r for r in self._records.values() if r.identity == record.identity), None):
                existing.order, existing.channels = record.order, record.channels
                record = existing
            elif isinstance(watch := record.trigger, Watch):  # the files that are there now are not new
                files = await asyncio.to_thread(watch.list_files)
                await self._repository.add_file_keys(
                    record.id, [key for file in files if file.size for key in file.keys]
                )
            record.conversation = conversation or record.conversation
            await self._repository.save_schedule(record.id, record.model_dump_json())
            self._records[record.id] = record
        self._emit_change(record)
        return (await self._build_views([record]))[0]

    async def adopt_routine(self, task: Task, routine: Routine) -> None:
        """If `task` was a run of a plain task's schedule, make that schedule run `routine` from now on."""
        async with self._lock:
            record = self._records.get((task.run or "").removeprefix(SCHEDULE_RUN_PREFIX))
            if record and not record.routine:
                record.order = bind_parameters(
                    routine, record.order, is_watch=isinstance(record.trigger, Watch)
                )
                record.routine, record.task, record.channels = routine.name, None, []
                record.keepable_task = None
                await self._save_record(record)

    async def remove_schedule(self, schedule_id: str) -> None:
        async with self._lock:
            if schedule_id not in self._records:
                raise NotFoundError(
                    f'There is no schedule "{schedule_id}". See `deskhand routines schedules`.'
                )
            await self._delete_record(self._records[schedule_id])

    async def move_records(self, old_name: str, new_name: str | None) -> None:
        for record in self._find_records(old_name):
            if new_name:
                record.routine = new_name
                await self._save_record(record)
            else:
                await self.remove_schedule(record.id)

    async def rename_parameter(self, routine: str, old_name: str, new_name: str) -> None:
        for record in self._find_records(routine):
            params = {
                new_name if name == old_name else name: value for name, value in record.order.params.items()
            }
            file_parameter = record.order.file_parameter
            record.order = record.order.model_copy(
                update={
                    "params": params,
                    "file_parameter": new_name if file_parameter == old_name else file_parameter,
                }
            )
            await self._save_record(record)

    async def start_due_runs(self) -> None:
        """Start each due schedule. Any number of missed runs of a schedule result in one run."""
        if not self._records:
            return
        zone_lookup = asyncio.ensure_future(asyncio.to_thread(self.get_zone))
        await asyncio.wait([zone_lookup])  # an error is reported for each schedule
        async with self._lock:
            for record in list(self._records.values()):
                try:
                    await self._start_if_due(record, zone_lookup.result())
                except Exception as error:  # the run stays due, and the other schedules are not affected
                    self._report_error(record, error)
                else:
                    if self._error_messages.pop(record.id, None):
                        self._emit_change(record)

    async def cancel_background_tasks(self) -> None:
        await self._background.cancel_all()

    def _find_records(self, routine: str) -> list[ScheduleRecord]:
        return [record for record in self._records.values() if record.routine == routine]

    async def _build_record(
        self, name: str | None, request: ScheduleRequest | TaskScheduleRequest
    ) -> ScheduleRecord:
        trigger, schedule_id = parse_trigger(validate_text(request.when, "schedule", 4096)), generate_id()[:6]
        if isinstance(trigger, Watch):
            await asyncio.to_thread(trigger.list_files)  # raises an error if the directory cannot be read
        if isinstance(request, TaskScheduleRequest):
            record = ScheduleRecord(
                id=schedule_id,
                task=await self._registry.redact_text(validate_text(request.task, "task")),
                channels=request.channels,
                order=ScheduleRequest(when=request.when, only_changes=request.only_changes),
            )
        else:
            routine = (await self._routines.get_routine(name or "")).require_routine()
            order = bind_parameters(routine, request, is_watch=isinstance(trigger, Watch))
            record = ScheduleRecord(id=schedule_id, routine=routine.name, order=order)
        record.set_reference_time(self.get_time(), zone := await asyncio.to_thread(self.get_zone))
        if isinstance(trigger, Recurrence) and math.isinf(record.get_due_time(zone)):
            raise InvalidInputError(f'"{request.when}" is in the past.')
        return record

    async def _build_views(self, records: list[ScheduleRecord]) -> list[Schedule]:
        zone, now = await asyncio.to_thread(self.get_zone), self.get_time()
        return [record.build_view(now, zone, self._error_messages.get(record.id)) for record in records]

    def _emit_change(self, record: ScheduleRecord) -> None:
        self._emit_summaries()
        self._emit(SchedulesChanged(routine=record.title))

    def _emit_summaries(self) -> None:
        summaries = tuple(f"{schedule_id}: {text}" for schedule_id, text in self.list_summaries().items())
        if summaries != self._emitted_summaries:
            self._emitted_summaries = summaries
            self._emit(ScheduleSummaries(summaries=summaries))

    def _get_watcher(self, record: ScheduleRecord, watch: Watch) -> DirectoryWatcher:
        return self._watchers.setdefault(record.id, DirectoryWatcher(record.id, watch, self._repository))

    async def _delete_record(self, record: ScheduleRecord) -> None:
        await self._repository.delete_schedule(record.id)
        del self._records[record.id]
        self._error_messages.pop(record.id, None)
        self._watchers.pop(record.id, None)
        self._emit_change(record)

    async def _save_record(self, record: ScheduleRecord) -> None:
        """After a failure, each tick tries again."""
        if record.id in self._records:
            self._unsaved_ids.add(record.id)
            await self._repository.save_schedule(record.id, record.model_dump_json())
            self._unsaved_ids.discard(record.id)
            self._emit_change(record)

    async def _poll_clock(self) -> None:
        while True:
            sleep_start = self.get_time()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._run_ended.wait(), TICK_SECONDS)
            self._run_ended.clear()
            if self.get_time() - sleep_start > TICK_SECONDS + MAX_LATENESS_SECONDS:
                await asyncio.sleep(RESUME_DELAY_SECONDS)
            try:
                await self.start_due_runs()
            except Exception:
                log.exception("The schedule tick failed")

    async def _start_if_due(self, record: ScheduleRecord, zone: tzinfo) -> None:
        if record.id in self._unsaved_ids:
            await self._save_record(record)
        live_task = self._registry.get_live_task(record.last_task or "")
        is_running = live_task and not live_task.task.ended
        if not is_running:
            await self._evaluate_last_run(record)
        now, trigger = self.get_time(), record.trigger
        if isinstance(trigger, Recurrence):
            # The clock was set back. A time of day is not run again; an interval restarts from `now`.
            if record.since > now + (0 if trigger.minutes else CLOCK_RESET_THRESHOLD_SECONDS):
                record.set_reference_time(now, zone)
                await self._save_record(record)
            if (due_time := record.get_due_time(zone)) <= now and not is_running:
                is_punctual = trigger.minutes and now - due_time < MAX_LATENESS_SECONDS
                await self._submit_run(record, due_time if is_punctual else now, zone)
        elif not is_running and (file := await self._get_watcher(record, trigger).find_new_file(now)):
            await self._submit_run(record, now, zone, file)

    async def _submit_run(
        self, record: ScheduleRecord, since: float, zone: tzinfo, file: FileState | None = None
    ) -> None:
        """`record` advances only once its task is stored, so a run that cannot start stays due."""
        run = PendingRun(
            task_id=generate_id(),
            since=since,
            offset=get_utc_offset(since, zone),
            submitted_at=self.get_time(),
            file_keys=file.keys if file else set(),
        )
        submit_task = await self._launcher.prepare_run(
            record, run.task_id, file, partial(self._compare_outcome, record)
        )
        await self._history.wait_until_written()  # otherwise each tick on a full disk would add a failed task
        record.pending_run = run
        try:
            await self._save_record(record)  # first, so that a crash cannot make it run twice
            await submit_task()
        except Exception:
            record.pending_run = None
            self._unsaved_ids.add(record.id)
            raise
        record.commit_run(run)
        self._background.start_task(self._monitor_run(record, run.task_id))
        # At startup, the stored `pending_run` yields the same state.
        with contextlib.suppress(DeskhandError):
            await self._save_record(record)

    async def _monitor_run(self, record: ScheduleRecord, task_id: str) -> None:
        await self._registry.wait_for_runner(task_id)
        async with self._lock:
            if record.id in self._records and record.last_task == task_id:
                with contextlib.suppress(DeskhandError):  # the next tick tries again, and reports the error
                    await self._evaluate_last_run(record)
        self._run_ended.set()  # more files may be waiting

    async def _evaluate_last_run(self, record: ScheduleRecord) -> None:
        """Apply the effects of `last_task`, which has ended, to `record`. It runs again after a crash."""
        if not record.last_task or record.is_evaluated:
            return
        if isinstance(record.trigger, Recurrence) and record.trigger.once_at:
            await self._delete_record(record)
            return
        task = None
        with contextlib.suppress(NotFoundError):
            task = await self._registry.get_task(record.last_task)
        if isinstance(watch := record.trigger, Watch):
            watcher = self._get_watcher(record, watch)
            output_keys, concurrent_keys = await watcher.classify_changes(task) if task else (set(), set())
            await watcher.mark_handled(record.last_file_keys | output_keys)
            if task and not await self._launcher.reports_all_files(task):
                record.suspect_file_keys |= concurrent_keys
        record.last_status = classify_task(task) if task else None
        record.is_evaluated, record.last_file_keys = True, set()
        should_offer = False
        if task and record.task:
            if record.task not in task.instruction:  # it contained a password, which the run has masked
                record.task = task.instruction.rsplit("\n", isinstance(watch, Watch))[0]
            if is_keepable(task):
                should_offer, record.keepable_task = not record.keepable_task, task.id
        await self._save_record(record)
        if task and should_offer:
            await self._offer_routine(task, record.title)

    def _report_error(self, record: ScheduleRecord, error: Exception) -> None:
        missing_message = f"Its file is gone. Put it back, or run `deskhand routines unschedule {record.id}`."
        message = missing_message if isinstance(error, NotFoundError) else format_error(error)
        if self._error_messages.get(record.id) == message:
            return
        if not isinstance(error, DeskhandError):
            log.error("Schedule %s failed", record.id, exc_info=error)
        self._error_messages[record.id] = message
        self._emit(ScheduleBlocked(routine=record.title, problem=message))
        self._emit_change(record)

    async def _compare_outcome(self, record: ScheduleRecord, context: TaskContext, outcome: str) -> None:
        outcome += "".join(f"\n{name}: {value}" for name, value in context.task.outputs.items())
        digest = hashlib.sha256(outcome.encode(errors="replace")).hexdigest()
        if digest != record.last_end:
            record.last_end = digest
            with contextlib.suppress(DeskhandError):  # at worst, the same answer is reported again
                await self._save_record(record)
        elif record.order.only_changes and (live_task := self._registry.get_live_task(context.task.id)):
            live_task.update_task(quiet=True)
