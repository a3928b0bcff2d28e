"""Removes a value that a task has typed into a password or card field from everything already stored."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path

from app.loop.redaction import RecordRedactor
from app.protocol.task import InitialPrompt, Step, Task
from app.store.compaction import compact_database
from app.store.database import Database, StoreError
from app.store.redaction import RedactionRule, redact_values
from app.store.search import build_search_text
from app.store.secrets import SecretStore
from app.system.background_tasks import BackgroundTasks

log = logging.getLogger(__name__)
RETRY_DELAY_SECONDS = 5
MAX_COMPACTION_SHARE = 0.05  # of elapsed time; limits a batch that types a new password in each row
COMPACTION_BURST_SECONDS = 15  # total compaction time allowed before a compaction is postponed
_TEXT_COLUMNS = (("tasks", "record"), ("steps", "record"), ("openings", "record"), ("messages", "text"))
# The task's own turn, and the nearby turns that started no task: they may have supplied or corrected a value.
_OWN_MESSAGES = """conversation = ?1 AND (coalesce(turn, id) = ?2 OR (
    id >= (SELECT min(id) FROM
        (SELECT id FROM messages WHERE conversation = ?1 AND id <= ?2 ORDER BY id DESC LIMIT 10))
    AND NOT EXISTS (SELECT 1 FROM tasks
        WHERE conversation = ?1 AND record ->> 'turn' = coalesce(messages.turn, messages.id))))"""


class Eraser:
    def __init__(self, database: Database, secrets: SecretStore) -> None:
        self._database = database
        self._secrets = secrets
        self._background = BackgroundTasks()
        self._erased_values: set[int] = set()  # hashes of the values that no other task's records hold
        self._needs_compaction = False
        self._next_compaction_time = -math.inf

    async def erase_values(self, task: Task, rules: Sequence[RedactionRule]) -> None:
        """Return after the first attempt. On a full disk or a locked file, retry in the background."""
        attempted = asyncio.Event()
        self._background.start_task(self._erase_with_retries(task, tuple(rules), attempted))
        await attempted.wait()

    async def stop_erasing(self) -> None:
        await self._background.cancel_all()
        try:
            await self._compact_if_needed()
        except StoreError as error:
            log.warning("Redacted values may remain in free pages. %s", error)

    async def _erase_with_retries(
        self, task: Task, rules: Sequence[RedactionRule], attempted: asyncio.Event
    ) -> None:
        try:
            while True:
                try:
                    await self._redact_stored_values(task, rules)
                    if (delay := self._next_compaction_time - time.monotonic()) > 0:
                        attempted.set()
                        await asyncio.sleep(delay)
                    return await self._compact_if_needed()
                except (StoreError, OSError) as error:
                    if not attempted.is_set():
                        log.warning("A value typed by task %s is not erased yet. %s", task.id, error)
                attempted.set()
                await asyncio.sleep(RETRY_DELAY_SECONDS)
        finally:
            attempted.set()

    async def _redact_stored_values(self, task: Task, rules: Sequence[RedactionRule]) -> None:
        new_rules = [
            RedactionRule(rule.value, rule.replacement, frozenset())
            for rule in rules
            if hash(rule.value) not in self._erased_values
        ]
        self._needs_compaction = True
        await self._database.run_transaction(partial(_redact_own_rows, task, RecordRedactor(rules)))
        await self._redact_other_stores(rules, task.id)
        if new_rules:
            await self._database.run_transaction(partial(_redact_all_rows, RecordRedactor(new_rules)))
            await self._redact_other_stores(new_rules, None)
            await asyncio.to_thread(_redact_logs, new_rules)
            self._erased_values |= {hash(rule.value) for rule in new_rules}
        self._needs_compaction = True

    async def _redact_other_stores(self, rules: Sequence[RedactionRule], task_id: str | None) -> None:
        for redact_store in self._secrets.store_redactors:
            await redact_store(RecordRedactor(rules).redact_text, task_id)

    async def _compact_if_needed(self) -> None:
        if not self._needs_compaction:
            return
        self._needs_compaction, start_time = False, time.monotonic()
        try:
            await self._database.run_transaction(compact_database)
        except StoreError:
            self._needs_compaction = True
            raise
        earliest_time = start_time - COMPACTION_BURST_SECONDS / MAX_COMPACTION_SHARE
        cooldown = (time.monotonic() - start_time) / MAX_COMPACTION_SHARE
        self._next_compaction_time = max(self._next_compaction_time, earliest_time) + cooldown


def _redact_own_rows(task: Task, redactor: RecordRedactor, connection: sqlite3.Connection) -> None:
    """Redact the task's own records and its conversation, where a common value is the secret too."""
    same_turn = "id = ? OR (conversation = ? AND record ->> 'turn' = ?)"
    _redact_rows(connection, redactor, "tasks", "record", same_turn, task.id, task.conversation, task.turn)
    _reindex_task(connection, "id = ?", task.id)  # a running task saves its record, but not its index entry
    for table in ("steps", "openings"):
        _redact_rows(connection, redactor, table, "record", "task = ?", task.id)
    if task.turn:
        _redact_rows(connection, redactor, "messages", "text", _OWN_MESSAGES, task.conversation, task.turn)
        _redact_rows(connection, redactor, "conversations", "title", "id = ?", task.conversation)


