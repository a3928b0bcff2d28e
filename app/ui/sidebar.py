"""The main window's sidebar: the conversation list, and buttons that open the other windows."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolButton, QVBoxLayout, QWidget

from app.ui.chat.chat_pane import ChatPane
from app.ui.chat.conversation_list import ConversationList
from app.ui.routines.controller import RoutinesController
from app.ui.runtime_client import RuntimeClient
from app.ui.theme import SPACING, load_icon
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.window_manager import WindowManager

_NATIVE = QKeySequence.SequenceFormat.NativeText


class Sidebar(QWidget):
    def __init__(
        self,
        client: RuntimeClient,
        chat: ChatPane,
        window_manager: WindowManager,
        routines: RoutinesController,
        quit_app: Callable[[], None],
    ) -> None:
        super().__init__()
        self.new_conversation = create_button(tr("New conversation"), chat.start_new_conversation)
        self.new_conversation.setShortcut(QKeySequence.StandardKey.New)
        self.conversations = ConversationList(client, chat)
        self.more_menu = QMenu(self)
        self.more_menu.addAction(tr("Memory"), window_manager.open_memory)
        self.more_menu.addAction(tr("Knowledge"), window_manager.open_knowledge)
        self.more_menu.addAction(tr("Backups"), window_manager.open_backups)
        self.more_menu.addAction(tr("Run a handoff file…"), window_manager.open_handoff)
        self.more_menu.addSeparator()
        self.more_menu.addAction(tr("Copy diagnostics"), window_manager.copy_diagnostics)
        self.more_menu.addAction(tr("Quit"), quit_app)
        self.navigation_buttons: dict[str, QToolButton] = {}
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(0)
        self._column.addWidget(self.new_conversation)
        self._column.addSpacing(SPACING)
        self._column.addWidget(self.conversations, 1)
        self._column.addSpacing(SPACING)
        self._add_navigation_button("routines", tr("Routines"), "Ctrl+R", routines.open_window)
        self._add_navigation_button("history", tr("History"), "Ctrl+F", window_manager.open_history)
        self._add_navigation_button("usage", tr("Usage"), "Ctrl+U", window_manager.open_usage)
        self._add_navigation_button("settings", tr("Settings"), "Ctrl+,", window_manager.open_settings)
        self._add_navigation_button("more", tr("More"), "", self._show_more)

    def _add_navigation_button(
        self, name: str, text: str, keys: str, on_triggered: Callable[[], None]
    ) -> None:
        action = QAction(load_icon(name), text, self)
        action.setIconText(f" {text}")
        action.setShortcut(QKeySequence(keys))
        action.setToolTip(f"{text} ({action.shortcut().toString(_NATIVE)})" if keys else text)
        action.triggered.connect(lambda: on_triggered())
        tool_button = self.navigation_buttons[name] = QToolButton(autoRaise=True)
        tool_button.setDefaultAction(action)
        tool_button.setAccessibleName(text)
        tool_button.setIconSize(QSize(18, 18))
        tool_button.setMinimumHeight(self.fontMetrics().height() + 12)
        tool_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        tool_button.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._column.addWidget(tool_button)

    def _show_more(self) -> None:
        tool_button = self.navigation_buttons["more"]
        self.more_menu.popup(tool_button.mapToGlobal(tool_button.rect().bottomLeft()))
