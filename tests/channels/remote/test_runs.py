"""Task execution, cancellation, approvals and errors, for each remote agent."""

import pytest

from tests.channels.remote.driver import encode_sample_image
from tests.channels.remote.programs.openclaw import OpenClaw
from tests.channels.remote.programs.openfang import OpenFang
from tests.channels.remote.programs.program import TOKEN, build_json_response
from tests.channels.remote.programs.qwenpaw import QwenPaw
from tests.support.app import wait_until
from tests.support.servers import Response


def limit_to_programs(*programs):
    return pytest.mark.parametrize("remote", programs, indirect=True)


def wait_for_first_turn(remote):
    return wait_until(lambda: remote.turns)[0]


def test_a_run_shows_its_progress_and_its_steps(remote, connect):
    def run_turn(turn):
        turn.simulate_tool_use("read_file", {"path": f"notes-{TOKEN}.txt"}, "Milk")
        turn.send_text("You need ")
        turn.send_text("Milch, 牛奶 \ud83e")  # JavaScript may split a surrogate pair
        turn.wait_for_release()
        turn.send_text("\udd5b")

    remote.script, remote.token = run_turn, TOKEN
    client = connect(token=TOKEN)
    task_id = client.submit_task("/clear the list")
    wait_until(lambda: client.api.get_task(task_id)["activity"].startswith("You need Milch, 牛奶"))
    wait_for_first_turn(remote).released.set()
    task = client.api.wait_for_status(task_id, "completed")
    assert task["result"] == "You need Milch, 牛奶 🥛"
    assert [(step["tool"], step["summary"], step["arguments"], step["ok"]) for step in task["steps"]] == [
        ("read_file", "Use read_file: notes-[token].txt", {"path": "notes-[token].txt"}, True),
        ("finish", f"{remote.label} answered", {}, True),
    ]
    assert task["usage"]["input_tokens"] >= 30
    assert wait_for_first_turn(remote).text == "Task: /clear the list"
    assert not any(hit.endswith("stop") for hit in remote.hits)


@limit_to_programs(OpenClaw)
def test_event_received_before_response_remains_as_activity(remote, client):
    activities = []

    def publish_early_text(turn):
        turn.publish_event("agent", stream="assistant", data={"text": "Early", "delta": "Early"})
        wait_until(lambda: "Early" in activities)

    client.api.runtime.agent.add_subscriber(
        lambda event: event.type == "task_update" and activities.append(event.task.activity)
    )
    remote.before_turn = publish_early_text
    assert client.run_task()["status"] == "completed"
    assert "Thinking" not in activities[activities.index("Early") :]


def test_remote_session_mapping_persists_across_restart(remote, connect):
    client = connect()
    client.run_from_chat("one", "first")
    client.run_from_chat("two", "second")
    client.run_task("alone")
    connect.quit()
    connect().run_from_chat("three", "first")
    one, two, alone, three = (turn.session for turn in remote.turns)
    assert one == three
    assert len({one, two, alone}) == 3


def test_runs_of_one_conversation_never_overlap(remote, client):
    overlap_checks = []

    def run_turn(turn):
        overlap_checks.append(
            [earlier.ended.is_set() or earlier.released.is_set() for earlier in remote.turns[:-1]]
        )
        if len(overlap_checks) == 1:
            turn.wait_for_release()
        turn.send_text("Done.")

    remote.script = run_turn
    first = client.submit_from_chat("one")
    turn = wait_for_first_turn(remote)
    second = client.submit_from_chat("two")
    wait_until(lambda: remote.channel == "openfang" or "Waiting" in client.api.get_task(second)["activity"])
    assert remote.task_request_count == 1
    turn.released.set()
    assert [client.api.wait_for_status(task)["status"] for task in (first, second)] == ["completed"] * 2
    assert overlap_checks == [[], [True]]


@limit_to_programs(QwenPaw, OpenClaw)
def test_conversations_run_concurrently_and_cancel_independently(remote, client):
    remote.script = lambda turn: (turn.wait_for_release(), turn.send_text("Done."))
    first = client.submit_from_chat("one", "first")
    wait_for_first_turn(remote)
    second = client.submit_from_chat("two", "second")
    one, two = wait_until(lambda: len(remote.turns) == 2 and remote.turns)
    client.cancel_task(first)
    assert one.stopped.wait(30)
    two.released.set()
    client.api.wait_for_status(second, "completed")


