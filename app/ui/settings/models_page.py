"""The page that assigns a model to each tier, and a tier to each role."""

from functools import partial

from app.config.settings import Role, Tier
from app.models.model import ModelInfo
from app.store.secrets import get_url_origin
from app.ui.runtime_client import RuntimeClient
from app.ui.settings.cards import Card, CardAction, CardData, CardList
from app.ui.settings.fields import ChoiceField, format_override_notice
from app.ui.settings.model_picker import ModelEditor
from app.ui.settings.page import Page
from app.ui.translation import tr
from app.ui.widgets.labels import PlainTextLabel

TIER_LABELS: dict[Tier, str] = {"local": tr("Local"), "frontier": tr("Frontier")}
ROLE_LABELS: dict[Role, str] = {
    "chat": tr("Chatting"),
    "assessment": tr("Spotting a task"),
    "browser": tr("Using the browser"),
    "desktop": tr("Using the desktop"),
    "orchestrator": tr("Leading a swarm"),
    "librarian": tr("Looking things up"),
    "qa": tr("Writing tests"),
}


class ModelsPage(Page):
    def __init__(self, client: RuntimeClient) -> None:
        super().__init__(
            client,
            tr(
                "Local is for small, frequent work, and Frontier for work that needs the best model. "
                "One model can be both. A tier never falls back to another."
            ),
        )
        self.tiers = CardList(tr("Tiers"), "")
        self.override_label = PlainTextLabel(muted=True)
        self.add_widgets(self.tiers, self.override_label)
        self.add_section(tr("Which tier does what"))
        for role, label in ROLE_LABELS.items():
            self.add_field(label, ChoiceField(client, f"roles.{role}", TIER_LABELS))

    def load_content(self) -> None:
        variable = self.settings.get_overriding_variable(("model",))
        self.override_label.show_text(format_override_notice(variable) if variable else "")
        self.tiers.show_items([self._build_card_data(tier) for tier in TIER_LABELS])
        for tier in TIER_LABELS:
            card = self.tiers.cards[tier]
            check = self.preferences.check_model(tier)
            self.client.run_command(
                card.status_message, check, partial(self._show_model_info, card), supersede=True
            )

    def _build_card_data(self, tier: Tier) -> CardData:
        choice = self.settings.get_model_settings(tier)
        name = choice.name or tr("the best that Ollama has")
        heading = tr("{tier} model").format(tier=TIER_LABELS[tier])
        change = CardAction(
            tr("Change…"), lambda _: self.open_editor(ModelEditor(self.client, self, tier, heading))
        )
        return CardData(tier, f"{TIER_LABELS[tier]}: {name}", get_url_origin(str(choice.url)), [change])

    def _show_model_info(self, card: Card, info: ModelInfo) -> None:
        vision_text = tr("{name} sees images.") if info.vision else tr("{name} reads text only.")
        location_text = (
            tr("It runs in the cloud.") if info.cloud else tr("It runs on your own computer or network.")
        )
        card.status_message.show_status(f"{vision_text.format(name=info.name)} {location_text}")
