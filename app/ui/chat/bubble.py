"""The widget that displays one chat message."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication, QPalette
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QToolButton

from app.protocol.chat import MessageRole
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import ACCENT, WARNING, mute_color
from app.ui.translation import tr
from app.ui.widgets import images as image_widgets
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Panel
from app.ui.widgets.rich_text import RichText

THUMBNAIL_SIZE = 88
IMAGES_PER_ROW = 4
MAX_COLLAPSED_CHARS = 4000  # laying out longer text would block the Qt thread
RENDER_INTERVAL_MS = 60
_ROLE_LABELS: dict[MessageRole, str] = {
    "user": tr("You"),
    "assistant": "Deskhand",
    "result": tr("Result"),
    "notice": tr("Problem"),
}


class Bubble(Panel):
    def __init__(self, role: MessageRole, text: str) -> None:
        super().__init__({"user": ACCENT, "notice": WARNING}.get(role))
        self.role = role
        self.text = text
        self._is_expanded = False
        self.body = RichText(_ROLE_LABELS[role])
        self.expand_button = create_button(tr("Show all"), self._expand_text)
        self._render_timer = QTimer(self, singleShot=True, interval=RENDER_INTERVAL_MS)
        self._render_timer.timeout.connect(self._render_text)
        self._heading = QHBoxLayout()
        self._heading.setSpacing(0)
        self._heading.addWidget(PlainTextLabel(_ROLE_LABELS[role], muted=True), 1)
        self.column.setContentsMargins(12, 6, 12, 10)
        self.column.setSpacing(2)
        self.column.addLayout(self._heading)
        self.column.addWidget(self.body)
        self.column.addWidget(self.expand_button)
        self.copy_button = self.add_action_button(tr("Copy"), self._copy_text)
        self._render_text()

    def add_action_button(self, text: str, action: Callable[[], object]) -> QToolButton:
        tool_button = QToolButton(autoRaise=True)
        tool_button.setText(text)
        mute_color(tool_button, QPalette.ColorRole.ButtonText)
        tool_button.clicked.connect(lambda: action())
        self._heading.insertWidget(1, tool_button)
        return tool_button

    def show_images(self, client: RuntimeClient, images: tuple[bytes, ...]) -> None:
        grid = QGridLayout()
        grid.setColumnStretch(IMAGES_PER_ROW, 1)
        grid.setContentsMargins(0, 4, 0, 0)
        grid.setSpacing(6)
        self.column.addLayout(grid)
        self.body.setVisible(bool(self.text))
        for index, data in enumerate(images):
            grid.addWidget(
                image_view := image_widgets.ImageView(tr("Attached image")), *divmod(index, IMAGES_PER_ROW)
            )
            client.run_command(
                image_view,
                image_widgets.decode_image(data, 3 * THUMBNAIL_SIZE),
                partial(image_view.show_thumbnail, side=THUMBNAIL_SIZE),
            )

    def append_text(self, text: str) -> None:
        is_collapsed, self.text = (
            len(self.text) > MAX_COLLAPSED_CHARS and not self._is_expanded,
            self.text + text,
        )
        if not self._render_timer.isActive() and not (is_collapsed and self.expand_button.isVisibleTo(self)):
            self._render_timer.start()

    def _render_text(self) -> None:
        is_collapsed = len(self.text) > MAX_COLLAPSED_CHARS and not self._is_expanded
        text = self.text[:MAX_COLLAPSED_CHARS] + "…" if is_collapsed else self.text
        self.expand_button.setVisible(is_collapsed)
        if self.role in ("user", "notice"):
            self.body.setPlainText(text)
        elif text:
            self.body.show_markdown(text)

    def _expand_text(self) -> None:
        self._is_expanded = True
        self._render_text()

    def _copy_text(self) -> None:
        QGuiApplication.clipboard().setText(self.text)
