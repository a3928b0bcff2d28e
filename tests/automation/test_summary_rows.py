"""Totals and footers are never run, and data rows are never skipped; an ambiguous row is refused."""

import openpyxl
import pytest

from app.automation.batch.table_parser import read_table
from app.protocol.automation import AmbiguousRowsError
from app.protocol.errors import InvalidInputError

NARROW_CSV = "name,amount\nAnn,10.50\nBob,20\n"
WIDE_CSV = "name,email,city,amount\nAnn,ann@example.com,Oslo,10.50\nBob,bob@example.com,Rome,20\n"


@pytest.fixture
def find_skipped(tmp_path):
    """Return a function from CSV text, or a list of workbook rows, to the skipped row numbers."""

    def find_skipped_rows(content, **options):
        if isinstance(content, str):
            (path := tmp_path / "table.csv").write_text(content, encoding="utf-8")
        else:
            workbook = openpyxl.Workbook()
            for row in content:
                workbook.active.append(row)
            workbook.save(path := tmp_path / "table.xlsx")
        return [row.number for row in read_table(path, {"name": "Al"}, **options).rows if row.skip_reason]

    return find_skipped_rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (WIDE_CSV + "Acme Total,,,30.50", [4]),
        (WIDE_CSV + "Total (EUR),,,30.5", [4]),
        (WIDE_CSV + "Gesamtergebnis,,,30.50 €", [4]),
        (WIDE_CSV + "Razem,,,$30.51", [4]),
        (WIDE_CSV + ",,,30.50", [4]),
        (WIDE_CSV + "Razem,,,=SUM(D2:D3)", [4]),
        (
            WIDE_CSV + "North,,,30.50\nCy,c@x.org,Bern,1.25\nDi,d@x.org,Graz,2\nSouth,,,3.25\nAll,,,33.75",
            [4, 7, 8],
        ),
        (WIDE_CSV + "Thank you for your business.", [4]),
        (WIDE_CSV + "Razem,,,30.50\nAll prices include sales tax,,,", [4, 5]),
        (NARROW_CSV + "Total,30.50", [4]),
        (NARROW_CSV + "\nExported by the shop", [5]),
        ("name;city;zip;amount\nA;X;a1;1.200,50\nB;Y;b1;950\nGesamtergebnis;;;2.150,50", [4]),
    ],
)
def test_total_or_footer_is_skipped(find_skipped, text, expected):
    assert find_skipped(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        NARROW_CSV + "Total Wine,7",
        NARROW_CSV + "Total Wine,7\nCy,1",
        NARROW_CSV + "Cy,30.50\nDi,4",
        NARROW_CSV + "Cy,\nDi,4",
        WIDE_CSV + "Total,info@example.com,Paris,7",
        WIDE_CSV + "Cy,cy@example.com,Bern,30.50",
        WIDE_CSV + "Cy,,Bern,7",
        WIDE_CSV + "Cy,,,\nDi,di@example.com,Graz,4",
        WIDE_CSV + "\nCy,cy@example.com,Bern,7",
        "id,name\n1,Ann\n2,Bob\n3,Cy",
        "id,name,email,city\n1,Ann,a@x.org,Oslo\n2,Bob,b@x.org,Rome\n3,Cy,,\n4,Di,d@x.org,Graz",
        "name,amount\nAnn,5\nBob,5",
        "name,note\nAnn,late\nBob,\nCy,\nDi,",
        "name\nAnn\nTotal\n\nBob",
        "name,amount\n" + "".join(f"Customer {index},{index % 3 + 1}\n" for index in range(201)),
    ],
)
def test_data_row_is_run(find_skipped, text):
    assert find_skipped(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (NARROW_CSV + "Gesamtergebnis,30.50", [4]),
        (NARROW_CSV + "Total Wine,30.50", [4]),
        (NARROW_CSV + "Total,99", [4]),
        (NARROW_CSV + "Total (EUR),99", [4]),
        ("name,share\nAnn,10%\nBob,90%\nAlle,100%", [4]),
        ("name,time\nAnn,1:45\nBob,2:30\nAlle,4:15", [4]),
        ("name,city,note,count\nAnn,Oslo,late,1\nBob,Rome,paid,1\nCy,,,2", [4]),
        (NARROW_CSV + "Razem,30.50\nCy,1\nDi,2\nRazem,3\nSuma,33.50", [4, 7, 8]),
        (NARROW_CSV + "Subtotal,30.50\nVAT,6.10\nTotal,36.60", [5]),
        (NARROW_CSV + "\nCy", [5]),
        (NARROW_CSV + "Confidential,", [4]),
        (NARROW_CSV + "\nTotal Wine and More", [5]),
        (WIDE_CSV + "Cy,,Bern,30.50", [4]),
        (WIDE_CSV + "Cy,,,30.50\nDi,di@example.com,Graz,4", [4]),
        (WIDE_CSV + "Average,,,15.25", [4]),
        (WIDE_CSV + "\nExported,2027-01-06", [5]),
        ("name,amount\nAcme,5\nAcme Razem,5\nBolt,1\nBolt,3\nBolt Razem,4", [3, 6]),
        ("name\nAnn\nBob\nThis list was exported today.", [4]),
    ],
)
def test_ambiguous_row_is_refused_until_it_is_decided(find_skipped, text, expected):
    with pytest.raises(AmbiguousRowsError, match=f"Row {expected[0]}, ") as raised:
        find_skipped(text)
    assert raised.value.row_numbers == expected
    assert set(expected) <= set(find_skipped(text, skip_rows=expected))
    assert set(expected).isdisjoint(find_skipped(text, run_rows=expected))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=SUM(B2:B3)", [4]),
        ("=ROUND(SUM($B$2:$B$3),2)", [4]),
        ("=SUBTOTAL(9,B2:B3)", [4]),
        ("=SUBTOTAL(109,Orders[amount])", [4]),
        ("=SUM(C4:D4)", []),
        ("=SUM(B3,C4)", []),
        ("=SUM(January!B2:B3)", []),
        ("=SUM(Orders[[#This Row],[net]:[tax]])", []),
    ],
)
def test_only_a_formula_that_sums_its_column_marks_a_total(find_skipped, formula, expected):
    assert find_skipped([["name", "amount"], ["Ann", 1], ["Bob", 5], ["Razem", formula]]) == expected


def test_decisions_override_the_detection_and_are_validated(find_skipped):
    text = NARROW_CSV + "Total,30.50"
    assert find_skipped(text, run_rows=[4], skip_rows=[2]) == [2]
    with pytest.raises(InvalidInputError, match="no row 9"):
        find_skipped(text, skip_rows=[9])
    with pytest.raises(InvalidInputError, match="Row 4 is listed both"):
        find_skipped(text, run_rows=[4], skip_rows=[4])
