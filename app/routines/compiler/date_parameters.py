"""Makes a date that a task entered into a date parameter, which a replay formats as the site expects."""

import contextlib
import re
from collections.abc import Iterator
from datetime import date, timedelta

from app.protocol.errors import InvalidInputError
from app.routines.compiler import calendar_text
from app.routines.compiler.parameters import ParameterExtractor
from app.routines.values.dates import ISO_FORMAT, evaluate_date, format_date

MAX_EXPRESSION_WORDS = 7
MAX_REQUEST_WORDS = 400  # that are searched for a date expression
_FORMATS = (
    *(
        separator.join(order).replace("%d", day).replace("%m", month)
        for day, month in (("%d", "%m"), ("%-d", "%-m"))
        for separator in "-/."
        for order in map(str.split, ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"))
        if separator != "." or order[0] != "%m"
    ),
    *(
        layout.replace("%d", day).replace("%B", month)
        for day in ("%-d", "%d")
        for month in ("%B", "%b")
        for layout in ("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d-%B-%Y", "%d %B, %Y")
    ),
    "%Y年%-m月%-d日",
    "%Y年%m月%d日",
)


def add_date_parameters(hint: str, text: str, extractor: ParameterExtractor, mask: str = "") -> None:
    """Add a parameter for each date in `text`. `mask` is the field's name, which may be like dd/mm/yyyy."""
    for entered in () if extractor.is_frozen else calendar_text.find_dates(text):
        days = calendar_text.list_interpretations(entered, ())
        formats = {day: formats for day in days if (formats := _list_formats(day, entered, mask))}
        if not formats or (extractor.find_name(entered) and not extractor.is_unused(entered)):
            continue
        is_iso = [ISO_FORMAT] in (day_formats[:1] for day_formats in formats.values())
        if extractor.is_unused(entered):
            if is_iso:  # any other format stays text, which the user passes in that same format
                extractor.add_parameter(hint, entered, kind="date")
            continue
        matches = [(day, *match) for day in formats if (match := _find_mention(day, extractor))]
        if len(matches) == 1 and not _is_order_ambiguous(formats[matches[0][0]]):
            day, mention, default = matches[0]
            # The same date in a second format must be passed together with the first.
            follows = tuple(name for name, other in extractor.parameters.items() if other.default == default)
            date_format = None if is_iso else formats[day][0]
            extractor.add_parameter(
                hint,
                entered,
                mention=mention,
                kind="date",
                follows=follows,
                default=default,
                date_format=date_format,
            )
        elif mention := next(iter(calendar_text.find_relative_days(extractor.literal_text)), ""):
            extractor.add_parameter(
                hint, entered, mention=mention, kind="date" if is_iso else "text", required=True
            )


def _list_formats(day: date, entered: str, mask: str) -> list[str]:
    formats = [date_format for date_format in _FORMATS if format_date(day, date_format) == entered]
    if order := re.search(r"\b(mm\W\w\w|\w\w\Wmm)\W(\w)\2", mask, re.I):
        is_month_first = order[1].lower().startswith("mm")
        return [entry for entry in formats if _is_month_first(entry) == is_month_first] or formats
    return formats


def _is_month_first(date_format: str) -> bool:
    return date_format.startswith(("%m", "%-m"))


def _is_order_ambiguous(formats: list[str]) -> bool:
    """Return True for a date such as 05/05/2027, which does not show the order of day and month."""
    return len(set(map(_is_month_first, formats))) > 1


def _find_mention(day: date, extractor: ParameterExtractor) -> tuple[str, str] | None:
    """Return the text of the request that means `day`, and the date expression for that text."""
    request, today = extractor.request_text, extractor.today
    for mention in calendar_text.find_dates(request):
        if day in calendar_text.list_interpretations(mention, [day.year]):
            return mention, day.isoformat()
    for mention, expression in _iter_relative_expressions(extractor):
        with contextlib.suppress(InvalidInputError):
            if evaluate_date(expression, today) == day and mention in request:
                return mention, expression
    for mention, offset in calendar_text.find_relative_days(request).items():
        if offset is not None and today + timedelta(offset) == day:
            return mention, f"today {'-' if offset < 0 else '+'} {abs(offset)} days"
    return None


def _iter_relative_expressions(extractor: ParameterExtractor) -> Iterator[tuple[str, str]]:
    """Yield (mention, expression): those of the proposal, and then each phrase of the request as it is."""
    yield from ((entry.mention, entry.date) for entry in extractor.proposal.parameters if entry.date)
    words = [word.strip("\"'(),.;:!?") for word in extractor.request_text.split()[:MAX_REQUEST_WORDS]]
    for length in range(MAX_EXPRESSION_WORDS, 0, -1):
        for start in range(len(words) - length + 1):
            if phrase := " ".join(words[start : start + length]):
                yield phrase, phrase.lower()
