"""Irregular CSV and XLSX files yield normalized values, or an error that names the cause."""

import csv
import datetime as dt
import io
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.automation.batch.result_writer import read_results, render_results
from app.automation.batch.sheet import MAX_ROWS, create_text_cell
from app.automation.batch.table_parser import read_table
from app.automation.batch.value_formats import canonicalize_value
from app.protocol.errors import InvalidInputError, SizeLimitError

EXAMPLES = {"full_name": "Al", "amount": "12.50"}
EXPECTED_ROWS = [{"full_name": "Zoë", "amount": "1234.50"}, {"full_name": "Li, Bo", "amount": "7.25"}]


@pytest.fixture
def read_values(tmp_path):
    def read_row_values(content, examples=EXAMPLES, **options):
        if isinstance(content, openpyxl.Workbook):
            content.save(path := tmp_path / "t.xlsx")
        else:
            (path := tmp_path / "t.csv").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return [row.values for row in read_table(path, examples, **options).rows if not row.skip_reason]

    return read_row_values


def build_workbook(*rows, formats=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for coordinate, pattern in dict(formats).items():
        workbook.active[coordinate].number_format = pattern
    return workbook


@pytest.mark.parametrize(
    "text",
    [
        'full_name,amount\nZoë,1234.50\n"Li, Bo",7.25\n',
        '\ufeffFull Name , AMOUNT,\r\n Zoe\u0308 ,"1,234.50",\r\n\r\n"Li,\xa0Bo", 7.25,\r\n,,\r\n',
        'full_name,amount\n,$\nZoë,1234.50\n"Li, Bo",7.25\n',
        "sep=;\nfull name;amount\nZoë;1.234,50\nLi, Bo;7,25",
        "Payments, March\n\nid\tamount\tFull-name\n1\t1 234,50\tZoë\n2\t7,25\tLi, Bo\nTotal\t1241,75\t\n",
        "full_name;amount\n;(EUR)\nZoë;1234.50\nfull_name;amount\nLi, Bo;7.25\n\nExported by the shop\n",
    ],
)
def test_csv_dialects_give_the_same_values(read_values, text):
    assert read_values(text) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        ("", "is empty"),
        ("full_name,amount\n", "no rows to run"),
        ("name,amount\nA,1\n", 'no column "full_name".*"name", "amount"'),
        ("full_name,amount,Amount \nA,1,2\n".replace("amount,", "AMOUNT,"), '2 columns named "amount"'),
        ("full_name,amount\nLi, Bo,7.25\n", "Row 2 .* more cells"),
        ('full_name,amount\nA,1\n"B,2\nC,3\n', "Row 3 .* quotation mark"),
        ("full_name,amount\nA,n/a\nB,#REF!\n", 'Row 2, column "amount": "n/a" is not.*\nRow 3.* error'),
        ('full_name,amount\nA,"1,234"\n', "decimal mark or a thousands mark"),
        ("full_name,amount\n4.00638E+12,1\n", "last digits"),
        ("full_name,amount\n,1\n,2\n", '"full_name" of t.csv is empty'),
        ("full_name,amount\nZoë,1\n".encode("cp1252"), "Save it again as UTF-8"),
        (build_workbook(["full_name", "amount"], ["A", "=1+1"]), "formula with no saved result"),
    ],
)
def test_unreadable_table_error_names_the_cause(read_values, content, expected_error):
    with pytest.raises(InvalidInputError, match=expected_error):
        read_values(content)


def test_too_many_rows_and_an_invalid_workbook_are_rejected(read_values, tmp_path):
    with pytest.raises(SizeLimitError, match="10,000 rows"):
        read_values("a\n" + "x\n" * (MAX_ROWS + 1), {"a": ""})
    (tmp_path / "false.xlsx").write_text("a,b")
    with pytest.raises(InvalidInputError, match="not an XLSX"):
        read_table(tmp_path / "false.xlsx", {"a": ""})


