"""Schedules against a clock that the test sets."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from app.automation.schedules import service as schedules
from app.protocol.events import ScheduleBlocked
from tests.support.app import launch_runtime, wait_until
from tests.support.channel import launch_with_fake_channels

BERLIN = ZoneInfo("Europe/Berlin")


class FakeClock:
    def __init__(self, api, start="2027-03-01 08:00"):
        self.api, self.agent = api, api.runtime.agent
        self.schedules = api.runtime.schedules
        self.agent.run_blocking(self.schedules.stop_polling())
        self.zone = BERLIN
        self.schedules.get_time, self.schedules.get_zone = lambda: self.now, lambda: self.zone
        self.set_time(start)

    def set_time(self, local_time, fold=0):
        self.now = datetime.fromisoformat(local_time).replace(tzinfo=self.zone, fold=fold).timestamp()

    def tick_at(self, local_time, fold=0):
        """Run one scheduler tick at `local_time` and return the ids of the started tasks."""
        self.set_time(local_time, fold)
        before = set(self.agent.registry._live_tasks)
        self.agent.run_blocking(self.schedules.start_due_runs())
        return list(self.agent.registry._live_tasks.keys() - before)

    def count_runs(self, local_time, fold=0):
        """Return the number of tasks started at `local_time`, and cancel them."""
        return len([self.api.post(f"agent/tasks/{task}/cancel") for task in self.tick_at(local_time, fold)])


@pytest.fixture
def clock(app):
    return FakeClock(app)


@pytest.fixture
def add_schedule(app, orders, clock):
    routine = orders.install_routine(app)
    return lambda when, **options: app.post(f"{routine}/schedules", when=when, **options)


def test_runs_missed_during_suspend_are_coalesced(clock, add_schedule):
    assert add_schedule("daily 09:00")["words"] == "Daily at 09:00"
    times = ["01 08:59", "01 09:00", "01 09:01", "09 14:00", "09 14:01", "10 09:00"]
    assert [clock.count_runs(f"2027-03-{time}") for time in times] == [0, 1, 0, 1, 0, 1]


def test_time_skipped_or_repeated_by_dst_runs_once(clock, add_schedule):
    clock.set_time("2027-03-27 12:00")
    add_schedule("daily 02:30")
    assert [clock.count_runs(f"2027-03-28 {time}") for time in ("01:59", "03:00", "03:30")] == [0, 1, 0]
    assert clock.count_runs("2027-10-30 12:00") == 1
    assert [clock.count_runs("2027-10-31 02:30", fold) for fold in (0, 1)] == [1, 0]


def test_clock_rollback_or_time_zone_change_does_not_repeat_a_daily_run(clock, add_schedule):
    add_schedule("daily 09:00")
    assert [clock.count_runs(f"2027-03-01 {time}") for time in ("09:00", "08:00", "09:00")] == [1, 0, 0]
    clock.zone = ZoneInfo("America/New_York")
    assert [clock.count_runs(f"2027-03-0{day} 09:00") for day in (1, 2)] == [0, 1]


def test_interval_does_not_drift_and_continues_after_clock_rollback(clock, add_schedule):
    add_schedule("every 10 minutes")
    times = ["08:10:04", "08:20:00", "05:00:00", "05:09:00", "05:10:00"]
    assert [clock.count_runs(f"2027-03-01 {time}") for time in times] == [1, 1, 0, 0, 1]


def test_run_waits_for_its_switch_and_emits_one_blocked_event(app, clock, add_schedule):
    add_schedule("daily 09:00")
    events = []
    unsubscribe = clock.agent.add_subscriber(events.append)
    app.set_channel_switch(False)
    assert [clock.count_runs(f"2027-03-01 09:0{minute}") for minute in (0, 1)] == [0, 0]
    [problem] = [entry["problem"] for entry in app.get("agent/schedules")["schedules"]]
    assert "Browser" in problem
    unsubscribe()
    blocked_events = [event for event in events if isinstance(event, ScheduleBlocked)]
    assert blocked_events == [ScheduleBlocked(routine="Order", problem=problem)]
    app.set_channel_switch(True)
    assert [clock.count_runs(f"2027-03-03 10:0{minute}") for minute in (0, 1)] == [1, 0]
    assert app.get("agent/schedules")["schedules"][0]["problem"] is None


def test_only_changed_results_notify_and_runs_never_overlap(app, orders, clock, add_schedule):
    add_schedule("every 1 minute", params={"customer": "Bo"}, only_changes=True)
    orders.blocked_customer = "Bo"
    [first] = clock.tick_at("2027-03-01 08:01")
    assert clock.tick_at("2027-03-01 08:05") == []
    orders.release.set()
    finished_tasks = [
        app.wait_for_status(first, "completed"),
        app.wait_for_status(*clock.tick_at("2027-03-01 08:06")),
    ]
    orders.format_ticket = lambda _: "sold out"
    finished_tasks.append(app.wait_for_status(*clock.tick_at("2027-03-01 08:07")))
    assert [(task["result"], task["quiet"]) for task in finished_tasks] == [
        ("for Bo", False),
        ("for Bo", True),
        ("sold out", False),
    ]


def test_schedules_track_routine_rename_and_deletion(app, add_schedule):
    first = add_schedule("daily 9am", params={"item": "Ink"})
    assert add_schedule("every day at 09:00", params={"item": "Ink"})["id"] == first["id"]
    assert "not a schedule" in app.post_expecting_error("agent/routines/Order/schedules", 400, when="soon")
    assert "no parameter" in app.post_expecting_error(
        "agent/routines/Order/schedules", 400, when="hourly", params={"x": "1"}
    )
    app.post("agent/routines/Order/parameters/item/rename", name="ware")
    app.post("agent/routines/Order/rename", name="Buy")
    [entry] = app.get("agent/schedules", routine="buy")["schedules"]
    assert (entry["routine"], entry["params"]) == ("Buy", {"ware": "Ink"})
    app.http.delete("/api/agent/routines/Buy")
    assert app.get("agent/schedules") == {"schedules": []}


def test_import_does_not_inherit_the_schedule_of_a_deleted_file(app, orders, clock, add_schedule):
    add_schedule("daily 09:00")
    (clock.agent.routines.directory / "Order.toml").unlink()
    assert clock.count_runs("2027-03-01 09:00") == 0
    assert "file is gone" in app.get("agent/schedules")["schedules"][0]["problem"]
    app.post("agent/routines/import", text=orders.render_routine())
    assert clock.count_runs("2027-03-01 09:01") == 0


def test_real_clock_starts_a_run_that_was_missed_while_deskhand_was_closed(
    tmp_path, model, orders, monkeypatch
):
    with launch_runtime(tmp_path / "home", model) as app:
        app.enable_browser()
        FakeClock(app, "2020-01-01 08:00")
        app.post(f"{orders.install_routine(app)}/schedules", when="every 5 hours")
    monkeypatch.setattr(schedules, "TICK_SECONDS", 0.02)
    with launch_runtime(tmp_path / "home", model) as app:
        task = wait_until(lambda: app.get("agent/schedules")["schedules"][0]["last_task"])
        assert app.wait_for_status(task)["result"] == "for Al"
        assert len(app.get("agent/tasks")["tasks"]) == 1


def test_desktop_routine_counts_down_and_can_be_cancelled_meanwhile(tmp_path, model):
    text = 'version = 1\nname = "Keys"\nchannel = "computer_use"\n[[steps]]\ndo = "press"\nkeys = "a"'
    with launch_with_fake_channels(tmp_path / "home", model, names=("computer_use",)) as app:
        app.set_master_switch(True)
        app.set_channel_switch(True, "computer_use")
        clock = FakeClock(app)
        app.post("agent/routines/import", text=text)
        app.post("agent/routines/Keys/schedules", when="daily 09:00")
        [task] = clock.tick_at("2027-03-01 09:00")
        first = wait_until(
            lambda: "mouse and keyboard in" in (activity := app.get_task(task)["activity"]) and activity
        )
        wait_until(lambda: app.get_task(task)["activity"] != first)
        cancelled = app.post(f"agent/tasks/{task}/cancel")
        assert (cancelled["status"], cancelled["steps"]) == ("cancelled", [])
