"""Stored conversations and their messages."""

import sqlite3
import time

from app.protocol.chat import ChatMessage, Conversation, ConversationMode, MessageRole
from app.protocol.errors import NotFoundError
from app.protocol.limits import format_single_line
from app.store.compaction import erase_deleted_rows
from app.store.database import Database

MAX_TITLE_CHARS = 80


class ConversationRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def open_conversation(self, conversation_id: str) -> None:
        await self._database.execute_query(
            """INSERT INTO conversations (id, updated_at) VALUES (?, ?)
               ON CONFLICT (id) DO UPDATE SET ended = 0, updated_at = excluded.updated_at""",
            conversation_id,
            time.time(),
        )

    async def get_conversation(self, conversation_id: str) -> Conversation:
        if rows := await self._database.execute_query(
            "SELECT * FROM conversations WHERE id = ?", conversation_id
        ):
            return Conversation(**rows[0])
        raise NotFoundError(f'There is no conversation "{conversation_id}".')

    async def list_recent_conversations(self, limit: int, prefix: str = "") -> list[Conversation]:
        sql = "SELECT * FROM conversations WHERE instr(id, ?) = 1 ORDER BY updated_at DESC LIMIT ?"
        return [Conversation(**row) for row in await self._database.execute_query(sql, prefix, limit)]

    async def set_mode(self, conversation_id: str, mode: ConversationMode) -> None:
        await self._database.execute_query(
            "UPDATE conversations SET mode = ? WHERE id = ?", mode, conversation_id
        )

    async def end_conversation(self, conversation_id: str) -> None:
        await self._database.execute_query(
            "UPDATE conversations SET ended = 1, mode = 'text' WHERE id = ?", conversation_id
        )

    async def rename_conversation(self, conversation_id: str, title: str) -> None:
        await self._database.execute_query(
            "UPDATE conversations SET title = ? WHERE id = ?", _format_title(title), conversation_id
        )

    async def delete_conversation(self, conversation_id: str) -> None:
        await self._database.execute_query("DELETE FROM conversations WHERE id = ?", conversation_id)
        await erase_deleted_rows(self._database)

    async def add_message(
        self,
        conversation_id: str,
        role: MessageRole,
        text: str,
        *,
        images: tuple[bytes, ...] = (),
        turn: int | None = None,
    ) -> ChatMessage:
        def insert_message(connection: sqlite3.Connection) -> ChatMessage:
            row = connection.execute(
                """INSERT INTO messages (conversation, role, text, created_at, turn)
                   VALUES (?, ?, ?, ?, ?) RETURNING *""",
                (conversation_id, role, text, time.time(), turn),
            ).fetchone()
            connection.executemany("INSERT INTO images VALUES (?, ?)", [(row["id"], data) for data in images])
            if role == "user":
                sql = "UPDATE conversations SET title = ? WHERE id = ? AND title = ''"
                connection.execute(sql, (_format_title(text), conversation_id))
                connection.execute("INSERT INTO open_turns VALUES (?)", (row["id"],))
            return ChatMessage(**row, images=images)

        return await self._database.run_transaction(insert_message)

    def close_turn(self, turn: int) -> None:
        """Record that the user was shown the outcome of the message with id `turn`."""
        self._database.queue_write("DELETE FROM open_turns WHERE turn = ?", turn)

    def close_all_turns(self) -> None:
        self._database.queue_write("DELETE FROM open_turns")

    def abandon_open_turns(self, notice: str) -> None:
        """At startup, add `notice` to each interrupted turn that has no task, and mark them all assessed."""
        self._database.queue_write("INSERT OR IGNORE INTO assessed_turns SELECT turn FROM open_turns")
        self._database.queue_write(
            """INSERT INTO messages (conversation, role, text, created_at, turn)
               SELECT conversation, 'notice', ?, ?, id FROM messages AS asked
               WHERE id IN open_turns
               AND NOT EXISTS (SELECT 1 FROM messages
                   WHERE conversation = asked.conversation AND turn = asked.id AND role = 'notice')
               AND NOT EXISTS (SELECT 1 FROM tasks
                   WHERE conversation = asked.conversation AND json_extract(record, '$.turn') = asked.id)""",
            notice,
            time.time(),
        )
        self.close_all_turns()

    async def add_result(
        self, conversation_id: str, task_id: str, text: str, turn: int | None
    ) -> ChatMessage | None:
        """Store a task's result. Return None if it is a duplicate, or is held in voice mode."""
        rows = await self._database.execute_query(
            """INSERT OR IGNORE INTO messages (conversation, role, text, created_at, turn, task_id, held)
               SELECT id, 'result', ?, ?, ?, ?, mode = 'voice' FROM conversations WHERE id = ? RETURNING *""",
            *(text, time.time(), turn, task_id, conversation_id),
        )
        return ChatMessage(**rows[0]) if rows and not rows[0]["held"] else None

    async def release_held_results(self, conversation_id: str) -> list[ChatMessage]:
        """Move held results to the end of the conversation, make them visible, and return them."""
        rows = await self._database.execute_query(
            """REPLACE INTO messages (conversation, role, text, created_at, turn, task_id)
               SELECT conversation, role, text, ?, turn, task_id FROM messages
               WHERE conversation = ? AND held = 1 ORDER BY id RETURNING *""",
            time.time(),
            conversation_id,
        )
        return sorted((ChatMessage(**row) for row in rows), key=lambda message: message.id)

    async def list_messages(
        self, conversation_id: str, limit: int, before_id: int | None = None
    ) -> list[ChatMessage]:
        """Return the newest `limit` messages with an id below `before_id`, oldest first."""

        def select_messages(connection: sqlite3.Connection) -> list[ChatMessage]:
            rows = connection.execute(
                """SELECT * FROM messages WHERE conversation = ? AND held = 0 AND id < coalesce(?, 1e18)
                   ORDER BY id DESC LIMIT ?""",
                (conversation_id, before_id, limit),
            ).fetchall()
            sql = "SELECT data FROM images WHERE message = ? ORDER BY rowid"
            return [
                ChatMessage(**row, images=tuple(image[0] for image in connection.execute(sql, (row["id"],))))
                for row in reversed(rows)
            ]

        return await self._database.run_transaction(select_messages)


def _format_title(text: str) -> str:
    return format_single_line(text, MAX_TITLE_CHARS)
