"""Models for conversations and chat messages."""

from typing import Literal

from pydantic import ConfigDict

from app.protocol.task import Record

ConversationMode = Literal["text", "voice"]
# A "result" message reports a task's outcome; a "notice" is a failure message from Deskhand itself.
MessageRole = Literal["user", "assistant", "result", "notice"]


class ChatMessage(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: int
    conversation: str
    role: MessageRole
    text: str
    created_at: float
    images: tuple[bytes, ...] = ()
    turn: int | None = None  # the id of the user message that this one responds to
    task_id: str | None = None


class Conversation(Record):
    id: str
    mode: ConversationMode
    ended: bool
    updated_at: float
    title: str = ""  # its first message, until the user renames it
