"""Stores batch progress and schedules, in a separate database because each write is synced to disk."""

import json
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from app.automation.results_file import ResultsFile
from app.protocol.automation import BatchRequest, RowState
from app.store.lazy_database import LazyDatabase

# Answers are not stored here: they belong to tasks, and are deleted with them from history.
MIGRATIONS = [
    """
    CREATE TABLE batches (
        routine TEXT NOT NULL, path TEXT NOT NULL, sheet TEXT NOT NULL, request TEXT NOT NULL, results TEXT,
        PRIMARY KEY (routine, path, sheet));
    CREATE TABLE rows (
        routine TEXT NOT NULL, path TEXT NOT NULL, sheet TEXT NOT NULL, key TEXT NOT NULL,
        number INTEGER NOT NULL, status TEXT NOT NULL, task TEXT, PRIMARY KEY (routine, path, sheet, key));
    CREATE INDEX rows_by_key ON rows (routine, key);
    CREATE TABLE schedules (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    """,
    # A results file may be replaced only while it has `results_digest`, or `pending_digest`, which is stored
    # before each write. `results_stale` is set while the file may be behind the `rows` table.
    """
    ALTER TABLE batches ADD COLUMN requested_results TEXT;
    ALTER TABLE batches ADD COLUMN results_digest TEXT;
    ALTER TABLE batches ADD COLUMN pending_digest TEXT;
    ALTER TABLE batches ADD COLUMN results_stale INTEGER NOT NULL DEFAULT 0;
    UPDATE batches SET requested_results = results;
    DROP INDEX rows_by_key;
    CREATE INDEX rows_by_digest ON rows (routine, substr(key, 1, 64));
    """,
    # `watched_files` holds the keys of the files that a schedule has handled.
    """
    CREATE TABLE watched_files (
        schedule TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (schedule, key)) WITHOUT ROWID;
    ALTER TABLE rows ADD COLUMN evidence TEXT;
    """,
]
REMOVED_ROW_NUMBER = 0  # the number of a row that is no longer in its file
_WHERE_SOURCE = "WHERE routine = ? AND path = ? AND sheet = ?"
_WHERE_DIGESTS = "WHERE routine = ? AND substr(key, 1, 64) IN (SELECT value FROM json_each(?))"
# These apply to one start only. Row numbers, in particular, are wrong once the file has been edited.
_TRANSIENT_FIELDS = {"again", "resume", "retry", "results", "run_rows", "skip_rows"}


class BatchSource(NamedTuple):
    """Identifies a batch: one sheet of one file, run with one routine."""

    routine: str
    path: str
    sheet: str

    @property
    def name(self) -> str:
        return self.path + (f' (sheet "{self.sheet}")' if self.sheet else "")


@dataclass
class PreviousBatch:
    """The stored results file and row states of one BatchSource."""

    results: ResultsFile | None = None
    rows: dict[str, RowState] = field(default_factory=dict)


