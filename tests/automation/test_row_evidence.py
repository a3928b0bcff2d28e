"""A row's status, outputs and uploads, verified against what the site received."""

import pytest

from app.automation.batch.result_writer import build_header, update_statuses
from app.automation.row_status import apply_attempt
from app.mcp.files.spreadsheets.csv_file import render_csv
from app.mcp.files.spreadsheets.xlsx_writer import render_workbook
from app.protocol.automation import RowState
from app.protocol.task import RunOutcome, Step, Task, WriteRecord
from app.routines import serialization
from tests.automation.test_batches import read_result_rows, run_batch
from tests.automation.test_schedules import FakeClock
from tests.support.orders import list_row_statuses
from tests.support.servers import Response

UPLOAD_FORM = """<title>Receipts</title><form method="post" action="/receipts" enctype="multipart/form-data">
<label>Note <input name="note" value="unchanged"></label><label>Scan <input type="file" name="scan"></label>
<button>Next</button></form>"""
UPLOAD_ROUTINE = """version = 2
name = "Receipt"
channel = "browser_use"
outputs = ["number"]
parameters = {{ scan = {{}}, note = {{ optional = true }} }}
steps = [
  {{ do = "navigate", url = "{url}" }},
  {{ do = "type", text = "{{note}}", on = {{ role = "textbox", name = "Note" }} }},
  {{ do = "upload", path = "{{scan}}", on = {{ role = "file", name = "Scan" }}, asks = ["upload"] }},
  {{ do = "click", on = {{ role = "button", name = "Next" }} }},
  {{ do = "read", into = "number", at.line = "Receipt {{number}}" }},
]"""


@pytest.fixture
def receipt_routine(app, site):
    site.add_page("/receipts", lambda _: Response(f"<title>Saved</title><p>Receipt 00{len(site.posts)}"))
    routine = serialization.parse_routine(UPLOAD_ROUTINE.format(url=site.add_page("/new", UPLOAD_FORM)))
    app.runtime.agent.run_blocking(app.runtime.routines.add_routine(routine, [site.url]))
    app.post("agent/routines/Receipt/steps/3/approval", approved=True)
    return "agent/routines/Receipt"


def test_status_follows_the_evidence_and_an_accepted_write_is_never_repeated(app, orders, tmp_path):
    routine = orders.install_routine(app, timeout=1)
    responses = {
        "Taken": Response('<title>Orders</title><p role="alert">That customer has an order</p>', 422),
        "Broken": Response("Internal error", 500),
        "Silent": Response("<title>Done</title><p>Thank you</p>"),
    }
    orders.site.add_page("/orders", lambda _: responses[orders.customers[-1]])
    (path := tmp_path / "orders.csv").write_text(
        "customer,item\nTaken,Pen\nBroken,Pen\nSilent,Pen\nNone,Nib\n"
    )
    batch = run_batch(app, routine, path=str(path))
    assert [(row["status"], row["evidence"]) for row in batch["rows"]] == [
        ("failed", "rejected"),
        ("unsure", "no_reply"),
        ("unsure", "accepted"),
        ("failed", "nothing_sent"),
    ]
    assert read_result_rows(batch)[1][4] == "The site rejected it: That customer has an order"
    screenshot = app.http.get(f"/api/agent/tasks/{batch['rows'][0]['task_id']}/picture")
    assert screenshot.headers["content-type"] == "image/jpeg"
    for row in batch["rows"]:  # the evidence outlives the tasks
        app.http.delete(f"/api/agent/tasks/{row['task_id']}").raise_for_status()
    assert app.post(f"{routine}/rows/preview", path=str(path))["to_do"] == 2
    assert app.post(f"{routine}/rows/preview", path=str(path), retry=True)["to_do"] == 3
    assert run_batch(app, routine, path=str(path), retry=True, skip_rows=[2, 3, 5])["counts"]["unsure"] == 1
    assert orders.customers == ["Taken", "Broken", "Silent"]


