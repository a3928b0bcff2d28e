"""The history of tasks and their steps."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Awaitable, Collection

from app.protocol.task import InitialPrompt, Step, Task
from app.store.compaction import erase_deleted_rows
from app.store.database import Database
from app.store.search import build_search_text

_UPSERT_TASK = """INSERT INTO tasks (id, conversation, status, ended_at, record) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (id) DO UPDATE SET
           status = excluded.status, ended_at = excluded.ended_at, record = excluded.record"""
_INDEX_TASK = "REPLACE INTO task_words (rowid, words) SELECT position, ? FROM tasks WHERE id = ?"


class TaskRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def database(self) -> Database:
        return self._database

    @property
    def has_pending_writes(self) -> bool:
        return self._database.has_pending_writes

    def wait_until_written(self) -> Awaitable[None]:
        return self._database.wait_until_written()

    def save_task(self, task: Task) -> None:
        record = task.model_dump_json(exclude={"steps"})
        self._database.queue_write(
            _UPSERT_TASK, task.id, task.conversation, task.status, task.ended_at, record
        )
        if task.ended or not task.started_at:  # the indexed text changes only when the task ends
            self._database.queue_write(_INDEX_TASK, build_search_text(task), task.id)

    async def delete_task(self, task_id: str) -> None:
        await self._database.execute_query("DELETE FROM tasks WHERE id = ?", task_id)
        await erase_deleted_rows(self._database)

    def add_screenshot(self, task_id: str, step_number: int, jpeg: bytes) -> None:
        sql = "REPLACE INTO pictures SELECT id, ?, ?, ? FROM tasks WHERE id = ?"
        self._database.queue_write(sql, step_number, time.time(), jpeg, task_id)

    async def get_screenshot(self, task_id: str, step_number: int) -> bytes | None:
        sql = "SELECT jpeg FROM pictures WHERE task = ? AND step = ?"
        return next((jpeg for (jpeg,) in await self._database.execute_query(sql, task_id, step_number)), None)

    async def list_screenshot_steps(self, task_id: str) -> list[int]:
        sql = "SELECT step FROM pictures WHERE task = ? ORDER BY step"
        return [step for (step,) in await self._database.execute_query(sql, task_id)]

    async def get_user_message(self, task: Task) -> tuple[str, tuple[bytes, ...]]:
        """Return the text and images of the user message that started `task`; empty if it was deleted."""
        text_rows = await self._database.execute_query("SELECT text FROM messages WHERE id = ?", task.turn)
        images = await self._database.execute_query(
            "SELECT data FROM images WHERE message = ? ORDER BY rowid", task.turn
        )
        return "".join(text for (text,) in text_rows), tuple(data for (data,) in images)

    def add_step(self, task_id: str, step: Step) -> None:
        self._database.queue_write(
            "INSERT INTO steps VALUES (?, ?, ?)", task_id, step.number, step.model_dump_json()
        )
        if step.opening:
            self._add_initial_prompt(task_id, step.agent, step.opening)

    def _add_initial_prompt(self, task_id: str, agent: str, initial_prompt: InitialPrompt) -> None:
        # Deduplicate toolsets by digest: tasks repeat them, and one server's definitions can reach 100 kB.
        tools = json.dumps(initial_prompt.tools)
        digest = hashlib.sha256(tools.encode()).hexdigest()
        self._database.queue_write("INSERT OR IGNORE INTO toolsets VALUES (?, ?)", digest, tools)
        self._database.queue_write(
            "INSERT OR IGNORE INTO openings VALUES (?, ?, ?, ?)",
            *(task_id, agent, digest, initial_prompt.model_dump_json(exclude={"tools"})),
        )

    async def load_with_initial_prompts(
        self, task_ids: list[str]
    ) -> list[tuple[Task, dict[str, InitialPrompt]]]:
        """Return each existing task in `task_ids`, in that order, with its steps and initial prompts."""

        def select_tasks(connection: sqlite3.Connection) -> list[tuple[Task, dict[str, InitialPrompt]]]:
            sql = "SELECT record FROM json_each(?) JOIN tasks ON tasks.id = value ORDER BY key"
            tasks = [
                Task.model_validate_json(row[0]) for row in connection.execute(sql, (json.dumps(task_ids),))
            ]
            return [
                (_load_steps(connection, task), _load_initial_prompts(connection, task.id)) for task in tasks
            ]

        return await self._database.run_transaction(select_tasks)

    def mark_delivered(self, task_id: str) -> None:
        self._database.queue_write("UPDATE tasks SET delivered = 1 WHERE id = ?", task_id)

    async def get_task(self, task_id: str) -> Task | None:
        return next(iter(await self._select_tasks("id = ?", task_id, steps=True)), None)

    async def list_by_ids(self, task_ids: Collection[str]) -> list[Task]:
        """Return the tasks in `task_ids` that still exist, without their steps."""
        return await self._select_tasks("id IN (SELECT value FROM json_each(?))", json.dumps(list(task_ids)))

    async def list_recent_tasks(self, limit: int, before: str | None, *, steps: bool) -> list[Task]:
        if before is None:
            return await self._select_tasks("1", limit=limit, steps=steps)
        older_condition = "position < (SELECT position FROM tasks WHERE id = ?)"
        return await self._select_tasks(older_condition, before, limit=limit, steps=steps)

    async def list_by_conversation(self, conversation: str, limit: int) -> list[Task]:
        return await self._select_tasks("conversation = ?", conversation, limit=limit)

    async def list_task_groups(self) -> list[tuple[str, str]]:
        """Return (task id, group id), oldest first. The group is the run, conversation or task itself."""
        sql = """SELECT id, coalesce(json_extract(record, '$.run'), conversation, id) FROM tasks
                 ORDER BY position"""
        return [(task_id, group) for task_id, group in await self._database.execute_query(sql)]

    async def list_undelivered(self) -> list[Task]:
        """Return the tasks whose result the chat has not acknowledged, including unfinished tasks."""
        return await self._select_tasks("NOT delivered")

    async def claim_turn(self, turn: int) -> bool:
        """Mark `turn` as assessed. Return True only on the first call, even across restarts."""
        return bool(
            await self._database.execute_query(
                "INSERT OR IGNORE INTO assessed_turns VALUES (?) RETURNING 1", turn
            )
        )

    async def _select_tasks(
        self, where: str, *values: object, limit: int = -1, steps: bool = False
    ) -> list[Task]:
        def select_rows(connection: sqlite3.Connection) -> list[Task]:
            sql = f"SELECT record FROM tasks WHERE {where} ORDER BY position DESC LIMIT ?"
            tasks = [Task.model_validate_json(row[0]) for row in connection.execute(sql, (*values, limit))]
            return [_load_steps(connection, task) for task in tasks] if steps else tasks

        return await self._database.run_transaction(select_rows)


def _load_steps(connection: sqlite3.Connection, task: Task) -> Task:
    rows = connection.execute("SELECT record FROM steps WHERE task = ? ORDER BY number", (task.id,))
    return task.copy_with(steps=tuple(Step.model_validate_json(row[0]) for row in rows))


def _load_initial_prompts(connection: sqlite3.Connection, task_id: str) -> dict[str, InitialPrompt]:
    """Return the initial prompts by agent id. A task without agents uses the key ""."""
    sql = "SELECT agent, record, tools FROM openings JOIN toolsets ON toolset = digest WHERE task = ?"
    return {
        agent: InitialPrompt(**json.loads(record), tools=json.loads(tools))
        for agent, record, tools in connection.execute(sql, (task_id,))
    }
