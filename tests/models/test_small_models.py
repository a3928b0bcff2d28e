"""The faults of small local models: calls as text, reasoning in the content, and replies that do not end."""

import json

import pytest

from app.loop.tool import BOOLEAN, INTEGER, STRING, ToolError, Toolset, build_object_schema
from app.models.model import Message, ModelError, ReplyCutOffError, ToolCall, ToolSpec
from app.models.reply_text import ReasoningFilter, is_repeating, recover_calls, strip_reasoning
from tests.support.model import call, finish
from tests.support.servers import Response

MESSAGES = [Message("system", "Be brief."), Message("user", "Hi")]
TYPE_TOOL = ToolSpec("type", "Type.", build_object_schema({"ref": INTEGER, "text": STRING}, enter=BOOLEAN))
FINISH_TOOL = ToolSpec("finish", "End.", build_object_schema())
TYPE_CALL = '{"name": "type", "arguments": {"ref": 2, "text": "a {b}"}}'


def build_stream(*chunks):
    return Response("".join(f"{json.dumps(chunk)}\n" for chunk in chunks))


@pytest.mark.parametrize(
    "text",
    [
        TYPE_CALL,
        f"I will type.\n```json\n[{TYPE_CALL}]\n```",
        f"<tool_call>\n{TYPE_CALL}\n</tool_call>",
        f'{{"type": "function", "function": {TYPE_CALL}}}',
        f'{{"calls": [{TYPE_CALL}]}}',
        TYPE_CALL.replace("arguments", "parameters"),
        "<tool_call>\n<function=type>\n<parameter=ref>\n2\n</parameter>\n"
        "<parameter=text>\na {b}\n</parameter>\n</function>\n</tool_call>",
    ],
)
def test_call_written_as_text_is_recovered(text):
    [recovered_call] = recover_calls(Message("assistant", text), [TYPE_TOOL]).calls
    assert Toolset([TYPE_TOOL]).validate_call(recovered_call) == {"ref": 2, "text": "a {b}"}


@pytest.mark.parametrize("text", ["I would type it.", TYPE_CALL.replace("type", "pay"), TYPE_CALL[:-3]])
def test_other_text_is_not_a_call(text):
    assert recover_calls(Message("assistant", text), [TYPE_TOOL]) == Message("assistant", text)


def test_unambiguous_arguments_are_converted_and_others_are_rejected():
    validate_call = Toolset([TYPE_TOOL]).validate_call
    for ref in ("2", " [2]", 2.0):
        arguments = validate_call(ToolCall("type", {"ref": ref, "text": 40, "enter": "False"}))
        assert repr(arguments) == repr({"ref": 2, "text": "40", "enter": False})
    for arguments in ({"ref": "two"}, {"ref": 2.5}, {"ref": True}, {"text": 1.10}, {"enter": "maybe"}):
        with pytest.raises(ToolError, match="Bad arguments"):
            validate_call(ToolCall("type", {"ref": 2, "text": "a", **arguments}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>\nHm.\n</think>\n\nHello <b>", "Hello <b>"),
        ("<think>Never closed", ""),
        ("<table> is a tag", "<table> is a tag"),
        ("Models write <think>x</think> tags.", "Models write <think>x</think> tags."),
    ],
)
def test_leading_reasoning_is_removed_from_whole_and_streamed_text(text, expected):
    assert strip_reasoning(text) == "".join(map(ReasoningFilter().filter_chunk, text)) == expected


def test_reasoning_without_an_opening_tag_is_removed():
    assert strip_reasoning("Hm.\n</think>\n\nHello") == "Hello"


def test_repetition_is_told_from_a_long_reply():
    assert is_repeating("Start. " + "I will click it. " * 100)
    assert not is_repeating("".join(f"Row {number}\tdone\n" for number in range(300)))


async def test_thinking_is_off_for_chat_and_sent_back_in_a_task(build_registry, model):
    model.models["scripted"].append("thinking")
    registry = build_registry(model={"url": model.url, "thinking": True})
    model.chat = lambda request: "<think>Hm.</think> Hello"
    assert (await registry.get_role_model("chat").generate_reply(MESSAGES)).message.text == "Hello"
    message = {"role": "assistant", "content": "Hi", "thinking": "Hm."}
    model.chat = lambda request: build_stream({"message": message, "done": True})
    reply = await (browser_model := registry.get_role_model("browser")).generate_reply(MESSAGES)
    await browser_model.generate_reply([*MESSAGES, reply.message, MESSAGES[1]])
    assert [request.body["think"] for request in model.requests] == [False, True, True]
    assert model.requests[-1].messages[2] == message
    assert model.requests[-1].body["keep_alive"]


@pytest.mark.parametrize(
    ("done_reason", "expected_type", "expected_message"),
    [("length", ReplyCutOffError, "cut off"), ("stop", ModelError, "empty reply")],
)
async def test_cut_off_or_empty_reply_is_an_error(
    build_registry, model, done_reason, expected_type, expected_message
):
    chunk = {"message": {"role": "assistant", "thinking": "Hm."}, "done": True, "done_reason": done_reason}
    model.chat = lambda request: build_stream(chunk)
    with pytest.raises(expected_type, match=expected_message):
        await build_registry(model={"url": model.url}).get_role_model("chat").generate_reply(MESSAGES)


def test_cut_off_chat_reply_keeps_its_text_and_says_so(api, model):
    chunk = {"message": {"role": "assistant", "content": "Once upon"}, "done": True, "done_reason": "length"}
    model.chat = lambda request: build_stream(chunk)
    assert api.send_message("A story")["reply"].startswith("Once upon\n\n(The reply of scripted was cut off")


@pytest.mark.parametrize(("parameter_count", "uses_format"), [(3e9, True), (30e9, False)])
async def test_small_model_is_constrained_and_warmed_with_the_same_prefix(
    build_registry, model, parameter_count, uses_format
):
    model.parameter_count = int(parameter_count)
    browser_model = build_registry(model={"url": model.url}).get_role_model("browser")
    await browser_model.warm_cache(MESSAGES[0].text, [FINISH_TOOL])
    await browser_model.generate_reply(MESSAGES, [FINISH_TOOL], require_call=True)
    warm_up, request = (request.body for request in model.requests)
    assert bool(request.get("format")) == uses_format
    assert (warm_up["messages"][0], warm_up["tools"]) == (request["messages"][0], request["tools"])
    assert warm_up["options"] == {**request["options"], "num_predict": 1}


@pytest.mark.parametrize(
    ("first_reply", "uses_format"),
    [
        ("I would finish now.", True),
        (build_stream({"error": "XML syntax error on line 3: unexpected EOF"}), True),
        (Response('{"error": "error parsing tool call: raw=x"}', 500), True),
        ("Let me think again. " * 200, False),
    ],
    ids=["no call", "parse error in the stream", "parse error", "endless"],
)
def test_task_recovers_with_one_more_request(agent, model, first_reply, uses_format):
    replies = iter([first_reply, finish("Recovered.", success=False)])
    model.step = lambda request: next(replies)
    assert agent.run_task("Do it")["error"] == "Recovered."
    assert [bool(request.body.get("format")) for request in model.requests] == [False, uses_format]


def test_task_fails_if_every_reply_is_endless(agent, model):
    model.step = lambda request: [call("finish")] if len(model.requests) > 3 else "Again. " * 500
    assert "cut off" in agent.run_task("Do it")["error"]
