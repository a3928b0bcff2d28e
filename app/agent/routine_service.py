"""Commands that list, edit, create, record and run routines."""

import asyncio
import contextlib
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from app.agent.registry import TaskOperation, TaskRegistry
from app.channels.browser import BrowserChannel
from app.channels.channel import Channel, ScreenChannel
from app.channels.dependencies import Dependencies
from app.loop.context import TaskContext, TaskInput
from app.loop.redaction import map_text
from app.protocol.actions import get_action
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.protocol.events import EventSink, RoutinesChanged
from app.protocol.limits import truncate_text
from app.protocol.task import Priority, Task
from app.routines import serialization
from app.routines.compiler.compile import compile_routine, compile_with_model, list_origins
from app.routines.flow.journal import compute_digest
from app.routines.flow.plan import load_callees
from app.routines.flow.repeat_tool import RepeatContext
from app.routines.flow.run_state import RoutineGrant, RunOptions
from app.routines.flow.runner import RoutineRunner
from app.routines.flow.task_compiler import compile_composite_task, is_composite_task
from app.routines.flow.variables import Variables
from app.routines.recorder.session import RecordingSession, create_recording_session
from app.routines.replay.site_trust import SiteTrust, list_own_origins
from app.routines.replay.write_history import WriteHistory
from app.routines.repository import RoutineMetadata, RoutineRepository, StoredRoutine
from app.routines.schema import Routine
from app.screens.browser.url_policy import is_url_mentioned
from app.screens.snapshot import quote_text
from app.store.permissions import PermissionRepository
from app.system.service import Service


def format_replay_instruction(routine: Routine, values: Mapping[str, str]) -> str:
    values_text = ", ".join(f"{name}: {quote_text(value)}" for name, value in values.items())
    return truncate_text(
        f"Replay {quote_text(routine.name)}" + (f" ({values_text})" if values_text else ""), 2000
    )


