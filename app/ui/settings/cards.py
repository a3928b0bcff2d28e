"""A list of cards, each with its own action buttons."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QWidget

from app.protocol.limits import truncate_text
from app.ui.theme import WARNING
from app.ui.translation import tr
from app.ui.widgets.buttons import create_button
from app.ui.widgets.form import Form, create_row_widget, insert_break_points
from app.ui.widgets.labels import PlainTextLabel
from app.ui.widgets.panel import Panel
from app.ui.widgets.status_message import StatusMessage

MAX_TEXT_CHARS = 600


@dataclass(frozen=True)
class CardAction:
    label: str
    callback: Callable[[Card], object] = field(compare=False)
    question: str = ""  # confirmation prompt for an irreversible action


@dataclass(frozen=True)
class CardData:
    key: Hashable
    title: str
    detail: str = ""
    actions: Sequence[CardAction] = ()
    error_message: str = ""


class Card(Panel):
    def __init__(self, item: CardData) -> None:
        super().__init__(WARNING if item.error_message else None)
        self.item = item
        self.status_message = StatusMessage()
        self.buttons: dict[str, QPushButton] = {}
        self.confirm_button: QPushButton | None = None
        self._confirmation_row: QWidget | None = None
        text_widget = Form()
        text_widget.column.setSpacing(2)
        # Use one absolute alignment, so that a right-to-left title stays above its left-to-right path.
        alignment = Qt.AlignmentFlag.AlignRight if self.isRightToLeft() else Qt.AlignmentFlag.AlignLeft
        for label, text in (
            (PlainTextLabel(bold=True), item.title),
            (PlainTextLabel(muted=True), item.detail),
            (PlainTextLabel(), item.error_message),
        ):
            label.setAlignment(alignment | Qt.AlignmentFlag.AlignAbsolute | Qt.AlignmentFlag.AlignVCenter)
            text_widget.add_widgets(label)
            label.show_text(insert_break_points(truncate_text(text, MAX_TEXT_CHARS)))
        for action in item.actions:
            widget = create_button(
                action.label,
                partial(self._show_confirmation, action)
                if action.question
                else partial(action.callback, self),
            )
            widget.setAccessibleName(f"{action.label.rstrip('…')}: {truncate_text(item.title, 100)}")
            self.buttons[action.label] = widget
        self.column.addWidget(create_row_widget(text_widget, *self.buttons.values(), grow=text_widget))
        self.column.addWidget(self.status_message)

    def _show_confirmation(self, action: CardAction) -> None:
        def on_answer(is_confirmed: bool) -> None:
            self.buttons[action.label].setFocus()
            self._hide_confirmation()
            if is_confirmed:
                action.callback(self)

        self._hide_confirmation()
        question, keep_button = (
            PlainTextLabel(action.question),
            create_button(tr("Keep"), partial(on_answer, False)),
        )
        self.confirm_button = create_button(action.label.rstrip("…"), partial(on_answer, True))
        self._confirmation_row = create_row_widget(question, self.confirm_button, keep_button, grow=question)
        self.column.insertWidget(1, self._confirmation_row)
        keep_button.setFocus()

    def _hide_confirmation(self) -> None:
        if self._confirmation_row:
            self._confirmation_row.hide()
            self._confirmation_row.deleteLater()
        self._confirmation_row = self.confirm_button = None


class CardList(Form):
    def __init__(self, name: str, hint: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.column.setSpacing(6)
        self.cards: dict[Hashable, Card] = {}
        self.status_message = StatusMessage()  # status of loading the list
        self.empty = Panel()
        text_widget = PlainTextLabel(hint, muted=True)
        text_widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
        text_widget.setMargin(12)
        self.empty.column.addWidget(text_widget)
        self.add_widgets(self.empty, self.status_message)
        self.empty.hide()

    def show_items(self, items: Sequence[CardData]) -> None:
        """Display `items`. Unchanged cards are reused, which preserves keyboard focus."""
        items_by_key = {item.key: item for item in items}
        for key in [key for key, card in self.cards.items() if card.item != items_by_key.get(key)]:
            self.column.removeWidget(card := self.cards.pop(key))
            card.hide()
            card.deleteLater()
        for index, item in enumerate(items_by_key.values()):
            if item.key not in self.cards:
                self.cards[item.key] = Card(item)
                self.column.insertWidget(index, self.cards[item.key])
        self.empty.setVisible(not items)
