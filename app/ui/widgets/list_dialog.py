"""The base class of the memory, knowledge and backups dialogs: a list, a message label and buttons."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QVBoxLayout,
    QWidget,
)

from app.protocol.errors import DeskhandError
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import SPACING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import insert_break_points
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.windows import resize_within_screen


class _PaddedItemDelegate(QStyledItemDelegate):
    """Pads rows. Qt measures them in the primary font, so taller CJK lines would clip the last line."""

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        size = super().sizeHint(option, index)
        return QSize(size.width(), size.height() + SPACING)


class ListDialog(QDialog):
    def __init__(
        self, client: RuntimeClient, parent: QWidget | None, title: str, description: str, hint: str
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        resize_within_screen(self, 620, 440)
        self._client = client
        self._rows: Sequence[tuple[object, str]] = ()
        self.list = QListWidget()
        self.list.setAccessibleName(title)
        self.list.setWordWrap(True)
        self.list.setItemDelegate(_PaddedItemDelegate(self.list))
        self.list.setSpacing(2)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.hint = PlainTextLabel(hint, muted=True)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        QVBoxLayout(self.list.viewport()).addWidget(self.hint)
        self.message_label = PlainTextLabel(bold=True)
        self.message_label.hide()
        self.buttons = QHBoxLayout()
        bottom = QHBoxLayout()
        bottom.addLayout(self.buttons)
        bottom.addStretch(1)
        bottom.addWidget(create_button(tr("Close"), self.close))
        self.column = QVBoxLayout(self)
        self.column.setSpacing(SPACING)
        for widget in (PlainTextLabel(description), self.list, self.message_label):
            self.column.addWidget(widget)
        self.column.addLayout(bottom)

    def show_error(self, error: DeskhandError) -> None:
        self.message_label.show_text(str(error))

    def show_rows(self, rows: Sequence[tuple[object, str]]) -> None:
        """Display `rows` of (key, text), preserving the selection."""
        if rows != self._rows:
            selected, self._rows = self.get_selected_keys(), rows
            self.list.clear()
            for key, text in rows:
                item = QListWidgetItem(insert_break_points(text), self.list)
                item.setData(Qt.ItemDataRole.UserRole, key)
                item.setSelected(key in selected)
        self.hint.setVisible(not rows)

    def get_selected_keys(self) -> list[Any]:
        return [item.data(Qt.ItemDataRole.UserRole) for item in self.list.selectedItems()]
