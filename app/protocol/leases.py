"""The clients of a temporary app, which exits when the last lease is released. For one event loop."""

import asyncio


class LeaseRegistry:
    def __init__(self) -> None:
        self.closed = asyncio.Event()  # once set, no lease is granted and the app exits
        self._is_preemptible: dict[str, bool] = {}
        self._is_starting = True

    def acquire_lease(self, lease_id: str, *, preemptible: bool) -> bool:
        """Return whether it was granted. A `preemptible` lease does not delay a handover."""
        if self.closed.is_set():
            return False
        self._is_preemptible[lease_id] = preemptible
        return True

    def release_lease(self, lease_id: str) -> None:
        self._is_preemptible.pop(lease_id, None)
        self._close_if_unused()

    def request_handover(self) -> None:
        """Close in favour of a permanent app, if every lease is preemptible."""
        if not self._is_starting and all(self._is_preemptible.values()):
            self.closed.set()

    async def wait_until_unused(self) -> None:
        """Call it once the command that started the app has its lease, or has exited."""
        self._is_starting = False
        self._close_if_unused()
        await self.closed.wait()

    def _close_if_unused(self) -> None:
        if not self._is_starting and not self._is_preemptible:
            self.closed.set()
