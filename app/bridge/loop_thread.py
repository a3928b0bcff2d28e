"""Base class for a server with its own thread and event loop, whose commands any loop can await."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from app.protocol.events import Event
from app.system.background_tasks import BackgroundTasks
from app.system.service import Service


class EventLoopThread(Service):
    loop: asyncio.AbstractEventLoop

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()  # the Proactor loop on Windows, which Playwright needs
        self.background = BackgroundTasks()
        self._subscribers: tuple[Callable[[Event], None], ...] = ()
        self._subscribers_lock = threading.Lock()
        self._thread = threading.Thread(target=self.loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def run_blocking[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on `loop`, and block until it returns."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def add_subscriber(self, subscriber: Callable[[Event], None]) -> Callable[[], None]:
        """Call `subscriber` with each event, on this server's thread. Return a function that removes it."""

        def remove_subscriber() -> None:
            with self._subscribers_lock:
                self._subscribers = tuple(other for other in self._subscribers if other is not subscriber)

        with self._subscribers_lock:
            self._subscribers += (subscriber,)
        return remove_subscriber

    def emit_event(self, event: Event) -> None:
        for subscriber in self._subscribers:
            subscriber(event)

    def stop_thread(self) -> None:
        async def cancel_remaining_tasks() -> None:
            remaining_tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in remaining_tasks:
                task.cancel()
            await asyncio.gather(*remaining_tasks, return_exceptions=True)
            await self.loop.shutdown_asyncgens()

        self.run_blocking(cancel_remaining_tasks())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
