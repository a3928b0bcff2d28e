"""Recording a task with a scripted model, saving it as a routine, and replaying it."""

import re
from urllib.parse import quote

from tests.support.app import ScriptedTaskDriver


def record_routine(api, model, instruction, script, name, channel="browser_use"):
    """Runs `script(driver)`, which may return the answer, and saves the task. Returns the routine's TOML."""
    driver = ScriptedTaskDriver(
        api, model, instruction, lambda: api.submit_task(instruction, channel), approves_changes=True
    )
    try:
        task = driver.finish_task(script(driver) or "Done.")
    finally:
        driver.close()
    assert task["status"] == "completed", task["error"]
    api.post("agent/routines", task_id=task["id"], name=name)
    model.reset()
    return read_routine_text(api, name)


def get_routine_path(api, name):
    return api.home.data_directory / "routines" / f"{name}.toml"


def read_routine_text(api, name):
    return get_routine_path(api, name).read_text(encoding="utf-8")


def set_step_timeout(api, name, timeout=1):
    """Sets the routine's step timeout (`patience`), so that a step without a match fails quickly."""
    text = re.sub(r"(?m)^patience = .*\n", "", read_routine_text(api, name))
    get_routine_path(api, name).write_text(f"patience = {timeout}\n{text}", encoding="utf-8")


def start_replay(api, routine, /, **params):
    return api.post(f"agent/routines/{quote(routine)}/run", params=params)["id"]


def replay_routine(api, routine, /, **params):
    return api.wait_for_status(start_replay(api, routine, **params), timeout=60)


def find_ref_in_row(driver, row_text, name):
    """Returns the ref of the first element named `name` after `row_text` in the page."""
    page_text = driver.call_tool("read")
    return int(
        re.search(rf'{re.escape(row_text)}.*?^\[(\d+)\] \w+ "{re.escape(name)}"', page_text, re.S | re.M)[1]
    )
