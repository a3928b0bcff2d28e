"""The read-only screen tools, and the state of what one task has observed."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from app.loop.tool import (
    INTEGER,
    STRING,
    Action,
    ElementNotReadyError,
    Planner,
    ToolError,
    ToolResult,
    build_object_schema,
)
from app.models.model import ToolSpec
from app.protocol.task import CallStatus
from app.screens.call_expansion import expand_call
from app.screens.page_text import PageText
from app.screens.screen import Screen, Screenshot, Target
from app.screens.snapshot import PageEventKind, Point, Snapshot, quote_text
from app.screens.snapshot_renderer import SnapshotRenderer
from app.screens.tracing.recorder import TraceRecorder
lazy from app.screens import screenshots

MAX_WAIT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.1
UNCHANGED_MESSAGE = "Nothing changed."
_FAILURE_STATUSES = {
    PageEventKind.MISSED_CLICK: CallStatus.NOT_READY,
    PageEventKind.DENIED: CallStatus.DENIED,
}
_DIGITS = re.compile(r"\d+")


def build_observation_specs(subject: str, *, vision: bool) -> list[ToolSpec]:
    specs = [
        ToolSpec("find", f"Search the whole {subject}.", build_object_schema({"text": STRING})),
        ToolSpec("read", f"Read the whole {subject}, in parts from 1.", build_object_schema(part=INTEGER)),
        ToolSpec("wait", "Wait for a change.", build_object_schema(seconds=INTEGER)),
    ]
    if vision:
        specs.append(
            ToolSpec("screenshot", "See the screen, when text is not enough.", build_object_schema())
        )
    return specs


class ObservationTools:
    subject = "page"
    cached_screen_count = 1

    def __init__(self, screen: Screen, *, vision: bool) -> None:
        self.screen = screen
        self.vision = vision
        self.renderer = SnapshotRenderer(self.cached_screen_count)
        self.trace_recorder = TraceRecorder(screen)
        self.last_target: Target | None = None
        self.expand_call = partial(expand_call, self.renderer)
        self._scale: float | None = None
        self._changed_refs: set[int] = set()
        self._last_image_hash: int | None = None

    @property
    def planners(self) -> dict[str, Planner]:
        return {
            "find": self._plan_find,
            "read": self._plan_read,
            "wait": self._plan_wait,
            "screenshot": self._plan_screenshot,
        }

    async def render_view(self) -> str:
        await self.trace_recorder.record_snapshot(snapshot := await self.screen.take_snapshot())
        return self.renderer.render_initial(snapshot)

    def wrap_action(
        self, operation: Callable[[], Awaitable[object]], *, is_drawn: bool = False
    ) -> Callable[[], Awaitable[ToolResult]]:
        """Return a callable that runs `operation` and reports the changes to the screen.

        `is_drawn` adds a screenshot, because the snapshot's text may not show a change to a canvas.
        """

        async def perform_action() -> ToolResult:
            try:
                await operation()
            except ToolError as error:
                raise await self.append_changes(error) from error
            return await self._build_result(
                await self.screen.take_snapshot(), include_screenshot=is_drawn and self.vision
            )

        return perform_action

    async def resolve_target(self, ref: int) -> Target:
        """Return the current target for `ref`.

        Raise ElementNotReadyError if it changed since it was shown.
        """
        known_element = self.renderer.get_element(ref)
        try:
            target = await self.screen.inspect_element(known_element.key)
        except ToolError as error:
            raise await self.append_changes(ElementNotReadyError(f"[{ref}]: {error}")) from error
        old_identity, new_identity = (
            f"{element.name}\n{element.row}" for element in (known_element, target.element)
        )
        # A name with a live counter would never match, so after one error its digits may differ.
        is_counter = ref in self._changed_refs and _DIGITS.sub("", new_identity) == _DIGITS.sub(
            "", old_identity
        )
        if new_identity != old_identity and not is_counter:
            self._changed_refs.add(ref)
            row = f", in the row {quote_text(target.element.row)}" if target.element.row else ""
            line = self.renderer.emit_line(target.element) + row
            raise await self.append_changes(
                ElementNotReadyError(f"Not done: [{ref}] has changed. It is now {line}")
            )
        self._changed_refs.discard(ref)
        self.trace_recorder.record_target(target)
        self.last_target = target
        return target

    def to_screen_point(self, x: int, y: int) -> Point:
        """Convert the pixel (`x`, `y`) of the last screenshot to screen coordinates."""
        if self._scale is None:
            raise ToolError("Take a screenshot first: positions are pixels of it.")
        return x / self._scale, y / self._scale

    async def append_changes(self, error: ToolError) -> ToolError:
        await self.trace_recorder.record_snapshot(snapshot := await self.screen.take_snapshot())
        changes = self.renderer.render_changes(snapshot)
        return type(error)(f"{error}\n{changes}") if changes else error

    async def _build_result(self, snapshot: Snapshot, *, include_screenshot: bool = False) -> ToolResult:
        await self.trace_recorder.record_snapshot(snapshot)
        before = self.renderer.last_snapshot
        changes = self.renderer.render_changes(snapshot)
        needs_screenshot = self.vision and snapshot.needs_screenshot
        is_unchanged, changes = not changes, changes or UNCHANGED_MESSAGE
        image = None
        try:
            image = (
                await self._take_labelled_screenshot(snapshot)
                if include_screenshot or needs_screenshot
                else None
            )
        except ToolError as error:  # the action succeeded regardless
            changes += f"\n(no screenshot: {error})"
        if is_unchanged and image:
            changes = "The text is the same; see the screenshot."
        status = CallStatus.OK
        if failure := snapshot.failure:
            changes = f"{failure.text}\n{changes}"
            status = _FAILURE_STATUSES.get(failure.kind, CallStatus.FAILED)
        return ToolResult(
            changes,
            status,
            images=(image,) if image else (),
            changed=not (is_unchanged or needs_screenshot) or self._update_image_hash(image),
            interrupts=before is None or self._is_interruption(before, snapshot),
            remark=" ".join(snapshot.event_texts),
            writes=snapshot.writes,
        )

    def _is_interruption(self, before: Snapshot, after: Snapshot) -> bool:
        return before.identity != after.identity or _is_newly_covered(before, after)

    def _update_image_hash(self, image: bytes | None) -> bool:
        previous_hash, self._last_image_hash = (
            self._last_image_hash,
            hash(image) if image else self._last_image_hash,
        )
        return bool(image) and previous_hash != self._last_image_hash

    async def _take_labelled_screenshot(self, snapshot: Snapshot) -> bytes:
        screenshot = await self.screen.take_screenshot()
        self._scale = screenshots.get_scale(screenshot)
        return await self._draw_labels(screenshot, snapshot, self._scale)

    async def _draw_labels(self, screenshot: Screenshot, snapshot: Snapshot, scale: float) -> bytes:
        elements_by_ref = {
            self.renderer.get_ref(candidate): candidate
            for candidate in snapshot.elements
            if not candidate.covered
        }
        boxes = {ref: element.box for ref, element in elements_by_ref.items() if element.box}
        label_counts = Counter(element.label for element in elements_by_ref.values())
        named_refs = {
            ref
            for ref, element in elements_by_ref.items()
            if element.name and label_counts[element.label] == 1
        }
        return await asyncio.to_thread(screenshots.draw_element_labels, screenshot, boxes, scale, named_refs)

    async def _load_page_text(self) -> PageText:
        self.trace_recorder.record_lines(snapshot := await self.screen.take_snapshot(full_page=True))
        return PageText(snapshot.lines, self.renderer)

    async def _plan_find(self, text: str) -> Action:
        async def find_text() -> ToolResult:
            return ToolResult((await self._load_page_text()).find_text(text))

        return Action(f"Look for {quote_text(text)}", find_text)

    async def _plan_read(self, part: int = 1) -> Action:
        async def read_part() -> ToolResult:
            return ToolResult((await self._load_page_text()).read_part(part))

        return Action(f"Read part {part} of the {self.subject}", read_part)

    async def _plan_wait(self, seconds: int = 10) -> Action:
        async def wait_for_change() -> ToolResult:
            deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
            while (
                snapshot := await self.screen.take_snapshot()
            ) == self.renderer.last_snapshot and time.monotonic() < deadline:
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
            return await self._build_result(snapshot)

        return Action(f"Wait for the {self.subject}", wait_for_change)

    async def _plan_screenshot(self) -> Action:
        async def take_screenshot() -> ToolResult:
            return await self._build_result(await self.screen.take_snapshot(), include_screenshot=True)

        return Action("Take a screenshot", take_screenshot)


def _is_newly_covered(before: Snapshot, after: Snapshot) -> bool:
    """Return True if every usable element of `before` is covered in `after`, for example by a dialog."""
    usable_keys = {element.key for element in before.elements if not element.covered}
    return bool(usable_keys) and usable_keys <= {element.key for element in after.elements if element.covered}
