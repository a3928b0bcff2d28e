"""Deletes history and screenshots that are older than their retention period."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from app.config.settings import Settings
from app.store.database import Database, StoreError

log = logging.getLogger(__name__)
SECONDS_PER_DAY = 86_400
SCREENSHOT_RETENTION_DAYS = 7
INTERVAL_SECONDS = 60
BATCH_SIZE = 100  # rows per transaction, so that running tasks can use the database between batches

_EXPIRED_SCREENSHOTS = "pictures WHERE taken_at < ?1"
_EXPIRED_HISTORY = (
    "tasks WHERE ended_at < ?1 AND delivered",
    "messages WHERE created_at < ?1",
    """conversations WHERE updated_at < ?1
       AND NOT EXISTS (SELECT 1 FROM messages WHERE conversation = conversations.id)
       AND NOT EXISTS (SELECT 1 FROM tasks WHERE conversation = conversations.id)""",
)


async def delete_expired_rows(database: Database, retention_days: int | None, now: float) -> None:
    """If `retention_days` is None, only screenshots expire."""
    await _delete_in_batches(
        database, _EXPIRED_SCREENSHOTS, now - SCREENSHOT_RETENTION_DAYS * SECONDS_PER_DAY
    )
    if retention_days:
        for from_clause in _EXPIRED_HISTORY:
            await _delete_in_batches(database, from_clause, now - retention_days * SECONDS_PER_DAY)


async def run_retention_loop(
    database: Database, settings: Settings, delete_external_history: Callable[[float], Awaitable[None]]
) -> NoReturn:
    """`delete_external_history` deletes the history in other databases that is older than a timestamp."""
    while True:
        try:
            await delete_expired_rows(
                database, retention_days := settings.file.history.days, now := time.time()
            )
            if retention_days:
                await delete_external_history(now - retention_days * SECONDS_PER_DAY)
        except StoreError as error:
            log.warning("Old history was not deleted. %s", error)
        await asyncio.sleep(INTERVAL_SECONDS)


async def _delete_in_batches(database: Database, from_clause: str, cutoff: float) -> None:
    table = from_clause.split()[0]
    sql = (
        f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {from_clause} LIMIT {BATCH_SIZE}) RETURNING 1"
    )
    while len(await database.execute_query(sql, cutoff)) == BATCH_SIZE:
        pass
