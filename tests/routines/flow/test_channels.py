"""One routine that uses the browser, plugins and files."""

import csv

import httpx
import pytest

from tests.support import plugins, routines
from tests.support.app import launch_runtime, wait_until
from tests.support.model import ScriptedModel
from tests.support.tickets import TicketSite

ROUTINE = """version = 2
channel = "user_plugin"
outputs = ["total"]
[parameters]
count = { kind = "number", default = 40 }
label = { optional = true }
[[steps]]
do = "plugin"
name = "trial.add"
arguments = { a = "{count}", b = 2 }
into = "total"
[[steps]]
do = "append_row"
path = 'DIRECTORY/{label}.csv'
cells = { Total = "{total}" }
"""


@pytest.fixture(scope="module")
def channel_app(tmp_path_factory):
    home, directory = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("work")
    plugins.remove_bundled_plugins(home)
    plugins.write_plugin(home / "plugins", name="Trial")
    with ScriptedModel() as model, launch_runtime(home, model, f"[files]\nfolders = ['{directory}']") as api:
        api.enable_browser()
        plugins.enable_plugins(api)
        api.directory, api.model = directory, model
        yield api


def add_routine(api, name, text):
    api.post("agent/routines/import", text=text.replace("DIRECTORY", str(api.directory)), name=name)


def test_each_step_obeys_its_switch_and_an_empty_value_skips_it(channel_app):
    add_routine(api := channel_app, "Log", ROUTINE)
    api.set_channel_switch(False, "swarm")
    task = routines.replay_routine(api, "Log", label="log")
    assert task["error"].startswith("It stopped at step 2 of 2") and "Swarm" in task["error"]
    assert not task["steps"]
    assert routines.replay_routine(api, "Log")["outputs"] == {"total": "42"}

    api.set_channel_switch(True, "swarm")
    dry_run = api.post("agent/routines/Log/run", params={"label": "log"}, dry_run=True)
    assert "stopped before step 1" in api.wait_for_status(dry_run["id"], "completed")["result"]
    assert not (api.directory / "log.csv").exists()

    task = routines.replay_routine(api, "Log", label="log", count=5)
    assert task["status"] == "completed", task["error"]
    lines = (api.directory / "log.csv").read_text("utf-8-sig").splitlines()
    assert list(csv.reader(lines)) == [["Total"], ["7"]]


def test_completion_of_a_deferred_plugin_ends_only_its_step(channel_app, tmp_path):
    token_path = tmp_path / "token"
    with TicketSite(["Waiting"]) as site:
        add_routine(
            channel_app,
            "Relay",
            f"""version = 2
            channel = "user_plugin"
            answer = "Ticket {{number}} costs {{cost}}."
            [[steps]]
            do = "plugin"
            name = "trial.defer_result"
            arguments.path = '{token_path}'
            into = "number"
            [[steps]]
            do = "navigate"
            channel = "browser_use"
            url = "{{site}}/ticket?id={{number}}"
            [[steps]]
            do = "read"
            channel = "browser_use"
            into = "cost"
            at.line = "Cost: {{cost}}"
            [parameters.site]""",
        )
        task_id = routines.start_replay(channel_app, "Relay", site=site.url)
        wait_until(lambda: channel_app.get_task(task_id)["activity"] == "Brewing")
        url, token = token_path.read_text().split()
        httpx.post(url, json={"result": "103"}, headers={"Authorization": f"Bearer {token}"}, trust_env=False)
        assert channel_app.wait_for_status(task_id)["result"] == "Ticket 103 costs $3,000.25."