@limit_to_programs(QwenPaw, OpenClaw)
def test_images_are_passed(remote, client):
    client.run_from_chat("look", images=[encode_sample_image()])
    assert [image[:4] for image in wait_for_first_turn(remote).images] == [b"\x89PNG"]


@pytest.mark.parametrize("how", ["cancel", "switch", "quit", "cancel, then quit"])
def test_remote_run_stops_on_cancel_disable_or_shutdown(remote, connect, how):
    remote.script = lambda turn: turn.wait_for_release()
    client = connect()
    task_id = client.submit_task()
    turn = wait_for_first_turn(remote)
    if "cancel" in how:
        client.cancel_task(task_id)
    if how == "switch":
        client.api.set_channel_switch(False, remote.channel)
    if "quit" in how:
        connect.quit()
    assert turn.stopped.wait(30)


@limit_to_programs(QwenPaw, OpenFang)
def test_stop_request_waits_for_run_start(remote, client, monkeypatch):
    monkeypatch.setattr("app.channels.remote.http_client.STOP_TIMEOUT_SECONDS", 30)
    remote.before_turn, remote.script = (
        (lambda turn: turn.wait_for_release()),
        (lambda turn: turn.wait_for_release(turn.ended)),
    )
    task_id = client.submit_task()
    turn = wait_for_first_turn(remote)
    client.cancel_task(task_id)
    client.api.get("agent/state")
    assert not any(hit.endswith("stop") for hit in remote.hits)
    turn.released.set()
    assert turn.stopped.wait(30)


@limit_to_programs(QwenPaw, OpenFang)
def test_rejected_stop_is_retried_during_shutdown(remote, connect):
    remote.script = lambda turn: turn.wait_for_release()
    remote.queued_responses["stop"] = [build_json_response(remote.build_error("Rate limit exceeded"), 429)]
    client = connect()
    task_id = client.submit_task()
    turn = wait_for_first_turn(remote)
    client.cancel_task(task_id)
    connect.quit()
    assert turn.stopped.is_set()


@limit_to_programs(QwenPaw)
def test_stop_failure_is_reported(remote, client):
    remote.script = lambda turn: turn.drop_connection()
    remote.queued_responses["stop"] = [Response("", 500)] * 3
    assert "may still be working" in client.run_failing_task()


@pytest.mark.parametrize(("remote", "how"), [(QwenPaw, "cancel"), (OpenFang, "quit")], indirect=["remote"])
def test_cancelled_task_records_stop_failure(remote, connect, how, monkeypatch):
    monkeypatch.setattr("app.channels.remote.http_client.STOP_RETRY_DELAYS", (0, 0, 0.2))
    remote.script = lambda turn: turn.wait_for_release()
    remote.queued_responses["stop"] = [Response("", 500)] * 3
    client = connect()
    task_id = client.submit_from_chat("do it")
    wait_for_first_turn(remote)
    if how == "cancel":
        client.cancel_task(task_id)
        [result_text] = wait_until(lambda: client.api.list_messages("c", "result"))
        assert result_text.startswith("Cancelled. QwenPaw did not confirm the stop")
    connect.quit()
    task = connect().api.get_task(task_id)
    assert (task["status"], task["error"].count("may still be working")) == ("cancelled", 1)


@limit_to_programs(OpenFang)
def test_openfang_session_restore_failure_is_reported(remote, client):
    remote.queued_responses["switch"] = [Response("", 500)]
    assert "could not be switched back" in client.run_task()["result"]


@pytest.mark.parametrize("when", ["before the headers", "in the middle", "tidily"])
def test_truncated_stream_fails_and_stops_run_without_retry(remote, client, when):
    if when == "before the headers":
        remote.before_turn = lambda turn: turn.drop_connection()
    remote.script = lambda turn: (
        turn.send_text("Half an"),
        turn.end_stream_early() if when == "tidily" else turn.drop_connection(),
    )
    assert f"connection to {remote.label} was cut" in client.run_failing_task()
    assert wait_for_first_turn(remote).stopped.wait(30)
    assert remote.task_request_count == 1


