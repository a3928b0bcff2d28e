"""Finds secret values in text and replaces them.

A distinctive value, such as an IBAN or `tr0ub4dor`, is replaced everywhere. A common value, such as
`4821` or `admin`, also occurs by chance, so it is replaced only as a whole word and only where the context
identifies it: on its own site, or after a label such as "PIN".
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, quote_plus, urlsplit

SECRET_PLACEHOLDER = re.compile(r"\{\{secret:([\w.-]+)\}\}")
MASK = "••••••"  # replaces a typed value that is not a saved secret
MIN_DISTINCTIVE_LENGTH = 6
MAX_COMMON_LENGTH = 8  # of a plain word or number
MIN_PREFIX_LENGTH = 4  # of a truncated value that is still replaced
MAX_PREFIX_LENGTH = 80

_REPLACEMENT = re.compile(rf"{SECRET_PLACEHOLDER.pattern}|\[key\]|\[token\]")
_URL_PREFIX = re.compile(r"https?://[^\s\"<>]*\Z")
_ELEMENT_REF = re.compile(r"^\[\d+\]", re.M)
_LETTER = "A-Za-zÀ-ӿ"  # of scripts that separate words with spaces
_SEPARATOR = r"[\s\u00ad\u200b-\u200f\u2060\u2010-\u2015\u2212.·-]"
_GROUP_SEPARATOR = rf"(?:{_SEPARATOR}|[+|]|%20|%C2%A0|%E2%80%AF|&nbsp;|\\[nt]){{0,3}}"
_ACCOUNT_NUMBER = re.compile(r"[0-9]{9,}|[A-Za-z]{2}[0-9]{2}[A-Za-z0-9]{11,30}")
_LABEL = (
    r"(?:(?<![a-z])(?:pin(?: code)?|pass(?:word|wort|code|phrase)|pwd|kennwort|mot de passe|contraseña|пароль"
    r"|cv[cv]2?|csc|security code|prüfnummer)|密码)"
)
_PRECEDING_LABEL = re.compile(
    rf"{_LABEL}(?: (?:for|of) [^\n.,;:]{{1,30}}? is| is| ist| was|是)?[ :：=\"'/]{{0,5}}\Z", re.I
)
_LABEL_SEARCH_LENGTH = 60


def get_url_origin(url: str) -> str:
    """Return the origin of `url`, such as https://example.com, or "" if it is not an HTTP(S) URL."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return ""
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    is_default_port = port in (None, 443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{host}" + ("" if is_default_port else f":{port}")


def list_encodings(value: str) -> set[str]:
    """Return the forms in which a page can echo `value`: verbatim, JSON-escaped and URL-encoded."""
    return {
        value,
        json.dumps(value, ensure_ascii=False)[1:-1],
        quote(value),
        quote(value, safe="!*'()"),
        quote_plus(value),
        quote_plus(value, safe="*").replace("~", "%7E"),
    }


@dataclass(frozen=True, repr=False)
class RedactionRule:
    value: str
    replacement: str
    sites: frozenset[str] | None = None  # the origins or programs that `value` belongs to; None for all

    @cached_property
    def is_common(self) -> bool:
        value = self.value
        is_plain = (value.isalpha() or value.isdigit()) and len(value) <= MAX_COMMON_LENGTH
        return is_plain or len(value) < MIN_DISTINCTIVE_LENGTH

    @cached_property
    def search_term(self) -> str:
        """A substring of every untruncated encoding, for a prefilter that ignores ASCII case."""
        term = max(re.findall(r"[A-Za-z0-9]+", self.value), key=len, default="")
        return term[:2] if self._account_number else term

    def find_spans(self, text: str, sites: Collection[str] | None) -> Iterator[tuple[int, int]]:
        for match in self._pattern.finditer(text):
            if not self.is_common or self._is_identified(match, sites):
                yield match.span()

    @cached_property
    def _account_number(self) -> str | None:
        """`value` without separators, if it is an IBAN or a long number, which pages print in groups."""
        compact = re.sub(_SEPARATOR, "", self.value)
        return compact if _ACCOUNT_NUMBER.fullmatch(compact) else None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        value = self.value
        variants = list_encodings(value) if self.is_common else {*list_encodings(value), value.casefold()}
        body = "|".join(map(re.escape, sorted(variants, key=len, reverse=True)))
        if self.is_common:
            # Not a part of a longer word, a decimal, a date or an identifier such as 2024-4821.
            start = rf"(?:(?<![0-9{_LETTER}])(?<![0-9][.,-])|(?<=%[0-9A-F]{{2}}))"
            return re.compile(rf"{start}(?:{body})(?![0-9{_LETTER}]|[.,-][0-9])")
        separator = ""
        if self._account_number:
            value, separator = self._account_number, _GROUP_SEPARATOR
            body = separator.join(value)
        head, tail = value[:MIN_PREFIX_LENGTH], value[MIN_PREFIX_LENGTH:MAX_PREFIX_LENGTH]
        optional_tail = "".join(f"(?:{separator}{re.escape(character)})?+" for character in tail)
        truncated = rf"(?<!\w){separator.join(map(re.escape, head))}{optional_tail}(?= ?…)"
        if value.isdigit() or value.isalpha():
            adjacent = "[0-9]" if value.isdigit() else f"[{_LETTER}]"
            body = rf"(?:(?<!{adjacent})|(?<=%[0-9A-F]{{2}}))(?:{body})(?!{adjacent})"
        return re.compile(f"(?={re.escape(value[0])}|[%+\\\\])(?:{body}|{truncated})", re.I)

    def _is_identified(self, match: re.Match[str], sites: Collection[str] | None) -> bool:
        """Return True if this occurrence of a common value is the secret and not a coincidence."""
        text, start = match.string, match.start()
        if self.sites is None or _PRECEDING_LABEL.search(text, max(0, start - _LABEL_SEARCH_LENGTH), start):
            return True
        if start and _ELEMENT_REF.match(text, start - 1):
            return False
        if url := _URL_PREFIX.search(text, text.rfind("\n", 0, start) + 1, start):
            return url[0].endswith("=") and get_url_origin(url[0]) in self.sites
        if sites is not None:
            return not self.sites.isdisjoint(sites)
        hosts = [site.rpartition("://")[2] for site in self.sites]
        return any(text.strip() == self.value or host in text for host in hosts)


def redact_values(text: str, rules: Iterable[RedactionRule], sites: Collection[str] | None = None) -> str:
    """Replace the value of each rule in one pass, leaving existing placeholders intact.

    `sites` are the origins or programs that `text` came from. With None, as for a chat message, they are
    the sites that `text` mentions. Of two rules that match the same span, the earlier one wins.
    """
    matches = [(*span, rule.replacement) for rule in rules for span in rule.find_spans(text, sites)]
    if not matches:
        return text
    existing = [(*match.span(), match[0]) for match in _REPLACEMENT.finditer(text)]
    parts, offset = [], 0
    for start, end, replacement in sorted([*existing, *matches], key=lambda match: (match[0], -match[1])):
        if start >= offset:
            parts += [text[offset:start], replacement]
        offset = max(offset, end)
    return "".join([*parts, text[offset:]])
