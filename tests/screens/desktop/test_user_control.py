"""The user can stop, pause and take over at any moment. xdotool is the user."""

import contextlib
import itertools

import pytest
from Xlib.display import Display

from tests.support.app import wait_until
from tests.support.computer import wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.model import call

pytestmark = needs_desktop
LONG_TEXT = "A" * 200_000
A_KEY, FENCE_KEY = "38", "56"


def is_input_pressed(computer):
    with contextlib.closing(Display(computer.environment["DISPLAY"])) as display:
        return any(display.query_keymap()) or display.screen().root.query_pointer().mask


def count_typed_keys(computer, log):
    """Send FENCE_KEY, wait until it is logged, and return the number of A_KEY presses."""
    fences = sum(line.startswith(f"key {FENCE_KEY} ") for line in log())
    computer.run_xdotool("key", FENCE_KEY)
    wait_until(lambda: sum(line.startswith(f"key {FENCE_KEY} ") for line in log()) > fences)
    return sum(line.startswith(f"key {A_KEY} ") for line in log())


@pytest.mark.parametrize("how", ["stop key", "cancel", "corner", "switch"])
def test_stopping_in_the_middle_of_typing(computer, start_sample, how):
    log = start_sample(computer, "canvas")
    driver = computer.start_driver()
    queued = computer.api.submit_task("Wait your turn", "computer_use")
    assert computer.api.get_task(queued)["status"] == "queued"
    driver.send_calls(call("write", text=LONG_TEXT))
    wait_until(log)
    if how == "stop key":
        computer.run_xdotool("key", "shift+Escape")
    elif how == "corner":
        computer.run_xdotool("mousemove", 0, 0)
    elif how == "switch":
        computer.api.set_channel_switch(False, "computer_use")
        computer.api.set_channel_switch(True, "computer_use")
    else:
        for task_id in (queued, driver.id):
            computer.api.post(f"agent/tasks/{task_id}/cancel")
    computer.api.wait_for_status(driver.id, "cancelled")
    computer.api.wait_for_status(queued, "cancelled")
    count = count_typed_keys(computer, log)
    computer.run_xdotool("mousemove", 800, 500)
    computer.start_driver()  # it gets its first view only once the desktop's thread is free
    assert 0 < count == count_typed_keys(computer, log) < len(LONG_TEXT)
    assert not is_input_pressed(computer)


def test_stopping_during_a_drag_releases_the_button(computer, start_sample):
    log = start_sample(computer, "canvas")
    (driver := computer.start_driver()).call_tool("screenshot")
    driver.send_calls(*[call("drag_at", x=100, y=100, to_x=900, to_y=600)] * 2)
    wait_until(log)
    computer.api.post("agent/stop")
    computer.start_driver()
    wait_until(lambda: log()[-1].startswith("up"))
    assert not is_input_pressed(computer)


@pytest.mark.parametrize("action", ["mouse", "keyboard"])
def test_users_input_pauses_and_the_agents_own_does_not(computer, start_sample, action):
    log = start_sample(computer, "canvas")
    driver, x_positions = computer.start_driver(), itertools.cycle((400, 900))
    driver.send_calls(call("write", text=LONG_TEXT))

    def send_input_and_check_paused():
        computer.run_xdotool(*(("mousemove", next(x_positions), 400) if action == "mouse" else ("key", "x")))
        return computer.api.get_task(driver.id)["status"] == "paused"

    wait_until(send_input_and_check_paused)
    assert "you used the mouse or keyboard" in computer.api.get_task(driver.id)["activity"]
    wait_until(lambda: computer.api.get_task(driver.id)["steps"])
    assert not is_input_pressed(computer)
    count = count_typed_keys(computer, log)
    computer.api.post(f"agent/tasks/{driver.id}/resume")
    assert "partly done" in driver.wait_for_output()
    for _ in range(3):  # the total duration exceeds the grace period
        driver.call_tool("write", text="Aé")
        driver.call_tool("click_at", x=next(x_positions), y=300)
        driver.call_tool("scroll", direction="up")
    assert driver.finish_task()["status"] == "completed"
    assert count_typed_keys(computer, log) == count + 3


def test_nothing_is_typed_once_the_focus_has_moved(computer, start_sample):
    form = start_sample(computer, "form")
    wait_for_text(driver := computer.start_driver(), 'button "Keep"', driver.first_output)
    driver.act_on("Name")
    canvas = start_sample(computer, "canvas")
    assert "another window has come to the front" in driver.call_tool("write", text="hello")
    computer.run_xdotool("windowactivate", "--sync", computer.wait_for_window("^Sample form$"))
    driver.call_tool("wait", seconds=1)
    computer.api.post(f"agent/tasks/{driver.id}/pause")
    computer.run_xdotool("key", "Tab")
    computer.api.post(f"agent/tasks/{driver.id}/resume")
    assert "Not done" in driver.call_tool("write", text="hello")
    driver.act_on("Keep")
    assert (form(), canvas()) == (["Keep old  Small"], [])


def test_pointer_in_a_corner_fails_the_task(computer, start_sample):
    log = start_sample(computer, "canvas")
    computer.run_xdotool("mousemove", 0, 0)
    (driver := computer.start_driver()).send_calls(call("write", text="a"))
    assert "corner" in computer.api.wait_for_status(driver.id, "failed")["error"]
    assert not log()
