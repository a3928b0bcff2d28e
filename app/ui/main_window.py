"""The main window: the switch bar, the sidebar, the chat pane and the task list."""

import contextlib
from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QCloseEvent, QHideEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QHBoxLayout, QSplitter, QSystemTrayIcon, QVBoxLayout, QWidget

from app.system.paths import AppPaths
from app.ui.chat.chat_pane import ChatPane
from app.ui.chat.empty_state import EmptyState
from app.ui.focus_restorer import FocusRestorer
from app.ui.routines.controller import RoutinesController
from app.ui.runtime_client import RuntimeClient
from app.ui.sidebar import Sidebar
from app.ui.switches import SwitchBar
from app.ui.tasks.task_list import TaskList
from app.ui.theme import ACCENT
from app.ui.translation import tr
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Banner
from app.ui.widgets.windows import bring_to_front, resize_within_screen
from app.ui.window_manager import WindowManager

GEOMETRY_FILENAME = "window.geometry"


class MainWindow(QWidget):
    failed_while_hidden = Signal(str)  # an error that no visible window can display

    def __init__(self, client: RuntimeClient, paths: AppPaths, quit_app: Callable[[], None]) -> None:
        super().__init__()
        self.setWindowTitle("Deskhand")
        resize_within_screen(self, 1080, 680)
        self._geometry_path = paths.data_directory / GEOMETRY_FILENAME
        with contextlib.suppress(OSError):
            # Qt clamps it to the current screens.
            self.restoreGeometry(self._geometry_path.read_bytes())
        self._client = client
        self._quit_app = quit_app
        self._focus_restorer = FocusRestorer(client, self)
        self.routines = RoutinesController(client, self)
        self.window_manager = WindowManager(client, self.routines)
        self.open_task, self.task_windows = self.window_manager.open_task, self.window_manager.task_windows
        self.switches = SwitchBar(client)
        self.banner = Banner()
        self.empty_state = EmptyState(client, self.routines.run_demo)
        self.chat = ChatPane(client, self.open_task, self.empty_state)
        self.sidebar = Sidebar(client, self.chat, self.window_manager, self.routines, quit_app)
        self.tasks = TaskList(client, self.open_task)
        self.overflow_label = PlainTextLabel(muted=True)
        self._build_layout()

        QShortcut(QKeySequence("Ctrl+Q"), self).activated.connect(quit_app)
        QShortcut(QKeySequence("Ctrl+."), self).activated.connect(self.switches.stop_all.click)
        QShortcut(QKeySequence.StandardKey.Close, self).activated.connect(self.close)
        self._update_enabled_state(False)
        client.ready.connect(self._on_ready)
        client.failed.connect(self._show_error)
        self.window_manager.message_posted.connect(lambda text: self.banner.show_message(text, ACCENT))
        self.tasks.overflow_changed.connect(self._show_overflow_count)
        self.chat.composer.setFocus()

    def bring_to_front(self) -> None:
        bring_to_front(self)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange:
            self._focus_restorer.handle_activation_change()
        super().changeEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        with contextlib.suppress(OSError):
            self._geometry_path.write_bytes(self.saveGeometry().data())

    def closeEvent(self, event: QCloseEvent) -> None:
        # Without a system tray, the user could neither reopen a hidden window nor stop a task.
        if not QSystemTrayIcon.isSystemTrayAvailable():
            self._quit_app()

    def _build_layout(self) -> None:
        heading = QHBoxLayout()
        heading.addWidget(PlainTextLabel(tr("Tasks"), bold=True), 1)
        heading.addWidget(self.overflow_label)
        heading.addStrut(self.sidebar.new_conversation.sizeHint().height())
        self.overflow_label.setWordWrap(False)
        right = QWidget()
        column = QVBoxLayout(right)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(heading)
        column.addWidget(self.tasks)
        split = QSplitter(childrenCollapsible=False, handleWidth=16)
        for index, (pane, minimum_width) in enumerate([(self.sidebar, 150), (self.chat, 280), (right, 350)]):
            pane.setMinimumWidth(minimum_width)
            split.addWidget(pane)
            split.setStretchFactor(index, int(pane is self.chat))
        split.setSizes([180, 480, 360])
        column = QVBoxLayout(self)
        column.setContentsMargins(16, 12, 16, 16)
        column.setSpacing(12)
        column.addWidget(self.switches)
        column.addWidget(self.banner)
        column.addWidget(split, 1)

    def _update_enabled_state(self, is_ready: bool) -> None:
        for widget in (self.switches, self.sidebar, self.empty_state.demo_button):
            widget.setEnabled(is_ready)

    def _on_ready(self) -> None:
        self._update_enabled_state(True)
        self._client.run_command(self, self.chat.restore_last_conversation())
        self.sidebar.conversations.load_conversations()

    def _show_overflow_count(self, count: int) -> None:
        self.overflow_label.setText(tr("%n more under way", "", count) if count else "")

    def _show_error(self, text: str) -> None:
        active_window = QApplication.activeWindow() or self
        banner = active_window.findChild(Banner, "", Qt.FindChildOption.FindDirectChildrenOnly) or self.banner
        banner.show_message(text)
        if not banner.isVisible() or banner.window().isMinimized():
            self.failed_while_hidden.emit(text)
