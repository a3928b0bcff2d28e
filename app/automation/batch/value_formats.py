"""Formats a column's dates and numbers like the routine's example value, which the site accepted."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

from app.automation.batch.sheet import Cell

DateOrder = Literal["day first", "month first"]
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DATE_PARTS = re.compile(r"(\d{1,4}|[a-z]{3,9})([-/.]|,? )(\d{1,2}|[a-z]{3,9})([-/.]|,? )(\d{1,4})", re.I)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:([.,])\d+)?")
_EXPONENT = re.compile(r"[-+]?\d(?:[.,](\d+))?E[-+]\d{1,2}", re.I)
_CURRENCY_CODE = re.compile(r"^[A-Z]{3} | [A-Z]{3}$")
_AMBIGUOUS_MARK = "can be read with a decimal mark or a thousands mark (leave out thousands marks)"
_NUMBER_PATTERNS = {
    mark: re.compile(rf"[-+]?(\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)?([{mark}]\d+)?(?<=\d)")
    for mark, group in (".,", ",.")
}


class ValueFormatError(ValueError):
    """The message is a predicate that follows the cell's value: '"n/a" is not a number'."""


def build_formatter(
    example: str, column: Sequence[Cell], *, is_comma_separated: bool = False
) -> Callable[[Cell], str]:
    """Infer the input format from all of `column`: one 31/01/2027 disambiguates 02/03/2027."""
    if _parse_dates(example):
        return _build_date_formatter(example, column)
    if _PLAIN_NUMBER.fullmatch(example):
        return _build_number_formatter(example, column, is_comma_separated=is_comma_separated)
    if not example and all(_parse_numbers(cell) for cell in column if cell.text):
        return _build_number_validator(column)
    return _require_all_digits


def parse_amounts(cell: Cell) -> dict[str, Decimal]:
    """Return the cell's value for each possible decimal mark, ignoring currency and %; h:mm gives minutes."""
    if cell.error_message or not any(map(str.isdigit, cell.text)):
        return {}
    if duration := re.fullmatch(r"(\d{1,6}):([0-5]\d)", cell.text):
        return {".": Decimal(int(duration[1]) * 60 + int(duration[2]))}
    text = "".join(character for character in cell.text if unicodedata.category(character) != "Sc")
    text = re.sub(r"^\((.*)\)$", r"-\1", _CURRENCY_CODE.sub("", text).removesuffix("%")).strip()
    return {mark: Decimal(number) for mark, number in _parse_numbers(Cell(text, cell.is_number)).items()}


def canonicalize_value(text: str) -> str:
    """Return a form that is unchanged when a spreadsheet reformats a date or number (020.50 to 20.5)."""
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?", text):
        number = f"{Decimal(text.replace(',', '.')):f}"
        return number.rstrip("0").rstrip(".") if "." in number else number
    dates = set(_parse_dates(text).values())
    return dates.pop().isoformat() if len(dates) == 1 else text


def _require_all_digits(cell: Cell) -> str:
    if _has_lost_digits(cell.text):
        raise ValueFormatError(
            "is a long number whose last digits a spreadsheet has dropped (store it as text)"
        )
    return cell.text


def _has_lost_digits(text: str) -> bool:
    """A spreadsheet shows, and saves to CSV, a number of 12 digits or more as 1.23457E+11."""
    return bool(_EXPONENT.fullmatch(text)) and int(text.upper().partition("E")[2]) >= 11


def _parse_month(word: str) -> int:
    if word.isdigit():
        return int(word)
    return next(
        (month_number for month_number, name in enumerate(_MONTHS, 1) if name.startswith(word.lower())), 0
    )


def _parse_dates(text: str) -> dict[DateOrder | None, date]:
    """Return the dates that `text` can denote. The key is None if its format allows only one order."""
    if not (parts := _DATE_PARTS.fullmatch(text)):
        return {}
    first, second, third = parts.group(1, 3, 5)
    parts_by_order: dict[DateOrder | None, tuple[str, str, str]]
    if first.isdigit() and len(first) == 4:
        parts_by_order = {None: (first, second, third)}
    elif len(third) != 4:
        return {}
    elif not first.isdigit():
        parts_by_order = {None: (third, first, second)}
    elif not second.isdigit() or parts[2] == ".":
        parts_by_order = {None: (third, second, first)}
    else:
        parts_by_order = {"day first": (third, second, first), "month first": (third, first, second)}
    candidates = {}
    for order, (year, month, day) in parts_by_order.items():
        with contextlib.suppress(ValueError):
            candidates[order] = date(int(year), _parse_month(month), int(day))
    return candidates


