"""Schedules jobs by priority, FIFO within a priority, with a concurrency limit for each lane."""

import asyncio
import contextlib
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping

from app.protocol.task import Priority


class Scheduler:
    """A lane is a channel, an unattended run or maintenance. A lane absent from `limits` has one slot."""

    def __init__(self, limits: Mapping[str, int]) -> None:
        self._limits = limits
        self._running_counts: Counter[str] = Counter()
        self._queues: defaultdict[str, list[tuple[Priority, int, asyncio.Future[None]]]] = defaultdict(list)
        self._sequence_numbers = itertools.count()

    @contextlib.asynccontextmanager
    async def acquire_slot(self, lane: str, priority: Priority) -> AsyncIterator[None]:
        """Wait for a slot in `lane`. A cancelled waiter leaves the queue without affecting the others."""
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queues[lane], (priority, next(self._sequence_numbers), waiter))
        self._wake_waiters(lane)
        try:
            await waiter
            yield
        finally:
            if not waiter.cancelled():
                self._running_counts[lane] -= 1
                self._wake_waiters(lane)

    def set_limits(self, limits: Mapping[str, int]) -> None:
        self._limits = {**self._limits, **limits}
        for lane in list(self._queues):
            self._wake_waiters(lane)

    def _wake_waiters(self, lane: str) -> None:
        queue = self._queues[lane]
        while queue and self._running_counts[lane] < self._limits.get(lane, 1):
            if not (waiter := heapq.heappop(queue)[2]).cancelled():
                self._running_counts[lane] += 1
                waiter.set_result(None)
        if not (queue or self._running_counts[lane]):  # each unattended run has a lane of its own
            del self._queues[lane], self._running_counts[lane]
