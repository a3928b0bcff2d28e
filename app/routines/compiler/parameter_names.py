"""Chooses a parameter's name by rules, for when no model proposes one."""

import re

from app.routines.compiler import calendar_text
from app.routines.compiler.parameters import ParameterExtractor, slugify
from app.routines.compiler.traced_actions import TracedAction

MAX_PLACEHOLDER_WORDS = 2  # a longer placeholder is an instruction, such as "Leave a comment"
MIN_NOUN_LENGTH = 6  # a shorter word before a value is often a preposition or an article
MIN_ID_NOUN_LENGTH = 4
# A format such as yyyy-mm-dd, or an example such as ada@example.com.
_FORMAT_HINT = re.compile(r"\W*(?:(\w)\1+\W*){2,}|.*@.*|.*://.*|[\W\d]*", re.I)


def choose_field_name(action: TracedAction, extractor: ParameterExtractor) -> str:
    """Prefer the field's label, then the request's word for the value, and then the field's markup."""
    if action.spec.text_argument == "path":
        return slugify(action.part_name, "file")
    if action.trace.desktop and action.trace.desktop.label:
        return slugify(action.trace.desktop.label)
    text = action.text.strip()
    default = "choice" if action.step.tool == "select" else "date" if calendar_text.is_date(text) else "text"
    default = "code" if action.is_one_time_code else default
    if not (element := action.trace.on) or action.boxes:
        return default
    label = element.name if element.named or not element.label else element.label
    is_instruction = len(label.split()) > MAX_PLACEHOLDER_WORDS and (
        element.is_placeholder or not element.named
    )
    is_format = bool(_FORMAT_HINT.fullmatch(label))
    if not (is_instruction or is_format):
        return slugify(label, default)
    noun = extractor.get_preceding_word(text)
    markup_words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", element.field_name.rpartition("[")[2])
    if len(noun) >= MIN_NOUN_LENGTH or (
        len(noun) > 3 and noun.casefold() in f"{label} {markup_words}".casefold()
    ):
        return slugify(noun)
    if len(markup_words.strip()) > 2:
        return slugify(markup_words, default)
    return default if is_format else slugify(max(reversed(label.split()), key=len), default)


def choose_id_name(value: str, extractor: ParameterExtractor, default: str) -> str:
    """Return "issue" for the 12 of "issue #12"."""
    noun = extractor.get_preceding_word(value)
    return slugify(noun) if len(noun) >= MIN_ID_NOUN_LENGTH and any(map(str.isdigit, value)) else default
