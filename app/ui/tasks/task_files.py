"""The list of files that a task saved."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.file_rows import FileRows
from app.ui.translation import tr
from app.ui.widgets import images
from app.ui.widgets.buttons import create_button

# A page controls what a task downloads, and opening a program or script would execute it.
OPENABLE_SUFFIXES = {*images.IMAGE_SUFFIXES, ".pdf", ".txt", ".md", ".csv", ".tsv", ".json"}
OPENABLE_SUFFIXES |= {".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp"}


class TaskFiles(FileRows):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(tr("Files"))
        self._client = client
        self._shown_files: set[str] = set()

    def show_task(self, task: Task) -> None:
        for file in task.files:
            if file not in self._shown_files:
                self._shown_files.add(file)
                self._add_file(Path(file))

    def _add_file(self, file: Path) -> None:
        open_buttons = (
            [create_button(tr("Open"), partial(self._open_path, file))]
            if file.suffix.lower() in OPENABLE_SUFFIXES
            else []
        )
        directory_button = create_button(tr("Show folder"), partial(self._open_path, file.parent))
        self.add_row(len(self.rows.items), file.name, str(file), *open_buttons, directory_button)

    def _open_path(self, path: Path) -> None:
        if not path.exists():
            self._client.failed.emit(tr("{path} has been moved or deleted.").format(path=path))
        elif not QDesktopServices.openUrl(QUrl.fromLocalFile(path)):
            self._client.failed.emit(tr("No program on this computer opens {path}.").format(path=path))
