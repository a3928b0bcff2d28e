"""open_file, cell ranges, field labels and file managers, in real programs."""

import json
import re
import zipfile

from tests.support.app import wait_until
from tests.support.computer import require_programs, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.model import call
from tests.support.office_files import _write_package

pytestmark = [needs_desktop, require_programs("mousepad", "thunar", "soffice", "gio")]

TEXT_CELL = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
TEXTS = ["007", "tea", 'TEa "hi" (c)', "Mar 5", "=1+1", "a\nb"]


def read_content(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("content.xml").decode()


def test_range_is_filled_exactly_and_read_back(computer, tmp_path):
    hidden_row = (
        f'<table:table-row table:visibility="collapse">{TEXT_CELL.format("Teapot")}</table:table-row>'
    )
    header = f"<table:table-row>{TEXT_CELL.format('Item')}{TEXT_CELL.format('Count')}</table:table-row>"
    table = f'<table:table table:name="Stock">{header * 2}{hidden_row}{header}</table:table>'
    _write_package(file := tmp_path / "my stock.ods", "spreadsheet", table)
    driver = computer.start_driver(f"Update {file}")
    wait_for_text(driver, 'cell "A1"', driver.call_tool("open_file", path=str(file)))
    driver.call_tool("press", keys="ctrl+shift+f5")  # the name box takes the focus
    output = driver.call_tool("fill_cells", start="A2", rows=[["one", None], ["two", 2.5], ["three", -3]])
    assert '2: ["one", "Count"]\n3: ["two", "2.5"]\n4: ["three", "-3"]' in output
    output = driver.call_tool("fill_cells", start="A5", rows=[[text] for text in TEXTS])
    assert "Read back" in output, output
    assert '["-0.5", "Far"]' in driver.call_tool(
        "fill_cells", start="C900", rows=[["=SUM(B3:B4)", "Far"]], parse=True
    )
    assert '["", "Near"]' in driver.call_tool("fill_cells", start="D900", rows=[["", "Near"]])
    assert '900: ["-0.5", "", "Near"]' in driver.call_tool("read_cells", range="C900:E900")
    output = driver.call_tool("read_cells")
    assert 'Columns A to B\n1: ["Item", "Count"]' in output
    assert re.findall(r"^\d+: (.*)", output, re.M)[4:] == [json.dumps([text, ""]) for text in TEXTS]
    assert "limit is 20,000" in driver.call_tool("read_cells", range="A1:Z9999")
    assert "outside the sheet" in driver.call_tool("fill_cells", start="ZZZ1", rows=[[1]])

    output = wait_for_text(driver, 'button "Close"', driver.call_tool("press", keys="ctrl+h"))
    assert 'textbox "Find:"' in output
    assert 'textbox "Replace:"' in output
    driver.act_on("Close")
    driver.call_tool("press", keys="ctrl+s")
    content = wait_until(lambda: zipfile.is_zipfile(file) and "Near" in (text := read_content(file)) and text)
    assert re.findall(r'office:value="(.*?)"', content) == ["2.5", "-3", "-0.5"]


def test_open_file_tells_equal_names_apart_and_asks_for_an_unnamed_file(computer, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes.txt").write_text(f"Notes of {name}")
    named_file, other_file = (str(tmp_path / name / "notes.txt") for name in "ab")
    driver = computer.start_driver(f"Read {named_file}.")
    assert "Notes of a" in driver.call_tool("open_file", path=named_file)
    request, output = driver.call_and_answer("open_file", {"approve": True}, path=other_file)
    assert (request["risk"], other_file in request["text"]) == ("open", True)
    assert "Notes of b" in output
    driver.call_tool("open_file", path=named_file)
    assert named_file in computer.run_xdotool("getactivewindow", "getwindowname")
    assert "would run" in driver.call_tool("open_file", path=named_file, app="xterm")
    assert "only folders" in driver.call_tool("open_file", path=named_file, app="thunar")


def test_completion_popup_does_not_consume_a_click(computer, tmp_path):
    for name in ("report 1.txt", "report 2.txt", "reports.txt"):
        (tmp_path / name).touch()
    driver = computer.start_driver()
    wait_for_text(driver, "textbox", driver.call_tool("open_app", name="mousepad"))
    driver.call_tool("write", text="draft")
    wait_for_text(driver, 'button "Cancel"', driver.call_tool("press", keys="ctrl+s"))
    field, button = driver.find_ref("Name:", "textbox"), driver.find_ref("Save", "button")
    driver.call_tools(
        call("type", ref=field, text=str(file := tmp_path / "report")), call("click", ref=button)
    )
    wait_until(lambda: file.exists() and file.read_text() == "draft", 10)


def test_files_are_selected_with_modifiers_and_moved(computer, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (archive := tmp_path / "archive").mkdir()
    for name in ("pay.txt", "remove.txt", "send.txt"):
        (inbox / name).touch()
    driver = computer.start_driver(f"Move files from {inbox} to {archive}")
    output = wait_for_text(driver, "exposes no items", driver.call_tool("open_file", path=str(inbox)))
    assert '"Icon view"' in output
    wait_for_text(driver, '"send.txt"', driver.call_tool("press", keys="ctrl+2"))
    driver.act_on("pay.txt")
    driver.act_on("send.txt", modifiers=["ctrl"])
    driver.call_tool("press", keys="ctrl+x")
    assert "archive" in driver.call_tool("open_file", path=str(archive))
    request, _ = driver.call_and_answer("press", {"approve": True}, keys="ctrl+v")
    assert request["text"].endswith("This may move or copy files.")
    wait_until(lambda: sorted(file.name for file in archive.iterdir()) == ["pay.txt", "send.txt"])
    assert [file.name for file in inbox.iterdir()] == ["remove.txt"]
