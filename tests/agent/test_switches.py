from tests.support.app import launch_runtime, wait_until
from tests.support.model import HANG


def test_all_switches_are_disabled_by_default(api, model):
    state = api.get("agent/state")
    assert state["analyzer_enabled"] is False
    assert state["flags"] == dict.fromkeys(
        [
            f"{name}_enabled"
            for name in ("browser_use", "computer_use", "user_plugin", "openclaw", "openfang", "swarm")
        ],
        False,
    )
    assert "Agent is switched off" in api.post_expecting_error(
        "agent/tasks", 409, channel="browser_use", instruction="x"
    )
    api.set_master_switch(True)
    assert "Browser is switched off" in api.post_expecting_error(
        "agent/tasks", 409, channel="browser_use", instruction="x"
    )
    assert not model.requests


def test_switches_persist_across_restart(tmp_path, model):
    with launch_runtime(tmp_path, model) as api:
        before = api.get("agent/state")["revision"]
        assert api.enable_browser()["revision"] > before
    with launch_runtime(tmp_path, model) as api:
        state = api.get("agent/state")
        assert state["analyzer_enabled"]
        assert [name for name, is_enabled in state["flags"].items() if is_enabled] == ["browser_use_enabled"]
        wait_until(lambda: api.get("agent/state")["capabilities"]["browser_use"]["ready"])


def test_unready_channel_rejects_tasks_until_ready(api, model):
    installed, model.models = model.models, {}
    capability = api.enable_browser()["capabilities"]["browser_use"]
    assert not capability["ready"]
    assert "ollama pull" in capability["reason"]
    assert "ollama pull" in api.post_expecting_error(
        "agent/tasks", 409, channel="browser_use", instruction="x"
    )
    model.models = installed
    assert api.run_task("x")["status"] == "completed"


def test_missing_browser_is_reported_as_unready_reason(tmp_path, model):
    with launch_runtime(tmp_path, model, DESKHAND_BROWSER=str(tmp_path / "nothing")) as api:
        assert "Correct it in Settings" in api.enable_browser()["capabilities"]["browser_use"]["reason"]


def test_switching_off_cancels_that_channels_tasks(launch, model):
    api = launch(names=("browser_use", "swarm"))
    api.set_channel_switch(True, "swarm")
    model.step = lambda request: HANG
    running, queued, other = api.submit_task("a"), api.submit_task("b"), api.submit_task("c", "swarm")
    api.set_channel_switch(False)
    for task_id in (running, queued):
        assert api.get_task(task_id)["error"] == "Cancelled, because Browser was switched off."
    api.wait_for_status(other, "running")
    api.set_master_switch(False)
    assert api.get_task(other)["status"] == "cancelled"
