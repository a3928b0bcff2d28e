"""A SQLite connection on a dedicated thread, so writes stay ordered and never block an event loop."""

import asyncio
import contextlib
import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.protocol.errors import DeskhandError

log = logging.getLogger(__name__)
_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)  # an exceeded quota gives IOERR
_LOCKED_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
BUSY_TIMEOUT_MS = 5000
RETRY_SECONDS = 1.0

# The format version is the number of scripts applied. Once released, a script never changes: add one.
MIGRATIONS = [
    """
    CREATE TABLE conversations (
        id TEXT PRIMARY KEY, mode TEXT NOT NULL DEFAULT 'text', ended INTEGER NOT NULL DEFAULT 0,
        updated_at REAL NOT NULL, title TEXT NOT NULL DEFAULT '');
    CREATE INDEX conversations_by_age ON conversations (updated_at);
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, role TEXT NOT NULL,
        text TEXT NOT NULL, created_at REAL NOT NULL, turn INTEGER, task_id TEXT UNIQUE,
        held INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX messages_by_conversation ON messages (conversation, held, id);
    CREATE INDEX messages_by_age ON messages (created_at);
    CREATE TABLE images (message INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX images_by_message ON images (message);
    CREATE TABLE assessed_turns (turn INTEGER PRIMARY KEY);
    CREATE TABLE open_turns (turn INTEGER PRIMARY KEY);
    CREATE TABLE tasks (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, conversation TEXT,
        delivered INTEGER NOT NULL DEFAULT 0, status TEXT NOT NULL, ended_at REAL, record TEXT NOT NULL);
    CREATE INDEX tasks_by_status ON tasks (status);
    CREATE INDEX tasks_by_age ON tasks (ended_at);
    CREATE VIRTUAL TABLE task_words USING fts5 (words, tokenize = 'trigram case_sensitive 1');
    CREATE INDEX tasks_by_conversation ON tasks (conversation, position);
    CREATE INDEX tasks_undelivered ON tasks (position) WHERE NOT delivered;
    CREATE TABLE steps (
        task TEXT NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (task, number));
    CREATE TABLE pictures (
        task TEXT NOT NULL, step INTEGER NOT NULL, taken_at REAL NOT NULL, jpeg BLOB NOT NULL,
        PRIMARY KEY (task, step));
    CREATE INDEX pictures_by_age ON pictures (taken_at);
    CREATE TABLE switches (name TEXT PRIMARY KEY, enabled INTEGER NOT NULL);
    CREATE TABLE grants (kind TEXT NOT NULL, place TEXT NOT NULL, PRIMARY KEY (kind, place));
    CREATE TABLE site_secrets (name TEXT PRIMARY KEY, site TEXT NOT NULL);
    CREATE TABLE usage (
        day TEXT NOT NULL, tier TEXT NOT NULL, model TEXT NOT NULL, cloud INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, requests INTEGER NOT NULL,
        cost REAL NOT NULL, unpriced_tokens INTEGER NOT NULL, PRIMARY KEY (day, tier, model, cloud));
    CREATE TABLE toolsets (digest TEXT PRIMARY KEY, tools TEXT NOT NULL);
    CREATE TABLE openings (
        task TEXT NOT NULL, agent TEXT NOT NULL, toolset TEXT NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (task, agent));
    CREATE TABLE ratings (
        task TEXT NOT NULL, agent TEXT NOT NULL, rater TEXT NOT NULL, good INTEGER NOT NULL,
        PRIMARY KEY (task, agent, rater));
    CREATE TRIGGER task_deleted AFTER DELETE ON tasks BEGIN
        DELETE FROM task_words WHERE rowid = old.position;
        DELETE FROM steps WHERE task = old.id;
        DELETE FROM pictures WHERE task = old.id;
        DELETE FROM openings WHERE task = old.id;
        DELETE FROM ratings WHERE task = old.id;
    END;
    CREATE TRIGGER message_deleted AFTER DELETE ON messages BEGIN
        DELETE FROM images WHERE message = old.id;
        DELETE FROM assessed_turns WHERE turn = old.id;
        DELETE FROM open_turns WHERE turn = old.id;
    END;
    CREATE TRIGGER conversation_deleted AFTER DELETE ON conversations BEGIN
        DELETE FROM messages WHERE conversation = old.id;
    END;
    """,
    # Format 1 had these two fields of a step only as sentences in its output.
    """
    UPDATE steps SET record = json_set(record, '$.status', 'denied')
    WHERE json_valid(record) AND record ->> 'output' =
        'The user did not allow this, so it was not done. Do not try to reach the same end another way.';
    UPDATE steps SET record = json_set(record, '$.user_answer', substr(
        substr(record ->> 'output', 1, instr((record ->> 'output') || char(10), char(10)) - 1),
        length('The user answered: ') + 1))
    WHERE json_valid(record) AND record ->> 'tool' = 'ask_user'
        AND record ->> 'output' GLOB 'The user answered: *';
    """,
    """
    CREATE TABLE loop_items (
        run TEXT NOT NULL, item TEXT NOT NULL, loop TEXT NOT NULL, key TEXT NOT NULL, status TEXT NOT NULL,
        item_values TEXT NOT NULL, marked_at REAL NOT NULL, PRIMARY KEY (run, item));
    ALTER TABLE site_secrets ADD COLUMN kind TEXT NOT NULL DEFAULT 'text';
    ALTER TABLE site_secrets ADD COLUMN username TEXT NOT NULL DEFAULT '';
    """,
]


