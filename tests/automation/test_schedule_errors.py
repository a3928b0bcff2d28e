"""A due run survives storage errors and crashes, and starts exactly once."""

import contextlib
import sqlite3

import pytest

from app.automation.schedules import service as schedules
from app.protocol.errors import DeskhandError
from app.store import database
from tests.automation.test_schedules import BERLIN, FakeClock
from tests.support.app import launch_runtime, wait_until


@pytest.fixture
def start_app(tmp_path, model, monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_MS", 20)
    return lambda: launch_runtime(tmp_path / "home", model)


def add_daily_schedule(api, orders):
    api.set_master_switch(True)
    api.set_channel_switch(True)
    clock = FakeClock(api)
    api.post(f"{orders.install_routine(api)}/schedules", when="daily 09:00")
    return clock


def get_schedule(api):
    return api.get("agent/schedules")["schedules"][0]


@contextlib.contextmanager
def lock_database(path):
    with contextlib.closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("file_name", ["chores.db", "deskhand.db"])
def test_run_stays_due_while_a_database_refuses_writes(start_app, orders, file_name):
    with start_app() as api:
        clock = add_daily_schedule(api, orders)
        with lock_database(api.home.data_directory / file_name):
            failed_ids = [
                task_id for minute in range(4) for task_id in clock.tick_at(f"2027-03-01 09:0{minute}")
            ]
            assert file_name in get_schedule(api)["problem"]
        assert len(failed_ids) <= 1
        [task_id] = clock.tick_at("2027-03-01 11:00")
        assert api.wait_for_status(task_id)["result"] == "for Al"
        assert clock.tick_at("2027-03-01 11:01") == []
        assert orders.customers == ["Al"]
        assert get_schedule(api)["problem"] is None


@pytest.mark.parametrize(("is_task_stored", "expected_run_count"), [(False, 1), (True, 0)])
def test_restart_repeats_a_run_only_if_its_task_was_not_stored(
    start_app, orders, monkeypatch, is_task_stored, expected_run_count
):
    with start_app() as api, contextlib.ExitStack() as locks:
        clock = add_daily_schedule(api, orders)
        routines = api.runtime.routines
        run_routine = routines.run_routine

        async def lock_then_run(*arguments, **options):
            """No later state of the schedule reaches the disk, as after a crash."""
            locks.enter_context(lock_database(api.home.data_directory / "chores.db"))
            if not is_task_stored:
                raise DeskhandError("The task was not stored.")
            return await run_routine(*arguments, **options)

        monkeypatch.setattr(routines, "run_routine", lock_then_run)
        assert clock.count_runs("2027-03-01 09:00") == int(is_task_stored)
    with start_app() as api:
        clock = FakeClock(api)
        assert [clock.count_runs(f"2027-03-01 10:0{minute}") for minute in (0, 1)] == [expected_run_count, 0]


@pytest.mark.parametrize("error_type", [DeskhandError, RuntimeError])
def test_scheduler_survives_a_failed_tick_and_clears_its_error(
    start_app, orders, monkeypatch, caplog, error_type
):
    def fail_zone_lookup():
        raise error_type("No time zone")

    with start_app() as api:
        api.post(f"{orders.install_routine(api)}/schedules", when="every 5 hours")
    monkeypatch.setattr(schedules, "TICK_SECONDS", 0.02)
    with start_app() as api:
        error_messages, change_events = [], []

        def record_event(event):
            if event.type == "schedule_blocked":
                error_messages.append(event.problem)
            elif event.type == "schedules_changed":
                change_events.append(len(error_messages))

        api.runtime.agent.add_subscriber(record_event)
        api.runtime.schedules.get_zone = fail_zone_lookup
        wait_until(lambda: 1 in change_events)
        change_events.clear()
        api.runtime.schedules.get_zone = lambda: BERLIN
        wait_until(lambda: change_events)
        assert get_schedule(api)["problem"] is None
        [error_message] = error_messages
        assert "No time zone" in error_message
    logged_errors = [record for record in caplog.records if record.levelname == "ERROR"]
    assert len(logged_errors) == int(error_type is RuntimeError)
    caplog.clear()
