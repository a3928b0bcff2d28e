"""The page that lists and edits swarm profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from app.channels.swarm.profiles import ALL_EXTERNAL_SERVERS, ORCHESTRATOR, ProfileFile
from app.config.settings import ModelSettings
from app.preferences.profiles import ProfileInfo, list_profiles, remove_profile, save_profile
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.models_page import TIER_LABELS
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ChoiceBox, FormDialog, MultilineEdit, create_row_widget

SERVER_LABELS = {
    "files": tr("Granted folders"),
    "knowledge": tr("Knowledge"),
    "memory": tr("Memory"),
    "browser": tr("Browser"),
    "desktop": tr("Desktop"),
    "inspector": tr("Page inspector"),
    ALL_EXTERNAL_SERVERS: tr("Every MCP server"),
}


class CheckBoxList(QWidget):
    def __init__(self, options: Mapping[str, str], checked_names: Sequence[str]) -> None:
        super().__init__()
        self._initial_values = checked_names
        self.boxes = {name: QCheckBox(label.replace("&", "&&")) for name, label in options.items()}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 2, 0, 0)
        for index, (name, box) in enumerate(self.boxes.items()):
            box.setChecked(name in checked_names)
            box.setMinimumWidth(1)
            grid.addWidget(box, *divmod(index, 2))
            grid.setColumnStretch(index % 2, 1)

    def get_checked_names(self) -> list[str]:
        """Return the checked names. Those that were checked initially keep their order."""
        names = dict.fromkeys([*self._initial_values, *self.boxes])
        return [name for name in names if name in self.boxes and self.boxes[name].isChecked()]


class ProfileEditor(FormDialog):
    def __init__(
        self, client: RuntimeClient, parent: QWidget, names: Sequence[str], info: ProfileInfo | None = None
    ) -> None:
        super().__init__(client, parent, tr("Profile"), 680)
        self._is_new = info is None
        previous = (info and info.profile) or ProfileFile.model_construct(description="", prompt="")
        own_name = info.name if info else ""
        self.name = QLineEdit(own_name, readOnly=not self._is_new)
        self.description = MultilineEdit(previous.description, 2)
        self.prompt = MultilineEdit(previous.prompt, 8)
        self.tier = ChoiceBox(TIER_LABELS)
        self.tier.select_value(previous.tier)
        model = previous.model.name if isinstance(previous.model, ModelSettings) else previous.model
        self.model = QLineEdit(model or "", placeholderText=tr("The tier's"))
        # A model with a custom endpoint is edited in the profile file.
        self.model.setEnabled(not isinstance(previous.model, ModelSettings))
        external_servers = {name: name for name in client.runtime.settings.file.swarm.servers}
        self.servers = CheckBoxList(SERVER_LABELS | external_servers, previous.servers)
        self.tools = MultilineEdit("\n".join(previous.tools), 2)
        self.read_only = QCheckBox(tr("Only tools that change nothing"))
        self.read_only.setChecked(previous.read_only)
        others = [
            name
            for name in names
            if name != ORCHESTRATOR and (name != own_name or name in previous.delegates)
        ]
        self.delegates = CheckBoxList({name: name for name in others}, previous.delegates)
        row = self.form.add_row
        row(tr("Name"), self.name)
        row(tr("What it is for"), self.description, tr("The orchestrator chooses a specialist by this."))
        row(tr("Instructions"), self.prompt)
        row(tr("Tier"), self.tier)
        row(tr("Model"), self.model)
        row(tr("May use"), self.servers)
        row(tr("Tools"), self.tools, tr("One name a line. * stands for anything."))
        row(tr("Read-only"), self.read_only)
        row(tr("May delegate to"), self.delegates)
        self._initial_values = {} if self._is_new else self._get_values()

    def _get_values(self) -> dict[str, Any]:
        return {
            "description": self.description.toPlainText(),
            "tier": self.tier.get_value(),
            "model": self.model.text().strip() or None,
            "servers": self.servers.get_checked_names(),
            "tools": self.tools.get_lines(),
            "read_only": self.read_only.isChecked(),
            "delegates": self.delegates.get_checked_names(),
            "prompt": self.prompt.toPlainText(),
        }

    def create_command(self) -> Command[object]:
        name = self.name.text().strip()
        values = {
            key: value for key, value in self._get_values().items() if value != self._initial_values.get(key)
        }
        return save_profile(self.preferences, name, values, new=self._is_new)


class ProfilesPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr(
                "A profile says what one of the swarm's specialists is, and what it may use. "
                "A new one gets work once the orchestrator may delegate to it."
            ),
        )
        self._infos: dict[str, ProfileInfo] = {}
        self.list = CardList(tr("Profiles"), tr("No profiles yet. Add one."))
        self.add_button = create_button(tr("Add a profile…"), lambda: self._edit_profile(""))
        self.add_widgets(self.list, create_row_widget(self.add_button))

    def load_content(self) -> None:
        self.client.run_command(
            self.list.status_message, list_profiles(self.preferences), self._show_profiles, supersede=True
        )

    def _show_profiles(self, infos: list[ProfileInfo]) -> None:
        self._infos = {info.name: info for info in infos}
        self.list.show_items([self._build_card_data(info) for info in infos])

    def _edit_profile(self, name: str) -> None:
        self.open_editor(ProfileEditor(self.client, self, list(self._infos), self._infos.get(name)))

    def _build_card_data(self, info: ProfileInfo) -> CardData:
        def on_remove(card: Card) -> None:
            self.client.run_command(
                card.status_message,
                remove_profile(self.preferences, info.name),
                lambda _: self.load_content(),
            )

        directory = QUrl.fromLocalFile(info.path.parent)
        actions = [
            CardAction(tr("Edit…"), lambda _: self._edit_profile(info.name))
            if info.profile
            else CardAction(tr("Open folder"), lambda _: QDesktopServices.openUrl(directory))
        ]
        if info.is_user_defined and info.has_built_in:
            actions.append(
                CardAction(tr("Reset…"), on_remove, tr("Deskhand's own version takes the place of yours."))
            )
        elif info.is_user_defined:
            actions.append(
                CardAction(tr("Remove…"), on_remove, tr("The swarm will no longer have this specialist."))
            )
        return CardData(
            info.name,
            info.name,
            info.profile.description if info.profile else "",
            actions,
            info.error_message,
        )
