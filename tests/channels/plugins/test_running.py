import httpx
import psutil

from tests.support.app import have_all_exited, wait_until
from tests.support.plugins import write_plugin


def get_plugin_process(harness):
    return psutil.Process(int(harness.run_entry("get_pid")["result"]))


def wait_for_activity(harness, task_id, activity):
    def get_matching_task():
        task = harness.api.get_task(task_id)
        assert not task["ended_at"], task
        return task["activity"].startswith(activity) and task

    return wait_until(get_matching_task)


def start_deferred_task(harness, path):
    task_id = harness.submit_entry("defer_result", path=str(path))
    assert wait_for_activity(harness, task_id, "Brewing")["status"] == "running"
    return task_id, *path.read_text().split()


def send_request(url, token, method="POST", **body):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.request(method, url, json=body or None, headers=headers, trust_env=False)


def test_an_entry_runs_with_no_model_and_is_recorded(harness):
    task = harness.run_entry("add", a=2, b=3)
    assert (task["status"], task["result"]) == ("completed", "5")
    assert [(step["tool"], step["arguments"]) for step in task["steps"]] == [("trial.add", {"a": 2, "b": 3})]
    assert "'two' is not of type 'integer'" in harness.run_entry("add", a="two", b=3)["error"]
    assert 'no entry "read_variable"' in harness.run_entry("read_variable", name="HOME")["error"]
    assert "Not today." in harness.run_entry("raise_tool_error")["error"]
    assert not harness.model.requests


def test_mutating_entry_requires_approval(harness, tmp_path):
    for approve, status in ((False, "failed"), (True, "completed")):
        task_id = harness.submit_entry("write", path=str(tmp_path / "note"), text="Hi")
        assert 'text: "Hi"' in harness.api.answer_request(task_id, approve=approve)["text"]
        harness.api.wait_for_status(task_id, status)
        assert (tmp_path / "note").exists() == approve


def test_entry_timeout_defaults_to_30_seconds(harness):
    timeouts = {entry["id"]: entry["timeout"] for entry in harness.plugins_by_id["trial"]["entries"]}
    assert (timeouts["exceed_timeout"], timeouts["add"]) == (0.2, 30)
    assert "did not finish exceed_timeout within 0.2 seconds" in harness.run_entry("exceed_timeout")["error"]


def test_progress_is_reported_and_cancel_reaches_plugin(harness, tmp_path):
    task_id = harness.submit_entry("wait", mark=str(tmp_path / "mark"))
    assert wait_for_activity(harness, task_id, "Half way")["progress"] == 0.5
    assert "cannot be paused" in harness.api.post_expecting_error(f"agent/tasks/{task_id}/pause", 409)
    assert harness.api.post(f"agent/tasks/{task_id}/cancel")["status"] == "cancelled"
    wait_until((tmp_path / "mark").exists)


def test_plugin_that_ignores_cancel_is_terminated(harness):
    process = get_plugin_process(harness)
    wait_for_activity(harness, harness.submit_entry("ignore_cancellation"), "Half way")
    harness.api.set_channel_switch(False, "user_plugin")
    wait_until(lambda: have_all_exited([process]))


def test_a_crash_fails_its_tasks_and_the_next_use_restarts_it(harness, tmp_path):
    waiting, *_ = start_deferred_task(harness, tmp_path / "ticket")
    assert "Out of cheese" in harness.run_entry("crash_server")["error"]
    assert "stopped unexpectedly" in harness.api.wait_for_status(waiting, "failed")["error"]
    assert harness.run_entry("add", a=1, b=1)["result"] == "2"


def test_deferred_token_authorizes_only_its_task_completion(harness, tmp_path):
    process = get_plugin_process(harness)
    first, url, token = start_deferred_task(harness, tmp_path / "one")
    second, other_url, other_token = start_deferred_task(harness, tmp_path / "two")
    for method, forbidden_url in (
        ("POST", other_url),
        ("POST", url.replace("/complete", "/cancel")),
        ("GET", url.removesuffix("/complete")),
        ("GET", harness.service.base_url.join("/plugins")),
    ):
        assert send_request(forbidden_url, token, method).status_code == 401
    assert send_request(url, token, result="Tea").json()["status"] == "completed"
    assert harness.api.get_task(first)["result"] == "Tea"
    assert send_request(url, token, result="Again").status_code == 401
    send_request(other_url, other_token, error="No water")
    assert harness.api.wait_for_status(second, "failed")["error"] == "No water"
    assert get_plugin_process(harness) == process


