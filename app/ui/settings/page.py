"""The base class of the Settings pages."""

from collections.abc import Iterable

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from app.ui.runtime_client import RuntimeClient
from app.ui.settings.fields import Field
from app.ui.widgets.form import Form, FormDialog
from app.ui.widgets.labels import PlainTextLabel


class Page(Form):
    """Reloads its content when it is shown and when the settings change."""

    def __init__(self, client: RuntimeClient, description: str = "") -> None:
        super().__init__()
        self.client = client
        self.preferences = client.runtime.preferences
        self.settings = client.runtime.settings
        self.fields: dict[str, Field] = {}
        self.editor: FormDialog | None = None
        if description:
            self.add_widgets(PlainTextLabel(description, muted=True))
        client.settings_changed.connect(self.refresh_page)

    def add_field(
        self, label: str, field: Field, note: str = "", *, trailing_widgets: Iterable[QWidget] = ()
    ) -> None:
        self.fields[".".join(field.key)] = field
        field.row = self.add_row(
            label,
            field.control,
            note,
            trailing_widgets=[*field.trailing_widgets, *trailing_widgets],
            extra_widgets=[field.override_label, field.status_message],
        )

    def open_editor(self, editor: FormDialog) -> None:
        self.editor = editor
        editor.accepted.connect(self.refresh_page)
        editor.open()

    def refresh_page(self) -> None:
        if self.isVisible():
            for field in self.fields.values():
                field.refresh_value()
            self.load_content()

    def load_content(self) -> None:
        """Load the content that is not a `Field`."""

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh_page()

    def hideEvent(self, event: QHideEvent) -> None:
        for field in self.fields.values():
            field.commit_edit()