def test_each_http_error_has_specific_message(remote, client):
    for response, expected_text in [
        (remote.disabled_response, "no endpoint for tasks switched on"),
        (
            build_json_response(remote.build_error("Slow down"), 429, **{"Retry-After": "60"}),
            "Slow down. Try again in 60 seconds",
        ),
        (build_json_response(remote.build_error("Running"), 409), "still busy"),
        (build_json_response(remote.build_error("Too big"), 413), "too large"),
        (build_json_response(remote.build_error("No scope"), 403), "does not allow this (403): No scope"),
        (Response("", 307, {"Location": f"{remote.url}/elsewhere"}), "(307)"),
        (build_json_response(remote.build_error("Unauthorized"), 401), f"`deskhand token {remote.channel}`"),
    ]:
        remote.queued_responses[remote.send_path], publish_early_text = [response], remote.task_request_count
        assert expected_text in client.run_failing_task()
        assert remote.task_request_count == publish_early_text + 1
    # A rejected request started no run, so no stop request may be sent.
    assert not any(hit.endswith(("stop", "elsewhere")) for hit in remote.hits)


def test_an_empty_reply_fails(remote, client):
    remote.script = lambda turn: turn.send_text(" \n")
    assert f"{remote.label} ended with an empty reply" in client.run_failing_task()
    remote.script = lambda turn: None
    assert f"{remote.label} ended with an empty reply" in client.run_failing_task()


def test_failure_after_partial_text_fails_task(remote, client):
    def run_turn(turn):
        turn.send_text("Let me look.")
        turn.simulate_tool_use("search", {"query": "milk"}, "Found")
        turn.send_failure("The model is out of credit")

    remote.script = run_turn
    assert (
        "when its model fails" if remote.channel == "openfang" else "out of credit"
    ) in client.run_failing_task()


@limit_to_programs(QwenPaw)
def test_iteration_limit_fails_task(remote, client):
    warning = "[Warning] Agent 'Default' has reached the maximum number of iterations."
    remote.script = lambda turn: turn.send_text(warning)
    assert warning in client.run_failing_task()


@limit_to_programs(QwenPaw, OpenFang)
def test_text_before_tool_call_is_excluded_from_result(remote, client):
    remote.script = lambda turn: (
        turn.send_text("Let me look."),
        turn.simulate_tool_use("search", {"q": "x"}, "y"),
        turn.send_text("Milk."),
    )
    assert client.run_task()["result"] == "Milk."


def test_invalid_token_is_reported_and_not_retried(remote, connect):
    remote.token = TOKEN
    client = connect()
    assert "needs a token" in client.probe_capability()["reason"]
    client.save_token("wrong-token")
    assert "refused the token" in client.probe_capability()["reason"]
    hits = len(remote.hits)
    assert "refused the token" in client.api.post_expecting_error(
        "agent/tasks", 409, channel=remote.channel, instruction="Go"
    )
    assert len(remote.hits) == hits
    client.save_token("two\nlines")
    assert "cannot be sent" in client.probe_capability()["reason"]
    client.save_token(TOKEN)
    assert client.run_task()["result"] == "All done."


def test_approvals_reach_the_user_and_a_grant_covers_only_the_same_call(remote, client):
    long_command = "rm " + "x" * 300

    def run_turn(turn):
        answers = [
            turn.request_approval("exec", command)
            for command in (f"{long_command} a", f"{long_command} a", f"{long_command} b")
        ]
        turn.send_text(str(answers))

    remote.script = run_turn
    task_id = client.submit_task()
    request = client.api.answer_request(task_id, approve=True, scope="always")
    assert request["text"].startswith(f"Let {remote.label} use exec: rm x")
    assert f"{long_command} a" in request["text"]
    assert f"{long_command} b" in client.api.answer_request(task_id, approve=False)["text"]
    task = client.api.wait_for_status(task_id, "completed")
    assert task["result"] == "[True, True, False]"
    for tool in ("approval", "exec"):
        assert [step["ok"] for step in task["steps"] if step["tool"] == tool] == [True, True, False]


def test_remotely_expired_approval_is_withdrawn(remote, client):
    remote.script = lambda turn: (turn.request_approval("exec", "rm a"), turn.wait_for_release())
    task_id = client.submit_task()
    client.api.wait_for_status(task_id, "waiting")
    remote.resolve_approval(next(iter(remote.pending)), None)
    assert client.api.wait_for_status(task_id, "running")["request"] is None


def test_a_cancel_during_an_approval_approves_nothing(remote, connect):
    remote.script = lambda turn: turn.request_approval("exec", "rm a")
    client = connect()
    client.api.wait_for_status(task_id := client.submit_task(), "waiting")
    client.cancel_task(task_id)
    connect.quit()
    assert wait_for_first_turn(remote).stopped.wait(30)
    assert not any(remote.decisions.values())
    assert remote.channel != "openfang" or not remote.pending


