"""The Settings window: a list of pages and the current page. Each change is saved immediately."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QStackedWidget,
    QVBoxLayout,
    QWidget,
)

from app.protocol.errors import DeskhandError
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.approvals_page import ApprovalsPage
from app.ui.settings.basic_pages import BrowserPage, DesktopPage, GeneralPage, LimitsPage
from app.ui.settings.directories_page import DirectoriesPage
from app.ui.settings.keys_page import KeysPage
from app.ui.settings.models_page import ModelsPage
from app.ui.settings.page import Page
from app.ui.settings.plugins_page import PluginsPage
from app.ui.settings.profiles_page import ProfilesPage
from app.ui.settings.remote_page import RemotePage
from app.ui.settings.servers_page import ServersPage
from app.ui.translation import tr
from app.ui.widgets.form import create_row_widget, create_scroll_area, create_title_label
from app.ui.widgets.status_message import StatusMessage
from app.ui.widgets.windows import bring_to_front, resize_within_screen

PAGES: dict[str, tuple[str, Callable[[RuntimeClient], Page]]] = {
    "general": (tr("General"), GeneralPage),
    "models": (tr("Models"), ModelsPage),
    "limits": (tr("Limits"), LimitsPage),
    "browser": (tr("Browser"), BrowserPage),
    "desktop": (tr("Desktop"), DesktopPage),
    "folders": (tr("Folders"), DirectoriesPage),
    "plugins": (tr("Plugins"), PluginsPage),
    "servers": (tr("MCP servers"), ServersPage),
    "profiles": (tr("Profiles"), ProfilesPage),
    "remote": (tr("Remote agents"), RemotePage),
    "keys": (tr("Keys and secrets"), KeysPage),
    "approvals": (tr("Approvals"), ApprovalsPage),
}


class SettingsWindow(QDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Deskhand Settings"))
        resize_within_screen(self, 860, 620)
        self.setMinimumSize(720, 420)
        self._client = client
        self._created_pages: dict[str, tuple[Page, QWidget]] = {}
        self.sidebar = QListWidget()
        self.sidebar.setAccessibleName(tr("Settings pages"))
        self.sidebar.setFrameShape(QListWidget.Shape.NoFrame)
        self.sidebar.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        metrics = self.fontMetrics()
        for label, _ in PAGES.values():
            QListWidgetItem(f"  {label}", self.sidebar).setSizeHint(QSize(0, metrics.height() * 2))
        self.sidebar.setFixedWidth(max(metrics.horizontalAdvance(label) for label, _ in PAGES.values()) + 56)
        self.config_error_message = StatusMessage()
        self._stack = QStackedWidget()
        self._banner = create_row_widget(self.config_error_message, grow=self.config_error_message)
        self._banner.setContentsMargins(20, 8, 20, 12)
        self._banner.hide()
        column = QVBoxLayout()
        column.addWidget(self._stack, 1)
        column.addWidget(self._banner)
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(0)
        row.addWidget(self.sidebar)
        row.addLayout(column, 1)
        self.sidebar.setCurrentRow(0)
        self.sidebar.currentRowChanged.connect(self._show_current_page)

    @property
    def page(self) -> Page:
        return self._created_pages[self._name][0]

    @property
    def _name(self) -> str:
        return list(PAGES)[self.sidebar.currentRow()]

    def open_page(self, name: str | None = None) -> None:
        if name:
            self.sidebar.setCurrentRow(list(PAGES).index(name))
        bring_to_front(self)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._show_current_page()
        self._reload_config()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self._reload_config()
        super().changeEvent(event)

    def _show_current_page(self) -> None:
        if self._name not in self._created_pages:
            label, create_page = PAGES[self._name]
            page = create_page(self._client)
            page.column.insertWidget(0, create_title_label(label))
            self._created_pages[self._name] = page, create_scroll_area(page, 20)
            self._stack.addWidget(self._created_pages[self._name][1])
        self._stack.setCurrentWidget(self._created_pages[self._name][1])

    def _reload_config(self) -> None:
        """Reload the configuration, because a file or a permission may have changed outside this window."""

        def on_error(error: DeskhandError) -> None:
            self.config_error_message.show_warning(
                tr("{why} The last good settings stay in force.").format(why=error)
            )
            self._banner.show()

        def on_reloaded(_: None) -> None:
            self._banner.hide()
            self.page.refresh_page()

        self._client.run_command(
            self.config_error_message,
            self._client.runtime.preferences.reload_config(),
            on_reloaded,
            on_error,
            supersede=True,
        )
