"""One tab of a task, which reports its requests to PendingRequests."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

from playwright.async_api import CDPSession, Frame, Page, Request
from playwright.async_api import Error as PlaywrightError

from app.screens.browser.frames import FrameSnapshotBuilder
from app.screens.browser.pending_requests import PendingRequests
from app.screens.browser.write_report import format_endpoint
from app.screens.browser.write_request import PausedRequest
from app.screens.snapshot import UnfinishedRead
from app.store.secrets import get_url_origin

PAGE_TIMEOUT_SECONDS = 60  # longer than the task session's timeout for a page
SUBRESOURCE_TIMEOUT_SECONDS = 3  # for a frame's document, or a script


class Tab:
    def __init__(
        self, page: Page, cdp: CDPSession, target_id: str, pending_requests: PendingRequests
    ) -> None:
        self.page = page
        self.cdp = cdp
        self.target_id = target_id
        self.frames = FrameSnapshotBuilder()
        self.title = ""
        self.sites: set[str] = set()  # every site that it has loaded, including in frames
        self._pending_requests = pending_requests
        self._document_requests: dict[Frame, Request] = {}
        self._listeners: list[tuple[Any, Callable[..., Any]]] = []

    @classmethod
    async def from_page(cls, page: Page, pending_requests: PendingRequests) -> Self:
        cdp = await page.context.new_cdp_session(page)
        tab = cls(
            page, cdp, (await cdp.send("Target.getTargetInfo"))["targetInfo"]["targetId"], pending_requests
        )
        tab.add_listener("request", tab._on_request)
        tab.add_listener("requestfinished", pending_requests.finish_request)
        tab.add_listener("requestfailed", tab._on_request_failed)
        tab.add_listener("framenavigated", tab._on_frame_navigated)
        tab.add_listener("framedetached", tab.frames.remove_frame)
        cdp.on("Page.frameRequestedNavigation", tab._on_navigation_requested)
        cdp.on("Page.windowOpen", lambda _: pending_requests.expect_request("popup"))
        return tab

    def add_listener(self, event: Any, listener: Callable[..., Any]) -> None:
        self.page.on(event, listener)
        self._listeners.append((event, listener))

    def remove_listener(self, event: Any, listener: Callable[..., Any]) -> None:
        self.page.remove_listener(event, listener)
        self._listeners.remove((event, listener))

    async def release_to_user(self) -> None:
        """Remove the task's listeners, stop pending navigations and detach the CDP session."""
        while self._listeners:
            self.remove_listener(*self._listeners[-1])
        with contextlib.suppress(PlaywrightError):
            if self._document_requests:
                await self.cdp.send("Page.stopLoading")
            await self.cdp.detach()

    async def has_frame(self, frame_ids: Collection[str]) -> bool:
        """Return True if one of `frame_ids` is in this tab. Queries each of the tab's renderer processes."""
        for frame in self.page.frames:
            with contextlib.suppress(PlaywrightError):  # a frame in its parent's process has no session
                cdp = (
                    self.cdp if frame.parent_frame is None else await self.page.context.new_cdp_session(frame)
                )
                tree = (await cdp.send("Page.getFrameTree"))["frameTree"]
                if cdp is not self.cdp:
                    await cdp.detach()
                if any(frame_id in frame_ids for frame_id in _walk_frame_ids(tree)):
                    return True
        return False

    def list_loading_frames(self) -> tuple[UnfinishedRead, ...]:
        """Return the requests for subframes, which show their previous documents until the reply."""
        return tuple(
            UnfinishedRead(
                request,
                "GET",
                request.url,
                format_endpoint(PausedRequest("GET", request.url)),
                is_page_load=not frame.url.startswith("http"),
            )
            for frame, request in self._document_requests.items()
            if frame.parent_frame
            and not frame.is_detached()
            and request.method == "GET"
            and not request.existing_response
        )

    def _on_navigation_requested(self, event: dict[str, Any]) -> None:
        if event["url"].startswith("http"):
            self._pending_requests.expect_request(
                "navigation" if event["disposition"] == "currentTab" else "popup"
            )

    def _on_request(self, request: Request) -> None:
        if request.is_navigation_request():
            self._pending_requests.add_request(
                request, SUBRESOURCE_TIMEOUT_SECONDS if request.frame.parent_frame else PAGE_TIMEOUT_SECONDS
            )
            self._pending_requests.record_arrival("navigation")
            self._document_requests[request.frame] = request
        elif request.resource_type in ("script", "stylesheet"):
            self._pending_requests.add_request(request, SUBRESOURCE_TIMEOUT_SECONDS)

    def _on_frame_navigated(self, frame: Frame) -> None:
        self.sites |= {get_url_origin(frame.url)} - {""}
        self._pending_requests.record_arrival("navigation")
        if (request := self._document_requests.get(frame)) and request.url == frame.url.split("#")[0]:
            self._pending_requests.finish_request(self._document_requests.pop(frame))

    def _on_request_failed(self, request: Request) -> None:
        if request.is_navigation_request() and self._document_requests.get(request.frame) is request:
            del self._document_requests[request.frame]
            # A navigation that is aborted after status 200 has become a download.
            response = request.existing_response
            if response and response.status == 200 and request.failure == "net::ERR_ABORTED":
                self._pending_requests.expect_request("download")
        self._pending_requests.finish_request(request)


def _walk_frame_ids(tree: dict[str, Any]) -> Iterator[str]:
    yield tree["frame"]["id"]
    for child in tree.get("childFrames", ()):
        yield from _walk_frame_ids(child)
