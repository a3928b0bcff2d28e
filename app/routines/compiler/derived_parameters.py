"""Parameterizes values that a task entered in another format than its request, such as 2027-03-05.

The conversion (here from "5 March") cannot be applied to another value, and a replay must not silently enter
the recorded one. Each derived value therefore becomes a parameter, which must be passed together with the
parameters that it appears to be derived from.
"""

import re

from app.routines.compiler import calendar_text
from app.routines.compiler.parameters import ParameterExtractor, extract_stems, is_short
from app.routines.schema import ParameterKind
from app.screens.matching import templates
from app.screens.tracing.provenance import find_numbers
from app.store.secrets import SECRET_PLACEHOLDER
from app.system.text import normalize_text

MAX_SOURCE_WORDS = 4  # a longer value shares words with other texts by chance
_WORD = re.compile(rf"[{templates.SPACED_SCRIPT_CHARACTERS}]+")


def parameterize_text(
    hint: str, text: str, extractor: ParameterExtractor, kind: ParameterKind = "text"
) -> str:
    """Return a pattern for `text`, which contains no known value verbatim."""
    if extractor.is_frozen or not text.strip() or SECRET_PLACEHOLDER.search(text):
        return templates.escape_template(text)
    source_names = _find_source_names(text, extractor)
    follows = tuple(name for name in source_names if name in extractor.parameters)
    # A value derived from screen content or from the current date differs on each run.
    is_required = len(follows) < len(source_names) or (not follows and _is_unmentioned_date(text, extractor))
    name = extractor.add_parameter(hint, text.strip(), kind=kind, required=is_required, follows=follows)
    return text.replace(text.strip(), f"{{{name}}}")


def parameterize_fragments(hint: str, pattern: str, extractor: ParameterExtractor) -> dict[str, str]:
    """Map each derived value in the literal text of `pattern` to its parameter name."""
    literal_text = SECRET_PLACEHOLDER.sub(" ", templates.render_template(pattern, {}))
    fragments = calendar_text.find_dates(literal_text)
    for fragment in fragments:
        literal_text = literal_text.replace(fragment, "…")
    for word in _WORD.finditer(literal_text):
        is_name = word[0][0].isupper() and literal_text[: word.start()].strip()[-1:] not in ".!?"
        is_in_request = (is_name or word[0].isdigit()) and extractor.is_unused(word[0])
        is_derived = not extractor.is_unused(word[0]) and _find_source_names(word[0], extractor)
        fragments += [word[0]] * bool(is_in_request or is_derived)
    names_by_fragment = {
        text: templates.list_variable_names(parameterize_text(hint, text, extractor))
        for text in dict.fromkeys(fragments)
    }
    return {text: names[0] for text, names in names_by_fragment.items() if names}


def _find_source_names(text: str, extractor: ParameterExtractor) -> list[str]:
    is_date, text_tokens = calendar_text.is_date(text), _extract_tokens(text)

    def is_source(value: str) -> bool:
        value_tokens = _extract_tokens(value)
        if is_date:
            return len(value_tokens) > 1 and any(token.isdigit() for token in value_tokens & text_tokens)
        is_substring = any(len(token) > 4 and token in normalize_text(text) for token in value_tokens)
        return len(value.split()) <= MAX_SOURCE_WORDS and bool(is_substring or value_tokens & text_tokens)

    return [name for name, value in extractor.values.items() if is_source(value)]


def _extract_tokens(text: str) -> set[str]:
    if calendar_text.is_date(text) or find_numbers(text) != [text]:
        text = re.sub(r"0*(\d+)|_", r" \1 ", text.split("@")[0])
    text = (
        re.sub(r"\b[a-z]{3}\b", " ", text) if " " in text.strip() else text
    )  # mostly articles and prepositions
    return {stem for stem in extract_stems(text) if stem.isdigit() or not is_short(stem)}


def _is_unmentioned_date(text: str, extractor: ParameterExtractor) -> bool:
    if not calendar_text.is_date(text):
        return False
    digit_groups = re.findall(r"\d+", text.split("T")[0] if text[0].isdigit() else text)
    days = digit_groups[:3][-1:] if len(digit_groups[0]) == 4 else digit_groups[:2]
    return {int(day) for day in days}.isdisjoint(map(int, re.findall(r"\d{1,4}", extractor.literal_text)))
