"""The UI's list of routines, their tray menu and their notifications."""

import asyncio
from functools import partial

from PySide6.QtCore import QFileSystemWatcher, QObject, Signal
from PySide6.QtWidgets import QMenu, QWidget

from app.protocol import events
from app.protocol.automation import SCHEDULE_RUN_PREFIX, Batch, suggest_routine_name
from app.protocol.errors import DeskhandError
from app.protocol.task import Task
from app.ui.routines.batch_summary import format_batch_summary
from app.ui.runtime_client import THROTTLE_MS, RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.form import SubmitDialog
lazy from app.routines.repository import StoredRoutine

MAX_MENU_ROUTINES = 20


class RoutinesController(QObject):
    changed = Signal()  # a routine, one of its batches or one of its schedules changed
    menu_changed = Signal()
    notification_requested = Signal(str, str)

    def __init__(self, client: RuntimeClient, main_window: QWidget) -> None:
        super().__init__(client)
        self.client = client
        self.stored_routines: list[StoredRoutine] = []
        self._main_window = main_window
        self._stale = asyncio.Event()
        self._directory_watcher = QFileSystemWatcher(self)
        self._directory_watcher.directoryChanged.connect(self.request_reload)
        client.automation_changed.connect(self._handle_event)
        client.navigation.keep_routine_requested.connect(self.open_create_dialog)
        client.ready.connect(lambda: client.run_command(self, self._run_reload_loop()))

    def request_reload(self) -> None:
        self._stale.set()

    def open_window(self, name: str | None = None) -> None:
        self.client.navigation.routines_requested.emit(name)

    def fill_menu(self, menu: QMenu) -> None:
        for name, has_parameters in self._list_menu_entries():
            action = menu.addAction(name.replace("&", "&&") + "…" * has_parameters)
            action.triggered.connect(partial(self._start_routine, name, has_parameters))
        if not menu.isEmpty():
            menu.addSeparator()
        action = menu.addAction(tr("Open Routines"))
        action.setEnabled(self.client.is_started)
        action.triggered.connect(lambda: self.open_window())

    def open_create_dialog(self, task: Task, parent: QWidget) -> None:
        description = tr(
            "A routine does this task again with no model. Values from your request can be changed."
        )
        if (task.run or "").startswith(SCHEDULE_RUN_PREFIX):
            description += " " + tr("Its schedule will use the routine from now on.")
        form = SubmitDialog(self.client, parent, tr("Keep as routine"), description, tr("Keep"))
        name = form.add_line_edit(tr("Name"), suggest_routine_name(task.instruction))
        form.open_with_command(
            lambda: self.client.runtime.automation.keep_task(task.id, name.text()),
            lambda stored_routine: self.open_window(stored_routine.name),
        )

    def run_demo(self, parent: QWidget | None = None) -> None:
        if not self.client.is_started:
            return
        demo, state = self.client.runtime.demo, self.client.state
        if state.analyzer_enabled and state.is_channel_enabled("browser_use"):
            self.client.run_command(self, demo.run_demo())
            return
        description = tr(
            "This replays a recorded routine in a real browser, on a practice site on this computer. "
            "No model is used, and you can cancel it at any time.\n\n"
            "It needs the Agent and Browser switches, which stay on until you switch them off."
        )
        form = SubmitDialog(
            self.client, parent or self._main_window, tr("Try it"), description, tr("Switch on and run")
        )
        form.open_with_command(lambda: demo.run_demo(switch_on=True))

    def _list_menu_entries(self) -> list[tuple[str, bool]]:
        listed = [
            (stored_routine.name, bool(stored_routine.routine.parameters))
            for stored_routine in self.stored_routines
            if stored_routine.routine
        ]
        return listed[:MAX_MENU_ROUTINES]

    def _start_routine(self, name: str, has_parameters: bool) -> None:
        def notify_error(error: DeskhandError) -> None:  # no window may be open to display it
            self.notification_requested.emit(tr("{name} did not start").format(name=name), str(error))

        if has_parameters:
            self.open_window(name)
        else:
            self.client.run_command(
                self, self.client.runtime.routines.run_routine(name), on_error=notify_error
            )

    async def _run_reload_loop(self) -> None:
        """Reload sequentially, so that an older listing never replaces a newer one."""
        routines = self.client.runtime.routines
        self.request_reload()
        self.menu_changed.emit()
        while await self._stale.wait():
            self._stale.clear()
            before, self.stored_routines = self._list_menu_entries(), await routines.list_routines()
            if self.stored_routines and not self._directory_watcher.directories():
                self._directory_watcher.addPath(str(routines.directory))
            self.changed.emit()
            if self._list_menu_entries() != before:
                self.menu_changed.emit()
            await asyncio.sleep(THROTTLE_MS / 1000)  # coalesces the changes from fast rows

    def _handle_event(self, event: events.Event) -> None:
        self.request_reload()
        match event:
            case events.BatchResult():
                self._notify_batch_result(event.batch)
            case events.ScheduleBlocked():
                self._notify_schedule_blocked(event.routine, event.problem)
            case events.ScheduleCountdown():
                self._notify_countdown(event.routine)

    def _notify_batch_result(self, batch: Batch) -> None:
        self.notification_requested.emit(
            batch.routine, ". ".join(filter(None, [format_batch_summary(batch), batch.problem]))
        )

    def _notify_countdown(self, routine: str) -> None:
        warning = tr("It will take the mouse and keyboard in a few seconds, unless you pause or cancel it.")
        self.notification_requested.emit(tr("{name} is about to start").format(name=routine), warning)

    def _notify_schedule_blocked(self, routine: str, error_message: str) -> None:
        self.notification_requested.emit(
            tr("{name} is due, but cannot start").format(name=routine), error_message
        )
