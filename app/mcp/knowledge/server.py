"""The knowledge server's tools, all of which are read-only."""

from typing import Annotated

from mcp.server import MCPServer
from pydantic import Field

from app.mcp.knowledge.service import KnowledgeService, SearchResults
from app.mcp.server_factory import create_server

NO_MATCH_MESSAGE = "No passage matches. Try other words."


def build_server(knowledge: KnowledgeService, read_only: bool) -> MCPServer:
    async def ask_knowledge_base(question: str) -> str:
        """Get the passages of the user's documents and code that answer a question, and those that they
        link to, import or go on in. Each comes with its source, which your answer should cite."""
        return _format_results(await knowledge.search_passages(question, include_related=True))

    async def query_documents(
        query: str, limit: Annotated[int, Field(ge=1, le=15)] = 5, path: str = ""
    ) -> str:
        """Search the user's documents and code. With `path`, only files whose path contains that text."""
        return _format_results(await knowledge.search_passages(query, limit, path))

    async def get_class_hierarchy(name: str) -> str:
        """Show the base classes and subclasses of a Python class in the user's code, and where each is."""
        return await knowledge.format_class_hierarchy(name)

    return create_server("knowledge", [ask_knowledge_base, query_documents, get_class_hierarchy])


def _format_results(results: SearchResults) -> str:
    labelled_hits = [
        *(("", hit) for hit in results.passages),
        *((f" - {relation}", hit) for relation, hit in results.related),
    ]
    passages = [
        f"[{rank}] {hit.source}{relation}\n{hit.text}"
        for rank, (relation, hit) in enumerate(labelled_hits, 1)
    ]
    return "\n\n".join([*results.notes, *(passages or [NO_MATCH_MESSAGE])])