def _redact_all_rows(redactor: RecordRedactor, connection: sqlite3.Connection) -> None:
    _redact_rows(connection, redactor, "conversations", "title", "1")
    for rule in redactor.rules:
        for table, column in _TEXT_COLUMNS:
            _redact_rows(connection, redactor, table, column, f"{column} LIKE ?", f"%{rule.search_term}%")


def _redact_rows(
    connection: sqlite3.Connection,
    redactor: RecordRedactor,
    table: str,
    column: str,
    condition: str,
    *parameters: object,
) -> None:
    def find_changes() -> Iterator[tuple[str, int]]:
        for row_id, stored in connection.execute(
            f"SELECT rowid, {column} FROM {table} WHERE {condition}", parameters
        ):
            if (redacted := _redact_cell(redactor, table, stored)) is not None:
                yield redacted, row_id

    changes = list(find_changes())
    connection.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changes)
    if table == "tasks":
        for _, row_id in changes:
            _reindex_task(connection, "position = ?", row_id)


def _reindex_task(connection: sqlite3.Connection, condition: str, parameter: object) -> None:
    sql = f"SELECT position, record FROM tasks WHERE {condition}"
    for position, record in connection.execute(sql, (parameter,)).fetchall():
        index_text = build_search_text(Task.model_validate_json(record))
        connection.execute("REPLACE INTO task_words (rowid, words) VALUES (?, ?)", (position, index_text))


def _redact_cell(redactor: RecordRedactor, table: str, stored: str) -> str | None:
    """Return the redacted content of a cell of `table`, or None if it holds no secret."""
    match table:
        case "tasks":
            task = Task.model_validate_json(stored)
            new_task = redactor.redact_task(task)
            return None if new_task == task else new_task.model_dump_json(exclude={"steps"})
        case "steps":
            step = Step.model_validate_json(stored)
            new_step = redactor.redact_step(step)
            return None if new_step == step else new_step.model_dump_json()
        case "openings":
            initial_prompt = InitialPrompt.model_validate_json(stored)
            new_initial_prompt = redactor.redact_initial_prompt(initial_prompt)
            return (
                None
                if new_initial_prompt == initial_prompt
                else new_initial_prompt.model_dump_json(exclude={"tools"})
            )
    return None if (text := redactor.redact_text(stored)) == stored else text


def _redact_logs(rules: Sequence[RedactionRule]) -> None:
    """Rewrite each log file in place, as its handler keeps it open for appending."""
    for handler in logging.root.handlers:
        if not isinstance(handler, RotatingFileHandler) or not handler.lock:
            continue
        log_path = Path(handler.baseFilename)
        with handler.lock:
            for path in log_path.parent.glob(f"{log_path.name}*"):
                text = path.read_text(encoding="utf-8", errors="replace")
                if (redacted := redact_values(text, rules, ())) != text:
                    path.write_text(redacted, encoding="utf-8")
