"""Reads the state of the front window after it stops changing. Every method is blocking."""

import contextlib
import time
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from app.loop.tool import ToolError
from app.screens.desktop import accessibility, capture
from app.screens.desktop.cell_range import match_cell
from app.screens.desktop.data_directory_guard import DataDirectoryGuard
from app.screens.desktop.documents import DocumentResolver
from app.screens.desktop.system import Window, WindowSystem
from app.screens.desktop.toolbar_cache import ToolbarCache
from app.screens.desktop.tree import UNBOUNDED_BOX, AccessibilityNode, AccessibilityTree
from app.screens.geometry import get_area, get_bounding_box, intersect_boxes
from app.screens.snapshot import Box

SAMPLE_SECONDS = 0.003
IDLE_SAMPLES = 4
FRAME_SECONDS = 0.03
EFFECT_TIMEOUT_SECONDS = 0.4  # for an action's first visible effect; GTK holds a button for 0.25 s
SETTLE_TIMEOUT_SECONDS = 1.5  # a window that plays a video never stops changing
RESPONSE_TIMEOUT_SECONDS = 5
TITLE_BAR_HEIGHT = 40
_DATA_DIRECTORY_REASON = "This window shows Deskhand's own files, so it cannot be seen or used."


@dataclass
class WindowState:
    windows: list[Window]
    front_window: Window | None = None
    tree: AccessibilityTree = field(default_factory=AccessibilityTree)
    withheld_reason: str = ""  # why the window's content is not shown
    pixel_checksum: int | None = None
    document: Path | None = None

    @property
    def has_completion_popup(self) -> bool:
        """True if the open pop-up lists suggestions for the field that has the focus."""
        nodes = self.tree.nodes
        return (
            bool(self.popups)
            and any(node.editable and "focused" in node.states and not node.is_in_popup for node in nodes)
            and not any(
                node.role == "menuitem" and (node.is_in_popup or "selected" in node.states) for node in nodes
            )
        )

    @property
    def popups(self) -> list[Box]:
        return [
            candidate.box
            for candidate in self.windows
            if candidate.kind == "popup" and self.front_window and candidate.pid == self.front_window.pid
        ]

    @property
    def application_windows(self) -> list[Window]:
        return [
            candidate
            for candidate in self.windows
            if candidate.kind in ("normal", "dialog") and not candidate.is_own
        ]

    @property
    def layout(self) -> Hashable:
        return self.front_window, tuple(self.popups)

    @property
    def content_nodes(self) -> list[AccessibilityNode]:
        """Excludes the title bar on Windows and the menu bar on macOS, which every program exposes."""
        if not self.front_window:
            return []
        left, top, right, bottom = self.front_window.box
        content_box = (left, top + TITLE_BAR_HEIGHT, right, bottom)
        return [
            node for node in self.tree.nodes if node.is_in_popup or intersect_boxes(node.box, content_box)
        ]

    @property
    def is_unreadable_dialog(self) -> bool:
        """True if the front window is a dialog whose tree has no controls."""
        return self.tree.is_dialog and all(node.role == "text" for node in self.content_nodes)

    @property
    def is_custom_drawn(self) -> bool:
        """True if the accessibility tree covers little of the window."""
        if not self.front_window or self.withheld_reason:
            return False
        described_area = sum(get_area(node.box) for node in self.content_nodes)
        return not self.content_nodes or (
            not self.tree.is_dialog and described_area < get_area(self.front_window.box) * 0.05
        )

    def is_same_as(self, other: WindowState) -> bool:
        return (self.layout, self.tree.nodes, self.pixel_checksum) == (
            other.layout,
            other.tree.nodes,
            other.pixel_checksum,
        )


