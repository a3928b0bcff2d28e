import re
import threading
from pathlib import Path

import pytest

from tests.support.app import wait_until
from tests.support.model import HANG, call, finish
from tests.support.servers import Response
from tests.support.swarm import build_delegation, build_script

KNOWLEDGE_TOOLS = {"ask_knowledge_base", "query_documents", "get_class_hierarchy"}
CONTROL_TOOLS = {"ask_user", "finish"}
BASE_PROFILE = 'description = "Helps."\nprompt = "Help."\n'


def build_librarian_calls(*queries):
    return [build_delegation("librarian", query) for query in queries]


def list_specialists(request):
    return request.tools["delegate_task"]["properties"]["agent"]["enum"]


def test_delegations_run_concurrently_and_return_in_order(swarm):
    barrier = threading.Barrier(4, timeout=30)
    for query in "abcd":
        swarm.scripts[query] = lambda request: (barrier.wait(), finish(request.task.upper()))[1]
    completed_task = swarm.run_task("Ask", build_librarian_calls(*"abcd"))
    assert completed_task["result"] == "A\nB\nC\nD"
    root, *children = completed_task["agents"]
    assert [(run["profile"], run["parent"], run["status"]) for run in children] == [
        ("librarian", root["id"], "completed")
    ] * 4
    assert all(run["usage"]["input_tokens"] for run in completed_task["agents"])
    assert (
        sum(run["usage"]["input_tokens"] for run in completed_task["agents"])
        == completed_task["usage"]["input_tokens"]
    )


def test_identical_parallel_delegations_do_not_trigger_loop_detection(swarm):
    assert swarm.run_task("Ask", build_librarian_calls(*"aaaaa"))["result"] == "\n".join(["Did a"] * 5)


def test_fan_out_is_limited(start_swarm):
    swarm = start_swarm("[swarm]\nmax_parallel_delegations = 2")
    statuses, running_counts = {}, []

    def record_running_count(event):
        if event.type == "task_update":
            statuses.update({run.id: run.status for run in event.task.agents if run.parent})
            running_counts.append(list(statuses.values()).count("running"))

    swarm.api.runtime.agent.add_subscriber(record_running_count)
    assert swarm.run_task("Ask", build_librarian_calls(*"abcde"))["result"].count("Did") == 5
    assert max(running_counts) == 2


def test_depth_is_limited(swarm):
    swarm.add_profile("boss", BASE_PROFILE + 'delegates = ["boss"]')
    swarm.scripts["one"] = build_script([build_delegation("boss", "two")])
    swarm.scripts["two"] = build_script([build_delegation("boss", "three")])
    completed_task = swarm.run_task("Go", [build_delegation("boss", "one")])
    assert 'There is no tool "delegate_task"' in completed_task["result"]
    assert [run["parent"] for run in completed_task["agents"]] == [
        None,
        *(run["id"] for run in completed_task["agents"][:2]),
    ]


def test_sub_agent_failure_is_returned_without_affecting_siblings(swarm):
    swarm.scripts["a"] = lambda request: finish("Not in the books.", success=False)
    swarm.scripts["b"] = lambda request: Response('{"error": "broken"}', 400)
    output_lines = swarm.start_driver("Ask").call_tools(*build_librarian_calls(*"abc")).splitlines()
    assert output_lines[0] == "librarian failed: Not in the books."
    assert output_lines[1].startswith("librarian failed: Ollama answered with an error (400)")
    assert output_lines[2] == "Did c"


def test_a_sub_agent_keeps_its_history_within_its_conversation_only(swarm):
    swarm.run_task("First", build_librarian_calls("a"), build_librarian_calls("b"), conversation="one")
    swarm.run_task("Second", build_librarian_calls("c"), conversation="one")
    swarm.run_task("Third", build_librarian_calls("d"), conversation="two")
    a, b, c, d = (swarm.list_step_requests(query)[0] for query in "abcd")
    assert c.messages[: len(b.messages)] == b.messages
    assert b.messages[:2] == a.messages
    assert len(d.messages) == 2
    agent = swarm.api.runtime.agent
    agent.run_blocking(agent.channels["swarm"].release_conversation("one"))
    swarm.run_task("Fourth", build_librarian_calls("e"), conversation="one")
    assert len(swarm.list_step_requests("e")[0].messages) == 2


