"""The tray icon's menu, state and notifications."""

import itertools
import textwrap
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from app.protocol.limits import format_single_line
from app.protocol.task import Task
from app.ui.formatting import STATUS_LABELS, isolate_bidi
from app.ui.main_window import MainWindow
from app.ui.runtime_client import RuntimeClient
from app.ui.switches import list_switches
from app.ui.theme import load_icon
from app.ui.translation import tr

MAX_MENU_TASKS = 8
REFRESH_MS = 30  # coalesces a burst of changes, such as Stop all on a long queue
_TOOLTIPS = {
    "off": tr("Deskhand: off"),
    "idle": tr("Deskhand: ready"),
    "working": tr("Deskhand: working"),
    "needs-you": tr("Deskhand: needs you"),
}
_FINAL_STATUS_TITLES = {"completed": tr("Task done"), "failed": tr("Task failed")}


class Tray(QObject):
    def __init__(
        self,
        client: RuntimeClient,
        tray_icon: QSystemTrayIcon,
        window: MainWindow,
        toggle_quick_input: Callable[[], None],
        quit_app: Callable[[], None],
    ) -> None:
        super().__init__(tray_icon)
        self._client = client
        self._window = window
        self._toggle_quick_input = toggle_quick_input
        self._quit_app = quit_app
        self._menu_state: object = None
        self._notified_request_ids: dict[str, str] = {}  # request ID, or "", by active task ID
        self.icon = tray_icon
        self.icon_state = ""
        self.menu = QMenu()
        self.routines = QMenu(tr("Routines"), self.menu)
        self._refresh_timer = QTimer(self, singleShot=True)
        self._refresh_timer.timeout.connect(self._refresh_view)
        tray_icon.setContextMenu(self.menu)
        tray_icon.activated.connect(self._on_clicked)
        tray_icon.messageClicked.connect(window.bring_to_front)
        client.state_changed.connect(self._refresh_view)
        client.ready.connect(self._refresh_view)
        client.task_changed.connect(self._on_task_changed)
        window.failed_while_hidden.connect(partial(self.show_notification, "Deskhand"))
        window.routines.notification_requested.connect(self.show_notification)
        window.routines.menu_changed.connect(self._rebuild_routines_menu)
        self._rebuild_routines_menu()
        self._refresh_view()

    def show_notification(self, title: str, text: str) -> None:
        # Some notification servers parse markup, and others would display an HTML escape literally.
        self.icon.showMessage(
            title, format_single_line(text[:2000], 200).replace("<", "‹"), load_icon("idle")
        )

    def _on_clicked(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self._window.bring_to_front()

    def _on_task_changed(self, task: Task) -> None:
        self._client.start_layout_timer(self._refresh_timer, REFRESH_MS)
        notified_request_id = self._notified_request_ids.pop(task.id, None)
        if not task.ended:
            self._notified_request_ids[task.id] = task.request.id if task.request else ""
            if task.request and task.request.id != notified_request_id:
                self.show_notification(tr("Deskhand needs you"), task.request.text)
        elif notified_request_id is None and task.handed_to and task.error:
            # An update after the task ended: stopping the remote agent failed.
            self.show_notification(task.handed_to, task.error)
        elif task.status in _FINAL_STATUS_TITLES and not task.quiet:
            # For a handoff run, notify only of failed entries and of the last entry.
            has_remaining_entries = task.run and any(
                other.run == task.run for other in self._client.active_tasks.values()
            )
            if task.error or not has_remaining_entries:
                self.show_notification(_FINAL_STATUS_TITLES[task.status], task.result or task.error or "")

    def _refresh_view(self) -> None:
        active = self._client.active_tasks.values()
        icon_state = "idle" if self._client.state.analyzer_enabled else "off"
        if active:
            icon_state = "needs-you" if any(task.request for task in active) else "working"
        if icon_state != self.icon_state:
            self.icon_state = icon_state
            self.icon.setIcon(load_icon(icon_state))
            self.icon.setToolTip(_TOOLTIPS[icon_state])
        # Some desktops never emit aboutToShow, so the menu is rebuilt when its content changes.
        tasks = list(itertools.islice(active, MAX_MENU_TASKS))
        menu_state = (
            self._client.is_started,
            self._client.state.revision,
            [(task.id, task.status) for task in tasks],
        )
        if menu_state != self._menu_state:
            self._menu_state = menu_state
            self._rebuild_menu(tasks)

    def _rebuild_routines_menu(self) -> None:
        self.routines.clear()
        self._window.routines.fill_menu(self.routines)

    def _rebuild_menu(self, tasks: list[Task]) -> None:
        started, window_manager = self._client.is_started, self._window.window_manager
        self.menu.clear()
        for switch in list_switches(self._client.state):
            action = self.menu.addAction(switch.label)
            action.setCheckable(True)
            action.setChecked(switch.is_on)
            action.setEnabled(started)
            action.triggered.connect(partial(self._client.set_switch, switch.channel, not switch.is_on))
            for line in textwrap.wrap(switch.unavailable_reason if switch.is_on else "", 50):
                self._add_menu_item(f"    {line}", None)
        self.menu.addSeparator()
        for task in tasks:
            instruction = isolate_bidi(format_single_line(task.instruction[:200], 45))
            self._add_menu_item(
                f"{STATUS_LABELS[task.status]}: {instruction}", partial(window_manager.open_task, task.id)
            )
        if not tasks:
            self._add_menu_item(tr("No task is running"), None)
        self._add_menu_item(tr("Stop all"), self._client.stop_all if started else None)
        self.menu.addSeparator()
        self._add_menu_item(tr("Ask…"), self._toggle_quick_input if started else None)
        self._add_menu_item(tr("Open Deskhand"), self._window.bring_to_front)
        self.menu.addMenu(self.routines)
        self._add_menu_item(tr("History"), window_manager.open_history if started else None)
        self._add_menu_item(tr("Settings"), window_manager.open_settings if started else None)
        self.menu.addSeparator()
        self._add_menu_item(tr("Quit"), self._quit_app)

    def _add_menu_item(self, text: str, action: Callable[[], None] | None) -> None:
        menu_action = self.menu.addAction(text.replace("&", "&&"))
        menu_action.setEnabled(action is not None)
        if action:
            menu_action.triggered.connect(lambda: action())
