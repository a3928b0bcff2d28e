"""The window that searches, opens and deletes past tasks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QComboBox, QDialog, QHBoxLayout, QHeaderView, QLineEdit, QTableView, QVBoxLayout

from app.protocol.errors import DeskhandError
from app.protocol.task import Status, Task
from app.store.search import MAX_QUERY_CHARS, TaskSearchResult
from app.ui.formatting import CHANNEL_TEXTS, STATUS_LABELS, format_cost, format_timestamp, isolate_bidi
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.task_window import confirm_task_deletion
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import HintLabel
from app.ui.widgets.panel import Banner
from app.ui.widgets.windows import resize_within_screen

Index = QModelIndex | QPersistentModelIndex
PAGE_SIZE = 100
DEBOUNCE_MS = 150
REFRESH_INTERVAL_MS = 500
COLUMNS = (tr("Task"), tr("Where"), tr("Status"), tr("When"), tr("Cost"))
_COLUMN_FORMATTERS: tuple[Callable[[TaskSearchResult], str], ...] = (
    lambda result: isolate_bidi(result.instruction),
    lambda result: CHANNEL_TEXTS[result.channel],
    lambda result: STATUS_LABELS[result.status],
    lambda result: format_timestamp(result.created_at),
    lambda result: format_cost(result.usage),
)
_ROOT_INDEX = QModelIndex()
_WIDGET_SHORTCUT = Qt.ShortcutContext.WidgetShortcut
_DISPLAY = int(Qt.ItemDataRole.DisplayRole)


class TaskSearchModel(QAbstractTableModel):
    """A paginated table model that loads pages as the view scrolls."""

    loaded = Signal()

    def __init__(self, client: RuntimeClient, parent: QDialog) -> None:
        super().__init__(parent)
        self._client = client
        self._fetch_page = partial(client.runtime.history.search_tasks, "", PAGE_SIZE)
        self._has_more = False
        self._row_indexes: dict[str, int] = {}
        self.rows: list[TaskSearchResult] = []
        client.task_changed.connect(self._update_row)
        client.task_deleted.connect(self._on_task_deleted)

    def search_tasks(self, query: str, status: Status | None) -> None:
        self._has_more = False
        self._fetch_page = partial(self._fetch_page.func, query, PAGE_SIZE, status=status)
        self._client.run_command(self, self._fetch_page(), partial(self._replace_rows, self._fetch_page))

    def load_new_tasks(self) -> None:
        self._client.run_command(self, self._fetch_page(), partial(self._prepend_rows, self._fetch_page))

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(COLUMNS)

    def data(self, index: Index, role: int = _DISPLAY) -> str | None:
        return _COLUMN_FORMATTERS[index.column()](self.rows[index.row()]) if role == _DISPLAY else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> str | None:
        return COLUMNS[section] if role == _DISPLAY and orientation == Qt.Orientation.Horizontal else None

    def canFetchMore(self, parent: Index = _ROOT_INDEX) -> bool:
        return self._has_more and bool(self.rows)

    def fetchMore(self, parent: Index = _ROOT_INDEX) -> None:
        if self.canFetchMore():
            self._has_more = False
            self._client.run_command(
                self,
                self._fetch_page(before=self.rows[-1].position),
                partial(self._append_rows, self._fetch_page),
            )

    def _replace_rows(self, search: object, page: list[TaskSearchResult]) -> None:
        if search is self._fetch_page:
            self.beginResetModel()
            self.rows, self._has_more = page, len(page) == PAGE_SIZE
            self._reindex_rows()
            self.endResetModel()
            self.loaded.emit()

    def _append_rows(self, search: object, page: list[TaskSearchResult]) -> None:
        if search is self._fetch_page:
            self._insert_rows(
                len(self.rows), [result for result in page if result.id not in self._row_indexes]
            )
            self._has_more = len(page) == PAGE_SIZE

    def _prepend_rows(self, search: object, page: list[TaskSearchResult]) -> None:
        new = [result for result in page if not self.rows or result.position > self.rows[0].position]
        if len(new) == PAGE_SIZE:  # more than a page may be new, which would leave a gap
            self._replace_rows(search, page)
        elif search is self._fetch_page:
            self._insert_rows(0, new)
            for result in page:  # a row may have been read just before an update that it missed
                self._update_row(result)

    def _insert_rows(self, index: int, results: list[TaskSearchResult]) -> None:
        if results:
            self.beginInsertRows(_ROOT_INDEX, index, index + len(results) - 1)
            self.rows[index:index] = results
            self._reindex_rows(index)
            self.endInsertRows()
            self.loaded.emit()

    def _reindex_rows(self, start: int = 0) -> None:
        if not start:
            self._row_indexes.clear()
        self._row_indexes.update((result.id, row) for row, result in enumerate(self.rows[start:], start))

    def _update_row(self, task: Task | TaskSearchResult) -> None:
        if (row := self._row_indexes.get(task.id)) is not None:
            previous = self.rows[row]
            if (previous.status, previous.usage) != (task.status, task.usage):
                self.rows[row] = replace(previous, status=task.status, usage=task.usage)
                self.dataChanged.emit(self.index(row, 0), self.index(row, len(COLUMNS) - 1))

    def _on_task_deleted(self, task_id: str) -> None:
        if (row := self._row_indexes.pop(task_id, None)) is not None:
            self.beginRemoveRows(_ROOT_INDEX, row, row)
            del self.rows[row]
            self._reindex_rows(row)
            self.endRemoveRows()
            self.loaded.emit()
            if not self.rows:
                self.load_new_tasks()


class HistoryWindow(QDialog):
    def __init__(self, client: RuntimeClient, open_task: Callable[[str], None]) -> None:
        super().__init__()
        self.setWindowTitle(tr("History"))
        resize_within_screen(self, 880, 560)
        self._client = client
        self.banner = Banner()
        self.search_model = TaskSearchModel(client, self)
        self.query = QLineEdit(clearButtonEnabled=True, maxLength=MAX_QUERY_CHARS)
        self.query.setAccessibleName(tr("Search"))
        self.query.setPlaceholderText(tr("Search instructions, results and file names"))
        self.status = QComboBox()
        self.status.setAccessibleName(tr("Status"))
        self.status.addItem(tr("Any status"), None)
        for status, label in STATUS_LABELS.items():
            self.status.addItem(label, status)
        self.table = self._create_table()
        self.hint = HintLabel("")
        QVBoxLayout(self.table.viewport()).addWidget(self.hint)
        self.details_button = create_button(tr("Details"), lambda: open_task(self._get_selected_ids()[0]))
        self.run_again_button = create_button(
            tr("Run again"), lambda: client.run_again(self._get_selected_ids()[0])
        )
        self.delete_button = create_button(tr("Delete…"), self._confirm_deletion)
        self._debounce_timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._run_search)
        self._refresh_timer = QTimer(self, singleShot=True, interval=REFRESH_INTERVAL_MS)
        self._refresh_timer.timeout.connect(self.search_model.load_new_tasks)

        top, bottom = QHBoxLayout(), QHBoxLayout()
        top.addWidget(self.query, 1)
        top.addWidget(self.status)
        for control in (self.details_button, self.run_again_button, self.delete_button):
            bottom.addWidget(control)
        bottom.addStretch(1)
        bottom.addWidget(create_button(tr("Close"), self.close))
        column = QVBoxLayout(self)
        column.addWidget(self.banner)
        column.addLayout(top)
        column.addWidget(self.table, 1)
        column.addLayout(bottom)

        self.query.textChanged.connect(lambda: self._debounce_timer.start())
        self.status.currentIndexChanged.connect(self._run_search)
        self.table.activated.connect(lambda index: open_task(self.search_model.rows[index.row()].id))
        self.table.selectionModel().selectionChanged.connect(self._refresh_view)
        self.search_model.loaded.connect(self._refresh_view)
        client.task_changed.connect(self._on_task_changed)
        QShortcut(
            QKeySequence.StandardKey.Delete, self.table, self.delete_button.click, context=_WIDGET_SHORTCUT
        )
        QShortcut(QKeySequence.StandardKey.Find, self, self.query.setFocus)
        self._refresh_view()
        self.hint.hide()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous():
            self._run_search()

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self._refresh_timer.stop()

    def _create_table(self) -> QTableView:
        table = QTableView(showGrid=False, wordWrap=False)
        table.setAccessibleName(tr("Tasks"))
        table.setModel(self.search_model)
        table.setAlternatingRowColors(True)
        table.setTabKeyNavigation(False)
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.verticalHeader().hide()
        header, text_width = table.horizontalHeader(), self.fontMetrics().horizontalAdvance
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeading | Qt.AlignmentFlag.AlignVCenter)
        header.setHighlightSections(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        samples = (
            CHANNEL_TEXTS.values(),
            STATUS_LABELS.values(),
            [format_timestamp(1_798_580_000)],
            ["$0.0000"],
        )
        for column, texts in enumerate(samples, 1):
            header.resizeSection(column, max(map(text_width, [*texts, COLUMNS[column]])) + 24)
        return table

    def _run_search(self) -> None:
        self._debounce_timer.stop()
        self.search_model.search_tasks(self.query.text(), self.status.currentData())

    def _on_task_changed(self) -> None:
        if self.isVisible() and not self._refresh_timer.isActive():
            self._refresh_timer.start()

    def _get_selected_ids(self) -> list[str]:
        spans = self.table.selectionModel().selection().toList()
        return [
            result.id for span in spans for result in self.search_model.rows[span.top() : span.bottom() + 1]
        ]

    def _refresh_view(self) -> None:
        selected_ids = self._get_selected_ids()
        self.details_button.setEnabled(len(selected_ids) == 1)
        self.run_again_button.setEnabled(len(selected_ids) == 1)
        self.delete_button.setEnabled(bool(selected_ids))
        searching = self.query.text().strip() or self.status.currentData()
        empty_text = (
            tr("No task matches. Try fewer words.")
            if searching
            else tr("No tasks yet. Ask for one in the chat.")
        )
        self.hint.show_text("" if self.search_model.rows else empty_text)

    def _confirm_deletion(self) -> None:
        selected_ids = self._get_selected_ids()
        confirm_task_deletion(
            self, len(selected_ids), lambda: self._client.run_command(self, self._delete_tasks(selected_ids))
        )

    async def _delete_tasks(self, task_ids: list[str]) -> None:
        # Deleting an active task fails, so those are popped last. Deleting from the bottom up shifts no rows.
        task_ids.sort(key=lambda task_id: task_id not in self._client.active_tasks)
        try:
            while task_ids:
                await self._client.runtime.agent.delete_task(task_ids.pop())
        except DeskhandError as error:
            self.banner.show_message(str(error))
