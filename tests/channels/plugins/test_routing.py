import secrets
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.channels.plugins.entries import build_entries
from app.channels.plugins.manifest import Manifest
from app.channels.plugins.repository import Plugin
from app.channels.plugins.retrieval import MAX_PROMPT_TOKENS, build_entry_ranker
from app.mcp.client.records import ServerTool
from app.protocol.plugins import PluginEntry
from tests.support import plugins
from tests.support.app import wait_until
from tests.support.model import call

VALID_CALL = call("trial__add", a=20, b=22)


def send_chat_message(harness, *replies, text="What is 20 and 22?"):
    harness.model.assessment = lambda request: replies[request.reply_count]
    return harness.api.send_message(text, secrets.token_hex(4))


@pytest.fixture(scope="module")
def ranker():
    return build_entry_ranker(plugins.build_synthetic_plugins())


def test_entry_call_takes_precedence_over_start_task(harness):
    harness.api.set_channel_switch(True)
    turn = send_chat_message(
        harness, [call("start_task", task="Add them", channels=["browser_use"]), VALID_CALL]
    )
    [task] = map(harness.api.wait_for_status, turn["task_ids"])
    assert (task["channel"], task["instruction"]) == ("user_plugin", "Trial: add (a: 20, b: 22)")
    assert wait_until(lambda: harness.api.list_messages(task["conversation"], "result")) == ["42"]
    [chat], [assessment] = harness.model.list_requests("chat"), harness.model.list_requests("assessment")
    assert "Trial: Does sums." in chat.text and "Reminders: Reminds you" in chat.text
    assert not {"trial__read_variable", "reminders__cancel_deferred"} & assessment.tools.keys()


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (call("nobody__add", a=1, b=2), 'no tool "nobody__add"'),
        (call("trial__read_variable", name="HOME"), 'no tool "trial__read_variable"'),
        (call("trial__add", a="twenty", b=22), "'twenty' is not of type 'integer'"),
    ],
)
def test_invalid_entry_call_is_retried_once(harness, wrong, cause):
    [task_id] = send_chat_message(harness, [wrong], [VALID_CALL])["task_ids"]
    assert harness.api.wait_for_status(task_id)["result"] == "42"
    assert cause in harness.model.list_requests("assessment")[1].new_text
    for retry_reply in ([wrong], []):
        turn = send_chat_message(harness, [wrong], retry_reply)
        assert not turn["task_ids"] and cause in turn["problem"]
    assert len(harness.model.list_requests("assessment")) == 6


def test_no_entry_is_offered_with_the_switch_off(harness):
    harness.api.set_channel_switch(True)
    harness.api.set_channel_switch(False, "user_plugin")
    assert not send_chat_message(harness, [VALID_CALL])["task_ids"]
    assert {tuple(request.tools) for request in harness.model.list_requests("assessment")} == {
        ("start_task", "schedule_task")
    }


def test_duplicate_of_active_entry_call_starts_no_task(harness):
    tea, eggs = (call("reminders__remind_in", text=text, minutes=5) for text in ("Tea", "Eggs"))
    assert [len(send_chat_message(harness, [entry_call])["task_ids"]) for entry_call in (tea, tea, eggs)] == [
        1,
        0,
        1,
    ]


def test_a_plain_instruction_is_routed_inside_its_task(harness):
    harness.model.assessment = lambda request: [VALID_CALL] if "20 and 22" in request.text else []
    task = harness.api.wait_for_status(harness.api.submit_task("Add 20 and 22", "user_plugin"))
    assert (task["result"], task["usage"]["requests"]) == ("42", 1)
    assert (
        "No plugin has an entry"
        in harness.api.wait_for_status(harness.api.submit_task("Fly", "user_plugin"))["error"]
    )


