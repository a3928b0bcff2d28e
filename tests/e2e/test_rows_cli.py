"""`deskhand routines rows` with an ambiguous row, across a crash of the real program."""

from app.automation.batch.result_writer import read_results
from tests.support.app import wait_until
from tests.support.orders import OrderSite


def test_results_file_is_corrected_after_a_crash_and_the_batch_resumes(deskhand, site, tmp_path):
    orders = OrderSite(site)
    (routine_path := tmp_path / "Order.toml").write_text(orders.render_routine())
    (table_path := tmp_path / "orders.csv").write_text(
        "customer,item,price\nA,Pen,10\nB,Pen,20\nC,Pen,5\nRazem,Pen,35\n"
    )
    results_path = tmp_path / "orders results.xlsx"
    server, api = deskhand.launch_app("serve")
    api.enable_browser()
    deskhand("routines", "import", str(routine_path))
    command = ("routines", "rows", "Order", str(table_path))
    assert 'Row 5, "Razem | Pen | 35"' in deskhand(*command, code=1)
    assert "not a row number" in deskhand(*command, "--skip-rows", "5-2", code=2)

    orders.blocked_customer = "B"
    api.post("agent/routines/Order/rows", path=str(table_path), skip_rows=[5])
    task_id = wait_until(lambda: api.get("agent/routines/Order/rows")["task_id"])
    assert api.answer_request(task_id, approve=True, scope="always")["risk"] == "address"
    assert api.answer_request(task_id, approve=True)["risk"] == "change"
    wait_until(lambda: "B" in orders.customers)
    api.http.close()
    server.kill()
    server.communicate()
    orders.release.set()
    assert read_results(results_path)[2][-2] == "not run"

    _, api = deskhand.launch_app("serve")
    api.http.close()
    rows = read_results(results_path)[1:]
    assert [row[-2] for row in rows] == ["done", "to check", "not run", "skipped"]
    assert rows[0] == ["2", "A", "Pen", "10", "done", "for A"]
    assert deskhand(*command, "--skip-rows", "5", "--json", code=1)["results"] == str(results_path)
    assert orders.customers == ["A", "B", "C"]
