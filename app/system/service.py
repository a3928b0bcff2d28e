"""Services whose methods run on one event loop, whichever loop awaits them."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate


class Service:
    """Every public coroutine method of a subclass is a command: it runs on `loop`.

    Synchronous methods are not thread-safe. While `loop` is None, commands run on the caller's loop.
    """

    loop: asyncio.AbstractEventLoop | None = None

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.iscoroutinefunction(member) and not name.startswith("_"):
                setattr(cls, name, service_command(member))


def service_command[S: Service, **P, T](
    function: Callable[Concatenate[S, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Make `function` run on the loop of the service that is its first argument."""

    @functools.wraps(function)
    async def run_command(service: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        coroutine = function(service, *args, **kwargs)
        if service.loop is None or service.loop is asyncio.get_running_loop():
            return await coroutine
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, service.loop))

    return run_command
