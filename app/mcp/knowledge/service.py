"""The knowledge base service: manages the indexed directories, refreshes the index and queries it."""

import asyncio
import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from app.config.sections.knowledge import KnowledgeSettings
from app.config.settings import Settings
from app.mcp.knowledge import index, result_expansion, text_search
from app.mcp.knowledge.class_hierarchy import ClassResolver
from app.mcp.knowledge.indexer import Indexer, Progress
from app.mcp.knowledge.text_search import Hit
from app.models.model import ModelError
from app.protocol.errors import ConflictError, DeskhandError, InvalidInputError, NotFoundError, format_error
from app.protocol.limits import validate_text
from app.protocol.task import Record
from app.store.lazy_database import LazyDatabase
from app.system.background_tasks import BackgroundTasks
from app.system.file_reading import format_path, is_inside, translate_os_errors
from app.system.filesystem import expand_path
from app.system.paths import AppPaths
from app.system.service import Service
lazy from app.mcp.knowledge.vector_search import VectorIndex

log = logging.getLogger(__name__)
MAX_INDEX_AGE_SECONDS = 30
INDEX_TIMEOUT_SECONDS = 25


class IndexedDirectory(Record):
    path: str
    documents: int
    in_settings: bool


class KnowledgeStatus(Record):
    folders: list[IndexedDirectory]
    documents: int
    passages: int
    skipped: dict[str, str]  # error messages by path
    progress: Progress
    read: int  # `read`, `removed` and `error` describe the latest pass
    removed: int
    error: str | None


class SearchResults(Record):
    passages: list[Hit]
    related: list[tuple[str, Hit]]
    notes: list[str]  # why the results may be incomplete


