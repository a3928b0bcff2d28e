import pytest

from app.models.model import estimate_tokens
from tests.support.app import ScriptedTaskDriver
from tests.support.model import HANG, call, finish
from tests.support.servers import Response


@pytest.fixture
def task(agent, model):
    driver = ScriptedTaskDriver(agent, model, "Count")
    yield driver
    driver.close()


@pytest.mark.parametrize(
    ("invalid_call", "output"),
    [
        (call("add", amount="one"), "amount: 'one' is not of type 'integer'"),
        (call("add", amount=True), "not of type 'integer'"),
        (call("add", amount=1.5), "not of type 'integer'"),
        (call("add"), "'amount' is a required property"),
        (call("add", amount=1, force=True), "'force' was unexpected"),
        (
            call("shell", command="ls"),
            'There is no tool "shell". The tools are: add, pay, dump, ask_user, finish.',
        ),
    ],
)
def test_invalid_call_returns_an_error_and_aborts_its_batch(task, agent, invalid_call, output):
    assert output in task.call_tools(invalid_call, call("add", amount=5))
    assert agent.counter.value == 0


def test_history_is_append_only(task):
    for amount in (1, 2, 3):
        before = task.request
        task.call_tool("add", amount=amount)
        assert task.request.messages[: len(before.messages)] == before.messages
        assert task.request.body["tools"] == before.body["tools"]


def test_success_is_rejected_once_after_a_failed_action(task):
    task.call_tool("add", amount=-1)
    assert "your last action failed" in task.call_tool("finish", success=True, answer="Yes")
    assert task.finish_task("Really")["result"] == "Really"


def test_success_is_rejected_until_the_model_receives_the_result(task):
    assert "look at the result" in task.call_tools(call("add", amount=1), *finish())
    assert task.finish_task()["status"] == "completed"


def test_unsuccessful_finish_fails_the_task(agent, model):
    model.step = lambda request: finish("The shop is shut.", success=False)
    finished_task = agent.run_task("x")
    assert (finished_task["status"], finished_task["error"], finished_task["result"]) == (
        "failed",
        "The shop is shut.",
        None,
    )


def test_repeated_action_causes_a_warning_and_then_fails_the_task(agent, model):
    model.step = lambda request: [call("add", amount=0)]
    assert "kept repeating" in agent.run_task("x")["error"]
    assert ["exactly this before" in request.new_text for request in model.requests] == [
        False,
        False,
        True,
        True,
    ]


def test_action_that_changes_the_screen_may_repeat(agent, model):
    model.step = lambda request: finish() if "is 9." in request.new_text else [call("add", amount=1)]
    assert agent.run_task("x")["status"] == "completed"


def test_model_that_calls_no_tool_fails_the_task(agent, model):
    model.step = lambda request: "I have done it all!"
    assert "without acting" in agent.run_task("x")["error"]


@pytest.mark.parametrize("limit", ["steps = 3", "tokens = 100", "seconds = 0.3"])
def test_exceeding_a_limit_fails_the_task(launch, model, limit):
    model.step = lambda request: HANG if "seconds" in limit else [call("add", amount=1)] * 2
    finished_task = launch(f"[limits]\n{limit}").run_task("x")
    assert f"(limits.{limit.split()[0]})" in finished_task["error"]
    assert "steps" not in limit or len(finished_task["steps"]) == 3


def test_model_request_is_retried_but_not_the_action(agent, model):
    answers = iter([[call("add", amount=1)], Response("busy", 503), finish()])
    model.step = lambda request: next(answers)
    assert agent.run_task("x")["status"] == "completed"
    assert agent.counter.value == 1


def test_prompt_stays_within_the_context(launch, model):
    model.context = 4096
    model.step = lambda request: (
        finish()
        if len(model.requests) > 12
        else [call("add", amount=1), call("dump", words=300 * len(model.requests))]
    )
    assert launch().run_task("Keep this task in mind")["status"] == "completed"
    for request in model.requests:
        assert estimate_tokens(request.text) < 3072
        assert request.task == "Keep this task in mind"
        assert (request.body["options"]["num_ctx"], request.body["truncate"]) == (4096, False)
    assert "The number is 12." in model.requests[-1].text


def test_context_overflow_from_the_server_triggers_compaction(agent, model):
    def reply_or_overflow(request):
        if len(request.text) > 9000:
            return Response('{"error": "the input length exceeds the context length"}', 400)
        return finish() if "steps so far" in request.text else [call("dump", words=1000)]

    model.step = reply_or_overflow
    assert agent.run_task("x")["status"] == "completed"


def test_instruction_that_cannot_fit_is_refused(launch, model):
    model.context = 2048
    assert "does not fit the context" in launch().run_task("word " * 5000)["error"]
    assert not model.requests


def test_ask_user_accepts_one_valid_answer(task, agent):
    task.send_calls(call("ask_user", question="How many?"))
    request = agent.wait_for_status(task.id, "waiting")["request"]
    path = f"agent/tasks/{task.id}/answer"
    assert "not waiting for request" in agent.post_expecting_error(path, 409, request_id="old", text="1")
    assert "answer is empty" in agent.post_expecting_error(path, 400, request_id=request["id"], approve=True)
    agent.answer_request(task.id, text="Seven")
    assert "The user answered: Seven" in task.wait_for_output()
    agent.post_expecting_error(path, 409, request_id=request["id"], text="Eight")


def test_payment_approval_rejects_the_always_scope(task, agent):
    task.send_calls(call("pay"))
    request = agent.wait_for_status(task.id, "waiting")["request"]
    path = f"agent/tasks/{task.id}/answer"
    assert "once or task" in agent.post_expecting_error(
        path, 400, request_id=request["id"], approve=True, scope="always"
    )
    assert "yes or a no" in agent.post_expecting_error(path, 400, request_id=request["id"], text="yes")
    assert agent.counter.value == 0
    agent.answer_request(task.id, approve=True)
    assert "is 1." in task.wait_for_output()


def test_approval_timeout_denies_and_is_excluded_from_the_time_limit(launch, model):
    model.step = lambda request: (
        finish(request.new_text, success=False) if request.reply_count else [call("pay")]
    )
    api = launch("[limits]\nanswer_seconds = 2\nseconds = 1.5")
    assert "did not allow" in api.run_task("x")["error"]
    assert api.counter.value == 0


def test_paused_task_runs_no_action_and_takes_a_snapshot_on_resume(task, agent):
    assert agent.post(f"agent/tasks/{task.id}/pause")["status"] == "paused"
    task.send_calls(call("add", amount=1))
    agent.counter.value = 40
    assert agent.post(f"agent/tasks/{task.id}/resume")["status"] == "running"
    assert "The number is 40." in task.wait_for_output()
    assert "is 41." in task.call_tool("add", amount=1)


def test_cancel_while_paused_or_waiting(task, agent):
    task.send_calls(call("pay"))
    agent.wait_for_status(task.id, "waiting")
    agent.post(f"agent/tasks/{task.id}/pause")
    cancelled = agent.post(f"agent/tasks/{task.id}/cancel")
    assert (cancelled["status"], cancelled["request"], agent.counter.value) == ("cancelled", None, 0)
    assert "has ended" in agent.post_expecting_error(f"agent/tasks/{task.id}/resume", 409)
