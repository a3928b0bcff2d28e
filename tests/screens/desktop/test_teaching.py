"""Teaching on the desktop with real input events, and replaying the result with no model."""

import itertools
import json
import tomllib

from tests.support import routines
from tests.support.app import wait_until
from tests.support.computer import DesktopApp, require_programs
from tests.support.desktop import needs_desktop
from tests.support.teaching import Demonstration

pytestmark = [needs_desktop, require_programs("mousepad", "xterm")]
INDICATOR_TITLE = "^Deskhand is recording"


def read_routine(computer, name):
    computer.api.home = computer.home
    print(text := routines.read_routine_text(computer.api, name))
    return tomllib.loads(text)


def test_editing_and_saving_a_copy_replays_with_other_values(computer, tmp_path):
    (log := tmp_path / "log.txt").write_text("First\n")
    computer.start_process("mousepad", "--disable-server", log)
    computer.run_xdotool("windowactivate", "--sync", computer.wait_for_window("Mousepad$"))
    computer.run_xdotool("key", "Down")  # before Start
    with Demonstration(computer, "Log") as user:
        assert computer.find_windows(INDICATOR_TITLE)
        user.press("ctrl+end")
        user.type("Called Anx")
        user.press("backspace")
        user.type("n!\n")
        user.click("File")
        user.click("Save As...")
        user.wait_for_window("Save As")
        user.press("ctrl+a")
        user.type(f"{tmp_path}/monday.txt\n")
        user.wait_for_window("monday.txt")
    assert user.task["status"] == "completed", user.task["error"]
    assert not computer.find_windows(INDICATOR_TITLE)
    routine = read_routine(computer, "Log")
    assert [step["do"] for step in routine["steps"]] == ["open_file", "write", "click", "click", "type"]
    names = {parameter["default"]: name for name, parameter in routine["parameters"].items()}
    computer.reset_desktop()
    values = {names["Called Ann!"]: "Met Bo", names[f"{tmp_path}/monday.txt"]: f"{tmp_path}/friday.txt"}
    task = routines.replay_routine(computer.api, "Log", **values)
    assert task["status"] == "completed", task["error"]
    assert (tmp_path / "friday.txt").read_text() == "First\nMet Bo\n"
    assert not computer.model.requests


def test_passwords_and_keys_with_an_unknown_target_are_not_recorded(computer, start_sample):
    computer.start_process("xterm", "-T", "Shell", "-geometry", "+900+500", "-e", "cat")
    terminal = computer.wait_for_window("^Shell$")
    start_sample(computer, "canvas")
    read_log = start_sample(computer, "form")
    with Demonstration(computer, "Secrets") as user:
        user.click("Name")
        user.press("ctrl+a")
        user.type("ada\thunter2x")  # no pause before the password
        user.press("backspace")
        user.click("Keep")
        assert read_log(1) == ["Keep ada hunter2 Small"]
        computer.run_xdotool("windowactivate", "--sync", terminal)
        user.wait_for_window("Shell")
        user.type("swordfish\n")
        computer.run_xdotool("windowactivate", "--sync", computer.wait_for_window("^Sample canvas$"))
        user.wait_for_window("Sample canvas")
        user.type("opensesame\n")
    assert user.task["status"] == "completed", user.task["error"]
    assert "What you typed in xterm was not recorded" in user.task["result"]
    routine = read_routine(computer, "Secrets")
    assert [step["do"] for step in routine["steps"]] == [
        *("window", "type", "hand_over", "click"),
        *("window", "hand_over"),
    ]
    assert [parameter["default"] for parameter in routine["parameters"].values()] == ["ada"]
    files = (path for path in computer.home.data_directory.rglob("*") if path.is_file())
    stored = json.dumps(user.task).encode() + b"".join(path.read_bytes() for path in files)
    assert not [secret for secret in (b"hunter", b"swordfish", b"opensesame") if secret in stored]


def test_stop_key_discards_the_recording(computer, start_sample):
    start_sample(computer, "form")
    with Demonstration(computer, "Stopped") as user:
        user.click("Keep")
        computer.run_xdotool("key", "shift+Escape")
        computer.api.wait_for_status(user.task_id, "cancelled")
    wait_until(lambda: not computer.find_windows(INDICATOR_TITLE))
    assert "Stopped" not in json.dumps(computer.api.get("agent/routines"))


def test_code_on_a_page_is_read_again_and_typed_into_a_document(tmp_path, site):
    def serve_order(code):
        site.add_page("/order", f"<title>Order</title><p>Reference: {code}")

    serve_order("R-1001")
    url = site.add_page(
        "/", "<title>Shop</title><form action=/order><label>Customer <input name=q autofocus>"
    )
    (log := tmp_path / "log.txt").write_text("")
    with DesktopApp(tmp_path, "serve", variables={"DESKHAND_HEADLESS": "0"}) as computer:
        computer.api.set_channel_switch(True, "browser_use")
        computer.start_process("mousepad", "--disable-server", log)
        editor = computer.wait_for_window("Mousepad$")
        with Demonstration(computer, "Order", url) as user:
            computer.run_xdotool("windowactivate", "--sync", computer.wait_for_window("^Shop"))
            user.wait_for_window("Shop")
            user.type("Acme\n")
            user.wait_for_window("Order")
            computer.run_xdotool("windowactivate", "--sync", editor)
            user.wait_for_window("Mousepad")
            user.type("R-1001\n")
            user.press("ctrl+s")
            wait_until(log.read_text)
        assert user.task["status"] == "completed", user.task["error"]
        routine = read_routine(computer, "Order")
        channels = [step.get("channel", routine["channel"]) for step in routine["steps"]]
        assert [channel for channel, _ in itertools.groupby(channels)] == ["browser_use", "computer_use"]
        serve_order("R-2002")
        task = routines.replay_routine(computer.api, "Order", customer="Globex")
        assert task["status"] == "completed", task["error"]
        assert log.read_text() == "R-1001\nR-2002\n"
        assert not computer.model.requests
