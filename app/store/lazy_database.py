"""A built-in MCP server's SQLite database, opened on first use."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from app.store.database import Database


class LazyDatabase:
    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        self._path = path
        self._migrations = migrations
        self._database: Database | None = None
        self._lock = asyncio.Lock()

    async def get_database(self) -> Database:
        # Without the shield, cancelling the caller would leak the connection.
        return self._database or await asyncio.shield(self._open_database())

    async def run_transaction[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        return await (await self.get_database()).run_transaction(operation)

    async def execute_query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return await (await self.get_database()).execute_query(sql, *values)

    async def close_database(self) -> None:
        async with self._lock:
            database, self._database = self._database, None
            if database:
                await asyncio.to_thread(database.close)

    async def _open_database(self) -> Database:
        async with self._lock:
            if not self._database:
                self._database = await asyncio.to_thread(Database, self._path, self._migrations)
            return self._database
