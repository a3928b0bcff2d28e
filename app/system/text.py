"""Text normalization for comparison. Stored routines and search indexes depend on these results."""

import re
import unicodedata

# NUL, accents, and the vowel points of Hebrew and Arabic, which users omit from a query.
_MARKS = re.compile("[\0\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_QUOTES = str.maketrans("‘’“”„", '\'\'"""')


def normalize_unicode(text: str) -> str:
    """Replace compatibility characters, such as ligatures and full-width letters."""
    return unicodedata.normalize("NFKC", text)


def fold_case(text: str) -> str:
    return normalize_unicode(text).casefold()


def normalize_text(text: str) -> str:
    """Ignore case, compatibility characters and spacing."""
    return " ".join(fold_case(text).split())


def normalize_for_search(text: str) -> str:
    """Like `normalize_text`, but also ignore diacritics and the style of quotation marks."""
    unmarked = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_QUOTES)
    return unicodedata.normalize("NFC", " ".join(unmarked.split()))
