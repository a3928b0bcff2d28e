"""Matches column names with the headings of a table."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.system.text import fold_case

MAX_HEADER_SEARCH_ROWS = 30  # rows that are not empty


def normalize_heading(heading: str) -> str:
    """Return a key under which "E-mail " equals "email", and "first_name" equals "First Name"."""
    normalized = fold_case(heading)
    return (
        "".join(character for character in normalized if unicodedata.category(character)[0] in "LNM")
        or normalized
    )


def find_heading_indices(headings: Sequence[str], name: str) -> list[int]:
    """Return the indices of the headings that equal `name` or, if there are none, that resemble it."""
    key = normalize_heading(name)
    return [index for index, heading in enumerate(headings) if heading == name] or [
        index for index, heading in enumerate(headings) if normalize_heading(heading) == key
    ]


def rate_header(headings: Sequence[str], names: Collection[str]) -> tuple[int, int]:
    return sum(bool(find_heading_indices(headings, name)) for name in names), sum(map(bool, headings))


def find_header_row(rows: Iterable[tuple[int, list[str]]], names: Collection[str]) -> tuple[int, list[str]]:
    """Return the number and the texts of the row, among the first of `rows`, that has the most of `names`."""
    candidates = islice((row for row in rows if any(row[1])), MAX_HEADER_SEARCH_ROWS)
    return max(candidates, key=lambda row: rate_header(row[1], names), default=(0, []))


def map_columns(headings: Sequence[str], names: Collection[str], file_name: str) -> dict[int, str]:
    """Return each of `names` by its column index. Raise InvalidInputError unless each has its own column."""
    columns: dict[int, str] = {}
    for name in names:
        if not (indices := find_heading_indices(headings, name)):
            heading_list = truncate_text(", ".join(f'"{heading}"' for heading in headings if heading), 300)
            raise InvalidInputError(f'{file_name} has no column "{name}". Its columns are: {heading_list}.')
        if len(indices) > 1:
            raise InvalidInputError(
                f'{file_name} has {len(indices)} columns named "{name}". Rename all but one.'
            )
        if indices[0] in columns:
            raise InvalidInputError(
                f'"{columns[indices[0]]}" and "{name}" are the same column of {file_name}.'
            )
        columns[indices[0]] = name
    return columns