class AutomationRepository:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = LazyDatabase(path, MIGRATIONS)

    async def get_previous_batch(self, source: BatchSource) -> PreviousBatch:
        batches = await self._fetch_rows(f"SELECT * FROM batches {_WHERE_SOURCE}", *source)
        rows = await self._fetch_rows(
            f"SELECT key, number, status, task, evidence FROM rows {_WHERE_SOURCE}", *source
        )
        results = _parse_results_file(batches[0]) if batches else None
        return PreviousBatch(results, {row["key"]: _parse_row_state(row) for row in rows})

    async def find_sources(self, routine: str, digests: Collection[str]) -> list[BatchSource]:
        """Return the sources that have a key starting with one of `digests`, the most recently run first."""
        sql = f"SELECT path, sheet FROM rows {_WHERE_DIGESTS} GROUP BY path, sheet ORDER BY max(rowid) DESC"
        return [
            BatchSource(routine, *row)
            for row in await self._fetch_rows(sql, routine, json.dumps(list(digests)))
        ]

    async def find_stale_sources(self) -> list[BatchSource]:
        """Return the sources whose last run did not end by writing its results file."""
        sql = "SELECT routine, path, sheet FROM batches WHERE results_stale"
        return [BatchSource(*row) for row in await self._fetch_rows(sql)]

    async def get_last_request(self, routine: str) -> BatchRequest | None:
        rows = await self._fetch_rows(
            "SELECT request FROM batches WHERE routine = ? ORDER BY rowid DESC", routine
        )
        return BatchRequest.model_validate_json(rows[0][0]) if rows else None

    async def begin_batch(
        self,
        source: BatchSource,
        request: BatchRequest,
        rows: Mapping[str, RowState],
        *,
        results: ResultsFile,
        is_stale: bool,
        digests: Collection[str],
        matched_keys: Collection[str],
    ) -> None:
        """Store `rows` in place of the records in `matched_keys`. `digests` are their key prefixes."""

        def write_batch(connection: sqlite3.Connection) -> None:
            # This source takes over these pending rows, so another source that resumes must match against it.
            connection.execute(
                f"DELETE FROM rows {_WHERE_DIGESTS} AND status IN ('waiting', 'failed')",
                (source.routine, json.dumps(list(digests))),
            )
            connection.executemany(
                f"DELETE FROM rows {_WHERE_SOURCE} AND key = ?", ((*source, key) for key in matched_keys)
            )
            connection.execute(
                f"DELETE FROM rows {_WHERE_SOURCE} AND (? OR status = 'waiting')", (*source, request.again)
            )
            connection.execute(f"UPDATE rows SET number = {REMOVED_ROW_NUMBER} {_WHERE_SOURCE}", source)
            connection.execute(
                "REPLACE INTO batches (routine, path, sheet, request) VALUES (?, ?, ?, ?)",
                (*source, request.model_dump_json(exclude=_TRANSIENT_FIELDS)),
            )
            _update_results_file(connection, source, results, is_stale=is_stale)
            _upsert_rows(connection, source, rows)

        await self._run_write(write_batch)

    async def save_results_file(self, source: BatchSource, results: ResultsFile, *, is_stale: bool) -> None:
        await self._run_write(
            lambda connection: _update_results_file(connection, source, results, is_stale=is_stale)
        )

    async def save_row(self, source: BatchSource, key: str, row: RowState) -> None:
        await self._run_write(lambda connection: _upsert_rows(connection, source, {key: row}))

    async def move_records(self, old_name: str, new_name: str | None) -> None:
        """Move a routine's records to `new_name`, or delete them if it is None."""

        def update_tables(connection: sqlite3.Connection) -> None:
            for table in ("batches", "rows"):
                if new_name:
                    connection.execute(
                        f"UPDATE OR REPLACE {table} SET routine = ? WHERE routine = ?", (new_name, old_name)
                    )
                else:
                    connection.execute(f"DELETE FROM {table} WHERE routine = ?", (old_name,))

        if self._path.exists():
            await self._run_write(update_tables)

    async def list_schedules(self) -> list[str]:
        return [record for (record,) in await self._fetch_rows("SELECT record FROM schedules ORDER BY rowid")]

    async def save_schedule(self, schedule_id: str, record: str) -> None:
        sql = "INSERT INTO schedules VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record"
        await self._run_write(lambda connection: connection.execute(sql, (schedule_id, record)))

    async def delete_schedule(self, schedule_id: str) -> None:
        def delete_records(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM schedules WHERE id = ?", [schedule_id])
            connection.execute("DELETE FROM watched_files WHERE schedule = ?", [schedule_id])

        await self._run_write(delete_records)

    async def list_file_keys(self, schedule_id: str) -> set[str]:
        sql = "SELECT key FROM watched_files WHERE schedule = ?"
        return {key for (key,) in await self._fetch_rows(sql, schedule_id)}

    async def add_file_keys(self, schedule_id: str, keys: Collection[str]) -> None:
        sql, rows = "INSERT OR IGNORE INTO watched_files VALUES (?, ?)", [(schedule_id, key) for key in keys]
        await self._run_write(lambda connection: connection.executemany(sql, rows))

    async def delete_file_keys(self, schedule_id: str, keys: Collection[str]) -> None:
        sql = "DELETE FROM watched_files WHERE schedule = ? AND key = ?"
        await self._run_write(
            lambda connection: connection.executemany(sql, [(schedule_id, k) for k in keys])
        )

    async def close_database(self) -> None:
        await self._database.close_database()

    async def _fetch_rows(self, sql: str, *values: object) -> Sequence[sqlite3.Row]:
        return await self._database.execute_query(sql, *values) if self._path.exists() else []

    async def _run_write(self, operation: Callable[[sqlite3.Connection], object]) -> None:
        def write_durably(connection: sqlite3.Connection) -> None:
            # Otherwise a power failure could lose the record that a row was started.
            connection.execute("PRAGMA synchronous = FULL")
            operation(connection)

        await self._database.run_transaction(write_durably)


def _parse_row_state(row: sqlite3.Row) -> RowState:
    return RowState(
        number=row["number"], values={}, status=row["status"], task_id=row["task"], evidence=row["evidence"]
    )


def _parse_results_file(batch: sqlite3.Row) -> ResultsFile:
    return ResultsFile(
        Path(batch["results"]),
        Path(batch["requested_results"]),
        batch["results_digest"],
        batch["pending_digest"],
    )


def _update_results_file(
    connection: sqlite3.Connection, source: BatchSource, results: ResultsFile, *, is_stale: bool
) -> None:
    connection.execute(
        "UPDATE batches SET results = ?, requested_results = ?, results_digest = ?, pending_digest = ?, "
        f"results_stale = ? {_WHERE_SOURCE}",
        (
            str(results.path),
            str(results.requested_path),
            results.digest,
            results.pending_digest,
            is_stale,
            *source,
        ),
    )


def _upsert_rows(connection: sqlite3.Connection, source: BatchSource, rows: Mapping[str, RowState]) -> None:
    connection.executemany(
        "REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        ((*source, key, row.number, row.status, row.task_id, row.evidence) for key, row in rows.items()),
    )
