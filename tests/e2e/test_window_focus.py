"""The ask key, the HUD and the focus, with the real program on a real desktop."""

import subprocess
import sys
from pathlib import Path

from tests.support.app import wait_until
from tests.support.computer import DesktopApp, wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.model import HANG, call

pytestmark = needs_desktop
# A separate application that appends each received key to its window title.
KEY_ECHO_SCRIPT = """
from PySide6.QtWidgets import QApplication, QWidget
class Other(QWidget):
    def keyPressEvent(self, event):
        if event.key() < 128:
            self.setWindowTitle(self.windowTitle() + chr(event.key()).replace(" ", "_"))
application = QApplication([])
window = Other(windowTitle="Other:")
window.show()
application.exec()
"""


def get_active_window_title(desktop):
    return desktop.run_xdotool("getactivewindow", "getwindowname")


def test_ask_hotkey_restores_focus_and_hud_does_not_take_it(desktop, deskhand, model, request):
    model.step = lambda request: HANG
    deskhand.variables["DESKHAND_HEADLESS"] = "1"
    desktop.start_tray()
    _, api = deskhand.launch_app("--background")
    request.addfinalizer(api.http.close)
    api.enable_browser()
    desktop.start_process(sys.executable, "-c", KEY_ECHO_SCRIPT)
    wait_until(lambda: get_active_window_title(desktop) == "Other:")
    desktop.run_xdotool("key", "Num_Lock", "ctrl+shift+space")
    wait_until(lambda: get_active_window_title(desktop) == "Ask Deskhand")
    desktop.run_xdotool("type", "Please wait")
    desktop.run_xdotool("key", "Return")
    hud = desktop.wait_for_window("^Deskhand tasks$")
    wait_until(lambda: get_active_window_title(desktop) == "Other:")
    assert [task["instruction"] for task in api.get("agent/tasks")["tasks"]] == ["wait"]

    desktop.run_xdotool("mousemove", "--window", hud, 310, 20, "click", 1)  # Stop all
    api.wait_for_status(api.get("agent/tasks")["tasks"][0]["id"], "cancelled")
    desktop.run_xdotool("key", "a")
    wait_until(
        lambda: get_active_window_title(desktop) == "Other:A"
    )  # the space of the ask hotkey was not delivered


def test_chat_window_retains_focus_when_browser_starts(desktop, deskhand, model, site, request):
    url = site.add_page("/", "<title>Tea shop</title>")
    model.step = lambda request: HANG if request.reply_count else [call("navigate", url=url)]
    _, api = deskhand.launch_app()
    request.addfinalizer(api.http.close)
    api.enable_browser()
    wait_until(lambda: get_active_window_title(desktop) == "Deskhand")
    desktop.run_xdotool("type", f"Please look at {url}")
    desktop.run_xdotool("key", "Return")
    browser = desktop.wait_for_window("^Tea shop")
    assert model.hanging.wait(60)
    wait_until(lambda: get_active_window_title(desktop) == "Deskhand", 10)
    desktop.run_xdotool("mousemove", 20, 500, "windowactivate", "--sync", browser)
    desktop.wait_for_window("^Deskhand tasks$")
    assert get_active_window_title(desktop).startswith("Tea shop")


def test_hud_is_excluded_from_snapshot_and_moves_for_clicks(tmp_path):
    form = Path(__file__).parents[1] / "screens" / "desktop" / "sample_form.py"
    with DesktopApp(tmp_path, "--background") as computer:
        program = computer.start_process(sys.executable, "-u", form, stdout=subprocess.PIPE)
        assert program.stdout.readline() == "ready\n"
        computer.run_xdotool("windowmove", "--sync", computer.wait_for_window("^Sample form$"), 1250, 10)
        driver = computer.start_driver()
        hud = computer.wait_for_window("^Deskhand tasks$")
        covering = computer.run_xdotool("getwindowgeometry", hud).splitlines()[1]
        wait_for_text(driver, '"Keep"', driver.first_output)
        driver.act_on("Keep")
        assert program.stdout.readline().startswith("Keep")
        assert computer.run_xdotool("getwindowgeometry", hud).splitlines()[1] != covering
        assert "Stop all" not in driver.request.text
        driver.close()
