"""The page that lists, adds and removes plugins."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from app.protocol.limits import truncate_text
from app.protocol.plugins import AddPluginsResult, PluginInfo
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.settings.cards import CardAction, CardData, CardList
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.file_dialogs import choose_file, choose_new_path, select_directory
from app.ui.widgets.form import create_row_widget
from app.ui.widgets.status_message import StatusMessage


class PluginsPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, tr("A plugin is a program that runs as you. Add only ones that you trust."))
        self._manager = client.runtime.plugins
        hint = tr("No plugins yet.\nAdd a plugin's folder, import your MCP servers, or make a new one.")
        self.list = CardList(tr("Plugins"), hint)
        self.status = StatusMessage()
        self.add_button = create_button(tr("Add folder…"), self._choose_directory)
        self.import_file = create_button(tr("Import MCP servers…"), self._choose_file)
        self.new_button = create_button(tr("New…"), self._choose_new)
        self.check_button = create_button(
            tr("Check again"),
            lambda: self._run_operation(tr("Checking…"), self._manager.list_plugins(check=True)),
        )
        self.add_widgets(
            create_row_widget(self.add_button, self.import_file, self.new_button, self.check_button),
            self.status,
            self.list,
        )
        client.state_changed.connect(self.refresh_page)

    def load_content(self) -> None:
        self.client.run_command(
            self.list.status_message, self._manager.list_plugins(), self._show_plugins, supersede=True
        )

    def _show_plugins(self, plugins: list[PluginInfo]) -> None:
        self.list.show_items([self._build_card_data(plugin) for plugin in plugins])

    def _build_card_data(self, plugin: PluginInfo) -> CardData:
        names = truncate_text(", ".join(entry.id for entry in plugin.entries), 300)
        unread = "" if plugin.checked else tr("Its entries are not read yet.")
        entries = tr("Entries: {names}").format(names=names) if names else unread
        actions = [
            CardAction(
                tr("Open folder"), lambda _: QDesktopServices.openUrl(QUrl.fromLocalFile(plugin.folder))
            ),
            CardAction(
                tr("Remove…"),
                lambda _: self._run_operation(tr("Removing…"), self._manager.remove_plugin(plugin.id)),
                tr("Its tokens and approvals are deleted. Its files stay."),
            ),
        ]
        detail = f"{truncate_text(plugin.description, 280)}\n{entries}".strip()
        return CardData(plugin.id, plugin.name, detail, actions, plugin.error or "")

    def _run_operation(self, progress_text: str, operation: Command[object]) -> None:
        def on_result(result: object) -> None:
            if isinstance(result, AddPluginsResult):
                names = ", ".join(plugin.name for plugin in result.plugins)
                self.status.show_status(
                    "\n".join([tr("Added {names}.").format(names=names), *result.skipped])
                )
            self.load_content()

        self.client.run_command(self.status, operation, on_result, progress_text=progress_text)

    def _add_plugin(self, path: Path) -> None:
        self._run_operation(tr("Reading the entries…"), self._manager.add_plugins(path))

    def _choose_directory(self) -> None:
        select_directory(self, tr("Choose a folder with a plugin.toml"), self._add_plugin)

    def _choose_file(self) -> None:
        choose_file(
            self, tr("Choose the MCP settings of Claude Desktop or Cursor"), self._add_plugin, "JSON (*.json)"
        )

    def _choose_new(self) -> None:
        def create_plugin(path: Path) -> None:
            self._run_operation(tr("Making it…"), self._manager.create_plugin(path.name, path.parent))

        choose_new_path(self, tr("Name the new plugin's folder"), create_plugin, "my-plugin")
