"""Runs a routine once for each row of a table, one task for each."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from app.agent.registry import TaskOperation, TaskRegistry
from app.agent.routine_service import RoutineService, format_replay_instruction
from app.agent.switches import Switches
from app.automation.batch.plan import BatchPlan, build_plan, list_pending_rows
from app.automation.batch.repair_offer import RepairOffer
from app.automation.batch.result_writer import read_results, render_results, update_statuses, write_results
from app.automation.batch.row_matching import get_digests
from app.automation.batch.table_parser import describe_table
from app.automation.repository import AutomationRepository, BatchSource
from app.automation.results_file import ResultsFile
from app.automation.row_status import apply_attempt, load_outcomes
from app.loop.context import TaskContext
from app.protocol.automation import (
    BATCH_RUN_PREFIX,
    Batch,
    BatchRequest,
    RowState,
    TableInfo,
    is_confirmation,
)
from app.protocol.errors import ConflictError, DeskhandError, InvalidInputError, NotFoundError
from app.protocol.events import BatchResult, BatchUpdate, EventSink
from app.protocol.task import Priority, RunOutcomeKind, Task, generate_id
from app.routines.repository import StoredRoutine
from app.routines.schema import Routine
from app.store.tasks import TaskRepository
from app.system.background_tasks import BackgroundTasks
from app.system.filesystem import expand_path
from app.system.service import Service

log = logging.getLogger(__name__)
MAX_CONSECUTIVE_FAILURES = 3
MAX_CONSECUTIVE_REJECTIONS = 20  # a rejection is usually about the row's data, such as a duplicate
WRITE_INTERVAL_SECONDS = 5
PROGRESS_INTERVAL_SECONDS = 1
UPDATE_INTERVAL_SECONDS = 0.25  # rows that start within this interval share one BatchUpdate


@dataclass
class _Job:
    stored_routine: StoredRoutine  # pinned at the start, so that every row runs the same steps
    request: BatchRequest
    plan: BatchPlan
    status: Literal["running", "stopping", "idle"] = "idle"
    row_number: int | None = None
    task_id: str | None = None
    error_message: str | None = None
    has_declined_repair: bool = False
    id: str = field(default_factory=generate_id)
    started_at: float = field(default_factory=time.time)
    pending_update: asyncio.TimerHandle | None = None
    runner: asyncio.Task[None] | None = None

    @property
    def routine(self) -> Routine:
        return self.stored_routine.require_routine()

    def cancel_pending_update(self) -> None:
        if self.pending_update:
            self.pending_update.cancel()
        self.pending_update = None

    def build_view(self, *, include_rows: bool) -> Batch:
        return Batch(
            id=self.id,
            routine=self.routine.name,
            order=self.request,
            status=self.status,
            counts=self.plan.counts,
            to_do=len(self.plan.pending_rows),
            columns=self.plan.table.columns,
            outputs=self.routine.outputs,
            results=str(self.plan.results.path),
            row=self.row_number,
            task_id=self.task_id,
            problem=self.error_message,
            rows=tuple(self.plan.rows.values()) if include_rows else (),
        )


class BatchRunner(Service):
    def __init__(
        self,
        registry: TaskRegistry,
        switches: Switches,
        routines: RoutineService,
        repository: AutomationRepository,
        history: TaskRepository,
        emit: EventSink,
    ) -> None:
        self._registry = registry
        self._switches = switches
        self._routines = routines
        self._repository = repository
        self._history = history
        self._emit = emit
        self._jobs: dict[str, _Job] = {}  # the newest of each routine
        self._start_lock = asyncio.Lock()
        self._background = BackgroundTasks()

    async def recover_results(self) -> None:
        """Update the results files of runs that ended without writing them, as in a crash."""
        for source in await self._repository.find_stale_sources():
            try:
                await self._recover_results_file(source)
            except DeskhandError as error:
                log.warning("Cannot update the results of %s: %s", source.name, error)

    async def get_table_info(self, name: str, path: str, sheet: str | None) -> TableInfo:
        names = list((await self._routines.get_routine(name)).require_routine().parameters)
        return await asyncio.to_thread(lambda: describe_table(Path(_resolve_path(path)), names, sheet))

    async def preview_batch(self, name: str, request: BatchRequest) -> Batch:
        """Return the batch that `start_batch` would run, without side effects."""
        return (await self._prepare_job(name, request)).build_view(include_rows=True)

    async def start_batch(self, name: str, request: BatchRequest, batch_id: str | None = None) -> Batch:
        """Start or resume a batch. Rows of this file that are already done are not run again."""
        requested_at = time.time()
        async with self._start_lock:
            self.require_idle((await self._routines.get_routine(name)).name)
            job = await self._prepare_job(name, request)
            job.started_at = requested_at  # a Stop all while the file was being read also stops it
            job.id = batch_id or job.id
            plan = job.plan
            if plan.pending_rows:
                for channel in job.routine.channels:
                    self._switches.require_enabled(channel)
            # An unwritable path is reported before any row runs.
            content = await asyncio.to_thread(render_results, plan.results.path, plan.iter_result_rows())
            plan.results = await asyncio.to_thread(
                write_results, plan.results, content, Path(plan.source.path)
            )
            await self._repository.begin_batch(
                plan.source,
                job.request,
                {row.key: plan.rows[row_number] for row_number, row in plan.identities.items()},
                results=plan.results,
                is_stale=bool(plan.pending_rows),
                digests=get_digests(plan.identities),
                matched_keys=plan.matched_keys,
            )
            self._jobs[job.routine.name] = job
            if plan.pending_rows:
                job.status = "running"
                job.runner = self._background.start_task(self._run_job(job))
        self._emit_update(job)
        return job.build_view(include_rows=False)

    async def get_batch(self, name: str, *, include_rows: bool = False) -> Batch:
        job = await self._get_job(name)
        return await self._build_full_view(job) if include_rows else job.build_view(include_rows=False)

    async def monitor_batch(self, name: str, on_progress: Callable[[Batch], None]) -> Batch:
        """Wait for the running batch to end. Cancelling this call stops it after the current row."""
        job = self._jobs[name]  # no await, so that a cancellation cannot precede the `try`
        try:
            while job.runner and not job.runner.done():
                on_progress(job.build_view(include_rows=False))
                await asyncio.wait([job.runner], timeout=PROGRESS_INTERVAL_SECONDS)
        finally:
            self._request_stop(job)
        return job.build_view(include_rows=True)

    async def get_latest_batch(self, name: str) -> Batch | None:
        return await self._build_full_view(self._jobs[name]) if name in self._jobs else None

    async def get_last_request(self, name: str) -> BatchRequest | None:
        return await self._repository.get_last_request(name)

    async def stop_batch(self, name: str) -> Batch:
        """Stop after the current row, so that no row is left partially done."""
        self._request_stop(job := await self._get_job(name))
        return job.build_view(include_rows=False)

    def require_idle(self, name: str) -> None:
        if (job := self._jobs.get(name)) and job.status != "idle":
            raise ConflictError(
                f'"{name}" is working through {Path(job.request.path).name}. Stop that first.'
            )

    async def move_records(self, old_name: str, new_name: str | None) -> None:
        self._jobs.pop(old_name, None)
        await self._repository.move_records(old_name, new_name)

    async def cancel_batches(self) -> None:
        await self._background.cancel_all()

    def _request_stop(self, job: _Job) -> None:
        if job.status == "running":
            job.status = "stopping"
            if (live_task := self._registry.get_live_task(job.task_id or "")) and is_confirmation(
                live_task.task
            ):
                live_task.end_task("cancelled")
            self._emit_update(job)

    def _emit_update(self, job: _Job) -> None:
        job.cancel_pending_update()
        self._emit(BatchUpdate(batch=job.build_view(include_rows=False)))

    async def _get_job(self, name: str) -> _Job:
        if not (job := self._jobs.get(name := (await self._routines.get_routine(name)).name)):
            raise NotFoundError(f'"{name}" has not been run on a file since Deskhand started.')
        return job

    async def _build_full_view(self, job: _Job) -> Batch:
        if job.status == "idle":  # a task may have been deleted since
            job.plan.rows = await load_outcomes(job.plan.rows, self._history)
        return job.build_view(include_rows=True)

    async def _prepare_job(self, name: str, request: BatchRequest) -> _Job:
        stored_routine = await self._routines.get_routine(name)
        paths = {"path": request.path, **({"results": request.results} if request.results else {})}
        request = request.model_copy(
            update={key: await asyncio.to_thread(_resolve_path, path) for key, path in paths.items()}
        )
        plan = await build_plan(stored_routine.require_routine(), request, self._repository, self._history)
        return _Job(stored_routine, request, plan)

    async def _run_job(self, job: _Job) -> None:
        total_count, failure_count, rejection_count = len(job.plan.pending_rows), 0, 0
        next_write_time = time.monotonic() + WRITE_INTERVAL_SECONDS
        try:
            while (
                job.plan.pending_rows
                and job.status == "running"
                and self._registry.stopped_at < job.started_at
            ):
                # Retried rows do not count, or three invalid rows would block the rest permanently.
                is_new = job.plan.rows[row_number := job.plan.pending_rows[0]].status == "waiting"
                task = await self._run_row(job, row_number, total_count)
                if task.status != "failed":
                    failure_count = rejection_count = 0
                elif job.plan.rows[row_number].evidence is RunOutcomeKind.REJECTED:
                    rejection_count += is_new
                else:
                    failure_count += is_new
                if task.status == "cancelled":
                    job.error_message = task.error
                    break
                if job.plan.pending_rows and (
                    failure_count == MAX_CONSECUTIVE_FAILURES or rejection_count == MAX_CONSECUTIVE_REJECTIONS
                ):
                    raise ConflictError(
                        f"It stopped after {failure_count + rejection_count} rows in a row failed. "
                        f"The last: {task.error}"
                    )
                if task.mended and job.plan.pending_rows and not job.has_declined_repair:
                    await self._offer_repair(job, row_number)
                if (now := time.monotonic()) >= next_write_time:
                    await self._try_save_results(job, is_final=False)
                    next_write_time = time.monotonic() + max(
                        WRITE_INTERVAL_SECONDS, 20 * (time.monotonic() - now)
                    )
        except DeskhandError as error:
            job.error_message = str(error)
        finally:
            if write_error := await self._try_save_results(job, is_final=True):
                job.error_message = " ".join(filter(None, [job.error_message, write_error]))
            job.status, job.row_number, job.task_id = "idle", None, None
            job.plan.pending_rows = list_pending_rows(job.plan.rows)
            job.cancel_pending_update()
            self._emit(BatchResult(batch=job.build_view(include_rows=False)))

    async def _offer_repair(self, job: _Job, row_number: int) -> None:
        current = await self._routines.get_routine(job.stored_routine.name)
        if not (
            current.repaired
            and current.repaired.parameters.keys() == job.routine.parameters.keys()
            and job.status == "running"
            and self._registry.stopped_at < job.started_at
        ):
            return
        offer = RepairOffer(job.routine, current.repaired)
        task = await offer.submit_question(self._registry, job.id, row_number, len(job.plan.pending_rows))
        job.row_number, job.task_id = None, task.id
        self._emit_update(job)
        await self._registry.wait_for_runner(task.id)
        job.has_declined_repair = not offer.is_accepted
        if offer.is_accepted:
            job.stored_routine = current.with_repair()

    async def _run_row(self, job: _Job, row_number: int, total_count: int) -> Task:
        plan, has_started = job.plan, False

        async def save_row(row: RowState) -> RowState:
            await self._repository.save_row(plan.source, plan.identities[row_number].key, row)
            return row

        def wrap_operation(operation: TaskOperation) -> TaskOperation:
            async def run_with_status(context: TaskContext) -> str:
                nonlocal has_started
                has_started = True  # store "unsure" first, so that the status is correct after a crash
                changes = {"status": "unsure", "evidence": None, "task_id": context.task.id}
                await save_row(plan.rows[row_number].model_copy(update=changes))
                return await operation(context)

            return run_with_status

        values, position = plan.rows[row_number].values, total_count - len(plan.pending_rows) + 1
        title = (
            f"Row {row_number} ({position:,} of {total_count:,}): "
            f"{format_replay_instruction(job.routine, values)}"
        )
        job.stored_routine = _refresh_approvals(
            job.stored_routine, await self._routines.get_routine(job.stored_routine.name)
        )
        task = await self._routines.run_routine(
            job.stored_routine,
            values | plan.upload_paths.get(row_number, {}),
            priority=Priority.NORMAL,
            wrap_operation=wrap_operation,
            instruction=title,
            allow_repair=job.request.heal,
            restart=job.request.again,
            run=BATCH_RUN_PREFIX + job.id,
            quiet=True,
        )
        live_task = await self._registry.require_live_task(task.id)
        job.row_number, job.task_id = row_number, task.id
        if not job.pending_update:
            job.pending_update = asyncio.get_running_loop().call_later(
                UPDATE_INTERVAL_SECONDS, self._emit_update, job
            )
        try:
            if live_task.runner and self._registry.stopped_at < job.started_at:
                await asyncio.wait([live_task.runner])
        finally:  # also when Deskhand closes
            live_task.end_task("cancelled")
            if has_started:
                row = apply_attempt(
                    plan.rows[row_number], await self._registry.get_task(task.id), job.routine
                )
                plan.rows[row_number] = await save_row(row)
                if row.status != "waiting":
                    plan.pending_rows.pop(0)
        return live_task.task

    async def _recover_results_file(self, source: BatchSource) -> None:
        previous = await self._repository.get_previous_batch(source)
        if not (results := previous.results):
            return
        if await asyncio.to_thread(results.is_unchanged):
            states = await load_outcomes({row.number: row for row in previous.rows.values()}, self._history)
            result_rows = update_statuses(await asyncio.to_thread(read_results, results.path), states)
            await self._save_results(source, results, result_rows, is_final=True)
        else:  # the user edited or removed it; the source's next run writes a new file
            await self._repository.save_results_file(source, results, is_stale=False)

    async def _save_results(
        self,
        source: BatchSource,
        results: ResultsFile,
        result_rows: Iterable[Sequence[str]],
        *,
        is_final: bool,
    ) -> ResultsFile:
        """The new digest is stored first, so a crash during the write does not look like a user's edit."""
        content = await asyncio.to_thread(render_results, results.path, result_rows)
        results = (await asyncio.to_thread(results.resolve_writable)).with_pending_content(content)
        await self._repository.save_results_file(source, results, is_stale=True)
        results = await asyncio.to_thread(write_results, results, content, Path(source.path))
        await self._repository.save_results_file(source, results, is_stale=not is_final)
        return results

    async def _try_save_results(self, job: _Job, *, is_final: bool) -> str:
        """Return an error message, or "". On Windows, a file open in a spreadsheet cannot be replaced."""
        plan = job.plan
        try:
            plan.results = await self._save_results(
                plan.source, plan.results, plan.iter_result_rows(), is_final=is_final
            )
        except DeskhandError as error:
            return f"{error} Nothing is lost: close it if it is open, and start these rows again."
        return ""


def _refresh_approvals(pinned: StoredRoutine, current: StoredRoutine) -> StoredRoutine:
    """Return `pinned` with the current approval of each step that has not been edited since."""
    current_digests = current.routine.step_digests if current.routine else []
    approved = frozenset(
        step_number
        for step_number, digest in enumerate(pinned.require_routine().step_digests, 1)
        if step_number in (current if digest in current_digests else pinned).approved
    )
    return replace(pinned, approved=approved)


def _resolve_path(path: str) -> str:
    if "\0" in path or not expand_path(path).is_absolute():
        raise InvalidInputError(f'"{path}" is not an absolute path.')
    return str(expand_path(path).resolve())
