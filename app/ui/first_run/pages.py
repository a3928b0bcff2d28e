"""The four pages of the first-run window."""

from collections.abc import Callable

from PySide6.QtWidgets import QProgressBar

from app.preferences.models import save_model
from app.protocol.channels import ChannelName
from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.fields import format_override_notice
from app.ui.settings.model_picker import ModelPicker
from app.ui.settings.page import Page
from app.ui.settings.system_checks import AutostartCheckBox, BrowserStatus, Permissions
from app.ui.switches import SwitchBox, list_switches
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import Form, create_row_widget
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.status_message import StatusMessage

SWITCH_DESCRIPTIONS: dict[ChannelName | None, str] = {
    None: tr("Lets a request in chat become a task; what you write goes to the model that you chose."),
    "browser_use": tr(
        "Opens sites in a browser of its own; the pages go to your model, and what it types goes to the site."
    ),
    "computer_use": tr(
        "Uses your mouse and keyboard; the text and pictures of your windows go to your model."
    ),
    "user_plugin": tr(
        "Runs the plugins that you add; each gets its part of your request, and can send it anywhere."
    ),
    "openclaw": tr("Hands a task to your own OpenClaw or QwenPaw; the task and its images go to that agent."),
    "openfang": tr("Hands a task to your own OpenFang; the task's text goes to that agent."),
    "swarm": tr(
        "Has specialists work with the folders and servers that you grant; what they read goes to your model."
    ),
}


class ModelStep(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr(
                "A model on this computer is free and private. One at a service is usually more able, and "
                "costs money. You can change this in Settings."
            ),
        )
        file = self.settings.file
        self._current = file.tiers.get("frontier", file.model)
        self.picker = ModelPicker(client, self._current)
        self.status_message = StatusMessage()
        if variable := self.settings.get_overriding_variable(("model",)):
            self.add_widgets(PlainTextLabel(format_override_notice(variable), muted=True))
        self.add_widgets(self.picker, self.status_message)
        self.picker.ollama.downloaded.connect(self._on_downloaded)

    def save_model(self, on_success: Callable[[], object]) -> None:
        """Save the model for both tiers, or only as the frontier model if `tiers` is configured."""
        if (values := self.picker.get_values()) is None:
            on_success()
            return
        if self.picker.is_current():
            values |= self._current.model_dump(include={"context", "vision", "price"}, exclude_none=True)
        key, has_separate_tiers = self.picker.get_api_key(), bool(self.settings.file.tiers)
        command = save_model(self.preferences, "frontier" if has_separate_tiers else None, values, key)
        self.client.run_command(self.status_message, command, lambda _: on_success())

    def _on_downloaded(self) -> None:
        if self.picker.use_ollama.isChecked():  # a later step may be displayed by now
            self.save_model(lambda: None)


class SwitchesStep(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr(
                "Deskhand does nothing that is not switched on, and asks before it pays, sends or deletes. "
                "Agent and Browser are enough to begin with."
            ),
        )
        self.model_location_label = PlainTextLabel()
        self.add_widgets(self.model_location_label)
        self.boxes: dict[ChannelName | None, SwitchBox] = {}
        self._unavailable_messages: dict[ChannelName | None, StatusMessage] = {}
        for switch in list_switches(client.state):
            box, description_label = (
                SwitchBox(client, switch),
                PlainTextLabel(SWITCH_DESCRIPTIONS[switch.channel], muted=True),
            )
            box.setAccessibleDescription(description_label.text())
            self.boxes[switch.channel], self._unavailable_messages[switch.channel] = box, StatusMessage()
            details, group = Form(), Form()
            details.column.setContentsMargins(22, 0, 0, 0)
            details.add_widgets(description_label, self._unavailable_messages[switch.channel])
            for widget in (details, group):
                widget.column.setSpacing(2)
            group.add_widgets(box, details)
            self.add_widgets(group)
        client.state_changed.connect(self._show_switches)

    def load_content(self) -> None:
        def show_location(is_cloud: bool) -> None:
            self.model_location_label.show_text(
                tr("Your model is in the cloud, so all that goes to it leaves this computer.")
                if is_cloud
                else tr("Your model is on your own computer or network, so what goes to it stays there.")
            )

        self._show_switches()
        self.model_location_label.hide()
        # The error is ignored because each enabled switch displays it.
        self.client.run_command(
            self, self.preferences.uses_cloud_model(), show_location, lambda _: None, supersede=True
        )

    def _show_switches(self) -> None:
        for switch in list_switches(self.client.state):
            self.boxes[switch.channel].setChecked(switch.is_on)
            checking = switch.channel and self.client.state.capabilities[switch.channel].checking
            self._unavailable_messages[switch.channel].show_warning(
                switch.unavailable_reason if switch.is_on and not checking else ""
            )


