"""The pane that displays the current conversation."""

import asyncio
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from app.protocol.chat import ChatMessage
from app.protocol.errors import ChatModelError, DeskhandError
from app.protocol.events import ChatDelta, ChatPosted, Event
from app.protocol.task import generate_id
from app.ui.chat.bubble import Bubble
from app.ui.chat.composer import Composer
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.images import Attachment
from app.ui.widgets.scroll_column import ScrollColumn

CONVERSATION_PREFIX = "window-"
PAGE_SIZE = 30
MAX_RENDERED_MESSAGES = 60


class ChatPane(QWidget):
    conversation_changed = Signal()

    def __init__(self, client: RuntimeClient, open_task: Callable[[str], None], empty_state: QWidget) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self._client = client
        self._open_task = open_task
        self._partial_replies: dict[str, str] = {}  # text streamed so far, by conversation ID
        self._drafts: dict[str, tuple[str, list[Attachment]]] = {}
        self._bubbles: dict[float, Bubble] = {}
        self._streaming_bubble: Bubble | None = None
        self._load_generation = 0  # incremented on each switch, so that stale loads are discarded
        # Scroll offset from the bottom to preserve as the list grows; None preserves the offset from the top.
        self._bottom_offset: int | None = 0
        self.conversation = CONVERSATION_PREFIX + generate_id()
        self.messages = ScrollColumn(tr("Conversation"), empty_state)
        self.load_earlier_button = create_button(
            tr("Show earlier messages"),
            lambda: client.run_command(self, self._load_messages(self._load_generation)),
        )
        self.composer = Composer(client)
        self.composer.send_button.setEnabled(False)
        self.composer.submitted.connect(
            lambda *message: client.run_command(self, self._send_message(self.conversation, *message))
        )
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.load_earlier_button)
        column.addWidget(self.messages, 1)
        column.addWidget(self.composer)
        self.load_earlier_button.hide()
        scroll_bar = self.messages.verticalScrollBar()
        scroll_bar.rangeChanged.connect(self._on_scroll_range_changed)
        scroll_bar.valueChanged.connect(self._on_scrolled)
        client.chat_changed.connect(self._handle_event)

    async def restore_last_conversation(self) -> None:
        for last in await self._client.runtime.chat.list_conversations(1, CONVERSATION_PREFIX):
            if not last.ended:
                draft = self.composer.take_draft()
                self.open_conversation(last.id)
                self.composer.restore_draft(*draft)
        self.composer.send_button.setEnabled(True)

    def open_conversation(self, conversation: str) -> None:
        if conversation != self.conversation:
            self._switch_conversation(conversation)
            self._client.run_command(self, self._load_messages(self._load_generation))

    def start_new_conversation(self) -> None:
        if self.messages.items:
            # Ending a conversation releases its sub-agents and remote sessions, which an active task still
            # needs.
            if not any(task.conversation == self.conversation for task in self._client.active_tasks.values()):
                self._client.run_command(self, self._client.runtime.chat.end_conversation(self.conversation))
            self._switch_conversation(CONVERSATION_PREFIX + generate_id())
        self.composer.setFocus()

    def discard_conversation(self, conversation: str) -> None:
        if conversation == self.conversation:
            self._switch_conversation(CONVERSATION_PREFIX + generate_id())
        self._drafts.pop(conversation, None)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if self.composer.editor.canInsertFromMimeData(event.mimeData()):
            # MoveAction would delete the source file.
            event.setDropAction(event.dropAction().CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.composer.editor.insertFromMimeData(event.mimeData())
        event.setDropAction(event.dropAction().CopyAction)
        event.accept()
        self.composer.setFocus()

    def _switch_conversation(self, conversation: str) -> None:
        self._drafts[self.conversation] = self.composer.take_draft()
        self.composer.restore_draft(*self._drafts.pop(conversation, ("", [])))
        self.conversation, self._streaming_bubble, self._bottom_offset = conversation, None, 0
        self._load_generation += 1
        self._bubbles.clear()
        self.load_earlier_button.hide()
        for bubble in list(self.messages.items):
            self.messages.remove_item(bubble)
        if conversation in self._partial_replies:
            self._begin_reply()
        self.conversation_changed.emit()

    async def _load_messages(self, generation: int) -> None:
        self.load_earlier_button.hide()
        before = int(min(self._bubbles, default=0)) or None
        page = await self._client.runtime.chat.list_messages(self.conversation, PAGE_SIZE + 1, before)
        for message in reversed(page[-PAGE_SIZE:]):
            if generation != self._load_generation:
                return
            scroll_bar = self.messages.verticalScrollBar()
            self._bottom_offset = (
                self._bottom_offset if before is None else scroll_bar.maximum() - scroll_bar.value()
            )
            self._add_bubble(message)
            await asyncio.sleep(0.001)  # lets Qt repaint between bubbles
        if generation == self._load_generation:
            self.load_earlier_button.setVisible(len(page) > PAGE_SIZE)

    async def _send_message(self, conversation: str, text: str, attachments: list[Attachment]) -> None:
        self._bottom_offset = 0
        try:
            images = [await asyncio.to_thread(attachment.read_bytes) for attachment in attachments]
            await self._client.runtime.chat.send_message(conversation, text, images)
        except ChatModelError:
            pass  # the message is stored, and the conversation displays the error
        except DeskhandError:
            self.composer.restore_draft(text, attachments)
            raise

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, ChatPosted) and event.message.conversation.startswith(CONVERSATION_PREFIX):
            self._on_message_posted(event.message)
        elif isinstance(event, ChatDelta) and event.conversation in self._partial_replies:
            self._partial_replies[event.conversation] += event.text
            if self._streaming_bubble and event.conversation == self.conversation:
                self._streaming_bubble.append_text(event.text)

    def _on_message_posted(self, message: ChatMessage) -> None:
        is_reply = message.role in ("assistant", "notice") and message.turn
        if message.role == "user":
            self._partial_replies[message.conversation] = ""
        elif is_reply:
            self._partial_replies.pop(message.conversation, None)
        if message.conversation != self.conversation:
            return
        if self._streaming_bubble and (is_reply or message.role == "user"):
            self.messages.remove_item(self._streaming_bubble)
            self._streaming_bubble = None
        self._bottom_offset = 0 if self._bottom_offset == 0 else None
        self._add_bubble(message)
        if message.role == "user":
            self._begin_reply()
        if len(self._bubbles) > MAX_RENDERED_MESSAGES and self._bottom_offset == 0:
            self.messages.remove_item(self._bubbles.pop(min(self._bubbles)))
            self.load_earlier_button.show()

    def _begin_reply(self) -> None:
        self._streaming_bubble = Bubble("assistant", self._partial_replies[self.conversation])
        self._streaming_bubble.body.setPlaceholderText(tr("Thinking…"))
        self.messages.insert_item(len(self.messages.items), self._streaming_bubble)

    def _add_bubble(self, message: ChatMessage) -> None:
        if message.id in self._bubbles:
            return
        # The ID is 0 for a notice that could not be stored.
        sort_key = message.id or max(self._bubbles, default=0) + 0.001
        bubble = Bubble(message.role, message.text)
        if message.images:
            bubble.show_images(self._client, message.images)
        if message.task_id:
            bubble.add_action_button(tr("Details"), partial(self._open_task, message.task_id))
        self.messages.insert_item(sum(number < sort_key for number in self._bubbles), bubble)
        self._bubbles[sort_key] = bubble

    def _on_scrolled(self, value: int) -> None:
        bottom_offset = self.messages.verticalScrollBar().maximum() - value
        if bottom_offset != self._bottom_offset:
            self._bottom_offset = 0 if bottom_offset <= 4 else None

    def _on_scroll_range_changed(self, _: int, maximum: int) -> None:
        if self._bottom_offset is not None:
            self.messages.verticalScrollBar().setValue(maximum - self._bottom_offset)
