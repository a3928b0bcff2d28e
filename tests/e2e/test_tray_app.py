"""The real program on a real desktop, used with the mouse and keyboard alone."""

import json
import subprocess
import sys

import psutil
import pytest

from tests.support.app import have_all_exited, wait_until
from tests.support.desktop import needs_desktop
from tests.support.model import HANG, call

pytestmark = needs_desktop
TRAY_ICON = (1584, 984)

# Like a screen reader, this finds a control by its accessible name. It needs the desktop's own session bus.
LOCATE_SCRIPT = """
import json, sys, xa11y
box = xa11y.App.by_pid(int(sys.argv[1])).locator(sys.argv[2]).wait_visible().bounds
print(json.dumps([box.x + min(box.width // 2, 20), box.y + box.height // 2]))
"""


@pytest.fixture
def session(desktop, deskhand):
    class GuiSession:
        def launch_app(self):
            deskhand.variables["QT_LINUX_ACCESSIBILITY_ALWAYS_ON"] = "1"
            self.process, self.api = deskhand.launch_app()
            self.window = desktop.wait_for_window("^Deskhand$")

        def use_tray_menu(self, *keys):
            window_count = len(desktop.find_windows(""))
            desktop.click(*TRAY_ICON, button=3)
            wait_until(lambda: len(desktop.find_windows("")) > window_count)
            desktop.run_xdotool("key", *keys, "Return")

        def click_control(self, role, name):
            command = [sys.executable, "-c", LOCATE_SCRIPT, str(self.process.pid), f'{role}[name="{name}"]']
            desktop.click(*json.loads(subprocess.check_output(command, env=desktop.environment)))

    yield (gui_session := GuiSession())
    gui_session.api.http.close()


def test_switch_on_ask_watch_cancel_and_quit(desktop, deskhand, session, model, site):
    url = site.add_page(
        "/", "<title>Tea shop</title><button onclick=\"document.title = 'Ordered tea'\">Green</button>"
    )
    model.step = lambda request: (
        HANG if "Ordered" in request.new_text
        else [call("click", ref=request.find_ref("Green"))] if request.reply_count
        else [call("navigate", url=url)]
    )  # fmt: skip
    desktop.start_tray()
    session.launch_app()
    api = session.api

    session.click_control("check_box", "Agent")
    wait_until(lambda: api.get("agent/state")["analyzer_enabled"])
    session.use_tray_menu("Down", "Down")  # Browser
    wait_until(lambda: api.get("agent/state")["flags"]["browser_use_enabled"])

    session.click_control("text_area", "Message")
    desktop.run_xdotool("type", f"Please pick tea at {url}")
    desktop.run_xdotool("key", "Return")
    desktop.wait_for_window("^Ordered tea")
    assert model.hanging.wait(30)
    [task] = api.get("agent/tasks")["tasks"]

    desktop.close_window(session.window)
    wait_until(lambda: not desktop.find_windows("^Deskhand$"))
    assert "already running" in deskhand()
    desktop.run_xdotool("windowactivate", "--sync", desktop.wait_for_window("^Deskhand$"))
    session.click_control("button", "Cancel")
    api.wait_for_status(task["id"], "cancelled")
    assert model.client_disconnected.wait(10)

    descendants = psutil.Process(session.process.pid).children(recursive=True)
    assert descendants
    session.use_tray_menu("Up")  # Quit
    assert session.process.wait(30) == 0
    wait_until(lambda: have_all_exited(descendants), 2)
    assert "Traceback" not in session.process.stderr.read()


def test_closing_browser_fails_task_and_closing_window_without_tray_exits(desktop, session, model, site):
    url = site.add_page("/", "<title>Tea shop</title>")
    model.step = lambda request: HANG if request.reply_count else [call("navigate", url=url)]
    session.launch_app()
    session.api.enable_browser()
    for _ in range(2):  # the second task needs a new browser
        task_id = session.api.submit_task(f"Look at {url}")
        desktop.close_window(desktop.wait_for_window("^Tea shop"))
        assert session.api.wait_for_status(task_id, "failed")["error"] == "The browser window was closed."
        wait_until(lambda: not desktop.find_windows("^Tea shop"))
    desktop.close_window(session.window)
    assert session.process.wait(30) == 0


def test_the_first_start_opens_the_setup_until_it_is_skipped(desktop, deskhand, session):
    deskhand.home.first_run_marker.unlink()
    session.launch_app()
    desktop.wait_for_window("^Set up Deskhand$")
    session.click_control("button", "Skip setup")
    wait_until(
        lambda: deskhand.home.first_run_marker.exists() and not desktop.find_windows("^Set up Deskhand$")
    )
