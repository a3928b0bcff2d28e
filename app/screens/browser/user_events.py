"""Captures the user's input and navigations in a task's tabs, for recording a routine."""

import asyncio
import contextlib
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from playwright.async_api import Dialog, Frame
from playwright.async_api import Error as PlaywrightError
from pydantic import BaseModel

from app.protocol.limits import truncate_text
from app.screens.browser import script
from app.screens.browser.frames import parse_target
from app.screens.browser.printing import PRINT_REQUEST
from app.screens.browser.tab import Tab
from app.screens.browser.task_session import TaskBrowserSession
from app.screens.screen import Target
from app.screens.snapshot import PageEvent, PageEventKind, quote_text

_MANUAL_TRANSITION_TYPES = (
    "typed",
    "address_bar",
    "auto_bookmark",
    "generated",
    "keyword",
    "keyword_generated",
)


class PageEventPayload(BaseModel):
    """An input event as reported by the page script. Untrusted."""

    kind: Literal["click", "type", "select", "press", "upload", "drag"]
    on: dict[str, Any]
    to: dict[str, Any] | None = None
    text: str = ""
    how: Literal["", "right", "double"] = ""
    state: Literal["checked", "unchecked"] | None = None
    new_line: bool = False  # the text came from Enter
    dx: int = 0
    dy: int = 0


@dataclass(frozen=True)
class UserEvent:
    tab: Tab
    payload: PageEventPayload | None = None  # None for a navigation to `url`
    on: Target | None = None
    to: Target | None = None
    url: str = ""


class UserEventListener(contextlib.AsyncExitStack):
    def __init__(self, session: TaskBrowserSession) -> None:
        super().__init__()
        self.queue = asyncio.Queue[UserEvent]()
        self._session = session
        self._histories: dict[Tab, tuple[set[int], int | None]] = {}  # (known entry ids, current id)

    async def subscribe_to_new_tabs(self) -> None:
        """Add listeners to each tab that has none yet."""
        for tab in [tab for tab in self._session.tabs if tab not in self._histories]:
            self._histories[tab] = set(), None
            with contextlib.suppress(PlaywrightError):  # it has closed
                await self.get_manually_opened_url(UserEvent(tab, url=tab.page.url))
                tab.add_listener("framenavigated", partial(self._on_frame_navigated, tab))
                tab.add_listener("dialog", self._on_dialog)
                binding = await tab.page.expose_binding("__deskhandRecord", partial(self._on_page_event, tab))
                self.push_async_callback(self._remove_binding, binding)

    async def get_manually_opened_url(self, event: UserEvent) -> str | None:
        """Return the URL of `event` if the user typed it or used the history, otherwise None."""
        try:
            history = await event.tab.cdp.send("Page.getNavigationHistory")
        except PlaywrightError:
            return None
        known_ids, current_id = self._histories[event.tab]
        matching_entries = [entry for entry in history["entries"] if entry["url"] == event.url]
        current_entry = history["entries"][history["currentIndex"]]
        if not (
            entry := current_entry
            if current_entry in matching_entries
            else next(reversed(matching_entries), None)
        ):
            return None
        self._histories[event.tab] = known_ids | {entry["id"]}, entry["id"]
        if entry["id"] in known_ids:
            url = event.url if entry["id"] != current_id else ""
        else:
            url = (
                (entry["userTypedURL"] or event.url)
                if entry["transitionType"] in _MANUAL_TRANSITION_TYPES
                else ""
            )
        return url if url.startswith("http") else None

    def _on_page_event(self, tab: Tab, source: dict[str, Any], text: object = None) -> None:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            payload = PageEventPayload.model_validate_json(script.strip_lone_surrogates(str(text)))
            on, to = (
                target_data and parse_target(dict(target_data), source["frame"])
                for target_data in (payload.on, payload.to)
            )
            if on:
                self.queue.put_nowait(UserEvent(tab, payload, on, to or None))

    def _on_frame_navigated(self, tab: Tab, frame: Frame) -> None:
        if not frame.parent_frame:
            self.queue.put_nowait(UserEvent(tab, url=frame.url))

    def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.message == PRINT_REQUEST:
            return
        message = quote_text(truncate_text(dialog.message, 500))
        if dialog.type == "alert":
            self._session.events.append(PageEvent(f"The page said {message}.", PageEventKind.ALERT))
        else:
            self._session.events.append(PageEvent(f"The page asked {message}.", PageEventKind.CONFIRMATION))

    async def _remove_binding(self, binding: contextlib.AbstractAsyncContextManager[Any]) -> None:
        with contextlib.suppress(PlaywrightError, TimeoutError):  # the tab has closed, or shows a dialog
            await asyncio.wait_for(binding.__aexit__(None, None, None), 2)
