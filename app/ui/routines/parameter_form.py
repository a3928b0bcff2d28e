"""The form in which the user enters a routine's parameter values."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import (
    QLineEdit,
)

from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ScrollingForm, add_form_row
lazy from app.routines.schema import Parameter


class ParameterForm(ScrollingForm):
    """A field for each parameter. Unchanged defaults are omitted, so later edits to them take effect."""

    def __init__(
        self, parameters: Mapping[str, Parameter], on_rename: Callable[[str], None] | None = None
    ) -> None:
        super().__init__(len(parameters))
        self._parameters = parameters
        self.fields: dict[str, QLineEdit] = {}
        for name, parameter in parameters.items():
            # The default maxLength truncates silently.
            field = self.fields[name] = QLineEdit(maxLength=2**30)
            field.setText(parameter.default or "")
            field.setCursorPosition(0)
            if parameter.optional:
                field.setPlaceholderText(tr("Optional: its steps are skipped if it is empty"))
            trailing_widgets = []
            if on_rename:
                trailing_widgets.append(create_button(tr("Rename…"), lambda name=name: on_rename(name)))  # type: ignore[misc]
                trailing_widgets[0].setAccessibleName(tr("Rename {name}").format(name=name))
            add_form_row(self.form, name, field, *trailing_widgets)

    def get_changed_values(self) -> dict[str, str]:
        return {
            name: field.text()
            for name, field in self.fields.items()
            if field.text() != (self._parameters[name].default or "")
        }
