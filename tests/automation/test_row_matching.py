"""A resumed batch pairs each row with its own ledger record, whether the key is current or legacy."""

import hashlib
import json
import sqlite3
from contextlib import closing

import openpyxl
import pytest

from app.automation.batch.plan import build_plan
from app.automation.batch.row_matching import get_digests
from app.automation.repository import MIGRATIONS, AutomationRepository
from app.protocol.automation import BatchRequest
from app.protocol.errors import ConflictError
from app.protocol.task import Task
from app.routines import serialization
from app.store.database import Database
from app.store.tasks import TaskRepository

ROUTINE = serialization.parse_routine(
    """version = 1
channel = "browser_use"
parameters.code = { default = "x" }
[[steps]]
do = "navigate"
url = "http://127.0.0.1/{code}"
""",
    "Open",
)


class BatchStore:
    """A real ledger and task history, without the browser."""

    def __init__(self, directory, history):
        self.directory, self.history = directory, history
        self.ledger = AutomationRepository(directory / "chores.db")

    def write_table(self, codes, name="codes.csv"):
        (path := self.directory / name).write_text("code\n" + "".join(f'"{code}"\n' for code in codes))
        return path

    async def create_plan(self, path, **options):
        return await build_plan(ROUTINE, BatchRequest(path=str(path), **options), self.ledger, self.history)

    async def get_statuses(self, path, **options):
        return [row.status for row in (await self.create_plan(path, **options)).rows.values()]

    async def start_batch(self, path, done_rows=()):
        plan = await self.create_plan(path)
        plan.rows |= {number: plan.rows[number].model_copy(update={"status": "done"}) for number in done_rows}
        await self.ledger.begin_batch(
            plan.source,
            BatchRequest(path=str(path)),
            {row.key: plan.rows[number] for number, row in plan.identities.items()},
            results=plan.results,
            is_stale=False,
            digests=get_digests(plan.identities),
            matched_keys=plan.matched_keys,
        )

    def store_legacy_batch(self, path, records, *, sheet="", has_history=True):
        """Write format 1 of chores.db. Each record is (typed value, normalized value, occurrence, status)."""
        with closing(sqlite3.connect(self.directory / "chores.db")) as connection, connection:
            connection.executescript(f"{MIGRATIONS[0]}; PRAGMA user_version = 1")
            list_key = (ROUTINE.name, str(path), sheet)
            results = str(self.directory / "old results.csv")
            connection.execute("INSERT INTO batches VALUES (?, ?, ?, '{}', ?)", (*list_key, results))
            for number, (value, normalized, occurrence, status) in enumerate(records, 2):
                task = Task(channel="browser_use", instruction="Replay", params={"code": value})
                if status == "done" and has_history:
                    self.history.save_task(task)
                key = f"{hashlib.sha256(json.dumps([normalized]).encode()).hexdigest()}-{occurrence}"
                record = (*list_key, key, number, status, task.id if status == "done" else None)
                connection.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", record)


@pytest.fixture
async def store(tmp_path):
    with closing(Database(tmp_path / "deskhand.db")) as database:
        yield (batch_store := BatchStore(tmp_path, TaskRepository(database)))
        await batch_store.ledger.close_database()


@pytest.mark.parametrize(("done", "added"), [("1.10", "1.1"), ("007", "7"), ("1,000", "1"), ("+49", "49")])
async def test_added_row_with_an_equal_number_is_a_new_row(store, done, added):
    await store.start_batch(store.write_table([done, "z"]), [2])
    assert await store.get_statuses(store.write_table([added, done, "z"])) == ["waiting", "done", "waiting"]


async def test_reformatted_row_stays_done_and_consumes_its_record(store):
    await store.start_batch(store.write_table(["020.50", "z"]), [2])
    await store.start_batch(store.write_table(["20.5", "z"]))
    assert await store.get_statuses(store.write_table(["20.5", "z", "20.50"])) == ["done", *["waiting"] * 2]


async def test_two_candidates_for_one_record_are_refused_until_one_is_marked_new(store):
    await store.start_batch(store.write_table(["007", "z"]), [2])
    path = store.write_table(["7", "07", "z"])
    with pytest.raises(ConflictError, match="row 2 or 3"):
        await store.create_plan(path)
    assert await store.get_statuses(path, run_rows=[3]) == ["done", "waiting", "waiting"]


async def test_legacy_record_is_matched_by_the_values_of_its_task(store):
    path = store.write_table(["1.1", "1.10", "z"])
    store.store_legacy_batch(path, [("1.10", "1.1", 1, "done"), ("z", "z", 1, "waiting")])
    await store.start_batch(path)
    assert await store.get_statuses(path) == ["waiting", "done", "waiting"]


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize("name", ["codes.csv", "renamed.csv"])
async def test_legacy_batch_with_duplicates_resumes(store, has_history, name):
    records = [("007", "7", 1, "done"), ("007", "7", 2, "waiting"), ("z", "z", 1, "waiting")]
    store.store_legacy_batch(store.directory / "codes.csv", records, has_history=has_history)
    assert await store.get_statuses(store.write_table(["007", "007", "z"], name)) == [
        "done",
        *["waiting"] * 2,
    ]


@pytest.mark.parametrize("has_history", [True, False])
async def test_legacy_row_that_was_typed_rounded_stays_done(store, has_history):
    workbook = openpyxl.Workbook()
    for value in ("code", 5, 19.99):
        workbook.active.append([value])
    workbook.active["A3"].number_format = "0"
    workbook.save(path := store.directory / "codes.xlsx")
    records = [("20", "20", 1, "done"), ("5", "5", 1, "waiting")]
    store.store_legacy_batch(path, records, sheet="Sheet", has_history=has_history)
    assert await store.get_statuses(path) == ["waiting", "done"]


async def test_legacy_row_that_was_typed_without_fences_stays_done(store):
    path = store.write_table(["a\n```\nls\n```\nb", "z"])
    store.store_legacy_batch(path, [(*["a\n\nls\n\nb"] * 2, 1, "done"), ("z", "z", 1, "waiting")])
    assert await store.get_statuses(path) == ["done", "waiting"]


async def test_legacy_results_file_without_a_digest_is_not_reused(store):
    store.store_legacy_batch(path := store.write_table(["z"]), [("z", "z", 1, "waiting")])
    (old_path := store.directory / "old results.csv").write_text("my notes")
    for options in ({}, {"results": str(old_path)}):
        assert (await store.create_plan(path, **options)).results.path.name == "old results 2.csv"
