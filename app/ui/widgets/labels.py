"""Labels and an item delegate that display plain text."""

from PySide6.QtCore import QLocale, Qt
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import (
    QLabel,
    QStyledItemDelegate,
)

from app.ui.formatting import isolate_bidi
from app.ui.theme import mute_color


class PlainTextLabel(QLabel):
    """A label that never interprets its text as markup."""

    def __init__(self, text: str = "", *, muted: bool = False, bold: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        if muted:
            # Inside an item view, the inherited role differs.
            self.setForegroundRole(QPalette.ColorRole.WindowText)
            mute_color(self, QPalette.ColorRole.WindowText)
        if bold:
            font = self.font()
            font.setBold(True)
            self.setFont(font)
        self.setText(text)

    def show_text(self, text: str) -> None:
        """Set the text, and hide the label if `text` is empty."""
        self.setText(text)
        self.setVisible(bool(text))


class HintLabel(PlainTextLabel):
    """The placeholder text of an empty list."""

    def __init__(self, text: str) -> None:
        super().__init__(text, muted=True)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setMargin(32)


class BidiItemDelegate(QStyledItemDelegate):
    """Draws each item's text in the direction of its own script."""

    def displayText(self, value: object, locale: QLocale | QLocale.Language) -> str:
        return isolate_bidi(str(value))
