"""The page that lists, edits and tests the swarm's MCP servers."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from app.config.sections.swarm import ServerSettings
from app.preferences.mcp_servers import probe_server, remove_server, save_server
from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.keyring_notice import KeyringNotice
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import (
    ChoiceBox,
    FormDialog,
    MultilineEdit,
    create_password_edit,
    create_row_widget,
    format_number,
    parse_number,
)


def _parse_pairs(lines: MultilineEdit, separator: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(lines.get_lines(), 1):
        name, found, value = line.partition(separator)
        if not found or not name.strip():
            template = tr("{field}, line {number}: write a name, then {sign}, then its value.")
            raise InvalidInputError(
                template.format(field=lines.accessibleName(), number=number, sign=separator)
            )
        pairs[name.strip()] = value.strip()
    return pairs


class ServerEditor(FormDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, name: str = "") -> None:
        super().__init__(client, parent, tr("MCP server"), 620)
        self._is_new = not name
        self._initial_values = previous = (
            client.runtime.settings.file.swarm.servers.get(name) or ServerSettings.model_construct()
        )
        self.name = QLineEdit(name, readOnly=not self._is_new)
        self.kind = ChoiceBox({"command": tr("A program to start"), "url": tr("A server to connect to")})
        self.kind.select_value("url" if previous.url else "command")
        self.command = QLineEdit(previous.command or "", placeholderText="npx")
        self.args = MultilineEdit("\n".join(previous.args), 3)
        self.env = MultilineEdit("\n".join(f"{key}={value}" for key, value in previous.env.items()), 2)
        self.cwd = QLineEdit(str(previous.cwd or ""))
        self.url = QLineEdit(previous.url or "", placeholderText="https://example.com/mcp")
        self.headers = MultilineEdit(
            "\n".join(f"{key}: {value}" for key, value in previous.headers.items()), 2
        )
        self.has_token = QCheckBox(tr("It needs a token"))
        self.has_token.setChecked(bool(previous.token))
        self.token = create_password_edit(tr("Leave this empty to keep it") if previous.token else "")
        self.token_env = QLineEdit(previous.token_env or "", placeholderText="API_TOKEN")
        self.seconds = QLineEdit(format_number(previous.seconds))
        self.start_seconds = QLineEdit(format_number(previous.start_seconds))
        self.public = QCheckBox(tr("Nothing that it returns is private"))
        self.public.setChecked(previous.public)
        row = self.form.add_row
        row(tr("Name"), self.name)
        row(tr("Kind"), self.kind)
        self._rows = {
            "command": [
                row(tr("Program"), self.command, tr("It runs as you. Add only one that you trust.")),
                row(tr("Arguments"), self.args, tr("One a line.")),
                row(
                    tr("Environment"),
                    self.env,
                    tr("One NAME=value a line. No keys: they would be in a file."),
                ),
                row(tr("Working folder"), self.cwd),
            ],
            "url": [
                row(tr("Address"), self.url),
                row(
                    tr("Headers"),
                    self.headers,
                    tr("One Name: value a line. No keys: they would be in a file."),
                ),
            ],
        }
        row(tr("Sign-in"), self.has_token)
        self._token_row = row(tr("Token"), self.token, extra_widgets=[KeyringNotice(client)])
        self._variable_row = row(
            tr("Its variable"), self.token_env, tr("Where the program looks for the token.")
        )
        row(tr("Seconds for a call"), self.seconds)
        row(tr("Seconds to start"), self.start_seconds)
        row(
            tr("Privacy"),
            self.public,
            tr("Otherwise a task that has used it asks before it opens another site."),
        )
        self.kind.currentIndexChanged.connect(self._update_row_visibility)
        self.has_token.toggled.connect(self._update_row_visibility)
        self._update_row_visibility()

    def _update_row_visibility(self) -> None:
        for kind, rows in self._rows.items():
            for row in rows:
                row.setVisible(kind == self.kind.get_value())
        self._token_row.setVisible(self.has_token.isChecked())
        self._variable_row.setVisible(self.has_token.isChecked() and self.kind.get_value() == "command")

    def create_command(self) -> Command[object]:
        previous, has_token = self._initial_values, self.has_token.isChecked()
        name, token = self.name.text().strip(), self.token.text().strip() if has_token else ""
        if has_token and not (token or previous.token):
            raise InvalidInputError(tr("Enter the token."))
        entered: dict[str, Any] = {
            "token": previous.token if has_token else None,
            "public": self.public.isChecked(),
            "seconds": parse_number(self.seconds.text()),
            "start_seconds": parse_number(self.start_seconds.text()),
        }
        if self.kind.get_value() == "url":
            entered = {"url": self.url.text().strip(), "headers": _parse_pairs(self.headers, ":"), **entered}
        else:
            is_unchanged = self.args.toPlainText() == "\n".join(previous.args)
            entered = {
                "command": self.command.text().strip().strip('"'),
                "args": previous.args if is_unchanged else self.args.get_lines(),
                "env": _parse_pairs(self.env, "="),
                "cwd": self.cwd.text().strip().strip('"'),
                "token_env": self.token_env.text().strip() if has_token else None,
                **entered,
            }
        defaults = dict(ServerSettings.model_construct())
        values = {key: value for key, value in entered.items() if value not in (None, "", defaults[key])}
        return save_server(self.preferences, name, values, token, new=self._is_new)


class ServersPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr("Tools for the swarm. Each profile says which of these servers its specialist may use."),
        )
        self.list = CardList(tr("MCP servers"), tr("No servers yet. Add one to give the swarm its tools."))
        self.add_button = create_button(
            tr("Add a server…"), lambda: self.open_editor(ServerEditor(client, self))
        )
        self.add_widgets(self.list, create_row_widget(self.add_button))

    def load_content(self) -> None:
        self.list.show_items(
            [self._build_card_data(*entry) for entry in self.settings.file.swarm.servers.items()]
        )

    def _build_card_data(self, name: str, server: ServerSettings) -> CardData:
        def on_remove(card: Card) -> None:
            self.client.run_command(card.status_message, remove_server(self.preferences, name))

        actions = [
            CardAction(tr("Test"), partial(self._test_server, name)),
            CardAction(tr("Edit…"), lambda _: self.open_editor(ServerEditor(self.client, self, name))),
            CardAction(tr("Remove…"), on_remove, tr("Its token and approvals are deleted too.")),
        ]
        return CardData(name, name, server.url or " ".join([str(server.command), *server.args]), actions)

    def _test_server(self, name: str, card: Card) -> None:
        def show_tools(tools: list[str]) -> None:
            count = tr("It works, and has %n tool(s).", "", len(tools))
            card.status_message.show_status(f"{count} {truncate_text(', '.join(tools), 400)}")

        probe = probe_server(self.preferences, name)
        self.client.run_command(
            card.status_message, probe, show_tools, supersede=True, progress_text=tr("Connecting…")
        )