class ComputerStep(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client)
        self.browser, self.permissions, self.login = (
            BrowserStatus(client),
            Permissions(client),
            AutostartCheckBox(client),
        )
        self.add_section(tr("Browser"))
        self.add_widgets(self.browser)
        self.add_section(tr("Desktop"), tr("This matters only for the Desktop switch."))
        self.add_widgets(self.permissions)
        self.add_section(tr("At login"), tr("Scheduled routines run only while Deskhand does."))
        self.add_widgets(self.login, self.login.status_message)

    def load_content(self) -> None:
        self.browser.load_content()
        self.permissions.load_content()


class DemoStep(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr(
                "Watch Deskhand replay a recorded routine in a real browser, on a practice site on this "
                "computer. It needs no model, and nothing leaves this computer."
            ),
        )
        self.task: Task | None = None
        self.consent = PlainTextLabel(
            tr("It needs Agent and Browser, which stay on until you switch them off.")
        )
        self.start_button = create_button("", self._start_demo)
        self.cancel_button = create_button(tr("Cancel"), self._cancel_demo)
        self.progress_bar = QProgressBar(textVisible=False, maximum=0)
        self.progress_bar.setAccessibleName(tr("Demo"))
        self.status_message = StatusMessage()
        self._progress = create_row_widget(self.progress_bar, self.cancel_button, grow=self.progress_bar)
        self.add_widgets(
            self.consent, create_row_widget(self.start_button), self._progress, self.status_message
        )
        self._progress.hide()
        self.add_section(
            tr("After this"),
            tr(
                "Write what you want in the chat, such as “Find this week's weather in Lisbon”. "
                "A task that worked can be kept as a routine, which runs again without a model."
            ),
        )
        client.state_changed.connect(self.load_content)
        client.task_changed.connect(self._on_task_changed)

    def load_content(self) -> None:
        is_enabled = self.client.state.analyzer_enabled and self.client.state.is_channel_enabled(
            "browser_use"
        )
        self.start_button.setText(tr("Run the demo") if is_enabled else tr("Switch on and run the demo"))
        self.consent.setVisible(not is_enabled)

    def _start_demo(self) -> None:
        def on_started(task: Task) -> None:
            self.task = task
            self._on_task_changed(task)
            # The task may have ended before its ID was known here.
            self.client.run_command(
                self.status_message, runtime.agent.get_task(task.id), self._on_task_changed, supersede=True
            )

        runtime = self.client.runtime
        command = runtime.demo.run_demo(switch_on=True)
        self.client.run_command(
            self.status_message, command, on_started, disable=self.start_button, progress_text=tr("Starting…")
        )

    def _cancel_demo(self) -> None:
        if self.task:
            self.client.run_command(self, self.client.runtime.agent.cancel_task(self.task.id))

    def _on_task_changed(self, task: Task) -> None:
        if not self.task or task.id != self.task.id:
            return
        if not self.task.ended:
            self.task = task
        task = self.task
        self._progress.setVisible(not task.ended)
        self.start_button.setEnabled(task.ended)
        if task.status == "failed":
            self.status_message.show_warning(task.outcome)
        elif task.request:
            self.status_message.show_warning(tr("It needs your answer in the main window."))
        else:
            self.status_message.show_status(
                task.outcome if task.ended else task.activity or tr("Opening the browser…")
            )
