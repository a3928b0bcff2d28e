"""Tracks the loads that the page script cannot observe: documents, scripts, pop-ups and downloads."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Literal

RequestKind = Literal["navigation", "popup", "download", "picker"]
# The page announces these before the browser reports them. Some never occur, as with a mailto: link.
EXPECTED_REQUEST_TIMEOUTS: dict[RequestKind, float] = {
    "navigation": 0.5,
    "popup": 5,
    "download": 3,
    "picker": 0.5,
}


class PendingRequests:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._deadlines: dict[Hashable, float] = {}
        self._early_arrivals: Counter[RequestKind] = Counter()
        self._finished_event = asyncio.Event()
        self.finished_count = 0

    @property
    def is_busy(self) -> bool:
        now = self._clock()
        self._deadlines = {key: deadline for key, deadline in self._deadlines.items() if deadline > now}
        return bool(self._deadlines)

    def clear_requests(self) -> None:
        """Called before an action, so that it does not wait for requests that it did not cause."""
        self._deadlines.clear()
        self._early_arrivals.clear()

    def add_request(self, key: Hashable, timeout_seconds: float) -> None:
        self._deadlines[key] = self._clock() + timeout_seconds

    def finish_request(self, key: Hashable) -> None:
        if self._deadlines.pop(key, None):
            self.finished_count += 1
            self._finished_event.set()

    def expect_request(self, kind: RequestKind) -> None:
        if self._early_arrivals[kind]:
            self._early_arrivals[kind] -= 1
        else:
            self.add_request(kind, EXPECTED_REQUEST_TIMEOUTS[kind])

    def record_arrival(self, kind: RequestKind) -> None:
        if kind in self._deadlines:
            self.finish_request(kind)
        elif kind in ("download", "picker"):  # these can arrive before `expect_request`
            self._early_arrivals[kind] += 1

    async def wait_until_idle(self) -> None:
        while self.is_busy:
            self._finished_event.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(min(self._deadlines.values()) - self._clock(), 0.05)):
                    await self._finished_event.wait()
