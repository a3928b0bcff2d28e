"""A single-line input window that opens above the active application."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QCursor, QGuiApplication, QKeySequence, QPaintEvent, QShortcut
from PySide6.QtWidgets import QLineEdit, QVBoxLayout, QWidget

from app.protocol.errors import DeskhandError
from app.protocol.limits import MAX_TEXT_CHARS, truncate_text
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import load_icon
from app.ui.translation import tr
from app.ui.widgets.rich_text import RichText
from app.ui.widgets.scroll_column import ScrollColumn
from app.ui.widgets.windows import bring_to_front, paint_border

WIDTH = 600
MAX_REPLY_HEIGHT = 260
MAX_REPLY_CHARS = 4000


class QuickInputWindow(QWidget):
    """Hides when a task starts. Stays open to display a reply that starts no task."""

    replied_while_hidden = Signal(str, str)

    def __init__(self, client: RuntimeClient, get_conversation_id: Callable[[], str]) -> None:
        window_type = Qt.WindowType
        super().__init__(
            None, window_type.Tool | window_type.FramelessWindowHint | window_type.WindowStaysOnTopHint
        )
        self.setAttribute(Qt.WidgetAttribute.WA_MacAlwaysShowToolWindow)
        self.setWindowTitle(tr("Ask Deskhand"))
        self._client = client
        self._get_conversation_id = get_conversation_id
        # One over the limit, so that excess text is rejected, not truncated.
        self.line_edit = QLineEdit(frame=False, maxLength=MAX_TEXT_CHARS + 1)
        self.line_edit.setAccessibleName(tr("Ask Deskhand"))
        self.line_edit.setPlaceholderText(tr("Ask Deskhand. Enter sends; Escape closes."))
        self.line_edit.addAction(load_icon("idle"), QLineEdit.ActionPosition.LeadingPosition)
        self.line_edit.setFixedWidth(WIDTH)
        self.line_edit.setTextMargins(0, 8, 4, 8)
        font = self.line_edit.font()
        font.setPointSizeF(font.pointSizeF() * 1.3)
        self.line_edit.setFont(font)
        self.line_edit.returnPressed.connect(self._submit_message)
        self.reply = RichText(tr("Reply"))
        self.reply.setPlaceholderText(tr("Thinking…"))
        self._reply_area = ScrollColumn(tr("Reply"), "", max_height=MAX_REPLY_HEIGHT)
        self._reply_area.insert_item(0, self.reply)
        self._reply_area.setViewportMargins(8, 0, 8, 0)
        self._reply_area.hide()
        column = QVBoxLayout(self)
        column.setSizeConstraint(QVBoxLayout.SizeConstraint.SetFixedSize)
        column.addWidget(self.line_edit)
        column.addWidget(self._reply_area)
        QShortcut(QKeySequence.StandardKey.Cancel, self).activated.connect(self.hide)

    def toggle_visibility(self) -> None:
        if self.isVisible():
            self.hide()
            return
        self._reply_area.hide()
        self.adjustSize()
        available_rect = (QGuiApplication.screenAt(QCursor.pos()) or self.screen()).availableGeometry()
        self.move(
            available_rect.center().x() - self.width() // 2,
            available_rect.top() + available_rect.height() // 4,
        )
        bring_to_front(self)
        self.line_edit.setFocus()
        self.line_edit.selectAll()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and not self.isActiveWindow():
            self.hide()
        super().changeEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        paint_border(self)

    def _submit_message(self) -> None:
        if (text := self.line_edit.text()).strip():
            self.line_edit.clear()
            self.reply.clear()
            self._reply_area.show()
            self._client.run_command(self, self._send_message(text))

    async def _send_message(self, text: str) -> None:
        try:
            turn = await self._client.runtime.chat.send_message(self._get_conversation_id(), text, wait=True)
        except DeskhandError as error:
            self.line_edit.setText(self.line_edit.text() or text)
            self._show_reply(str(error))
            return
        if turn.assessment and turn.assessment.problem:
            self._show_reply(turn.assessment.problem)
        elif not (turn.assessment and turn.assessment.task_ids):
            self._show_reply(turn.reply)
        elif not self.line_edit.text():
            self.hide()
        else:  # the user is typing the next request
            self._reply_area.hide()

    def _show_reply(self, text: str) -> None:
        if self.isVisible():
            self.reply.show_markdown(truncate_text(text, MAX_REPLY_CHARS))
            self._reply_area.show()
        else:
            self.replied_while_hidden.emit("Deskhand", text)