class StoreError(DeskhandError):
    pass


class Database:
    def __init__(self, path: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
        self._path = path
        self._migrations = migrations
        self._executor = ThreadPoolExecutor(1, "database")
        self._pending_writes: deque[tuple[str, Sequence[object]]] = deque()
        self._transient_error: sqlite3.Error | None = None
        self._dropped_write_error: Exception | None = None
        self._retry_timer: threading.Timer | None = None
        if path.name != ":memory:":
            # SQLite gives its -wal and -shm files this mode too, and reports a path that it cannot use.
            with contextlib.suppress(OSError):
                path.touch(mode=0o600, exist_ok=False)
        self._connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_MS / 1000, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            self._execute_transaction(self._apply_migrations)
        except StoreError:
            self.close()
            raise

    @property
    def has_pending_writes(self) -> bool:
        """True if a full disk or a locked file delays queued writes. Queries do not see those writes."""
        return self._transient_error is not None

    async def run_transaction[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        """Run `operation` in one transaction. It completes even if the caller is cancelled."""
        return await self._enqueue_transaction(operation)

    async def execute_query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return await self.run_transaction(lambda connection: connection.execute(sql, values).fetchall())

    def queue_write(self, sql: str, *values: object) -> None:
        """Queue a write that later queries will see. It is retried if the disk is full or the file locked."""

        def apply_write() -> None:
            self._pending_writes.append((sql, values))
            self._flush_pending_writes()

        self._executor.submit(apply_write)

    def wait_until_written(self) -> Awaitable[None]:
        """Wait until every earlier write is committed.

        Raises StoreError if one is still pending, or if one was dropped since the previous call.
        """

        def raise_write_error(_: sqlite3.Connection) -> None:
            dropped_write_error, self._dropped_write_error = self._dropped_write_error, None
            if error := self._transient_error or dropped_write_error:
                raise self._build_store_error(error)

        return self._enqueue_transaction(raise_write_error)

    def close(self) -> None:
        if self._pending_writes:
            self._executor.submit(self._flush_pending_writes, BUSY_TIMEOUT_MS)
        self._executor.shutdown()
        if self._retry_timer:
            self._retry_timer.cancel()
        self._connection.close()

    def _enqueue_transaction[T](self, operation: Callable[[sqlite3.Connection], T]) -> Awaitable[T]:
        return asyncio.shield(
            asyncio.wrap_future(self._executor.submit(self._execute_transaction, operation))
        )

    def _execute_transaction[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        self._flush_pending_writes()
        try:
            with self._connection:
                return operation(self._connection)
        except sqlite3.Error as error:
            raise self._build_store_error(self._transient_error or error) from error

    def _flush_pending_writes(self, retry_timeout_ms: int = 0) -> None:
        """Apply the pending writes in order. By default a retry does not wait for a lock, as reads would."""
        if not self._transient_error:
            self._transient_error = self._apply_pending_writes()
            if self._transient_error:
                log.warning("%s", self._build_store_error(self._transient_error))
        else:
            self._connection.executescript(
                f"PRAGMA query_only = OFF; PRAGMA busy_timeout = {retry_timeout_ms}"
            )
            self._transient_error = self._apply_pending_writes()
            self._connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")
        if self._transient_error:
            self._connection.execute("PRAGMA query_only = ON")  # no write may overtake the pending ones
            self._schedule_retry()

    def _apply_pending_writes(self) -> sqlite3.Error | None:
        """Return the transient error that stopped them, if any."""
        while self._pending_writes:
            try:
                with self._connection:
                    self._connection.execute(*self._pending_writes[0])
            except Exception as error:
                if isinstance(error, sqlite3.Error) and _get_code(error) in _DISK_FULL_CODES + _LOCKED_CODES:
                    return error
                self._dropped_write_error = error
                log.error("%s", self._build_store_error(error))
            self._pending_writes.popleft()
        return None

    def _schedule_retry(self) -> None:
        def retry_writes() -> None:
            self._retry_timer = None
            with contextlib.suppress(RuntimeError):  # closed meanwhile
                self._executor.submit(self._flush_pending_writes)

        if not self._retry_timer:
            self._retry_timer = timer = threading.Timer(RETRY_SECONDS, retry_writes)
            timer.daemon = True
            timer.start()

    def _build_store_error(self, error: Exception) -> StoreError:
        if _get_code(error) in _DISK_FULL_CODES:
            return StoreError(f"Cannot save to {self._path}: {error}. Free some disk space, and try again.")
        if _get_code(error) in _LOCKED_CODES:
            return StoreError(f"Cannot save to {self._path}: {error}. Close the program that has it open.")
        return StoreError(f"Cannot use the database {self._path}: {error}.")

    def _apply_migrations(self, connection: sqlite3.Connection) -> None:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise StoreError(f"{self._path} was written by a newer Deskhand. Update Deskhand to open it.")
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
        )
        for target_version, script in enumerate(self._migrations[version:], version + 1):
            connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {target_version}; COMMIT")


def _get_code(error: Exception) -> int:
    """Return SQLite's primary result code, or 0 for another kind of error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
