"""The files server's tools."""

import asyncio
import threading
from itertools import groupby
from pathlib import Path

from mcp.server import MCPServer
from pydantic import NonNegativeInt

from app.mcp.files import queries
from app.mcp.files.service import FileService
from app.mcp.knowledge.file_types import get_file_type
from app.mcp.knowledge.parsers.process import ParserProcess
from app.mcp.server_factory import InjectedArgument, create_server
from app.system.file_reading import read_text, translate_os_errors


def build_server(files: FileService, read_only: bool) -> MCPServer:
    async def list_files(path: str = "", offset: NonNegativeInt = 0) -> str:
        """List a folder. With no path, show what the user has granted."""
        return await asyncio.to_thread(queries.list_directory, files.access_policy, path, offset)

    async def search_files(path: str = "", name: str = "", text: str = "") -> str:
        """Find files under a folder by name (a part of it, or a pattern such as *.py), by a text that they
        contain (up to five lines of each), or by both. Hidden files are left out."""
        stop_event = threading.Event()
        try:
            with translate_os_errors(f"search {path}"):
                return await asyncio.to_thread(
                    queries.search_files, files.access_policy, path, name, text, stop_event
                )
        finally:
            stop_event.set()

    async def read_file(path: str, offset: NonNegativeInt = 0) -> str:
        """Read a text file, or the text of a PDF or DOCX. A long one comes in parts."""
        with translate_os_errors(f"read {path}"):
            resolved_path = await asyncio.to_thread(files.access_policy.resolve_path, path)
            if get_file_type(resolved_path.name) in ("pdf", "docx"):
                return queries.read_page(await _extract_text(resolved_path), offset)
            return queries.read_page(await asyncio.to_thread(read_text, resolved_path), offset)

    async def write_file(
        path: str, content: str, task: InjectedArgument = "", approved: InjectedArgument = ""
    ) -> str:
        """Write a whole text file, and any folders that it needs. The user is asked before overwriting."""
        return await files.write_file(path, content, task, approved)

    async def move_file(
        source: str, destination: str, task: InjectedArgument = "", approved: InjectedArgument = ""
    ) -> str:
        """Move or rename a file or folder, making any folders that it needs."""
        return await files.move_file(source, destination, task, approved)

    read_tools = (list_files, search_files, read_file)
    return create_server("files", read_tools, destructive_tools=() if read_only else (write_file, move_file))


async def _extract_text(path: Path) -> str:
    async with ParserProcess() as parser:
        chunks = await parser.parse_document(path)
    lines: list[str] = []
    for label, group in groupby(chunks, lambda item: ", ".join(filter(None, [item.place, item.heading]))):
        lines += [f"\n[{label}]" if label else "", *(chunk.text for chunk in group)]
    return "\n".join(lines).strip()
