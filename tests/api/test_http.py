import json
import os
import stat

import pytest

from app.protocol.events import TaskDeleted
from tests.support.model import call, finish


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "evil.example"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
    ],
)
def test_invalid_token_host_or_origin_is_rejected(api, headers, status):
    command = {"command": "set_agent_enabled", "enabled": True}
    assert api.http.post("/api/agent/command", json=command, headers=headers).status_code == status
    assert api.http.get("/api/agent/events", headers=headers).status_code == status
    assert not api.get("agent/state")["analyzer_enabled"]


def test_runtime_json_has_owner_only_permissions(launch):
    file = launch().home.runtime
    assert json.loads(file.read_text()).keys() == {"url", "token", "pid"}
    assert os.name == "nt" or stat.S_IMODE(file.stat().st_mode) == 0o600
    launch.quit()
    assert not file.exists()


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("command", {"command": "explode"}, 400, "explode"),
        (
            "command",
            {"command": "set_agent_enabled", "enabled": "no"},
            400,
            "enabled: Input should be a valid boolean",
        ),
        ("command", {"command": "set_flag", "key": "browser", "value": True}, 400, 'no switch "browser"'),
        ("command", {"command": "set_flag", "key": "agent", "value": True}, 400, "set_agent_enabled"),
        ("tasks", {"channel": "fax", "instruction": "x"}, 400, "channel: Input should be 'browser_use'"),
        ("tasks", {"channel": "browser_use"}, 400, "instruction: Field required"),
        ("tasks", {"channel": "browser_use", "instruction": ""}, 400, "instruction is empty"),
        ("tasks/none/cancel", {}, 404, 'no task "none"'),
        ("tasks/none/answer", {"request_id": "r"}, 400, "either approve or text"),
        ("nowhere", {}, 404, "Not Found"),
    ],
)
def test_bad_input_names_its_cause(agent, path, body, status, cause):
    assert cause in agent.post_expecting_error(f"agent/{path}", status, **body)


@pytest.mark.parametrize("body", [b"{oops", rb'{"channel": "browser_use", "instruction": "half \ud83d"}'])
def test_malformed_json_is_rejected(agent, body):
    response = agent.http.post("/api/agent/tasks", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400
    assert agent.get("agent/tasks")["tasks"] == []


def read_until(lines, is_last):
    events = []
    for line in lines:
        if line.startswith("event: "):
            events.append((line[7:], json.loads(next(lines)[6:])))
            if is_last(*events[-1]):
                return events
    raise AssertionError(events)


def test_agent_stream_reports_task_lifecycle(agent, model):
    model.step = lambda request: finish("Three") if request.reply_count else [call("add", amount=3)]
    with agent.http.stream("GET", "/api/agent/events") as stream:
        agent.set_channel_switch(True)
        task_id = agent.submit_task("x")
        events = read_until(stream.iter_lines(), lambda name, _: name == "task_result")
    assert events[0][0] == "agent_status_update"
    updates = [event["task"] for name, event in events if name == "task_update"]
    assert list(dict.fromkeys(task["status"] for task in updates)) == ["queued", "running", "completed"]
    assert [step["tool"] for task in updates for step in task["steps"]] == ["add", "finish"]
    assert (events[-1][1]["task"]["id"], events[-1][1]["task"]["result"]) == (task_id, "Three")


def test_slow_client_is_disconnected_after_buffered_events(agent, monkeypatch):
    async def emit_events():
        for number in range(10):
            agent.runtime.agent.emit_event(TaskDeleted(task_id=str(number)))

    monkeypatch.setattr("app.api.sse.MAX_QUEUED_EVENTS", 3)
    with agent.http.stream("GET", "/api/agent/events", timeout=10) as stream:
        agent.runtime.agent.run_blocking(emit_events())
        events = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
    assert [event["task_id"] for event in events] == ["0", "1", "2"]


def test_conversation_stream_contains_only_its_events(agent):
    with agent.http.stream("GET", "/api/chat/mine/events") as stream:
        agent.send_message("Not for you", "other")
        agent.send_message("Please count", "mine")
        events = read_until(
            stream.iter_lines(), lambda _, event: event.get("message", {}).get("role") == "result"
        )
    assert [event.get("message", event)["text"] for _, event in events] == [
        "Please count",
        "On ",
        "it.",
        "On it.",
        "Done.",
    ]