def test_a_sub_agent_is_replaced_after_its_lifespan(start_swarm):
    swarm = start_swarm("[swarm]\nmax_sub_agent_lifespan = 2")
    swarm.run_task("Ask", *(build_librarian_calls(query) for query in "abcde"))
    assert [swarm.list_step_requests(query)[0].reply_count for query in "abcde"] == [0, 1, 0, 1, 0]


def test_a_sub_agent_is_replaced_when_its_context_is_full(start_swarm, model):
    model.context = 8192
    swarm = start_swarm()
    swarm.scripts["b"] = lambda request: finish("word " * 2500)
    assert swarm.run_task("Ask", *(build_librarian_calls(query) for query in "abc"))["status"] == "completed"
    assert [swarm.list_step_requests(query)[0].reply_count for query in "abc"] == [0, 1, 0]


def test_cancel_reaches_every_child(swarm, model):
    swarm.add_profile("boss", BASE_PROFILE + 'delegates = ["librarian"]')
    swarm.scripts["a"] = swarm.scripts["b"] = lambda request: HANG
    swarm.scripts["deep"] = build_script(build_librarian_calls("b"))
    hung_up = []
    model.client_disconnected.set = lambda: hung_up.append(True)
    task = swarm.submit_task(
        "Ask", [*build_librarian_calls("a"), build_delegation("boss", "deep")], conversation="c"
    )
    wait_until(lambda: swarm.list_step_requests("a") and swarm.list_step_requests("b"))
    cancelled = swarm.api.post(f"agent/tasks/{task}/cancel")
    assert [run["status"] for run in cancelled["agents"]] == ["cancelled"] * 4
    wait_until(lambda: len(hung_up) == 2)
    swarm.run_task("Again", build_librarian_calls("c"), conversation="c")
    assert len(swarm.list_step_requests("c")[0].messages) == 2


def test_pause_propagates_to_every_sub_agent(swarm):
    release_event = threading.Event()

    def handle_step(request):
        release_event.wait(30)
        return build_script([call("list_files")])(request)

    swarm.add_profile("lister", BASE_PROFILE + 'servers = ["files"]')
    swarm.scripts["a"] = swarm.scripts["b"] = handle_step
    task = swarm.submit_task("Ask", [build_delegation("lister", "a"), build_delegation("lister", "b")])
    wait_until(lambda: swarm.list_step_requests("a") and swarm.list_step_requests("b"))
    swarm.api.post(f"agent/tasks/{task}/pause")
    swarm.api.post(f"agent/tasks/{task}/resume")
    release_event.set()
    steps = swarm.api.wait_for_status(task)["steps"]
    assert ["paused" in step["output"] for step in steps if step["tool"] == "list_files"] == [True, True]


def test_each_profile_has_only_its_own_tools_and_tier(start_swarm, model):
    model.models |= {"small": ["completion", "tools"], "own": ["completion", "tools"]}
    swarm = start_swarm('[tiers.local]\nname = "small"\n[roles]\nlibrarian = "local"')
    swarm.add_profile("reader", BASE_PROFILE + 'model = "own"\nservers = ["files"]\ntools = ["read_*"]')
    swarm.scripts["q"] = lambda request: finish("No.", success=False)
    swarm.run_task(
        "Ask", [*build_librarian_calls("l"), build_delegation("qa", "q"), build_delegation("reader", "r")]
    )
    root, librarian, qa, reader = (swarm.list_step_requests(task)[0] for task in ("Ask", "l", "q", "r"))
    assert {"delegate_task", "write_file", "remember", *KNOWLEDGE_TOOLS} <= set(root.tools)
    assert set(librarian.tools) == KNOWLEDGE_TOOLS | CONTROL_TOOLS
    assert set(qa.tools) == KNOWLEDGE_TOOLS | CONTROL_TOOLS | {"list_files", "search_files", "read_file"}
    assert set(reader.tools) == CONTROL_TOOLS | {"read_file"}
    assert [agent_request.body["model"] for agent_request in (root, librarian, qa, reader)] == [
        "scripted",
        "small",
        "small",
        "own",
    ]


