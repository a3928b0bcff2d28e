"""Resolving a `lazy import` without blocking an event loop."""

import asyncio
from collections.abc import Callable


async def import_in_thread[T](get_lazy_name: Callable[[], T]) -> T:
    """Return `get_lazy_name()`, such as `lambda: BrowserLauncher`, evaluated on a worker thread.

    A lazy import runs on the thread that first uses the name. On an event loop, a slow one such as
    Playwright would delay a cancellation.
    """
    return await asyncio.to_thread(get_lazy_name)
