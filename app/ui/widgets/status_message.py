"""The progress or error of a command, displayed next to the control that started it."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent, QPaintEvent

from app.ui.theme import WARNING
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Panel


class StatusMessage(Panel):
    """Displays a status line, or a warning in a tinted frame. Hidden when it has no text."""

    def __init__(self) -> None:
        super().__init__(WARNING)
        self.warning_text = ""
        self._label = PlainTextLabel()
        self._label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.column.addWidget(self._label)
        self.hide()

    def get_text(self) -> str:
        return self._label.text()

    def show_status(self, text: str = "") -> None:
        self._show_text(text, is_warning=False)

    def show_warning(self, text: str) -> None:
        if text and text != self.warning_text:
            QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, text))
        self._show_text(text, is_warning=True)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.warning_text:
            super().paintEvent(event)

    def _show_text(self, text: str, *, is_warning: bool) -> None:
        self.warning_text = text if is_warning else ""
        self.column.setContentsMargins(*((10, 8, 10, 8) if is_warning else (0, 0, 0, 0)))
        self._label.setText(text)
        self.setVisible(bool(text))
        self.update()
