"""Resends an event until it is acknowledged."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterable

from app.bridge.sockets import SocketPair
from app.protocol.events import Event


def generate_retry_delays() -> Iterable[float]:
    """Return an endless series of ack timeouts, in seconds, for an event that must be delivered."""
    return itertools.chain((0.5, 1, 2), itertools.repeat(5))


class ReliableSender:
    def __init__(self, socket_pair: SocketPair) -> None:
        self._socket_pair = socket_pair
        self._pending_acks: dict[str, asyncio.Event] = {}

    async def send_until_acknowledged(self, key: str, event: Event, ack_timeouts: Iterable[float]) -> bool:
        """Make one attempt for each of `ack_timeouts`, in seconds. Return whether one was acknowledged."""
        ack_event = self._pending_acks[key] = asyncio.Event()
        try:
            for timeout_seconds in ack_timeouts:
                self._socket_pair.send_event(event)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(timeout_seconds):
                        return await ack_event.wait()
            return False
        finally:
            del self._pending_acks[key]

    def mark_acknowledged(self, key: str) -> None:
        if ack_event := self._pending_acks.get(key):
            ack_event.set()
