"""Batches that are requested in chat, repairs during a batch, and plain tasks that become routines."""

import pytest

from tests.automation.test_chat_schedules import confirm_task, list_schedules
from tests.automation.test_schedules import FakeClock
from tests.support.app import launch_runtime, wait_until
from tests.support.model import ScriptedModel, call, finish
from tests.support.orders import FORM, list_row_statuses, wait_for_batch


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory):
    with ScriptedModel() as model, launch_runtime(tmp_path_factory.mktemp("home"), model) as api:
        api.model = model
        yield api


@pytest.fixture(autouse=True)
def model(app, orders):
    app.model.reset()
    app.post("agent/grants", kind="change", place=orders.site.url)
    return app.model


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "list.csv").write_text("Who,Item\nAnna,Pen\nBoris,Ink\n")
    return path


def script_order(model, orders, customer):
    orders.render_routine()
    replies = [
        lambda request: [call("navigate", url=f"{orders.site.url}/form")],
        lambda request: [call("type", ref=request.find_ref("Customer"), text=customer)],
        lambda request: [call("click", ref=request.find_ref("Next"))],
        lambda request: finish(),
    ]
    model.step = lambda request: replies[request.reply_count](request)


def request_batch(app, conversation, **arguments):
    app.model.assessment = lambda request: [call("run_rows", **arguments)]
    turn = app.send_message(f"Do that order for every row of {arguments['path']}", conversation)
    assert turn["problem"] is None
    return turn["task_ids"][0]


def test_batch_runs_after_its_mapping_and_preview_are_confirmed(app, model, orders, table):
    orders.install_routine(app)
    task_id = request_batch(app, "routine", path=str(table), routine="Order", columns={"customer": "who"})
    question = app.wait_for_status(task_id, "waiting")["request"]["text"]
    assert question.splitlines()[:4] == [
        f'Run "Order" for 2 rows of {table}?',
        '- customer: the column "Who"',
        '- item: the column "Item"',
        'Row 2: customer: "Anna", item: "Pen"',
    ]
    table.write_text("Who,Item\nAnna,Pen\n")
    assert "changed after the preview" in confirm_task(app, task_id)[1]["error"]
    assert orders.site.hits == []

    task_id = request_batch(app, "routine", path=str(table), routine="Order", columns={"customer": "Who"})
    _, task = confirm_task(app, task_id)
    assert task["result"] == f"1 of 1 rows done.\nResults: {table.with_name('list results.xlsx')}"
    assert (orders.customers, model.list_requests("step")) == (["Anna"], [])


def test_last_plain_task_is_kept_only_if_its_batch_is_confirmed(app, model, orders, table):
    script_order(model, orders, "Zoe")
    app.wait_for_status(
        *app.send_message(f"Please order for Zoe at {orders.site.url}/form", "plain")["task_ids"]
    )
    table.write_text("Who,Item\nAnna,Pen\nZoe,Pen\n")
    for approve in (False, True):
        assert app.get("agent/routines")["routines"] == []
        task_id = request_batch(app, "plain", path=str(table))
        assert 'such as "Zoe"? The columns are: Who, Item' in app.answer_request(task_id, text="who")["text"]
        assert "Row 3 has the values of a task" in app.answer_request(task_id, approve=True)["text"]
        confirm_task(app, task_id, approve)
    task_id = request_batch(app, "plain", path=str(table), columns={"customer": "Who"})
    assert "is left to run" in confirm_task(app, task_id)[1]["result"]
    assert orders.customers == ["Zoe", "Anna"]
    assert len(model.list_requests("step")) == 4


def test_first_good_run_of_a_scheduled_task_is_offered_as_its_routine(app, model, orders):
    script_order(model, orders, "Zoe")
    clock = FakeClock(app)
    instruction = f"Order for Zoe at {orders.site.url}/form"
    app.post("agent/schedules", when="daily 09:00", task=instruction, channels=["browser_use"])
    clock.tick_at("2027-03-01 09:00")
    [offer] = wait_until(lambda: [task for task in app.get("agent/state")["active_tasks"] if task["request"]])
    assert 'Keep this run as the routine "Order for Zoe at' in confirm_task(app, offer["id"])[0]
    [schedule] = list_schedules(app)
    assert (schedule["task"], schedule["last_status"]) == (None, "done")
    replay = app.wait_for_status(*clock.tick_at("2027-03-02 09:00"), "completed")
    assert (replay["routine"], replay["usage"]["requests"]) == (schedule["routine"], 0)
    assert orders.customers == ["Zoe", "Zoe"]


def test_one_repair_serves_the_remaining_rows_and_no_heal_asks_no_model(app, model, orders, table):
    routine = orders.install_routine(app, timeout=1)
    orders.site.add_page("/form", FORM.format(button="Proceed"))
    model.step = lambda request: (
        finish() if request.reply_count else [call("click", ref=request.find_ref("Proceed"))]
    )
    request = {"path": str(table), "columns": {"customer": "Who"}}
    app.post(f"{routine}/rows", **request, heal=False, skip_rows=[3])
    assert (list_row_statuses(wait_for_batch(app, routine))[0], model.requests) == ("failed", [])

    app.post(f"{routine}/rows", **request)
    offer = wait_until(lambda: (batch := app.get(f"{routine}/rows"))["row"] is None and batch["task_id"])
    assert '+ Click the button "Proceed"' in confirm_task(app, offer)[0]
    assert list_row_statuses(wait_for_batch(app, routine)) == ["done"] * 2
    assert (orders.customers, len(model.list_requests("step"))) == (["Anna", "Boris"], 2)
    assert app.get(routine)["mended"]
