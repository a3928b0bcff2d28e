"""The pane that selects or downloads an Ollama model."""

from typing import Any

from PySide6.QtCore import Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QShowEvent
from PySide6.QtWidgets import QHeaderView, QLineEdit, QTreeWidget, QTreeWidgetItem

from app.config.settings import ModelSettings
from app.models.recommendations import get_total_memory, load_recommendations
from app.preferences.models import download_model, list_ollama_models
from app.protocol.errors import DeskhandError
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.download_progress import DownloadProgress, format_size
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ChoiceBox, Form, create_row_widget
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage
lazy from app.models.ollama_library import InstalledModel

OLLAMA_DOWNLOAD_URL = "https://ollama.com/download"
RETRY_INTERVAL_MS = 3000
MAX_VISIBLE_ROWS = 5


class OllamaPane(Form):
    changed = Signal()
    downloaded = Signal()

    def __init__(self, client: RuntimeClient, current: ModelSettings) -> None:
        super().__init__()
        self._client = client
        self._preferences = client.runtime.preferences
        self._preferred_name = current.name
        self._models: list[InstalledModel] = []
        self._url = current.url
        default_url = client.runtime.settings.resolve_model_url(ModelSettings()).url
        self.url_edit = QLineEdit(current.url or "", placeholderText=str(default_url))
        self.url_edit.editingFinished.connect(self._on_url_edited)
        self.status_message = StatusMessage()
        self.install = create_row_widget(
            create_button(tr("Get Ollama…"), lambda: QDesktopServices.openUrl(QUrl(OLLAMA_DOWNLOAD_URL)))
        )
        self.list = QTreeWidget()
        self.list.setRootIsDecorated(False)
        self.list.setAllColumnsShowFocus(True)
        self.list.setAccessibleName(tr("Ollama's models"))
        self.list.setHeaderLabels([tr("Model"), tr("Calls tools"), tr("Sees images"), tr("Size")])
        header = self.list.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.list.itemSelectionChanged.connect(self._on_selection_changed)
        self.model_note = PlainTextLabel(muted=True)
        self.download_choice = ChoiceBox()
        self.custom_name_edit = QLineEdit(placeholderText=tr("Its name in Ollama's library"))
        self.custom_name_edit.setAccessibleName(tr("Name of the model to download"))
        self.download_button = create_button(tr("Download"), self._start_download)
        self.download_progress = DownloadProgress(client)
        self.download_progress.changed.connect(self._update_enabled_state)

        self.add_row(
            tr("Ollama's address"),
            self.url_edit,
            trailing_widgets=[create_button(tr("Look again"), self.load_models)],
        )
        self.add_widgets(self.status_message, self.install, self.list, self.model_note)
        self._download_row = self.add_row(
            tr("Get a model"),
            self.download_choice,
            self._populate_recommendations(),
            trailing_widgets=[self.download_button],
            extra_widgets=[self.custom_name_edit],
        )
        self.add_widgets(self.download_progress)
        for widget in (self.install, self.list, self.model_note, self.custom_name_edit):
            widget.hide()
        self._download_row.setEnabled(False)
        self.download_choice.currentIndexChanged.connect(self._update_enabled_state)
        self.custom_name_edit.textChanged.connect(self._update_enabled_state)
        # Retry while Ollama is unreachable, so that the list appears once the user has installed it.
        self._retry_timer = QTimer(self, singleShot=True, interval=RETRY_INTERVAL_MS)
        self._retry_timer.timeout.connect(lambda: self.load_models() if self.isVisible() else None)

    def get_values(self) -> dict[str, Any] | None:
        chosen = self._get_selected_model()
        return {"name": chosen.name, **({"url": self._url} if self._url else {})} if chosen else None

    def showEvent(self, event: QShowEvent) -> None:
        if not self.status_message.get_text() and not self._models:
            self.status_message.show_status(tr("Looking for Ollama…"))
        self.load_models()

    def load_models(self, *, after_download: bool = False) -> None:
        def on_models(models: list[InstalledModel]) -> None:
            self._show_models(models, is_running=True)
            if after_download:
                self.downloaded.emit()

        def on_error(error: DeskhandError) -> None:
            self._show_models([], is_running=False)
            self.status_message.show_warning(str(error))
            self._retry_timer.start()

        self._client.run_command(
            self.status_message,
            list_ollama_models(self._preferences, self._url),
            on_models,
            on_error,
            supersede=True,
        )

    def _on_url_edited(self) -> None:
        if (url := self.url_edit.text().strip() or None) != self._url:
            self._url = url
            self._show_models([], is_running=False)
            self.load_models()

    def _populate_recommendations(self) -> str:
        """Fill `download_choice` with the recommended models, and return the note displayed below it."""
        memory = get_total_memory()
        best = load_recommendations().select_local_model(memory)
        options: dict[str | None, str] = {}
        for model in load_recommendations().local:
            template = tr("{name} ({size})")
            if model == best:
                template = tr("{name} ({size}), recommended")
            elif not model.fits_in_memory(memory):
                template = tr("{name} ({size}), needs {memory} GB of memory")
            size = format_size(model.download_gb * 1e9)
            options[model.name] = template.format(name=model.name, size=size, memory=model.memory_gb)
        self.download_choice.set_options({**options, None: tr("Another model…")})
        self.download_choice.select_value((best or load_recommendations().local[0]).name)
        template = (
            tr("This computer has {memory} GB of memory. Each of these calls tools and sees images.")
            if best
            else tr("This computer has {memory} GB of memory, too little for a useful model. Use a service.")
        )
        return template.format(memory=round(memory / 2**30))

    def _show_models(self, models: list[InstalledModel], *, is_running: bool) -> None:
        self.install.setVisible(not is_running)
        self._download_row.setEnabled(is_running)
        usable = [model for model in models if model.can_chat]
        if is_running and not usable:
            self.status_message.show_status(
                tr("Ollama is running, but has no model to chat with yet. Download one.")
            )
        if models != self._models:
            preferred_name, self._models = self._preferred_name, models
            self.list.clear()
            for model in models:
                ability_labels = [
                    tr("Yes") if ability in model.capabilities else tr("No")
                    for ability in ("tools", "vision")
                ]
                name = model.name if model.can_chat else tr("{name} (cannot chat)").format(name=model.name)
                size = tr("In the cloud") if model.is_remote else format_size(model.size)
                QTreeWidgetItem(self.list, [name, *ability_labels, size]).setDisabled(not model.can_chat)
            self._preferred_name = preferred_name
            rows = sum(map(self.list.sizeHintForRow, range(min(len(models), MAX_VISIBLE_ROWS))))
            self.list.setFixedHeight(rows + self.list.header().sizeHint().height() + 8)
        self.list.setVisible(bool(models))
        # A model hosted in Ollama's cloud is never selected automatically.
        named = [
            model
            for model in usable
            if model.name in (self._preferred_name, f"{self._preferred_name}:latest")
        ]
        for model in [*named, *(model for model in usable if not model.is_remote)][:1]:
            item = self.list.topLevelItem(models.index(model))
            assert item
            self.list.setCurrentItem(item)
        self._on_selection_changed()
        self._update_enabled_state()

    def _get_selected_model(self) -> InstalledModel | None:
        names = [item.data(0, Qt.ItemDataRole.DisplayRole) for item in self.list.selectedItems()]
        return next((model for model in self._models if model.can_chat and model.name in names), None)

    def _on_selection_changed(self) -> None:
        remark = ""
        if model := self._get_selected_model():
            self._preferred_name = model.name
            if model.is_remote:
                remark = tr("This model runs at ollama.com. Your messages and what tasks see go there.")
            elif "tools" not in model.capabilities:
                remark = tr("This model was not made to call tools, so it will fail at more tasks.")
        self.model_note.show_text(remark)
        self.changed.emit()

    def _get_download_name(self) -> str:
        return str(self.download_choice.get_value() or self.custom_name_edit.text().strip())

    def _update_enabled_state(self) -> None:
        self.custom_name_edit.setVisible(self.download_choice.get_value() is None)
        self.download_button.setEnabled(bool(self._get_download_name()) and not self.download_progress.name)

    def _start_download(self) -> None:
        def on_downloaded() -> None:
            self._preferred_name = name
            self.load_models(after_download=True)

        name, url = self._get_download_name(), self._url
        self.download_progress.start_download(
            name, lambda report: download_model(self._preferences, url, name, report), on_downloaded
        )
