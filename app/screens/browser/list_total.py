"""Reads the total number of rows from the texts around a list."""

import re
from collections.abc import Sequence

from app.system.text import fold_case

# A whole number that is not part of an amount, a date, a time or an estimate such as "100+".
_COUNT = r"(?<![\d$€£¥#])(?<!\d[.,:])(?:\d{1,3}(?:[,.' ]\d{3})+|\d+)(?![\d+%$€£]|[.,:]\d| [$€£])"
_RANGE = re.compile(rf"(?<![\d/-])(?=({_COUNT})(\s?[-–—~〜]\s?|\s[^\W\d]{{1,5}}\s)({_COUNT})(?!-))")
_SHOWN_OF_TOTAL = re.compile(rf"({_COUNT})(?: / |(?: [^\W\d]+){{1,3}} )({_COUNT})")
_ROW_NOUNS = (
    r"(?:results?|items?|records?|rows?|entries|matches|total|ergebnisse|einträge|treffer|résultats|éléments"
    r"|resultados|registros|elementos|risultati|resultaten|wyników|результатов|записей|件|条|條|개|건)"
)
_NAMED_COUNT = re.compile(
    rf"(?:(?:found|total|insgesamt|全|共|총)\s?)?({_COUNT})\s?{_ROW_NOUNS}(?: found| in total| total)?\.?"
    rf"|(?:total )?(?:results|items|records|rows|entries):? \(?({_COUNT})\)?"
)
_TITLED_COUNT = re.compile(rf"({_COUNT}) (\w{{3,}})(?: found| in total| total)?|(\w{{3,}}) \(({_COUNT})\)")


def find_total(captions: Sequence[str], row_count: int, title: str) -> int | None:
    """Return the total that `captions` state for a list whose first page has `row_count` rows.

    A range such as "1-25 of 312" is recognized in any language, because it must span `row_count` rows.
    """
    texts = [" ".join(fold_case(caption).split()) for caption in captions]
    title_words = set(re.findall(r"\w+", fold_case(title)))
    totals = [
        *(_read_range_total(text, row_count) for text in texts),
        *(_read_shown_total(text, row_count) for text in texts if row_count > 1),
        *(_read_named_total(text, title_words) for text in texts),
    ]
    return next((total for total in totals if total is not None and total >= row_count), None)


def _parse_count(text: str) -> int:
    return int(re.sub(r"\D", "", text))


def _read_range_total(text: str, row_count: int) -> int | None:
    for match in _RANGE.finditer(text):
        first, last = _parse_count(match[1]), _parse_count(match[3])
        if last - first + 1 == row_count:
            following = re.findall(_COUNT, text[match.end(3) :])[:1]
            preceding = re.findall(_COUNT, text[: match.start(1)])[-1:]
            return next((count for count in map(_parse_count, following or preceding) if count >= last), None)
    return None


def _read_shown_total(text: str, row_count: int) -> int | None:
    counts = re.findall(_COUNT, text)
    match = _SHOWN_OF_TOTAL.search(text)
    return (
        _parse_count(match[2]) if match and len(counts) == 2 and _parse_count(match[1]) == row_count else None
    )


def _read_named_total(text: str, title_words: set[str]) -> int | None:
    if match := _NAMED_COUNT.fullmatch(text):
        return _parse_count(match[1] or match[2])
    if (match := _TITLED_COUNT.fullmatch(text)) and (match[2] or match[3]) in title_words:
        return _parse_count(match[1] or match[4])
    return None
