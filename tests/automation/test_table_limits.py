"""A table file that exceeds a limit is refused, and the app's process does not pay for parsing it."""

import io
import zipfile
from dataclasses import replace

import openpyxl
import psutil
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from app.automation.batch import csv_reader, table_file
from app.automation.batch.table_parser import describe_table, read_table
from app.protocol.errors import SizeLimitError

SHEET_PART = "xl/worksheets/sheet1.xml"


def write_workbook(path, part_name=SHEET_PART, closing_tag=b"</sheetData>", inserted_xml=b"", value="Al"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["name"])
    workbook.active.append([value])
    workbook.active.merge_cells("C1:D1")
    workbook.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name)
            if name == part_name:
                assert closing_tag in content
                content = content.replace(closing_tag, inserted_xml + closing_tag)
            target.writestr(name, content)
    return path


def list_worker_processes():
    return [child for child in psutil.Process().children() if table_file.COMMAND[-1] in child.cmdline()]


@pytest.mark.parametrize(
    ("part_name", "closing_tag", "template", "element"),
    [
        (SHEET_PART, b"</sheetData>", b"<row>%s</row>", b"<c/>"),
        (SHEET_PART, b"</mergeCells>", b"%s", b'<mergeCell ref="F1:G1"/>'),
        ("xl/styles.xml", b"</cellXfs>", b"%s", b"<xf/>"),
    ],
    ids=["empty cells", "merged ranges", "styles"],
)
def test_workbook_over_the_memory_limit_is_refused(
    tmp_path, monkeypatch, part_name, closing_tag, template, element
):
    monkeypatch.setattr(table_file, "LIMITS", replace(table_file.LIMITS, memory_bytes=128 << 20))
    path = write_workbook(tmp_path / "t.xlsx", part_name, closing_tag, template % (element * 2_000_000))
    with pytest.raises(SizeLimitError, match=r"t\.xlsx was refused.*memory limit of 128 MB"):
        describe_table(path, ["name"], None)
    assert not list_worker_processes()


def test_shared_strings_over_the_memory_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "LIMITS", replace(table_file.LIMITS, memory_bytes=128 << 20))
    override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
    path = write_workbook(tmp_path / "t.xlsx", "[Content_Types].xml", b"</Types>", override.encode())
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        content = f'<sst xmlns="{SHEET_MAIN_NS}"><si>{"<r/>" * 2_000_000}</si></sst>'
        archive.writestr("xl/sharedStrings.xml", content)
    with pytest.raises(SizeLimitError, match="memory limit of 128 MB"):
        read_table(path, {"name": ""})


def test_workbook_over_the_time_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "LIMITS", replace(table_file.LIMITS, timeout_seconds=0.5))
    path = write_workbook(tmp_path / "t.xlsx", inserted_xml=b'<row r="9000000000"/>')
    with pytest.raises(SizeLimitError, match=r"time limit of 0\.5 seconds"):
        read_table(path, {"name": ""})


@pytest.mark.parametrize(
    ("closing_tag", "inserted_xml", "expected"),
    [
        (b"</sheetData>", b"<row>%s</row>" % (b"<c/>" * 17_000), "17,000 columns; the limit is 16,384"),
        (b"</mergeCells>", b'<mergeCell ref="A2:A20000"/>' * 200, "more than 2,000,000 cells"),
    ],
    ids=["columns", "overlapping merged ranges"],
)
def test_workbook_over_a_count_limit_is_refused(tmp_path, closing_tag, inserted_xml, expected):
    with pytest.raises(SizeLimitError, match=expected):
        read_table(write_workbook(tmp_path / "t.xlsx", SHEET_PART, closing_tag, inserted_xml), {"name": ""})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name" + "," * 3_000_000, "3,000,001 columns; the limit is 16,384"),
        ("name" + ",x" * 10_000 + "\nAl" * 5_000, "more than 2,000,000 cells"),
    ],
    ids=["columns", "wide header over short rows"],
)
def test_csv_over_a_count_limit_is_refused(tmp_path, text, expected):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(SizeLimitError, match=expected):
        read_table(path, {"name": ""})


def test_worker_returns_the_same_sheets_as_the_reader(tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text('a,b,c\nZoë,,#REF!\n\n=SUM(A2:A3),1\n"open', encoding="utf-8")
    monkeypatch.setattr(table_file, "SMALL_FILE_BYTES", 0)
    assert table_file.load_sheets(path) == csv_reader.read_sheets(path)


def test_small_csv_and_unchanged_workbook_start_no_worker(tmp_path, monkeypatch):
    (csv_path := tmp_path / "t.csv").write_text("name\nBo")
    for value in ("Al", "Bo"):
        workbook_path = write_workbook(tmp_path / "t.xlsx", value=value)
        assert read_table(workbook_path, {"name": ""}).rows[0].values == {"name": value}
    monkeypatch.setattr(table_file, "COMMAND", [str(tmp_path / "missing-executable")])
    for path in (csv_path, workbook_path):
        assert read_table(path, {"name": ""}).rows[0].values == {"name": "Bo"}
