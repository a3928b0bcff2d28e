"""A temporary app is shared by every command, and lives exactly as long as its clients."""

import contextlib
import json
import os
import queue
import signal
import threading

import psutil
import pytest

from tests.support.app import AppClient, have_all_exited, launch_runtime, wait_until
from tests.support.model import finish

pytestmark = pytest.mark.skipif(os.name == "nt", reason="These tests send POSIX signals")


class BlockedTasks:
    """Commands whose tasks each block in a model request until `finish_task`."""

    def __init__(self, deskhand, model):
        self.deskhand = deskhand
        self.started_names = queue.Queue()
        self.finish_events = {}
        model.step = self.handle_step

    def handle_step(self, request):
        self.started_names.put(request.task)
        self.finish_events[request.task].wait(90)
        return finish(f"Result of {request.task}")

    def spawn_commands(self, *names):
        self.finish_events |= {name: threading.Event() for name in names}
        commands = [
            self.deskhand.spawn_command("run", "swarm", name, start_new_session=True) for name in names
        ]
        assert {self.started_names.get(timeout=60) for _ in names} == set(names)
        return commands

    def finish_task(self, name, command):
        self.finish_events[name].set()
        stdout, stderr = command.communicate(timeout=60)
        assert (command.returncode, stdout) == (0, f"Result of {name}\n"), stderr


@pytest.fixture
def tasks(deskhand, model):
    with launch_runtime(deskhand.home.data_directory, model, config="swarm.tasks = 2") as api:
        api.set_master_switch(True)
        api.set_channel_switch(True, "swarm")
    blocked = BlockedTasks(deskhand, model)
    yield blocked
    for event in blocked.finish_events.values():
        event.set()


def get_app_process(deskhand):
    return psutil.Process(deskhand.home.read_runtime_info().pid)


def spawn_mcp_server(deskhand):
    process = deskhand.spawn_command("mcp")
    parameters = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
    print(json.dumps(request), file=process.stdin, flush=True)
    assert "result" in json.loads(process.stdout.readline())
    return process


@pytest.mark.parametrize("signal_name", [None, "SIGINT", "SIGKILL"])
def test_the_app_outlives_the_command_that_started_it(deskhand, tasks, signal_name):
    [first] = tasks.spawn_commands("first")
    [second] = tasks.spawn_commands("second")
    app_process = get_app_process(deskhand)
    if signal_name:
        os.killpg(first.pid, signal.Signals[signal_name])  # a terminal signals the whole process group
        first.communicate(timeout=60)
    else:
        tasks.finish_task("first", first)
    tasks.finish_task("second", second)
    assert have_all_exited([app_process])
    assert deskhand.home.read_runtime_info() is None


def test_simultaneous_commands_share_one_app_that_exits_when_the_last_is_killed(deskhand, tasks):
    first, second = tasks.spawn_commands("first", "second")
    app_process = get_app_process(deskhand)
    tasks.finish_task("second", second)
    assert not have_all_exited([app_process])
    first.kill()
    wait_until(lambda: have_all_exited([app_process]))
    assert [
        task["instruction"] for task in deskhand("search", "--status", "cancelled", "--json")["tasks"]
    ] == ["first"]


def test_the_app_exits_when_its_command_is_killed_during_startup(deskhand):
    command = deskhand.spawn_command("usage")
    children = wait_until(psutil.Process(command.pid).children)
    command.kill()
    assert "usage" in deskhand("usage", "--json")
    wait_until(lambda: have_all_exited(children))
    assert deskhand.home.read_runtime_info() is None


def test_a_startup_error_is_reported_by_the_command(deskhand):
    deskhand.home.create_data_directory()
    deskhand.home.config.write_text("limits.steps = 'many'")
    assert "limits.steps" in deskhand("usage", "--json", code=1)["error"]


def test_an_mcp_server_keeps_the_app_alive_until_it_exits(deskhand, tasks):
    [command] = tasks.spawn_commands("first")
    app_process, mcp_server = get_app_process(deskhand), spawn_mcp_server(deskhand)
    tasks.finish_task("first", command)
    assert len(deskhand("tasks", "--json")["tasks"]) == 1
    mcp_server.communicate(timeout=60)
    assert have_all_exited([app_process])


def test_serve_waits_for_commands_but_not_for_an_idle_mcp_server(deskhand, tasks):
    [command] = tasks.spawn_commands("first")
    app_process = get_app_process(deskhand)
    spawn_mcp_server(deskhand)
    server = deskhand.spawn_command("serve", "--json")
    assert "starts when they have ended" in server.stderr.readline()
    tasks.finish_task("first", command)
    assert json.loads(server.stdout.readline())["pid"] == server.pid
    wait_until(lambda: have_all_exited([app_process]))
    assert deskhand("tasks", "--json")["tasks"][0]["status"] == "completed"


def test_the_tray_app_starts_once_the_commands_have_ended(deskhand, tasks, desktop):
    [command] = tasks.spawn_commands("first")
    tray_app = deskhand.spawn_command()
    assert "starts when they have ended" in tray_app.stderr.readline()
    tasks.finish_task("first", command)
    wait_until(
        lambda: (runtime_info := deskhand.home.read_runtime_info()) and runtime_info.pid == tray_app.pid
    )
    api = AppClient(deskhand.home.read_runtime_info())
    with contextlib.closing(api.http):
        assert api.post("window") == {"shown": True}
