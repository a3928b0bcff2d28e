"""Format 1 stored a denial and a user's answer only as sentences in a step's output."""

import contextlib
import json

import pytest

from app.automation.row_status import classify_task
from app.protocol.task import CallStatus, Task
from app.routines.schema import Routine
from app.store.database import MIGRATIONS, Database
from app.store.tasks import TaskRepository

DENIED_OUTPUT = (
    "The user did not allow this, so it was not done. Do not try to reach the same end another way."
)
ROUTINE = Routine(name="Send", channel="browser_use", steps=[{"do": "press", "keys": "Enter"}])


async def migrate_task(path, **step_fields):
    with contextlib.closing(Database(path, MIGRATIONS[:1])) as database:
        TaskRepository(database).save_task(
            Task(id="old", channel="browser_use", instruction="Go", status="failed")
        )
        record = json.dumps({"number": 1, "summary": "Step", **step_fields})
        await database.execute_query("INSERT INTO steps VALUES ('old', 1, ?)", record)
    with contextlib.closing(Database(path)) as database:
        return await TaskRepository(database).get_task("old")


@pytest.mark.parametrize(
    ("ok", "output", "expected_status", "expected_row_status"),
    [
        (False, DENIED_OUTPUT, CallStatus.DENIED, "failed"),
        (False, f"The page shows: {DENIED_OUTPUT}", CallStatus.FAILED, "unsure"),
        (True, "Sent", CallStatus.OK, "unsure"),
    ],
)
async def test_migrated_step_keeps_its_row_status(tmp_path, ok, output, expected_status, expected_row_status):
    task = await migrate_task(tmp_path / "old.db", tool="press", ok=ok, output=output)
    assert (task.steps[0].status, task.steps[0].output) == (expected_status, output)
    assert classify_task(task, ROUTINE) == expected_row_status


@pytest.mark.parametrize(
    ("tool", "output", "expected_answer"),
    [
        ("ask_user", 'The user answered: 绿茶 "7"\nPage "Shop"', '绿茶 "7"'),
        ("ask_user", "The user answered: 42", "42"),
        ("ask_user", "The user did not answer.", ""),
        ("read", "The user answered: yes", ""),
    ],
)
async def test_migration_extracts_the_user_answer(tmp_path, tool, output, expected_answer):
    task = await migrate_task(tmp_path / "old.db", tool=tool, ok=True, output=output)
    assert task.steps[0].user_answer == expected_answer