def test_routing_over_cached_entries_spawns_no_process_and_uses_context(launch_plugins, model):
    plugins.install_synthetic_plugins(launch_plugins.home)
    before = psutil.Process().children()
    api = launch_plugins().api
    for text in ("What is the forecast for Oslo?", "And for Bergen?"):
        api.send_message(text)
        tool_names = model.list_requests("assessment")[-1].tools
        assert "weather__forecast" in tool_names and len(tool_names) < 50
    model.chat = lambda request: "I am looking in your pantry."
    api.send_message("Got any quinoa?", "other")
    assert "groceries__pantry" in model.list_requests("assessment")[-1].tools
    assert psutil.Process().children() == before
    assert not any(plugin["error"] for plugin in api.get("plugins")["plugins"])


def test_ranker_finds_entries_of_labelled_requests(ranker):
    missed = [
        text
        for _, label, text in plugins.load_labelled_requests()
        if label
        not in [
            f"{candidate.plugin.id}/{candidate.entry.id}"
            for candidate in ranker.select_candidates(text, (), MAX_PROMPT_TOKENS)
        ]
    ]
    assert len(missed) <= 5, missed


@pytest.mark.parametrize(
    ("keyword", "description", "text"),
    [
        ("", "Показать приливы", "Когда ПРИЛИВЫ?"),
        ("прилив", "", "Время прилива"),
        ("น้ำขึ้น", "", "วันนี้น้ำขึ้นกี่โมง"),
        ("", "ดูเวลาน้ำขึ้นน้ำลง", "วันนี้น้ำขึ้นกี่โมง"),
        ("", "潮汐の時刻を調べる", "今日の潮汐は？"),
        ("", "조석 시간을 알려줍니다", "오늘 조석은 어때"),
        ("", "ज्वार का समय", "आज ज्वार कब है"),
        ("جزر", "", "متى الجزر"),
        ("", "Horaires des marées", "les marees demain"),
    ],
)
def test_ranker_supports_non_latin_scripts(keyword, description, text):
    entry = PluginEntry(
        id="x", description=description, parameters={"properties": {}}, read_only=True, timeout=1
    )
    tides = Plugin("tides", Path(), "", Manifest(id="tides", command="x", keywords=[keyword]), (entry,))
    assert (
        build_entry_ranker([*plugins.build_synthetic_plugins(), tides])
        .select_candidates(text, (), MAX_PROMPT_TOKENS)[0]
        .plugin
        is tides
    )


@pytest.mark.parametrize(
    ("description", "text"),
    [
        ("Zeigt die Gezeitentabellen.", "Gezeitentabelle für morgen"),
        ("查看潮水", "几点退潮"),
    ],
)
def test_ranker_finds_entry_without_exact_word_match(description, text):
    entry = PluginEntry(
        id="x", description=description, parameters={"properties": {}}, read_only=True, timeout=1
    )
    expected_plugin = Plugin("x", Path(), "", Manifest(id="x", command="x"), (entry,))
    assert any(
        candidate.plugin is expected_plugin
        for candidate in build_entry_ranker(
            [*plugins.build_synthetic_plugins(), expected_plugin]
        ).select_candidates(text, (), MAX_PROMPT_TOKENS)
    )


@given(
    st.lists(st.text() | st.sampled_from(['"', "NEAR(", "*", " OR ", "name:", " list ", "灯"])).map("".join)
)
def test_candidates_fit_token_budget_for_any_message(ranker, text):
    assert (
        sum(candidate.spec.token_count for candidate in ranker.select_candidates(text, (), MAX_PROMPT_TOKENS))
        <= MAX_PROMPT_TOKENS
    )


def test_schema_references_are_inlined_and_unsupported_parts_dropped():
    schema = {
        "title": "Arguments",
        "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
        "properties": {
            "title": {"type": "string", "title": "Title"},
            "node": {"$ref": "#/$defs/Node"},
            "anything": True,
            "count": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
            "other": {"$ref": "other.json"},
            "pair": {"type": "array", "items": [{"type": "string"}], "description": "An old tuple"},
        },
    }
    [entry] = build_entries(Manifest(id="a", command="x"), [ServerTool("t", "", schema)])
    assert entry.parameters["properties"] == {
        "title": {"type": "string"},
        "node": {"type": "object", "properties": {"next": {}}},
        "anything": {},
        "count": {"type": "integer"},
        "other": {},
        "pair": {"description": "An old tuple"},
    }
