"""Finds a value in a write request, also after the site has reformatted it, and lists the request's ids."""

import calendar
import contextlib
import hashlib
import html
import json
import re
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from app.screens.browser.write_policy import get_leaf_name, has_word, split_words
from app.screens.browser.write_request import Field, PausedRequest, flatten_json
from app.screens.matching.templates import SPACED_SCRIPT_CHARACTERS
from app.system.text import normalize_for_search, normalize_text

# Parts of a request that have no field name.
PATH_FIELD, NAME_FIELD, BODY_FIELD = "(path)", "(field name)", "(body)"
MAX_COMPARED_CHARS = 1000  # of a value
MAX_SCALAR_CHARS = 40  # longer text is no number, date or time
MIN_DISTINCTIVE_CHARS = 3
MIN_CODE_CHARS = 5
MAX_IDS = 20
_NUMBER = re.compile(r"[^\w-]*(?:[a-z]{3} )?(-?)[^\w-]*(\d(?:[\d.,' ]*\d)?) ?(?:[^\w]*|[a-z]{1,3})")
_LIST_MARKER = re.compile(r"^\s*\d+[.)]\s")
_MONTHS = frozendict({name.lower(): str(number) for number, name in enumerate(calendar.month_abbr) if name})
_ID_NAME = re.compile(r"(?:^| )(?:ids?|pk|[gu]uid)$")
_VOLATILE_NAME = re.compile(
    r"(?i)\b(?:version|rev(?:ision)?|etag|ts|timestamp|(?:updated|modified) (?:at|on))$"
)
_VOLATILE_VALUE = re.compile(r"1\d{9}(?:\d{3})?|\d{4}-\d\d-\d\dT.*")  # a timestamp
_ID_VALUE = re.compile(r"(?!v\d+$)(?=.*\d)[\w.:=+-]{1,64}")


class RecordId(NamedTuple):
    field: str
    noun: str  # what it is the id of, from its field's name or the preceding path segment
    value: str
    is_primary: bool  # the id of the record that the request addresses, and not of a related one

    @property
    def digest(self) -> str:
        return compute_digest(self.field, self.value)


def compute_digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(map(normalize_text, texts)).encode(errors="replace")).hexdigest()[:8]


def is_id_value(text: str) -> bool:
    return bool(_ID_VALUE.fullmatch(text))


def is_distinctive(value: str) -> bool:
    """Return False for a value such as "1", which a request may also contain by coincidence."""
    return len(value.strip()) >= (MIN_DISTINCTIVE_CHARS if value.isascii() else 2)


def list_parts(request: PausedRequest) -> list[Field]:
    """Return all the text of `request`. Indices and ids in a field's name are replaced by "#"."""
    parts = [(PATH_FIELD, segment) for segment in request.path_segments]
    for name, value in request.fields:
        parts += [(re.sub(r"\d+", "#", name), value), (NAME_FIELD, name)]
    return parts if request.body_fields or not request.body else [*parts, (BODY_FIELD, request.body)]


def find_carrying_fields(request: PausedRequest, value: str, aliases: Collection[str] = ()) -> list[str]:
    """Return the fields that contain `value`, or equal one of `aliases`, such as an option's value."""
    fields = (name for name, text in list_parts(request) if text in aliases or contains_value(text, value))
    return list(dict.fromkeys(fields))


def contains_value(text: str, value: str) -> bool:
    """Return True if `text` has `value` as whole words, or is the same number, date, time or code."""
    if not (value := value.strip()[:MAX_COMPARED_CHARS]) or not text:
        return False
    if len(text) <= MAX_SCALAR_CHARS >= len(value):
        if _parse_scalars(text) & _parse_scalars(value) or _is_same_code(text, value):
            return True
        if (numbers := _parse_numbers(text)) and (expected_numbers := _parse_numbers(value)):
            return any(numbers & {number, number * 100, number / 100} for number in expected_numbers)
    if len(value) == MAX_COMPARED_CHARS:
        value = value.rpartition(" ")[0] or value
    if not (lines := [words for line in value.splitlines() if (words := _join_words(line, is_line=True))]):
        return value in text
    return any(all(_has_words(variant, line) for line in lines) for variant in _decode_text(text))


def list_record_ids(request: PausedRequest, entered_values: Collection[str] = ()) -> list[RecordId]:
    """Return the ids in the path and in fields that are named as ids. `entered_values` are not ids."""
    segments = request.path_segments
    indices = [index for index, segment in enumerate(segments) if is_id_value(segment)]
    ids = [
        RecordId(
            PATH_FIELD, get_noun(segments[index - 1]) * (index > 0), segments[index], index == indices[-1]
        )
        for index in indices
    ]
    for name, value in list_plain_fields(request):
        words = split_words(name).lower()
        if _ID_NAME.search(words) and len(ids) < MAX_IDS:
            is_primary = bool(_ID_NAME.fullmatch(get_leaf_name(name).lower()))
            if is_primary or value not in entered_values:
                ids.append(RecordId(re.sub(r"\d+", "#", name), get_noun(words), value, is_primary))
    return ids


