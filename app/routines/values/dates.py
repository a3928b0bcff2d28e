"""Evaluates date expressions, such as "last day of last month - 2 weekdays", and formats dates."""

import calendar
import contextlib
import re
from datetime import date, timedelta

from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.screens.snapshot import quote_text

ISO_FORMAT = "%Y-%m-%d"
# Not from `calendar`, whose names follow the process locale.
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_NAMED_DAY_OFFSETS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_PERIOD_OFFSETS = {"last": -1, "this": 0, "next": 1}
_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
_QUANTITY = r"(?P<count>\d{1,5}) ?(?P<unit>weekday|day|week|month|quarter|year)s?"
_OFFSET = re.compile(rf" ?(?P<sign>[-+]) ?{_QUANTITY}")
_PERIOD_BOUNDARY = re.compile(
    r"(?:the )?(?:(?P<start>first day|start)|last day|end) of "
    r"(?P<period>last|this|next) (?P<unit>week|month|quarter|year)"
)
_DAY_OF_MONTH = re.compile(r"day (?P<day>[12]?\d|3[01]) of (?P<period>last|this|next) month")
_DAY_OF_WEEK = re.compile(rf"(?P<weekday>{'|'.join(_WEEKDAYS)}) of (?P<period>last|this|next) week")
_NEAREST_WEEKDAY = re.compile(rf"(?P<period>last|next) (?P<weekday>{'|'.join(_WEEKDAYS)})")
_DIRECTIVE = re.compile(r"%(-?)(.?)", re.S)


class AmbiguousDateError(InvalidInputError):
    """The text is a different valid date in day-first and in month-first order."""


def evaluate_date(expression: str, today: date) -> date:
    """Return the date for `expression`: a named day or a calendar date, followed by any offsets."""
    text = " ".join(expression.casefold().split())
    text = re.sub(rf"^{_QUANTITY} ago$", r"today - \g<count> \g<unit>", text)
    text = re.sub(rf"^in {_QUANTITY}$", r"today + \g<count> \g<unit>", text)
    quoted_expression = quote_text(truncate_text(expression, 80))
    anchor_end = match.start() if (match := _OFFSET.search(text)) else len(text)
    try:
        result = _evaluate_anchor(text[:anchor_end], today) or _parse_calendar_date(text[:anchor_end])
        if not result or _OFFSET.sub("", text[anchor_end:]):
            raise InvalidInputError(
                f'{quoted_expression} is not a date. Examples: "2027-03-05", "today - 7 days", '
                '"next friday", "last day of last month".'
            )
        for offset in _OFFSET.finditer(text):
            result = _add_offset(result, int(offset["sign"] + offset["count"]), offset["unit"])
    except (OverflowError, ValueError) as error:
        raise InvalidInputError(f"{quoted_expression} is out of range: {error}.") from error
    return result


def format_date(value: date, date_format: str | None) -> str:
    """Apply a subset of the `strftime` directives, with the same result on every platform and locale."""
    month, weekday = _MONTHS[value.month - 1].title(), _WEEKDAYS[value.weekday()].title()
    fields = {
        "Y": f"{value.year:04}",
        "y": f"{value.year % 100:02}",
        "m": f"{value.month:02}",
        "d": f"{value.day:02}",
        "B": month,
        "b": month[:3],
        "A": weekday,
        "a": weekday[:3],
        "G": f"{value.isocalendar().year:04}",
        "V": f"{value.isocalendar().week:02}",
        "%": "%",
    }

    def format_directive(directive: re.Match[str]) -> str:
        if directive[2] not in fields:
            raise InvalidInputError(
                f"The date format has the unknown directive {directive[0]}. "
                f"Use {' '.join(f'%{name}' for name in fields)}."
            )
        return fields[directive[2]].lstrip("0") or "0" if directive[1] else fields[directive[2]]

    if date_format and "%" not in date_format:
        raise InvalidInputError(
            f'The date format {quote_text(date_format)} has no directive, as in "%d/%m/%Y".'
        )
    return _DIRECTIVE.sub(format_directive, date_format or ISO_FORMAT)


