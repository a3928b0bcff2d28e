"""Opens the secondary windows. Each is imported and created on first use."""

from collections.abc import Callable
from typing import cast

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from app.protocol.task import Task
from app.ui.routines.controller import RoutinesController
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.windows import bring_to_front
lazy from app.ui.data.backups_dialog import BackupsDialog
lazy from app.ui.data.knowledge_dialog import KnowledgeDialog
lazy from app.ui.data.memory_dialog import MemoryDialog
lazy from app.ui.diagnostics import build_diagnostics_report
lazy from app.ui.first_run.window import FirstRunWindow
lazy from app.ui.routines.window import RoutinesWindow
lazy from app.ui.settings.window import SettingsWindow
lazy from app.ui.tasks.history_window import HistoryWindow
lazy from app.ui.tasks.orchestrate_dialog import OrchestrateDialog
lazy from app.ui.tasks.task_window import TaskWindow
lazy from app.ui.usage.usage_window import UsageWindow


class WindowManager(QObject):
    """The windows have no parent, so each can stay open without the main window, or be behind it."""

    message_posted = Signal(str)

    def __init__(self, client: RuntimeClient, routines: RoutinesController) -> None:
        super().__init__(client)
        self._client = client
        self._routines = routines
        self.windows: dict[str, QWidget] = {}
        self.task_windows: dict[str, TaskWindow] = {}
        client.navigation.task_requested.connect(self.open_task)
        client.navigation.routines_requested.connect(self.open_routines)
        client.navigation.first_run_requested.connect(self.open_first_run)

    def open_routines(self, name: str | None) -> None:
        if self._client.is_started:
            self._open_window("routines", lambda _: RoutinesWindow(self._routines)).select_routine(name)

    def open_task(self, task_id: str) -> None:
        self._client.run_command(self, self._client.runtime.agent.get_task(task_id), self._show_task)

    def open_history(self) -> None:
        self._open_window("history", lambda client: HistoryWindow(client, self.open_task))

    def open_usage(self) -> None:
        self._open_window("usage", UsageWindow)

    def open_settings(self) -> None:
        self._open_window("settings", SettingsWindow)

    def open_first_run(self) -> None:
        if "first run" in self.windows and not self.windows["first run"].isVisible():
            self.windows.pop("first run").deleteLater()  # a new window starts at the first step
        self._open_window("first run", FirstRunWindow)

    def open_memory(self) -> None:
        self._open_window("memory", MemoryDialog)

    def open_knowledge(self) -> None:
        self._open_window("knowledge", KnowledgeDialog)

    def open_backups(self) -> None:
        self._open_window("backups", BackupsDialog)

    def open_handoff(self) -> None:
        self._open_window("handoff", OrchestrateDialog)

    def copy_diagnostics(self) -> None:
        def copy_report(text: str) -> None:
            QGuiApplication.clipboard().setText(text)
            self.message_posted.emit(
                tr("The diagnostics are on the clipboard. They hold no key, message or page text.")
            )

        self._client.run_command(
            self, build_diagnostics_report(self._client.runtime, QGuiApplication.platformName()), copy_report
        )

    def hide_all(self) -> None:
        for window in (*self.windows.values(), *self.task_windows.values()):
            window.hide()

    def _open_window[W: QWidget](self, name: str, create_window: Callable[[RuntimeClient], W]) -> W:
        if name not in self.windows:
            self.windows[name] = create_window(self._client)
        bring_to_front(self.windows[name])
        return cast(W, self.windows[name])

    def _show_task(self, task: Task) -> None:
        if task.id not in self.task_windows:
            self.task_windows[task.id] = TaskWindow(self._client, task)
            self.task_windows[task.id].finished.connect(lambda: self.task_windows.pop(task.id))
        bring_to_front(self.task_windows[task.id])
