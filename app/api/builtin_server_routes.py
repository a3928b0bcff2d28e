"""/api/knowledge, /api/memory and /api/files: manages the data of the built-in MCP servers."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from app.api.services import Services
from app.mcp.files.backups import Backup
from app.mcp.knowledge.service import KnowledgeStatus, SearchResults
from app.mcp.memory.repository import Note
from app.protocol.commands import RequestBody
from app.protocol.errors import InvalidInputError


class AddDirectoryRequest(RequestBody):
    path: str


def create_builtin_server_routes(services: Services) -> APIRouter:
    router = APIRouter(prefix="/api")
    knowledge, memory, files = services.knowledge, services.memory, services.files

    @router.get("/knowledge")
    async def get_knowledge_status() -> KnowledgeStatus:
        return await knowledge.get_status()

    @router.post("/knowledge/folders")
    async def add_directory(body: AddDirectoryRequest) -> KnowledgeStatus:
        await knowledge.add_directory(body.path)
        return await knowledge.get_status()

    @router.delete("/knowledge/folders")
    async def remove_directory(path: str) -> KnowledgeStatus:
        await knowledge.remove_directory(path)
        return await knowledge.get_status()

    @router.post("/knowledge/index")
    async def refresh_index() -> KnowledgeStatus:
        await knowledge.refresh_index()
        return await knowledge.get_status()

    @router.get("/knowledge/search")
    async def search_knowledge(
        query: str, limit: Annotated[int, Query(ge=1, le=50)] = 5, path: str = "", widen: bool = False
    ) -> SearchResults:
        return await knowledge.search_passages(query, limit, path, include_related=widen)

    @router.get("/memory")
    async def list_notes(query: str = "") -> dict[str, list[Note]]:
        return {"notes": await (memory.search_notes(query) if query else memory.list_notes())}

    @router.delete("/memory")
    async def delete_notes(
        note_ids: Annotated[list[int] | None, Query(alias="id")] = None,
        delete_all: Annotated[bool, Query(alias="all")] = False,
    ) -> dict[str, int]:
        if bool(note_ids) == delete_all:
            raise InvalidInputError("Name the notes to delete, or all of them, but not both.")
        return {"deleted": await memory.delete_notes(note_ids)}

    @router.get("/files/backups")
    async def list_backups(task: str | None = None) -> dict[str, list[Backup]]:
        return {"backups": await files.list_backups(task)}

    @router.post("/files/backups/{number}/restore")
    async def restore_backup(number: Annotated[int, Path(ge=0, lt=2**63)]) -> Backup:
        return await files.restore_backup(number)

    return router
