"""Returns focus to the main window when a browser started from the chat takes it."""

from PySide6.QtCore import QObject, QPoint, Qt, QTimer
from PySide6.QtGui import QCursor, QGuiApplication
from PySide6.QtWidgets import QWidget

from app.protocol.task import Task
from app.ui.chat.chat_pane import CONVERSATION_PREFIX
from app.ui.runtime_client import RuntimeClient
from app.ui.widgets.windows import bring_to_front

MAX_RESTORE_COUNT = 4  # the browser takes focus at launch, and again for the task's tab
GRACE_PERIOD_MS = 1000  # counted from the first step, because the window manager may act late


class FocusRestorer(QObject):
    """A browser cannot be launched unfocused, so reactivate the window unless the user switched away."""

    def __init__(self, client: RuntimeClient, window: QWidget) -> None:
        super().__init__(window)
        self._window = window
        self._starting_task_ids: set[str] = set()
        self._restore_count = 0
        self._cursor_position = QPoint()
        self._grace_timer = QTimer(self, singleShot=True, interval=GRACE_PERIOD_MS)
        client.task_changed.connect(self._on_task_changed)

    def _on_task_changed(self, task: Task) -> None:
        # The browser keeps focus for routines, which the user watches, and for handover requests.
        from_chat = (task.conversation or "").startswith(CONVERSATION_PREFIX) and not task.routine
        if task.request and task.request.kind == "handover":
            self._stop_restoring()
        elif task.id in self._starting_task_ids and (task.step_count or task.ended):
            self._starting_task_ids.remove(task.id)
            self._grace_timer.start()
        elif (
            from_chat and task.channel == "browser_use" and task.activity == "Starting" and self._is_active()
        ):
            self._starting_task_ids.add(task.id)
            self._restore_count, self._cursor_position = 0, QCursor.pos()

    def _is_active(self) -> bool:
        return self._window.isActiveWindow()

    def handle_activation_change(self) -> None:
        if self._is_active() or not (self._starting_task_ids or self._grace_timer.isActive()):
            return
        if self._has_user_switched_away() or self._restore_count == MAX_RESTORE_COUNT:
            self._stop_restoring()
        else:
            self._restore_count += 1
            bring_to_front(self._window)

    def _has_user_switched_away(self) -> bool:
        window, pointer = self._window, QCursor.pos()
        switch_modifiers = Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.MetaModifier
        switch_modifiers |= Qt.KeyboardModifier.ControlModifier  # Command, on macOS
        return (
            not window.isVisible()
            or window.isMinimized()
            or QGuiApplication.focusWindow() is not None
            or bool(QGuiApplication.queryKeyboardModifiers() & switch_modifiers)
            or (pointer != self._cursor_position and not window.geometry().contains(pointer))
        )

    def _stop_restoring(self) -> None:
        self._starting_task_ids.clear()
        self._grace_timer.stop()