def test_columns_can_be_chosen_and_cells_taken_as_written(read_values):
    assert read_values("Who,Sum\nA,$5\n", columns={"full_name": "who", "amount": "Sum"}, as_written=True) == [
        {"full_name": "A", "amount": "$5"}
    ]
    assert read_values("who\nLi, Bo\nTotal\n", {"who": ""}) == [{"who": "Li, Bo"}, {"who": "Total"}]
    assert read_values('zip\n01234\n="00042"\nK1A 0B1\n', {"zip": "10115"}) == [
        {"zip": code} for code in ("01234", "00042", "K1A 0B1")
    ]


@pytest.mark.parametrize(
    ("example", "cells", "expected"),
    [
        ("2027-01-31", ["2/3/2027", "31/1/2027"], ["2027-03-02", "2027-01-31"]),
        ("2027-01-31", ["2/3/2027", "1/31/2027"], ["2027-02-03", "2027-01-31"]),
        ("12/25/2026", ["2027-03-02", "5 Jan 2027"], ["03/02/2027", "01/05/2027"]),
        ("24.12.2026", ["March 2, 2027"], ["02.03.2027"]),
        ("January 15, 2027", ["2027-03-02"], ["March 2, 2027"]),
        ("01/02/2027", ["03/04/2027"], ["03/04/2027"]),
        ("2027-01-31", ["02/03/2027"], "day first or month first"),
        ("01/02/2027", ["2027-03-04"], "cannot be spelled like"),
        ("2027-01-31", ["2027-02-30"], "not a date"),
        ("3", ["12.0", "100.0"], ["12", "100"]),
        ("3", ["12.0", "12.5"], ["12.0", "12.5"]),
        ("9,99", ["1234.5", "1,234.50"], ["1234,5", "1234,50"]),
    ],
)
def test_dates_and_numbers_are_formatted_like_the_example_value(read_values, example, cells, expected):
    text = "\n".join(["when;x", *(f"{cell};x" for cell in cells)])
    if isinstance(expected, str):
        with pytest.raises(InvalidInputError, match=expected):
            read_values(text, {"when": example})
    else:
        assert [row["when"] for row in read_values(text, {"when": example})] == expected


def test_workbook_values_are_padded_by_their_format(read_values):
    cells = [1234, 0.1 + 0.2, 20, 0.15, 33.3333, 2125550100, dt.date(2027, 3, 2), dt.time(9, 5), True, 3.0]
    formats = {"A2": "00000", "A4": "0.00", "A5": "0%", "A6": '#,##0.00 "€"', "A7": r"\(000\)\ 000\-0000"}
    assert [
        row["v"] for row in read_values(build_workbook(["v"], *zip(cells), formats=formats), {"v": "x"})
    ] == [*("01234", "0.3", "20.00", "15%", "33.3333", "(212) 555-0100", "2027-03-02", "09:05", "TRUE", "3")]


def test_sheet_selection_hidden_rows_and_merged_cells(read_values):
    workbook = build_workbook(["Read me first"])
    data = workbook.create_sheet("March")
    for row in ([], [None, "Full name", "Amount"], [None, "A", 1], [None, None, 2], [None, "C", 3]):
        data.append(row)
    data.merge_cells("B3:B4")
    data.row_dimensions[5].hidden = True
    expected = [{"full_name": "A", "amount": "1"}, {"full_name": "A", "amount": "2"}]
    assert read_values(workbook) == expected
    workbook.copy_worksheet(data).title = "April"
    with pytest.raises(InvalidInputError, match='"March", "April"'):
        read_values(workbook)
    assert read_values(workbook, sheet_name="april") == expected


CELL_TEXT = st.text("ab ,;\t\"'\né你=", min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(CELL_TEXT, CELL_TEXT), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_round_trips_with_any_delimiter(tmp_path_factory, rows, separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("one", "two"), *rows])
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(text.getvalue().encode())
    assert [row.cells for row in read_table(path, {"one": "", "two": ""}).rows] == rows