def test_completion_before_call_returns_is_accepted(harness):
    process = get_plugin_process(harness)
    task = harness.run_entry("complete_before_deferring")
    assert (task["result"], task["step_count"]) == ("Already done", 1)
    assert get_plugin_process(harness) == process


def test_deferred_task_times_out_and_shutdown_terminates_plugin(launch_plugins, tmp_path):
    write_plugin(launch_plugins.home / "plugins", deferred_timeout=1)
    harness = launch_plugins()
    task = harness.run_entry("defer_result", path=str(tmp_path / "ticket"))
    assert "did not complete it within 1 seconds" in task["error"]
    process = get_plugin_process(harness)
    launch_plugins.quit()
    assert have_all_exited([process])


def test_task_time_limit_exempts_only_deferred_tasks(harness, tmp_path, monkeypatch):
    get_plugin_process(harness)
    monkeypatch.setitem(vars(harness.api.runtime.dependencies.settings.limits), "seconds", 2)
    _, url, token = start_deferred_task(harness, tmp_path / "ticket")
    assert "limits.seconds" in harness.run_entry("wait", mark=str(tmp_path / "mark"))["error"]
    assert send_request(url, token).json()["status"] == "completed"


def test_plugin_service_enforces_token_switches_and_approval(harness, tmp_path):
    def post_run(entry, **body):
        return harness.service.post("/runs", json={"plugin_id": "trial", "entry_id": entry, **body})

    assert harness.service.base_url.port in harness.api.runtime.dependencies.own_ports
    plugins_by_id = {plugin["id"]: plugin for plugin in harness.service.get("/plugins").json()["plugins"]}
    assert {"add", "read_variable"} & {entry["id"] for entry in plugins_by_id["trial"]["entries"]} == {"add"}
    assert post_run("add", arguments={"a": 1, "b": 2}, wait=True).json()["result"] == "3"
    assert post_run("add", arguments={"a": 1}).status_code == 400
    assert post_run("read_variable", arguments={"name": "HOME"}).status_code == 404
    assert post_run("add", plugin_id="nobody").status_code == 404
    harness.api.wait_for_status(
        post_run("write", arguments={"path": str(tmp_path / "x"), "text": ""}).json()["id"], "waiting"
    )
    assert send_request(harness.service.base_url.join("/plugins"), "wrong", "GET").status_code == 401
    assert harness.service.get("/plugins", headers={"Origin": "https://example.com"}).status_code == 403
    assert harness.service.get("/api/agent/state").status_code == 404
    harness.api.set_channel_switch(False, "user_plugin")
    assert (post_run("get_pid").status_code, harness.service.get("/plugins").status_code) == (409, 409)


def test_reminders_fire_and_can_be_listed_and_cancelled(harness):
    sleep_task_id = harness.submit_entry("remind_at", "reminders", text="Sleep", clock="3:07")
    other = harness.submit_entry("remind_in", "reminders", text="Stretch", minutes=90)
    wait_for_activity(harness, sleep_task_id, "Reminder set for 03:07")
    wait_for_activity(harness, other, "Reminder set")
    assert (
        harness.run_entry("remind_in", "reminders", text="泡茶", minutes=0.002)["result"] == "Reminder: 泡茶"
    )
    harness.api.post(f"agent/tasks/{sleep_task_id}/cancel")
    remaining_text = wait_until(
        lambda: (
            "Sleep" not in (output := harness.run_entry("list_reminders", "reminders")["result"]) and output
        )
    )
    assert "Stretch" in remaining_text
    assert "24 hours" in harness.run_entry("remind_in", "reminders", text="x", minutes=2000)["error"]


def test_system_plugin_reports_host_information(harness):
    assert f"{psutil.cpu_count()} logical cores" in harness.run_entry("overview", "system")["result"]
    assert " free of " in harness.run_entry("disks", "system")["result"]
    assert "battery" in harness.run_entry("battery", "system")["result"]
    assert "of a core" in harness.run_entry("busiest", "system", by="memory")["result"]