class WindowReader:
    def __init__(
        self,
        system: WindowSystem,
        guard: DataDirectoryGuard,
        *,
        compare_pixels: bool,
        should_continue: Callable[[], bool],
    ) -> None:
        self.state = WindowState([])
        self._system = system
        self._compare_pixels = compare_pixels
        self._toolbar_cache = ToolbarCache()
        self._should_continue = should_continue
        self._ids_with_focused_node: set[Hashable] = set()
        self._ids_showing_token: set[Hashable] = set()
        self.guard = guard
        self.documents = DocumentResolver()

    def read_window_list(self) -> WindowState:
        """Return a state with no tree. If a Deskhand window is active, the next one is `front_window`."""
        state, active_id = WindowState(self._system.list_windows()), self._system.get_active_window_id()
        visible_windows = [window for window in state.application_windows if not window.is_hidden]
        state.front_window = next(
            (candidate for candidate in visible_windows if candidate.id == active_id),
            next(iter(visible_windows), None),
        )
        return state

    def read_settled_state(self, *, has_acted: bool, complete: bool = False) -> WindowState:
        initial_state, start_time = self.state, time.monotonic()
        if has_acted and initial_state.front_window:
            self.wait_until_idle(initial_state.front_window)
        previous_state, state = initial_state, self._read_state(complete)
        while self._should_continue() and (elapsed := time.monotonic() - start_time) < SETTLE_TIMEOUT_SECONDS:
            if has_acted and state.is_same_as(initial_state):
                is_settled = elapsed > EFFECT_TIMEOUT_SECONDS
            elif state.pixel_checksum is not None or _get_front_id(state) != _get_front_id(initial_state):
                is_settled = state.is_same_as(previous_state)  # it may be partly drawn or constructed
                if (
                    _get_front_id(state) != _get_front_id(initial_state)
                    and _get_front_id(state) in self._ids_with_focused_node
                ):
                    is_settled &= bool(state.tree.focused_node)  # focus is restored after the window
            else:
                is_settled = self.read_window_list().layout == state.layout
            if is_settled:
                break
            time.sleep(FRAME_SECONDS)
            if state.front_window:
                self.wait_until_idle(state.front_window)
            previous_state, state = state, self._read_state(complete)
        if state.tree.focused_node:
            self._ids_with_focused_node.add(_get_front_id(state))
        return self._accept_state(state)

    def read_current_state(self) -> WindowState:
        """Read once, without waiting for the window to stop changing."""
        return self._accept_state(self._read_state(complete=False))

    def wait_until_idle(self, window: Window) -> None:
        """Wait until the program has read its pending input and stopped using the CPU."""
        self._system.wait_for_response(window, SETTLE_TIMEOUT_SECONDS)
        idle_count, deadline = 0, time.monotonic() + SETTLE_TIMEOUT_SECONDS / 2
        while idle_count < IDLE_SAMPLES and time.monotonic() < deadline:
            time.sleep(SAMPLE_SECONDS)
            idle_count = 0 if self._system.is_process_busy(window.pid) else idle_count + 1

    def read_document(self, window: Window, windows: list[Window]) -> Path | None:
        """Return the document of `window`, which need not be in front."""
        tree = accessibility.read_tree(window, windows, [], self._system.native_queries, None, complete=False)
        return self.documents.find_document(window, windows, tree)

    def refresh_node(self, node: AccessibilityNode) -> AccessibilityNode | None:
        """Return the current state of `node`, or None if it is no longer present."""
        if native_queries := self._system.native_queries:
            return native_queries.refresh_node(node)
        return next(
            (
                candidate
                for candidate in self._read_state(complete=True).tree.nodes
                if candidate.key == node.key
            ),
            None,
        )

    def get_node_text(self, node: AccessibilityNode) -> str:
        if native_queries := self._system.native_queries:
            return native_queries.get_text(node.address)
        return (self.refresh_node(node) or node).value

    def capture_window(self, region: Box | None = None) -> tuple[Image.Image, Box]:
        return self._capture_state(self.read_window_list(), region)

    def _accept_state(self, state: WindowState) -> WindowState:
        if state.front_window and not state.withheld_reason:
            state.document = self.documents.find_document(state.front_window, state.windows, state.tree)
            state.tree.active_cell = self._find_active_cell(state.tree)
        self.state = state
        return state

    def _find_active_cell(self, tree: AccessibilityTree) -> tuple[int, int] | None:
        if not (native_queries := self._system.native_queries):
            focus = tree.focused_node
            return match_cell(focus.name) if focus and focus.role == "cell" else None
        if not (table := tree.sheet_node) or "focused" not in table.states:
            return None
        # No query returns the active cell. The name box suggests it, and the cell's own state confirms it.
        addresses = (part for node in tree.nodes if node.is_in_toolbar for part in node.value.split(":"))
        with contextlib.suppress(ToolError):
            positions = filter(None, map(match_cell, addresses))
            return next(filter(native_queries.open_sheet(table).is_active, positions), None)
        return None

    def _capture_state(self, state: WindowState, region: Box | None = None) -> tuple[Image.Image, Box]:
        if not (front := state.front_window):
            raise ToolError("No window is open. Use open_app.")
        box = capture.clip_to_monitors(region or get_bounding_box([front.box, *state.popups]))
        windows_above = state.windows[: state.windows.index(front) + 1]
        masked_boxes = [
            candidate.box
            for candidate in windows_above
            if not candidate.is_hidden
            and (
                candidate.is_own
                or candidate.id in self._ids_showing_token
                or self.guard.matches_title(candidate)
            )
        ]
        return capture.capture_region(box, masked_boxes), box

    def _read_state(self, complete: bool) -> WindowState:
        state = self.read_window_list()
        if not (front := state.front_window):
            return state
        if self.guard.matches_title(front):
            state.withheld_reason = _DATA_DIRECTORY_REASON
        elif not self._system.wait_for_response(front, RESPONSE_TIMEOUT_SECONDS):
            state.withheld_reason = f"{front.program} is not responding. Wait for it."
        else:
            # Without window geometry (Wayland), popups are unknown, so any menu may be open.
            popups = state.popups if front.box != UNBOUNDED_BOX else [front.box]
            windows_above = state.windows[: state.windows.index(front)]
            toolbar_cache = None if popups or complete else self._toolbar_cache
            with self._toolbar_cache.track_walk(
                front.box, [window.box for window in windows_above if not window.is_hidden]
            ):
                state.tree = accessibility.read_tree(
                    front,
                    state.windows,
                    popups,
                    self._system.native_queries,
                    toolbar_cache,
                    complete=complete,
                )
            if self.guard.contains_api_token(state.tree):
                self._ids_showing_token.add(front.id)
                state.tree, state.withheld_reason = AccessibilityTree(), _DATA_DIRECTORY_REASON
            else:
                self._ids_showing_token.discard(front.id)
            if self._compare_pixels and state.is_custom_drawn:
                state.pixel_checksum = zlib.crc32(self._capture_state(state)[0].tobytes())
        return state


def _get_front_id(state: WindowState) -> Hashable:
    return state.front_window and state.front_window.id
