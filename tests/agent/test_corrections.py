import pytest

from app.datasets.trajectories import TrajectoryBuilder
from app.loop.history import MessageHistory
from app.models.model import Message, ModelInfo
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.store.tasks import TaskRepository
from tests.support.app import ScriptedTaskDriver
from tests.support.model import HANG, call, finish

CORRECTION_MESSAGE = "The user corrects the task: the other account"


def call_registry(agent, command, *arguments):
    server = agent.runtime.agent
    return server.run_blocking(getattr(server.registry, command)(*arguments))


def test_correction_discards_pending_tool_call(agent, model):
    driver = ScriptedTaskDriver(agent, model, "Count")
    driver.call_tool("add", amount=1)
    call_registry(agent, "correct_task", driver.id, " the other account ")
    assert driver.call_tool("add", amount=10).endswith(CORRECTION_MESSAGE)
    assert CORRECTION_MESSAGE not in driver.call_tool("add", amount=100)
    steps = driver.finish_task()["steps"]
    assert agent.counter.value == 101
    assert [step["summary"] for step in steps] == [
        "Add 1",
        "You corrected: the other account",
        "Add 100",
        "Finish",
    ]

    history = TaskRepository(agent.runtime.dependencies.database)
    [(_, openings)] = agent.runtime.agent.run_blocking(history.load_with_initial_prompts([driver.id]))
    [exported] = TrajectoryBuilder().build_trajectories(call_registry(agent, "get_task", driver.id), openings)
    assert [message["role"] for message in exported.own_messages[:5]] == [
        "user",
        "assistant",
        "tool",
        "user",
        "assistant",
    ]
    assert exported.own_messages[3]["content"] == CORRECTION_MESSAGE


@pytest.mark.parametrize("asking", [call("pay"), call("ask_user", question="Which?")])
def test_correction_resolves_pending_user_request(agent, model, asking):
    driver = ScriptedTaskDriver(agent, model, "Shop")
    driver.send_calls(asking, call("add", amount=5))
    agent.wait_for_status(driver.id, "waiting")
    call_registry(agent, "correct_task", driver.id, "the other account")
    output = driver.wait_for_output()
    assert output.endswith(CORRECTION_MESSAGE)
    assert "did not allow" not in output
    assert agent.counter.value == 0
    assert driver.finish_task()["status"] == "completed"


def test_correction_survives_compaction():
    info = ModelInfo(name="m", tier="local", context=4096, vision=False, cloud=False)
    history = MessageHistory("Count.", Message("user", "Task: count"), [], info)
    history.add_correction(CORRECTION_MESSAGE)
    for _ in range(2):
        history.add_message(Message("assistant", "word " * 3000))
        history.compact_messages("The view")
    assert CORRECTION_MESSAGE in history.messages[-1].text


def test_rejected_correction_reports_cause(launch, model):
    agent = launch(names=("browser_use", "openfang"))
    agent.set_channel_switch(True, "openfang")
    model.step = lambda request: HANG
    remote_task, local_task = agent.submit_task("Far", "openfang"), agent.submit_task("Near")
    with pytest.raises(ConflictError, match="takes no correction"):
        call_registry(agent, "correct_task", remote_task, "left")
    for text, cause in {" ": "empty", "x" * 1001: "limit is 1,000"}.items():
        with pytest.raises(InvalidInputError, match=cause):
            call_registry(agent, "correct_task", local_task, text)
    agent.post("agent/stop")
    with pytest.raises(ConflictError, match="has ended"):
        call_registry(agent, "correct_task", local_task, "left")


def test_repeated_task_retains_corrections_and_requires_enabled_channel(agent, model):
    model.step = lambda request: HANG
    [first] = agent.send_message("Please count")["task_ids"]
    call_registry(agent, "correct_task", first, "the other account")
    with pytest.raises(ConflictError, match="Cancel it first"):
        call_registry(agent, "delete_task", first)
    agent.post("agent/stop")
    model.step = lambda request: finish(f"{request.task}; {request.messages[-1]['content']}")
    repeated_task = agent.wait_for_status(call_registry(agent, "rerun_task", first).id, "completed")
    assert (repeated_task["result"], repeated_task["conversation"]) == (f"count; {CORRECTION_MESSAGE}", "c")
    agent.set_channel_switch(False)
    with pytest.raises(ConflictError, match="off"):
        call_registry(agent, "rerun_task", first)
    call_registry(agent, "delete_task", first)
    with pytest.raises(NotFoundError):
        call_registry(agent, "get_task", first)
    assert [task["id"] for task in agent.get("agent/tasks")["tasks"]] == [repeated_task["id"]]
