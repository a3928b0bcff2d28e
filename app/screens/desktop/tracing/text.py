"""Compares a document's text before and after typing."""

import hashlib
import re

from app.protocol.desktop_trace import CursorPosition
from app.system.text import normalize_text

MAX_CONTEXT_CHARS = 80


def compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def normalize_typed_text(text: str) -> str:
    """Ignore what a word processor corrects during typing: case, spacing, quotation marks and dashes."""
    return normalize_text(re.sub(r"""["'\u2018-\u201f«»]""", "", re.sub("[-\u2013\u2014]+", "-", text)))


def contains_text(document_text: str, text: str) -> bool:
    return normalize_typed_text(text) in normalize_typed_text(document_text)


def find_cursor_position(before: str, after: str, typed_text: str) -> CursorPosition | None:
    """Return the end of `before` at which inserting `typed_text` gives `after`, if any."""

    def is_typed_text(text: str) -> bool:
        return [*map(normalize_typed_text, text.split("\n"))] == [
            *map(normalize_typed_text, typed_text.split("\n"))
        ]

    if after.startswith(before) and is_typed_text(after[len(before) :]):
        return "end" if before[-1:] not in ("", "\n") else "new_line"
    return "start" if after.endswith(before) and is_typed_text(after[: len(after) - len(before)]) else None


def get_preceding_line(before: str, after: str, typed_text: str) -> str:
    """Return the last line that is not blank before the position at which `typed_text` was inserted."""
    differences = (index for index, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    index = next(differences, min(len(before), len(after)))
    # The typed text may begin like the text that follows it, which lengthens the common prefix.
    start = after.rfind(typed_text, max(index - len(typed_text), 0), index + len(typed_text))
    return after[: index if start < 0 else start].rstrip().rpartition("\n")[2][-MAX_CONTEXT_CHARS:]
