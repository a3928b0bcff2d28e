"""Routine, batch and schedule changes on the HTTP event stream."""

import pytest

from app.cli.client import ApiClient
from tests.support.app import wait_until


@pytest.fixture
def event_stream(app):
    with ApiClient(app.runtime.runtime_info).stream_events("/api/agent/events") as events:
        yield events


def read_events_until(event_stream, last_type):
    """Return the events up to the first of `last_type`, without those of tasks and switches."""
    events = []
    for event in event_stream:
        if not event["type"].startswith(("task_", "agent_")):
            events.append(event)
        if event["type"] == last_type:
            return events
    raise AssertionError(f"The stream ended without {last_type}: {events}")


def test_routine_and_schedule_changes_are_streamed(app, orders, event_stream):
    routine_path = orders.install_routine(app)
    schedule = app.post(f"{routine_path}/schedules", when="every 5 hours")
    expected_event = {"type": "schedules_changed", "routine": "Order"}
    assert read_events_until(event_stream, "schedules_changed") == [
        {"type": "routines_changed"},
        expected_event,
    ]
    app.http.delete(f"/api/agent/schedules/{schedule['id']}").raise_for_status()
    assert read_events_until(event_stream, "schedules_changed") == [expected_event]


def test_batch_progress_is_streamed_to_http_and_ui(app, orders, event_stream, tmp_path):
    (table_path := tmp_path / "orders.csv").write_text("Customer,Item\nA,Pen\nB,Pen\n")
    routine_path, orders.blocked_customer, ui_events = orders.install_routine(app), "A", []
    unsubscribe = app.runtime.chat.add_subscriber(ui_events.append)
    app.post(f"{routine_path}/rows", path=str(table_path))
    assert read_events_until(event_stream, "batch_update")[-1]["batch"]["to_do"] == 2
    [progress] = read_events_until(event_stream, "batch_update")
    assert progress["batch"]["row"] == 2
    orders.release.set()
    result = read_events_until(event_stream, "batch_result")[-1]["batch"]
    assert (result["status"], result["counts"]["done"], result["rows"]) == ("idle", 2, [])
    [ui_result] = wait_until(lambda: [event for event in ui_events if event.type == "batch_result"])
    unsubscribe()
    assert ui_result.batch.model_dump(mode="json") == result


def test_rows_within_the_update_interval_emit_no_event(app, orders, event_stream, tmp_path, monkeypatch):
    monkeypatch.setattr("app.automation.batch.runner.UPDATE_INTERVAL_SECONDS", 600)
    (table_path := tmp_path / "orders.csv").write_text("Customer,Item\nA,Pen\nB,Pen\nC,Pen\n")
    app.post(f"{orders.install_routine(app)}/rows", path=str(table_path))
    event_types = [event["type"] for event in read_events_until(event_stream, "batch_result")]
    assert event_types == ["routines_changed", "batch_update", "batch_result"]
