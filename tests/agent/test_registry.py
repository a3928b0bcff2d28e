import time

from tests.support.app import ScriptedTaskDriver, wait_until
from tests.support.model import HANG, call, finish


def test_cancel_aborts_in_flight_model_request(agent, model):
    model.step = lambda request: HANG
    task_id = agent.submit_task("x")
    assert model.hanging.wait(10)
    assert agent.post(f"agent/tasks/{task_id}/cancel")["status"] == "cancelled"
    assert model.client_disconnected.wait(10)


def test_cancelling_queued_task_does_not_affect_running_task(agent, model):
    first = ScriptedTaskDriver(agent, model, "first")
    second, third = agent.submit_task("second"), agent.submit_task("third")
    assert agent.get_task(second)["status"] == "queued"
    agent.post(f"agent/tasks/{second}/cancel")
    assert agent.get_task(third)["status"] == "queued"
    assert first.finish_task()["status"] == "completed"
    agent.wait_for_status(third, "completed")
    assert {request.task for request in model.requests} == {"first", "third"}


def test_a_late_result_never_changes_a_final_state(agent):
    task_id = agent.submit_task("Ignore cancel")
    agent.wait_for_status(task_id, "running")
    agent.post(f"agent/tasks/{task_id}/cancel")
    completed_task = agent.run_task("The next one runs only after the late result")
    assert (agent.get_task(task_id)["status"], agent.get_task(task_id)["result"]) == ("cancelled", None)
    assert "has ended" in agent.post_expecting_error(f"agent/tasks/{task_id}/complete", 409, result="x")
    assert agent.post(f"agent/tasks/{completed_task['id']}/cancel")["status"] == "completed"


def test_complete_endpoint_ends_active_task(agent, model):
    model.step = lambda request: HANG
    completed_task = agent.post(f"agent/tasks/{agent.submit_task('x')}/complete", result="I did it myself.")
    assert (completed_task["status"], completed_task["result"]) == ("completed", "I did it myself.")


def test_stop_cancels_everything(agent, model):
    model.step = lambda request: HANG
    ids = [agent.submit_task(name) for name in "abc"]
    assert [task["id"] for task in agent.get("agent/state")["active_tasks"]] == ids
    agent.post("agent/stop")
    assert [agent.get_task(task_id)["status"] for task_id in ids] == ["cancelled"] * 3


def test_compacted_task_is_readable_without_history_row(agent, monkeypatch):
    monkeypatch.setattr("app.agent.registry.MAX_UNSERIALIZED_TASKS", 1)
    old, new = agent.run_task("old"), agent.run_task("new")
    server = agent.runtime.agent
    wait_until(
        lambda: not server.registry.get_live_task(old["id"]) and server.registry.get_live_task(new["id"])
    )
    assert agent.get_task(old["id"]) == old
    server.run_blocking(
        agent.runtime.dependencies.database.execute_query("DELETE FROM tasks")
    )  # as if the disk had been full
    assert agent.get_task(old["id"]) == {**old, "steps": []}
    server.registry.evict_expired_tasks(time.time() + 301)
    assert agent.http.get(f"/api/agent/tasks/{old['id']}").status_code == 404


def test_ended_tasks_move_from_the_registry_to_history(agent, model):
    model.step = lambda request: finish("Two") if request.reply_count else [call("add", amount=2)]
    old, new = agent.run_task("old"), agent.run_task("new")
    registry = agent.runtime.agent.registry
    registry.evict_expired_tasks(time.time() + 290)
    assert all(registry.get_live_task(task["id"]) for task in (old, new))
    registry.evict_expired_tasks(time.time() + 301)
    assert not any(registry.get_live_task(task["id"]) for task in (old, new))
    assert agent.get_task(old["id"]) == old
    assert agent.get("agent/tasks")["tasks"] == [new, old]
    assert agent.get("agent/tasks", before=new["id"])["tasks"] == [old]
    assert [step["summary"] for step in old["steps"]] == ["Add 2", "Finish"]
    assert all(
        step["usage"]["input_tokens"] and step["usage"]["model_ms"] and step["action_ms"]
        for step in old["steps"]
    )
    assert old["usage"]["output_tokens"] == 14


def test_shutdown_cancels_task_and_delivers_one_result(launch, model):
    model.step = lambda request: HANG
    launch().send_message("Please count")
    for _ in range(2):
        launch.quit()
        api = launch()
        assert wait_until(lambda api=api: api.list_messages(role="result")) == [
            "Cancelled, because Deskhand was closed."
        ]


def test_the_queue_has_a_limit(agent, model, monkeypatch):
    monkeypatch.setattr("app.agent.registry.MAX_ACTIVE_TASKS", 1)
    model.step = lambda request: HANG
    agent.submit_task("a")
    assert "already under way" in agent.post_expecting_error(
        "agent/tasks", 409, channel="browser_use", instruction="b"
    )


def test_raised_concurrency_starts_queued_tasks(agent, model):
    model.step = lambda request: HANG
    first, second = agent.submit_task("One"), agent.submit_task("Two")
    agent.wait_for_status(first, "running")
    assert agent.get_task(second)["status"] == "queued"
    agent.channels["browser_use"].concurrency = 2
    server = agent.runtime.agent
    server.loop.call_soon_threadsafe(server.registry.set_limits, agent.runtime.dependencies.settings.limits)
    assert agent.wait_for_status(second, "running")
