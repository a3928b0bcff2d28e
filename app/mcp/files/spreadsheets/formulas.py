"""Recognizes the formula of a total."""

import re
from functools import reduce

_SUM_CALL = re.compile(r"\b(?:SUM|SUBTOTAL|AGGREGATE)\(([^()]*)\)", re.I)
_RANGE = re.compile(r"(?<![\w!$:])\$?([A-Z]{1,3})\$?(\d+)(?::\$?([A-Z]{1,3})\$?(\d+))?\b(?![(!])", re.I)
_TABLE_COLUMN = re.compile(r"(\d+,)?\s*[\w.]*\[[^\[\]@#]+\]")


def is_column_sum(formula: str, row_number: int, column_index: int) -> bool:
    """Return True for SUM(C2:C9) or SUBTOTAL(109,[Amount]) in C10, but not for a running or row total."""
    column_ranges = [
        range(_parse_column(left), _parse_column(right or left) + 1)
        for arguments in _SUM_CALL.findall(formula)
        for left, _, right, _ in _RANGE.findall(arguments)
    ]
    uses_own_row = (
        "@" in formula
        or "#This Row" in formula
        or any(int(top) <= row_number <= int(bottom or top) for _, top, _, bottom in _RANGE.findall(formula))
    )
    return not uses_own_row and (
        any(column_index in columns for columns in column_ranges)
        or any(map(_TABLE_COLUMN.fullmatch, _SUM_CALL.findall(formula)))
    )


def _parse_column(letters: str) -> int:
    """Return the index of a column name: 0 for A, 26 for AA."""
    return reduce(lambda column_number, letter: column_number * 26 + int(letter, 36) - 9, letters, 0) - 1
