"""Evaluates JavaScript in a frame over CDP.

`Frame.evaluate` runs Playwright's own code in the page, which fails once the page replaces `eval`, `Map` or
an array method. Playwright does not expose a frame's CDP id, so a selector engine links the two.
"""

import asyncio
import contextlib
import uuid
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from playwright.async_api import CDPSession, Frame, Page, Playwright
from playwright.async_api import Error as PlaywrightError

RETRY_INTERVAL_SECONDS = 0.05
# Runs in Playwright's isolated world. Sets the global named `key`, and matches the element stored there.
_SELECTOR_ENGINE = """({
    queryAll(root, key) { return [globalThis[key] ??= false].filter(Boolean) },
    query(root, key) { return this.queryAll(root, key)[0] },
})"""


async def register_selector_engine(playwright: Playwright) -> None:
    await playwright.selectors.register("deskhand", _SELECTOR_ENGINE, content_script=True)


class _Target:
    """A main frame or out-of-process frame, with the descendants that share its process."""

    def __init__(self, cdp: CDPSession) -> None:
        self.cdp = cdp
        self._contexts: dict[int, dict[str, Any]] = {}  # auxData by execution context id
        cdp.on("Runtime.executionContextCreated", self._add_context)
        cdp.on("Runtime.executionContextDestroyed", self._remove_context)
        cdp.on("Runtime.executionContextsCleared", lambda _: self._contexts.clear())

    def _add_context(self, event: dict[str, Any]) -> None:
        self._contexts[event["context"]["id"]] = event["context"]["auxData"]

    def _remove_context(self, event: dict[str, Any]) -> None:
        self._contexts.pop(event["executionContextId"], None)

    async def find_isolated_context(self, frame: Frame, key: str) -> tuple[int, str]:
        """Returns the id of Playwright's isolated context in `frame`, and the frame's CDP id."""
        await frame.query_selector(f"deskhand={key}")
        await self.cdp.send("Runtime.enable")
        for context_id, context in reversed(list(self._contexts.items())):
            if not context["isDefault"]:
                request = {"expression": f"'{key}' in globalThis", "contextId": context_id}
                with contextlib.suppress(PlaywrightError):  # the context was destroyed meanwhile
                    if (await self.cdp.send("Runtime.evaluate", request))["result"].get("value"):
                        return context_id, context["frameId"]
        raise PlaywrightError("The frame navigated while its execution context was looked up")

    def has_context(self, context_id: int | None) -> bool:
        return context_id is None or context_id in self._contexts

    def get_main_context(self, frame_id: str) -> int:
        for context_id, context in reversed(self._contexts.items()):
            if context["isDefault"] and context["frameId"] == frame_id:
                return context_id
        raise PlaywrightError(f"Frame {frame_id} has no execution context")


class _Route(NamedTuple):
    target: _Target
    context_id: int | None = None  # None for the target's root frame


class _Router:
    """Caches the route to each frame of one page."""

    def __init__(self, page: Page) -> None:
        self._routes: dict[Frame, _Route] = {}
        self._locks: WeakKeyDictionary[Frame, asyncio.Lock] = WeakKeyDictionary()
        page.on("framedetached", self._remove_route)

    def _remove_route(self, frame: Frame) -> None:
        self._routes.pop(frame, None)

    async def get_route(self, frame: Frame) -> _Route:
        """Waits while `frame` is between two documents or processes."""
        async with self._locks.setdefault(frame, asyncio.Lock()):
            while not (route := self._routes.get(frame)) or not route.target.has_context(route.context_id):
                try:
                    self._routes[frame] = await self._create_route(frame)
                except PlaywrightError:
                    if not frame.parent_frame or frame.is_detached() or frame.page.is_closed():
                        raise
                    await asyncio.sleep(RETRY_INTERVAL_SECONDS)
            return route

    async def _create_route(self, frame: Frame) -> _Route:
        try:
            cdp = await frame.page.context.new_cdp_session(frame if frame.parent_frame else frame.page)
        except PlaywrightError:  # a frame in its parent's process has no session
            if not frame.parent_frame:
                raise
            target = (await self.get_route(frame.parent_frame)).target
            _, frame_id = await target.find_isolated_context(frame, uuid.uuid4().hex)
            return _Route(target, target.get_main_context(frame_id))
        cdp.on("close", lambda _: self._remove_route(frame))
        return _Route(_Target(cdp))


_routers: dict[Page, _Router] = {}


async def _get_route(frame: Frame) -> _Route:
    if (page := frame.page).is_closed() or frame.is_detached():
        raise PlaywrightError("The frame was detached, or its tab was closed")
    if page not in _routers:
        _routers[page] = _Router(page)
        page.once("close", _routers.__delitem__)
    return await _routers[page].get_route(frame)


async def get_session(frame: Frame) -> CDPSession:
    """Returns the long-lived session of the target that contains `frame`."""
    return (await _get_route(frame)).target.cdp


async def _evaluate_on_route(route: _Route, expression: str) -> dict[str, Any]:
    request = {"expression": expression, "awaitPromise": True, "userGesture": True}
    context = {"contextId": route.context_id} if route.context_id else {}
    response = await route.target.cdp.send("Runtime.evaluate", {**request, **context})
    result: dict[str, Any] = response["result"]
    if "exceptionDetails" in response:
        raise PlaywrightError(f"Runtime.evaluate: {result.get('description', result.get('value'))}")
    return result


async def evaluate_expression(frame: Frame, expression: str) -> Any:
    """Returns the awaited value of `expression`, which must be a primitive."""
    return (await _evaluate_on_route(await _get_route(frame), expression)).get("value")


async def create_selector(frame: Frame, expression: str) -> str:
    """Returns a Playwright selector for the element that `expression` evaluates to."""
    route, key = await _get_route(frame), uuid.uuid4().hex
    cdp = route.target.cdp
    reference = {"objectId": (await _evaluate_on_route(route, expression))["objectId"]}
    node_id = (await cdp.send("DOM.describeNode", reference))["node"]["backendNodeId"]
    context_id, _ = await route.target.find_isolated_context(frame, key)
    node = await cdp.send("DOM.resolveNode", {"backendNodeId": node_id, "executionContextId": context_id})
    store_function = f"function () {{ globalThis['{key}'] = this }}"
    await cdp.send(
        "Runtime.callFunctionOn",
        {"objectId": node["object"]["objectId"], "functionDeclaration": store_function},
    )
    return f"deskhand={key}"
