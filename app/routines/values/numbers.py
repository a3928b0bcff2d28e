"""Parses numbers as pages write them, and adds them in decimal arithmetic."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext

from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.screens.snapshot import quote_text

MAX_NUMBER_CHARS = 100
_NUMBER = re.compile(r"(?P<prefix>\D*?)(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:[\d.,' ]*\d)?)(?P<suffix>\D*)")
# Thousands, or the lakh and crore groups of South Asia.
_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}(?:([.,' ])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")
# These suffixes change the magnitude or the sign, in a way that depends on the site.
_MODIFIER = re.compile(
    r"\b(?:k|m|mm|mn|mio|b|bn|cr|dr|thousand|million|billion|lakh|crore)\b|[万億亿千<>~≈≤≥]"
)
_FORMAT = re.compile(r"1(?P<group>[.,' ]?)234(?:(?!(?P=group)\d)(?P<point>[.,])(?P<decimals>\d{1,20}))?")


class AmbiguousNumberError(InvalidInputError):
    """The text has one separator, which may mark either thousands or decimals."""


@dataclass(frozen=True)
class Number:
    amount: Decimal
    unit: str = ""  # a currency, a percent sign or a word
    decimal_separator: str = ""  # as written; empty for an integer


def parse_number(text: str, decimal_separator: str | None = None) -> Number:
    """`decimal_separator` decides text such as "1,234", which is otherwise an AmbiguousNumberError."""
    quoted_text = quote_text(truncate_text(text, 80))
    invalid_error = InvalidInputError(f"{quoted_text} is not a number.")
    text = " ".join(text.split()).translate(str.maketrans("\u2212\u2013\u2019\u066b\u066c", "--'.,"))
    text = "".join(
        str(unicodedata.decimal(character, character))
        for character in text
        if unicodedata.category(character) != "Cf"
    )
    if len(text) > MAX_NUMBER_CHARS or not (match := _NUMBER.fullmatch(text)):
        raise invalid_error
    prefix, digits = match["prefix"], match["digits"]
    suffix = re.sub(r"^[.,]-+", "", match["suffix"])  # "12,-" is a whole amount
    is_parenthesized = "(" in prefix and ")" in suffix
    sign_count = (prefix + suffix).count("-") + is_parenthesized
    unit = re.sub(r"[-+(). ]+", " ", f"{prefix} {suffix}").strip().casefold()
    is_identifier = re.search(r"[^\W\d]-$", prefix) or re.match(r"-[^\W\d]", suffix)  # such as INV-7
    if sign_count > 1 or is_identifier or _MODIFIER.search(unit):
        raise invalid_error
    integer, point, fraction = digits, "", ""
    if parts := re.fullmatch(r"(.*)([.,])(\d+)", digits):
        is_grouped = bool(_GROUPED_INTEGER.fullmatch(digits))
        if is_grouped and parts[1].isdecimal():
            if not decimal_separator:
                raise AmbiguousNumberError(
                    f'{quoted_text} is ambiguous: "{parts[2]}" may separate thousands or decimals. '
                    "Set decimal_separator in the routine."
                )
            is_grouped = parts[2] != decimal_separator
        if not is_grouped:
            integer, point, fraction = parts[1] or "0", parts[2], parts[3]
    if not (integer.isdecimal() or _GROUPED_INTEGER.fullmatch(integer)) or (point and point in integer):
        raise invalid_error
    amount = Decimal(f"{'-' * sign_count}{re.sub(r'\D', '', integer)}.{fraction}")
    return Number(amount, unit, point)


def require_same_unit(numbers: Sequence[Number]) -> None:
    """A plural and its singular, such as "1 day" and "2 days", are one unit."""
    units = {number.unit.removesuffix("s"): number.unit for number in numbers if number.unit}
    if len(units) > 1:
        raise InvalidInputError(
            f"The numbers have different units: {', '.join(map(quote_text, units.values()))}."
        )


def add_numbers(addends: Sequence[Number], subtrahends: Sequence[Number] = ()) -> Number:
    numbers = [*addends, *subtrahends]
    require_same_unit(numbers)
    with localcontext(prec=3 * MAX_NUMBER_CHARS):
        amount = sum((number.amount for number in addends), Decimal()) - sum(
            number.amount for number in subtrahends
        )
    return Number(
        amount,
        next((number.unit for number in numbers if number.unit), ""),
        next((number.decimal_separator for number in numbers if number.decimal_separator), ""),
    )


def format_number(number: Number, number_format: str | None) -> str:
    """`number_format` is the number 1234.5 as it should be written, such as "1.234,50"."""
    if not number_format:
        return f"{number.amount:zf}".replace(".", number.decimal_separator or ".")
    if not (match := _FORMAT.fullmatch(number_format)):
        raise InvalidInputError(
            f'The number format {quote_text(number_format)} is invalid. Examples: "1,234.50", "1234,5".'
        )
    with localcontext(rounding=ROUND_HALF_UP):
        text = f"{number.amount:z,.{len(match['decimals'] or '')}f}"
    return text.translate({ord(","): match["group"], ord("."): match["point"]})