def parse_formatted_date(text: str, date_format: str | None) -> date | None:
    """Return the date that `date_format` writes as `text`, if that format has a year, a month and a day."""
    directives = [directive[2] for directive in _DIRECTIVE.finditer(date_format or "")]
    if not (date_format and all(set(names) & set(directives) for names in ("Yy", "mBb", "d"))):
        return None
    with contextlib.suppress(ValueError, re.PatternError):
        return date.strptime(text.strip(), date_format.replace("%-", "%"))
    return None


def _evaluate_anchor(text: str, today: date) -> date | None:
    if text in _NAMED_DAY_OFFSETS:
        return today + timedelta(_NAMED_DAY_OFFSETS[text])
    if match := _PERIOD_BOUNDARY.fullmatch(text):
        start = _get_period_start(today, match["unit"], match["period"])
        return start if match["start"] else _add_offset(start, 1, match["unit"]) - timedelta(1)
    if match := _DAY_OF_MONTH.fullmatch(text):
        start = _get_period_start(today, "month", match["period"])
        return start.replace(day=min(int(match["day"]), calendar.monthrange(start.year, start.month)[1]))
    if match := _DAY_OF_WEEK.fullmatch(text):
        return _get_period_start(today, "week", match["period"]) + timedelta(
            _WEEKDAYS.index(match["weekday"])
        )
    if match := _NEAREST_WEEKDAY.fullmatch(text):
        direction = _PERIOD_OFFSETS[match["period"]]
        distance = direction * (_WEEKDAYS.index(match["weekday"]) - today.weekday()) % 7 or 7
        return today + timedelta(direction * distance)
    return None


def _get_period_start(today: date, unit: str, period: str) -> date:
    if unit == "week":
        start = today - timedelta(today.weekday())
    else:
        start = today.replace(month=today.month - (today.month - 1) % _MONTHS_PER_UNIT[unit], day=1)
    return _add_offset(start, _PERIOD_OFFSETS[period], unit)


def _add_offset(start: date, count: int, unit: str) -> date:
    """A day that the resulting month does not have becomes that month's last day."""
    if unit in _MONTHS_PER_UNIT:
        year, month_index = divmod(start.year * 12 + start.month - 1 + count * _MONTHS_PER_UNIT[unit], 12)
        return date(year, month_index + 1, min(start.day, calendar.monthrange(year, month_index + 1)[1]))
    if unit != "weekday":
        return start + timedelta(count * (7 if unit == "week" else 1))
    increment = timedelta(1 if count > 0 else -1)
    for _ in range(abs(count)):
        start += increment
        while start.weekday() >= calendar.SATURDAY:
            start += increment
    return start


def _parse_calendar_date(text: str) -> date | None:
    """Parse a date with a four-digit year. A leading weekday and a trailing time of day are ignored."""
    text = re.sub(r"(?:,? |t)\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m|z|[-+]\d\d:?\d\d)?$", "", text)
    parts = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text))
    if parts[0] in (*_WEEKDAYS, *(name[:3] for name in _WEEKDAYS)):
        del parts[0]
    match parts:
        case [year, month, day] if len(year) == 4 and year.isdecimal():
            orders = [(month, day)]
        case [first, second, year] if len(year) == 4 and year.isdecimal():
            # Only day-first locales separate with dots.
            orders = [(second, first)] + [(first, second)] * (not re.fullmatch(r"[\d. ]+", text))
        case _:
            return None
    candidates = set()
    for month, day in orders:
        with contextlib.suppress(ValueError, OverflowError):
            candidates.add(date(int(year), _MONTH_NUMBERS.get(month) or int(month), int(day)))
    if len(candidates) > 1:
        raise AmbiguousDateError(
            f"The date {quote_text(text)} is ambiguous: it is {' or '.join(map(str, sorted(candidates)))}."
        )
    return next(iter(candidates), None)
