"""A command times out on an unresponsive app, and waits for a slow request."""

import os
import threading
import time

import pytest

from app.cli import connection
from app.cli.client import ApiClient, NotRespondingError
from tests.support.app import launch_runtime


@pytest.fixture
def api(tmp_path, model, monkeypatch):
    monkeypatch.setattr(connection, "PROBE_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr(connection, "RESPONSE_TIMEOUT_SECONDS", 1.0)
    with launch_runtime(tmp_path, model) as api:
        yield api


def test_request_and_an_open_stream_time_out_when_the_event_loop_hangs(api):
    client, unblock = ApiClient(api.runtime.dependencies.runtime_info), threading.Event()
    try:
        with pytest.raises(NotRespondingError), client.stream_events("/api/agent/events") as events:
            api.runtime.agent.loop.call_soon_threadsafe(unblock.wait, 60)
            list(events)
        with pytest.raises(NotRespondingError, match=f"process {os.getpid()}"):
            client.post_json("/api/agent/stop")
    finally:
        unblock.set()


def test_request_may_take_longer_than_the_timeout(api, model):
    def reply_slowly(request):
        time.sleep(2)
        return "Late reply"

    model.chat = reply_slowly
    turn = ApiClient(api.runtime.dependencies.runtime_info).post_json(
        "/api/chat/c/messages", text="Hello", wait=True
    )
    assert turn["reply"] == "Late reply"
