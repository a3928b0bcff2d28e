"""Text templates: `{name}` is a variable, `{#}` a number or code, `{*}` any words, and `{{` a brace.

`{name[3]}` is the third character of a variable, and `{name[3:]}` its characters from the third on.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from app.store.secrets import SECRET_PLACEHOLDER
from app.system.text import fold_case, normalize_text

NAME_PATTERN = r"[^\W\d]\w*"
# A word that contains a digit, such as 42, 1,200.50, 12:30 or INV-7a.
NUMBER_PATTERN = r"(?:[A-Za-z]++[-_]?)*+\d[A-Za-z\d]*+(?:(?:[-_/][A-Za-z\d]|[.,:]\d)[A-Za-z\d]*+)*+"
_TOKEN = re.compile(
    rf"{SECRET_PLACEHOLDER.pattern}|\{{\{{|\}}\}}"
    rf"|\{{(?P<gap>{NAME_PATTERN}|[#*])(?P<slice>(?<=\w)\[(?P<start>[1-9]\d?)(?P<is_open>:)?\])?\}}"
    r"|(?P<stray>[{}])"
)
SPACED_SCRIPT_CHARACTERS = "0-9A-Za-zÀ-ӿ"  # other scripts do not mark word boundaries
_WORD_BOUNDARY = f"(?:(?<![{SPACED_SCRIPT_CHARACTERS}])|(?![{SPACED_SCRIPT_CHARACTERS}]))"
_WILDCARD_PATTERNS = {"#": f"[-−]?{NUMBER_PATTERN}", "*": f"{_WORD_BOUNDARY}.*?{_WORD_BOUNDARY}"}

Values = Mapping[str, str]


def escape_template(text: str) -> str:
    """Return a pattern that matches `text` literally. A secret's placeholder is preserved."""
    return re.sub(
        rf"{SECRET_PLACEHOLDER.pattern}|[{{}}]", lambda match: match[0] * (1 if match[1] else 2), text
    )


def list_placeholders(pattern: str) -> list[str]:
    """Return the placeholders in `pattern`. Raise ValueError for an unmatched brace."""
    tokens = list(_TOKEN.finditer(pattern))
    if any(token["stray"] for token in tokens):
        raise ValueError(
            f'"{pattern}" has a stray brace. Write {{name}} for a value, {{{{ or }}}} for a brace'
        )
    return [token["gap"] for token in tokens if token["gap"]]


def list_variable_names(pattern: str) -> list[str]:
    return [
        placeholder for placeholder in list_placeholders(pattern) if placeholder not in _WILDCARD_PATTERNS
    ]


def rename_variable(pattern: str, old_name: str, new_name: str) -> str:
    return _TOKEN.sub(
        lambda token: f"{{{new_name}{token['slice'] or ''}}}" if token["gap"] == old_name else token[0],
        pattern,
    )


def render_template(pattern: str, values: Values, encode: Callable[[str], str] = str) -> str:
    """Substitute `values` into `pattern`. A placeholder without a value becomes an ellipsis."""
    return "".join(
        text + ("" if placeholder is None else encode(values[placeholder]) if placeholder in values else "…")
        for text, placeholder in _split_template(pattern, values)
    )


def matches_template(pattern: str, text: str, values: Values) -> bool:
    return _compile_template(pattern, tuple(values.items()), "").fullmatch(normalize_text(text)) is not None


def capture_value(pattern: str, text: str, values: Values, name: str) -> str | None:
    """Return the part of `text` that matches the placeholder `name`, in its original case."""
    match = _compile_template(pattern, tuple(values.items()), name).fullmatch(" ".join(text.split()))
    return match["value"] if match else None


def _split_template(pattern: str, values: Values) -> list[tuple[str, str | None]]:
    """Return (literal text, following placeholder) pairs. A slice of a value becomes literal text."""
    segments: list[tuple[str, str | None]] = []
    position = 0
    for token in _TOKEN.finditer(pattern):
        literal = "" if token["gap"] else token[0] if token[1] else token[0][0]
        placeholder = token["gap"]
        if token["slice"] and placeholder in values:
            characters = "".join(values[placeholder].split())[int(token["start"]) - 1 :]
            literal, placeholder = characters if token["is_open"] else characters[:1], None
        segments.append((pattern[position : token.start()] + literal, placeholder))
        position = token.end()
    return [*segments, (pattern[position:], None)]


@lru_cache(maxsize=256)
def _compile_template(
    pattern: str, values: tuple[tuple[str, str], ...], capture_name: str
) -> re.Pattern[str]:
    def escape_literal(text: str) -> str:
        text = re.sub(r"\s+", " ", text)
        return re.escape(text if capture_name else fold_case(text))

    values_by_name, regex_parts = dict(values), []
    for text, placeholder in _split_template(pattern.strip(), values_by_name):
        regex_parts.append(escape_literal(text))
        if placeholder == capture_name:
            regex_parts.append("(?P<value>.+?)")
        elif placeholder:
            regex_parts.append(
                _WILDCARD_PATTERNS.get(placeholder) or escape_literal(values_by_name[placeholder].strip())
            )
    return re.compile("".join(regex_parts), re.IGNORECASE)