class KnowledgeService(Service):
    def __init__(self, settings: Settings, paths: AppPaths) -> None:
        self._settings = settings
        self._indexed_config = self._index_config
        self._data_directory = paths.data_directory
        # Two connections, so that a search never queues behind indexing.
        self._writer = LazyDatabase(paths.data_directory / "knowledge.db", index.MIGRATIONS)
        self._reader = LazyDatabase(paths.data_directory / "knowledge.db", index.MIGRATIONS)
        self._vector_index: VectorIndex | None = None
        self._indexer: Indexer | None = None
        self._background_tasks = BackgroundTasks()
        self._restart_lock = asyncio.Lock()
        self.is_stale = False  # True if a file is known to have changed since the latest pass began

    @property
    def is_outdated(self) -> bool:
        """Whether the settings have changed since the newest pass began."""
        return self._indexed_config != self._index_config

    @property
    def _knowledge_settings(self) -> KnowledgeSettings:
        return self._settings.file.knowledge

    @property
    def _index_config(self) -> tuple[KnowledgeSettings, tuple[str, str, float] | None]:
        """The knowledge settings, and the embedding model, URL and timeout if a model is configured."""
        endpoint = self._settings.get_embedding_endpoint()
        timeout_seconds = self._settings.limits.model_seconds
        return self._knowledge_settings, (*endpoint, timeout_seconds) if endpoint else None

    async def add_directory(self, raw_path: str) -> None:
        directory = await asyncio.to_thread(self._validate_directory, raw_path)
        await self._writer.execute_query("INSERT OR IGNORE INTO folders VALUES (?)", str(directory))
        await self.refresh_index()

    async def remove_directory(self, raw_path: str) -> None:
        """Remove the directory `raw_path`, and wait until its documents are deleted from the index."""
        directory, directories = (
            await asyncio.to_thread(_resolve_directory, raw_path),
            await self._list_directories(),
        )
        if directory not in directories:
            raise NotFoundError(f"{directory} is not one of the knowledge folders.")
        if directories[directory]:
            raise ConflictError(
                f"{directory} is listed in config.toml (knowledge.folders). Remove it there, or in Settings."
            )
        await self._writer.execute_query("DELETE FROM folders WHERE path = ?", str(directory))
        await (await self.refresh_index()).purged.wait()

    async def refresh_index(self) -> Indexer:
        """Start an indexing pass, cancelling any in progress. Documents that it has stored are retained."""
        # Shielded, so that a cancellation cannot stop the old pass without starting the new one.
        return await asyncio.shield(self._restart_indexer())

    async def get_status(self) -> KnowledgeStatus:
        directories, indexer = await self._list_directories(), self._indexer or Indexer(self._writer)
        # Read before the query, so that "idle" is never reported with outdated counts.
        progress = indexer.progress if self._indexer else Progress()
        rows = await self._run_read_operation(
            lambda connection: connection.execute("SELECT path, passages, problem FROM documents").fetchall()
        )
        paths = [row["path"] for row in rows if not row["problem"]]

        def describe_directory(directory: Path) -> IndexedDirectory:
            prefix = str(directory).rstrip(os.sep) + os.sep
            document_count = sum(path.startswith(prefix) for path in paths)
            return IndexedDirectory(
                path=str(directory), documents=document_count, in_settings=directories[directory]
            )

        return KnowledgeStatus(
            folders=[describe_directory(directory) for directory in directories],
            documents=len(paths),
            passages=sum(row["passages"] for row in rows),
            skipped={
                **indexer.scan_errors,
                **{row["path"]: row["problem"] for row in rows if row["problem"]},
            },
            progress=progress,
            read=indexer.read_count,
            removed=indexer.removed_count,
            error=indexer.error,
        )

    async def search_passages(
        self, query: str, limit: int = 5, path: str = "", *, include_related: bool = False
    ) -> SearchResults:
        query = validate_text(query, "query")
        results = await self._search_index(query, limit, path, include_related, await self._wait_for_index())
        hits = [*results.passages, *(hit for _, hit in results.related)]
        if await asyncio.to_thread(_has_changed_file, hits):
            self.is_stale = True
            return await self._search_index(query, limit, path, include_related, await self._wait_for_index())
        return results

    async def format_class_hierarchy(self, name: str) -> str:
        name, notes = validate_text(name, "class name"), await self._wait_for_index()
        return "\n".join(
            [
                *notes,
                await self._run_read_operation(
                    lambda connection: ClassResolver(connection).format_hierarchy(name)
                ),
            ]
        )

    async def close_connections(self) -> None:
        async with self._restart_lock:
            await self._background_tasks.cancel_all()
        if self._vector_index:
            await self._vector_index.close_client()
        await self._reader.close_database()
        await self._writer.close_database()

    async def _restart_indexer(self) -> Indexer:
        async with self._restart_lock:
            await self._background_tasks.cancel_all()
            previous_embedding, self._indexed_config = self._indexed_config[1], self._index_config
            if (vector_index := self._vector_index) and previous_embedding != self._indexed_config[1]:
                self._vector_index = None
                await vector_index.close_client()
            if (embedding := self._indexed_config[1]) and not self._vector_index:
                self._vector_index = await asyncio.to_thread(lambda: VectorIndex(*embedding))
            self.is_stale = False
            indexer = self._indexer = Indexer(self._writer, self._indexer)
            self._background_tasks.start_task(self._run_indexer(indexer))
            return indexer

    async def _search_index(
        self, query: str, limit: int, path: str, include_related: bool, notes: list[str]
    ) -> SearchResults:
        vector_ranking: list[int] = []
        if self._vector_index:
            try:
                vector_ranking = await self._vector_index.rank_passages(self._reader, query, path)
            except ModelError as error:
                notes.append(f"Only words were searched, not meaning. {error}")

        def find_passages(connection: sqlite3.Connection) -> SearchResults:
            hits = text_search.merge_rankings(
                connection, [text_search.search_full_text(connection, query, path), vector_ranking], limit
            )
            related = result_expansion.expand_results(connection, query, hits) if include_related else []
            return SearchResults(passages=hits, related=related, notes=notes)

        return await self._run_read_operation(find_passages)

    async def _wait_for_index(self) -> list[str]:
        """Wait up to INDEX_TIMEOUT_SECONDS for the index. Return warnings if results may be incomplete."""
        if not await self._list_directories():
            raise ConflictError(
                "No folder is indexed. The user can add one with `deskhand knowledge add FOLDER`."
            )
        indexer = self._indexer
        if (
            not indexer
            or self.is_outdated
            or (
                indexer.searchable.is_set()
                and (self.is_stale or time.monotonic() - indexer.finished_at > MAX_INDEX_AGE_SECONDS)
            )
        ):
            indexer = await self.refresh_index()
        await indexer.purged.wait()
        if not indexer.searchable.is_set():
            timeout = indexer.started_at + INDEX_TIMEOUT_SECONDS - time.monotonic()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(indexer.searchable.wait(), timeout)
        indexer = self._indexer or indexer
        if not indexer.searchable.is_set():
            done, total = indexer.progress.done, indexer.progress.total
            return [f"Indexing is under way ({done:,} of {total:,} files), so something may be missing."]
        return [f"The index is incomplete. {indexer.error}"] if indexer.error else []

    async def _run_indexer(self, indexer: Indexer) -> None:
        try:
            await indexer.update_index(
                list(await self._list_directories()), self._data_directory, self._knowledge_settings.exclude
            )
            if self._vector_index:
                await self._vector_index.embed_missing_passages(self._writer, indexer.report_embedding)
        except* Exception as errors:
            if not isinstance(error := errors.exceptions[0], DeskhandError):
                log.error("Indexing failed", exc_info=error)
            indexer.error = format_error(error)
        indexer.finish_pass()

    async def _list_directories(self) -> dict[Path, bool]:
        """Map each indexed directory to True if it comes from the settings."""

        def merge_directories(connection: sqlite3.Connection) -> dict[Path, bool]:
            stored_directories = {
                Path(row[0]): False for row in connection.execute("SELECT path FROM folders")
            }
            return stored_directories | {
                _resolve_directory(str(directory)): True for directory in self._knowledge_settings.folders
            }

        return await self._run_read_operation(merge_directories)

    async def _run_read_operation[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        await self._writer.get_database()  # creates the tables
        return await self._reader.run_transaction(operation)

    def _validate_directory(self, raw_path: str) -> Path:
        if is_inside(directory := _resolve_directory(raw_path), self._data_directory):
            raise ConflictError(f"{directory} is in Deskhand's own folder, which is never indexed.")
        with translate_os_errors(f"index {directory}"), os.scandir(directory):
            return directory


def _resolve_directory(raw_path: str) -> Path:
    path = expand_path(raw_path)
    if "\0" in raw_path or format_path(raw_path) != raw_path or not path.is_absolute():
        raise InvalidInputError(f'"{format_path(raw_path)}" is not the full path of a folder.')
    return Path(os.path.realpath(path))


def _has_changed_file(hits: Sequence[Hit]) -> bool:
    try:
        return any(index.compute_signature(Path(hit.path).lstat()) != hit.signature for hit in hits)
    except OSError:
        return True
