"""Approvals in real dialogs."""

import re
import zipfile

from tests.support.app import wait_until
from tests.support.computer import require_programs, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.images import decode_last_image

pytestmark = needs_desktop


@require_programs("soffice")
def test_alert_with_the_title_of_its_file_chooser_needs_approval(computer, tmp_path):
    (file := tmp_path / "tea.ods").write_text("old")
    driver = computer.start_driver()
    wait_for_text(driver, 'cell "A1"', driver.call_tool("open_app", name="Excel"))
    output = wait_for_text(driver, 'button "Cancel"', driver.call_tool("press", keys="ctrl+s"))
    field = int(re.findall(r"\[(\d+)\] textbox .*focused", output)[-1])
    output = driver.call_tool("type", ref=field, text=str(file), enter=True)
    assert "already exists" in wait_for_text(driver, 'button "Yes"', output)
    driver.call_tool("screenshot")
    width, height = decode_last_image(driver).size
    position = {"x": width * 3 // 4, "y": height - 15}
    for tool, arguments in (("press", {"keys": "alt+y"}), ("click_at", position)):
        request, _ = driver.call_and_answer(tool, {"approve": False}, **arguments)
        assert "overwrite" in request["text"]
    assert file.read_text() == "old"
    driver.call_and_answer("click_at", {"approve": True}, **position)
    wait_until(lambda: zipfile.is_zipfile(file))


def test_dialog_without_a_tree_needs_approval(computer, start_sample):
    log = start_sample(computer, "canvas", SAMPLE_TRANSIENT="1")
    (driver := computer.start_driver()).call_tool("screenshot")
    for tool, arguments in (("press", {"keys": "enter"}), ("click_at", {"x": 300, "y": 300})):
        request, _ = driver.call_and_answer(tool, {"approve": False}, **arguments)
        assert "cannot read this dialog" in request["text"]
    driver.call_and_answer("click_at", {"approve": True}, x=300, y=300)
    assert log(2) == ["down 1 miss", "up 1 miss"]


@require_programs("mousepad")
def test_window_that_shows_the_api_token_is_hidden(computer, tmp_path):
    (file := tmp_path / "copy.txt").write_text(computer.home.runtime.read_text())
    computer.start_process("mousepad", "--disable-server", file)
    computer.wait_for_window("copy.txt")
    driver = computer.start_driver()
    output = wait_for_text(driver, "Deskhand's own files", driver.first_output)
    assert computer.home.read_runtime_info().token not in output + driver.call_tool("read")
    driver.call_tool("screenshot")
    darkest, brightest = decode_last_image(driver).convert("L").getextrema()
    assert brightest - darkest < 10
