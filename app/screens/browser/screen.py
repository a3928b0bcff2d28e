"""Implements the Screen protocol for a task's browser tabs."""

import asyncio
import base64
import contextlib
import itertools
import sys
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Frame

from app.loop.tool import ElementNotReadyError, ToolError
from app.protocol.limits import truncate_text
from app.protocol.task import WriteRecord
from app.screens.browser import script
from app.screens.browser.frames import DomNode, Json, get_frame_site, parse_element_context, parse_target
from app.screens.browser.keyboard import split_keyed_suffix, type_character
from app.screens.browser.prompt import PromptScreen
from app.screens.browser.task_session import PromptOpenError, TaskBrowserSession
from app.screens.browser.write_policy import is_sign_in_url
from app.screens.browser.write_report import format_endpoint, summarize_records
from app.screens.browser.write_request import PausedRequest
from app.screens.element_context import ElementContext
from app.screens.keys import Chord
from app.screens.screen import ClickType, Screenshot, Target
from app.screens.snapshot import (
    Element,
    Line,
    PageEvent,
    PageEventKind,
    Point,
    ScrollExtent,
    Snapshot,
    UnfinishedRead,
    quote_text,
)

MAX_SLIDER_STEPS = 1000
MAX_SNAPSHOT_ATTEMPTS = 8  # for a page that keeps loading
DRAG_STEPS = 8
CANVAS_AREA_THRESHOLD = 0.25
_WHEEL_DIRECTIONS = {
    "left": (-1, 0),
    "right": (1, 0),
    "up": (0, -1),
    "down": (0, 1),
    "top": (0, -99),
    "bottom": (0, 99),
}
_READABLE_URL_PREFIXES = ("http:", "https:", "about:blank", "blob:http", "chrome-error:")


