from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.automation.schedules.recurrence import parse_recurrence
from app.protocol.errors import InvalidInputError

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("every 15 minutes", "Every 15 minutes"),
        (" Every  2h", "Every 2 hours"),
        ("every minute", "Every minute"),
        ("daily 9:00", "Daily at 09:00"),
        ("every day at 12am", "Daily at 00:00"),
        ("weekly mon,thu 5:30 pm", "Every Monday, Thursday at 17:30"),
        ("weekly on Sundays and Tues at 7.15", "Every Tuesday, Sunday at 07:15"),
        ("mon-fri 8", "Weekdays at 08:00"),
        ("cron 0 9 1 * *", "At 09:00 on the first day of every month"),
    ],
)
def test_recurrence_formats_are_parsed(text, description):
    assert parse_recurrence(text).description == description
    if "cron" not in text:
        assert parse_recurrence(description) == parse_recurrence(text)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "not a schedule"),
        ("daily", "not a schedule"),
        ("* * * * * *", "not a schedule"),
        ("every 0 minutes", "one minute"),
        ("daily 25:00", "not a time"),
        ("weekly funday 9:00", '"funday" is not a day'),
        ("61 * * * *", "bad minute"),
        ("0 0 30 2 *", "day-of-month"),
    ],
)
def test_invalid_recurrence_is_reported(text, expected_error):
    with pytest.raises(InvalidInputError, match=expected_error):
        parse_recurrence(text)


def list_next_runs(text, start, count):
    timestamp, run_times = datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        timestamp = parse_recurrence(text).get_next_time(timestamp, BERLIN)
        run_times.append(f"{datetime.fromtimestamp(timestamp, BERLIN):%d %H:%M%z}")
    return run_times


def test_daylight_saving_neither_skips_nor_repeats_a_daily_run():
    assert list_next_runs("daily 2:30", "2027-03-27T12:00+01:00", 2) == ["28 03:00+0200", "29 02:30+0200"]
    assert list_next_runs("daily 2:30", "2027-10-30T12:00+02:00", 2) == ["31 02:30+0200", "01 02:30+0100"]
    assert list_next_runs("daily 2:30", "2027-10-31T02:10+01:00", 1) == ["01 02:30+0100"]
    assert list_next_runs("every hour", "2027-10-31T01:30+02:00", 2) == ["31 02:30+0200", "31 02:30+0100"]
    assert list_next_runs("weekly sun 9:00", "2027-03-21T09:00+01:00", 1) == ["28 09:00+0200"]


@given(
    st.integers(1_800_000_000, 1_900_000_000), st.sampled_from(["daily 2:30", "*/20 * * * *", "0 2 * * *"])
)
def test_next_run_is_in_the_future_and_within_a_day(timestamp, text):
    assert 0 < parse_recurrence(text).get_next_time(timestamp, BERLIN) - timestamp <= 25 * 3600
