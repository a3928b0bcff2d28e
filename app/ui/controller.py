"""Creates the main window, HUD, quick input window and tray icon, and connects their signals."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSystemTrayIcon

from app.system.imports import import_in_thread
from app.system.paths import AppPaths
from app.ui.chat.quick_input import QuickInputWindow
from app.ui.hotkey.registration import GlobalHotkey
from app.ui.main_window import MainWindow
from app.ui.runtime_client import RuntimeClient
from app.ui.tasks.hud import Hud
from app.ui.tray import Tray
lazy from app.ui.widgets.markdown import render_html


class UiController:
    def __init__(self, tray_icon: QSystemTrayIcon, quit_app: Callable[[], None], paths: AppPaths) -> None:
        self.client = client = RuntimeClient()
        self.window = MainWindow(client, paths, quit_app)
        self.hud = Hud(client, self.window.open_task)
        self.quick_input = QuickInputWindow(client, lambda: self.window.chat.conversation)
        self.tray = Tray(client, tray_icon, self.window, self.quick_input.toggle_visibility, quit_app)
        self._hotkey = GlobalHotkey(client)
        self._hotkey.pressed.connect(self.quick_input.toggle_visibility)
        self.quick_input.replied_while_hidden.connect(self.tray.show_notification)
        for signal in (client.chat_changed, client.task_changed):
            signal.connect(self._preload_markdown, Qt.ConnectionType.SingleShotConnection)

    def _preload_markdown(self) -> None:
        """Import the Markdown parser on a worker thread, before the Qt thread has to render a reply."""
        self.client.run_command(self.client, import_in_thread(lambda: render_html))

    async def shut_down(self) -> None:
        self._hotkey.unregister_hotkey()
        self.window.window_manager.hide_all()
        for widget in (self.window, self.hud, self.quick_input, self.tray.icon):
            widget.hide()
        await self.client.disconnect_runtime()
