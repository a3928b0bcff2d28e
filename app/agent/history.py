"""Queries over stored tasks: search, step screenshots, ratings and model usage."""

from app.agent.registry import TaskRegistry
from app.protocol.errors import ConflictError
from app.protocol.task import Status
from app.store.database import Database
from app.store.ratings import RatingRepository, Thumb
from app.store.search import TaskSearch, TaskSearchResult
from app.store.tasks import TaskRepository
from app.store.usage import UsageRepository, UsageRow
from app.system.service import Service


class HistoryService(Service):
    def __init__(self, registry: TaskRegistry, database: Database) -> None:
        self._registry = registry
        self._tasks = TaskRepository(database)
        self._search = TaskSearch(database)
        self._ratings = RatingRepository(database)
        self._usage = UsageRepository(database)

    async def search_tasks(
        self, query: str, limit: int, *, status: Status | None = None, before: int | None = None
    ) -> list[TaskSearchResult]:
        return await self._search.find_tasks(query, limit, status=status, before=before)

    async def get_screenshot(self, task_id: str, step_number: int) -> bytes | None:
        return await self._tasks.get_screenshot(task_id, step_number)

    async def find_final_screenshot_step(self, task_id: str) -> int | None:
        """Return the step of the last screenshot or, in a failed loop, of the last failed item's."""
        step_numbers = await self._tasks.list_screenshot_steps(task_id)
        if (task := await self._tasks.get_task(task_id)) and task.status == "failed" and task.items:
            failed_numbers = {step.number for step in task.steps if not step.ok}
            step_numbers = sorted(failed_numbers.intersection(step_numbers)) or step_numbers
        return step_numbers[-1] if step_numbers else None

    async def get_final_screenshot(self, task_id: str) -> bytes | None:
        step_number = await self.find_final_screenshot_step(task_id)
        return await self._tasks.get_screenshot(task_id, step_number) if step_number else None

    async def list_screenshot_steps(self, task_id: str) -> list[int]:
        return await self._tasks.list_screenshot_steps(task_id)

    async def get_rating(self, task_id: str) -> Thumb | None:
        return await self._ratings.get_thumb(task_id)

    async def set_rating(self, task_id: str, thumb: Thumb | None) -> None:
        if not (await self._registry.get_task(task_id)).ended:
            raise ConflictError(f"Task {task_id} has not ended yet.")
        await self._ratings.set_thumb(task_id, thumb)

    async def get_usage(self, days: int) -> list[UsageRow]:
        return await self._usage.list_usage(days)