class BrowserScreen:
    def __init__(self, session: TaskBrowserSession) -> None:
        self.ignored_url_pattern = ""  # a regular expression: a snapshot does not wait for these reads
        self._session = session
        self._prompt = PromptScreen(session)
        self._last_action_frame: Frame | None = None
        self._frame_reads: dict[Frame, list[Json]] = {}  # of the subframes in which an action caused some
        self._option_values: list[str] = []  # of the last drop-down whose options were listed
        self._viewport_size: Point = (0, 0)
        self._visible_lines: Sequence[Line] = ()

    # Observation

    async def take_snapshot(self, *, full_page: bool = False) -> Snapshot:
        session = self._session
        try:
            snapshot = await session.run_with_timeout(self._take_settled_snapshot(full_page))
        except PromptOpenError:
            snapshot = self._prompt.take_snapshot()
        except ToolError as error:
            snapshot = Snapshot(
                object(), self._format_heading(), failure=PageEvent(str(error), PageEventKind.ERROR)
            )
        if full_page:
            return snapshot
        self._visible_lines = snapshot.lines
        writes = await session.write_guard.take_records(session.tab.page.main_frame)
        if write_event := summarize_records(writes):
            if write_event.kind is PageEventKind.NOTICE:
                session.events.append(write_event)
            else:
                session.failure = write_event
        events, failure = tuple(session.events), session.failure or snapshot.failure
        session.events, session.failure = [], None
        return replace(snapshot, events=events, failure=failure, writes=writes)

    async def _take_settled_snapshot(self, full_page: bool) -> Snapshot:
        session, pending_requests = self._session, self._session.pending_requests
        action_frame, self._last_action_frame = self._last_action_frame, None
        subframes, self._frame_reads = {*self._frame_reads, action_frame}, {}
        for frame in subframes:
            if frame and frame.parent_frame:
                with contextlib.suppress(PlaywrightError):  # the frame has navigated
                    state = await script.run_command(frame, "takeSnapshot", waitOnly=True)
                    self._apply_page_state(state)
                    self._frame_reads |= {frame: state["reads"]} if state["reads"] else {}
        for attempt in range(1, MAX_SNAPSHOT_ATTEMPTS + 1):
            await pending_requests.wait_until_idle()
            tab, finished_count = session.tab, pending_requests.finished_count
            if not tab.page.url.startswith(_READABLE_URL_PREFIXES):
                return Snapshot(tab.page.url, "This tab is not on a web page, so you cannot see it.")
            try:
                view = await script.run_command(
                    tab.page.main_frame, "takeSnapshot", whole=full_page, ignoredUrl=self.ignored_url_pattern
                )
                lines = await tab.frames.build_lines(tab.page.main_frame, view, full_page)
                await session.login_guard.inspect_frames(tab.frames.list_read_frames(tab.page.main_frame))
            except PlaywrightError:  # the document was replaced during the snapshot
                if attempt == MAX_SNAPSHOT_ATTEMPTS:
                    raise
                continue
            self._apply_page_state(view)
            if (
                tab is session.tab
                and not pending_requests.is_busy
                and (pending_requests.finished_count == finished_count or attempt > 1)
            ):
                break
            if attempt < MAX_SNAPSHOT_ATTEMPTS:
                with contextlib.suppress(PlaywrightError):  # pending responses may trigger more activity
                    await script.run_command(tab.page.main_frame, "startTracking")
        session.release_highlights({action_frame or tab.page.main_frame, tab.page.main_frame})
        tab.title, self._viewport_size = view["title"], tuple(view["size"])
        notes = ["the page is still loading"] * view["loading"] + [
            "a download is under way"
        ] * session.is_downloading
        if view["selected"]:
            notes.append(f"selected text: {quote_text(truncate_text(view['selected'], 200))}")
        if len(session.tabs) > 1:
            names = [
                "(this one)"
                if other_tab is tab
                else quote_text(truncate_text(other_tab.title or other_tab.page.url, 40))
                for other_tab in session.tabs
            ]
            notes.append("tabs: " + ", ".join(f"{number} {name}" for number, name in enumerate(names, 1)))
        return Snapshot(
            (view["document"], tab.page.url.split("?")[0].split("#")[0]),
            self._format_heading(),
            tuple(lines),
            ScrollExtent(**view["extent"]),
            tuple(notes),
            needs_screenshot=view["canvasRatio"] > CANVAS_AREA_THRESHOLD,
            url=tab.page.url,
            seconds_until_update=view["due"],
            download_pending=session.is_downloading,
            unfinished_reads=self._parse_reads(itertools.chain(view["reads"], *self._frame_reads.values()))
            + tab.list_loading_frames(),
        )

    def _parse_reads(self, payloads: Iterable[Json]) -> tuple[UnfinishedRead, ...]:
        """The page's script cannot tell a write from a read, so it reports both."""
        write_endpoints = self._session.write_guard.write_endpoints
        return tuple(
            UnfinishedRead(
                payload["id"],
                payload["method"],
                payload["url"],
                format_endpoint(PausedRequest(payload["method"], payload["url"])),
                payload["isPageLoad"],
                payload["status"],
                payload["message"],
                payload["redirectUrl"],
            )
            for payload in payloads
            if (payload["method"], payload["url"].partition("#")[0]) not in write_endpoints
            and not _is_plain_redirect(payload)
        )

    def _apply_page_state(self, state: Json) -> None:
        if (text := state["problem"]) and not self._session.failure:
            event_kind = PageEventKind.MISSED_CLICK if state["missed"] else PageEventKind.ERROR
            self._session.failure = PageEvent(text, event_kind)
        for kind in state["expected"]:
            self._session.pending_requests.expect_request(kind)

    def _format_heading(self) -> str:
        tab, redact = self._session.tab, self._session.context.redact_secrets
        return (
            f"Page {quote_text(truncate_text(tab.title, 120))} at {truncate_text(redact(tab.page.url), 300)}"
        )

    async def take_screenshot(self) -> Screenshot:
        text = "\n".join(
            line if isinstance(line, str) else f"{line.name} {line.value}" for line in self._visible_lines
        )
        if self._session.context.redact_secrets(text) != text:
            raise ToolError("A saved secret is in sight, and a picture cannot hide it.")
        return Screenshot(await self._run_query(self.capture_viewport()), self._viewport_size)

    async def capture_viewport(self) -> bytes:
        request = {"format": "jpeg", "quality": 85, "optimizeForSpeed": True}
        return base64.b64decode((await self._session.tab.cdp.send("Page.captureScreenshot", request))["data"])

    async def inspect_element(self, key: Hashable) -> Target:
        if self._session.prompt or not isinstance(key, DomNode):
            return self._prompt.inspect_element(key)
        if key.frame.page is not self._session.tab.page and not key.frame.page.is_closed():
            raise ToolError("The element is in another tab. Switch to that tab first.")
        return parse_target(await self._run_query(key.run_command("inspectTarget")), key.frame)

    async def get_element_contexts(
        self, elements: Sequence[Element]
    ) -> list[tuple[str, ElementContext] | None]:
        contexts: list[tuple[str, ElementContext] | None] = []
        for document_key, document_elements in itertools.groupby(
            elements, lambda candidate: candidate.key[:2] if isinstance(candidate.key, DomNode) else None
        ):
            if document_key is None:  # elements of a prompt dialog
                contexts += [
                    (
                        self._prompt.inspect_element(candidate.key).place,
                        ElementContext(candidate.role, candidate.name),
                    )
                    for candidate in document_elements
                ]
                continue
            (frame, document), group = document_key, list(document_elements)
            ids = [element.key.id for element in group if isinstance(element.key, DomNode)]
            payloads = await self._run_query(
                script.run_command(frame, "getElementContexts", ids=ids, document=document)
            )
            contexts += [
                payload and (get_frame_site(frame), parse_element_context(payload, element.role))
                for element, payload in zip(group, payloads, strict=True)
            ]
        return contexts

    async def inspect_at(self, point: Point) -> Target:
        return replace(await self._inspect_within(point), point=point)

    async def inspect_focus(self) -> Target:
        return self._prompt.inspect_focus() if self._session.prompt else await self._inspect_within(None)

    async def _inspect_within(self, point: Point | None) -> Target:
        frame = self._session.tab.page.main_frame
        while "frame" in (
            payload := await self._run_query(script.run_command(frame, "inspectTarget", point=point))
        ):
            frame = await self._run_query(
                self._session.tab.frames.resolve_content_frame(
                    DomNode(frame, payload["document"], payload["frame"])
                )
            )
            point = payload["point"]
        return parse_target(payload, frame)

    async def _run_query(self, query: Coroutine[Any, Any, Any]) -> Any:
        try:
            return await self._session.run_with_timeout(query)
        except PromptOpenError as error:
            raise ToolError("Answer the page's prompt first.") from error

    # Actions

    async def run_action(self, operation: Coroutine[Any, Any, object], frame: Frame | None = None) -> None:
        await self._session.write_guard.begin_operation()
        self._session.pending_requests.clear_requests()
        self._last_action_frame = frame
        tab = self._session.tab
        try:
            with contextlib.suppress(PromptOpenError):  # the next snapshot shows the prompt
                await self._session.run_with_timeout(operation)
        except ToolError:
            if not tab.page.is_closed():  # a pop-up may close itself in the middle of the click
                raise

    async def finish_writes(self) -> tuple[WriteRecord, ...]:
        """Wait for an autosave before the task ends. Raise ToolError if that write fails."""
        session, guard = self._session, self._session.write_guard
        if guard.has_unsaved_input and (frame := guard.action_frame) and not session.prompt:
            with contextlib.suppress(ToolError):
                await self.run_action(script.run_command(frame, "waitForAutosave"))
        await guard.wait_for_decision()
        await session.pending_requests.wait_until_idle()
        writes = await guard.take_records(session.tab.page.main_frame)
        if (failure := summarize_records(writes)) and failure.kind is not PageEventKind.NOTICE:
            raise ToolError(f"Not finished. {failure.text}")
        return writes

    async def click_element(self, target: Target, press: ClickType) -> None:
        if not isinstance(target.element.key, DomNode):
            return await self._prompt.click_element(target)
        return await self.run_action(self._send_click(target, press), _get_node(target).frame)

    async def _send_click(self, target: Target, press: ClickType) -> None:
        mouse = self._session.tab.page.mouse
        x, y = await self._get_click_point(target, will_press=press != "hover")
        if press == "hover":
            await self._send_input(mouse.move, x, y)
        else:
            button = "right" if press == "right" else "left"
            await self._send_input(
                mouse.click, x, y, button=button, click_count=2 if press == "double" else 1
            )

    async def drag_element(self, source: Target, destination: Target | None, offset: Point) -> None:
        async def send_drag() -> None:
            mouse = self._session.tab.page.mouse
            end = destination and await self._get_click_point(destination, will_press=False)
            start = await self._get_click_point(source, will_press=True)
            await self._send_input(mouse.move, *start)
            await self._send_input(mouse.down)
            try:
                if destination:  # scrolling to `source` may have moved it
                    with contextlib.suppress(ToolError):
                        end = await self._get_click_point(destination, will_press=False)
                x, y = end or start
                await self._send_input(mouse.move, x + offset[0], y + offset[1], steps=DRAG_STEPS)
                await self._send_input(
                    mouse.move, x + offset[0], y + offset[1]
                )  # a drop needs a second move over its target
            finally:
                await mouse.up()

        await self.run_action(send_drag(), _get_node(source).frame)

    async def type_text(self, target: Target, text: str, *, secret: bool) -> None:
        await self._session.login_guard.authorize_typing(target, "" if secret else text)
        if not isinstance(target.element.key, DomNode):
            return self._prompt.type_text(target, text, secret)
        return await self.run_action(self._send_text(target, text, secret), _get_node(target).frame)

    async def _send_text(self, target: Target, text: str, secret: bool) -> None:
        node, keyboard = _get_node(target), self._session.tab.page.keyboard
        input_mode = await node.run_command("prepareTyping", text=text, secret=secret)
        if input_mode == "arrows":
            await self._move_slider(node, text)
        if input_mode in ("done", "arrows"):
            return
        if input_mode == "click":
            await self._send_click(target, "left")
            input_mode = await node.run_command("selectContent", text=text)
        if input_mode == "editor" and not target.terminal:
            await self._send_input(keyboard.press, _format_platform_chord(Chord(("Control",), "a")))
        if not text:
            await self._send_input(keyboard.press, "Delete")
        elif input_mode == "text" or secret:
            await self._send_input(keyboard.insert_text, text)
        else:
            inserted, keyed = split_keyed_suffix(text)
            if inserted:
                await self._send_input(keyboard.insert_text, inserted)
            for character in keyed:
                await self._send_input(type_character, self._session.tab, character)
            if input_mode == "keys" and not inserted:
                await self._retype_if_scrambled(node, text)

    async def _retype_if_scrambled(self, node: DomNode, text: str) -> None:
        """If the field holds other text, types `text` again and waits for short timers after each key."""
        try:
            is_scrambled = await script.run_command(node.frame, "needsRetyping")
        except PlaywrightError:  # the last key started a navigation
            return
        if is_scrambled:
            await node.run_command("selectContent", text=text, retry=True)
            for character in text:
                await self._send_input(type_character, self._session.tab, character)
                await node.run_command("waitForShortTimers")

    async def _move_slider(self, node: DomNode, text: str) -> None:
        try:
            target_value = float(text)
        except ValueError as error:
            raise ToolError("A slider takes a number.") from error
        value = await node.run_command("getSliderValue")
        sign = 1 if target_value > value else -1
        for _ in range(MAX_SLIDER_STEPS):
            if (target_value - value) * sign <= 0:
                break
            await self._send_input(
                self._session.tab.page.keyboard.press, "ArrowRight" if sign > 0 else "ArrowLeft"
            )
            if value == (value := await node.run_command("getSliderValue", before=value)):
                break
        if value != target_value:
            raise ToolError(f"The slider stopped at {value:g}.")

    async def list_options(self, target: Target) -> list[str] | None:
        options = await self._run_query(_get_node(target).run_command("selectOption"))
        self._option_values = [value for _, value in options or ()]
        return None if options is None else [label for label, _ in options]

    async def select_option(self, target: Target, index: int) -> None:
        self._session.write_guard.input_log.set_option_value(self._option_values[index])
        await self.run_action(
            _get_node(target).run_command("selectOption", index=index), _get_node(target).frame
        )

    async def get_popup_keys(self, combobox: Target) -> set[Hashable]:
        node = _get_node(combobox)
        try:
            return {
                node._replace(id=element_id)
                for element_id in await self._run_query(node.run_command("getPopupIds"))
            }
        except ElementNotReadyError:  # the page replaced the combobox when it opened
            return set()

    async def scroll_list(self, combobox: Target, option: Element, *, to_start: bool) -> bool:
        if not isinstance(node := option.key, DomNode):
            return False
        self._raise_if_stopped()
        combobox_id = _get_node(combobox).id if _get_node(combobox).frame is node.frame else None
        return bool(
            await self._run_query(node.run_command("scrollList", comboboxId=combobox_id, toStart=to_start))
        )

    async def close_list(self, combobox: Target) -> None:
        if combobox.editable:  # Escape could also close a dialog around the combobox
            await self.run_action(_get_node(combobox).run_command("blurElement"), _get_node(combobox).frame)
        else:
            await self.click_element(combobox, "left")

    async def press_keys(self, target: Target, chord: Chord) -> None:
        await self._session.login_guard.authorize_keys(target, chord)
        if self._session.prompt:
            return await self._prompt.press_keys(chord)

        async def send_keys() -> None:
            await _get_node(target).run_command(
                "prepareKeys", strict=chord.key in ("Enter", "Space", "Delete")
            )
            await self._send_input(self._session.tab.page.keyboard.press, _format_platform_chord(chord))

        return await self.run_action(send_keys(), _get_node(target).frame)

    async def scroll_view(self, direction: str, key: Hashable | None) -> None:
        async def send_scroll() -> None:
            tab = self._session.tab
            frame = tab.frames.get_cached_frame(key) if isinstance(key, DomNode) else tab.page.main_frame
            if frame:
                wheel = await script.run_command(frame, "scrollView", direction=direction)
            elif isinstance(key, DomNode):
                frame, wheel = key.frame, await key.run_command("scrollView", direction=direction)
            if wheel and frame:
                *point, distance = wheel
                x_factor, y_factor = _WHEEL_DIRECTIONS[direction]
                await self._send_input(
                    tab.page.mouse.move, *await self._to_window_point(point, frame, will_press=False)
                )
                await self._send_input(tab.page.mouse.wheel, x_factor * distance, y_factor * distance)

        await self.run_action(send_scroll())

    async def _get_click_point(self, target: Target, *, will_press: bool) -> Point:
        """Scroll `target` into view, and return the window coordinates at which a click reaches it."""
        node = _get_node(target)
        point = await node.run_command("getClickPoint", press=will_press, exact=target.point is not None)
        return target.point or await self._to_window_point(point, node.frame, will_press=will_press)

    async def _to_window_point(self, point: list[float], frame: Frame, *, will_press: bool) -> Point:
        while iframe_node := self._session.tab.frames.get_iframe_node(frame):
            point, frame = (
                await iframe_node.run_command("mapPointFromFrame", point=point, press=will_press),
                iframe_node.frame,
            )
        return point[0], point[1]

    async def _send_input(
        self, send: Callable[..., Awaitable[None]], *values: object, **options: object
    ) -> None:
        self._raise_if_stopped()
        await send(*values, **options)

    def _raise_if_stopped(self) -> None:
        if self._session.context.stop_event.is_set():
            raise asyncio.CancelledError


def _is_plain_redirect(read: Json) -> bool:
    has_succeeded = 0 < (read["status"] or 0) < 400 and not read["message"]
    return has_succeeded and not is_sign_in_url(read["redirectUrl"])


def _get_node(target: Target) -> DomNode:
    if not isinstance(target.element.key, DomNode):
        raise ToolError("Answer the page's prompt first.")
    return target.element.key


def _format_platform_chord(chord: Chord) -> str:
    """Format `chord` for Playwright. Models write ctrl on every platform, so macOS maps it to Meta."""
    return str(chord).replace("Control", "Meta") if sys.platform == "darwin" else str(chord)
