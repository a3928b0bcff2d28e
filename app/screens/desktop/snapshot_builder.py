"""Converts a WindowState to a Snapshot for the model, and a node to a Target for the risk rules."""

import re
from collections.abc import Hashable, Sequence

from app.protocol.limits import truncate_text
from app.screens.desktop.applications import is_command_runner, is_file_manager
from app.screens.desktop.cell_range import format_cell
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.system import Window
from app.screens.desktop.tree import AccessibilityNode, normalize_label
from app.screens.desktop.window_reader import WindowState
from app.screens.geometry import contains_point, get_area, get_centre
from app.screens.screen import Target
from app.screens.snapshot import (
    OMISSION_MARKER,
    Element,
    Line,
    PageEvent,
    Point,
    WindowSummary,
    quote_text,
)
from app.system.file_reading import format_path

MAX_VALUE_CHARS = 1000
MAX_LISTED_WINDOWS = 15
MIN_BODY_SHARE = 0.2  # of the window's area


class SnapshotBuilder:
    def __init__(self, *, vision: bool, accessibility_hint: str) -> None:
        self.window_numbers: dict[Hashable, int] = {}
        self.window_pids: dict[Hashable, int] = {}  # by window id, for each window that has been in front
        self._vision = vision
        self._accessibility_hint = accessibility_hint
        self._reported_programs: set[str] = set()

    def build_snapshot(self, state: WindowState, *, complete: bool) -> DesktopSnapshot:
        front = state.front_window
        others = [candidate for candidate in state.application_windows if candidate != front][
            :MAX_LISTED_WINDOWS
        ]
        front_windows = [self._summarize_window(front)] if front else []
        other_windows = [
            self._summarize_window(window) for window in sorted(others, key=self._get_window_number)
        ]
        heading = str(front_windows[0]) if front else "No window is open. Use open_app."
        window_list = "; ".join(map(str, other_windows))
        notes = [
            *dict.fromkeys(state.tree.notes),
            state.withheld_reason,
            window_list and f"also open: {window_list}",
        ]
        event_messages = []
        if front:
            self.window_pids[front.id] = front.pid
        if front and state.is_custom_drawn and self._vision:
            subject = "much of this window" if state.tree.nodes else "this window lists no controls, and"
            notes.append(f"{subject} shows only in a screenshot")
        elif front and state.is_custom_drawn and not state.tree.nodes:
            notes.append("this window cannot be seen; if the task needs it, finish and say why")
            if front.program not in self._reported_programs:
                self._reported_programs.add(front.program)
                event_messages.append(
                    f"{front.program} does not describe its controls, and the model cannot see screenshots. "
                    f"Choose a model with vision for the desktop. {self._accessibility_hint}".strip()
                )
        if front and state.tree.empty_view_name is not None:
            notes.append(self._describe_empty_view(state.tree.empty_view_name, front))
        lines: list[Line] = []
        for node in state.tree.nodes:
            lines.append(
                truncate_text(node.name, MAX_VALUE_CHARS)
                if node.role == "text"
                else build_element(node, state)
            )
            if complete and len(node.value) > MAX_VALUE_CHARS:
                lines += filter(None, node.value.splitlines())
        tree, body_nodes = state.tree, list_body_nodes(state)
        return DesktopSnapshot(
            front and front.id,
            heading,
            tuple(lines),
            notes=tuple(filter(None, notes)),
            events=tuple(map(PageEvent, event_messages)),
            windows=(*front_windows, *other_windows),
            needs_screenshot=state.is_custom_drawn,
            document=format_path(state.document or ""),
            is_dialog=tree.is_dialog,
            dialog_text=_get_dialog_text(state, front) if front else "",
            status_texts=frozenset(
                truncate_text(node.name, MAX_VALUE_CHARS)
                for node in tree.nodes
                if node.role == "text" and node.is_in_status_bar
            ),
            sheet=tree.sheet_node.name if tree.sheet_node else "",
            active_cell=format_cell(*tree.active_cell) if tree.active_cell else "",
            text="\n".join(node.value for node in body_nodes) if body_nodes else None,
            body_keys=frozenset(node.key for node in body_nodes),
            popup_keys=frozenset(node.key for node in tree.nodes if node.is_in_popup),
        )

    def _describe_empty_view(self, name: str, window: Window) -> str:
        subject = f"the view {quote_text(truncate_text(name, 80))}" if name else "a large view"
        advice = "switch to a list or details view in the View menu"
        if not is_file_manager(window.program):
            advice = f"if it should have some, {advice}"
        return (
            f"{subject} exposes no items, so it may hold some that you cannot see: {advice}"
            + ", or take a screenshot" * self._vision
        )

    def _get_window_number(self, window: Window) -> int:
        return self.window_numbers.setdefault(window.id, len(self.window_numbers) + 1)

    def _summarize_window(self, window: Window) -> WindowSummary:
        return WindowSummary(
            self._get_window_number(window), truncate_text(normalize_label(window.title), 120), window.program
        )


