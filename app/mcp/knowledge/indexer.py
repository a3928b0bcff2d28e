"""One indexing pass, which synchronizes the index with the file system."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from app.mcp.knowledge import index
from app.mcp.knowledge.parsers.process import ParserProcess
from app.protocol.errors import InvalidInputError
from app.protocol.task import Record
from app.store.lazy_database import LazyDatabase
from app.system.file_reading import format_path
lazy from app.mcp.knowledge.scan import scan_directories

MAX_PARSERS = 4
DOCUMENTS_PER_PARSER = 20
REMOVAL_BATCH_SIZE = 20


class Progress(Record):
    stage: Literal["scanning", "reading", "embedding", "idle"] = "idle"
    done: int = 0
    total: int = 0


class Indexer:
    def __init__(self, database: LazyDatabase, previous: Indexer | None = None) -> None:
        self._database = database
        self.started_at = self.finished_at = time.monotonic()
        self.progress = Progress(stage="scanning")
        self.read_count = 0
        self.removed_count = 0
        self.scan_errors: dict[str, str] = {}
        self.error: str | None = None
        # Reuse the unset events of an interrupted pass, so that this pass wakes their waiters.
        self.purged: asyncio.Event = _reuse_pending_event(
            previous.purged if previous else None
        )  # of deleted files
        self.searchable: asyncio.Event = _reuse_pending_event(previous.searchable if previous else None)

    async def update_index(
        self, directories: Sequence[Path], data_directory: Path, exclude: Sequence[str]
    ) -> None:
        stop_event = threading.Event()
        try:
            signatures = await asyncio.to_thread(
                self._scan_signatures, directories, data_directory, exclude, stop_event
            )
        finally:
            stop_event.set()
        stored_signatures = dict(
            map(tuple, await self._database.execute_query("SELECT path, signature FROM documents"))
        )
        deleted_paths = [path for path in stored_signatures if path not in signatures]
        for index_offset in range(0, len(deleted_paths), REMOVAL_BATCH_SIZE):
            await self._database.run_transaction(
                partial(
                    index.remove_documents,
                    paths=deleted_paths[index_offset : index_offset + REMOVAL_BATCH_SIZE],
                )
            )
        self.removed_count = len(deleted_paths)
        self.purged.set()

        changed_files = [
            (path, signature)
            for path, signature in signatures.items()
            if stored_signatures.get(path) != signature
        ]
        self.progress = Progress(stage="reading", total=len(changed_files))
        pending_files = iter(changed_files)
        parser_count = min(os.cpu_count() or 1, MAX_PARSERS, 1 + len(changed_files) // DOCUMENTS_PER_PARSER)
        async with asyncio.TaskGroup() as group:
            for _ in range(parser_count):
                group.create_task(self._index_documents(pending_files))
        if (
            len(changed_files) + len(deleted_paths) > len(stored_signatures) // 4
        ):  # a merged FTS5 index is faster to search
            await self._database.execute_query("INSERT INTO words (words) VALUES ('optimize')")
        self.finished_at = time.monotonic()
        self.searchable.set()

    def finish_pass(self) -> None:
        self.progress = Progress()
        self.purged.set()
        self.searchable.set()

    def report_embedding(self, done: int, total: int) -> None:
        self.progress = Progress(stage="embedding", done=done, total=total)

    def _scan_signatures(
        self,
        directories: Sequence[Path],
        data_directory: Path,
        exclude: Sequence[str],
        stop_event: threading.Event,
    ) -> dict[str, str]:
        result = scan_directories(directories, data_directory, exclude, stop_event)
        self.scan_errors = result.errors
        return result.signatures

    async def _index_documents(self, pending_files: Iterator[tuple[str, str]]) -> None:
        async with ParserProcess() as parser:
            for path, signature in pending_files:
                try:
                    chunks, error_message = await parser.parse_document(Path(path)), None
                except InvalidInputError as error:
                    chunks, error_message = [], format_path(str(error))
                await self._database.run_transaction(
                    partial(
                        index.store_document,
                        path=path,
                        signature=signature,
                        chunks=chunks,
                        error_message=error_message,
                    )
                )
                self.read_count += 1
                self.progress = self.progress.model_copy(update={"done": self.read_count})


def _reuse_pending_event(event: asyncio.Event | None) -> asyncio.Event:
    return event if event and not event.is_set() else asyncio.Event()
