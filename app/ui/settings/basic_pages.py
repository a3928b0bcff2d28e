"""The pages that consist mainly of fields: General, Limits, Browser and Desktop."""

from collections.abc import Callable

import platformdirs
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QPushButton, QWidget

from app.ui.runtime_client import RuntimeClient
from app.ui.settings.fields import CheckField, ChoiceField, DaysField, NumberField, TextField
from app.ui.settings.page import Page
from app.ui.settings.system_checks import AutostartCheckBox, BrowserStatus, Permissions
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import PathCallback, choose_file, select_directory
from app.ui.widgets.form import create_row_widget
from app.ui.widgets.status_message import StatusMessage


class GeneralPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client)
        self.login = AutostartCheckBox(client)
        self.hotkey_error_message = StatusMessage()
        self.add_row(tr("At login"), self.login, extra_widgets=[self.login.status_message])
        self.add_field(
            tr("Key for the ask box"),
            TextField(client, "ask.key", tr("None"), empty=""),
            tr("Works in any program. Write it like ctrl+shift+space, or leave it empty for none."),
        )
        self.add_widgets(self.hotkey_error_message)
        self.add_field(
            tr("Keep history"),
            DaysField(client, "history.days"),
            tr("Older tasks are deleted. The pictures of steps go after 7 days either way."),
        )
        data_directory_url = QUrl.fromLocalFile(client.runtime.paths.data_directory)
        self.setup_button = create_button(
            tr("Run the setup again…"), client.navigation.first_run_requested.emit
        )
        self.add_section(
            tr("Your data"),
            tr("Settings, history and the log are in {folder}.").format(
                folder=client.runtime.paths.data_directory
            ),
        )
        self.add_widgets(
            create_row_widget(
                create_button(tr("Open the folder"), lambda: QDesktopServices.openUrl(data_directory_url)),
                self.setup_button,
            )
        )
        client.state_changed.connect(self.load_content)

    def load_content(self) -> None:
        self.hotkey_error_message.show_warning(self.client.hotkey_error)


class LimitsPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, tr("A task that reaches a limit stops and says so."))
        sections = {
            tr("For each task"): {
                "limits.cost": tr("US dollars"),
                "limits.tokens": tr("Tokens"),
                "limits.steps": tr("Steps"),
                "limits.seconds": tr("Seconds of work"),
            },
            tr("For each day"): {
                "limits.cost_per_day": tr("US dollars a day"),
                "limits.cloud_tokens_per_day": tr("Cloud tokens a day"),
            },
            tr("Seconds to wait"): {
                "limits.model_seconds": tr("For a model"),
                "limits.answer_seconds": tr("For your answer"),
            },
            tr("Swarm"): {
                "swarm.tasks": tr("Tasks at once"),
                "swarm.max_parallel_delegations": tr("Specialists at once"),
                "swarm.max_depth": tr("Levels of delegation"),
                "swarm.max_sub_agent_lifespan": tr("Jobs per specialist"),
            },
        }
        for heading, labels in sections.items():
            self.add_section(heading)
            for name, label in labels.items():
                self.add_field(label, NumberField(client, name))


class BrowserPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, tr("Tasks use a browser profile of their own, apart from yours."))
        self.status = BrowserStatus(client)
        self.add_widgets(self.status)
        program = TextField(client, "browser.executable", tr("An installed Chrome, Edge or Chromium"))
        downloads = TextField(client, "browser.downloads", platformdirs.user_downloads_dir())
        self.add_field(
            tr("Program"),
            program,
            trailing_widgets=[self._create_browse_button(tr("Choose a browser"), choose_file, program)],
        )
        self.add_field(
            tr("Downloads go to"),
            downloads,
            trailing_widgets=[self._create_browse_button(tr("Choose a folder"), select_directory, downloads)],
        )
        self.add_field(tr("Window"), CheckField(client, "browser.headless", tr("Work without showing it")))
        self.add_field(tr("Tasks at once"), NumberField(client, "browser.tasks"))
        self.add_section(tr("Advanced"))
        self.add_field(
            tr("Sandbox"),
            CheckField(client, "browser.sandbox", tr("Use the browser's sandbox")),
            tr("Without it, a harmful page can reach more of this computer."),
        )
        self.add_field(
            tr("Attach to a browser"),
            TextField(client, "browser.cdp_url", "http://127.0.0.1:9222"),
            tr("Its debugging address. Tasks can then use every site that it is signed in to."),
        )

    def load_content(self) -> None:
        self.status.load_content()

    def _create_browse_button(
        self, heading: str, choose: Callable[[QWidget, str, PathCallback], None], field: TextField
    ) -> QPushButton:
        widget = create_button(
            tr("Choose…"), lambda: choose(self, heading, lambda path: field.set_and_save(str(path)))
        )
        widget.setAccessibleName(heading)
        return widget


class DesktopPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client)
        self.add_field(
            tr("Stop key"),
            TextField(client, "desktop.stop_key"),
            tr("Stops every task while one uses the desktop. Write it like ctrl+shift+q."),
        )
        positions = {
            "auto": tr("As the model's name suggests"),
            "pixels": tr("In pixels"),
            "thousandths": tr("In thousandths of the picture"),
        }
        self.add_field(
            tr("A model points"),
            ChoiceField(client, "desktop.positions", positions),
            tr("Change this if clicks on a screenshot keep missing."),
        )
        self.permissions = Permissions(client)
        self.add_section(tr("Permissions"))
        self.add_widgets(self.permissions)

    def load_content(self) -> None:
        self.permissions.load_content()
