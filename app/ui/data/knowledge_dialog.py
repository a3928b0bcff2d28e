"""The dialog that manages the knowledge directories and displays indexing progress."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QPlainTextEdit, QProgressBar, QWidget

from app.mcp.knowledge.service import KnowledgeStatus
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import select_directory
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.list_dialog import ListDialog

DESCRIPTION = tr(
    "Swarm tasks can look things up in these folders: notes, web pages, PDF, Word and source code."
)
HINT = tr("No folder is indexed yet. Add one.")
POLL_MS = 200
STAGE_LABELS = {
    "scanning": tr("Looking for changes"),
    "reading": tr("Reading files"),
    "embedding": tr("Embedding passages"),
}


class KnowledgeDialog(ListDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget | None = None) -> None:
        super().__init__(client, parent, tr("Knowledge"), DESCRIPTION, HINT)
        self._knowledge = client.runtime.knowledge
        self.status_label = PlainTextLabel(muted=True)
        self.progress_bar = QProgressBar()
        self.progress_bar.setAccessibleName(tr("Indexing"))
        self.skipped = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.skipped.setAccessibleName(tr("Skipped files"))
        self.skipped.setMaximumHeight(self.fontMetrics().lineSpacing() * 6)
        for index, widget in enumerate((self.status_label, self.progress_bar, self.skipped), 2):
            self.column.insertWidget(index, widget)
            widget.hide()
        self.remove_button = create_button(tr("Remove"), self._remove_selected)
        self.remove_button.setEnabled(False)
        for action_button in (
            create_button(tr("Add a folder…"), self._choose_directory),
            self.remove_button,
            create_button(tr("Index now"), self._start_indexing),
        ):
            self.buttons.addWidget(action_button)
        self.list.itemSelectionChanged.connect(
            lambda: self.remove_button.setEnabled(bool(self.get_selected_keys()))
        )
        self._poll_timer = QTimer(self, singleShot=True, interval=POLL_MS)
        self._poll_timer.timeout.connect(self._load_status)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._start_indexing()

    def add_directory(self, directory: str) -> None:
        self.message_label.hide()
        self._client.run_command(
            self, self._knowledge.add_directory(directory), self._load_status, self.show_error
        )

    def _choose_directory(self) -> None:
        select_directory(self, tr("Add a folder"), lambda directory: self.add_directory(str(directory)))

    def _remove_selected(self) -> None:
        self.message_label.hide()
        for directory in self.get_selected_keys():
            self._client.run_command(
                self,
                self._client.runtime.preferences.remove_knowledge_directory(directory),
                self._load_status,
                self.show_error,
            )

    def _start_indexing(self) -> None:
        self.message_label.hide()
        self._client.run_command(self, self._knowledge.refresh_index(), self._load_status, self.show_error)

    def _load_status(self, _: object = None) -> None:
        self._client.run_command(self, self._knowledge.get_status(), self._show_status, self.show_error)

    def _show_status(self, status: KnowledgeStatus) -> None:
        self.show_rows(
            [
                (directory.path, directory.path + "\n" + tr("%n document(s)", "", directory.documents))
                for directory in status.folders
            ]
        )
        progress, skipped = status.progress, "\n".join(status.skipped.values())
        idle_text = (
            tr("Up to date. %n file(s) skipped.", "", len(status.skipped)) if skipped else tr("Up to date.")
        )
        self.status_label.show_text(
            STAGE_LABELS.get(progress.stage, status.error or idle_text) if status.folders else ""
        )
        self.progress_bar.setRange(0, progress.total)
        self.progress_bar.setValue(progress.done)
        self.progress_bar.setVisible(progress.stage != "idle" and bool(status.folders))
        if skipped != self.skipped.toPlainText():
            self.skipped.setPlainText(skipped)
        self.skipped.setVisible(bool(skipped))
        if progress.stage != "idle" and self.isVisible():
            self._poll_timer.start()
