"""The switch state shared by the tray menu and the main window, and its widgets."""

from dataclasses import dataclass

from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QVBoxLayout, QWidget

from app.protocol.channels import ChannelName
from app.protocol.commands import AgentState
from app.ui.formatting import CHANNEL_TEXTS, format_tooltip
from app.ui.runtime_client import RuntimeClient
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.labels import PlainTextLabel


@dataclass(frozen=True)
class Switch:
    channel: ChannelName | None  # None is the master switch
    label: str
    is_on: bool
    unavailable_reason: str = ""


def list_switches(state: AgentState) -> list[Switch]:
    channels = [
        Switch(
            name,
            CHANNEL_TEXTS[name],
            state.is_channel_enabled(name),
            "" if capability.ready else capability.reason,
        )
        for name, capability in state.capabilities.items()
    ]
    return [Switch(None, tr("Agent"), state.analyzer_enabled), *channels]


class SwitchBox(QCheckBox):
    """A click only requests the change. The check state reflects the Agent Server's state."""

    def __init__(self, client: RuntimeClient, switch: Switch) -> None:
        super().__init__(switch.label)
        self._client = client
        self._channel = switch.channel

    def nextCheckState(self) -> None:
        self._client.set_switch(self._channel, not self.isChecked())


class SwitchBar(QWidget):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__()
        self._client = client
        self.boxes: dict[str, SwitchBox] = {}
        self.hint = PlainTextLabel(tr("Starting…"), muted=True)
        self.stop_all = create_button(tr("Stop all"), client.stop_all)
        self._row = QHBoxLayout()
        self._row.setSpacing(16)
        self._row.addStretch(1)
        self._row.addWidget(self.stop_all)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addLayout(self._row)
        column.addWidget(self.hint)
        client.state_changed.connect(self._refresh_view)

    def _refresh_view(self) -> None:
        master, *channels = switches = list_switches(self._client.state)
        for switch in switches:
            if switch.label not in self.boxes:
                self.boxes[switch.label] = SwitchBox(self._client, switch)
                self._row.insertWidget(len(self.boxes) - 1, self.boxes[switch.label])
            self.boxes[switch.label].setChecked(switch.is_on)
            self.boxes[switch.label].setToolTip(
                switch.unavailable_reason and format_tooltip(switch.unavailable_reason)
            )
        hints = [
            f"{switch.label}: {switch.unavailable_reason}"
            for switch in channels
            if switch.is_on and switch.unavailable_reason
        ]
        if not master.is_on or not any(switch.is_on for switch in channels):
            hints.insert(0, tr("Switch on Agent and Browser to let Deskhand work on the web."))
        self.hint.show_text("\n".join(hints))
