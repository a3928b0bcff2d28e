"""A selectable plain-text widget that wraps anywhere and fits its height to its content."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QFrame, QTextBrowser


class SelectableText(QTextBrowser):
    def __init__(self, text: str, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(1)
        self.viewport().setAutoFillBackground(False)
        self.document().setDocumentMargin(0)
        self.document().documentLayout().documentSizeChanged.connect(self._fit_to_content)
        self.setFixedHeight(self.fontMetrics().lineSpacing())
        self.setPlainText(text)

    def show_text(self, text: str) -> None:
        if text != self.toPlainText():
            self.setPlainText(text)
        self.setVisible(bool(text))

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # lets the enclosing list scroll

    def _fit_to_content(self) -> None:
        self.setFixedHeight(max(round(self.document().size().height()), self.fontMetrics().lineSpacing()) + 1)
