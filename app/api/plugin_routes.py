"""/api/plugins manages plugins. The plugin service, on a port of its own, lists and runs their entries."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import AfterValidator, Field

from app.agent.server import AgentServer
from app.channels.plugins.manager import PluginManager
from app.protocol.commands import RequestBody
from app.protocol.plugins import AddPluginsResult, PluginInfo
from app.protocol.task import Task


def _validate_absolute_path(path: str) -> str:
    if "\0" in path or not Path(path).is_absolute():
        raise ValueError("must be an absolute path")
    return path


AbsolutePath = Annotated[str, AfterValidator(_validate_absolute_path)]


class AddPluginRequest(RequestBody):
    path: AbsolutePath


class CreatePluginRequest(RequestBody):
    id: str
    parent: AbsolutePath


class RunEntryRequest(RequestBody):
    plugin_id: str
    entry_id: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    wait: bool = False


def create_plugin_routes(plugins: PluginManager, service_url: str) -> APIRouter:
    router = APIRouter(prefix="/api/plugins")

    @router.get("")
    async def list_plugins() -> dict[str, list[PluginInfo] | str]:
        return {"plugins": await plugins.list_plugins(), "service_url": service_url}

    @router.post("/check")
    async def check_plugins() -> dict[str, list[PluginInfo]]:
        return {"plugins": await plugins.list_plugins(check=True)}

    @router.post("")
    async def add_plugin(body: AddPluginRequest) -> AddPluginsResult:
        return await plugins.add_plugins(Path(body.path))

    @router.post("/new")
    async def create_plugin(body: CreatePluginRequest) -> AddPluginsResult:
        return await plugins.create_plugin(body.id, Path(body.parent))

    @router.delete("/{plugin_id}")
    async def remove_plugin(plugin_id: str) -> PluginInfo:
        return await plugins.remove_plugin(plugin_id)

    return router


def create_plugin_service_routes(agent: AgentServer) -> APIRouter:
    router = APIRouter()

    @router.get("/plugins")
    async def list_plugins() -> dict[str, list[PluginInfo]]:
        return {"plugins": await agent.list_plugins()}

    @router.post("/runs")
    async def run_entry(body: RunEntryRequest) -> Task:
        return await agent.run_entry(body.plugin_id, body.entry_id, body.arguments, wait=body.wait)

    @router.get("/runs/{task_id}")
    async def get_task(task_id: str) -> Task:
        return await agent.get_task(task_id)

    return router
