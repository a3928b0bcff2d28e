"""Exports and file steps are recorded once, and replay on changed data without a model."""

import openpyxl
import pytest

from tests.automation.test_schedules import FakeClock
from tests.support.app import launch_runtime, wait_until
from tests.support.lists import HEADINGS, build_records, read_csv, render_next_link, render_table, serve_pages
from tests.support.model import ScriptedModel
from tests.support.routines import find_ref_in_row
from tests.support.servers import Response


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory):
    downloads, granted = tmp_path_factory.mktemp("downloads"), tmp_path_factory.mktemp("granted")
    config = f"[browser]\ndownloads = '{downloads}'\n[files]\nfolders = ['{granted}']"
    with ScriptedModel() as model, launch_runtime(tmp_path_factory.mktemp("home"), model, config) as api:
        api.enable_browser()
        api.set_channel_switch(True, "swarm")
        api.model, api.downloads, api.granted = model, downloads, granted
        yield api


def serve_invoices(site, invoices):
    """`invoices` maps each number to its customer. Every download has the same name."""
    records = [
        [number, customer, f"<a href='/file?{number}'>Download</a>"] for number, customer in invoices.items()
    ]
    site.add_page(
        "/",
        serve_pages(
            records, render_next_link, 3, lambda rows: render_table(rows, ["Invoice", "Customer", ""])
        ),
    )
    headers = {"Content-Disposition": "attachment; filename=document.pdf"}
    site.add_page("/file", lambda request: Response(request.path.partition("?")[2], headers=headers))


def read_directory(directory):
    return {
        str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()
    }


def test_export_replays_on_changed_data_and_asks_before_it_overwrites(app, site, save_routine):
    def export_table(driver):
        driver.call_tool(
            "extract_table",
            path="customers.csv",
            ref=driver.find_ref("Onward"),
            next_ref=driver.find_ref("Onward"),
        )
        return "I saved 5 customers to customers.csv."

    site.add_page("/", serve_pages(build_records(5), render_next_link))
    routine = save_routine("save the customers to customers.csv", export_table)
    records, other_table = build_records(9)[2:], render_table(build_records(20), ["Id", "Supplier"])
    site.add_page("/", serve_pages(records, lambda *page: render_next_link(*page) + other_table))
    path = app.downloads / "customers.csv"
    task_id = routine.start_replay()
    assert app.answer_request(task_id, approve=True)["risk"] == "overwrite"
    assert str(path) in app.wait_for_status(task_id)["result"]
    assert read_csv(path) == [HEADINGS, *records]

    app.post(f"agent/routines/{routine.name}/steps/2/approval", approved=True)
    site.add_page("/", render_table(records[:1]))
    clock = FakeClock(app)
    app.post(f"agent/routines/{routine.name}/schedules", when="daily 09:00")
    [task_id] = clock.tick_at("2027-03-01 09:00")
    assert f"Saved 1 row to {path}." in app.wait_for_status(task_id)["result"]
    assert read_csv(path) == [HEADINGS, *records[:1]]

    site.add_page("/", render_table(records) + "<p>1-7 of 90</p>")
    assert "total of 90, but 7 rows were found. Nothing was saved." in routine.replay_for_error()
    site.add_page("/", other_table)
    assert 'no table or list with the columns "Code", "Name"' in routine.replay_for_error()
    assert read_csv(path) == [HEADINGS, *records[:1]]
    assert not app.model.requests


def test_each_download_is_saved_under_its_own_name(app, site, save_routine):
    directory = app.granted / "invoices"

    def download_invoices(driver):
        for number, customer in invoices.items():
            driver.call_tool("click", ref=find_ref_in_row(driver, number, "Download"))
            assert "Saved as" in driver.call_tool(
                "save_download", path=f"{directory}/{customer} {number}.pdf"
            )

    serve_invoices(site, invoices := {"A-101": "Globex", "A-102": "Initech"})
    routine = save_routine(
        f"save each invoice to {directory} under its customer and number", download_invoices
    )
    serve_invoices(site, {"A-101": "Globex", "B/1": "Hooli", "B:1": "Hooli", "C-7": "../../Umbrella"})
    task = routine.run_replay()
    assert not app.model.requests
    assert task["status"] == "completed", task["error"]
    assert read_directory(directory) == {
        "Globex A-101.pdf": "A-101",
        "Initech A-102.pdf": "A-102",
        "Globex A-101 (1).pdf": "A-101",
        "Hooli B_1.pdf": "B/1",
        "Hooli B_1 (1).pdf": "B:1",
        "_.._Umbrella C-7.pdf": "C-7",
    }
    assert {path.rpartition("/")[0] for path in task["files"]} == {str(directory)}
    assert not list(app.downloads.glob("*.pdf"))


