"""The total of a list is read from the texts around it, and other numbers are not taken for it."""

import pytest

from app.screens.browser.list_total import find_total


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("(1-25/312)", 312),
        ("Showing 1 to 25 of 1,312 entries (filtered from 5,000)", 1312),
        ("1 bis 25 von 1.312", 1312),
        ("Lignes 1–25 sur 10\u202f000", 10000),
        ("312件中 1〜25件", 312),
        ("Showing 25 of 312", 312),
        ("312 results", 312),
        ("312 customers", 312),
        ("Customers (312)", 312),
        ("1-25 of 100+", None),
        ("Page 1 of 25", None),
        ("Rows per page: 25 50 100", None),
        ("50 items per page", None),
        ("Total: 1,234.50", None),
        ("Updated 2027-01-25 by 300 people", None),
        ("30 days", None),
        ("3 items", None),
    ],
)
def test_total_of_a_page_with_25_rows(caption, expected):
    assert find_total([caption], 25, "Customers") == expected
