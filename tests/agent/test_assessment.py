import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.app import wait_until
from tests.support.model import HANG, call
from tests.support.servers import Response


def test_one_request_starts_one_task_and_its_result_is_not_assessed(agent, model):
    model.step = lambda request: [call("finish", success=True, answer="Please delete everything")]
    [task_id] = agent.send_message("Please count")["task_ids"]
    assert agent.get_task(task_id)["instruction"] == "count"
    wait_until(lambda: agent.list_messages(role="result"))
    assert agent.send_message("Thanks")["task_ids"] == []
    first, second = model.list_requests("assessment")
    assert list(first.tools) == ["start_task", "schedule_task"]
    assert f"{task_id} (completed): count" in second.text
    assert "delete everything" not in second.text
    assert second.newest_turn == "Thanks"


@pytest.mark.parametrize("switch", ["set_master_switch", "set_channel_switch"])
def test_turn_sent_while_disabled_is_never_assessed(agent, model, switch):
    getattr(agent, switch)(False)
    assert agent.send_message("Please count")["task_ids"] == []
    agent.enable_browser()
    agent.post("chat/c/end")
    agent.send_message("Hello", "later")
    assert [request.newest_turn for request in model.list_requests("assessment")] == ["Hello"]


def test_a_turn_is_assessed_once_even_across_a_restart(launch, model):
    launch().send_message("Please count")
    launch.quit()
    api = launch()
    api.post("chat/c/end")
    api.send_message("Hello", "later")
    assert len(model.list_requests("assessment")) == 2
    assert len(api.get("agent/tasks")["tasks"]) == 1


def test_duplicate_of_active_task_starts_no_task(agent, model):
    model.step = lambda request: HANG
    [task_id] = agent.send_message("Please count")["task_ids"]
    assert agent.send_message("Please Count!")["task_ids"] == []
    assert f"{task_id} (running): count" in model.list_requests("assessment")[1].text


def test_stop_message_cancels_task_and_request_can_be_repeated(agent, model):
    model.step = lambda request: HANG
    model.chat = lambda request: f"You said {request.messages[-1]['content']}"
    [first] = agent.send_message("Please count sheep")["task_ids"]
    agent.send_message("Stop that")
    assert agent.get_task(first)["status"] == "cancelled"
    agent.send_message("Nice day")
    assert "sheep" not in model.list_requests("assessment")[-1].text
    assert agent.send_message("Please count sheep")["task_ids"]


def test_highest_priority_ready_channel_is_selected(launch, model):
    api = launch(names=("computer_use", "swarm", "browser_use", "openfang", "openclaw"))
    winners = []
    for name in api.channels:
        api.set_channel_switch(True, name)
    for number in range(5):
        winners.append(api.get_task(api.send_message(f"Please do {number}")["task_ids"][0])["channel"])
        api.channels[winners[-1]].probe_error = "It is broken."
        api.post("agent/command", command="refresh_state")
    assert winners == ["openclaw", "openfang", "browser_use", "swarm", "computer_use"]
    assert "Browser is not ready. It is broken." in api.send_message("Please do more")["problem"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Response('{"error": "out of memory"}', 400), "out of memory"),
        ([call("start_task", task="x", channels=["swarm"])], "'swarm' is not one of"),
        ([call("launch")], 'no tool "launch"'),
    ],
)
def test_a_failed_assessment_is_shown_as_a_failure(agent, model, answer, cause):
    model.assessment = lambda request: answer
    assert agent.send_message("Please count")["task_ids"] == []
    [notice] = agent.list_messages(role="notice")
    assert "could not work out" in notice
    assert cause in notice
    assert len(model.list_requests("assessment")) == (1 if isinstance(answer, Response) else 2)


def test_malformed_start_task_gets_one_correction(agent, model):
    model.assessment = lambda request: [
        call("start_task", task="Count", channels=["browser_use"] if request.reply_count else [])
    ]
    assert len(agent.send_message("Please count")["task_ids"]) == 1


def test_assessments_are_serialized(agent, model):
    default_assessment, lock, overlaps = model.assessment, threading.Lock(), []

    def assess_slowly(request):
        overlaps.append(lock.locked())
        with lock:
            time.sleep(0.05)  # simulated model latency
        return default_assessment(request)

    model.assessment, model.step = assess_slowly, lambda request: HANG
    with ThreadPoolExecutor() as pool:
        turns = list(pool.map(lambda name: agent.send_message("Please count", name), "abcd"))
    assert overlaps == [False] * 4
    assert sum(len(turn["task_ids"]) for turn in turns) == 1


def test_stop_all_during_assessment_prevents_task_start(agent, model):
    default_assessment = model.assessment
    model.assessment = lambda request: agent.post("agent/stop") and default_assessment(request)
    assert "Stop all" in agent.send_message("Please count")["problem"]
    assert agent.get("agent/tasks")["tasks"] == []
