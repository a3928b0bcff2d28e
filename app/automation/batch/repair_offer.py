"""Offers the repair that one row needed for the remaining rows of its batch."""

from app.agent.registry import TaskRegistry
from app.automation.confirmation import request_confirmation, submit_confirmation
from app.automation.step_listing import list_diff_lines
from app.loop.context import TaskContext
from app.protocol.limits import truncate_with_notice
from app.protocol.task import Task
from app.routines.schema import Routine

MAX_DIFF_CHARS = 2000


class RepairOffer:
    """`is_accepted` is valid once the task that `submit_question` returned has ended."""

    def __init__(self, routine: Routine, repaired_routine: Routine) -> None:
        self._routine = routine
        self._repaired_routine = repaired_routine
        self.is_accepted = False

    async def submit_question(
        self, registry: TaskRegistry, batch_id: str, row_number: int, remaining_count: int
    ) -> Task:
        diff = "\n".join(list_diff_lines(self._routine, self._repaired_routine, only_changes=True))
        question = (
            f'A model had to repair "{self._routine.name}" for row {row_number}. Use the repaired steps for '
            f"the remaining rows ({remaining_count:,})? Otherwise each row may need a model.\n"
            f"{truncate_with_notice(diff, MAX_DIFF_CHARS)}"
        )

        async def ask_user(context: TaskContext) -> str:
            self.is_accepted = await request_confirmation(context, question)
            return f"The remaining rows use the {'repaired' if self.is_accepted else 'recorded'} steps."

        task = Task(
            channel=self._routine.channel,
            instruction=f"Use the repair of row {row_number} for the remaining rows",
            routine=self._routine.name,
            quiet=True,
        )
        return await submit_confirmation(registry, task, ask_user, batch_id)
