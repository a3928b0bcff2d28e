"""The page that lists, grants and revokes standing approvals."""

from PySide6.QtWidgets import QLineEdit

from app.protocol.task import Task
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.status_message import StatusMessage

KIND_LABELS = {
    "change": tr("Save changes"),
    "access": tr("Change who has access"),
    "send": tr("Send or publish"),
    "delete": tr("Delete things"),
    "upload": tr("Upload files"),
    "confirm": tr("Accept confirmation dialogs"),
    "address": tr("Open a private address"),
    "certificate": tr("Accept an untrusted certificate"),
    "site": tr("Open a site after reading your files"),
    "flagged": tr("Do what the model thinks is risky"),
    "overwrite": tr("Overwrite files"),
    "open": tr("Open a file outside the granted folders"),
    "script": tr("Run or write scripts"),
    "tool": tr("Run a tool"),
    "remote": tr("Allow a remote agent's action"),
}


class ApprovalsPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(client, tr("Tasks do these without asking. Payments and terminals always ask."))
        self._waiting_task_ids: set[str] = set()
        hint = tr("Nothing is approved for good.\nWhen a task asks and you answer Always, it is listed here.")
        self.list = CardList(tr("Standing approvals"), hint)
        self.add_widgets(self.list)
        self.add_section(
            tr("Allow changes in advance"),
            tr("Tasks save here without asking. Paying, sending, deleting and changing access still ask."),
        )
        self.site = QLineEdit(placeholderText="crm.example.com")
        self.site.returnPressed.connect(self._grant_changes)
        self.grant_button = create_button(tr("Allow changes"), self._grant_changes)
        self.status_message = StatusMessage()
        self.add_row(
            tr("Site"), self.site, trailing_widgets=[self.grant_button], extra_widgets=[self.status_message]
        )
        client.task_changed.connect(self._on_task_changed)

    def load_content(self) -> None:
        self.client.run_command(
            self.list.status_message,
            self.client.runtime.agent.list_grants(),
            lambda grants: self.list.show_items([self._build_card_data(*grant) for grant in grants]),
            supersede=True,
        )

    def _grant_changes(self) -> None:
        def show_grant(_: None) -> None:
            self.site.clear()
            self.load_content()

        self.client.run_command(
            self.status_message, self.client.runtime.agent.add_grant("change", self.site.text()), show_grant
        )

    def _on_task_changed(self, task: Task) -> None:
        if task.request:
            self._waiting_task_ids.add(task.id)
        elif task.id in self._waiting_task_ids:
            if task.ended:
                self._waiting_task_ids.remove(task.id)
            self.refresh_page()

    def _build_card_data(self, kind: str, grant_target: str) -> CardData:
        def revoke_grant(card: Card) -> None:
            self.client.run_command(
                card.status_message,
                self.client.runtime.agent.revoke_grant(kind, grant_target),
                lambda _: self.load_content(),
            )

        return CardData(
            (kind, grant_target),
            KIND_LABELS.get(kind, kind),
            grant_target,
            [CardAction(tr("Revoke"), revoke_grant)],
        )
