"""The table model for a batch: each row's status, parameter values and result."""

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt

from app.protocol.automation import Batch, RowState
from app.protocol.limits import format_single_line
from app.ui.formatting import ROW_STATUS_LABELS
from app.ui.translation import tr

Index = QModelIndex | QPersistentModelIndex
_ROOT_INDEX = QModelIndex()


class RowsModel(QAbstractTableModel):
    _rows: tuple[RowState, ...] = ()
    _names: tuple[str, ...] = ()
    _output_names: tuple[str, ...] = ()
    _current_row_number: int | None = None

    def show_batch(self, batch: Batch | None) -> None:
        rows, names = (batch.rows, tuple(batch.columns)) if batch else ((), ())
        output_names = batch.outputs if batch else ()
        self._current_row_number = batch.row if batch else None
        # A reset would lose the scroll position.
        if rows and (len(rows), names, output_names) == (len(self._rows), self._names, self._output_names):
            self._rows = rows
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, self.columnCount() - 1))
            self.headerDataChanged.emit(Qt.Orientation.Vertical, 0, len(rows) - 1)
        else:
            self.beginResetModel()
            self._rows, self._names, self._output_names = rows, names, output_names
            self.endResetModel()

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self._rows)

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(self._names) + len(self._output_names) + 2 if self._rows else 0

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        row = self._rows[index.row()]
        status = tr("Working") if row.number == self._current_row_number else ROW_STATUS_LABELS[row.status]
        outputs = (row.outputs.get(name, "") for name in self._output_names)
        cells = (status, *(row.values.get(name, "") for name in self._names), *outputs, row.outcome)
        return format_single_line(cells[index.column()][:500])

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole or not self._rows:
            return None
        if orientation == Qt.Orientation.Vertical:
            return str(self._rows[section].number)
        return (tr("Status"), *self._names, *self._output_names, tr("Result"))[section]
