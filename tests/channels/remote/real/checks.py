"""Tests against the real agents. The file name excludes them from default collection; see __main__.py."""

import json
import threading

import psutil
import pytest

from tests.channels.remote.driver import encode_sample_image
from tests.channels.remote.real.installed import OpenClaw, QwenPaw
from tests.support.app import have_all_exited, wait_until

pytestmark = pytest.mark.timeout(480)


@pytest.fixture(scope="module", params=[QwenPaw, OpenClaw])
def remote(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp(request.param.label)) as program:
        yield program


@pytest.fixture
def client(connect, remote):
    return connect(token=remote.token)


def format_shell_task(remote, command):
    return f"Call {remote.shell_tool} {json.dumps({'command': command})}"


def test_run_returns_answer_and_token_usage(client):
    task = client.run_task("Greet me")
    assert (task["result"], [step["tool"] for step in task["steps"]]) == ("All done.", ["finish"]), task
    assert task["usage"]["input_tokens"] > 1000


def test_each_conversation_maps_to_one_remote_session(client):
    client.run_from_chat("Code word plum", "first")
    client.run_from_chat("Code word pear", "second")
    assert client.run_from_chat("Name the code words", "first")["result"] == "plum"


def test_an_image_reaches_the_model(client):
    assert client.run_from_chat("Look", images=[encode_sample_image()])["result"] == "A picture."


@pytest.mark.parametrize("approve", [True, False])
def test_an_approval_decides_whether_a_command_runs(remote, client, approve):
    (file := remote.home / f"draft-{approve}.txt").touch()
    task_id = client.submit_task(format_shell_task(remote, f"rm {file}"))
    request = client.api.wait_for_status(task_id, "waiting", timeout=120)["request"]
    assert f"rm {file}" in request["text"]
    assert file.exists()
    client.api.answer_request(task_id, approve=approve)
    task = client.api.wait_for_status(task_id, "completed", timeout=120)
    assert file.exists() != approve
    steps = [(step["tool"], step["ok"]) for step in task["steps"]]
    assert steps == [("approval", approve), (remote.shell_tool, approve), ("finish", True)]
    assert task["steps"][1]["arguments"] == {"command": f"rm {file}"}


def test_approval_is_single_use_or_discloses_reuse(remote, client):
    file = remote.home / "twice.txt"
    for _ in range(2):
        file.touch()
        task_id = client.submit_from_chat(format_shell_task(remote, f"rm {file}"))
        client.api.wait_for_status(task_id, "waiting", timeout=120)
        request = client.api.answer_request(task_id, approve=True)
        client.api.wait_for_status(task_id, "completed", timeout=120)
        if remote.label == "QwenPaw":
            assert "may repeat this very call" in request["text"]
            break


def test_run_that_reaches_iteration_limit_fails(remote, client):
    if remote.label == "OpenClaw":
        pytest.skip("it has no limit on steps")
    assert "could not do the task" in client.run_failing_task("Go in circles")


@pytest.mark.parametrize("how", ["cancel", "quit"])
def test_cancel_or_shutdown_aborts_model_request(remote, connect, client, how):
    remote.model.hanging, remote.model.client_disconnected = threading.Event(), threading.Event()
    task_id = client.submit_from_chat("Hang")
    assert remote.model.hanging.wait(120)
    client.cancel_task(task_id) if how == "cancel" else connect.quit()
    assert remote.model.client_disconnected.wait(30)
    if how == "cancel":
        assert client.run_from_chat("Greet me")["result"] == "All done."


def test_a_cancel_ends_a_running_command(remote, client):
    task_id = client.submit_task(format_shell_task(remote, "sleep 600"))

    def find_sleep_processes():
        if client.api.get_task(task_id)["status"] == "waiting":
            client.api.answer_request(task_id, approve=True)
        try:
            return [child for child in remote.process.children(recursive=True) if child.name() == "sleep"]
        except psutil.NoSuchProcess:
            return None

    command = wait_until(find_sleep_processes, 120)
    client.cancel_task(task_id)
    wait_until(lambda: have_all_exited(command))


def test_empty_reply_and_model_error_fail_task(client):
    assert "empty reply" in client.run_failing_task("Say nothing")
    assert "No credit left" in client.run_failing_task("Fail")


def test_invalid_token_and_unknown_agent_are_reported(remote, connect):
    assert "refused the token" in connect(token="wrong-token").probe_capability()["reason"]
    connect.quit()
    assert (
        "nobody"
        in connect(remote.build_config() + 'agent = "nobody"', remote.token).probe_capability()["reason"]
    )


def test_configured_agent_runs_task(remote, connect):
    name = "main" if remote.label == "OpenClaw" else "default"
    task = connect(f'{remote.build_config()}agent = "{name}"', remote.token).run_task("Greet me")
    assert [step["output"] for step in task["steps"]] == ["All done."]


@pytest.mark.parametrize("remote", [OpenClaw], indirect=True)
def test_disabled_endpoint_makes_channel_unready(remote, client):
    remote.set_endpoint_enabled(False)
    wait_until(lambda: "responses.enabled true" in client.probe_capability()["reason"], 120)
    remote.set_endpoint_enabled(True)
    wait_until(lambda: client.probe_capability()["ready"], 120)
