import json

import keyring

from app.store.secrets import KEYRING_SERVICE
from tests.support.model import call, finish
from tests.support.plugins import write_plugin
from tests.support.swarm import build_delegation, build_script


def export_events(swarm, **selection):
    lines = swarm.api.http.get("/api/agent/export", params=selection).text.splitlines()
    return [json.loads(line[5:]) for line in lines if line]


def export_rows(swarm, **selection):
    *row_events, last = export_events(swarm, **selection)
    assert last == {"done": True}
    return [event["row"] for event in row_events]


def list_tool_names(messages):
    return [[c["function"]["name"] for c in m["tool_calls"]] for m in messages if m["role"] == "assistant"]


def test_exported_row_matches_model_request_and_calls(swarm):
    swarm.run_task(
        "Read", [call("list_files"), call("read_file", path="plan.md")], [call("read_file", path=[3])]
    )
    [row] = export_rows(swarm)
    sent = swarm.list_step_requests("Read")[1]
    assert [(m["role"], m["content"]) for m in row["messages"][:5]] == [
        (m["role"], m.get("content", "")) for m in sent.messages
    ]
    assert [tool["function"]["name"] for tool in row["tools"]] == list(sent.tools)
    assert list_tool_names(row["messages"])[0] == ["list_files", "read_file"]
    assert {name for later in list_tool_names(row["messages"])[1:] for name in later} == {"finish"}
    assert row["messages"][2]["tool_calls"][1]["function"]["arguments"] == {"path": "plan.md"}
    assert row["messages"][2]["tool_calls"][1]["id"] == row["messages"][4]["tool_call_id"]


def test_export_applies_filters_and_includes_sub_agent_history(start_swarm):
    swarm = start_swarm("[roles]\nlibrarian = 'local'")
    swarm.run_task("One", [build_delegation("librarian", "a")], conversation="c")
    two = swarm.run_task(
        "Two", [build_delegation("librarian", "b"), build_delegation("librarian", "x")], conversation="c"
    )["id"]
    swarm.scripts["Three"] = lambda request: finish("No.", success=False)
    three = swarm.run_task("Three")["id"]
    assert len(export_rows(swarm)) == len(export_rows(swarm, conversation="c")) == 5
    assert [row["task"] for row in export_rows(swarm, outcome="failed")] == [three]
    user_messages = [
        [m["content"] for m in row["messages"] if m["role"] == "user"]
        for row in export_rows(swarm, tasks=two, tier="local")
    ]
    assert user_messages == [["Task: a", "Task: b"], ["Task: x"]]
    assert (
        list_tool_names(export_rows(swarm, tasks=two, tier="frontier")[0]["messages"])[0]
        == ["delegate_task"] * 2
    )
    assert export_events(swarm, tasks="none") == [{"error": 'There is no task "none".'}]


def run_attempts(swarm, *answers):
    ids = []
    for answer in answers:
        swarm.scripts["Add"] = build_script(
            [call("read_file", path="plan.md")], finish(answer, success=answer != "No")
        )
        ids.append(swarm.run_task("Add")["id"])
    return ids


def export_preference_pairs(swarm, **selection):
    return [
        (row["chosen_task"], row["rejected_task"]) for row in export_rows(swarm, format="dpo", **selection)
    ]


def test_preference_pairs_derive_from_outcomes_and_ratings(swarm):
    correct_id, incorrect_id, failed = run_attempts(swarm, "4", "5", "No")
    assert export_preference_pairs(swarm) == [(correct_id, failed), (incorrect_id, failed)]
    swarm.api.post(f"agent/tasks/{incorrect_id}/rating", thumb="down")
    assert export_preference_pairs(swarm) == [(correct_id, incorrect_id), (correct_id, failed)]
    assert [row["task"] for row in export_rows(swarm)] == [correct_id]
    pair = export_rows(swarm, format="dpo")[0]
    assert [message["role"] for message in pair["prompt"]] == ["system", "user", "assistant", "tool"]
    answers = [
        pair[side][0]["tool_calls"][0]["function"]["arguments"]["answer"] for side in ("chosen", "rejected")
    ]
    assert answers == ["4", "5"]
    swarm.api.post(f"agent/tasks/{incorrect_id}/rating", thumb=None)
    assert len(export_rows(swarm)) == 2


def test_judge_model_is_opt_in_and_cached(swarm):
    correct_id, incorrect_id = run_attempts(swarm, "4", "5")
    swarm.model.assessment = lambda request: [call("verdict", good='"answer": "4"' in request.text)]
    assert (export_preference_pairs(swarm), swarm.model.list_requests("assessment")) == ([], [])
    assert (
        export_preference_pairs(swarm, judge=True)
        == export_preference_pairs(swarm, judge=True)
        == [(correct_id, incorrect_id)]
    )
    assert len(swarm.model.list_requests("assessment")) == 2


def test_a_secret_is_absent_even_if_it_was_saved_after_the_task(swarm):
    swarm.run_task(
        "Find marmalade", [call("read_file", path="plan.md")], [call("search_files", text="marmalade")]
    )
    runtime = swarm.api.runtime
    runtime.agent.run_blocking(
        runtime.dependencies.secrets.add_site_secret("word", "example.com", "marmalade")
    )
    exported = json.dumps(export_rows(swarm))
    assert "{{secret:word}}" in exported
    assert "marmalade" not in exported


def test_a_plugins_token_is_absent_though_the_plugin_never_ran(swarm):
    write_plugin(swarm.api.home.data_directory / "plugins", env={"KEY": "{{token:key}}"})
    keyring.set_password(KEYRING_SERVICE, "token:plugin.trial.key", "marmalade")
    swarm.run_task("Read the plan", [call("read_file", path="plan.md")])
    exported = json.dumps(export_rows(swarm))
    assert "[token]" in exported and "marmalade" not in exported
