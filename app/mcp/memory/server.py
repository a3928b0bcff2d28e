"""The memory server's tools. Only the user can delete a note."""

from mcp.server import MCPServer

from app.mcp.memory.provenance import UNRECORDED_SOURCE
from app.mcp.memory.repository import PREFACE, MemoryRepository, format_notes
from app.mcp.server_factory import InjectedArgument, create_server


def build_server(memory: MemoryRepository, read_only: bool) -> MCPServer:
    async def recall(query: str) -> str:
        """Look up what earlier tasks learned about something."""
        notes = await memory.search_notes(query)
        return f"{PREFACE}\n{format_notes(notes)}" if notes else "Nothing is remembered about that."

    async def remember(
        text: str,
        task: InjectedArgument = "",
        reach: InjectedArgument = "private",
        sources: InjectedArgument = UNRECORDED_SOURCE,
    ) -> str:
        """Keep one short fact that later tasks will need: a preference, where something is, what works."""
        await memory.store_fact(text, task, is_private=reach == "private", sources=sources.splitlines())
        return "Remembered."

    return create_server("memory", [recall], additive_tools=() if read_only else [remember])
