"""Parses documents in a child process, with limits on its time, memory and output."""

import sys
from pathlib import Path
from typing import Any

from app.mcp.knowledge.parsers.document import Chunk, ClassDefinition
from app.system.parser_process import ParserLimits, ParserWorker

TIMEOUT_SECONDS = 120
MAX_MEMORY_BYTES = 512 * 1024 * 1024
MAX_OUTPUT_BYTES = 256 * 1024 * 1024
COMMAND = [sys.executable, "-m", "app.mcp.knowledge.parsers.worker"]


class ParserProcess(ParserWorker):
    def __init__(self) -> None:
        super().__init__(COMMAND)

    async def parse_document(self, path: Path) -> list[Chunk]:
        chunks: list[Chunk] = []

        def add_chunk(record: dict[str, Any]) -> None:
            record["classes"] = [ClassDefinition(**fields) for fields in record["classes"]]
            chunks.append(Chunk(**record))

        limits = ParserLimits(TIMEOUT_SECONDS, MAX_MEMORY_BYTES, MAX_OUTPUT_BYTES)
        await self.stream_records(path, limits, add_chunk)
        return chunks