def _build_date_formatter(example: str, column: Sequence[Cell]) -> Callable[[Cell], str]:
    confirmed_orders = {
        order
        for cell in column
        if len(candidates := _parse_dates(cell.text)) == 1
        for order in candidates
        if order
    }
    example_dates = _parse_dates(example)

    def format_date(cell: Cell) -> str:
        candidates = _parse_dates(cell.text)
        if not candidates:
            raise ValueFormatError(f"is not a date with a year of four digits, as the routine's {example} is")
        if len(confirmed_orders) == 1 and len(candidates) > 1:
            candidates = {order: candidates[order] for order in confirmed_orders}
        if len(example_dates) > 1 and None not in candidates:
            return cell.text  # both orders are unknown, but the same user wrote both
        if len(set(candidates.values())) > 1:
            raise ValueFormatError("can be read day first or month first (write dates as 2027-01-31)")
        if (
            len(
                formatted := {
                    _format_like_example(example, order, day)
                    for order in example_dates
                    for day in candidates.values()
                }
            )
            > 1
        ):
            raise ValueFormatError(
                f"cannot be spelled like the routine's {example}, which can be read day first or month first "
                "(write the dates as text, as the site wants them)"
            )
        return formatted.pop()

    return format_date


def _format_like_example(example: str, order: DateOrder | None, day: date) -> str:
    first, first_separator, second, second_separator, third = _DATE_PARTS.findall(example)[0]
    width = 1 if any(len(part) == 1 for part in (first, second, third)) else 2
    month_name = next((part for part in (first, second) if not part.isdigit()), "")
    month = (
        _MONTHS[day.month - 1].title()[: 3 if len(month_name) == 3 else None]
        if month_name
        else f"{day.month:0{width}}"
    )
    day_text = f"{day.day:0{1 if month_name and first_separator != '-' else width}}"
    if first.isdigit() and len(first) == 4:
        return f"{day.year}{first_separator}{month}{second_separator}{day_text}"
    if order == "month first" or not first.isdigit():
        return f"{month}{first_separator}{day_text}{second_separator}{day.year}"
    return f"{day_text}{first_separator}{month}{second_separator}{day.year}"


def _parse_numbers(cell: Cell) -> dict[str, str]:
    """Return the cell's value as a plain decimal string, for each decimal mark that it can have."""
    text = unicodedata.normalize("NFKC", cell.text).replace("−", "-")
    if cell.is_number:
        return dict.fromkeys(".,", text)
    if _EXPONENT.fullmatch(text):
        return dict.fromkeys(".,", f"{Decimal(text.replace(',', '.')).normalize():f}")
    return {
        mark: re.sub(rf"[^-+\d{mark}]", "", text).replace(mark, ".")
        for mark, pattern in _NUMBER_PATTERNS.items()
        if pattern.fullmatch(text)
    }


def _build_number_validator(column: Sequence[Cell]) -> Callable[[Cell], str]:
    """Without an example, numbers are unchanged, but 1.200 in a column with 950 is rejected."""
    has_integer = any(cell.text.isdigit() for cell in column)
    has_known_mark = any(len(_parse_numbers(cell)) == 1 for cell in column)

    def validate_number(cell: Cell) -> str:
        if has_integer and not has_known_mark and len(set(_parse_numbers(cell).values())) > 1:
            raise ValueFormatError(_AMBIGUOUS_MARK)
        return _require_all_digits(cell)

    return validate_number


def _build_number_formatter(
    example: str, column: Sequence[Cell], *, is_comma_separated: bool
) -> Callable[[Cell], str]:
    example_mark = next((mark for mark in ".," if mark in example), "")
    confirmed_marks = {
        mark for cell in column if len(candidates := _parse_numbers(cell)) == 1 for mark in candidates
    }
    if (
        not confirmed_marks
        and example_mark
        and all(example_mark in cell.text for cell in column if cell.text)
    ):
        # Every value has three digits after the mark, and none is a bare integer such as 950.
        has_three_decimals = len(example.partition(example_mark)[2]) == 3
        if has_three_decimals or (is_comma_separated and example_mark == "."):
            confirmed_marks = {example_mark}
    # Programs export an integer column with an empty cell as 12.0, which a site may reject.
    is_float_export = not example_mark and all(re.fullmatch(r"(-?\d+\.0)?", cell.text) for cell in column)

    def format_number(cell: Cell) -> str:
        text, candidates = _require_all_digits(cell), _parse_numbers(cell)
        if is_float_export:
            return text.removesuffix(".0")
        if not candidates:
            if example_mark:
                raise ValueFormatError(f"is not a plain number, as the routine's {example} is")
            return text  # an integer example may be a code: 1042, then A-1043
        if len(set(candidates.values())) > 1:
            if len(confirmed_marks) != 1:
                raise ValueFormatError(_AMBIGUOUS_MARK)
            candidates = {mark: candidates[mark] for mark in confirmed_marks}
        if not example_mark and not cell.is_number and confirmed_marks == {","} and "," in text:
            # The site's decimal mark is unknown.
            return next(iter(candidates.values())).replace(".", ",")
        return next(iter(candidates.values())).replace(".", example_mark or ".")

    return format_number
