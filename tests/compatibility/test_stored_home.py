"""A home directory as commit 28dbff2 (format 1) wrote it. Every later version must open all of it.

The archive never changes. It was copied while the third of a batch's five rows waited for its reply, so it
is also what a crash leaves. It was written under RECORDED_ROOT, with its site on SITE_PORT, which is part of
the approved routine.
"""

import contextlib
import sqlite3
import tarfile
from pathlib import Path

import openpyxl

from tests.support.app import launch_runtime
from tests.support.orders import OrderSite, list_row_statuses, wait_for_batch
from tests.support.servers import Site

ARCHIVE = Path(__file__).with_name("home-format-1.tar.xz")
RECORDED_ROOT = "/srv/deskhand-sample"
SITE_PORT = 18473


def extract_archive(root):
    """Extract it, and point its absolute paths at `root`."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(root)
    config = root / "home/config.toml"
    config.write_text(config.read_text().replace(RECORDED_ROOT, str(root)))
    for path in (root / "home").glob("*.db"):
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            text_columns = """SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c
                              WHERE t.type = 'table' AND c.type = 'TEXT' AND t.name NOT LIKE 'sqlite%'"""
            for table, column in connection.execute(text_columns).fetchall():
                sql = f'UPDATE {table} SET "{column}" = replace("{column}", ?1, ?2)'
                connection.execute(f'{sql} WHERE instr("{column}", ?1)', (RECORDED_ROOT, str(root)))


def check_settings(api):
    assert api.runtime.dependencies.settings.limits.steps == 33
    assert api.home.config.read_text().startswith("# A comment that the user wrote.")
    state = api.get("agent/state")
    assert state["analyzer_enabled"]
    assert {flag for flag, is_on in state["flags"].items() if is_on} == {
        "browser_use_enabled",
        "swarm_enabled",
    }
    assert [grant["kind"] for grant in api.get("agent/grants")["grants"]] == ["overwrite"]
    assert api.get("agent/profiles")["profiles"]["documenter"]["description"] == "Writes documentation."


def check_history(api):
    request, reply, result = api.list_messages("window-orders")
    assert (request[-17:], reply, result) == ("order Ink for Zoe", "On it.", "Ticket: for Zoe")
    tasks = api.get("agent/tasks", steps=True)["tasks"][::-1]
    assert [task["status"] for task in tasks] == ["completed"] * 4 + ["failed"]
    first = tasks[0]
    assert [step["tool"] for step in first["steps"]] == ["navigate", "type", "select", "click", "finish"]
    assert api.get(f"agent/tasks/{first['id']}/rating") == {"thumb": "up"}
    assert [task["id"] for task in api.get("agent/search", query="Zoe")["tasks"]] == [first["id"]]
    assert api.get("agent/usage", days=3650)["total"]["requests"] == 10
    # Its stored traces still compile.
    compiled = api.post("agent/routines", task_id=first["id"], name="Compiled again")
    assert list(compiled["parameters"]) == ["customer", "item"]


def check_builtin_servers(api, directory):
    notes = api.get("memory")["notes"]
    assert [note["kind"] for note in notes] == ["outcome", "lesson"]
    assert notes[1]["text"] == "Invoices go to the Porto office."
    assert "marmalade" in api.get("knowledge/search", query="launch code word")["passages"][0]["text"]
    [backup] = api.get("files/backups")["backups"]
    api.post(f"files/backups/{backup['id']}/restore")
    assert (directory / "draft.txt").read_text() == "First draft\n"


def check_routine(api):
    routine = api.get("agent/routines/Order")
    assert routine["problem"] is None
    assert [step["approved"] for step in routine["steps"]] == [False, False, False, True]
    [schedule] = api.get("agent/schedules")["schedules"]
    assert (schedule["when"], schedule["params"]) == ("0 9 29 2 *", {"customer": "Scheduled"})
    assert (schedule["only_changes"], schedule["heal"], len(schedule["next_runs"])) == (True, True, 3)
    api.http.delete(f"/api/agent/schedules/{schedule['id']}").raise_for_status()


def test_all_stored_data_loads_and_the_batch_resumes(tmp_path, model):
    extract_archive(tmp_path)
    with Site(port=SITE_PORT) as site:
        (orders := OrderSite(site)).render_routine(asks=True)
        with launch_runtime(tmp_path / "home", model) as api:
            check_routine(api)
            check_settings(api)
            check_history(api)
            check_builtin_servers(api, tmp_path / "work")

            watch = api.post(
                "agent/routines/Order/schedules",
                when=f"watch {tmp_path}/work/*.txt",
                file_parameter="customer",
            )
            assert api.runtime.agent.run_blocking(
                api.runtime.automation._repository.list_file_keys(watch["id"])
            )

            api.post("agent/routines/Order/rows", path=str(tmp_path / "work/orders.csv"))
            batch = wait_for_batch(api, "agent/routines/Order")

    assert list_row_statuses(batch) == ["done", "done", "unsure", "done", "done"]
    assert [customer for customer in orders.customers if customer != "Scheduled"] == ["007", "Eve"]
    rows = list(openpyxl.load_workbook(batch["results"]).active.values)[1:]
    assert [("done" in row, "to check" in row) for row in rows].count((True, False)) == 4
    assert "to check" in rows[2]
