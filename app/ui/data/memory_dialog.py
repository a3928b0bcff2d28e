"""The dialog that lists and deletes the notes stored by tasks."""

from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QWidget

from app.mcp.memory.repository import Note
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.list_dialog import ListDialog

DESCRIPTION = tr("Swarm tasks leave these notes, and later tasks are given the ones that bear on them.")
HINT = tr("Nothing is remembered yet. Switch Swarm on, and give it a task.")


class MemoryDialog(ListDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget | None = None) -> None:
        super().__init__(client, parent, tr("Memory"), DESCRIPTION, HINT)
        self._memory = client.runtime.memory
        self.select_all = create_button(tr("Select all"), self.list.selectAll)
        self.delete_button = create_button(tr("Delete"), self._delete_selected)
        self.buttons.addWidget(self.select_all)
        self.buttons.addWidget(self.delete_button)
        self.delete_button.setEnabled(False)
        self.list.itemSelectionChanged.connect(
            lambda: self.delete_button.setEnabled(bool(self.get_selected_keys()))
        )
        QShortcut(QKeySequence.StandardKey.Delete, self).activated.connect(self.delete_button.click)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._load_notes()

    def _load_notes(self) -> None:
        self._client.run_command(self, self._memory.list_notes(), self._show_notes, self.show_error)

    def _show_notes(self, notes: list[Note]) -> None:
        self.show_rows(
            [
                (note.id, f"{' · '.join((note.day, note.kind.title(), *note.sources))}\n{note.text}")
                for note in notes
            ]
        )
        self.select_all.setEnabled(bool(notes))

    def _delete_selected(self) -> None:
        self.message_label.hide()
        self._client.run_command(
            self,
            self._memory.delete_notes(self.get_selected_keys()),
            lambda _: self._load_notes(),
            self.show_error,
        )