def test_a_pause_is_refused_once_the_remote_agent_has_the_task(remote, client):
    remote.script = lambda turn: (turn.wait_for_release(), turn.send_text("Done."))
    first = client.submit_from_chat("one")
    turn = wait_for_first_turn(remote)
    assert "cannot be paused" in client.api.post_expecting_error(f"agent/tasks/{first}/pause", 409)
    assert client.api.get_task(first)["status"] == "running"
    second = client.submit_from_chat("two")
    assert client.api.post(f"agent/tasks/{second}/pause")["status"] == "paused"
    remote.script = lambda turn: turn.send_text("Done.")
    turn.released.set()
    client.api.wait_for_status(first, "completed")
    assert (client.api.get_task(second)["status"], remote.task_request_count) == ("paused", 1)
    client.api.post(f"agent/tasks/{second}/resume")
    client.api.wait_for_status(second, "completed")


def test_configured_agent_is_validated_and_used(remote, connect):
    reason = connect(remote.build_config('agent = "nobody"')).probe_capability()["reason"]
    assert "nobody" in reason
    assert remote.label == "QwenPaw" or "writer" in reason
    connect.quit()
    connect(remote.build_config('agent = "writer"')).run_task()
    assert wait_for_first_turn(remote).agent == "writer"


def test_probe_reports_unready_reason(remote, client):
    path = {"QwenPaw": "healthz", "OpenClaw": "readyz", "OpenFang": "agents"}[remote.label]
    remote.queued_responses[path] = [
        build_json_response({"status": "starting"}, 503),
        Response("<html>A router</html>"),
    ]
    assert "still starting" in client.probe_capability()["reason"]
    assert f"does not speak like {remote.label}" in client.probe_capability()["reason"]
    assert client.probe_capability()["ready"]
    remote.__exit__()
    assert f"{remote.label} is not answering at {remote.url}" in client.run_failing_task()


@limit_to_programs(OpenClaw)
def test_openclaw_is_not_ready_while_its_endpoint_is_off(remote, client):
    remote.queued_responses["models"] = [remote.disabled_response]
    assert "gateway.http.endpoints.responses.enabled" in client.probe_capability()["reason"]


@limit_to_programs(OpenClaw)
def test_openclaw_device_id_is_stable_and_pairing_is_optional(remote, connect):
    connect().run_task()
    connect.quit()
    remote.is_paired = False
    task = connect().run_task()
    assert task["result"] == "All done."
    assert "openclaw devices approve" in task["steps"][0]["output"]
    assert remote.devices == [remote.devices[0]] * 2


@limit_to_programs(OpenClaw)
def test_incomplete_openclaw_response_fails_with_partial_text(remote, client):
    remote.script = lambda turn: (turn.send_text("Chapter one"), turn.send_completion("incomplete"))
    assert client.run_failing_task().endswith("output limit. It had written: Chapter one")


@limit_to_programs(OpenFang)
def test_openfang_original_session_is_restored(remote, connect):
    client = connect()
    client.run_task()
    assert (remote.current_session, wait_for_first_turn(remote).session != "users-own") == ("users-own", True)
    remote.script = lambda turn: turn.wait_for_release()
    client.submit_task()
    wait_until(lambda: len(remote.turns) == 2)
    connect.quit()
    assert remote.current_session == "users-own"


@limit_to_programs(OpenFang)
def test_openfang_image_and_size_limits_are_reported(remote, client):
    assert (
        "images were not passed on" in client.run_from_chat("look", images=[encode_sample_image()])["result"]
    )
    assert "OpenFang takes 65,536" in client.run_failing_task("字" * 30_000)
    assert remote.task_request_count == 1


@limit_to_programs(OpenFang)
def test_unrelated_openfang_approvals_and_reasoning_are_ignored(remote, client):
    remote.pending = {
        "other agent": {"agent": "a-2", "tool": "exec", "command": "theirs"},
        "other tool": {"tool": "file_delete", "command": "theirs"},
    }
    remote.script = lambda turn: (
        turn.request_approval("exec", "ours"),
        turn.send_text("<think>Hm.</think>Done."),
    )
    task_id = client.submit_task()
    assert "ours" in client.api.answer_request(task_id, approve=True)["text"]
    assert client.api.wait_for_status(task_id, "completed")["result"] == "Done."
    assert len(remote.pending) == 2


@limit_to_programs(OpenFang)
def test_openfang_lists_its_agents_until_one_is_chosen(remote, connect):
    assert "one of: assistant, writer" in connect(remote.build_config("")).probe_capability()["reason"]
