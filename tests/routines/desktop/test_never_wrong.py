"""Desktop routines in real programs. Each outcome is checked on disk."""

import re

import pytest

from app.protocol.task import FINAL_STATUSES
from tests.support import routines
from tests.support.app import wait_until
from tests.support.computer import DesktopApp, require_programs, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.front_window import open_in_front
from tests.support.office_files import read_document, write_document

pytestmark = [needs_desktop, require_programs("soffice", "mousepad"), pytest.mark.timeout(300)]
STOCK = [["Item", "Count"], ["Tea", "3"]]
FORMAT_1_ROUTINE = """version = 1
name = "Add"
channel = "computer_use"
request = "Add {{a3}} to {path}"
parameters.a3.default = "Cocoa"
steps = [
    {{ do = "window", name = "soffice" }},
    {{ do = "type", text = "{{a3}}", on = {{ role = "cell", name = "A3", area = "" }} }},
    {{ do = "press", keys = "ctrl+s" }},
]
"""


@pytest.fixture(scope="module")
def shared_desktop(tmp_path_factory):
    with DesktopApp(
        tmp_path_factory.mktemp("desktop"), "serve", capabilities=("completion", "tools")
    ) as computer:
        computer.api.home = computer.home
        yield computer


@pytest.fixture
def computer(shared_desktop):
    yield shared_desktop
    for task in shared_desktop.api.get("agent/tasks")["tasks"]:
        if task["status"] not in FINAL_STATUSES:
            shared_desktop.api.post(f"agent/tasks/{task['id']}/cancel")
    shared_desktop.reset_desktop()
    assert "Traceback" not in shared_desktop.home.log.read_text()


def record_routine(computer, name, request, script):
    routines.record_routine(computer.api, computer.model, request, script, name, "computer_use")


def replay_routine(computer, name, **params):
    task_id = routines.start_replay(computer.api, name, **params)
    task = computer.api.wait_for_status(task_id, "waiting", *FINAL_STATUSES, timeout=120)
    assert not computer.model.requests
    return task


def test_row_is_appended_and_no_row_is_overwritten(computer, tmp_path):
    def append_row(driver):
        wait_for_text(driver, 'cell "A3"', driver.call_tool("open_file", path=str(book)))
        driver.act_on("A3", "type", text="Cocoa\t7")
        driver.call_tool("press", keys="ctrl+s")
        wait_until(lambda: book.stat().st_size != initial_size)

    write_document(book := tmp_path / "stock.ods", STOCK)
    initial_size = book.stat().st_size
    record_routine(computer, "Add", f"Add 7 of Cocoa to {book}", append_row)
    task = replay_routine(computer, "Add", item="Salt", count="9")
    assert (task["status"], task["run_outcome"]["kind"]) == ("completed", "accepted"), task["error"]
    expected = [*STOCK, ["Cocoa", "7"], ["Salt", "9"]]
    assert read_document(book) == expected

    routines.get_routine_path(computer.api, "Add").write_text(FORMAT_1_ROUTINE.format(path=book))
    task = replay_routine(computer, "Add", a3="Rice")
    assert 'Cell A3 holds "Cocoa"' in task["request"]["text"]
    computer.api.answer_request(task["id"], approve=False)
    assert computer.api.wait_for_status(task["id"], "failed")["run_outcome"]["kind"] == "nothing_sent"
    assert read_document(book) == expected


def test_line_is_appended_with_another_tab_in_front_and_a_dialog_stops_the_run(computer, tmp_path):
    def append_and_save_copy(driver):
        wait_for_text(driver, "textbox", driver.call_tool("open_file", path=str(notes)))
        driver.call_tool("press", keys="ctrl+End")
        driver.call_tool("write", text="Buy milk")
        wait_for_text(driver, 'button "Cancel"', driver.call_tool("press", keys="ctrl+shift+s"))
        field = int(re.findall(r"\[(\d+)\] textbox .*focused", driver.request.text)[-1])
        driver.call_tool("type", ref=field, text=str(tmp_path / "monday.txt"), enter=True)
        wait_until((tmp_path / "monday.txt").exists)

    write_document(notes := tmp_path / "notes.txt", "Call Bo\n")
    write_document(decoy := tmp_path / "old/notes.txt", "Private\n")
    record_routine(
        computer, "Note", f"Add Buy milk to {notes}, and save it as monday.txt", append_and_save_copy
    )
    write_document(notes, "Call Bo\nCall Cy")
    open_in_front(computer, "mousepad", decoy)
    task = replay_routine(computer, "Note", text="Buy tea", output_file="tuesday.txt")
    assert task["status"] == "completed", task["error"]
    assert read_document(tmp_path / "tuesday.txt") == "Call Bo\nCall Cy\nBuy tea"

    task = replay_routine(computer, "Note", text="Buy rice")
    assert re.search(r"unexpected dialog .*monday\.txt.* already exists", task["error"])
    assert task["run_outcome"]["kind"] == "no_reply"
    assert (read_document(tmp_path / "monday.txt"), read_document(decoy)) == (
        "Call Bo\nBuy milk",
        "Private\n",
    )
