"""The page for API keys, tokens and site secrets. Saved values are never displayed."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QLineEdit, QWidget

from app.preferences.credentials import (
    Credential,
    CredentialKind,
    list_credentials,
    list_key_sites,
    list_token_names,
    remove_credential,
    save_credential,
)
from app.store.secrets import SecretKind, format_secret_placeholder
from app.ui.runtime_client import Command, RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.keyring_notice import KeyringNotice
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import ChoiceBox, FormDialog, create_password_edit, create_row_widget
from app.ui.widgets.status_message import StatusMessage

SECRET_KIND_LABELS = {
    SecretKind.TEXT: tr("Password or other text"),
    SecretKind.TOTP: tr("One-time code (TOTP)"),
    SecretKind.HTTP: tr("Password for HTTP authentication"),
}


class KeyEditor(FormDialog):
    """Edits a model's API key or a program's token."""

    def __init__(
        self, client: RuntimeClient, parent: QWidget, kind: CredentialKind, names: Sequence[str]
    ) -> None:
        kind_label = tr("Key") if kind == "key" else tr("Token")
        super().__init__(client, parent, kind_label, 230)
        self._kind = kind
        self.name = ChoiceBox({name: name for name in names})
        self.name.setEnabled(len(names) > 1)
        self.value = create_password_edit()
        self.form.add_row(tr("For"), self.name)
        self.form.add_row(kind_label, self.value, extra_widgets=[KeyringNotice(client)])

    def create_command(self) -> Command[object]:
        return save_credential(
            self.preferences, Credential(self._kind, self.name.get_value()), self.value.text()
        )


class SecretEditor(FormDialog):
    def __init__(self, client: RuntimeClient, parent: QWidget, previous: Credential | None = None) -> None:
        super().__init__(client, parent, tr("Site secret"), 440)
        self._is_new = previous is None
        self.name = QLineEdit(
            previous.name if previous else "", placeholderText="shop-password", readOnly=not self._is_new
        )
        self.site = QLineEdit(previous.site if previous else "", placeholderText="https://example.com")
        self.kind = ChoiceBox(SECRET_KIND_LABELS)
        self.kind.select_value(previous.secret_kind if previous else SecretKind.TEXT)
        self.username = QLineEdit(previous.username if previous else "")
        self.value = create_password_edit()
        self.form.add_row(tr("Name"), self.name, tr("The model sees only this name."))
        self.form.add_row(tr("Site"), self.site, tr("The secret is typed on this site, and nowhere else."))
        self.form.add_row(tr("Kind"), self.kind)
        self._username_row = self.form.add_row(tr("User name"), self.username)
        self.form.add_row(tr("Secret"), self.value, extra_widgets=[KeyringNotice(client)])
        self.kind.currentIndexChanged.connect(self._show_kind)
        self._show_kind()

    def _show_kind(self) -> None:
        kind = self.kind.get_value()
        self._username_row.setEnabled(kind is SecretKind.HTTP)
        self.value.setPlaceholderText(tr("Setup key or otpauth:// URI") if kind is SecretKind.TOTP else "")

    def create_command(self) -> Command[object]:
        credential = Credential(
            "secret",
            self.name.text().strip(),
            self.site.text().strip(),
            self.kind.get_value(),
            self.username.text().strip(),
        )
        return save_credential(self.preferences, credential, self.value.text(), new=self._is_new)


class KeysPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, tr("These are kept in the system's keyring, never in a file."))
        self.keyring = KeyringNotice(client)
        self.status_message = StatusMessage()
        self.lists: dict[CredentialKind, CardList] = {
            "secret": CardList(tr("Site secrets"), tr("None yet. Add a password that tasks may type.")),
            "key": CardList(tr("Keys of models"), tr("None yet. Add one to use a model at a service.")),
            "token": CardList(
                tr("Tokens"), tr("None yet. Add one for a remote agent, plugin or MCP server.")
            ),
        }
        self.add_buttons = {
            "secret": create_button(
                tr("Add a secret…"), lambda: self.open_editor(SecretEditor(client, self))
            ),
            "key": create_button(tr("Add a key…"), partial(self._add_credential, "key")),
            "token": create_button(tr("Add a token…"), partial(self._add_credential, "token")),
        }
        self.add_widgets(self.keyring, self.status_message)
        for kind, cards in self.lists.items():
            self.add_section(cards.accessibleName())
            self.add_widgets(cards, create_row_widget(self.add_buttons[kind]))

    def load_content(self) -> None:
        self.client.run_command(
            self.status_message, list_credentials(self.preferences), self._show_credentials, supersede=True
        )

    def _show_credentials(self, saved: list[Credential]) -> None:
        for kind, cards in self.lists.items():
            cards.show_items([self._build_card_data(entry) for entry in saved if entry.kind == kind])

    def _add_credential(self, kind: CredentialKind) -> None:
        names = list_key_sites(self.preferences) if kind == "key" else list_token_names(self.preferences)
        self.client.run_command(
            self.lists[kind].status_message, names, partial(self._open_key_editor, kind), supersede=True
        )

    def _open_key_editor(self, kind: CredentialKind, names: Sequence[str]) -> None:
        self.open_editor(KeyEditor(self.client, self, kind, names))

    def _build_card_data(self, saved: Credential) -> CardData:
        def on_replace(_: Card) -> None:
            if saved.kind == "secret":
                self.open_editor(SecretEditor(self.client, self, saved))
            else:
                self._open_key_editor(saved.kind, [saved.name])

        def on_remove(card: Card) -> None:
            self.client.run_command(
                card.status_message, remove_credential(self.preferences, saved), lambda _: self.load_content()
            )

        detail = {
            SecretKind.TEXT: tr("{placeholder} on {site}"),
            SecretKind.TOTP: tr("{placeholder} on {site}, as a one-time code"),
            SecretKind.HTTP: tr("HTTP authentication as {username} on {site}"),
        }[saved.secret_kind].format(
            placeholder=format_secret_placeholder(saved.name), site=saved.site, username=saved.username
        )
        actions = [
            CardAction(tr("Replace…"), on_replace),
            CardAction(tr("Remove…"), on_remove, tr("It cannot be brought back.")),
        ]
        return CardData(saved.name, saved.name, detail if saved.site else "", actions)
