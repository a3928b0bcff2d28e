"""The swarm's desktop specialist is under the desktop's own switch and stop key."""

import pytest

from tests.support.app import ScriptedTaskDriver, wait_until
from tests.support.computer import wait_for_text
from tests.support.desktop import needs_desktop
from tests.support.model import call
from tests.support.swarm import build_delegation, build_script

pytestmark = needs_desktop


def start_specialist(computer, query):
    computer.api.set_channel_switch(True, "swarm")
    computer.api.set_channel_switch(True, "computer_use")
    computer.model.step = build_script([build_delegation("desktop", query)])
    return ScriptedTaskDriver(
        computer.api, computer.model, query, lambda: computer.api.submit_task(f"Pass on: {query}", "swarm")
    )


def test_specialist_operates_a_program_with_only_desktop_tools(computer, start_sample):
    log = start_sample(computer, "form")
    wait_for_text(driver := start_specialist(computer, "Enter Ada"), 'button "Keep"', driver.first_output)
    assert not {"navigate", "read_file", "delegate_task"} & set(driver.request.tools)
    driver.act_on("Name", "type", text="Ada")
    driver.act_on("Keep")
    task = driver.finish_task("Entered.")
    assert (task["result"], task["read_local_data"], log(1)) == ("Entered.", True, ["Keep Ada  Small"])


@pytest.mark.parametrize(("how", "status"), [("switch", "failed"), ("stop key", "cancelled")])
def test_specialist_stops_during_typing(computer, start_sample, how, status):
    log = start_sample(computer, "canvas")
    (driver := start_specialist(computer, f"Type until the {how}")).send_calls(
        call("write", text="a" * 200_000)
    )
    wait_until(log)
    if how == "switch":
        computer.api.set_channel_switch(False, "computer_use")
    else:
        computer.run_xdotool("key", "shift+Escape")
    computer.api.wait_for_status(driver.id, status)
    computer.api.set_channel_switch(True, "computer_use")
    computer.start_driver()  # it gets its first view only once the typing has ended
    assert len(log()) < 200_000
