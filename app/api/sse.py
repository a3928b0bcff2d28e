"""Streams a server's events to HTTP clients as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from app.bridge.loop_thread import EventLoopThread
from app.protocol.events import Event

MAX_QUEUED_EVENTS = 10_000  # a client with a longer backlog is disconnected, and can reload the state

type EventFilter = Callable[[Event, Mapping[str, str]], bool]  # also given the request's path parameters


class EventStreamManager:
    def __init__(self) -> None:
        self._queues: set[asyncio.Queue[Event]] = set()

    def close_streams(self) -> None:
        for queue in self._queues:
            queue.shutdown()

    def add_route(
        self,
        router: APIRouter,
        path: str,
        server: EventLoopThread,
        event_filter: EventFilter = lambda *_: True,
    ) -> None:
        """Serve at `path` the events of `server` that pass `event_filter`."""

        async def open_subscription(
            request: Request, response: Response
        ) -> AsyncIterator[asyncio.Queue[Event]]:
            """A dependency runs before the headers are sent, so a client that has them misses no event."""
            loop = asyncio.get_running_loop()
            queue: asyncio.Queue[Event] = asyncio.Queue(MAX_QUEUED_EVENTS)

            def enqueue_event(event: Event) -> None:
                try:
                    queue.put_nowait(event)
                except asyncio.QueueFull, asyncio.QueueShutDown:
                    queue.shutdown()

            def on_event(event: Event) -> None:
                if event_filter(event, request.path_params):
                    loop.call_soon_threadsafe(enqueue_event, event)

            response.headers["Cache-Control"] = "no-store"
            unsubscribe = server.add_subscriber(on_event)
            self._queues.add(queue)
            try:
                yield queue
            finally:
                unsubscribe()
                self._queues.discard(queue)

        @router.get(path, response_class=EventSourceResponse)
        async def stream_events(
            queue: Annotated[asyncio.Queue[Event], Depends(open_subscription)],
        ) -> AsyncIterator[ServerSentEvent]:
            yield ServerSentEvent(comment="connected")
            with contextlib.suppress(asyncio.QueueShutDown):
                while True:
                    event = await queue.get()
                    yield ServerSentEvent(event=event.type, data=event)