def test_results_file_stores_formula_like_values_as_text(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2", "007", "1/2", "#N/A", "a\x07b", 'two\n"lines"', "你好"]
    (tmp_path / "r.xlsx").write_bytes(render_results(tmp_path / "r.xlsx", [["Result"], *zip(texts)]))
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "r.xlsx").active.iter_rows(min_row=2)]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (create_text_cell(text).text, "s") for text in texts
    ]
    (tmp_path / "r.csv").write_bytes(render_results(tmp_path / "r.csv", zip(texts)))
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)][:4] == ["'=1+1", "'@SUM(A1)", "'-2", "007"]


@pytest.mark.parametrize("name", ["r.csv", "r.xlsx"])
def test_results_are_read_back_unchanged(tmp_path, name):
    rows = [["Row", "Text", "Result"], ["2", "_x0041_", ""], ["3", 'two\n"lines"', " 007 "]]
    (path := tmp_path / name).write_bytes(render_results(path, rows))
    assert read_results(path) == rows


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (19.99, '"$"#,##0', "19.99"),
        (19.99, "0", "19.99"),
        (0.004, "0.00", "0.004"),
        (0.155, "0%", "15.5%"),
        (1234567, '#,##0,"k"', "1234567"),
        (19.9, "0.00", "19.90"),
    ],
)
def test_number_format_never_rounds_the_stored_value(read_values, value, number_format, expected):
    assert read_values(build_workbook(["v"], [value], formats={"A2": number_format}), {"v": "x"}) == [
        {"v": expected}
    ]


@pytest.mark.parametrize("example", ["12.50", "12,50", "3", "0.125", ""])
@pytest.mark.parametrize("text", ["n;v\nA;1.200\nB;950", "n;v\nA;1,200\nB;950", "n,v\nA,1.200\nB,950"])
def test_possible_thousands_mark_beside_an_integer_is_refused(read_values, text, example):
    with pytest.raises(InvalidInputError, match=r"Row 2.*decimal mark or a thousands mark"):
        read_values(text, {"v": example})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n;v\nA;1.200\nB;9,50", ["1200", "9.50"]),
        ("n;v\nA;1.200\nB;9.50", ["1.200", "9.50"]),
        ("n,v\nA,1.200\nB,2.375", ["1.200", "2.375"]),
    ],
)
def test_column_determines_the_decimal_mark(read_values, text, expected):
    assert [row["v"] for row in read_values(text, {"v": "12.50"})] == expected


@pytest.mark.parametrize("template", ["{}", "```csv\n{}```\n"])
def test_code_fences_inside_a_cell_are_retained(read_values, template):
    body = "Run this:\n```sh\nls\n```\nThen wait."
    assert read_values(template.format(f'title,body\nA,"{body}"\n'), {"body": ""}) == [{"body": body}]


def test_strict_open_xml_workbook_is_read(tmp_path):
    build_workbook(["full_name", "amount"], ["Zoë", 7.25]).save(transitional := io.BytesIO())
    with zipfile.ZipFile(transitional) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as strict:
        for name in source.namelist():
            content = re.sub(
                rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/",
                rb"http://purl.oclc.org/ooxml/\1/",
                source.read(name),
            )
            strict.writestr(name, content.replace(b"<workbook ", b'<workbook conformance="strict" '))
    [row] = read_table(tmp_path / "t.xlsx", EXAMPLES).rows
    assert row.values == {"full_name": "Zoë", "amount": "7.25"}


def test_canonical_value_is_unchanged_by_spreadsheet_reformatting():
    for expected, saved in (("020.50", "20.5"), ("100", "100.0"), ("31.01.2027", "2027-01-31")):
        assert canonicalize_value(expected) == canonicalize_value(saved)
    assert canonicalize_value("100") != canonicalize_value("10")
