"""The page for the directories that tasks may access, and for the knowledge directories."""

from functools import partial
from pathlib import Path

from app.mcp.knowledge.service import KnowledgeStatus
from app.ui.data.knowledge_dialog import KnowledgeDialog
from app.ui.data.memory_dialog import MemoryDialog
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.fields import DaysField, LinesField, TextField
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import select_directory
from app.ui.widgets.form import create_row_widget
from app.ui.widgets.status_message import StatusMessage
from app.ui.widgets.windows import bring_to_front


class DirectoriesPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, tr("Swarm tasks may read and write in these folders, and nowhere else."))
        self.granted = CardList(tr("Granted folders"), tr("No folder is granted. Add one."))
        self.add_button = create_button(tr("Add a folder…"), self._choose_directory)
        self.status_message = StatusMessage()
        self.add_widgets(self.granted, create_row_widget(self.add_button), self.status_message)
        self.add_field(
            tr("Keep backups"),
            DaysField(client, "files.backup_days"),
            tr("A file that a task has overwritten can be restored for this long."),
        )
        self.knowledge, self.memory = KnowledgeDialog(client, self), MemoryDialog(client, self)
        self.knowledge.finished.connect(self.refresh_page)
        self.indexed = StatusMessage()
        self.add_section(tr("Knowledge"), tr("Folders that swarm tasks can search, but not change."))
        self.knowledge_button = create_button(
            tr("Knowledge folders…"), partial(bring_to_front, self.knowledge)
        )
        self.add_widgets(
            self.indexed,
            create_row_widget(
                self.knowledge_button, create_button(tr("Memory…"), partial(bring_to_front, self.memory))
            ),
        )
        self.add_field(
            tr("Leave out"),
            LinesField(client, "knowledge.exclude"),
            tr("One pattern a line, such as *.log or drafts/."),
        )
        self.add_field(
            tr("Embedding model"),
            TextField(client, "knowledge.embedding_model", tr("None")),
            tr("An Ollama model, to search by meaning as well as by words."),
        )
        self.add_field(
            tr("Its address"), TextField(client, "knowledge.embedding_url", tr("The Local tier's Ollama"))
        )

    def load_content(self) -> None:
        self.granted.show_items(
            [
                CardData(
                    directory,
                    directory.name or str(directory),
                    str(directory),
                    [CardAction(tr("Remove"), partial(self._remove_directory, directory))],
                )
                for directory in self.settings.file.files.folders
            ]
        )
        self.client.run_command(
            self.indexed, self.client.runtime.knowledge.get_status(), self._show_index, supersede=True
        )

    def _show_index(self, status: KnowledgeStatus) -> None:
        counts = {
            "documents": tr("%n document(s)", "", status.documents),
            "folders": tr("%n folder(s)", "", len(status.folders)),
        }
        self.indexed.show_status(
            tr("{documents} in {folders}.").format(**counts) if status.folders else tr("None yet.")
        )

    def _choose_directory(self) -> None:
        select_directory(self, tr("Grant a folder"), self._add_directory)

    def _add_directory(self, directory: Path) -> None:
        self.client.run_command(self.status_message, self.preferences.add_directory("files", directory))

    def _remove_directory(self, directory: Path, card: Card) -> None:
        self.client.run_command(card.status_message, self.preferences.remove_directory("files", directory))
