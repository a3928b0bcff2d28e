"""Exports keep their text exactly, and an appended row leaves the rest of its file as it was."""

import io
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.worksheet.table import Table

from app.automation.batch import csv_reader, xlsx_reader
from app.mcp.files.spreadsheets.formats import append_row, render_table, validate_table_path
from app.mcp.files.spreadsheets.xlsx_writer import replace_parts
from app.protocol.errors import DeskhandError

TEXTS = [
    "007",
    "=1+1",
    "'=1+1",
    '="007"',
    "+49 30 1",
    "-5.00",
    "-2+3",
    "@home",
    "a;=b",
    "1E5",
    "_x0041_",
    "a\nb",
    "<&>",
    "你好",
]


def build_workbook(*rows, edit=lambda sheet: None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    edit(workbook.active)
    workbook.save(output := io.BytesIO())
    return output.getvalue()


def append_to_workbook(content, cells, sheet_name=""):
    return openpyxl.load_workbook(io.BytesIO(append_row(Path("book.xlsx"), content, cells, sheet_name)))


@pytest.mark.parametrize(("name", "reader"), [("table.csv", csv_reader), ("table.xlsx", xlsx_reader)])
def test_batch_reads_back_the_exact_texts(tmp_path, name, reader):
    (path := tmp_path / name).write_bytes(render_table(path, [["Value"], *zip(TEXTS[:7])]))
    for text in TEXTS[7:]:
        path.write_bytes(append_row(path, path.read_bytes(), {"Value": text}, ""))
    assert [cell.text for [cell] in reader.read_sheets(path)[0].rows.values()] == ["Value", *TEXTS]


def test_no_cell_is_a_formula():
    rows = [["=Value"], *zip(TEXTS)]
    sheet = openpyxl.load_workbook(io.BytesIO(render_table(Path("table.xlsx"), rows))).active
    assert {(cell.data_type, cell.number_format) for [cell] in sheet.rows} == {("s", "@")}
    lines = render_table(Path("table.csv"), rows).decode("utf-8-sig").split("\r\n")
    assert [line for line in lines if line[1:2] in ("=", "+", "-", "@")] == ['"-5.00"']


@pytest.mark.parametrize(
    ("content", "added"),
    [
        (b"Name,Note,Amount\nAnn,,1\n", b"Bob,,2\n"),
        (b"\xef\xbb\xbfTitle\r\n\r\namount;name\r\n1,5;Ann", b"\r\n2;Bob\r\n"),
        (b'sep=|\n"Name"|"Amount"\n', b'"Bob"|"2"\n'),
    ],
)
def test_csv_row_follows_the_file(content, added):
    assert append_row(Path("log.csv"), content, {"Name": "Bob", "Amount": "2"}, "") == content + added


def test_row_takes_the_types_formats_and_formulas_of_the_row_above():
    def add_formats(sheet):
        sheet["C3"].number_format, sheet["G9"] = "#,##0.00", "A note beside the table"

    rows = [
        ["Invoices"],
        ["Code", "Date", "Amount", "Balance"],
        ["001", datetime(2027, 1, 2), 5, "=SUM(C$3:C3)"],
    ]
    cells = {"amount": "1,200.50", "code": "12", "date": "2027-03-04"}
    sheet = append_to_workbook(build_workbook(*rows, edit=add_formats), cells).active
    assert [cell.value for cell in sheet[4][:4]] == ["12", datetime(2027, 3, 4), 1200.5, "=SUM(C$3:C4)"]
    assert (sheet["C4"].number_format, sheet["D3"].value) == ("#,##0.00", "=SUM(C$3:C3)")
    assert sheet["G9"].value == "A note beside the table"


def test_row_goes_above_a_total_and_references_follow():
    def add_dependents(sheet):
        sheet.add_table(Table(displayName="Costs", ref="A1:B3"))
        sheet.merge_cells("A5:B5")
        (chart := BarChart()).add_data(Reference(sheet, 2, 2, 2, 3))
        sheet.add_chart(chart)
        sheet.parent.create_sheet("Summary").append(["=Sheet!B4", "=B4", '="B4"&LOG10(2)'])

    rows = [["Name", "Amount"], ["Ann", 1], ["Bob", 2], ["Total", "=SUM(B2:B3)"], ["Signed"]]
    workbook = append_to_workbook(build_workbook(*rows, edit=add_dependents), {"Name": "Cy", "Amount": "007"})
    sheet = workbook["Sheet"]
    assert list(sheet.values)[3:] == [("Cy", "007"), ("Total", "=SUM(B2:B4)"), ("Signed", None)]
    assert (sheet.tables["Costs"].ref, str(sheet.merged_cells)) == ("A1:B4", "A6:B6")
    assert sheet._charts[0].series[0].val.numRef.f == "'Sheet'!$B$2:$B$4"
    assert next(workbook["Summary"].values) == ("=Sheet!B5", "=B4", '="B4"&LOG10(2)')


def test_row_goes_above_a_typed_total():
    content = build_workbook(["Name", "City", "Amount"], ["Total", "Paris", 1], ["Total", None, 1])
    assert [row[0] for row in append_to_workbook(content, {"Name": "Cy"}).active.values] == [
        "Name",
        "Total",
        "Cy",
        "Total",
    ]


def test_other_parts_keep_their_bytes():
    content = build_workbook(
        ["Name"], ["Ann"], edit=lambda sheet: sheet.parent.create_sheet("Other").append([1])
    )
    with zipfile.ZipFile(original := io.BytesIO(content), "a") as archive:
        archive.writestr("xl/vbaProject.bin", b"\x00macro")
    result = append_row(Path("book.xlsm"), original.getvalue(), {"Name": "Bob"}, "")
    before, after = zipfile.ZipFile(original), zipfile.ZipFile(io.BytesIO(result))
    assert [name for name in before.namelist() if before.read(name) != after.read(name)] == [
        "xl/worksheets/sheet1.xml"
    ]


def test_shared_formula_is_copied():
    archive = zipfile.ZipFile(io.BytesIO(build_workbook(["Amount", "Double"], [1, "=A2*2"], [2, "=A3*2"])))
    xml = archive.read(part := "xl/worksheets/sheet1.xml").replace(b"<f>A3*2</f>", b'<f t="shared" si="0"/>')
    content = replace_parts(archive, {part: xml.replace(b"<f>", b'<f t="shared" si="0" ref="B2:B3">')})
    assert list(append_to_workbook(content, {"Amount": "3"}).active.values)[3] == (3, "=A4*2")


TWO_SHEETS = build_workbook(["Name"], edit=lambda sheet: sheet.parent.create_sheet("Old").append(["Name"]))


def test_sheet_can_be_named():
    assert list(append_to_workbook(TWO_SHEETS, {"Name": "Bob"}, "old")["Old"].values) == [("Name",), ("Bob",)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"Title,Amount\n", 'no column "Name". Its columns are: "Title", "Amount"'),
        ("a.csv", b"Name,Name\n", '2 columns named "Name"'),
        ("a.csv", b'Name\n"Ann\n', "unclosed quotation mark"),
        ("a.csv", b"Name\n\xe9\n", "not UTF-8"),
        ("a.xlsx", b"Name\n", "is not an XLSX file"),
        ("a.xlsx", TWO_SHEETS, 'has these columns: "Sheet", "Old"'),
        ("a.xlsx", build_workbook(["Name"], edit=lambda sheet: sheet.protection.enable()), "is protected"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_cannot_take_the_row_is_refused(name, content, message):
    with pytest.raises(DeskhandError, match=message):
        append_row(Path(name), content, {"Name": "Bob"}, "")


def test_workbook_that_is_open_is_refused(tmp_path):
    (tmp_path / "book.xlsx").touch()
    (tmp_path / "~$book.xlsx").touch()
    with pytest.raises(DeskhandError, match="is open in a spreadsheet program"):
        validate_table_path(tmp_path / "book.xlsx", is_append=True)
