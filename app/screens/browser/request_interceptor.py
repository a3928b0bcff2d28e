"""Pauses the browser's requests until the URL policy and the task's write guard allow them.

It intercepts on the browser's CDP session, not a page's, so that it also receives redirects, frames, workers
and the first request of a pop-up.
"""

import asyncio
import base64
import contextlib
import re
import socket
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Protocol
from urllib.parse import urlsplit

from playwright.async_api import CDPSession, Dialog, Page
from playwright.async_api import Error as PlaywrightError

from app.loop.context import TaskContext
from app.loop.tool import Risk, ToolError
from app.screens.browser import url_policy
from app.screens.browser.write_guard import HeldWrite, WriteGuard
from app.screens.browser.write_report import EXPIRED_SESSION_MESSAGE, is_expired_session, parse_response
from app.screens.browser.write_request import SAFE_METHODS, SOCKET_METHOD, PausedRequest
from app.store.secrets import get_url_origin
from app.system.background_tasks import BackgroundTasks

SOCKET_MESSAGE_PREFIX = "deskhand:socket "  # of the `confirm` in page/write_guard.js
# The types that can have another method than GET. "Ping" includes beacons.
_RESOURCE_TYPES = ("Document", "XHR", "Fetch", "Ping", "Other")
MAX_UNTYPED_BODY_BYTES = 2000
_BODY_TYPES = re.compile(r"application/(?:[\w.-]+\+)?json\b")


class TabOwner(Protocol):
    """A task with tabs."""

    write_guard: WriteGuard

    async def owns_frame(self, frame_ids: Collection[str], *, include_subframes: bool) -> bool:
        """Whether `frame_ids` includes a tab of the task or, with `include_subframes`, any of its frames."""

    async def can_open_url(self, url: str) -> bool: ...

    def block_print(self, pages: Collection[Page | None] | None) -> bool:
        """Whether the task controls one of `pages` (a tab and its opener; None if unknown)."""


async def resolve_host(url: str) -> list[str]:
    host = urlsplit(url).hostname or ""
    if url_policy.is_private(host):
        return []
    try:
        address_infos = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        return []  # the browser fails in the same way, or a proxy resolves it
    return [str(address[4][0]) for address in address_infos]


def is_named_by_user(url: str, context: TaskContext, own_ports: Collection[int]) -> bool:
    """Return True if a task that has read local data could open `url` without approval."""
    user_messages = context.task_input.user_messages
    return url_policy.classify_url(url, (), user_messages, read_local_data=True, own_ports=own_ports) is None


async def authorize_url(url: str, context: TaskContext, own_ports: Collection[int]) -> None:
    """Apply the URL policy to `url`, and request approval if needed. Raise ToolError if it is denied."""
    task_input = context.task_input
    classify = partial(
        url_policy.classify_url,
        url,
        user_messages=task_input.user_messages,
        read_local_data=task_input.read_local_data,
        own_ports=own_ports,
    )

    async def require_approval(risk: Risk | None) -> None:
        if risk and not await context.request_approval(risk):
            raise ToolError(f"The user did not allow opening {get_url_origin(url)}.")

    # A DNS lookup discloses the hostname to the domain's owner, so approval comes first.
    await require_approval(hostname_risk := classify(()))
    if (address_risk := classify(await resolve_host(url))) != hostname_risk:
        await require_approval(address_risk)


