"""The pane that selects a model and API key for an OpenAI-compatible service."""

from typing import Any

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QDesktopServices, QShowEvent
from PySide6.QtWidgets import QLineEdit

from app.config.settings import PROVIDER_URLS, ModelSettings
from app.models.endpoint import is_cloud
from app.models.recommendations import load_recommendations
from app.preferences.models import list_served_models
from app.store.secrets import get_url_origin
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.keyring_notice import KeyringNotice
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ChoiceBox, Form, create_password_edit
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage


class ServicePane(Form):
    changed = Signal()

    def __init__(self, client: RuntimeClient, current: ModelSettings) -> None:
        super().__init__()
        self._client = client
        self._preferences = client.runtime.preferences
        self._services = {service.provider: service for service in load_recommendations().services}
        labels = {provider: service.label for provider, service in self._services.items()}
        self.service = ChoiceBox({**labels, None: tr("Another OpenAI-compatible server")})
        self.url_edit = QLineEdit()
        self.key = create_password_edit()
        self.get_key = create_button(tr("Get a key…"), self._open_keys)
        self.model = ChoiceBox()
        self.model.setEditable(True)
        self.status_message = StatusMessage()
        self.keyring = KeyringNotice(client)
        self._key_status = StatusMessage()
        self.privacy_label = PlainTextLabel(muted=True)
        self.list_models = create_button(tr("List models"), self._load_models)
        self.add_row(tr("Service"), self.service, extra_widgets=[self.privacy_label])
        self.add_row(tr("Address"), self.url_edit)
        self.add_row(
            tr("Key"),
            self.key,
            trailing_widgets=[self.get_key],
            extra_widgets=[self.keyring, self._key_status],
        )
        self.add_row(
            tr("Model"), self.model, trailing_widgets=[self.list_models], extra_widgets=[self.status_message]
        )
        if current.provider != "ollama":
            self.service.select_value(
                None if current.provider == "openai" and current.url else current.provider
            )
        self._apply_preset()
        if current.provider != "ollama":
            self.url_edit.setText(current.url or "")
            self.model.setEditText(current.name or "")
        self.service.currentIndexChanged.connect(self._apply_preset)
        self.url_edit.textChanged.connect(self._on_url_changed)
        self.key.textChanged.connect(self.changed)
        self.model.editTextChanged.connect(self.changed)

    def get_values(self) -> dict[str, Any] | None:
        name = self.model.currentText().strip()
        return {**self._get_endpoint(), "name": name} if name and self._get_url() else None

    def needs_key(self) -> bool:
        service = self._services.get(self.service.get_value())
        return bool(service and service.keys and not self.key.text().strip() and not self._has_key)

    def showEvent(self, event: QShowEvent) -> None:
        self._on_url_changed()

    def _get_endpoint(self) -> dict[str, Any]:
        url = self.url_edit.text().strip()
        return {"provider": self.service.get_value() or "openai", **({"url": url} if url else {})}

    def _get_url(self) -> str:
        """Return the endpoint URL. It is empty, not OpenAI's, for a custom server with no URL yet."""
        return self.url_edit.text().strip() or PROVIDER_URLS.get(self.service.get_value(), "")

    def _apply_preset(self) -> None:
        service = self._services.get(self.service.get_value())
        self.key.clear()  # one service's key must never be sent to another
        self.url_edit.clear()
        self.url_edit.setPlaceholderText(self._get_url() or "https://example.com/v1")
        self.model.set_options({name: name for name in service.models} if service else {})
        self.get_key.setVisible(bool(service and service.keys))
        self._client.cancel_command(self.status_message)
        self.status_message.show_status()
        self._on_url_changed()

    def _on_url_changed(self) -> None:
        def on_key_checked(has_key: bool) -> None:
            self._has_key = has_key
            if has_key:
                self.key.setPlaceholderText(tr("A key is saved. Leave this empty to keep it."))
            self.changed.emit()

        site, service = get_url_origin(self._get_url()), self._services.get(self.service.get_value())
        self._has_key = False
        self.key.setPlaceholderText("" if service and service.keys else tr("If it needs one"))
        template = tr("Your messages, and the pages, windows and files that tasks read, go to {site}.")
        self.privacy_label.setText(template.format(site=site) if site and is_cloud(site) else "")
        self.privacy_label.setHidden(not self.privacy_label.text())
        self.list_models.setEnabled(bool(site))
        if self.isVisible():
            self._client.run_command(
                self._key_status, self._preferences.has_key(site), on_key_checked, supersede=True
            )
        self.changed.emit()

    def _open_keys(self) -> None:
        QDesktopServices.openUrl(QUrl(self._services[self.service.get_value()].keys))

    def _load_models(self) -> None:
        def show_models(names: list[str]) -> None:
            typed = self.model.currentText()
            self.model.set_options({name: name for name in sorted(names)})
            if typed:
                self.model.setEditText(typed)
            self.status_message.show_status(tr("It lists %n model(s).", "", len(names)))

        values, key = self._get_endpoint(), self.key.text().strip()
        models = list_served_models(self._preferences, values, key)
        self._client.run_command(
            self.status_message, models, show_models, supersede=True, progress_text=tr("Asking…")
        )
