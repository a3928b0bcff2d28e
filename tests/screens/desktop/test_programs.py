"""Real programs. The outcome is checked in their files, not in the agent's output."""

import contextlib
import re
import subprocess
import threading
import zipfile

import psutil
import pytest

from tests.support.app import wait_until
from tests.support.computer import require_programs, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.model import call

pytestmark = [needs_desktop, require_programs("mousepad", "galculator", "setxkbmap", "xclip")]
MIXED_SCRIPT_TEXT = (
    'Grüße 你好 <a href="x"> café ^~`|\\ 1234 azqw AZQW\n\tПривет مرحبا e\u0301 🙂 '
    + "".join(
        map(chr, range(0x4E00, 0x4E20))  # more characters than the keyboard has spare keys
    )
)


def open_editor(computer):
    driver = computer.start_driver()
    wait_for_text(driver, "textbox", driver.call_tool("open_app", name="text editor"))
    return driver


def save_as(driver, path):
    wait_for_text(driver, "Save As...", driver.act_on("File"))
    output = wait_for_text(driver, 'button "Cancel"', driver.act_on("Save As..."))
    field = int(re.findall(r"\[(\d+)\] textbox .*focused", output)[-1])
    return driver.call_tool("type", ref=field, text=str(path), enter=True)


@pytest.mark.parametrize("layout", ["us", "fr", "ru"])
def test_mixed_scripts_are_typed_exactly_and_clipboard_and_layout_are_preserved(computer, tmp_path, layout):
    def run_command(*command):
        return subprocess.check_output(command, env=computer.environment)

    (tmp_path / "copied").write_text("the user's own")
    computer.start_process("xclip", "-quiet", "-selection", "clipboard", tmp_path / "copied")
    run_command("setxkbmap", layout)
    try:
        keys = run_command("xkbcomp", "-w0", computer.environment["DISPLAY"], "-").count(b"U4E")
        driver = open_editor(computer)
        driver.call_tool("type", ref=driver.find_ref("", "textbox"), text="to be replaced")
        driver.call_tool("type", ref=driver.find_ref("", "textbox"), text="First: ")
        driver.call_tool("write", text=MIXED_SCRIPT_TEXT)  # `write` does not verify or correct the text
        save_as(driver, file := tmp_path / "Grüße 1.txt")
        assert (
            wait_until(lambda: file.exists() and file.read_bytes()) == f"First: {MIXED_SCRIPT_TEXT}".encode()
        )
        assert run_command("xclip", "-o", "-selection", "clipboard") == b"the user's own"
        assert run_command("xkbcomp", "-w0", computer.environment["DISPLAY"], "-").count(b"U4E") == keys
    finally:
        run_command("setxkbmap", "us")


def test_caps_lock_changes_nothing_and_stays_on(computer):
    computer.run_xdotool("key", "Caps_Lock")
    try:
        driver = open_editor(computer)
        assert 'value="Tea é"' in driver.call_tool("write", text="Tea é")
        driver.close()
    finally:
        computer.run_xdotool("key", "38", "Caps_Lock")  # the A key
    wait_for_text(driver := computer.start_driver(), 'value="Tea éA"', driver.first_output)


def test_overwrite_needs_approval_by_key_and_by_click(computer, tmp_path):
    (file := tmp_path / "precious.txt").write_text("old")
    driver = open_editor(computer)
    driver.call_tool("write", text="new")
    wait_for_text(driver, 'button "Replace"', save_as(driver, file))
    request, _ = driver.call_and_answer("press", {"approve": False}, keys="alt+r")
    assert "overwrite" in request["text"]
    driver.call_and_answer("click", {"approve": False}, ref=driver.find_ref("Replace"))
    assert file.read_text() == "old"
    driver.call_and_answer("click", {"approve": True}, ref=driver.find_ref("Replace"))
    wait_until(lambda: file.read_text() == "new")


def test_batch_continues_in_the_parent_window_after_a_dialog_closes(computer):
    driver = open_editor(computer)
    wait_for_text(driver, 'button "Cancel"', driver.call_tool("press", keys="ctrl+o"))
    output = driver.call_tools(call("click", ref=driver.find_ref("Cancel")), call("write", text="on"))
    assert 'value="on"' in output
    assert 'menuitem "File"' not in output


