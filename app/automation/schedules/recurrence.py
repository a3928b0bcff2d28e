"""Parses schedule expressions, and computes the next run time from a timestamp and a time zone."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo

from cronsim import CronSim, CronSimError

from app.protocol.errors import InvalidInputError

DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MAX_INTERVAL_MINUTES = 366 * 24 * 60
SYNTAX_EXAMPLES = (
    '"every 15 minutes", "daily 09:00", "weekdays 09:00", "weekly mon,thu 17:30", cron such as "0 9 1 * *", '
    '"once 2027-03-05 09:00", or "watch DIRECTORY"'
)
_SHORTHANDS = {
    "hourly": "0 * * * *",
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_INTERVAL = re.compile(r"every (\d{1,9})? ?(m|mins?|minutes?|h|hrs?|hours?)")
_DAYS_AND_TIME = re.compile(
    r"(?:every |weekly )?(?:on )?([a-z][a-z, -]*?) (?:at )?(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?"
)
_SINGLE_TIME = re.compile(
    r"(?:once )?(?:on |at )?(\d{4}-\d\d-\d\d)(?:t| | at )(\d{1,2}):(\d\d)(?::00)? ?([ap]m)?"
)
_DAY_GROUPS = {"daily": range(7), "day": range(7), "weekday": range(5), "weekend": range(5, 7)}


@dataclass(frozen=True)
class Recurrence:
    """An interval of elapsed time, a cron expression in local time, or one local time."""

    description: str
    minutes: int = 0
    cron: str = ""
    once_at: datetime | None = None

    def get_next_time(self, timestamp: float, zone: tzinfo) -> float:
        if self.once_at:
            run_time = self.once_at.replace(tzinfo=zone).timestamp()
            return run_time if run_time > timestamp else float("inf")
        if self.minutes:
            return timestamp + self.minutes * 60
        # In the repeated hour at the end of DST, cronsim may yield a time before `timestamp`.
        times = (
            occurrence.timestamp()
            for occurrence in CronSim(self.cron, datetime.fromtimestamp(timestamp, zone))
        )
        return next((occurrence for occurrence in times if occurrence > timestamp), float("inf"))

    @property
    def has_fixed_hours(self) -> bool:
        return bool(self.cron) and not self.cron.split()[1].startswith("*")


def parse_recurrence(text: str) -> Recurrence:
    expression = " ".join(text.lower().split()).removeprefix("cron ")
    expression = _SHORTHANDS.get(expression, expression)
    if interval_match := _INTERVAL.fullmatch(expression):
        return _build_interval(
            int(interval_match[1] or 1), "hour" if interval_match[2].startswith("h") else "minute"
        )
    if once_match := _SINGLE_TIME.fullmatch(expression):
        time_of_day = _build_time(int(once_match[2]), int(once_match[3]), once_match[4])
        try:
            once_at = datetime.combine(date.fromisoformat(once_match[1]), time_of_day)
        except ValueError as error:
            raise InvalidInputError(f"{once_match[1]} is not a date.") from error
        return Recurrence(f"Once, on {once_at:%Y-%m-%d} at {once_at:%H:%M}", once_at=once_at)
    if time_match := _DAYS_AND_TIME.fullmatch(expression):
        return _build_weekly(
            _parse_days(time_match[1]),
            _build_time(int(time_match[2]), int(time_match[3] or 0), time_match[4]),
        )
    if len(expression.split()) != 5 or expression[0].isalpha():
        raise InvalidInputError(f'"{text}" is not a schedule. Write {SYNTAX_EXAMPLES}.')
    try:
        upcoming = CronSim(expression, datetime.now())
        next(upcoming)
    except CronSimError as error:
        raise InvalidInputError(
            f'The cron expression "{expression}" cannot be used: {str(error).lower()}.'
        ) from error
    except StopIteration:
        raise InvalidInputError(f'The cron expression "{expression}" names a day that never comes.') from None
    return Recurrence(upcoming.explain(), cron=expression)


def _build_interval(count: int, unit: str) -> Recurrence:
    minutes = count * (60 if unit == "hour" else 1)
    if not 1 <= minutes <= MAX_INTERVAL_MINUTES:
        raise InvalidInputError("The time between runs must be from one minute to one year.")
    return Recurrence(f"Every {unit}" if count == 1 else f"Every {count:,} {unit}s", minutes=minutes)


def _build_weekly(days: list[int], time_of_day: time) -> Recurrence:
    if len(days) == 7:
        return Recurrence(
            f"Daily at {time_of_day:%H:%M}", cron=f"{time_of_day.minute} {time_of_day.hour} * * *"
        )
    names = "Weekdays" if days == list(range(5)) else f"Every {', '.join(DAY_NAMES[day] for day in days)}"
    cron_days = ",".join(str(day + 1) for day in days)
    return Recurrence(
        f"{names} at {time_of_day:%H:%M}", cron=f"{time_of_day.minute} {time_of_day.hour} * * {cron_days}"
    )


def _parse_days(text: str) -> list[int]:
    days: set[int] = set()
    for word in re.findall(r"[a-z]+(?:-[a-z]+)?", text.replace(" and ", " ")):
        if group := _DAY_GROUPS.get(word.removesuffix("s")):
            days.update(group)
        else:
            first, last = _parse_day(word.split("-")[0]), _parse_day(word.split("-")[-1])
            days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return sorted(days)


def _parse_day(word: str) -> int:
    for index, name in enumerate(DAY_NAMES):
        if len(word) >= 2 and f"{name.lower()}s".startswith(word):
            return index
    raise InvalidInputError(f'"{word}" is not a day of the week. Write {SYNTAX_EXAMPLES}.')


def _build_time(hour: int, minute: int, meridiem: str | None) -> time:
    if minute > 59 or (not 1 <= hour <= 12 if meridiem else hour > 23):
        raise InvalidInputError(f"{hour}:{minute:02}{meridiem or ''} is not a time of day.")
    return time(hour % 12 + (12 if meridiem == "pm" else 0) if meridiem else hour, minute)
