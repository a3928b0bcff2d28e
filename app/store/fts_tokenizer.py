"""Prepares text and queries for SQLite's full-text search.

SQLite's tokenizer splits at spaces, which Chinese and Japanese do not use. Such text is indexed and searched
as overlapping character bigrams, which needs no dictionary.
"""

import re

from app.system.text import normalize_unicode

TOKENIZER = "porter unicode61 remove_diacritics 2"
MAX_TERMS = 32
PREFIX_CHARS = 5

_UNSPACED_SCRIPTS = "\u3040-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED_SCRIPTS}]+")
_TERM = re.compile(f"([{_UNSPACED_SCRIPTS}]+)|[^\\W_{_UNSPACED_SCRIPTS}]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CAMEL_CASE = re.compile(r"\b[A-Za-z][a-z]+(?:[A-Z][a-z]+)+")
_STOP_WORDS_TEXT = """a about am an and any are as at be been but by can could did do does for from had
has have how i
if in into is it its me my of on or our please s should so some t than that the their them then there these
they this to us was we were what when where which who why will with would you your
什么 怎么 如何 哪里 哪些 请问"""
_STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())


def tokenize_for_index(text: str) -> str:
    """Stored indexes depend on this: a change to it needs a migration that rebuilds them."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(
            lambda run: f" {' '.join(_list_bigrams(run[0]))} {run[0][-1]} ", normalize_unicode(text)
        )
    return " ".join([text, *(_CAMEL_CASE_BOUNDARY.sub(" ", name) for name in _CAMEL_CASE.findall(text))])


def tokenize_query(query: str) -> list[str]:
    """Return the search terms of `query`, each quoted so that FTS5 does not parse it as syntax."""
    words: list[str] = []
    for term in _TERM.finditer(normalize_unicode(query).lower()):
        words += (term[1] and _list_bigrams(term[1])) or [term[0]]
    significant_words = [word for word in words if word not in _STOP_WORDS] or words
    # A single character is searched as a prefix: it starts a bigram, or ends a run.
    quoted_terms = (
        f'"{word}"*' if len(word) == 1 and _UNSPACED_RUN.match(word) else f'"{word}"'
        for word in significant_words
    )
    return list(dict.fromkeys(quoted_terms))[:MAX_TERMS]


def tokenize_prefixes(query: str) -> list[str]:
    """Return prefix terms: each character of an unspaced script, and the start of each long word.

    The latter match inflected words in languages that the English stemmer does not cover.
    """
    prefixes: list[str] = []
    for term in _TERM.finditer(normalize_unicode(query).lower()):
        if term[1]:
            prefixes += term[1]
        elif len(term[0]) >= PREFIX_CHARS and term[0] not in _STOP_WORDS:
            prefixes.append(term[0][:PREFIX_CHARS])
    return [f'"{prefix}"*' for prefix in dict.fromkeys(prefixes)][:MAX_TERMS]


def _list_bigrams(run: str) -> list[str]:
    return [run[index : index + 2] for index in range(len(run) - 1)]
