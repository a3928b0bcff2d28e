"""Recognises the fields whose content must not be stored."""

import re

from app.screens.screen import Target

# Desktop programs and many pages mark a card field by its label alone.
_CARD_NUMBER_LABEL = re.compile(r"card|karte|carte|tarjeta|cart[aã]|kaart|карт|カード|卡", re.I)
_SECURITY_CODE_LABEL = re.compile(
    r"\b(?:cv[cvn]2?|csc|pin)\b|(?:security|card|verification) (?:code|value)|prüf(?:nummer|ziffer)"
    r"|sicherheitscode|cryptogramme|código de seguridad|セキュリティコード|安全码",
    re.I,
)


def is_card_entry(target: Target, text: str) -> bool:
    """Return True if `text`, typed into `target`, is a card number, a part of one, or a security code."""
    digits = re.sub(r"[\s-]", "", text)
    return digits.isdecimal() and (target.card_field or is_labelled_card_entry(target.element.name, text))


def is_labelled_card_entry(label: str, text: str) -> bool:
    digits = re.sub(r"[\s-]", "", text)
    if not digits.isdecimal():
        return False
    if len(digits) in (3, 4):
        return bool(_SECURITY_CODE_LABEL.search(label))
    return 13 <= len(digits) <= 19 and bool(_CARD_NUMBER_LABEL.search(label))
