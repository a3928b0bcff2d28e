"""/api/agent/tools and /api/agent/clients: the routes that `deskhand mcp` calls for its clients."""

import base64
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field

from app.api.agent_routes import CreateTaskRequest
from app.api.services import Services
from app.models.model import Json, ToolCall
from app.protocol.channels import ChannelName
from app.protocol.commands import RequestBody
from app.protocol.task import Task


class ToolCallRequest(RequestBody):
    channel: ChannelName
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    title: Annotated[str, Field(min_length=1, max_length=60)] = "Another assistant"


def create_external_client_routes(services: Services) -> APIRouter:
    router = APIRouter(prefix="/api/agent")
    sessions = services.external_sessions

    @router.get("/tools")
    async def list_tools() -> dict[str, list[Json]]:
        specs = (await sessions.list_tool_specs()).items()
        return {
            "tools": [
                {"channel": name, **spec.to_function_schema()["function"]}
                for name, channel_specs in specs
                for spec in channel_specs
            ]
        }

    @router.post("/clients/{client}/calls")
    async def call_tool(client: str, body: ToolCallRequest) -> Json:
        result = await sessions.call_tool(
            client, body.title, body.channel, ToolCall(body.tool, body.arguments)
        )
        images = [base64.b64encode(image).decode() for image in result.images]
        return {"ok": result.ok, "text": result.text, "images": images}

    @router.post("/clients/{client}/tasks")
    async def submit_task(client: str, body: CreateTaskRequest) -> Task:
        return await sessions.submit_task(body.channel, body.instruction)

    @router.post("/clients/{client}/leave")
    async def close_sessions(client: str) -> Json:
        await sessions.close_sessions(client)
        return {}

    return router