def test_a_specialist_cannot_reach_another_tool_or_send_bad_arguments(swarm):
    qa = swarm.start_specialist_driver("qa", "Test it")
    assert 'There is no tool "write_file"' in qa.call_tool("write_file", path="x.py", content="x")
    assert "'mode' was unexpected" in qa.call_tool("read_file", path="plan.md", mode="w")
    assert "not of type 'string'" in qa.call_tool("read_file", path=[1])
    assert "marmalade" in qa.call_tool("read_file", path="plan.md")
    assert [file.name for file in swarm.directory.iterdir()] == ["plan.md"]


def test_the_librarian_finds_a_passage_with_its_source(swarm):
    swarm.scripts["Code word?"] = build_script([call("ask_knowledge_base", question="launch code word")])
    completed_task = swarm.run_task("Ask", build_librarian_calls("Code word?"))
    assert "marmalade" in completed_task["result"]
    assert "plan.md" in completed_task["result"]
    assert completed_task["read_local_data"]


def test_proposal_with_syntax_error_is_rejected(swarm):
    qa = swarm.start_specialist_driver("qa", "Test it")
    assert "fenced code block" in qa.call_tool("finish", success=True, answer="I wrote the tests.")
    assert "line 1" in qa.call_tool("finish", success=True, answer="```python\ndef test_a(:\n    pass\n```")
    completed_task = qa.finish_task("test_a.py\n```python\ndef test_a():\n    assert 1\n```")
    assert "def test_a()" in completed_task["result"]
    assert "syntax was checked" in completed_task["result"]


def test_the_browser_profile_is_offered_only_with_its_switch(swarm):
    driver = swarm.start_driver("Look")
    assert list_specialists(driver.request) == ["librarian", "qa"]
    assert "Browser is switched off" in driver.request.text
    assert "is not one of" in driver.call_tools(build_delegation("browser", "Open it"))


def test_documented_example_profile_runs(swarm):
    manual = (Path(__file__).parents[3] / "docs" / "swarm.md").read_text(encoding="utf-8")
    text = re.search(r"```toml\n(# profiles/documenter.toml.*?)```", manual, re.S)[1]
    swarm.add_profile("Documenter", "\ufeff" + text.replace("\n", "\r\n"))
    swarm.scripts["Write"] = build_script([call("write_file", path="new.md", content="# New")])
    assert swarm.run_task("Document", [build_delegation("documenter", "Write")])["status"] == "completed"
    assert (swarm.directory / "new.md").read_text() == "# New"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("description = ", "is not valid TOML"),
        (BASE_PROFILE + "server = []", "server: unknown name"),
        (BASE_PROFILE + 'servers = ["flies"]', 'names the server "flies"'),
    ],
)
def test_invalid_profile_is_reported_without_fallback_to_builtin(swarm, text, cause):
    swarm.add_profile("qa", text)
    completed_task = swarm.run_task("Go")
    assert cause in completed_task["steps"][0]["summary"]
    assert (completed_task["status"], list_specialists(swarm.list_step_requests("Go")[0])) == (
        "completed",
        ["librarian"],
    )
    assert cause in swarm.api.get("agent/profiles")["problems"]["qa"]


def test_memory_is_recalled_only_for_orchestrator(swarm):
    swarm.run_task("Note it", [call("remember", text="Invoices go to Okonkwo.")])
    swarm.scripts["Count the penguins"] = lambda request: finish("The zoo is shut.", success=False)
    swarm.run_task("Count the penguins")
    swarm.run_task("Send the invoices", build_librarian_calls("invoices"))
    assert "Okonkwo" in swarm.list_step_requests("Send the invoices")[0].text
    assert "Okonkwo" not in swarm.list_step_requests("invoices")[0].text
    assert "The zoo is shut" in swarm.start_driver("Count the penguins again").first_output
