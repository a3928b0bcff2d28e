"""The button that creates or opens a task's routine."""

from PySide6.QtWidgets import QPushButton

from app.protocol.automation import is_keepable
from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr


class RoutineButton(QPushButton):
    """Offers to save a completed task as a routine, or to review a routine that a model repaired."""

    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self._task: Task | None = None
        self.setAutoDefault(False)
        self.clicked.connect(self._on_clicked)
        self.hide()

    def show_task(self, task: Task) -> None:
        self._task = task
        self.setText(tr("See mended routine…") if task.mended else tr("Keep as routine…"))
        self.setHidden(not (task.mended or is_keepable(task)))

    def _on_clicked(self) -> None:
        if self._task and self._task.mended:
            self._client.navigation.routines_requested.emit(self._task.routine)
        elif self._task:
            self._client.navigation.keep_routine_requested.emit(self._task, self.window())
