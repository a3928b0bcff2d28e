"""Stores the user's switch states and permanent approvals."""

from app.store.database import Database


class PermissionRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_switches(self) -> dict[str, bool]:
        return {
            name: bool(enabled)
            for name, enabled in await self._database.execute_query("SELECT * FROM switches")
        }

    async def set_switch(self, name: str, enabled: bool) -> None:
        """Raise StoreError if the disk is full. The write stays queued until space is available."""
        self._database.queue_write("REPLACE INTO switches VALUES (?, ?)", name, enabled)
        await self._database.wait_until_written()

    async def list_grants(self) -> list[tuple[str, str]]:
        return [
            (kind, grant_target)
            for kind, grant_target in await self._database.execute_query("SELECT * FROM grants")
        ]

    async def add_grant(self, kind: str, grant_target: str) -> None:
        await self._database.execute_query("REPLACE INTO grants VALUES (?, ?)", kind, grant_target)

    async def revoke_grant(self, kind: str, grant_target: str) -> bool:
        sql = "DELETE FROM grants WHERE kind = ? AND place = ? RETURNING 1"
        return bool(await self._database.execute_query(sql, kind, grant_target))