def test_computing_and_switching_windows(computer):
    driver = open_editor(computer)
    output = wait_for_text(driver, 'button "7"', driver.call_tool("open_app", name="Calculator"))
    assert "Quit" not in output, "closed menus are not listed"
    for key in "12*34":
        driver.act_on(key)
    assert 'value="408"' in driver.act_on("=")
    driver.call_tool("press", keys="ctrl+c")
    paste_command = ["xclip", "-o", "-selection", "clipboard"]
    wait_until(
        lambda: subprocess.run(paste_command, env=computer.environment, capture_output=True).stdout == b"408"
    )
    driver.call_tool("window", number=int(re.search(r'Window (\d+): "[^"]*Mousepad', output)[1]))
    assert "Mousepad" in computer.run_xdotool("getactivewindow", "getwindowname")
    assert "no longer in the front window" in driver.act_on("7")
    assert "No installed program" in driver.call_tool("open_app", name="galculator; touch x")


@contextlib.contextmanager
def slow_window_manager(computer):
    """Suspend the window manager for 0.5 s, which delays clicks but not key events."""
    children = psutil.Process().children()
    display = computer.environment["DISPLAY"]
    manager = next(one for one in children if one.name() == "openbox" and one.environ()["DISPLAY"] == display)
    manager.suspend()
    (resume_timer := threading.Timer(0.5, manager.resume)).start()
    yield
    resume_timer.join()


@require_programs("soffice")
def test_filling_a_spreadsheet(computer, tmp_path):
    driver = computer.start_driver()
    output = wait_for_text(driver, 'cell "A1"', driver.call_tool("open_app", name="Excel"))
    assert output.count("] cell") < 20
    with slow_window_manager(computer):
        assert 'cell "A1" value="10"' in driver.act_on("A1", "type", text="10")
    assert 'cell "A2" value="11"' in driver.call_tool("write", text="11\n"), "the click came after the keys"
    for text in "78":  # the two clicks must not make a double one, after which the text would be added
        first = driver.find_ref("A1")
        output = driver.call_tools(call("click", ref=first), call("type", ref=first, text=text))
        assert f'cell "A1" value="{text}"' in output
    output = driver.act_on("A1", "type", text="Teapot\t3\nTea\t4\nСумма\t=SUM(B1:B2)")
    wait_for_text(driver, 'cell "B3" value="7"', output)
    assert "autocorrect" not in output
    assert "Formula of the current cell: =SUM(B1:B2)" in driver.act_on("B3")
    wait_for_text(
        driver, '"Bold" checked', driver.call_tool("press", keys="ctrl+b")
    )  # a toolbar's state is not stale
    driver.act_on("B2", "type", text="40")
    assert 'value="43"' in driver.call_tool("find", text="B3")
    assert '"TEa pot" to "Tea pot"' in driver.act_on("A1", "type", text="TEa pot")
    output = wait_for_text(driver, 'button "Cancel"', driver.call_tool("press", keys="ctrl+s"))
    field = int(re.findall(r"\[(\d+)\] textbox .*focused", output)[-1])
    driver.call_tool("type", ref=field, text=str(file := tmp_path / "tea.ods"), enter=True)
    wait_until(lambda: zipfile.is_zipfile(file))
    with zipfile.ZipFile(file) as saved:
        cells = re.findall(r"<text:p>(.*?)</text:p>", saved.read("content.xml").decode())
    assert cells == ["Tea pot", "3", "Tea", "40", "Сумма", "43"]


@require_programs("xterm")
def test_terminal_input_needs_approval_without_the_always_scope(computer, tmp_path):
    driver = computer.start_driver()
    driver.call_tool("open_app", name="xterm")
    request, _ = driver.call_and_answer("write", {"approve": False}, text=f"touch {tmp_path}/no\n")
    assert request["scopes"] == ["once", "task"]
    driver.call_and_answer("write", {"approve": True}, text=f"touch {tmp_path}/yes\n")
    wait_until((tmp_path / "yes").exists)
    assert not (tmp_path / "no").exists()


def test_data_directory_is_inaccessible(computer):
    driver = open_editor(computer)
    assert "own folder" in driver.call_tool("write", text=str(computer.home.runtime))
    computer.start_process("mousepad", "--disable-server", computer.home.runtime)
    output = wait_for_text(driver, "Deskhand's own files")
    assert computer.home.read_runtime_info().token not in output + driver.call_tool("read")
    assert "own files" in driver.call_tool("write", text="x")
