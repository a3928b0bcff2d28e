"""Records the trace of each step: its target, its effect and the sources of its text."""

import itertools
import re
from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

from app.loop.redaction import TaskRedactor
from app.protocol.actions import get_action
from app.protocol.trace import ActionEffect, ElementFingerprint, ListTrace, Trace, ValueSource
from app.screens.matching import resolver
from app.screens.matching.resolver import TRACKED_STATES, format_line, get_location, list_added_lines
from app.screens.screen import Screen, Target
from app.screens.sensitive_fields import is_card_entry
from app.screens.snapshot import Element, Line, PageEvent, PageEventKind, ScrollExtent, Snapshot
from app.screens.tracing.provenance import find_numbers, find_value_sources, is_computed_number
from app.screens.tracing.snapshot_recorder import SnapshotRecorder
from app.store.redaction import SECRET_PLACEHOLDER, get_url_origin

MAX_OFFSCREEN_PAGES = 8  # viewports; a longer page gets no full snapshot after each action
MAX_CACHED_SCREENS = 40
MAX_EFFECT_LINES = 12
MAX_EFFECT_LINE_LENGTH = 300
_DIALOG_KINDS = (PageEventKind.ALERT, PageEventKind.CONFIRMATION)


class TraceRecorder:
    def __init__(self, screen: Screen | None = None) -> None:
        self.full_snapshot: Snapshot | None = None  # the last snapshot, if it was complete
        self.targets: list[Target] = []  # of the current call
        self.dialogs: list[PageEvent] = []  # shown since the last action began
        self._screen = screen
        self._current_snapshot = self._previous_snapshot = Snapshot(None, "")
        self._latest_snapshot = self._current_snapshot  # also set by a tool that only reads the screen
        self._screens: deque[tuple[int, Sequence[Line]]] = deque(maxlen=MAX_CACHED_SCREENS)
        self._moment = 0
        self._last_element: Element | None = None
        self._typed_keys: set[Hashable] = set()
        self._pending_trace = Trace(moment=0)
        self._has_downloaded = False
        self._write_kinds: list[str] = []  # of the current call
        self._redactor: TaskRedactor | None = None
        self._site = ""
        self._frame_sites: dict[str, set[str]] = {}  # by the page's site: the frames that were acted on
        self._is_card_entry = False
        self._snapshot_recorder = SnapshotRecorder(screen, self._typed_keys)
        self._records_snapshots = True  # for the current call

    # Called by the screen's tools.

    async def record_snapshot(self, snapshot: Snapshot) -> None:
        self.dialogs += (event for event in snapshot.events if event.kind in _DIALOG_KINDS)
        self._write_kinds += (write.kind for write in snapshot.writes if write.kind != "change")
        self._has_downloaded |= any(event.kind is PageEventKind.DOWNLOAD for event in snapshot.events)
        if self._screen and 0 < _count_offscreen_pages(snapshot) <= MAX_OFFSCREEN_PAGES:
            snapshot = await self._screen.take_snapshot(full_page=True)
            self.full_snapshot = snapshot
        else:
            self.full_snapshot = snapshot if _is_complete(snapshot) else None
        self._current_snapshot = self._latest_snapshot = snapshot
        location = get_location(snapshot)
        self._site = get_url_origin(location) or location
        self._report_sites()
        if not self._screens or self._screens[0] != (self._moment, snapshot.lines):
            self.record_lines(snapshot)

    def record_lines(self, snapshot: Snapshot) -> None:
        self._latest_snapshot = snapshot
        self._screens.appendleft((self._moment, snapshot.lines))

    def record_list(self, table: ListTrace) -> None:
        self._pending_trace = self._pending_trace.model_copy(update={"table": table})

    def record_target(self, target: Target) -> None:
        self.targets.append(target)
        self._frame_sites.setdefault(self._site, set()).add(target.place)
        self._report_sites()

    # ToolCallObserver, called by ToolExecutor.

    def attach_redactor(self, redactor: TaskRedactor) -> None:
        self._redactor = redactor
        self._report_sites()

    def begin_call(self, *, is_replayed: bool = False) -> None:
        self._records_snapshots = not is_replayed
        self._write_kinds = []
        self.targets, self._is_card_entry = [], False

    async def register_input(self, tool: str, arguments: dict[str, Any]) -> bool:
        action = get_action(tool)
        if action.types_text and action.targets_focus and self._screen:
            self.record_target(await self._screen.inspect_focus())
        if not action.types_text or not self.targets or SECRET_PLACEHOLDER.search(arguments["text"]):
            return False
        # After a tab or a line break, the rest of the text goes to another field.
        target, value = self.targets[-1], re.split(r"[\t\r\n]", arguments["text"])[0].strip()
        self._is_card_entry = is_card_entry(target, value)
        if not value or not (target.password or self._is_card_entry):
            return False
        if self._redactor:
            await self._redactor.add_typed_value(value, frozenset({self._site, target.place}))
        return True

    async def prepare_trace(self, tool: str, arguments: dict[str, Any]) -> None:
        self.full_snapshot = None
        fingerprints = [self._build_fingerprint(target) for target in self.targets]
        # A drag's destination is resolved before its source.
        on, to = (
            (fingerprints[-1], fingerprints[0])
            if len(fingerprints) > 1 and tool == "drag"
            else (next(iter(fingerprints), None), None)
        )
        action = get_action(tool)
        text = arguments.get(action.traced_argument, "")
        has_cells = isinstance(text, dict)
        texts = list(map(str, text.values())) if has_cells else [text] * bool(action.traced_argument)
        sources_by_text = {text: self.find_sources(text, before_moment=self._moment + 1) for text in texts}
        sources = tuple(dict.fromkeys(itertools.chain(*sources_by_text.values())))
        row_numbers = " ".join(find_numbers(" ".join([on.name, *on.row]))) if on else ""
        naming_sources = self.find_sources(row_numbers, before_moment=self._moment)
        visible_lines = set(map(format_line, self._current_snapshot.lines)) if naming_sources else ()
        snapshots = None
        if self._records_snapshots:
            targets = self.targets[::-1][:2] if to else self.targets[:1]
            url = arguments.get("url", "")
            snapshots = await self._snapshot_recorder.begin_record(self._latest_snapshot, targets, url)
        self._pending_trace = Trace(
            snapshots=snapshots,
            moment=self._moment,
            address=get_location(self._current_snapshot),
            on=on,
            to=to,
            sources=sources,
            naming=tuple(source for source in naming_sources if source.line not in visible_lines),
            computed=(action.types_text or has_cells)
            and any(not sources_by_text[text] and is_computed_number(text, self._screens) for text in texts),
            card_entry=self._is_card_entry,
        )
        if not action.read_only:
            self._moment += 1
            self._previous_snapshot, self._has_downloaded, self.dialogs = self._current_snapshot, False, []
            self._last_element = self.targets[-1].element if self.targets else None
        if action.sets_value and self._last_element:
            self._typed_keys.add(self._last_element.key)

    def build_trace(self) -> Trace:
        has_confirmation = any(dialog.kind is PageEventKind.CONFIRMATION for dialog in self.dialogs)
        risk_kinds = (*dict.fromkeys(self._write_kinds), *["confirm"] * has_confirmation)
        snapshots = self._pending_trace.snapshots
        changes = {
            "moment": self._moment,
            "title": self._current_snapshot.window_title,
            "effect": self._build_effect(),
            "asks": risk_kinds,
            "unfinished_reads": tuple(
                {
                    read.endpoint: 0
                    for read in self._latest_snapshot.unfinished_reads
                    if not read.needs_sign_in
                }
            ),
            "snapshots": snapshots and self._snapshot_recorder.end_record(snapshots, self._latest_snapshot),
        }
        return self._pending_trace.model_copy(update=changes)

    def find_sources(self, text: str, *, before_moment: int) -> tuple[ValueSource, ...]:
        """Return the sources of the parts of `text`, on the screens recorded before `before_moment`."""
        return find_value_sources(
            text, [screen for screen in self._screens if screen[0] < before_moment], self._typed_keys
        )

    def _report_sites(self) -> None:
        if self._redactor:
            self._redactor.set_sites(
                id(self), frozenset({self._site, *self._frame_sites.get(self._site, ())})
            )

    def _build_fingerprint(self, target: Target) -> ElementFingerprint:
        return resolver.get_target_context(target, self._current_snapshot).build_fingerprint(
            target.element, target.place
        )

    def _build_effect(self) -> ActionEffect:
        before, after, previous_element = self._previous_snapshot, self._current_snapshot, self._last_element
        element = previous_element and resolver.find_same_element(previous_element, before, after)
        # On a long page, lines that were only scrolled into view do not count as new.
        has_scrolled = (
            before.identity == after.identity and abs(before.extent.above - after.extent.above) > 0.01
        )
        has_scrolled &= (
            max(_count_offscreen_pages(before), _count_offscreen_pages(after)) > MAX_OFFSCREEN_PAGES
        )
        lines = [] if has_scrolled else list_added_lines(before.lines, after.lines)
        previous_labels = {candidate.label for candidate in before.elements}
        new_lines = [
            line
            for line in lines
            if isinstance(line, str)
            or line.label not in previous_labels
            or (line.value and line is not element and line.key not in self._typed_keys)
        ]
        texts, controls = (
            tuple(
                text
                for line in new_lines
                if isinstance(line, kind) and len(text := format_line(line)) <= MAX_EFFECT_LINE_LENGTH
            )
            for kind in (str, Element)
        )
        states = [state for state in element.states if state in TRACKED_STATES] if element else []
        location = get_location(after)
        counts = [
            sum(candidate.label == previous_element.label for candidate in snapshot.elements)
            if previous_element
            else 0
            for snapshot in (before, after)
        ]
        has_fewer_matches = counts[1] < counts[0]
        alerts = (dialog.text for dialog in self.dialogs if dialog.kind is PageEventKind.ALERT)
        return ActionEffect(
            value=resolver.get_field_value(element) if element else None,
            state=next(
                (state for state in states if previous_element and state not in previous_element.states), None
            ),
            address=location if location != get_location(before) or before.identity != after.identity else "",
            texts=(*alerts, *texts)[:MAX_EFFECT_LINES],
            controls=controls[:MAX_EFFECT_LINES],
            gone=has_fewer_matches and not element and not has_scrolled and before.identity == after.identity,
            change=bool(lines or list_added_lines(after.lines, before.lines)),
            download=self._has_downloaded,
        )


def _is_complete(snapshot: Snapshot) -> bool:
    truncation_flags = (
        candidate.role in ("scrollarea", "frame") or (candidate.value or "").endswith("…")
        for candidate in snapshot.elements
    )
    return snapshot.extent == ScrollExtent() and not any(truncation_flags)


def _count_offscreen_pages(snapshot: Snapshot) -> float:
    """Return the off-screen extent of the page and of its scrollable areas, in viewports."""
    areas = (element for element in snapshot.elements if element.role in ("scrollarea", "frame"))
    return snapshot.extent.total + sum(area.extent.total for area in areas)
