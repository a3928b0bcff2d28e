"""The base class of the file lists in a task window."""

from PySide6.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from app.ui.formatting import format_tooltip
from app.ui.theme import SPACING
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.scroll_column import ScrollColumn

MAX_VISIBLE_ROWS = 3


class FileRows(QWidget):
    """A list of files with buttons. Hidden until it has a row."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.rows = ScrollColumn(title, "")
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.addWidget(PlainTextLabel(title, bold=True))
        self.column.addWidget(self.rows)
        self.hide()

    def add_row(self, index: int, text: str, path: str, *buttons: QPushButton) -> None:
        label = PlainTextLabel(text)
        label.setWordWrap(False)
        label.setToolTip(format_tooltip(path))
        row = QWidget()
        line = QHBoxLayout(row)
        line.setContentsMargins(0, 0, 0, 0)
        line.addWidget(label, 1)
        for widget in buttons:
            widget.setAccessibleName(f"{widget.text()}: {text}")
            line.addWidget(widget)
        self.rows.insert_item(index, row)
        self.rows.setFixedHeight(
            (row.sizeHint().height() + SPACING) * min(len(self.rows.items), MAX_VISIBLE_ROWS)
        )
        self.show()
