import base64
import io

import pytest
from PIL import Image

from tests.support.app import ScriptedTaskDriver, wait_until
from tests.support.model import HANG, TRUNCATE, finish


def encode_sample_image(kind="PNG", size=(8, 8)):
    buffer = io.BytesIO()
    Image.new("RGB", size, "red").save(buffer, kind)
    return base64.b64encode(buffer.getvalue()).decode()


def test_a_conversation_is_streamed_and_stored(launch, model):
    api, events = launch(), []
    model.chat = lambda request: "Hello there, Ada."
    api.runtime.chat.add_subscriber(events.append)
    assert api.post("chat/c/messages", text="I am Ada") == {"reply": "Hello there, Ada."}
    assert [event.text for event in events if event.type == "chat_delta"] == ["Hello ", "there, ", "Ada."]
    launch.quit()
    api = launch()
    api.send_message("Who am I?")
    *history, time_note, turn = (m["content"] for m in model.list_requests("chat")[1].messages[1:])
    assert [*history, turn] == ["I am Ada", "Hello there, Ada.", "Who am I?"]
    assert time_note.startswith("[Deskhand] It is now")
    assert [conversation["id"] for conversation in api.get("chat")["conversations"]] == ["c"]


def test_chat_prompt_includes_switches_and_tasks(agent, model):
    model.step = lambda request: HANG
    agent.send_message("Please count sheep")
    agent.send_message("How is it going?")
    agent.set_channel_switch(False)
    agent.send_message("And now?")
    first, second, third = (request.messages[0]["content"] for request in model.list_requests("chat"))
    assert "Browser is on" in first
    assert "running: count sheep" in second
    assert "Browser is off" in third
    assert "count sheep" not in third


def test_only_this_turns_images_are_assessed_and_reach_the_task(launch, model):
    model.models["scripted"].append("vision")
    api = launch()
    api.send_message("Look", images=[encode_sample_image()])
    api.wait_for_status(
        api.send_message(
            "Please find this", images=[f"data:image/webp;base64,{encode_sample_image('WEBP', (4000, 20))}"]
        )["task_ids"][0]
    )

    def list_image_widths(request):
        images = [image for message in request.messages for image in message.get("images", ())]
        return [Image.open(io.BytesIO(base64.b64decode(image))).width for image in images]

    assert [
        list_image_widths(model.list_requests(image_format)[-1])
        for image_format in ("chat", "assessment", "step")
    ] == [
        [8, 2048],
        [2048],
        [2048],
    ]


def test_text_only_model_receives_image_notice(agent, model):
    agent.send_message("", images=[encode_sample_image()])
    assert "cannot see images" in model.requests[0].text


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"text": " "}, 400, "message is empty"),
        ({"text": "x" * 100_001}, 413, "limit is 100,000"),
        ({"text": "x", "images": ["/etc/passwd!"]}, 400, "neither base64"),
        ({"text": "x", "images": ["bm90IGFuIGltYWdl"]}, 400, "Image 1 is damaged"),
        ({"text": "x", "images": [encode_sample_image()] * 9}, 413, "8 images"),
    ],
)
def test_bad_messages_are_refused(agent, model, body, status, cause):
    assert cause in agent.post_expecting_error("chat/c/messages", status, **body)
    assert not model.requests


def test_assessment_context_is_bounded(agent, model):
    for number in range(12):
        agent.send_message(f"Turn {number}. {'blah ' * 500}End {number}.")
    text = model.list_requests("assessment")[-1].text
    assert ("Turn 6." in text, "Turn 7." in text, "End 10." in text, "End 11." in text) == (
        False,
        True,
        False,
        True,
    )


def test_truncated_reply_is_an_error_and_retains_the_message(agent, model):
    model.chat = lambda request: TRUNCATE
    assert "broke off" in agent.post_expecting_error("chat/c/messages", 502, text="Hello")
    assert agent.list_messages() == ["Hello", "Ollama's answer broke off."]
    agent.post("chat/c/end")
    wait_until(lambda: agent.channels["browser_use"].released_conversations == ["c"])
    assert sorted(request.kind for request in model.requests) == ["assessment", "chat"]


def test_failed_reply_reports_the_task_that_its_turn_started(agent, model):
    model.chat = lambda request: TRUNCATE
    turn = agent.send_message("Please count")
    assert (turn["reply"], len(turn["task_ids"])) == ("", 1)
    assert agent.list_messages(role="notice") == ["Ollama's answer broke off."]


def test_task_does_not_wait_for_the_reply_but_its_result_does(agent, model):
    def reply_after_the_task(request):
        wait_until(lambda: any(task["status"] == "completed" for task in agent.get("agent/tasks")["tasks"]))
        return "On it."

    model.chat = reply_after_the_task
    agent.send_message("Please count")
    wait_until(lambda: agent.list_messages(role="result"))
    assert agent.list_messages() == ["Please count", "On it.", "Done."]


def test_local_model_assesses_before_it_replies(launch, model):
    model.parameter_count = 30 * 10**9
    launch().send_message("Hello")
    assert [request.kind for request in model.requests] == ["assessment", "chat"]


def test_results_are_delivered_to_originating_conversation(agent, model):
    model.step = lambda request: finish(f"Did {request.task}")
    agent.send_message("Please one", "a")
    agent.send_message("Please two", "b")
    assert wait_until(lambda: agent.list_messages("b", "result")) == ["Did two"]
    assert agent.list_messages("a", "result") == ["Did one"]


@pytest.mark.parametrize("release", ["boundary", "end", "mode"])
def test_voice_mode_holds_results_until_a_boundary(launch, model, release):
    api = launch()
    api.post("chat/c/mode", mode="voice")
    ScriptedTaskDriver(
        api, model, "count", lambda: api.send_message("Please count")["task_ids"][0]
    ).finish_task("Held")
    api.wait_for_status(api.send_message("Please more", "typed")["task_ids"][0])
    wait_until(lambda: api.list_messages("typed", "result"))
    launch.quit()
    api = launch()
    api.send_message("Still talking")
    assert "Held" not in api.list_messages()
    assert "Held" not in model.list_requests("chat")[-1].text
    api.post(f"chat/c/{release}", **({"mode": "text"} if release == "mode" else {}))
    assert api.list_messages()[-2:] == ["On it.", "Held"]
    assert api.post("chat/c/boundary") == {"messages": []}