def list_body_nodes(state: WindowState) -> list[AccessibilityNode]:
    """Return the nodes that hold a document's text: its paragraphs, or an editor's text area."""
    if state.tree.is_dialog or state.tree.sheet_node or not state.front_window:
        return []
    min_area = get_area(state.front_window.box) * MIN_BODY_SHARE
    return [
        node
        for node in state.tree.nodes
        if node.multiline
        and not (node.is_in_toolbar or node.is_in_popup or node.is_terminal)
        and (node.role == "paragraph" or get_area(node.box) > min_area)
    ]


def _get_dialog_text(state: WindowState, window: Window) -> str:
    texts = [window.title, *(node.name for node in state.tree.nodes if node.role == "text")]
    return " ".join(texts) if state.tree.is_dialog else ""


def build_element(node: AccessibilityNode, state: WindowState) -> Element:
    value = node.value
    if len(value) > MAX_VALUE_CHARS:
        value = f"{value[: MAX_VALUE_CHARS // 2]}{OMISSION_MARKER}{value[-MAX_VALUE_CHARS // 2 :]}"
    is_covered = (
        not node.is_in_popup
        and any(contains_point(popup, get_centre(node.box)) for popup in state.popups)
        and not state.has_completion_popup  # the driver closes it before a click
    )
    return Element(
        node.key,
        node.role,
        truncate_text(node.name, 200),
        value,
        node.states,
        covered=is_covered,
        box=node.box,
    )


def describe_autocorrections(entered_texts: Sequence[str], state: WindowState) -> str:
    """Describe each of `entered_texts` that a cell shows with different case or punctuation."""
    cell_values = {node.value for node in state.tree.nodes if node.role == "cell"}
    values_by_letters = {_normalize_letters(value): value for value in cell_values}
    texts = (
        text
        for text in dict.fromkeys(entered_texts)
        if text not in cell_values and not text.startswith(("=", "'"))
    )
    corrections = [
        (text, values_by_letters[key])
        for text in texts
        if re.search(r"[^\W\d]", text) and (key := _normalize_letters(text)) in values_by_letters
    ]
    return ", ".join(f"{quote_text(text)} to {quote_text(value)}" for text, value in corrections[:10])


def _normalize_letters(text: str) -> str:
    return re.sub(r"\W", "", text).casefold()


def find_node_at(state: WindowState, point: Point) -> AccessibilityNode | None:
    """Return the smallest control at `point`, preferring one in an open menu."""
    nodes_at_point = [node for node in state.tree.nodes if contains_point(node.box, point)]
    return min(
        nodes_at_point,
        key=lambda node: (not node.is_in_popup, node.role == "text", get_area(node.box)),
        default=None,
    )


def build_target(
    node: AccessibilityNode | None, state: WindowState, window: Window, point: Point | None = None
) -> Target:
    nodes = state.tree.nodes
    menu_items = [other.name for other in nodes if other.is_in_popup and other.role == "menuitem"]
    buttons = [other.name for other in nodes if other.role == "button" and "disabled" not in other.states]
    # If the focused node is unknown, the keys may reach a terminal embedded in the window.
    is_terminal = node.is_terminal if node else any(other.is_terminal for other in nodes)
    is_sheet = bool(node and node.role == "table" and any(other.cell and other.editable for other in nodes))
    return Target(
        build_element(node, state) if node else Element(window.id, "window", ""),
        window.program,
        point,
        editable=bool(node and node.editable) or is_sheet,
        password=bool(node and node.is_password),
        terminal=is_terminal or is_command_runner(window.program),
        enter_buttons=tuple(menu_items or buttons),
        dialog=_get_dialog_text(state, window),
        file_manager=is_file_manager(window.program),
        native=True,
        unreadable=state.is_unreadable_dialog or bool(state.tree.is_dialog and point and not node),
    )
