"""A rounded container, and the error banner that is built on it."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QVBoxLayout,
)

from app.ui.theme import WARNING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel

_COLOR_COMPONENTS = (QColor.red, QColor.green, QColor.blue)


class Panel(QFrame):
    """A rounded frame in the system colors, with an optional tint."""

    def __init__(self, tint: QColor | None = None) -> None:
        super().__init__()
        self.tint = tint
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(12, 10, 12, 10)
        self.column.setSpacing(6)

    def get_background_color(self) -> QColor:
        base = self.palette().base().color()
        tint = self.tint or base
        return QColor(
            *(round(0.9 * component(base) + 0.1 * component(tint)) for component in _COLOR_COMPONENTS)
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        border_color = QColor(self.tint or self.palette().text().color())
        border_color.setAlpha(90 if self.tint else 36)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(border_color))
            painter.setBrush(self.get_background_color())
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)


class Banner(Panel):
    """A non-modal message, such as the error of a failed command."""

    def __init__(self) -> None:
        super().__init__(WARNING)
        self.text = PlainTextLabel()
        row = QHBoxLayout()
        row.addWidget(self.text, 1)
        row.addWidget(create_button(tr("Dismiss"), self.hide))
        self.column.addLayout(row)
        self.hide()

    def show_message(self, text: str, tint: QColor = WARNING) -> None:
        self.tint = tint
        self.text.setText(text)
        self.update()
        self.show()
