"""The built-in MCP servers, and each call's effects on its task. The MCP SDK is imported lazily."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

lazy from mcp.server import MCPServer

from app.config.settings import Settings
from app.loop.context import TaskContext
from app.loop.tool import Risk, ToolError
from app.mcp.files.service import FileService, build_approval_key
from app.mcp.knowledge.service import KnowledgeService
from app.mcp.memory.provenance import list_text_sources
from app.mcp.memory.repository import MemoryRepository
from app.models.model import Json
from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text
from app.store.secrets import SecretStore
from app.system.paths import AppPaths
lazy from app.mcp.files import server as files_server
lazy from app.mcp.knowledge import server as knowledge_server
lazy from app.mcp.memory import server as memory_server

SERVER_NAMES = ("files", "knowledge", "memory")
_READ_TOOL_SUMMARIES = {
    "list_files": "List",
    "search_files": "Search files for",
    "read_file": "Read",
    "ask_knowledge_base": "Look up",
    "query_documents": "Search documents for",
    "get_class_hierarchy": "Look up the class",
    "recall": "Recall",
}


@dataclass(frozen=True)
class PlannedCall:
    summary: str
    arguments: Json  # sent instead of the model's arguments
    risk: Risk | None = None
    on_success: Callable[[], None] = lambda: None  # called after the tool call succeeds


class BuiltinServers:
    """Not thread-safe; use from a single event loop."""

    def __init__(self, settings: Settings, paths: AppPaths, secrets: SecretStore) -> None:
        self.files = FileService(settings.file.files, paths)
        self.memory = MemoryRepository(paths.data_directory / "memory.db", secrets.redact_text)
        secrets.store_redactors.append(self.memory.redact_notes)
        self.knowledge = KnowledgeService(settings, paths)
        self._servers: dict[tuple[str, bool], MCPServer] = {}
        self._build_lock = asyncio.Lock()

    async def get_server(self, name: str, read_only: bool = False) -> MCPServer:
        """Return the server `name`, which clients may share. With `read_only`, it has no mutating tools."""
        builders = {
            "files": lambda: files_server.build_server(self.files, read_only),
            "knowledge": lambda: knowledge_server.build_server(self.knowledge, read_only),
            "memory": lambda: memory_server.build_server(self.memory, read_only),
        }
        async with self._build_lock:
            if (name, read_only) not in self._servers:
                self._servers[name, read_only] = await asyncio.to_thread(builders[name])
        return self._servers[name, read_only]

    async def plan_call(self, context: TaskContext, tool_name: str, arguments: Json) -> PlannedCall:
        """Describe a call to `tool_name` with validated `arguments`, without side effects."""
        if tool_name in ("write_file", "move_file"):
            return await self._plan_change(context, arguments)
        if tool_name == "remember":
            reach = "private" if context.task_input.has_private_text else "public"
            text = context.redactor.redact_all(arguments["text"])
            supplied_arguments = {**arguments, "text": text, "task": context.task.id, "reach": reach}
            supplied_arguments["sources"] = "\n".join(list_text_sources(context))
            return PlannedCall(f"Remember: {truncate_text(text, 100)}", supplied_arguments)

        def mark_local_data_read() -> None:
            context.task_input.read_local_data = True

        subjects = (arguments.get(key) for key in ("question", "query", "text", "name", "path"))
        subject = truncate_text(next(filter(None, subjects), "the granted folders"), 200)
        return PlannedCall(
            f"{_READ_TOOL_SUMMARIES[tool_name]} {subject}", arguments, on_success=mark_local_data_read
        )

    async def close_databases(self) -> None:
        await self.knowledge.close_connections()
        await self.files.backups.database.close_database()
        await self.memory.database.close_database()

    async def _plan_change(self, context: TaskContext, arguments: Json) -> PlannedCall:
        source = arguments.get("source")
        try:
            path, risk = await self.files.preview_change(
                arguments["path" if source is None else "destination"], source
            )
        except DeskhandError as error:
            raise ToolError(str(error)) from error

        def record_change() -> None:
            context.add_file(str(path))
            self.knowledge.is_stale = True

        return PlannedCall(
            f"Write {path}" if source is None else f"Move {source} to {path}",
            {**arguments, "task": context.task.id, "approved": build_approval_key(path, risk)},
            risk,
            record_change,
        )
