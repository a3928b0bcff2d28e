"""Substring search over the task history, in any script."""

import re
import sqlite3
from dataclasses import dataclass

from app.protocol.channels import ChannelName
from app.protocol.errors import SizeLimitError
from app.protocol.task import Status, Task, Usage
from app.store.database import Database
from app.system.text import normalize_for_search

MAX_QUERY_CHARS = 500
MAX_INSTRUCTION_CHARS = 200
_MIN_INDEXED_CHARS = 3  # the index holds trigrams; shorter terms need a table scan


@dataclass(frozen=True, slots=True)
class TaskSearchResult:
    """The fields of a task that a row of the history list shows."""

    position: int
    id: str
    channel: ChannelName
    status: Status
    instruction: str
    created_at: float
    usage: Usage


def build_search_text(task: Task) -> str:
    return normalize_for_search(
        " ".join([task.instruction, task.result or "", task.error or "", *task.files])
    )


class TaskSearch:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find_tasks(
        self, query: str, limit: int, *, status: Status | None = None, before: int | None = None
    ) -> list[TaskSearchResult]:
        """Return the newest tasks that contain every word and "quoted phrase" of `query`.

        `before` is the `position` of a TaskSearchResult, for pagination.
        """
        if len(query) > MAX_QUERY_CHARS:
            raise SizeLimitError(
                f"A search can have {MAX_QUERY_CHARS} characters; this one has {len(query):,}."
            )
        terms = [
            phrase or word for phrase, word in re.findall(r'"([^"]+)"|([^\s"]+)', normalize_for_search(query))
        ]
        source, order_column = "tasks", "position"
        if terms:
            source, order_column = (
                "task_words CROSS JOIN tasks ON position = task_words.rowid",
                "task_words.rowid",
            )
        conditions: list[tuple[str, object]] = [
            ("instr(words, ?)", term) for term in terms if len(term) < _MIN_INDEXED_CHARS
        ]
        if match_expression := " ".join(f'"{term}"' for term in terms if len(term) >= _MIN_INDEXED_CHARS):
            conditions.append(("task_words MATCH ?", match_expression))
        if status:
            conditions.append(("status = ?", status))
        if before is not None:
            conditions.append((f"{order_column} < ?", before))
        where = " AND ".join(condition for condition, _ in conditions) or "1"
        sql = f"SELECT position, record FROM {source} WHERE {where} ORDER BY {order_column} DESC LIMIT ?"

        def select_results(connection: sqlite3.Connection) -> list[TaskSearchResult]:
            rows = connection.execute(sql, (*(value for _, value in conditions), limit))
            return [
                build_search_result(position, Task.model_validate_json(record)) for position, record in rows
            ]

        return await self._database.run_transaction(select_results)


def build_search_result(position: int, task: Task) -> TaskSearchResult:
    line = " ".join(task.instruction[:MAX_INSTRUCTION_CHARS].split())
    return TaskSearchResult(position, task.id, task.channel, task.status, line, task.created_at, task.usage)
