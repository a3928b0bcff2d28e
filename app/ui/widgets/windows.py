"""Functions that size, paint and activate top-level windows, and the confirmation dialog."""

from collections.abc import Callable

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QMessageBox,
    QWidget,
)

FRAME_SIZE = QSize(16, 48)  # allowance for the window's borders and title bar


def paint_border(window: QWidget) -> None:
    """Draw a border that separates a frameless `window` from its background."""
    border_color = window.palette().text().color()
    border_color.setAlpha(80)
    with QPainter(window) as painter:
        painter.setPen(border_color)
        painter.drawRect(QRectF(window.rect()).adjusted(0.5, 0.5, -0.5, -0.5))


def resize_within_screen(window: QWidget, width: int, height: int) -> None:
    """Resize `window`, clamped to its screen: at 200% scaling, a laptop's is only 540 points high."""
    window.resize(QSize(width, height).boundedTo(window.screen().availableSize() - FRAME_SIZE))


def bring_to_front(window: QWidget) -> None:
    window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
    window.show()
    window.raise_()
    window.activateWindow()


def confirm_action(
    parent: QWidget, question: str, detail: str, confirm_label: str, action: Callable[[], object]
) -> None:
    """Ask for confirmation of the irreversible `action`, without blocking the event loop."""
    box = QMessageBox(QMessageBox.Icon.Warning, "Deskhand", "", QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    box.addButton(confirm_label, QMessageBox.ButtonRole.DestructiveRole).clicked.connect(lambda: action())
    box.finished.connect(box.deleteLater)
    box.open()
