"""The page that configures remote agents."""

from PySide6.QtWidgets import QPushButton

from app.protocol.channels import ChannelName
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.fields import ChoiceField, NumberField, TextField
from app.ui.settings.keys_page import KeyEditor
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import create_row_widget
from app.ui.widgets.status_message import StatusMessage


class RemotePage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr("Deskhand can hand a whole task to an agent that you run yourself, with its own tools."),
        )
        self.status: dict[ChannelName, StatusMessage] = {}
        self.token: dict[ChannelName, QPushButton] = {}
        self.add_section(tr("OpenClaw or QwenPaw"))
        program = ChoiceField(
            client, "openclaw.program", {None: tr("None"), "openclaw": "OpenClaw", "qwenpaw": "QwenPaw"}
        )
        program.dependent_keys = (("openclaw", "url"), ("openclaw", "agent"))
        self.add_field(tr("Program"), program)
        self._add_endpoint_fields("openclaw")
        self.add_field(tr("Tasks at once"), NumberField(client, "openclaw.tasks"))
        self._add_connection_row("openclaw")
        self.add_section("OpenFang", tr("It is contacted only once you give its address or an agent."))
        self._add_endpoint_fields("openfang")
        self._add_connection_row("openfang")
        client.state_changed.connect(self.load_content)

    def load_content(self) -> None:
        file = self.settings.file
        for name in ("url", "agent", "tasks"):
            self.fields[f"openclaw.{name}"].row.setEnabled(bool(file.openclaw.program))
        configured = {"openclaw": file.openclaw.program, "openfang": file.openfang.url or file.openfang.agent}
        for channel, notice in self.status.items():
            capability = self.client.state.capabilities[channel]
            if not configured[channel]:
                notice.show_status()
            elif capability.ready or capability.checking:
                notice.show_status(tr("It is ready.") if capability.ready else tr("Checking…"))
            else:
                notice.show_warning(capability.reason)

    def _add_endpoint_fields(self, channel: ChannelName) -> None:
        self.add_field(
            tr("Address"), TextField(self.client, f"{channel}.url", tr("Its usual port on this computer"))
        )
        self.add_field(tr("Agent"), TextField(self.client, f"{channel}.agent", tr("Its default agent")))

    def _add_connection_row(self, channel: ChannelName) -> None:
        def check_connection() -> None:
            refresh = self.client.runtime.agent.refresh_channels()
            self.client.run_command(
                notice, refresh, lambda _: self.load_content(), supersede=True, progress_text=tr("Checking…")
            )

        notice = self.status[channel] = StatusMessage()
        self.token[channel] = create_button(
            tr("Set its token…"), lambda: self.open_editor(KeyEditor(self.client, self, "token", [channel]))
        )
        self.add_row(
            tr("Connection"),
            create_row_widget(self.token[channel], create_button(tr("Check again"), check_connection)),
            extra_widgets=[notice],
        )
