"""Removes the bytes of deleted and overwritten rows from a database's files."""

import logging
import sqlite3

from app.store.database import Database, StoreError

log = logging.getLogger(__name__)


async def erase_deleted_rows(database: Database) -> None:
    """A failure does not undo the deletion: the user may be deleting in order to free a full disk."""
    try:
        await database.run_transaction(compact_database)
    except StoreError as error:
        log.warning("Deleted rows may remain in free pages until the next deletion. %s", error)


def compact_database(connection: sqlite3.Connection) -> None:
    """Commit, then rebuild the file and empty its write-ahead log.

    `secure_delete` is not enough: a full-text index keeps deleted terms until its segments are merged, and
    a page that was rebalanced keeps stale copies of its rows.
    """
    sql = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE%USING fts5%'"
    for (index_name,) in connection.execute(sql).fetchall():
        connection.execute(f"INSERT INTO {index_name} ({index_name}) VALUES ('optimize')")
    connection.executescript("VACUUM")
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("a reader in another program blocks the checkpoint")
