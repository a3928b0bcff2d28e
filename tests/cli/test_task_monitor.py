import signal

import pytest

from app.cli.client import ApiClient
from app.cli.output import Output
from app.cli.task_monitor import monitor_tasks
from tests.support.app import ScriptedTaskDriver
from tests.support.model import HANG, call, finish


@pytest.fixture(autouse=True)
def restore_signal_handler():
    original_handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, original_handler)


def test_each_step_is_printed_once_regardless_of_timing(agent, model, capsys):
    model.step = lambda request: finish() if request.reply_count else [call("add", amount=7)]
    finished_id = agent.run_task("Ended")["id"]
    driver = ScriptedTaskDriver(agent, model, "Begun")
    driver.call_tool("add", amount=1)
    ids, requested_paths = [finished_id, driver.id, *(agent.submit_task(f"Queued {n}") for n in range(3))], []

    class DelayedClient(ApiClient):
        def get_json(self, path):
            requested_paths.append(path.rsplit("/", 1)[1])
            if (
                requested_paths[-1] == "state"
            ):  # this step is in the stream, and in the task that is read after it
                driver.call_tool("add", amount=2)
            reply = super().get_json(path)
            if requested_paths[-1] == driver.id:
                driver.send_calls(*finish())
            return reply

    tasks = monitor_tasks(DelayedClient(agent.runtime.dependencies.runtime_info), Output(False), lambda: ids)
    assert tasks == [agent.get_task(task_id) for task_id in ids]
    output_lines = [line.strip() for line in capsys.readouterr().err.splitlines()]
    default_steps = ["1. Add 7", "2. Finish"]
    assert output_lines == [*default_steps, "1. Add 1", "2. Add 2", "3. Finish", *default_steps * 3]
    assert requested_paths == ["state", finished_id, driver.id]


def test_ctrl_c_before_a_tasks_id_is_known_still_cancels_it(agent, model):
    def submit_after_interrupt():
        signal.raise_signal(signal.SIGINT)
        return [agent.submit_task("Wait")]

    model.step = lambda request: HANG
    with pytest.raises(SystemExit, match="130"):
        monitor_tasks(
            ApiClient(agent.runtime.dependencies.runtime_info), Output(False), submit_after_interrupt
        )
    assert [task["status"] for task in agent.get("agent/tasks")["tasks"]] == ["cancelled"]
