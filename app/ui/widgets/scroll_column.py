"""A scrollable column of widgets."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import (
    QFrame,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from app.ui.theme import SPACING
from app.ui.widgets.labels import HintLabel


class _LayoutEventFilter(QObject):
    def __init__(self, timer: QTimer) -> None:
        super().__init__(timer)
        self._timer = timer

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self._timer.start()
        return False


class ScrollColumn(QScrollArea):
    """A scrolling column of widgets, with a hint for when it is empty."""

    def __init__(self, name: str, hint: str | QWidget, *, max_height: int = 0) -> None:
        """With a nonzero `max_height`, the height follows the content up to that limit."""
        super().__init__()
        self.setAccessibleName(name)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.items: list[QWidget] = []
        self._hint = hint if isinstance(hint, QWidget) else HintLabel(hint)
        container = QWidget()
        self._column = QVBoxLayout(container)
        self._column.setContentsMargins(0, 0, 2, 0)
        self._column.setSpacing(SPACING)
        self._column.addWidget(self._hint)
        self._column.addStretch(1)
        self.setWidget(container)
        for widget in (container, self.viewport()):  # a tab's background differs from a window's
            widget.setAutoFillBackground(False)
        self.max_height = max_height
        if max_height:
            self._resize_timer = QTimer(self, singleShot=True)
            self._resize_timer.timeout.connect(self.fit_to_content)
            container.installEventFilter(_LayoutEventFilter(self._resize_timer))

    def fit_to_content(self) -> None:
        needed = self._column.totalHeightForWidth(self.viewport().width())
        self.setFixedHeight(min(max(needed, self._column.totalMinimumSize().height()), self.max_height))

    def insert_item(self, index: int, item: QWidget) -> None:
        self.items.insert(index, item)
        self._column.insertWidget(index, item)
        self._hint.hide()
        item.show()  # if deferred to the Qt loop, each of its initial events would wait for the GIL

    def remove_item(self, item: QWidget) -> None:
        self.items.remove(item)
        self._column.removeWidget(item)
        item.hide()
        item.deleteLater()
        self._hint.setVisible(not self.items)
