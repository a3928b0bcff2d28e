"""The status of each item of a routine's loops."""

from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from app.protocol.limits import format_single_line
from app.protocol.task import ItemResult, Task
from app.ui.formatting import ROW_STATUS_LABELS, format_tooltip
from app.ui.translation import tr


class ItemList(QTreeWidget):
    """Hidden for a task that has no items."""

    def __init__(self) -> None:
        super().__init__()
        self._results: tuple[ItemResult, ...] = ()
        self.setAccessibleName(tr("Items"))
        self.setHeaderLabels([tr("Item"), tr("Status"), tr("Result")])
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.header().setSectionResizeMode(2, QHeaderView.ResizeMode.Stretch)
        self.hide()

    def show_task(self, task: Task) -> None:
        if task.items == self._results:
            return
        self._results = task.items
        self.clear()
        for result in task.items:
            message = format_single_line(result.message, 600)
            item = QTreeWidgetItem(
                self, [format_single_line(result.key), ROW_STATUS_LABELS[result.status], message]
            )
            item.setToolTip(2, format_tooltip(message) if message else "")
        self.setVisible(bool(task.items))
