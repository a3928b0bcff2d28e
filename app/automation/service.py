"""Owns the batch, schedule, handoff and demo services, and updates their records when a routine changes."""

from collections.abc import Mapping

from app.agent.registry import TaskRegistry
from app.agent.routine_service import RoutineService
from app.agent.switches import Switches
from app.automation.batch.runner import BatchRunner
from app.automation.chat_tools import ChatTools
from app.automation.demo import DemoService
from app.automation.handoff.runner import HandoffService
from app.automation.keeping import RoutineKeeper
from app.automation.repository import AutomationRepository
from app.automation.schedules.service import ScheduleService
from app.channels.channel import Channel
from app.loop.context import TaskInput
from app.protocol.automation import BATCH_RUN_PREFIX, is_confirmation
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError
from app.protocol.events import EventSink
from app.protocol.task import Task
from app.routines.repository import StoredRoutine
from app.store.tasks import TaskRepository
from app.system.paths import AppPaths
from app.system.service import Service


class AutomationService(Service):
    def __init__(
        self,
        registry: TaskRegistry,
        switches: Switches,
        routines: RoutineService,
        channels: Mapping[ChannelName, Channel],
        history: TaskRepository,
        paths: AppPaths,
        emit: EventSink,
    ) -> None:
        self._registry = registry
        self._routines = routines
        self._repository = AutomationRepository(paths.data_directory / "chores.db")
        self.batches = BatchRunner(registry, switches, routines, self._repository, history, emit)
        self.schedules = ScheduleService(
            registry, switches, routines, channels, self._repository, history, emit, self._offer_routine
        )
        self._keeper = RoutineKeeper(registry, routines, self.schedules)
        self.chat_tools = ChatTools(registry, switches, routines, self.schedules, self.batches, self._keeper)
        self.demo = DemoService(registry, switches, routines, channels.get("browser_use"))
        self.handoff = HandoffService(registry, channels)

    async def start_services(self) -> None:
        await self.batches.recover_results()
        await self.schedules.start_polling()
        await self.demo.restore_server()

    async def rerun_task(self, task_id: str) -> Task:
        """Repeat any task. One that replayed a routine does so again, with the same values."""
        with self._registry.begin_submission():
            original_task = await self._registry.get_task(task_id)
            if is_confirmation(original_task):
                raise ConflictError("This task was a confirmation, so it cannot be repeated. Ask again.")
            if not original_task.routine:
                return await self._registry.rerun_task(task_id)
            if (original_task.run or "").startswith(BATCH_RUN_PREFIX):
                raise ConflictError(
                    "This task is one row of a file. Run the file again, so that no row is done twice."
                )
            # In chat, a model chose the values, so a URL in them does not count as given by the user.
            user_texts = [] if original_task.turn else list(original_task.params.values())
            task_input = TaskInput(
                user_texts,
                read_local_data=original_task.read_local_data,
                login_sites=set(original_task.login_sites),
            )
            return await self._routines.run_routine(
                original_task.routine,
                original_task.params,
                dry_run=original_task.dry_run,
                task_input=task_input,
                conversation=original_task.conversation,
                turn=original_task.turn,
            )

    async def keep_task(self, task_id: str, name: str) -> StoredRoutine:
        """Keep a task as a routine. If it was a scheduled plain task, its schedule then uses the routine."""
        return await self._keeper.keep_task(task_id, name)

    async def import_routine(self, text: str, name: str | None = None) -> StoredRoutine:
        """Import a routine, and delete the records of a manually deleted routine with the same name."""
        stored_routine = await self._routines.import_routine(text, name)
        await self._move_records(stored_routine.name, None)
        return stored_routine

    async def rename_routine(self, name: str, new_name: str) -> StoredRoutine:
        old_name = await self._resolve_idle_name(name)
        stored_routine = await self._routines.rename_routine(old_name, new_name)
        await self._move_records(old_name, stored_routine.name)
        return stored_routine

    async def delete_routine(self, name: str) -> None:
        old_name = await self._resolve_idle_name(name)
        await self._routines.delete_routine(old_name)
        await self._move_records(old_name, None)

    async def rename_parameter(self, name: str, old_name: str, new_name: str) -> StoredRoutine:
        stored_routine = await self._routines.rename_parameter(
            await self._resolve_idle_name(name), old_name, new_name
        )
        await self.schedules.rename_parameter(stored_routine.name, old_name, new_name)
        return stored_routine

    async def close_services(self) -> None:
        await self.handoff.cancel_background_tasks()
        await self.schedules.cancel_background_tasks()
        await self.batches.cancel_batches()
        await self.demo.stop_server()
        await self._repository.close_database()

    async def _offer_routine(self, task: Task, title: str) -> None:
        await self._keeper.offer_routine(task, title)

    async def _resolve_idle_name(self, name: str) -> str:
        self.batches.require_idle(name := (await self._routines.get_routine(name)).name)
        return name

    async def _move_records(self, old_name: str, new_name: str | None) -> None:
        await self.schedules.move_records(old_name, new_name)
        await self.batches.move_records(old_name, new_name)
