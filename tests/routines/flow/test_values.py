"""Dates, numbers, comparisons and optional parameters."""

import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from app.protocol.errors import InvalidInputError
from app.routines.flow.variables import Variables
from app.routines.schema import Routine, RoutineStep
from app.routines.values.condition import Condition
from app.routines.values.dates import evaluate_date, format_date, parse_formatted_date
from app.routines.values.numbers import Number, format_number, parse_number

TODAY = date(2028, 3, 31)  # a Friday in a leap year


def build_variables(arguments, parameters=None, **fields):
    parameters = {name: {} for name in arguments} | (parameters or {})
    routine = Routine(
        name="Test", channel="browser_use", parameters=parameters, steps=[{"do": "back"}], **fields
    )
    return Variables(routine, arguments)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Today", "2028-03-31"),
        ("yesterday", "2028-03-30"),
        ("the last day of last month", "2028-02-29"),
        ("start of next quarter", "2028-04-01"),
        ("end of last year", "2027-12-31"),
        ("first day of this week", "2028-03-27"),
        ("day 31 of next month", "2028-04-30"),
        ("monday of next week", "2028-04-03"),
        ("next friday", "2028-04-07"),
        ("last thursday", "2028-03-30"),
        ("today - 1 month", "2028-02-29"),
        ("today+1 weekday", "2028-04-03"),
        ("end of this month + 2 weeks - 1 day", "2028-04-13"),
        ("30 days ago", "2028-03-01"),
        ("in 1 year", "2029-03-31"),
        ("2027-03-05 - 5 days", "2027-02-28"),
        ("6 April 2027", "2027-04-06"),
        ("Tue, Apr 6th, 2027 09:30 AM", "2027-04-06"),
        ("25/03/2027", "2027-03-25"),
        ("03/25/2027", "2027-03-25"),
        ("05.03.2027", "2027-03-05"),
    ],
)
def test_date_expression_is_evaluated(expression, expected):
    assert str(evaluate_date(expression, TODAY)) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("05/03/2027", "ambiguous: it is 2027-03-05 or 2027-05-03"),
        ("2027-02-30", "is not a date"),
        ("someday", "is not a date"),
        ("today + 3", "is not a date"),
        ("today + 1 day later", "is not a date"),
        ("", "is not a date"),
        ("today + 99999 years", "out of range"),
    ],
)
def test_invalid_date_expression_is_refused(expression, message):
    with pytest.raises(InvalidInputError, match=message):
        evaluate_date(expression, TODAY)


def test_formatted_dates_parse_back():
    generator = random.Random(1)
    for _ in range(200):
        day = TODAY + timedelta(generator.randrange(-4000, 4000))
        date_format = generator.choice(
            ["%d/%m/%Y", "%-m/%-d/%y", "%A %-d %B %Y", "%Y年%-m月%-d日", "%b %d, %Y"]
        )
        assert parse_formatted_date(format_date(day, date_format), date_format) == day


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$1,234.50", "1234.50"),
        ("1.234,50 €", "1234.50"),
        ("1\u202f234,5", "1234.5"),
        ("CHF 1\u2019234.05", "1234.05"),
        ("Rs. 1,23,456", "123456"),
        ("Rs.50", "50"),
        ("1.234.567", "1234567"),
        ("0.125", "0.125"),
        ("1234,567", "1234.567"),
        ("$.50", "0.50"),
        ("($12.00)", "-12.00"),
        ("\u22125", "-5"),
        ("12,50-", "-12.50"),
        ("12,- €", "12"),
        ("١٢٫٥", "12.5"),
    ],
)
def test_number_is_parsed_as_pages_write_it(text, expected):
    assert parse_number(text).amount == Decimal(expected)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "n/a",
        "1.2k",
        "INV-7",
        "1,2,3",
        "12 34",
        "3 of 5",
        "1.234.5",
        "--5",
        "<5",
        "10 CR",
        "1e5",
        "9" * 200,
    ],
)
def test_text_that_is_not_one_number_is_refused(text):
    with pytest.raises(InvalidInputError, match="is not a number"):
        parse_number(text)


def test_ambiguous_number_needs_the_decimal_separator():
    with pytest.raises(InvalidInputError, match="ambiguous"):
        parse_number("1,234")
    assert [parse_number("1,234", separator).amount for separator in ".,"] == [1234, Decimal("1.234")]


