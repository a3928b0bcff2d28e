"""The list of files that a task overwrote, each with a Restore button."""

import time
from functools import partial
from pathlib import Path

from app.mcp.files.backups import Backup
from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.file_rows import FileRows
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel


class BackupList(FileRows):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(tr("Overwritten files"))
        self._client = client
        self._files = client.runtime.files
        self._last_task_state: tuple[int, bool] | None = None
        self._shown_ids: set[int] = set()
        self.status_label = PlainTextLabel(muted=True)
        self.column.addWidget(self.status_label)
        self.status_label.hide()

    def show_task(self, task: Task) -> None:
        previous_state, self._last_task_state = self._last_task_state, (task.step_count, task.ended)
        if task.channel == "swarm" and previous_state != self._last_task_state:
            self._load_backups(task.id)

    def _load_backups(self, task_id: str) -> None:
        self._client.run_command(self, self._files.list_backups(task_id), self._show_backups)

    def _show_backups(self, backups: list[Backup]) -> None:
        for backup in reversed(backups):
            if backup.id not in self._shown_ids:
                self._shown_ids.add(backup.id)
                restore = create_button(tr("Restore"), partial(self._restore_backup, backup))
                self.add_row(0, _describe_backup(backup), backup.path, restore)

    def _restore_backup(self, backup: Backup) -> None:
        def on_restored(_: object) -> None:
            self.status_label.show_text(tr("Restored {path}.").format(path=backup.path))
            self._load_backups(backup.task)

        self._client.run_command(
            self,
            self._files.restore_backup(backup.id),
            on_restored,
            lambda error: self.status_label.show_text(str(error)),
        )


def _describe_backup(backup: Backup) -> str:
    template = (
        tr("{name}, as it was before the restore at {time}")
        if backup.by_restore
        else tr("{name}, as it was before {time}")
    )
    when = time.strftime("%H:%M:%S", time.localtime(backup.saved_at))
    return template.format(name=Path(backup.path).name, time=when)