def compute_record_digest(request: PausedRequest, entered_values: Collection[str]) -> str:
    """Return a digest of what the task did not enter, or "" if none of that can be an id.

    It is equal for two requests that differ only in entered values, tokens, times and version counters.
    """
    ids = [(record_id.field, record_id.value) for record_id in list_record_ids(request, entered_values)]
    fields = [
        (name, text)
        for name, text in list_plain_fields(request)
        if not (_VOLATILE_NAME.search(split_words(name)) or _VOLATILE_VALUE.fullmatch(text))
        and not any(contains_value(text, value) or contains_value(name, value) for value in entered_values)
    ]
    if not (ids or any(is_id_value(text) for _, text in fields)):
        return ""
    return compute_digest(
        *request.path_segments, *(f"{name}={text}" for name, text in sorted({*ids, *fields}))
    )


def get_noun(name: str) -> str:
    """Return "custo" for both "customers" and "issue[customer_id]"."""
    words = _ID_NAME.sub("", split_words(name).lower()).split()
    return words[-1].removesuffix("s")[:5] if words else ""


def list_plain_fields(request: PausedRequest) -> list[Field]:
    return [(name, value) for name, value in request.fields if value and not has_word("secret_fields", name)]


@lru_cache(maxsize=512)
def _join_words(text: str, *, is_line: bool = False) -> str:
    text = _LIST_MARKER.sub("", text) if is_line else text  # an editor turns it into markup
    return " ".join(re.findall(r"[^\W_]+", normalize_for_search(text)))


def _has_words(text: str, words: str) -> bool:
    if words not in text:
        return False
    letter = f"[{SPACED_SCRIPT_CHARACTERS}]"
    start = f"(?<!{letter})" if re.match(letter, words[0]) else ""
    end = f"(?!{letter})" if re.match(letter, words[-1]) else ""
    return bool(re.search(start + re.escape(words) + end, text))


@lru_cache(maxsize=256)
def _decode_text(text: str) -> tuple[str, ...]:
    """Return the words of `text` as plain text, and as each encoding that an editor may have applied."""
    variants = [text, unquote(text)]
    if text.startswith(("{", "[", '"')):
        with contextlib.suppress(ValueError, RecursionError):
            variants.append("\n".join(value for _, value in flatten_json(json.loads(text))))
    if "<" in text or "&" in text:
        variants += [html.unescape(re.sub(r"<[^<>]*>", " ", variant)) for variant in variants]
    return tuple(map(_join_words, dict.fromkeys(variants)))


def _is_same_code(text: str, value: str) -> bool:
    """An input mask adds separators to a phone or account number, and a site may add a country prefix."""
    if re.fullmatch(r"-?[\d ,']*\.\d+|[\d .']*,\d\d?|-\d+", value):  # an amount
        return False
    characters, expected = (_join_words(part).replace(" ", "") for part in (text, value))
    if len(expected) < MIN_CODE_CHARS or re.fullmatch(r"-?\d+[.,]\d+|-\d+", text):
        return False
    return characters == expected or (text.startswith("+") and characters.endswith(expected.lstrip("0")))


@lru_cache(maxsize=1024)
def _parse_numbers(text: str) -> frozenset[Decimal]:
    """Return each number that `text` can mean. "1,200" has two meanings."""
    if not (match := _NUMBER.fullmatch(normalize_text(text).replace("\u2212", "-"))):
        return frozenset()
    numbers = set()
    for point, separators in ((".", ",' "), (",", ".' ")):
        integer = rf"\d+(?:(?:[{separators}]\d{{2,3}})*[{separators}]\d{{3}})?"
        if parts := re.fullmatch(rf"({integer})(?:[{point}](\d+))?", match[2]):
            numbers.add(Decimal(f"{match[1]}{re.sub(r'\D', '', parts[1])}.{parts[2] or ''}"))
    return frozenset(numbers)


@lru_cache(maxsize=1024)
def _parse_scalars(text: str) -> frozenset[object]:
    """Return each date that `text` can mean or, if it has none, its time of day."""
    if dates := frozenset(_parse_dates(text.strip().lower())):
        return dates
    if not (match := re.fullmatch(r"(\d\d?):(\d\d)(?::\d\d)? ?(?:([ap])\.?m\.?)?", text.strip().lower())):
        return frozenset()
    hour = int(match[1]) % 12 + 12 * (match[3] == "p") if match[3] else int(match[1])
    return frozenset([(hour, int(match[2]))])


def _parse_dates(text: str) -> Iterator[date]:
    if re.fullmatch(r"\d{9,10}|\d{12,13}", text):  # a Unix time
        moment = datetime.fromtimestamp(int(text) / (1000 if len(text) > 10 else 1), UTC)
        if moment.second == moment.microsecond == 0:
            yield from (moment.date(), moment.astimezone().date())
        return
    with contextlib.suppress(ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(text.upper())
        yield from (moment.date(), moment.astimezone().date())  # local midnight is another day in UTC
        return
    tokens = re.findall(r"\d+|[a-z]{3,}", re.sub(r"\d\d?:\d\d.*", "", text))
    numbers = [int(number) for token in tokens if (number := _MONTHS.get(token[:3], token)).isdecimal()]
    if len(numbers) != 3:
        return
    first, second, third = numbers
    orders = [(first, second, third)] if first > 31 else [(third, second, first), (third, first, second)]
    for year, month, day in orders:
        with contextlib.suppress(ValueError, OverflowError):
            yield date(year + 2000 * (year < 100), month, day)
