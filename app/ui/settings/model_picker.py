"""Widgets that select and test a model, for the first-run window and Settings."""

from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QRadioButton, QWidget

from app.config.settings import ModelSettings, Tier
from app.preferences.models import ModelTestResult, probe_model, save_model
from app.protocol.automation import PracticeResult
from app.protocol.errors import InvalidInputError
from app.ui.formatting import format_duration
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.settings.ollama_pane import OllamaPane
from app.ui.settings.service_pane import ServicePane
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ChoiceBox, Form, FormDialog, create_row_widget, format_number, parse_number
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage


class ModelPicker(Form):
    changed = Signal()

    def __init__(self, client: RuntimeClient, current: ModelSettings) -> None:
        super().__init__()
        self._client = client
        self._preferences = client.runtime.preferences
        self._current = current
        self._tested_values: object = None
        self.use_ollama = QRadioButton(tr("On this computer, with Ollama"))
        self.use_service = QRadioButton(tr("At a service, or another server"))
        self.ollama = OllamaPane(client, current if current.provider == "ollama" else ModelSettings())
        self.service = ServicePane(client, current)
        self.test_button = create_button(tr("Test"), lambda: self._test_model(switch_on=False))
        about = PlainTextLabel(tr("Tries this model, and changes no setting."), muted=True)
        self.test_button.setAccessibleDescription(about.text())
        self.test_result = StatusMessage()
        self.practice_button = create_button(
            tr("Switch on Agent and Browser, and try a real task"), lambda: self._test_model(switch_on=True)
        )
        self.add_widgets(create_row_widget(self.use_ollama, self.use_service), self.ollama, self.service)
        self.add_widgets(create_row_widget(self.test_button, about, grow=about), self.test_result)
        self.add_widgets(create_row_widget(self.practice_button))
        (self.use_ollama if current.provider == "ollama" else self.use_service).setChecked(True)
        for signal in (self.use_ollama.toggled, self.ollama.changed, self.service.changed):
            signal.connect(self._on_changed)
        self._on_changed()

    def get_values(self) -> dict[str, Any] | None:
        """Return the model's config.toml values, or None if required input is missing."""
        if self.use_ollama.isChecked():
            return self.ollama.get_values()
        return None if self.service.needs_key() else self.service.get_values()

    def get_api_key(self) -> str:
        return "" if self.use_ollama.isChecked() else self.service.key.text().strip()

    def is_current(self) -> bool:
        values, current = self.get_values() or {}, self._current
        names = (current.name, f"{current.name}:latest")
        return values.get("provider", "ollama") == current.provider and values.get("name") in names

    def cancel_test(self) -> None:
        self._client.cancel_command(self.test_result)

    def _on_changed(self) -> None:
        self.ollama.setVisible(self.use_ollama.isChecked())
        self.service.setVisible(not self.use_ollama.isChecked())
        self.test_button.setEnabled(self.get_values() is not None)
        if (self.get_values(), self.get_api_key()) != self._tested_values:
            self.cancel_test()
            self.test_result.show_status()
            self.practice_button.hide()
        self.changed.emit()

    def _test_model(self, *, switch_on: bool) -> None:
        def show_result(result: ModelTestResult) -> None:
            format_values = {"name": result.info.name, "time": format_duration(result.elapsed_seconds * 1000)}
            self.practice_button.setVisible(result.calls_tools and not result.practice)
            if result.practice:
                self._show_practice_result(result.info.name, result.practice)
            elif result.calls_tools:
                self.test_result.show_status(
                    tr("It works. {name} called a tool in {time}.").format(**format_values)
                )
            else:
                template = tr("{name} answered in {time}, but did not call the tool. It may fail at tasks.")
                self.test_result.show_warning(template.format(**format_values))

        self._tested_values = values, key = self.get_values() or {}, self.get_api_key()
        progress_text = tr("Testing… A model that has to be loaded first can take a minute.")
        self.practice_button.hide()
        run_practice_task = partial(self._client.runtime.demo.run_practice_task, switch_on=switch_on)
        probe = probe_model(self._preferences, values, key, run_practice_task)
        self._client.run_command(
            self.test_result, probe, show_result, supersede=True, progress_text=progress_text
        )

    def _show_practice_result(self, name: str, result: PracticeResult) -> None:
        step_time = format_duration(result.model_ms / max(result.request_count, 1))
        values = {"name": name, "count": result.request_count, "time": step_time}
        if result.is_correct:
            template = tr(
                "It works. {name} did a task on the practice site. Model requests: {count}, {time} each."
            )
            self.test_result.show_status(template.format(**values))
        else:
            template = tr("{name} did not get the task on the practice site right. A step takes {time}.")
            self.test_result.show_warning(f"{template.format(**values)} {result.error_message}".strip())


class ModelEditor(FormDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, tier: Tier, heading: str) -> None:
        super().__init__(client, parent, heading, 620)
        file = client.runtime.settings.file
        self._tier = tier
        self._current = file.tiers.get(tier, file.model)
        self._shows_current_details: bool | None = None
        self.picker = ModelPicker(client, self._current)
        self.both_tiers_box = QCheckBox(tr("Use it for both tiers"))
        self.context = QLineEdit(placeholderText=tr("Automatic"))
        self.vision = ChoiceBox({None: tr("Automatic"), True: tr("Yes"), False: tr("No")})
        self.price_in = QLineEdit(placeholderText=tr("The list price"))
        self.price_out = QLineEdit(placeholderText=tr("The list price"))
        self.form.add_widgets(self.picker, self.both_tiers_box)
        self.form.add_section(tr("Details"))
        self.form.add_row(tr("Context, in tokens"), self.context)
        self.form.add_row(tr("Sees images"), self.vision)
        self.form.add_row(tr("Price of input"), self.price_in)
        self.form.add_row(tr("Price of output"), self.price_out, tr("In US dollars for a million tokens."))
        self.picker.changed.connect(self._update_details)
        self.finished.connect(self.picker.ollama.download_progress.cancel_download)
        self.finished.connect(self.picker.cancel_test)
        self._update_details()

    def _update_details(self) -> None:
        """Reset the detail fields when the selected model changes, because they are model-specific."""
        self.ok_button.setEnabled(self.picker.get_values() is not None)
        if (is_current := self.picker.is_current()) != self._shows_current_details:
            self._shows_current_details = is_current
            shown = self._current if is_current else ModelSettings()
            self.context.setText(format_number(shown.context))
            self.vision.select_value(shown.vision)
            self.price_in.setText(format_number(shown.price.input if shown.price else None))
            self.price_out.setText(format_number(shown.price.output if shown.price else None))

    def create_command(self) -> Command[object]:
        price = {"input": parse_number(self.price_in.text()), "output": parse_number(self.price_out.text())}
        if (missing := list(price.values()).count(None)) == 1:
            raise InvalidInputError(tr("Give both prices, or neither."))
        details = {
            "context": parse_number(self.context.text()),
            "vision": self.vision.get_value(),
            "price": None if missing else price,
        }
        values = (self.picker.get_values() or {}) | {k: v for k, v in details.items() if v is not None}
        tier, key = None if self.both_tiers_box.isChecked() else self._tier, self.picker.get_api_key()
        return save_model(self.preferences, tier, values, key)