@pytest.mark.parametrize(
    ("previous_status", "task_status", "kind", "write_outcome", "expected"),
    [
        ("waiting", "cancelled", "nothing_sent", "not_sent", ("waiting", False)),
        ("waiting", "cancelled", "rejected", "rejected", ("failed", False)),
        ("waiting", "cancelled", "no_reply", "unknown", ("unsure", True)),
        ("waiting", "failed", "no_reply", "accepted", ("unsure", False)),
        ("unsure", "failed", "rejected", "rejected", ("unsure", True)),
        ("unsure", "failed", "accepted", "accepted", ("unsure", False)),
        ("unsure", "completed", "accepted", "accepted", ("done", False)),
    ],
)
def test_status_and_retryability(orders, previous_status, task_status, kind, write_outcome, expected):
    write = WriteRecord(
        method="POST", url="https://shop.example/orders", kind="change", outcome=write_outcome
    )
    task = Task(
        channel="browser_use",
        instruction="Order",
        status=task_status,
        run_outcome=RunOutcome(kind=kind),
        steps=[Step(tool="click", summary="Click", ok=True, output="", writes=[write])],
    )
    row = RowState(number=2, values={}, status=previous_status)
    row = apply_attempt(row, task, serialization.parse_routine(orders.render_routine()))
    assert (row.status, row.is_retryable) == expected


def test_cells_name_uploads_and_skip_optional_steps_and_outputs_are_columns(
    app, site, receipt_routine, tmp_path
):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/a.txt").write_text("first scan")
    (path := tmp_path / "receipts.csv").write_text("Scan,Note\nscans/a.txt,'+49 30\nb.txt,\n")
    error = app.post_expecting_error(f"{receipt_routine}/rows", 400, path=str(path))
    assert f'Row 3, column "Scan": there is no file {tmp_path / "b.txt"}.' in error
    (tmp_path / "b.txt").write_text("second scan")
    (outside_path := tmp_path / "scans/outside.csv").write_text("Scan,Note\n../b.txt,x\n")
    assert "leads out of" in app.post_expecting_error(f"{receipt_routine}/rows", 400, path=str(outside_path))
    batch = run_batch(app, receipt_routine, path=str(path))
    assert list_row_statuses(batch) == ["done", "done"]
    first, second = site.posts
    assert (b"first scan" in first, b"\r\n+49 30\r\n" in first) == (True, True)
    assert (b"second scan" in second, b"unchanged" in second) == (True, True)
    assert [row["outputs"] for row in batch["rows"]] == [{"number": "001"}, {"number": "002"}]
    assert [row[-1] for row in read_result_rows(batch)] == ["number", "001", "002"]
    (tmp_path / "b.txt").unlink()
    assert app.post(f"{receipt_routine}/rows/preview", path=str(path))["to_do"] == 0


def test_watched_file_is_the_upload_parameter(app, site, receipt_routine, tmp_path):
    clock, schedules = FakeClock(app), f"{receipt_routine}/schedules"
    assert "absolute" in app.post_expecting_error(schedules, 400, when="watch scans")
    assert 'no parameter "x"' in app.post_expecting_error(
        schedules, 400, when=f"watch {tmp_path}", file_parameter="x"
    )
    schedule = app.post(schedules, when=f"watch {tmp_path}", heal=False)
    assert (schedule["file_parameter"], schedule["heal"], schedule["next_runs"]) == ("scan", False, [])
    (tmp_path / "new.txt").write_text("new scan")
    assert clock.tick_at("2027-03-01 08:01") == []
    assert app.wait_for_status(*clock.tick_at("2027-03-01 08:02"))["outputs"] == {"number": "001"}
    assert b"new scan" in site.posts[0]


def test_recovery_fills_output_columns_whose_names_are_also_headings():
    header = build_header(["Status", "Result", "Total"], ["total", "id"])
    state = RowState(number=2, values={}, status="done", task_id="t", outputs={"total": "5", "id": "7"})
    assert list(update_statuses([header, ["2", "a", "b", "c", "not run", "", "", ""]], {2: state})) == [
        ["Row", "Status", "Result", "Total", "Status", "Result", "total (output)", "id"],
        ["2", "a", "b", "c", "done", "", "5", "7"],
    ]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_exported_table_is_read_back_as_the_same_text(app, orders, tmp_path, suffix):
    customers = ["007", "=1+1", "+49 30", "-5", "'@home", 'Zoë, "Z"']
    rows = [["Customer", "Item"], *([customer, "Pen"] for customer in customers)]
    (path := tmp_path / f"export{suffix}").write_bytes(
        render_csv(rows) if suffix == ".csv" else render_workbook(rows, "Export")
    )
    batch = app.post(f"{orders.install_routine(app)}/rows/preview", path=str(path))
    assert [row["values"]["customer"] for row in batch["rows"]] == customers
