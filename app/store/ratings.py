"""Stores task ratings: the user's thumbs up or down, and a grader model's verdict on each agent."""

from typing import Literal

from app.store.database import Database

Thumb = Literal["up", "down"]


class RatingRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_thumb(self, task_id: str) -> Thumb | None:
        is_good = await self._read_rating(task_id, "", "user")
        return None if is_good is None else "up" if is_good else "down"

    async def get_all_thumbs(self) -> dict[str, Thumb]:
        rows = await self._database.execute_query("SELECT task, good FROM ratings WHERE rater = 'user'")
        return {task_id: "up" if is_good else "down" for task_id, is_good in rows}

    async def set_thumb(self, task_id: str, thumb: Thumb | None) -> None:
        if thumb:
            await self._write_rating(task_id, "", "user", thumb == "up")
        else:
            await self._database.execute_query(
                "DELETE FROM ratings WHERE task = ? AND rater = 'user'", task_id
            )

    async def get_verdict(self, task_id: str, agent: str, model: str) -> bool | None:
        return await self._read_rating(task_id, agent, f"model {model}")

    async def set_verdict(self, task_id: str, agent: str, model: str, is_good: bool) -> None:
        await self._write_rating(task_id, agent, f"model {model}", is_good)

    async def _read_rating(self, *key: str) -> bool | None:
        sql = "SELECT good FROM ratings WHERE task = ? AND agent = ? AND rater = ?"
        return next((bool(is_good) for (is_good,) in await self._database.execute_query(sql, *key)), None)

    async def _write_rating(self, *row: object) -> None:
        await self._database.execute_query("REPLACE INTO ratings VALUES (?, ?, ?, ?)", *row)
