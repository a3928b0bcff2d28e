"""A full disk, a port conflict, and a bridge that drops or duplicates events."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from app.protocol.errors import ConflictError
from app.system.paths import RuntimeInfo
from tests.support.app import PORT_NAMES, AppClient, build_environment, launch_runtime, wait_until
from tests.support.bridge import inject_faults
from tests.support.model import call, finish
from tests.support.orders import OrderSite

UNSHARE_COMMAND = ["unshare", "--user", "--map-root-user", "--mount"]


@pytest.fixture
def small_disk_api(tmp_path, model):
    """Run `deskhand serve` with its data directory on a 16 MB tmpfs in a private mount namespace."""
    (disk := tmp_path / "disk").mkdir()
    mount = [*UNSHARE_COMMAND, "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"', disk]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("This system cannot mount a disk for one process")
    with subprocess.Popen(
        [*mount, sys.executable, "-m", "app", "serve", "--json"],
        env={**os.environ, **build_environment(disk / "home", model)},
        stdout=subprocess.PIPE,
    ) as process:
        try:
            assert process.stdout.readline()
            mount_path = Path(f"/proc/{process.pid}/root{disk}")
            api = AppClient(RuntimeInfo(**json.loads((mount_path / "home/runtime.json").read_bytes())))
            api.filler = mount_path / "filler"
            with contextlib.closing(api.http):
                yield api
        finally:
            process.terminate()


def fill_disk(api):
    with api.filler.open("wb", buffering=0) as file, pytest.raises(OSError) as error_response:
        while True:
            file.write(bytes(1 << 16))
    assert error_response.value.errno == errno.ENOSPC


def test_full_disk_rejects_new_tasks_and_preserves_active_result(small_disk_api, model):
    api, request_started, resume_event = small_disk_api, threading.Event(), threading.Event()

    def finish_after_release(request):
        request_started.set()
        resume_event.wait(60)
        return finish("Worth keeping")

    model.step = finish_after_release
    api.set_master_switch(True)
    api.set_channel_switch(True, "swarm")
    [task_id] = api.send_message("Please think")["task_ids"]
    assert request_started.wait(60)
    fill_disk(api)
    resume_event.set()
    assert api.wait_for_status(task_id)["result"] == "Worth keeping"
    assert "Free some disk space" in api.post_expecting_error("chat/c/messages", 500, text="Please go on")
    assert "Free some disk space" in api.post_expecting_error(
        "agent/tasks", 500, channel="swarm", instruction="More"
    )
    assert "Free some disk space" in api.post_expecting_error(
        "agent/command", 500, command="set_agent_enabled", enabled=False
    )
    assert not api.get("agent/state")["analyzer_enabled"]
    assert len(model.list_requests("step")) == 1

    api.filler.unlink()
    assert wait_until(lambda: api.list_messages(role="result")) == ["Worth keeping"]
    assert [step["tool"] for step in api.get_task(task_id)["steps"]] == ["finish"]
    api.set_master_switch(True)
    assert api.wait_for_status(api.submit_task("Again", "swarm"))["status"] == "completed"


def test_schedule_due_on_full_disk_runs_once_after_recovery(small_disk_api, site):
    api = small_disk_api
    api.set_master_switch(True)
    api.set_channel_switch(True)
    api.post("agent/routines/import", text=OrderSite(site).render_routine())
    # Daily, so that only the run that was due can start within this test.
    due_time = datetime.now() + timedelta(seconds=63)
    api.post("agent/routines/Order/schedules", when=f"daily {due_time:%H:%M}")
    fill_disk(api)

    def get_schedule():
        return api.get("agent/schedules")["schedules"][0]

    assert "Free some disk space" in wait_until(lambda: get_schedule()["problem"], 90)
    api.filler.unlink()
    task_id = wait_until(lambda: get_schedule()["last_task"])
    assert [task["id"] for task in api.get("agent/tasks")["tasks"]] == [task_id]
    assert get_schedule()["next_at"] > time.time() + 3600


@pytest.mark.parametrize("name", PORT_NAMES)
def test_port_conflict_is_reported_and_next_start_succeeds(tmp_path, model, name):
    variable = f"DESKHAND_{name}_PORT"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port_variables = {variable: str(listener.getsockname()[1])}
        with pytest.raises(ConflictError, match=variable), launch_runtime(tmp_path, model, **port_variables):
            pass
    with launch_runtime(tmp_path, model) as api:
        assert api.send_message("Hello")["reply"] == "On it."


@pytest.mark.parametrize("kind", ["analyze_result", "task_update"])
def test_chat_and_window_recover_from_dropped_event(agent, model, kind):
    events = []
    agent.runtime.chat.add_subscriber(events.append)
    inject_faults(
        agent.runtime.bridge.to_main, kind, iter([0] if kind == "analyze_result" else [1] + [0] * 99)
    )
    assert len(agent.send_message("Please count")["task_ids"]) == 1
    assert wait_until(lambda: agent.list_messages(role="result")) == ["Done."]
    assert [event.task.status for event in events if event.type == "task_update"][-1] == "completed"
    agent.send_message("Is anything running?")
    assert "count" not in model.list_requests("chat")[-1].messages[0]["content"].split()


def test_duplicate_events_are_idempotent(agent, model):
    for link in agent.runtime.bridge.socket_pairs:
        inject_faults(link, None, itertools.repeat(2))
    model.step = lambda request: finish() if request.reply_count else [call("add", amount=1)]
    for number in (1, 2):
        assert len(agent.send_message(f"Please count {number}")["task_ids"]) == 1
        wait_until(lambda number=number: len(agent.list_messages(role="result")) == number)
    agent.post("chat/c/end")
    assert agent.counter.value == len(model.list_requests("assessment")) == 2
    assert len(agent.list_messages()) == 6
