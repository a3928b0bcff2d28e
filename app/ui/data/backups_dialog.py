"""The dialog that lists and restores the files overwritten by any task."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QListWidget

from app.mcp.files.backups import Backup
from app.ui.formatting import format_timestamp
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.list_dialog import ListDialog

DESCRIPTION = tr(
    "Before a task overwrites a file, a copy is kept. Restoring one keeps a copy of what it replaces."
)
HINT = tr("No task has overwritten a file lately.")


class BackupsDialog(ListDialog):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, None, tr("Backups"), DESCRIPTION, HINT)
        self.list.setSelectionMode(QListWidget.SelectionMode.SingleSelection)
        self.restore_button = create_button(tr("Restore"), self._restore_selected)
        self.restore_button.setEnabled(False)
        self.buttons.addWidget(self.restore_button)
        self.list.itemSelectionChanged.connect(
            lambda: self.restore_button.setEnabled(bool(self.get_selected_keys()))
        )

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.message_label.hide()
        self._load_backups()

    def _load_backups(self) -> None:
        self._client.run_command(
            self, self._client.runtime.files.list_backups(None), self._show_backups, self.show_error
        )

    def _show_backups(self, backups: list[Backup]) -> None:
        template = tr("{path}\nAs it was before {when}")
        self.show_rows(
            [
                (backup.id, template.format(path=backup.path, when=format_timestamp(backup.saved_at)))
                for backup in backups
            ]
        )

    def _restore_selected(self) -> None:
        self._client.run_command(
            self,
            self._client.runtime.files.restore_backup(self.get_selected_keys()[0]),
            self._on_restored,
            self.show_error,
        )

    def _on_restored(self, backup: Backup) -> None:
        self.message_label.show_text(tr("Restored {path}.").format(path=backup.path))
        self._load_backups()
