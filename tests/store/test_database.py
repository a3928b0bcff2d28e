import contextlib
import sqlite3

import pytest

from app.store import database as database_module
from app.store.database import Database, StoreError
from tests.support.app import wait_until


def test_newer_database_is_rejected_and_unchanged(tmp_path):
    with contextlib.closing(sqlite3.connect(file := tmp_path / "db")) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = file.read_bytes()
    with pytest.raises(StoreError, match="newer Deskhand"):
        Database(file)
    assert file.read_bytes() == before


def test_invalid_database_file_is_reported(tmp_path):
    (file := tmp_path / "db").write_text("rubbish " * 100)
    with pytest.raises(StoreError, match="not a database"):
        Database(file)
    assert file.read_text() == "rubbish " * 100


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "BUSY_TIMEOUT_MS", 50)
    monkeypatch.setattr(database_module, "RETRY_SECONDS", 0.02)
    with contextlib.closing(Database(tmp_path / "db", ["CREATE TABLE items (name TEXT UNIQUE)"])) as opened:
        yield opened


async def test_writes_to_a_locked_database_are_reported_then_applied_in_order(database, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as other:
        other.execute("BEGIN IMMEDIATE")
        for name in "ab":
            database.queue_write("INSERT INTO items VALUES (?)", name)
        with pytest.raises(StoreError, match="locked"):
            await database.wait_until_written()
        assert await database.execute_query("SELECT * FROM items") == []
        other.rollback()
        wait_until(
            lambda: other.execute("SELECT name FROM items ORDER BY rowid").fetchall() == [("a",), ("b",)]
        )
    await database.wait_until_written()
    assert not database.has_pending_writes


async def test_dropped_write_is_not_reported_as_stored(database, caplog):
    for name in "aab":
        database.queue_write("INSERT INTO items VALUES (?)", name)
    with pytest.raises(StoreError, match="UNIQUE"):
        await database.wait_until_written()
    await database.wait_until_written()
    assert len(await database.execute_query("SELECT * FROM items")) == 2
    assert "UNIQUE" in caplog.text
    caplog.clear()
