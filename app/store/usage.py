"""Stores token counts and cost by day, tier and model."""

from datetime import date, timedelta

from app.protocol.task import Record, Usage
from app.store.database import Database

_COUNTER_COLUMNS = ("input_tokens", "output_tokens", "requests", "cost", "unpriced_tokens")
_UPSERT_USAGE = "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET " + ", ".join(
    f"{column} = {column} + excluded.{column}" for column in _COUNTER_COLUMNS
)


class UsageRow(Record):
    day: str
    tier: str
    model: str
    cloud: bool
    usage: Usage


class UsageRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_usage(self, tier: str, model: str, cloud: bool, usage: Usage) -> None:
        counts = (getattr(usage, column) for column in _COUNTER_COLUMNS)
        self._database.queue_write(_UPSERT_USAGE, date.today().isoformat(), tier, model, cloud, *counts)

    async def list_usage(self, days: int = 1) -> list[UsageRow]:
        """Return the usage of the last `days` days, including today, newest first."""
        since = date.today() - timedelta(days - 1)
        sql = "SELECT * FROM usage WHERE day >= ? ORDER BY day DESC, tier, model"
        rows = await self._database.execute_query(sql, since.isoformat())
        return [UsageRow.model_validate({**row, "usage": {**row}}) for row in rows]
