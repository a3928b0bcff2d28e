"""Schedules that watch a directory. A scripted plain task stands for the work."""

import json
import re
from datetime import datetime, timedelta

import pytest

from tests.automation.test_schedules import FakeClock
from tests.support.app import wait_until
from tests.support.model import finish


class WatchDriver:
    def __init__(self, api, start="2027-03-01 08:00"):
        self.api, self.clock, self.now = api, FakeClock(api, start), datetime.fromisoformat(start)

    def tick(self):
        self.now += timedelta(seconds=5)
        return self.clock.tick_at(self.now.isoformat())

    def run_new_files(self):
        """Ticks until three consecutive ticks start nothing. Returns the names of the files that were run."""
        names, idle_count = [], 0
        while idle_count < 3:
            tasks = [self.api.wait_for_status(task_id) for task_id in self.tick()]
            names += [get_file_name(task) for task in tasks if "new file" in task["instruction"]]
            idle_count = 0 if tasks else idle_count + 1
            assert len(names) < 10, names
        return names


def get_file_name(task):
    return re.split(r"[/\\]", json.loads(task["instruction"].rsplit("): ", 1)[1]))[-1]


@pytest.fixture
def inbox(tmp_path):
    (directory := tmp_path / "In box").mkdir()
    return directory


@pytest.fixture
def start_watch(launch, inbox, monkeypatch):
    monkeypatch.setattr("app.automation.schedules.service.is_keepable", lambda task: False)

    def add_watch(pattern="", channel="browser_use"):
        api = launch(names=(channel,))
        api.set_channel_switch(True, channel)
        driver = WatchDriver(api)
        api.post("agent/schedules", when=f"watch {inbox / pattern}", task="File it", channels=[channel])
        return driver

    return add_watch


def test_each_new_file_runs_once_across_edits_renames_and_restarts(launch, start_watch, inbox, tmp_path):
    (inbox / "old.txt").write_text("x")
    driver = start_watch()
    for name in ("a.txt", "b.txt"):
        (inbox / name).write_text("same content")
    assert driver.run_new_files() == ["a.txt", "b.txt"]
    (inbox / "a.txt").write_text("edited in place")
    (inbox / "b.txt").rename(inbox / "b done.txt")
    (inbox / "old.txt").rename(tmp_path / "old.txt")
    assert driver.run_new_files() == []
    (tmp_path / "old.txt").rename(inbox / "old.txt")
    (inbox / "a.txt").unlink()
    assert driver.run_new_files() == []
    launch.quit()
    (inbox / "a.txt").write_text("another file with a name that was used before")
    assert WatchDriver(launch()).run_new_files() == ["a.txt"]
    launch.quit()
    assert WatchDriver(launch()).run_new_files() == []


def test_incomplete_and_temporary_files_wait(start_watch, inbox, tmp_path):
    driver = start_watch()
    for name in ("a.pdf.crdownload", "b.pdf", "b.pdf.part", ".c.pdf", "~$d.xlsx", "e.TMP", "Thumbs.db"):
        (inbox / name).write_text("x")
    (inbox / "reserved.pdf").touch()
    (inbox / "directory").mkdir()
    (inbox / "link.pdf").symlink_to(inbox / "b.pdf")
    for size in range(1, 4):
        (inbox / "growing.pdf").write_text("x" * size)
        assert driver.tick() == []
    with (inbox / "growing.pdf").open("a"):
        assert driver.run_new_files() == []
    (inbox / "a.pdf.crdownload").rename(inbox / "a.pdf")
    (inbox / "b.pdf.part").replace(inbox / "b.pdf")
    assert sorted(driver.run_new_files()) == ["a.pdf", "b.pdf", "growing.pdf"]


def test_pattern_selects_files_and_a_missing_directory_is_reported(start_watch, inbox, tmp_path):
    driver = start_watch("*.pdf")
    for name in ("a.PDF", "b.txt"):
        (inbox / name).write_text("x")
    assert driver.run_new_files() == ["a.PDF"]
    inbox.rename(tmp_path / "away")
    assert driver.run_new_files() == []
    assert str(inbox) in driver.api.get("agent/schedules")["schedules"][0]["problem"]
    (tmp_path / "away").rename(inbox)
    assert driver.run_new_files() == []


def test_reported_output_is_ignored_but_a_file_that_arrives_during_the_run_is_not(start_watch, inbox, model):
    driver = start_watch()
    agent = driver.api.runtime.agent

    def write_output(request):
        (output := inbox / f"receipt {len(model.requests)}.txt").write_text("x")
        agent.loop.call_soon_threadsafe(agent.registry.active_tasks[0].add_file, str(output))
        if "a.txt" in request.task:
            (inbox / "b.txt").write_text("x")
        return finish()

    model.step = write_output
    (inbox / "a.txt").write_text("x")
    assert driver.run_new_files() == ["a.txt", "b.txt"]


def test_possible_output_of_a_channel_that_reports_no_files_needs_confirmation(start_watch, inbox, model):
    driver = start_watch(channel="openclaw")
    model.step = lambda request: (inbox / f"copy {len(model.requests)}.txt").write_text("x") and finish()
    (inbox / "a.txt").write_text("x")
    driver.api.wait_for_status(*wait_until(driver.tick))
    [task_id] = wait_until(driver.tick)
    assert (
        "copy 1.txt appeared during an earlier run"
        in driver.api.answer_request(task_id, approve=False)["text"]
    )
    driver.api.wait_for_status(task_id, "failed")
    assert (driver.run_new_files(), len(model.requests)) == ([], 1)