class RequestInterceptor:
    def __init__(
        self, cdp: CDPSession, tab_owners: Collection[TabOwner], write_guards: Sequence[WriteGuard]
    ) -> None:
        self._cdp = cdp
        self._tab_owners = tab_owners
        self._write_guards = write_guards
        self._sent_writes: dict[str, tuple[WriteGuard, HeldWrite]] = {}  # by request id
        self._background = BackgroundTasks()

    async def start_intercepting(self) -> None:
        def dispatch_event(event: dict[str, Any]) -> None:
            is_response = "responseStatusCode" in event or "responseErrorReason" in event
            handle = self._handle_paused_response if is_response else self._handle_paused_request
            self._background.start_task(handle(event))

        self._cdp.on("Fetch.requestPaused", dispatch_event)
        patterns = [{"resourceType": name, "urlPattern": "http*"} for name in _RESOURCE_TYPES]
        await self._cdp.send("Fetch.enable", {"patterns": patterns})

    async def answer_socket_message(self, dialog: Dialog) -> None:
        url, _, body = dialog.message.removeprefix(SOCKET_MESSAGE_PREFIX).partition(" ")
        guard = next((guard for guard in reversed(self._write_guards) if guard.has_page(dialog.page)), None)
        is_allowed = False
        try:
            write = await guard.authorize_request(PausedRequest(SOCKET_METHOD, url, body)) if guard else None
            is_allowed = not write or bool(write.is_allowed)
            if guard and write and is_allowed:
                guard.record_outcome(write, "accepted")
        finally:
            with contextlib.suppress(PlaywrightError):  # the tab has closed
                await (dialog.accept() if is_allowed else dialog.dismiss())

    async def _handle_paused_request(self, event: dict[str, Any]) -> None:
        is_allowed, write, guard = False, None, None
        request, request_id = PausedRequest.from_event(event), event["requestId"]
        try:
            # A request that belongs to no task is the user's own browsing.
            owner = await self._find_owner(event["frameId"]) if request.is_document else None
            if owner and not await owner.can_open_url(request.url):
                return
            if request.method not in SAFE_METHODS or any(guard.holds_reads for guard in self._write_guards):
                guard = owner.write_guard if owner else await self._find_guard(event["frameId"])
            write = await guard.authorize_request(request) if guard else None
            is_allowed = not write or bool(write.is_allowed)
        finally:
            if guard and write and is_allowed:
                self._sent_writes[request_id] = guard, write
            method, options = (
                ("Fetch.continueRequest", {"interceptResponse": write is not None})
                if is_allowed
                else ("Fetch.failRequest", {"errorReason": "Aborted"})
            )
            try:
                await self._cdp.send(method, {"requestId": request_id, **options})
            except PlaywrightError:  # the page has cancelled the request, or the tab has closed
                if self._sent_writes.pop(request_id, None) and guard and write:
                    guard.record_outcome(write, "not_sent")

    async def _handle_paused_response(self, event: dict[str, Any]) -> None:
        request = {"requestId": event["requestId"]}
        try:
            if sent_write := self._sent_writes.pop(event["requestId"], None):
                guard, write = sent_write
                if not (status := event.get("responseStatusCode")):
                    guard.record_outcome(write, "unknown")
                else:
                    headers = {
                        item["name"].lower(): item["value"] for item in event.get("responseHeaders", ())
                    }
                    outcome, messages = parse_response(status, await self._read_response_text(event, headers))
                    if 300 <= status < 400 and is_expired_session(write.request, headers.get("location", "")):
                        outcome, messages = "rejected", (EXPIRED_SESSION_MESSAGE,)
                    guard.record_outcome(write, None if status in (307, 308) else outcome, status, messages)
        finally:
            with contextlib.suppress(PlaywrightError):  # the tab has closed
                await self._cdp.send("Fetch.continueRequest", request)

    async def _read_response_text(self, event: dict[str, Any], headers: dict[str, str]) -> str:
        """Return the body if it may report an error. A page, a stream or a download is not read."""
        content_type, status = headers.get("content-type", ""), event["responseStatusCode"]
        length = headers.get("content-length", "")
        # Some servers label JSON as text or HTML.
        is_short_reply = (
            event["resourceType"] != "Document"
            and length.isdecimal()
            and 0 < int(length) < MAX_UNTYPED_BODY_BYTES
        )
        is_readable = _BODY_TYPES.match(content_type) or (
            "text/plain" in content_type if status >= 400 else is_short_reply
        )
        if is_readable and not 300 <= status < 400 and "content-disposition" not in headers:
            with contextlib.suppress(PlaywrightError):
                body = await self._cdp.send("Fetch.getResponseBody", {"requestId": event["requestId"]})
                is_encoded = body["base64Encoded"]
                return base64.b64decode(body["body"]).decode(errors="replace") if is_encoded else body["body"]
        return ""

    async def _find_guard(self, frame_id: str) -> WriteGuard | None:
        guards = self._write_guards[::-1]
        if guard := next((guard for guard in guards if frame_id in guard.frame_ids), None):
            return guard
        if owner := await self._find_owner(frame_id):
            return owner.write_guard
        # A service worker or a shared worker belongs to no tab, so it is attributed by its origin.
        with contextlib.suppress(PlaywrightError):
            target = (await self._cdp.send("Target.getTargetInfo", {"targetId": frame_id}))["targetInfo"]
            if target["type"].endswith("worker"):
                site = get_url_origin(target["url"].removeprefix("blob:"))
                return next((guard for guard in guards if guard.has_site(site)), None)
        return None

    async def _find_owner(self, frame_id: str) -> TabOwner | None:
        ancestor_ids, is_subframe = [frame_id], False
        while self._tab_owners:
            for owner in list(self._tab_owners):
                if await owner.owns_frame(ancestor_ids, include_subframes=is_subframe):
                    return owner
            if is_subframe:
                break
            try:
                target_info = (await self._cdp.send("Target.getTargetInfo", {"targetId": ancestor_ids[-1]}))[
                    "targetInfo"
                ]
            except PlaywrightError:  # a frame in its parent's process is not a CDP target
                target_info = {"type": "iframe"}
            if parent_id := target_info.get("openerId") or target_info.get("parentFrameId"):
                ancestor_ids.append(parent_id)
            elif not (is_subframe := target_info["type"] == "iframe"):
                break
        return None
