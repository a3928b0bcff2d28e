"""Finds dates and times in text of any language, by the Unicode CLDR names in calendar_names.json."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cache

import resources
from app.screens.matching.templates import SPACED_SCRIPT_CHARACTERS

_START, _END = f"(?<![{SPACED_SCRIPT_CHARACTERS}])", f"(?![{SPACED_SCRIPT_CHARACTERS}])"
_DAY = r"(?<!\d)[0-3]?\d(?!\d)(?:[^\W\d]{1,2}\b|\.)?"  # with an ordinal suffix
_LINK = r"[ /-](?:[^\W\d]{2} )?"  # as in "5 of March" and "5 de marzo"
_NUMERIC_DATE = (
    r"(?<![\d.])(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.]) ?\d\d?\2 ?(?:\d{4}|\d\d)"
    r"|(?:\d{4} ?[年년] ?)?\d\d? ?[月월] ?\d\d? ?[日号일])(?!\.?\d)"
)
_TIME = r"(?:(?:,? |T)\d\d?:\d\d(?::\d\d)?(?:\s?[ap]m\b)?)?"


@dataclass(frozen=True)
class _Calendar:
    months: dict[str, list[int]]  # an abbreviation can name different months in different languages
    day_offsets: dict[str, int]
    date_pattern: re.Pattern[str]
    relative_pattern: re.Pattern[str]
    varying_pattern: re.Pattern[str]


@cache
def _load_calendar() -> _Calendar:
    names = json.loads(resources.read_text("calendar_names.json"))

    def join_names(texts: Iterable[str]) -> str:
        return "|".join(
            re.escape(text).replace(r"\#", r"\d+") for text in sorted(texts, key=len, reverse=True)
        )

    month = rf"(?:{join_names(names['months'])}){_END}"
    full_date = (
        rf"{_NUMERIC_DATE}|{_DAY}{_LINK}{month}(?:\.?,?{_LINK}\d{{4}}(?!\d))?"
        rf"|{_START}{month}\.? {_DAY}(?:,? \d{{4}}(?!\d))?"
    )
    relative = join_names([*names["day_offsets"], *names["weekdays"], *names["relative_times"]])
    relative = rf"{_START}(?:{relative}){_END}"
    counted = join_names(name for name in names["relative_times"] if "#" in name)
    # Elsewhere than at the end of a text, a word such as "today" is a part of a label.
    varying = (
        rf"(?:(?:{relative},? )?(?:{full_date})|{_START}{month}\.? \d{{4}}|^{month}$"
        rf"|{_START}(?:{counted}){_END}|{relative}(?=\.?$|,? \d\d?:\d\d)){_TIME}"
    )
    patterns = (re.compile(pattern, re.IGNORECASE) for pattern in (full_date, relative, varying))
    return _Calendar(names["months"], names["day_offsets"], *patterns)


def find_dates(text: str) -> list[str]:
    """Return the calendar dates in `text`: each has a day and a month."""
    return [match[0].rstrip(".") for match in _load_calendar().date_pattern.finditer(text)]


def is_date(text: str) -> bool:
    """Return True for a calendar date, which may have a time of day."""
    return any(re.fullmatch(re.escape(found) + _TIME, text, re.I) for found in find_dates(text)[:1])


def find_relative_days(text: str) -> dict[str, int | None]:
    """Map each phrase such as "tomorrow" or "next week" to its offset in days, if it has a fixed one."""
    calendar = _load_calendar()
    return {
        phrase: calendar.day_offsets.get(phrase.lower()) for phrase in calendar.relative_pattern.findall(text)
    }


def replace_calendar_text(text: str, replacement: str) -> str:
    """Replace what changes with the day of a run: dates, weekdays and phrases such as "5 minutes ago"."""
    return _load_calendar().varying_pattern.sub(replacement, text)


def list_interpretations(text: str, years: Iterable[int]) -> list[date]:
    """Return each date that `text`, a result of `find_dates`, can mean. `years` apply if it has no year."""
    dates = []
    for year, month, day in _iter_orders(text):
        for full_year in [year % 2000 + 2000 if year < 100 else year] if year else years:
            with contextlib.suppress(ValueError):
                dates.append(date(full_year, month, day))
    return list(dict.fromkeys(dates))


def _iter_orders(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield (year or 0, month, day)."""
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    words = re.findall(r"[^\d\s.,/-]+", text.lower())
    if months := [month for word in words for month in _load_calendar().months.get(word, ())]:
        yield from ((sum(numbers[1:2]), month, numbers[0]) for month in months)
    elif len(numbers) == 2:
        yield 0, numbers[0], numbers[1]
    elif len(numbers) == 3 and numbers[0] > 31:
        yield numbers[0], numbers[1], numbers[2]
    elif len(numbers) == 3:
        yield numbers[2], numbers[1], numbers[0]
        if "." not in text:  # only day-first locales separate with dots
            yield numbers[2], numbers[0], numbers[1]
