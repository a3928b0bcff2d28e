"""Drives the real main window and tray icon against an in-process runtime."""

import asyncio
import contextlib
import time

import qasync
import shiboken6
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox, QSystemTrayIcon

from app.ui.controller import UiController
from tests.support.timeouts import format_timeout_message


class AlwaysCurrentEventLoop(qasync.QEventLoop):
    """Stays the running loop between runs, when qasync and pytest-qt deliver events that start tasks."""

    def __enter__(self):
        asyncio._set_running_loop(self)
        return self

    def run_until_complete(self, future):
        try:
            return super().run_until_complete(future)
        finally:
            asyncio._set_running_loop(self)

    def __exit__(self, *error):
        asyncio._set_running_loop(None)
        super().__exit__(*error)
        QApplication.processEvents()  # events that other threads posted before the loop closed
        # The loop still has timers, and Qt crashes later if they are garbage-collected on another thread.
        shiboken6.delete(self._timer)


class UiDriver:
    def __init__(self, loop, paths):
        self._loop = loop
        self.notifications = []
        icon = QSystemTrayIcon()
        icon.showMessage = lambda title, text, icon: self.notifications.append((title, text))
        self.controller = controller = UiController(icon, lambda: None, paths)
        self.client, self.window, self.tray, self.hud = (
            controller.client,
            controller.window,
            controller.tray,
            controller.hud,
        )
        self.window_manager = self.window.window_manager
        self.window.show()

    def wait_until(self, condition, timeout=30):
        """Run the Qt loop until `condition` returns a truthy value, and return that value."""

        async def poll_condition():
            start_time = time.monotonic()
            while not (value := condition()):
                elapsed = time.monotonic() - start_time
                assert elapsed < timeout, format_timeout_message(condition, timeout, value)
                # Polling uses more CPU than the window does, so the interval grows with the elapsed time.
                await asyncio.sleep(max(0.002, elapsed / 100))
            return value

        return self._loop.run_until_complete(poll_condition())

    def perform_action(self, action):
        """Call `action` before Qt can replace its widget, then let the coroutines that it created start."""
        action()
        self.wait_until(lambda: True)

    def send_message(self, text):
        self.window.chat.composer.editor.setPlainText(text)
        self.press_key(self.window.chat.composer.editor, Qt.Key.Key_Return)

    def press_key(self, widget, key):
        self.perform_action(lambda: QTest.keyClick(widget, key))

    def click_button(self, button):
        self.perform_action(lambda: QTest.mouseClick(button, Qt.MouseButton.LeftButton))

    def click_message_box_button(self, text):
        """Click the button labeled `text` in the open message box."""
        [box] = [
            box for box in QApplication.topLevelWidgets() if isinstance(box, QMessageBox) and box.isVisible()
        ]
        self.click_button(next(button for button in box.buttons() if button.text().replace("&", "") == text))

    def get_menu_actions(self):
        return {action.text().strip(): action for action in self.tray.menu.actions()}

    def wait_for_card(self, task_id, status):
        return self.wait_until(
            lambda: (card := self.window.tasks.cards.get(task_id)) and card.task.status == status and card
        )

    def list_bubbles(self):
        """Return (role, text) for each bubble except a streaming reply, whose bubble will be replaced."""
        chat = self.window.chat
        return [
            (b.role, b.body.toPlainText()) for b in chat.messages.items if b is not chat._streaming_bubble
        ]


@contextlib.contextmanager
def open_ui(runtime):
    with AlwaysCurrentEventLoop(QApplication.instance()) as loop:
        ui = UiDriver(loop, runtime.paths)
        loop.run_until_complete(ui.client.connect_runtime(runtime))
        ui.wait_until(ui.window.chat.composer.send_button.isEnabled)
        try:
            yield ui
        finally:
            loop.run_until_complete(ui.controller.shut_down())
            # Delete explicitly, because the garbage collector could destroy them on a server thread.
            windows = (
                *ui.window_manager.windows.values(),
                *ui.window_manager.task_windows.values(),
                ui.hud,
                ui.controller.quick_input,
            )
            for widget in (*windows, ui.tray.icon, ui.tray.menu, ui.window, ui.client):
                shiboken6.delete(widget)
