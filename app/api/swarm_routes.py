"""/api/agent: profiles, unattended runs, model usage, ratings and training data."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from app.api.services import Services
from app.automation.handoff.runner import HandoffEntry
from app.datasets.export import DatasetExporter, ExportFilter
from app.preferences.profiles import load_profile_set
from app.protocol.commands import RequestBody
from app.protocol.errors import DeskhandError
from app.protocol.task import Usage
from app.store.ratings import Thumb


class StartHandoffRequest(RequestBody):
    text: str


class Rating(RequestBody):
    thumb: Thumb | None


def create_swarm_routes(services: Services) -> APIRouter:
    router = APIRouter(prefix="/api/agent")
    history = services.history

    @router.get("/profiles")
    async def list_profiles() -> dict[str, Any]:
        return vars(await load_profile_set(services.preferences))

    @router.post("/runs")
    async def start_handoff_run(body: StartHandoffRequest) -> dict[str, list[HandoffEntry]]:
        return {"entries": await services.handoff.start_run(body.text)}

    @router.get("/usage")
    async def get_usage(days: Annotated[int, Query(ge=1, le=3660)] = 1) -> dict[str, Any]:
        rows = await history.get_usage(days)
        return {"usage": rows, "total": sum((row.usage for row in rows), Usage())}

    @router.get("/tasks/{task_id}/rating")
    async def get_rating(task_id: str) -> Rating:
        return Rating(thumb=await history.get_rating((await services.agent.get_task(task_id)).id))

    @router.post("/tasks/{task_id}/rating")
    async def set_rating(task_id: str, body: Rating) -> Rating:
        await history.set_rating(task_id, body.thumb)
        return body

    @router.get("/export", response_class=EventSourceResponse)
    async def export_dataset(
        export_filter: Annotated[ExportFilter, Query()],
    ) -> AsyncIterator[ServerSentEvent]:
        """The last event is `done` or `error`, so a client can detect a truncated export."""
        try:
            async for line in DatasetExporter(services.preferences, export_filter).generate_lines():
                yield ServerSentEvent(raw_data=f'{{"row": {line}}}')
            yield ServerSentEvent(data={"done": True})
        except DeskhandError as error:
            yield ServerSentEvent(data={"error": str(error)})

    return router
