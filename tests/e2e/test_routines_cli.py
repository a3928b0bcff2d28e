"""`deskhand demo` and `deskhand routines` with no model installed."""

import csv
import signal
import sys

import pytest

from tests.support.app import wait_until
from tests.support.orders import OrderSite

SAMPLE = "Sample - Find a meeting room"


@pytest.fixture(autouse=True)
def no_model(model):
    model.models.clear()


@pytest.mark.skipif(sys.platform == "win32", reason="a test cannot press Ctrl+C there")
def test_demo_requires_confirmation_is_cancellable_and_installs_sample(deskhand, tmp_path):
    output = deskhand("demo", code=1)
    assert ("replays a recorded routine" in output, "Nothing was changed" in output) == (True, True)
    demo = deskhand.spawn_command("demo", "--yes")
    assert any("1. " in line for line in demo.stderr)
    demo.send_signal(signal.SIGINT)
    assert "Cancelled." in demo.communicate(timeout=60)[1]
    assert demo.returncode == 130

    deskhand.launch_app("serve")[1].http.close()
    (table := tmp_path / "meetings.csv").write_text("Meetings\n\nTitle;People\n=Kick-off;30\nTalk;2\n")
    command = ("routines", "rows", SAMPLE, str(table), "day=Friday", "--column", "meeting=Title")
    assert "Rows that would be run: 2." in deskhand(*command, "--dry-run")
    results = tmp_path / "out.csv"
    assert "2 of 2 rows done." in deskhand(*command, "--results", str(results))
    _, first, second = csv.reader(results.read_text(encoding="utf-8-sig").splitlines())
    assert (first[1], first[3]) == ("'=Kick-off", "done")
    assert "Oak, 40 seats, free for =Kick-off on Friday" in first[4]
    assert "Cedar" in second[4]
    assert "not run again: 2" in deskhand(*command)


def test_routine_import_run_schedule_export_and_remove(deskhand, site, tmp_path):
    _, api = deskhand.launch_app("serve")
    orders = OrderSite(site)
    assert "No routines yet" in deskhand("routines")
    (source := tmp_path / "given.toml").write_text(orders.render_routine(asks=True), encoding="utf-8-sig")
    assert '4. Click the button "Send" (asks first)' in deskhand(
        "routines", "import", str(source), "--name", "Zoë #1"
    )
    assert "switched off" in deskhand("routines", "run", "Zoë #1", code=1)
    api.enable_browser()
    deskhand("routines", "rename", "Zoë #1", "who", "--parameter", "customer")
    assert "Its parameters are: who, item" in deskhand("routines", "run", "Zoë #1", "customer=A", code=1)
    assert "(approved)" in deskhand("routines", "approve", "Zoë #1", "4")
    # The local URL comes from the imported file, not from the user, so it requires approval.
    task = deskhand("routines", "run", "Zoë #1", "who=a=b c", "--json", typed="y\n")
    assert (task["result"], orders.customers) == ("for a=b c", ["a=b c"])
    assert deskhand("repeat", task["id"], "--json", typed="y\n")["result"] == "for a=b c"

    added = deskhand("routines", "schedule", "Zoë #1", "weekly", "mon", "9:30", "item=Ink", "--json")
    assert "item=Ink  Every Monday at 09:30. Next: Mon" in deskhand("routines", "schedules")
    deskhand("routines", "unschedule", added["id"])
    assert api.get("agent/schedules") == {"schedules": []}
    assert "there already" in deskhand("routines", "export", "Zoë #1", str(source), code=1)
    deskhand("routines", "export", "Zoë #1", str(copy := tmp_path / "copy.toml"))
    deskhand("routines", "remove", "Zoë #1")
    assert "(asks first)" in deskhand("routines", "import", str(copy))

    assert deskhand("search", "a=b", "--status", "completed").count("Replay") == 2
    deskhand("delete", task["id"])
    wait_until(lambda: len(api.get("agent/search", query="a=b")["tasks"]) == 1)
    api.http.close()
