"""Widgets for the system requirements: a browser, desktop permissions and the autostart entry."""

import asyncio
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QShowEvent
from PySide6.QtWidgets import QCheckBox

from app.preferences.system_checks import (
    SystemCheckResult,
    check_desktop_readiness,
    get_browser_path,
    install_browser,
)
from app.protocol.errors import DeskhandError
from app.screens.desktop.permissions import Permission
from app.system import autostart
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.download_progress import DownloadProgress
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import Form, create_row_widget
from app.ui.widgets.status_message import StatusMessage


class BrowserStatus(Form):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self._preferences = client.runtime.preferences
        self.status_message = StatusMessage()
        self.download_button = create_button(tr("Fetch a browser"), self._download_browser)
        self.download_progress = DownloadProgress(client)
        self.download_progress.changed.connect(
            lambda: self.download_button.setEnabled(not self.download_progress.name)
        )
        self._download_row = create_row_widget(self.download_button)
        self.add_widgets(self.status_message, self._download_row, self.download_progress)
        self._download_row.hide()

    def load_content(self) -> None:
        def on_error(error: DeskhandError) -> None:
            self._download_row.hide()
            self.status_message.show_warning(str(error))

        self._client.run_command(
            self.status_message,
            get_browser_path(self._preferences),
            self._show_browser,
            on_error,
            supersede=True,
        )

    def _show_browser(self, program: str | None) -> None:
        self._download_row.setVisible(not program)
        if program:
            self.status_message.show_status(tr("Deskhand uses {program}.").format(program=program))
        else:
            self.status_message.show_warning(
                tr("No Chrome, Edge or Chromium was found. Deskhand can fetch a Chromium, of about 200 MB.")
            )

    def _download_browser(self) -> None:
        self.download_progress.start_download(
            "Chromium", partial(install_browser, self._preferences), self.load_content
        )


class Permissions(Form):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self.status_message = StatusMessage()
        self.missing = CardList(tr("Missing permissions"), "")
        self.recheck_row = create_row_widget(create_button(tr("Check again"), self.load_content))
        self.add_widgets(self.status_message, self.missing, self.recheck_row)
        self.missing.hide()
        self.recheck_row.hide()

    def load_content(self) -> None:
        self._client.run_command(
            self.status_message, check_desktop_readiness(), self._show_permissions, supersede=True
        )

    def _show_permissions(self, readiness: SystemCheckResult) -> None:
        purposes = {
            "Accessibility": tr("To read windows, and to click and type."),
            "Screen Recording": tr("To see the screen and the titles of windows."),
            "Input Monitoring": tr("To notice the stop key, and that you have taken over."),
        }
        self.missing.show_items(
            [
                CardData(
                    permission,
                    permission.name,
                    purposes[permission.name],
                    [CardAction(tr("Allow…"), partial(self._request_permission, permission))],
                )
                for permission in readiness.missing_permissions
            ]
        )
        self.missing.setVisible(bool(readiness.missing_permissions))
        self.recheck_row.setVisible(bool(readiness.missing_permissions or readiness.error_message))
        if readiness.missing_permissions:
            self.status_message.show_status(
                tr("The Desktop switch needs these. Allow each, then start Deskhand again.")
            )
        elif readiness.error_message:
            self.status_message.show_warning(readiness.error_message)
        else:
            self.status_message.show_status(tr("Deskhand has all that it needs to use the desktop."))

    def _request_permission(self, permission: Permission, card: Card) -> None:
        self._client.run_command(
            card.status_message,
            asyncio.to_thread(permission.request_access),
            lambda _: QDesktopServices.openUrl(QUrl(permission.pane_url)),
        )


class AutostartCheckBox(QCheckBox):
    """A click only requests the change. The check state reflects the system's autostart entry."""

    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(tr("Start Deskhand when I log in"))
        self._client = client
        self._data_directory = client.runtime.paths.data_directory
        self.status_message = StatusMessage()

    def showEvent(self, event: QShowEvent) -> None:
        self.load_content()

    def load_content(self) -> None:
        self._client.run_command(
            self.status_message, asyncio.to_thread(autostart.is_autostart_enabled), self.setChecked
        )

    def nextCheckState(self) -> None:
        change = partial(autostart.set_autostart, not self.isChecked(), self._data_directory)
        self._client.run_command(
            self.status_message, asyncio.to_thread(change), lambda _: self.load_content()
        )
