"""The list of the window's conversations, most recently updated first."""

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QFrame, QListWidget, QListWidgetItem, QVBoxLayout

from app.protocol.chat import Conversation
from app.protocol.events import ChatPosted, Event
from app.ui.chat.chat_pane import CONVERSATION_PREFIX, ChatPane
from app.ui.formatting import format_tooltip, isolate_bidi
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.labels import BidiItemDelegate, HintLabel
from app.ui.widgets.windows import confirm_action

PAGE_SIZE = 50
_ID_ROLE = Qt.ItemDataRole.UserRole


class ConversationList(QListWidget):
    def __init__(self, client: RuntimeClient, chat: ChatPane) -> None:
        super().__init__()
        self._client = client
        self._chat = chat
        self._row_limit = PAGE_SIZE
        self._unread: set[str] = set()
        self.rows: dict[str, QListWidgetItem] = {}
        self.setAccessibleName(tr("Conversations"))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAutoFillBackground(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setUniformItemSizes(True)
        self.setItemDelegate(BidiItemDelegate(self))
        self.setEditTriggers(QListWidget.EditTrigger.DoubleClicked)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self._hint = HintLabel(tr("Your conversations will be listed here."))
        self._hint.setMargin(0)
        QVBoxLayout(self.viewport()).addWidget(self._hint, 0, Qt.AlignmentFlag.AlignTop)
        self.rename_action = self._create_action(tr("Rename"), QKeySequence("F2"))
        self.delete_action = self._create_action(tr("Delete…"), QKeySequence(QKeySequence.StandardKey.Delete))
        self.rename_action.triggered.connect(self._begin_renaming)
        self.delete_action.triggered.connect(self._confirm_deletion)
        self.itemSelectionChanged.connect(self._on_selection_changed)
        self.itemChanged.connect(self._on_item_renamed)
        self.verticalScrollBar().valueChanged.connect(self._on_scrolled)
        chat.conversation_changed.connect(self._update_row_states)
        client.chat_changed.connect(self._handle_event)

    def load_conversations(self) -> None:
        self._client.run_command(
            self,
            self._client.runtime.chat.list_conversations(self._row_limit, CONVERSATION_PREFIX),
            self._show_conversations,
        )

    def _create_action(self, text: str, keys: QKeySequence) -> QAction:
        action = QAction(text, self)
        action.setShortcut(keys)
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.addAction(action)
        return action

    def _show_conversations(self, conversations: list[Conversation]) -> None:
        with QSignalBlocker(self):
            for index, conversation in enumerate(conversations):
                if not (row := self.rows.get(conversation.id)):
                    row = self.rows[conversation.id] = QListWidgetItem()
                    row.setData(_ID_ROLE, conversation.id)
                    row.setFlags(row.flags() | Qt.ItemFlag.ItemIsEditable)
                    row.setSizeHint(QSize(0, self.fontMetrics().height() + 12))
                    self.insertItem(index, row)
                elif self.item(index) is not row:
                    self.insertItem(index, self.takeItem(self.row(row)))
                if row.text() != (title := conversation.title or tr("Images")):
                    row.setText(title)
                    row.setToolTip(format_tooltip(title))
            while self.count() > len(conversations):
                del self.rows[self.takeItem(self.count() - 1).data(_ID_ROLE)]
        self._hint.setVisible(not conversations)
        self._update_row_states()

    def _update_row_states(self) -> None:
        """Select the current conversation, and show those with unread messages in bold."""
        self._unread.discard(self._chat.conversation)
        with QSignalBlocker(self):
            for conversation, row in self.rows.items():
                if (font := row.font()).bold() != (conversation in self._unread):
                    font.setBold(not font.bold())
                    row.setFont(font)
            if current := self.rows.get(self._chat.conversation):
                self.setCurrentItem(current)
            else:
                self.clearSelection()
        for action in self.actions():
            action.setEnabled(current is not None)

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, ChatPosted) and event.message.conversation.startswith(CONVERSATION_PREFIX):
            self._unread.add(event.message.conversation)
            self._update_row_states()
            if event.message.role == "user":
                self.load_conversations()

    def _on_selection_changed(self) -> None:
        for row in self.selectedItems():
            self._chat.open_conversation(row.data(_ID_ROLE))

    def _on_scrolled(self, value: int) -> None:
        if value == self.verticalScrollBar().maximum() and self.count() == self._row_limit:
            self._row_limit += PAGE_SIZE
            self.load_conversations()

    def _begin_renaming(self) -> None:
        self.editItem(self.rows[self._chat.conversation])

    def _on_item_renamed(self, row: QListWidgetItem) -> None:
        self._client.run_command(self, self._rename_conversation(row.data(_ID_ROLE), row.text()))

    async def _rename_conversation(self, conversation: str, title: str) -> None:
        try:
            await self._client.runtime.chat.rename_conversation(conversation, title)
        finally:
            self.load_conversations()

    def _confirm_deletion(self) -> None:
        conversation = self._chat.conversation
        confirm_action(
            self.window(),
            tr("Delete “{title}”?").format(title=isolate_bidi(self.rows[conversation].text())),
            tr("Its messages and images are deleted for good. Its tasks stay in the history."),
            tr("Delete"),
            lambda: self._client.run_command(self, self._delete_conversation(conversation)),
        )

    async def _delete_conversation(self, conversation: str) -> None:
        await self._client.runtime.chat.delete_conversation(conversation)
        self._chat.discard_conversation(conversation)
        self.load_conversations()
