"""The status of each loop item of a routine's unfinished runs, so that no item is processed twice."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from app.protocol.task import ItemStatus
from app.store.database import Database

# Less than a week, so that a weekly chore starts a new run even if the last one did not finish.
RESUME_SECONDS = 6 * 24 * 3600


@dataclass(frozen=True)
class ItemMark:
    loop_id: str
    key: str
    status: ItemStatus
    values: Mapping[str, list[str]]  # those that steps after the loop use


class LoopItemRepository:
    """The ids are digests. Each write is committed before it returns."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load_marks(self, run_id: str) -> dict[str, ItemMark]:
        await self._database.execute_query(
            "DELETE FROM loop_items WHERE run IN "
            "(SELECT run FROM loop_items GROUP BY run HAVING min(marked_at) < ?)",
            time.time() - RESUME_SECONDS,
        )
        rows = await self._database.execute_query(
            "SELECT * FROM loop_items WHERE run = ? ORDER BY rowid", run_id
        )
        return {
            row["item"]: ItemMark(row["loop"], row["key"], row["status"], json.loads(row["item_values"]))
            for row in rows
        }

    async def save_mark(self, run_id: str, item_id: str, mark: ItemMark) -> None:
        await self._database.execute_query(
            "INSERT INTO loop_items VALUES (?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET status = excluded.status, item_values = excluded.item_values",
            *(run_id, item_id, mark.loop_id, mark.key, mark.status, json.dumps(mark.values), time.time()),
        )

    async def delete_marks(self, run_id: str) -> None:
        await self._database.execute_query("DELETE FROM loop_items WHERE run = ?", run_id)