def test_formatted_numbers_parse_back():
    generator = random.Random(2)
    for _ in range(300):
        amount = Decimal(generator.randrange(-(10 ** generator.randrange(1, 40)), 10**6)) / 100
        number_format = generator.choice(["1,234.50", "1.234,50", "1 234,50", "1'234.50", "1234,50"])
        assert parse_number(format_number(Number(amount), number_format)).amount == amount


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"sum": ["0.1", "0.2"]}, "0.3"),
        ({"sum": ["1.200,50 €", "3 €"], "minus": ["0,25"]}, "1203,25"),
        ({"sum": ["1000.004", "0.001"], "format": "1,234.50"}, "1,000.01"),
        ({"sum": ["-0.001"], "format": "1234.50"}, "0.00"),
        ({"date": "2027-01-31 + 1 month", "format": "%-d %b"}, "28 Feb"),
    ],
)
def test_value_is_computed(fields, expected):
    assert build_variables({}).compute_value(RoutineStep(do="compute", into="result", **fields)) == expected


def test_different_currencies_are_not_added():
    with pytest.raises(InvalidInputError, match="different units"):
        build_variables({}).compute_value(RoutineStep(do="compute", into="total", sum=["$5", "€3"]))


def test_computed_values_stay_unambiguous():
    variables = build_variables({"due": "2027-04-03"}, {"due": {"kind": "date", "format": "%d/%m/%Y"}})
    variables.compute_value(RoutineStep(do="compute", into="weight", sum=["1", "0.250"]))
    assert variables.values == {"due": "03/04/2027", "weight": "1.250"}
    assert variables.compare_values(Condition(value="{weight}", less_than="2"))
    assert (
        variables.compute_value(RoutineStep(do="compute", into="end", date="{due} + 1 day")) == "2027-04-04"
    )


@pytest.mark.parametrize(
    ("value", "comparison", "expected"),
    [
        ("  ACTIVE ", {"equals": "active"}, True),
        ("Inactive", {"equals": "Active"}, False),
        ("Inactive user", {"contains": "active"}, False),
        ("An active user", {"contains": "Active"}, True),
        ("$1,200.00", {"equals": "1200"}, True),
        ("007", {"equals": "7"}, False),
        ("A1", {"equals": "B1"}, False),
        ("5 March 2027", {"equals": "2027-03-05"}, True),
        ("", {"equals": ""}, True),
        ("$900", {"less_than": "$1,000.00"}, True),
        ("10", {"at_least": "10", "less_than": "10.5"}, True),
        ("10", {"greater_than": "10"}, False),
        ("5 March 2001", {"less_than": "today - 30 days"}, True),
    ],
)
def test_values_are_compared(value, comparison, expected):
    assert build_variables({"x": value}).compare_values(Condition(value="{x}", **comparison)) is expected


@pytest.mark.parametrize(
    ("value", "comparison"),
    [
        ("1,200", {"equals": "1200"}),
        ("n/a", {"at_most": "5"}),
        ("5", {"at_most": "today"}),
        ("", {"at_most": "5"}),
    ],
)
def test_comparison_without_a_certain_result_is_an_error(value, comparison):
    with pytest.raises(InvalidInputError):
        build_variables({"x": value}).compare_values(Condition(value="{x}", **comparison))


def test_empty_optional_parameter_skips_only_the_steps_that_need_it():
    variables = build_variables({"name": "Ada", "note": " "}, {"note": {"optional": True, "default": "Hi"}})

    def prepare_step(**fields):
        return variables.prepare_step(RoutineStep(**fields))

    assert prepare_step(do="type", on={"role": "textbox"}, text="{name}: {note}") is None
    save_step = prepare_step(do="click", on={"role": "button"}, expect={"shows": ["{note}", "Saved"]})
    assert save_step.expect.shows == ("Saved",)
    assert prepare_step(do="plugin", name="a.b", arguments={"to": "{name}", "cc": "{note}"}).arguments == {
        "to": "{name}"
    }
    assert prepare_step(do="plugin", name="a.b", arguments={"text": "{note}"}, into="reply") is None
    assert prepare_step(do="type", on={"role": "textbox"}, text="{reply}") is None
    assert prepare_step(do="skip", when={"value": "{note}", "equals": ""})


def test_value_of_a_branch_that_did_not_run_is_an_error():
    with pytest.raises(InvalidInputError, match=r"\{total\} has no value"):
        build_variables({}).prepare_step(RoutineStep(do="navigate", url="{total}"))
