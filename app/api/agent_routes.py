"""/api/agent: switches, tasks and standing approvals."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.agent.server import AgentServer
from app.api.auth import PLUGIN_SCOPE_KEY
from app.api.sse import EventStreamManager
from app.protocol.channels import ChannelName
from app.protocol.commands import AgentState, Answer, Command, RequestBody
from app.protocol.errors import NotFoundError
from app.protocol.limits import validate_text
from app.protocol.task import RiskKind, Task

Limit = Annotated[int, Query(ge=1, le=10_000)]


class CreateTaskRequest(RequestBody):
    channel: ChannelName
    instruction: str


class CompleteTaskRequest(RequestBody):
    result: str = "Done."
    error: str | None = None


class AddGrantRequest(RequestBody):
    kind: RiskKind
    place: str


def create_agent_routes(agent: AgentServer, stream_manager: EventStreamManager) -> APIRouter:
    router = APIRouter(prefix="/api/agent")

    @router.get("/state")
    async def get_state() -> AgentState:
        return await agent.get_state()

    @router.post("/command")
    async def apply_command(command: Command) -> AgentState:
        return await agent.apply_command(command)

    stream_manager.add_route(router, "/events", agent)

    @router.post("/stop")
    async def stop_all() -> dict[str, list[Task]]:
        return {"tasks": await agent.stop_all()}

    @router.post("/tasks")
    async def submit_task(body: CreateTaskRequest) -> Task:
        return await agent.submit_task(body.channel, body.instruction)

    @router.get("/tasks")
    async def list_tasks(
        limit: Limit = 100, before: str | None = None, steps: bool = True
    ) -> dict[str, list[Task]]:
        return {"tasks": await agent.list_tasks(limit, before, steps=steps)}

    @router.get("/tasks/{task_id}")
    async def get_task(task_id: str) -> Task:
        return await agent.get_task(task_id)

    @router.get("/tasks/{task_id}/thumbnail")
    async def get_thumbnail(task_id: str) -> Response:
        if not (image := await agent.get_thumbnail(task_id)):
            raise NotFoundError(f"Task {task_id} has no screen to show now.")
        return Response(image, media_type="image/jpeg")

    @router.post("/tasks/{task_id}/cancel")
    async def cancel_task(task_id: str) -> Task:
        return await agent.cancel_task(task_id)

    @router.post("/tasks/{task_id}/pause")
    async def pause_task(task_id: str) -> Task:
        return await agent.pause_task(task_id)

    @router.post("/tasks/{task_id}/resume")
    async def resume_task(task_id: str) -> Task:
        return await agent.resume_task(task_id)

    @router.post("/tasks/{task_id}/answer")
    async def answer_request(task_id: str, body: Answer) -> Task:
        return await agent.answer_request(task_id, body)

    @router.post("/tasks/{task_id}/complete")
    async def complete_task(task_id: str, request: Request, body: CompleteTaskRequest | None = None) -> Task:
        body = body or CompleteTaskRequest()
        text = (
            validate_text(body.result, "result") if body.error is None else validate_text(body.error, "error")
        )
        by_plugin = PLUGIN_SCOPE_KEY in request.scope
        return await agent.complete_task(task_id, text, success=body.error is None, by_plugin=by_plugin)

    @router.get("/grants")
    async def list_grants() -> dict[str, list[dict[str, str]]]:
        return {
            "grants": [
                {"kind": kind, "place": grant_target} for kind, grant_target in await agent.list_grants()
            ]
        }

    @router.post("/grants")
    async def add_grant(body: AddGrantRequest) -> dict[str, list[dict[str, str]]]:
        await agent.add_grant(body.kind, body.place)
        return await list_grants()

    @router.delete("/grants")
    async def revoke_grant(kind: str, place: str) -> dict[str, list[dict[str, str]]]:
        await agent.revoke_grant(kind, place)
        return await list_grants()

    return router
