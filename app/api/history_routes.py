"""/api/agent: corrects, reruns, searches and deletes tasks, and serves step screenshots."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from app.api.agent_routes import Limit
from app.api.services import Services
from app.protocol.commands import RequestBody
from app.protocol.errors import NotFoundError
from app.protocol.task import Status, Task
from app.store.search import TaskSearchResult


class CorrectTaskRequest(RequestBody):
    text: str


def create_history_routes(services: Services) -> APIRouter:
    router, agent, history = APIRouter(prefix="/api/agent"), services.agent, services.history

    @router.get("/search")
    async def search_tasks(
        query: str = "",
        status: Status | None = None,
        limit: Limit = 100,
        before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    ) -> dict[str, list[TaskSearchResult]]:
        return {"tasks": await history.search_tasks(query, limit, status=status, before=before)}

    @router.post("/tasks/{task_id}/correct")
    async def correct_task(task_id: str, body: CorrectTaskRequest) -> Task:
        return await agent.correct_task(task_id, body.text)

    @router.post("/tasks/{task_id}/repeat")
    async def rerun_task(task_id: str) -> Task:
        return await services.automation.rerun_task(task_id)

    @router.delete("/tasks/{task_id}")
    async def delete_task(task_id: str) -> dict[str, str]:
        await agent.delete_task(task_id)
        return {"deleted": task_id}

    @router.get("/tasks/{task_id}/steps/{number}/picture")
    async def get_screenshot(task_id: str, number: Annotated[int, Path(ge=1, lt=2**63)]) -> Response:
        if not (image := await history.get_screenshot(task_id, number)):
            raise NotFoundError(f"No picture of step {number} of task {task_id} is kept.")
        return Response(image, media_type="image/jpeg")

    @router.get("/tasks/{task_id}/picture")
    async def get_final_screenshot(task_id: str) -> Response:
        if not (image := await history.get_final_screenshot((await agent.get_task(task_id)).id)):
            raise NotFoundError(f"No picture of task {task_id} is kept.")
        return Response(image, media_type="image/jpeg")

    return router
