"""Schedules and batches through `deskhand ask` and `deskhand routines`."""

import re

from tests.support.model import call
from tests.support.orders import OrderSite
from tests.support.servers import Response


def test_ask_confirms_a_schedule_and_a_batch_and_relays_the_requests_of_its_rows(
    deskhand, model, site, tmp_path
):
    orders = OrderSite(site)
    (table_path := tmp_path / "orders.csv").write_text("customer,item\nAnna,Pen\n")
    _, api = deskhand.launch_app("serve")
    with api.http:
        api.enable_browser()
        api.post("agent/routines/import", text=orders.render_routine())

    model.assessment = lambda request: [
        call("schedule_task", when="0 9 29 2 *", task="Order", routine="Order", params={"item": "Ink"})
    ]
    output = deskhand("ask", "Order ink on each leap day", typed="y\n")
    assert output.count("-02-29 09:00") == 6  # in the question, and in the result
    assert "[y]es or [n]o?" in output
    watch_options = ("--watch", f"{tmp_path}/*.pdf", "--file-parameter", "customer", "--no-heal")
    assert "customer=(the new file)" in deskhand("routines", "schedule", "Order", *watch_options)
    assert deskhand("routines", "schedule-task", "browser", "Look", "0 9 29 2 *").count("-02-29") == 3

    model.assessment = lambda request: [call("run_rows", path=str(table_path), routine="Order")]
    output = deskhand("ask", f"Order for every row of {table_path}", typed="y\na\ny\n")
    assert ('Row 2: customer: "Anna"' in output, "1 of 1 rows done." in output) == (True, True)
    assert "customer: Boris" in deskhand("routines", "run", "Order", "customer=Boris", "--dry-run")
    assert orders.customers == ["Anna"]

    site.add_page("/orders", Response('<p role="alert">Out of stock</p>', 422))
    screenshot_arguments = re.search(
        r"deskhand (screenshot \w+)", deskhand("routines", "run", "Order", code=1)
    )[1]
    deskhand(*screenshot_arguments.split(), str(tmp_path / "stop.jpg"))
    assert (tmp_path / "stop.jpg").read_bytes().startswith(b"\xff\xd8")
