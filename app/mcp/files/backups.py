"""Stores the previous content of files that a task overwrote."""

import sqlite3
import time
from pathlib import Path

from app.protocol.errors import NotFoundError
from app.protocol.task import Record
from app.store.lazy_database import LazyDatabase

MIGRATIONS = [
    """
    CREATE TABLE backups (
        id INTEGER PRIMARY KEY AUTOINCREMENT, task TEXT NOT NULL, path TEXT NOT NULL, saved_at REAL NOT NULL,
        by_restore INTEGER NOT NULL, content BLOB NOT NULL);
    CREATE INDEX backups_by_task ON backups (task);
    CREATE INDEX backups_by_age ON backups (saved_at)
    """
]
_SELECT_METADATA = "SELECT id, task, path, saved_at, by_restore, length(content) AS size FROM backups"


class Backup(Record):
    id: int
    task: str
    path: str
    saved_at: float
    by_restore: bool  # True if a restore replaced this content
    size: int


class BackupRepository:
    def __init__(self, path: Path, retention_days: int) -> None:
        self.database = LazyDatabase(path, MIGRATIONS)
        self.retention_days = retention_days

    def save_backup(
        self, connection: sqlite3.Connection, task_id: str, path: Path, content: bytes, by_restore: bool
    ) -> None:
        """Commits immediately, so that `content` is durable before the file changes."""
        connection.execute(
            "INSERT INTO backups VALUES (NULL, ?, ?, ?, ?, ?)",
            (task_id, str(path), time.time(), by_restore, content),
        )
        self._delete_expired(connection)
        connection.commit()

    def has_backup(self, connection: sqlite3.Connection, task_id: str, path: Path) -> bool:
        query = "SELECT 1 FROM backups WHERE task = ? AND path = ?"
        return connection.execute(query, (task_id, str(path))).fetchone() is not None

    async def list_backups(self, task_id: str | None) -> list[Backup]:
        """Return the backups of `task_id`, or of all tasks if it is None, newest first."""
        await self.database.run_transaction(self._delete_expired)
        rows = await self.database.execute_query(
            f"{_SELECT_METADATA} WHERE ?1 IS NULL OR task = ?1 ORDER BY id DESC", task_id
        )
        return [Backup(**row) for row in rows]

    def load_backup(self, connection: sqlite3.Connection, backup_id: int) -> tuple[Backup, bytes]:
        if not (row := connection.execute(f"{_SELECT_METADATA} WHERE id = ?", (backup_id,)).fetchone()):
            raise NotFoundError(f"There is no backup {backup_id}. It may have expired (files.backup_days).")
        [content] = connection.execute("SELECT content FROM backups WHERE id = ?", (backup_id,)).fetchone()
        return Backup(**row), content

    def _delete_expired(self, connection: sqlite3.Connection) -> None:
        connection.execute(
            "DELETE FROM backups WHERE saved_at < ?", (time.time() - self.retention_days * 86_400,)
        )
