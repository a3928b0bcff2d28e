"""Controls that each display one key of config.toml and save it on change."""

import math
from collections.abc import Mapping
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from app.config.settings import DEFAULT_TIERS, ConfigFile
from app.config.toml_editor import Key
from app.protocol.errors import DeskhandError, InvalidInputError
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ChoiceBox, MultilineEdit, format_number, parse_number
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage


def _get_config_value(file: ConfigFile, key: Key) -> Any:
    section, name = key
    values: dict[Any, Any] = (
        DEFAULT_TIERS | file.roles if section == "roles" else dict(getattr(file, section))
    )
    return values[name]


def _set_width_in_characters(control: QWidget, characters: int) -> None:
    control.setFixedWidth(control.fontMetrics().horizontalAdvance("0") * characters)


class Field:
    control: QWidget
    row: QWidget

    def __init__(self, client: RuntimeClient, name: str) -> None:
        self.key = tuple(name.split("."))
        self.dependent_keys: tuple[Key, ...] = ()  # keys that are removed together with this one
        self.trailing_widgets: list[QWidget] = []
        self.status_message = StatusMessage()
        self.override_label = PlainTextLabel(muted=True)
        self._client = client
        self._default = _get_config_value(ConfigFile(), self.key)
        self._pending_save_count = 0

    def refresh_value(self) -> None:
        settings = self._client.runtime.settings
        variable = settings.get_overriding_variable(self.key)
        self.override_label.show_text(format_override_notice(variable) if variable else "")
        if not self._pending_save_count and not self._is_edited():
            self._show_value(_get_config_value(settings.file, self.key))

    def commit_edit(self) -> None:
        """Save a pending edit, such as text in a control that still has focus."""
        if self._is_edited():
            self._save_value()

    def _is_edited(self) -> bool:
        return False

    def _show_value(self, value: Any) -> None:
        raise NotImplementedError

    def _read_value(self) -> Any:
        raise NotImplementedError

    def _on_saved(self, value: Any) -> None:
        """Called after `value` has been saved."""

    def _save_value(self) -> None:
        def on_saved(_: None) -> None:
            self._pending_save_count -= 1
            self._on_saved(value)
            self.refresh_value()

        def on_error(error: DeskhandError) -> None:
            self._pending_save_count -= 1
            reason = str(error).removeprefix(f"{'.'.join(self.key)}: ")
            self.status_message.show_warning(tr("Not saved: {why}").format(why=reason))
            self.refresh_value()

        self._pending_save_count += 1
        try:
            value = self._read_value()
        except InvalidInputError as error:
            on_error(error)
            return
        changes = {self.key: value, **dict.fromkeys(self.dependent_keys if value is None else ())}
        self._client.run_command(
            self.status_message, self._client.runtime.preferences.update_config(changes), on_saved, on_error
        )


def format_override_notice(variable: str) -> str:
    return tr("The environment variable {name} is set, and wins over this.").format(name=variable)


class CheckField(Field):
    control: QCheckBox

    def __init__(self, client: RuntimeClient, name: str, text: str) -> None:
        super().__init__(client, name)
        self.control = QCheckBox(text)
        self.control.clicked.connect(lambda: self._save_value())

    def _show_value(self, value: bool) -> None:
        self.control.setChecked(value)

    def _read_value(self) -> bool:
        return self.control.isChecked()


class ChoiceField(Field):
    control: ChoiceBox

    def __init__(self, client: RuntimeClient, name: str, options: Mapping[Any, str]) -> None:
        super().__init__(client, name)
        self.control = ChoiceBox(options)
        _set_width_in_characters(self.control, 36)
        self.control.activated.connect(lambda: self._save_value())

    def _show_value(self, value: object) -> None:
        self.control.select_value(value)

    def _read_value(self) -> Any:
        return self.control.get_value()


class TextField(Field):
    """A text setting. Clearing it restores the default, or saves `empty` if that is not None."""

    control: QLineEdit

    def __init__(self, client: RuntimeClient, name: str, hint: str = "", *, empty: str | None = None) -> None:
        super().__init__(client, name)
        self._empty = empty
        self.control = QLineEdit(placeholderText=hint or self._format_value(self._default))
        self.control.editingFinished.connect(self.commit_edit)

    def set_and_save(self, text: str) -> None:
        self.control.setText(text)
        self._save_value()

    def _is_edited(self) -> bool:
        return self.control.isModified()

    def _format_value(self, value: Any) -> str:
        return "" if value is None else str(value)

    def _show_value(self, value: object) -> None:
        if self.control.text() != (text := self._format_value(value)):
            self.control.setText(text)
            self.control.setCursorPosition(0)

    def _read_value(self) -> Any:
        # Windows' "Copy as path" adds quotes.
        return self.control.text().strip().strip('"') or self._empty

    def _on_saved(self, value: Any) -> None:
        try:
            self.control.setModified(self._read_value() != value)
        except InvalidInputError:
            self.control.setModified(True)


class NumberField(TextField):
    def __init__(self, client: RuntimeClient, name: str, hint: str = "") -> None:
        super().__init__(client, name, hint)
        _set_width_in_characters(self.control, 16)

    def _format_value(self, value: float | None) -> str:
        return format_number(value)

    def _read_value(self) -> float | None:
        return parse_number(self.control.text())


class LinesField(Field):
    control: MultilineEdit

    def __init__(self, client: RuntimeClient, name: str) -> None:
        super().__init__(client, name)
        self.control = MultilineEdit("", 3)
        self.control.focus_lost.connect(self.commit_edit)

    def _is_edited(self) -> bool:
        return self.control.document().isModified()

    def _show_value(self, value: list[str]) -> None:
        if self.control.get_lines() != value:
            self.control.setPlainText("\n".join(value))

    def _read_value(self) -> list[str] | None:
        return self.control.get_lines() or None

    def _on_saved(self, value: Any) -> None:
        self.control.document().setModified(self._read_value() != value)


class DaysField(Field):
    """A retention period. Shortening it deletes data, so that requires confirmation."""

    control: ChoiceBox

    def __init__(self, client: RuntimeClient, name: str) -> None:
        super().__init__(client, name)
        self.control = ChoiceBox()
        _set_width_in_characters(self.control, 24)
        self.control.activated.connect(self._on_selected)
        self.confirm_button = create_button(tr("Delete older ones"), self._confirm_change)
        self.confirm_button.hide()
        self.trailing_widgets = [self.confirm_button]
        self._saved_days: int | None = None

    def commit_edit(self) -> None:
        self.confirm_button.hide()
        self.status_message.show_status()

    def _is_edited(self) -> bool:
        return not self.confirm_button.isHidden()

    def _show_value(self, value: int | None) -> None:
        self._saved_days = value
        day_counts = sorted({7, 30, 90, 365, value or 7})
        options: dict[int | None, str] = {days: tr("For %n day(s)", "", days) for days in day_counts}
        self.control.set_options(options if self._default else {**options, None: tr("For ever")})
        self.control.select_value(value)

    def _read_value(self) -> Any:
        return self.control.get_value()

    def _on_selected(self) -> None:
        if (self._read_value() or math.inf) < (self._saved_days or math.inf):
            self.confirm_button.show()
            self.status_message.show_warning(
                tr("What is older will be deleted for good. Nothing changes until you confirm.")
            )
        else:
            self._confirm_change()

    def _confirm_change(self) -> None:
        self.confirm_button.hide()
        self._save_value()
