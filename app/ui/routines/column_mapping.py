"""The form that maps each routine parameter to a table column or to a constant."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox, QLineEdit

from app.protocol.automation import BatchRequest, TableInfo
from app.routines.schema import Routine
from app.ui.translation import tr
from app.ui.widgets.form import ScrollingForm, add_form_row

UNMAPPED, FIXED, FIRST_HEADING = range(3)


class ColumnMappingForm(ScrollingForm):
    def __init__(
        self, routine: Routine, table_info: TableInfo, request: BatchRequest, on_changed: Callable[[], None]
    ) -> None:
        super().__init__(len(routine.parameters))
        self._headings = table_info.headings
        self.sources: dict[str, QComboBox] = {}
        self.fixed: dict[str, QLineEdit] = {}
        for name, parameter in routine.parameters.items():
            source = self.sources[name] = QComboBox()
            source.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            source.setMinimumContentsLength(20)
            source.addItems([tr("Choose…"), tr("The same for every row:")])
            source.addItems([tr("Column “{name}”").format(name=heading) for heading in table_info.headings])
            fixed = self.fixed[name] = QLineEdit(request.params.get(name, parameter.default or ""))
            fixed.setAccessibleName(tr("{name} for every row").format(name=name))
            add_form_row(self.form, name, source, fixed)
            heading = request.columns.get(name)
            heading = heading if heading in table_info.headings else table_info.matched.get(name)
            index = FIRST_HEADING + table_info.headings.index(heading) if heading else UNMAPPED
            source.setCurrentIndex(FIXED if name in request.params else index)
            fixed.setVisible(name in request.params)
            source.currentIndexChanged.connect(lambda index, fixed=fixed: fixed.setVisible(index == FIXED))
            source.currentIndexChanged.connect(lambda _: on_changed())
            fixed.textEdited.connect(lambda _: on_changed())

    @property
    def unmapped_parameters(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.currentIndex() == UNMAPPED]

    def get_mapping(self) -> dict[str, dict[str, str]]:
        """Return the `columns` and `params` fields of a BatchRequest."""
        indexes = {name: source.currentIndex() for name, source in self.sources.items()}
        return {
            "columns": {
                n: self._headings[p - FIRST_HEADING] for n, p in indexes.items() if p >= FIRST_HEADING
            },
            "params": {name: self.fixed[name].text() for name, index in indexes.items() if index == FIXED},
        }