def test_download_moved_under_the_name_that_the_site_gave_it_keeps_the_next_name(app, site, save_routine):
    def download_report(driver):
        driver.call_tool("click", ref=driver.find_ref("Report"))
        driver.call_tool("move_file", source="may.txt", destination=f"{app.granted}/reports/may.txt")

    site.add_page("/", "<a href=/report>Report</a>")
    site.add_page("/report", Response("5", headers={"Content-Disposition": "attachment; filename=may.txt"}))
    routine = save_routine("file the report", download_report)
    site.add_page("/report", Response("6", headers={"Content-Disposition": "attachment; filename=june.txt"}))
    routine.replay_for_result()
    assert read_directory(app.granted / "reports") == {"may.txt": "5", "june.txt": "6"}


def test_value_from_the_page_is_appended_to_a_workbook(app, site, save_routine):
    path = app.granted / "balances.xlsx"

    def append_balance(driver):
        driver.call_tool("click", ref=driver.find_ref("Globex"))
        assert "Added a row" in driver.call_tool(
            "append_row", path=str(path), cells={"Customer": "Globex", "Balance": "120.50"}
        )

    site.add_page("/", "<ul><li><a href=/globex>Globex</a><li><a href=/initech>Initech</a></ul>")
    site.add_page("/globex", "<h1>Globex</h1><p>Balance: 120.50</p>")
    site.add_page("/initech", "<h1>Initech</h1><p>Balance: 0099</p>")
    routine = save_routine(f"add the balance of Globex to {path}", append_balance)
    parameters = app.get(f"agent/routines/{routine.name}")["parameters"]
    [name] = (name for name, parameter in parameters.items() if parameter["default"] == "Globex")
    original_content = path.read_bytes()
    task_id = routine.start_replay(**{name: "Initech"})
    assert "Add a row (Customer: Initech, Balance: 0099)" in app.answer_request(task_id, approve=True)["text"]
    app.wait_for_status(task_id)
    assert list(openpyxl.load_workbook(path).active.values) == [
        ("Customer", "Balance"),
        ("Globex", "120.50"),
        ("Initech", "0099"),
    ]
    [backup] = app.get("files/backups", task=task_id)["backups"]
    app.post(f"files/backups/{backup['id']}/restore")
    assert path.read_bytes() == original_content


MOVE_ROUTINE = """version = 2
channel = "browser_use"
[parameters]
name = {{}}
[[steps]]
do = "move_file"
source = '{directory}/inbox.txt'
path = '{directory}/{path}'
"""


def test_move_replaces_only_a_fixed_name_and_follows_no_link(app, import_routine, tmp_path):
    (directory := app.granted / "moves").mkdir()
    (outside := tmp_path / "outside.txt").write_text("outside")
    (directory / "link.txt").symlink_to(outside)
    (directory / "linked").symlink_to(tmp_path)
    (directory / "latest.txt").write_text("old")

    def start_move(path, name="x"):
        (directory / "inbox.txt").write_text("new")
        return import_routine(MOVE_ROUTINE.format(directory=directory, path=path)).start_replay(name=name)

    app.wait_for_status(start_move("{name}.txt", "link"))
    app.wait_for_status(start_move("{name}.txt", "latest"))
    assert (
        "outside the granted folders"
        in app.wait_for_status(start_move("{name}/a.txt", "linked"), "failed")["error"]
    )
    assert read_directory(tmp_path) == {"outside.txt": "outside"}
    names = ("link (1).txt", "latest (1).txt", "latest.txt")
    assert [(directory / name).read_text() for name in names] == ["new", "new", "old"]
    task_id = start_move("latest.txt")
    assert app.answer_request(task_id, approve=True)["risk"] == "overwrite"
    app.wait_for_status(task_id)
    assert (directory / "latest.txt").read_text() == "new"


def test_upload_finds_a_file_by_its_name(app, site, import_routine):
    (app.granted / "contract 7.txt").write_text("signed")
    script = "this.files[0].text().then(text => fetch('/received?' + text))"
    url = site.add_page("/", f'<label>Contract <input type=file onchange="{script}"></label>')
    routine = import_routine(f"""channel = "browser_use"
        version = 2
        parameters.file = {{}}
        steps = [{{do = "navigate", url = "{url}"}},
            {{do = "upload", path = "{{file}}", on = {{role = "file", name = "Contract"}}}}]""")
    app.answer_request(task_id := routine.start_replay(file="contract 7.txt"), approve=True)
    request = wait_until(
        lambda: (request := app.get_task(task_id)["request"]) and request["risk"] == "upload" and request
    )
    assert str(app.granted / "contract 7.txt") in request["text"]
    app.answer_request(task_id, approve=True)
    site.wait_for_request("/received?signed")
