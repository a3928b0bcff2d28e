"""Batch runs in a real browser, verified against the orders that the site received."""

import openpyxl
import pytest

from tests.support.app import launch_runtime, wait_until
from tests.support.orders import list_row_statuses, wait_for_batch


@pytest.fixture
def write_table(tmp_path):
    def write_rows(*rows, header="Customer;Item"):
        (path := tmp_path / "orders.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return str(path)

    return write_rows


def read_result_rows(batch):
    return [[cell.value for cell in row] for row in openpyxl.load_workbook(batch["results"]).active]


def run_batch(app, routine, **options):
    app.post(f"{routine}/rows", **options)
    return wait_for_batch(app, routine)


def test_each_row_runs_once_after_rows_are_reordered_or_added(app, orders, write_table):
    routine = orders.install_routine(app)
    orders.format_ticket = lambda customer: f"=1+{len(orders.customers)}"
    batch = run_batch(app, routine, path=write_table("Zoë;Ink", "007;Pen", "007;Pen"))
    assert orders.customers == ["Zoë", "007", "007"]
    assert read_result_rows(batch) == [
        ["Row", "Customer", "Item", "Status", "Result"],
        ["2", "Zoë", "Ink", "done", "=1+1"],
        ["3", "007", "Pen", "done", "=1+2"],
        ["4", "007", "Pen", "done", "=1+3"],
    ]
    task = app.get_task(batch["rows"][0]["task_id"])
    assert (task["usage"]["requests"], task["quiet"]) == (0, True)
    assert "one row of a file" in app.post_expecting_error(f"agent/tasks/{task['id']}/repeat", 409)

    second_batch = run_batch(app, routine, path=write_table("007;Pen", "New;Pen", "007;Pen", "Zoë;Ink"))
    assert orders.customers[3:] == ["New"]
    assert second_batch["results"] == batch["results"]
    assert [row[4] for row in read_result_rows(second_batch)[1:]] == ["=1+2", "=1+4", "=1+3", "=1+1"]


def test_stop_finishes_the_current_row_and_restart_retains_old_results(app, orders, write_table):
    routine, path, orders.blocked_customer = orders.install_routine(app), write_table("A;Pen", "B;Pen"), "A"
    app.post(f"{routine}/rows", path=path)
    wait_until(lambda: orders.customers)
    assert "Stop that first" in app.post_expecting_error(f"{routine}/rows", 409, path=path)
    assert "Stop that first" in app.post_expecting_error(f"{routine}/rename", 409, name="Other")
    app.post(f"{routine}/rows/stop")
    orders.release.set()
    first = wait_for_batch(app, routine)
    assert list_row_statuses(first) == ["done", "waiting"]

    assert "Row 2 of orders.csv has been run" in app.post_expecting_error(
        f"{routine}/rows", 409, path=write_table("a;Pen", "B;Pen")
    )
    app.post(f"{routine}/rename", name="Other")
    preview = app.post("agent/routines/Other/rows/preview", path=write_table("A;Pen", "B;Pen"))
    assert list_row_statuses(preview) == ["done", "waiting"]
    second = run_batch(app, "agent/routines/Other", path=write_table("A;Pen"), again=True)
    assert orders.customers == ["A", "A"]
    assert second["results"] != first["results"]
    assert len(read_result_rows(first)) == 3


def test_row_with_unknown_outcome_is_not_rerun_after_restart(tmp_path, model, orders, write_table):
    path, orders.blocked_customer = write_table("A;Pen", "B;Pen", "C;Pen"), "B"
    with launch_runtime(tmp_path / "home", model) as app:
        app.enable_browser()
        app.post(f"{(routine := orders.install_routine(app))}/rows", path=path)
        wait_until(lambda: "B" in orders.customers)
    orders.release.set()
    with launch_runtime(tmp_path / "home", model) as app:
        batch = run_batch(app, routine, path=path)
        assert list_row_statuses(batch) == ["done", "unsure", "done"]
        assert orders.customers == ["A", "B", "C"]
        assert list_row_statuses(run_batch(app, routine, path=path, retry=True)) == ["done"] * 3
        assert orders.customers == ["A", "B", "C", "B"]


def test_rows_without_side_effects_are_retried_and_three_failures_stop_the_batch(app, orders, write_table):
    routine = orders.install_routine(app, timeout=0.3)
    orders.site.add_page("/form", "<title>Closed</title>Back soon")
    batch = run_batch(app, routine, path=write_table("A;Pen", "B;Pen", "C;Pen", "D;Pen"))
    assert list_row_statuses(batch) == ["failed", "failed", "failed", "waiting"]
    assert "3 rows in a row failed" in batch["problem"]
    assert "step 2" in read_result_rows(batch)[1][4]
    assert batch["to_do"] == 4
    assert list_row_statuses(run_batch(app, routine, path=batch["order"]["path"])) == ["failed"] * 4


@pytest.mark.parametrize(
    "stop", [lambda app: app.post("agent/stop"), lambda app: app.set_channel_switch(False)]
)
def test_stop_all_and_channel_switch_stop_the_batch(app, orders, write_table, stop):
    routine, orders.blocked_customer = orders.install_routine(app), "A"
    app.post(f"{routine}/rows", path=write_table("A;Pen", "B;Pen"))
    wait_until(lambda: orders.customers)
    stop(app)
    assert list_row_statuses(wait_for_batch(app, routine)) == ["unsure", "waiting"]
    assert orders.customers == ["A"]


def test_denied_row_fails_and_preapproved_step_does_not_prompt(app, orders, write_table):
    routine, path = orders.install_routine(app, asks=True), write_table("A;Pen")
    app.post(f"{routine}/rows", path=path)
    app.answer_request(wait_until(lambda: app.get(f"{routine}/rows")["task_id"]), approve=False)
    assert (list_row_statuses(wait_for_batch(app, routine)), orders.customers) == (["failed"], [])
    app.post(f"{routine}/steps/4/approval", approved=True)
    assert (list_row_statuses(run_batch(app, routine, path=path)), orders.customers) == (["done"], ["A"])


def test_invalid_request_is_rejected_before_any_row_runs(app, orders, write_table, tmp_path):
    rows, path = f"{orders.install_routine(app)}/rows", write_table("A;Pen")
    (existing_path := tmp_path / "mine.xlsx").write_text("mine")
    for options, expected_error in [
        ({"path": "orders.csv"}, "not an absolute path"),
        ({"path": str(tmp_path / "none.csv")}, "No such file"),
        ({"path": path, "results": path}, "exists"),
        ({"path": path, "results": str(existing_path)}, "exists"),
        ({"path": path, "results": str(tmp_path / "none" / "r.csv")}, "Cannot write the results"),
        ({"path": path, "columns": {"item": "Ware"}}, 'no column "Ware"'),
        ({"path": path, "params": {"colour": "red"}}, 'no parameter "colour"'),
        ({"path": path, "params": {"item": "Pen", "customer": "A"}}, "every row would do the same"),
    ]:
        assert expected_error in app.post_expecting_error(rows, 400, **options)
    app.set_channel_switch(False)
    assert "Browser" in app.post_expecting_error(rows, 409, path=path)
    assert (orders.site.hits, existing_path.read_text()) == ([], "mine")
    assert not list(tmp_path.glob("*results*"))


def test_stopped_batch_resumes_from_a_copy_and_duplicate_rows_need_confirmation(app, orders, tmp_path):
    def write_workbook(name, *customers):
        workbook = openpyxl.Workbook()
        for row in (["Item", "Customer"], *(["Pen", customer] for customer in customers)):
            workbook.active.append(row)
        workbook.save(tmp_path / name)
        return str(tmp_path / name)

    (first := tmp_path / "first.csv").write_text("Customer,Item\nA,Pen\nB,Pen")
    routine, orders.blocked_customer = orders.install_routine(app), "A"
    app.post(f"{routine}/rows", path=str(first))
    wait_until(lambda: orders.customers)
    app.post(f"{routine}/rows/stop")
    orders.release.set()
    assert list_row_statuses(wait_for_batch(app, routine)) == ["done", "waiting"]
    batch = run_batch(app, routine, path=write_workbook("copy.xlsx", "B", "A"))
    assert [row[4] for row in read_result_rows(batch)[1:]] == ["for B", "for A"]
    assert "copy.xlsx" in app.post_expecting_error(f"{routine}/rows", 409, path=str(first))

    later_path = write_workbook("later.xlsx", "A", "C")
    assert "One row of later.xlsx" in app.post_expecting_error(f"{routine}/rows", 409, path=later_path)
    run_batch(app, routine, path=later_path, resume=True)
    run_batch(app, routine, path=write_workbook("next week.xlsx", "A"), again=True)
    assert orders.customers == ["A", "B", "C", "A"]


def test_rows_repeated_in_another_sheet_conflict(app, orders, tmp_path):
    workbook, routine = openpyxl.Workbook(), orders.install_routine(app)
    for sheet in map(workbook.create_sheet, ("May", "June")):
        sheet.append(["Customer", "Item"])
        sheet.append(["A", "Pen"])
    workbook.save(path := str(tmp_path / "months.xlsx"))
    run_batch(app, routine, path=path, sheet="May")
    assert '(sheet "May")' in app.post_expecting_error(f"{routine}/rows", 409, path=path, sheet="June")


def test_deleting_a_task_erases_its_result_and_the_row_stays_done(app, orders, write_table):
    routine, path, orders.format_ticket = (
        orders.install_routine(app),
        write_table("A;Pen"),
        lambda _: "XK-4711",
    )
    first = run_batch(app, routine, path=path)
    assert app.http.delete(f"/api/agent/tasks/{first['rows'][0]['task_id']}").is_success
    assert not any(b"XK-4711" in file.read_bytes() for file in app.home.data_directory.glob("chores.db*"))
    assert "XK-4711" not in str(app.get(f"{routine}/rows"))
    second = run_batch(app, routine, path=path)
    assert (list_row_statuses(second), orders.customers) == (["done"], ["A"])
    assert read_result_rows(first)[1][4] == "XK-4711" != read_result_rows(second)[1][4]
    assert run_batch(app, routine, path=path)["results"] == second["results"]
