"""Keeps a task as a routine on behalf of a schedule or a batch."""

import itertools
from dataclasses import dataclass
from functools import partial

from app.agent.registry import TaskRegistry
from app.agent.routine_service import RoutineService
from app.automation.confirmation import request_confirmation, submit_confirmation
from app.automation.schedules.service import ScheduleService
from app.loop.context import TaskContext
from app.protocol.automation import suggest_routine_name
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.task import Task
from app.routines.repository import StoredRoutine

MAX_NAME_CHARS = 28  # with a number appended, it is within the byte limit of a routine's name


@dataclass
class RoutineKeeper:
    registry: TaskRegistry
    routines: RoutineService
    schedules: ScheduleService

    async def keep_task(self, task_id: str, name: str) -> StoredRoutine:
        stored_routine = await self.routines.create_from_task(task_id, name)
        task = await self.registry.get_task(task_id)
        try:
            await self.schedules.adopt_routine(task, stored_routine.require_routine())
        except InvalidInputError as error:
            raise ConflictError(
                f'"{stored_routine.name}" was kept, but the schedule cannot use it, and is unchanged. {error}'
            ) from error
        return stored_routine

    async def find_unused_name(self, instruction: str) -> str:
        stem = suggest_routine_name(instruction)
        stem = (stem if stem.isascii() else stem[:MAX_NAME_CHARS].strip()) or "Routine"
        used_names = {routine.name.casefold() for routine in await self.routines.list_routines()}
        names = itertools.chain([stem], (f"{stem} {number}" for number in itertools.count(2)))
        return next(name for name in names if name.casefold() not in used_names)

    async def offer_routine(self, task: Task, title: str) -> None:
        """Ask whether to keep `task`, which was a run of the schedule `title`."""
        offer = Task(
            channel=task.channel, instruction=f"Keep as a routine: {title}", conversation=task.conversation
        )
        await submit_confirmation(self.registry, offer, partial(self._run_offer, task, title))

    async def _run_offer(self, task: Task, title: str, context: TaskContext) -> str:
        name = await self.find_unused_name(task.instruction)
        question = (
            f'The scheduled task "{title}" has completed. Keep this run as the routine "{name}"? '
            "The schedule then replays it, with no model."
        )
        if not await request_confirmation(context, question):
            return (
                "The schedule goes on using a model. You can still keep the run under Routines, Schedules, "
                f"or with `deskhand routines keep {task.id} NAME`."
            )
        stored_routine = await self.keep_task(task.id, name)
        return "\n".join(
            [f'The schedule now runs the routine "{stored_routine.name}".', *format_warnings(stored_routine)]
        )


def format_warnings(stored_routine: StoredRoutine) -> list[str]:
    warnings = stored_routine.require_routine().warnings
    return [f"Warning, step {warning.step}: {warning.message}" for warning in warnings]
