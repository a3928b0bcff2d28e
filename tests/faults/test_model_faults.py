"""A model fault in any role is reported to the user, and the next task succeeds."""

import contextlib
import itertools
import json

import pytest

from tests.support.app import wait_until
from tests.support.channel import launch_with_fake_channels
from tests.support.model import HANG, TRUNCATE, ScriptedModel
from tests.support.servers import Response

chat_numbers = itertools.count()
MALFORMED_CAUSES = "broke off|not one of Ollama's"
FAULTS = {
    "429": (Response('{"error": "slow down"}', 429), "limiting requests"),
    "500": (Response('{"error": "boom"}', 500), "boom"),
    "cut": (TRUNCATE, "broke off"),
    "a page": (Response("<html>Sign in to the proxy"), MALFORMED_CAUSES),
    "nothing": (Response(""), MALFORMED_CAUSES),
    "bytes": (Response(b"data: \xff\xfe\x00\n\n"), MALFORMED_CAUSES),
    "half an emoji in an error": (Response('{"error": "boom \\ud83d"}', 500), "boom"),
}
# Well-formed replies that may be accepted or rejected, but must not affect later requests.
EDGE_CASE_REPLIES = {
    "half an emoji": {"text": "Hi \ud83d"},
    "half an emoji in a call": {"name": "finish", "arguments": {"success": True, "answer": "\ud83d"}},
    "half an emoji as a tool": {"name": "\ud83d", "arguments": {}},
    "a NUL": {"text": "a\0b"},
    "no name": {"name": None, "arguments": None},
    "not a number": {"name": "add", "arguments": {"amount": float("nan")}},
    "deep": {"name": "add", "arguments": {"amount": json.loads("[" * 400 + "]" * 400)}},
    "numbers for text": {"text": 5},
    "null counts": {"text": "Hi", "count": None},
}


def build_raw_reply(provider, text="", count=1, **function):
    if provider == "ollama":
        message = {
            "role": "assistant",
            "content": text,
            "tool_calls": [{"function": function}] * bool(function),
        }
        return Response(json.dumps({"message": message, "done": True, "eval_count": count}) + "\n")
    calls = [{"index": 0, "function": {**function, "arguments": json.dumps(function.get("arguments"))}}]
    delta = {"content": text, "tool_calls": calls * bool(function)}
    usage = {"prompt_tokens": count, "completion_tokens": count}
    chunk = {"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage}
    return Response(f"data: {json.dumps(chunk)}\n\n", headers={"Content-Type": "text/event-stream"})


@pytest.fixture(scope="module", params=["ollama", "openai"])
def app(request, tmp_path_factory):
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch:
        patch.setattr("app.models.reply_stream.RETRY_DELAYS", (0,))
        patch.setattr("app.models.reply_stream.RATE_LIMIT_DELAYS", (0,))
        url = model.url + "/v1" * (request.param == "openai")
        config = f"[model]\nprovider = '{request.param}'\nname = 'scripted'\nurl = '{url}'\n"
        with launch_with_fake_channels(tmp_path_factory.mktemp("home"), model, config) as api:
            api.enable_browser()
            api.model, api.provider = model, request.param
            yield api


def collect_error_messages(app, role, answer):
    """Return the notices and results when `role` replies with `answer`; assert that a retry succeeds."""
    chat = f"chat{next(chat_numbers)}"
    setattr(app.model, role, lambda request: answer)
    reply = app.http.post(f"/api/chat/{chat}/messages", json={"text": "Please count", "wait": True})
    assert reply.status_code in (200, 502), reply.text
    for task_id in reply.json().get("task_ids", ()):
        app.wait_for_status(task_id)
        wait_until(lambda: app.list_messages(chat, "result"))
    output = "\n".join(app.list_messages(chat, "notice") + app.list_messages(chat, "result"))
    app.model.reset()
    [task_id] = app.send_message("Please count again", chat)["task_ids"]
    assert app.wait_for_status(task_id)["result"] == "Done."
    assert "unexpected error" not in output
    return output


@pytest.mark.parametrize("role", ["chat", "assessment", "step"])
@pytest.mark.parametrize("fault", FAULTS)
def test_model_failure_reports_cause(app, role, fault):
    answer, causes = FAULTS[fault]
    output = collect_error_messages(app, role, answer)
    assert any(cause in output for cause in causes.split("|")), output


def test_model_hang_times_out(launch, model):
    app = launch(DESKHAND_MODEL_TIMEOUT="1.5")
    app.model = model
    for role in ("chat", "assessment", "step"):
        assert "did not answer within 1.5 seconds" in collect_error_messages(app, role, HANG)


@pytest.mark.parametrize("role", ["chat", "assessment", "step"])
@pytest.mark.parametrize("oddity", EDGE_CASE_REPLIES)
def test_edge_case_reply_does_not_affect_next_request(app, role, oddity):
    has_invalid_usage = (app.provider, oddity) == ("openai", "null counts")
    with pytest.warns(match="Failed to extract usage") if has_invalid_usage else contextlib.nullcontext():
        output = collect_error_messages(app, role, build_raw_reply(app.provider, **EDGE_CASE_REPLIES[oddity]))
    assert output or role != "step"