class RoutineService(Service):
    def __init__(
        self,
        registry: TaskRegistry,
        channels: Mapping[ChannelName, Channel],
        dependencies: Dependencies,
        emit_event: EventSink,
    ) -> None:
        self._emit_event = emit_event
        self._registry = registry
        self._channels = channels
        self._dependencies = dependencies
        self._repository = RoutineRepository(dependencies.paths.data_directory / "routines")
        self._recording_sessions: dict[str, RecordingSession] = {}
        self._write_histories = defaultdict[str, WriteHistory](WriteHistory)  # by routine name
        self._run_locks = weakref.WeakValueDictionary[str, asyncio.Lock]()  # by run id
        self.directory = self._repository.directory
        if isinstance(browser := channels.get("browser_use"), BrowserChannel):
            browser.extend_task = self._create_repeat_context

    async def list_routines(self) -> list[StoredRoutine]:
        return await self._run_locked(self._repository.list_routines)

    async def get_routine(self, name: str) -> StoredRoutine:
        return await self._run_locked(partial(self._repository.get_routine, name))

    async def export_routine(self, name: str) -> str:
        return self._dependencies.secrets.redact_text(
            await self._run_locked(partial(self._repository.read_source, name))
        )

    async def import_routine(self, text: str, name: str | None = None) -> StoredRoutine:
        routine = serialization.parse_routine(text, name)
        text = serialization.replace_name(text.removeprefix("\ufeff"), routine.name)
        return await self._apply_change(
            partial(self._repository.add_routine, routine.name, text, RoutineMetadata(trusted=False))
        )

    async def save_routine(self, name: str, text: str) -> StoredRoutine:
        """Validate `text`, and store it as the source of routine `name`."""
        serialization.parse_routine(text, name)
        return await self._apply_change(partial(self._repository.replace_routine, name, text))

    async def rename_routine(self, name: str, new_name: str) -> StoredRoutine:
        def apply_rename() -> StoredRoutine:
            stored_routine = self._repository.rename_routine(name, new_name)
            if stored_routine.routine:
                self._repository.replace_routine(
                    stored_routine.name,
                    serialization.replace_name(
                        self._repository.read_source(stored_routine.name), stored_routine.name
                    ),
                )
            return stored_routine

        return await self._apply_change(apply_rename)

    async def delete_routine(self, name: str) -> None:
        await self._apply_change(partial(self._repository.delete_routine, name))

    async def rename_parameter(self, name: str, old_name: str, new_name: str) -> StoredRoutine:
        def apply_rename() -> StoredRoutine:
            stored_routine = self._repository.get_routine(name)
            routine = stored_routine.require_routine().with_parameter_renamed(old_name, new_name)
            self._repository.replace_routine(name, serialization.serialize_routine(routine))
            return self._repository.update_metadata(
                name,
                approved=[routine.step_digests[step_number - 1] for step_number in stored_routine.approved],
            )

        return await self._apply_change(apply_rename)

    async def set_step_approval(self, name: str, step_number: int, approved: bool = True) -> StoredRoutine:
        """Grant or revoke the advance approval of step `step_number`, counted from 1."""

        def apply_approval() -> StoredRoutine:
            stored_routine = self._repository.get_routine(name)
            routine = stored_routine.require_routine()
            if not 1 <= step_number <= len(steps := routine.all_steps):
                raise InvalidInputError(f'"{stored_routine.name}" has steps 1 to {len(steps)}.')
            if approved and get_action(steps[step_number - 1].do).is_control:
                raise ConflictError(
                    f"Step {step_number} ({steps[step_number - 1].do}) performs no action itself. "
                    "Approve the steps that it runs."
                )
            if approved and not steps[step_number - 1].is_approvable:
                raise ConflictError("A payment or a terminal command cannot be approved in advance.")
            step_numbers, step_digests = (
                stored_routine.approved | {step_number}
                if approved
                else stored_routine.approved - {step_number},
                routine.step_digests,
            )
            return self._repository.update_metadata(
                name, approved=[step_digests[approved_number - 1] for approved_number in step_numbers]
            )

        return await self._apply_change(apply_approval)

    async def accept_repair(self, name: str) -> StoredRoutine:
        def apply_repair() -> StoredRoutine:
            if not (repaired_routine := self._repository.get_routine(name).repaired):
                raise NotFoundError(f'No mended version of "{name}" is on offer.')
            self._repository.replace_routine(name, serialization.serialize_routine(repaired_routine))
            return self._repository.update_metadata(name, mended=None)

        return await self._apply_change(apply_repair)

    async def discard_repair(self, name: str) -> StoredRoutine:
        return await self._apply_change(partial(self._repository.update_metadata, name, mended=None))

    async def create_from_task(self, task_id: str, name: str) -> StoredRoutine:
        name = await self._run_locked(partial(self._repository.validate_unused_name, name))
        task = await self._registry.get_task(task_id)
        if task.status != "completed":
            raise ConflictError(f"Only a completed task can be kept, and this one is {task.status}.")
        if task.routine:
            source = await self.get_routine(task.routine)
            routine = (source.repaired if task.mended else None) or source.require_routine()
            return await self.add_routine(
                routine.model_copy(update={"name": name}), list(source.named_origins)
            )
        if is_composite_task(task):
            routine = await asyncio.to_thread(compile_composite_task, task, name)
        elif isinstance(channel := self._channels.get(task.channel), ScreenChannel):
            routine = await compile_with_model(task, name, channel.model)
        else:
            routine = await asyncio.to_thread(compile_routine, task, name)
        return await self.add_routine(
            routine,
            [origin for origin in list_origins(task.steps) if is_url_mentioned(origin, [task.instruction])],
        )

    async def run_routine(
        self,
        routine: str | StoredRoutine | Routine,
        params: Mapping[str, object] | None = None,
        *,
        priority: Priority = Priority.HIGH,
        allow_repair: bool = True,
        dry_run: bool = False,
        restart: bool = False,
        step_delay_seconds: float = 0,
        wrap_operation: Callable[[TaskOperation], TaskOperation] = lambda operation: operation,
        task_input: TaskInput | None = None,
        **fields: Any,
    ) -> Task:
        """Start a stored routine, or an unsaved `Routine`, which is trusted but has no approved steps.

        The values of `params` count as user messages, unless `task_input` is given.
        With `restart`, the loop items that an unfinished run has done are processed again.
        `step_delay_seconds` is a pause before each step. `fields` are passed to `Task`.
        """
        with self._registry.begin_submission():
            source = await self.get_routine(routine) if isinstance(routine, str) else routine
            stored_routine = source if isinstance(source, StoredRoutine) else None
            routine = source.require_routine() if isinstance(source, StoredRoutine) else source
            variables = Variables(routine, params or {})
            if not routine.channels <= self._channels.keys():
                raise ConflictError(f'This version of Deskhand cannot run "{routine.name}".')
            callees = await self._run_locked(partial(load_callees, routine, self._repository.get_routine))
            # A default value comes from the file, so it does not count as a user message.
            explicit_values = {
                name: variables.given_values[name]
                for name, value in (params or {}).items()
                if value is not None
            }
            task_input = task_input or TaskInput(list(explicit_values.values()))
            for entry in filter(None, (stored_routine, *callees.values())):
                task_input.user_messages += entry.named_origins
            await self._dependencies.secrets.load_site_secrets()
            fields["params"] = {
                name: self._dependencies.secrets.redact_text(value) for name, value in explicit_values.items()
            }
            task_fields = {
                "instruction": format_replay_instruction(routine, variables.values),
                "routine": routine.name,
                **fields,
            }
            task = Task(channel=routine.channel, dry_run=dry_run, **task_fields)
            runner = RoutineRunner(
                routine,
                variables,
                self._build_grant(source, variables.values, task.id),
                RunOptions(allow_repair, step_delay_seconds, restart),
                callees,
                self._build_grant,
                self._channels,
                self._dependencies,
                self._write_histories[routine.name],
                run_id=compute_digest([routine.name, variables.given_values]),
            )
            operation = wrap_operation(partial(self._run_task, runner))
            return await self._registry.submit_task(task, task_input, priority, operation)

    async def _run_task(self, runner: RoutineRunner, context: TaskContext) -> str:
        live_task = await self._registry.require_live_task(context.task.id)
        # Two tasks of one run would both find an item unmarked.
        run_lock = self._run_locks.setdefault(runner.run_id, asyncio.Lock())
        async with run_lock if runner.has_loop else contextlib.nullcontext():
            try:
                return await runner.run_routine(context, live_task.item_results)
            finally:
                if outputs := runner.variables.outputs:
                    live_task.update_task(outputs=map_text(outputs, context.redactor.redact_all, keys=False))

    def _create_repeat_context(self, context: TaskContext) -> RepeatContext:
        live_task = self._registry.get_live_task(context.task.id)
        return RepeatContext(
            context, self._channels, self._dependencies, live_task.item_results if live_task else {}
        )

    def _build_grant(
        self, source: StoredRoutine | Routine, values: Mapping[str, str], task_id: str | None = None
    ) -> RoutineGrant:
        """`task_id` is the task that is marked as mended if a repair is offered."""
        stored_routine = source if isinstance(source, StoredRoutine) else None
        routine = source.require_routine() if isinstance(source, StoredRoutine) else source
        own_origins = list_own_origins(routine.model_copy(update={"steps": routine.all_steps}), values)
        site_trust = SiteTrust(
            routine.name,
            own_origins.union(stored_routine.named_origins if stored_routine else ()),
            is_trusted=not stored_routine or stored_routine.is_trusted,
            permissions=PermissionRepository(self._dependencies.database),
            load_trust=partial(self._load_trust, routine.name),
            store_trust=partial(self._store_trust, routine.name),
        )
        if not stored_routine:
            return RoutineGrant(frozenset(), site_trust)
        return RoutineGrant(
            stored_routine.approved, site_trust, partial(self._store_repair, stored_routine, task_id)
        )

    async def start_recording(self, name: str, url: str = "", *, desktop: bool = False) -> Task:
        """Record the user's actions, until they answer the task's request or finish the recording.

        The agent's browser is recorded, unless `desktop` is set and `url` is empty.
        """
        with self._registry.begin_submission():
            name = await self._run_locked(partial(self._repository.validate_unused_name, name))
            session = create_recording_session(
                name, url, self._channels, self._dependencies, self.add_routine, desktop=desktop
            )
            task = Task(
                channel="computer_use" if desktop else "browser_use",
                instruction=f"Learn {quote_text(name)} from what you do",
                routine=name,
            )
            task = await self._registry.submit_task(
                task, TaskInput([session.url]), operation=session.record_routine
            )
        self._recording_sessions = {
            key: recording
            for key, recording in self._recording_sessions.items()
            if self._registry.get_live_task(key)
        }
        self._recording_sessions[task.id] = session
        return task

    async def finish_recording(self, task_id: str) -> StoredRoutine:
        live_task = await self._registry.require_live_task(task_id)
        if not (session := self._recording_sessions.get(task_id)) or not live_task.runner:
            raise ConflictError(f"Task {task_id} is not recording a routine.")
        session.finished.set()
        await asyncio.wait([live_task.runner])
        if live_task.task.status != "completed":
            raise ConflictError(live_task.task.error or "The recording was cancelled.")
        return await self.get_routine(session.name)

    async def add_routine(self, routine: Routine, named_origins: list[str]) -> StoredRoutine:
        text = serialization.serialize_routine(routine)
        return await self._apply_change(
            partial(self._repository.add_routine, routine.name, text, RoutineMetadata(named=named_origins))
        )

    async def _load_trust(self, name: str) -> bool:
        with contextlib.suppress(NotFoundError):  # the routine was deleted or renamed during the replay
            return (await self.get_routine(name)).is_trusted
        return False

    async def _store_trust(self, name: str) -> None:
        with contextlib.suppress(NotFoundError):
            await self._apply_change(partial(self._repository.update_metadata, name, trusted=True))

    async def _store_repair(
        self, original_routine: StoredRoutine, task_id: str | None, repaired_routine: Routine
    ) -> bool:
        with contextlib.suppress(NotFoundError):  # the routine was deleted or renamed during the replay
            text = serialization.serialize_routine(repaired_routine)
            await self._apply_change(
                partial(
                    self._repository.update_metadata,
                    original_routine.name,
                    mended=text,
                    mends=original_routine.repairs or original_routine.require_routine().step_digests[-1],
                )
            )
            if task_id:
                (await self._registry.require_live_task(task_id)).update_task(mended=True)
            return True
        return False

    async def _run_locked[T](self, operation: Callable[[], T]) -> T:
        def call_with_lock() -> T:
            with self._repository.lock:
                return operation()

        return await asyncio.to_thread(call_with_lock)

    async def _apply_change[T](self, operation: Callable[[], T]) -> T:
        result = await self._run_locked(operation)
        self._emit_event(RoutinesChanged())
        return result
