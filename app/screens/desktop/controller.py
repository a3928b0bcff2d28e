"""The state and the checks that all desktop actions share. Every method is blocking."""

import time
from collections.abc import Callable, Hashable

from app.loop.context import TaskContext
from app.loop.tool import ToolError
from app.screens.desktop.input_monitor import UserInputMonitor
from app.screens.desktop.input_sender import InputSender
from app.screens.desktop.readiness import WAYLAND_LIMITS
from app.screens.desktop.system import Window, WindowSystem
from app.screens.desktop.tree import AccessibilityNode
from app.screens.desktop.window_reader import WindowReader, WindowState
from app.screens.geometry import get_centre
from app.screens.screen import Target
from app.screens.snapshot import Point

FOCUS_TIMEOUT_SECONDS = 3
POPUP_DELAY_SECONDS = 0.3  # a completion pop-up opens on a timer, 0.1 s after the last key in GTK
FOCUS_MOVED_MESSAGE = "Not done: the focus is no longer where you saw it."


class WindowController:
    """Checks that the front window still matches the last snapshot, and keeps it active."""

    def __init__(
        self,
        context: TaskContext,
        system: WindowSystem,
        window_reader: WindowReader,
        input_monitor: UserInputMonitor,
        input_sender: InputSender | None,
    ) -> None:
        self.system = system
        self.window_reader = window_reader
        self.input_monitor = input_monitor
        self.optional_input_sender = input_sender
        self.has_acted = False  # since the last `read_state`
        self._context = context
        self._wait_seconds_at_read = context.user_wait_seconds
        self._nodes_by_key: dict[Hashable, AccessibilityNode] = {}
        self._popup_deadline = 0.0

    def read_state(self, complete: bool) -> WindowState:
        has_acted, self.has_acted, self._wait_seconds_at_read = (
            self.has_acted,
            False,
            self._context.user_wait_seconds,
        )
        previous_state, state = (
            self.window_reader.state,
            self.window_reader.read_settled_state(has_acted=has_acted, complete=complete),
        )
        # Nodes that the `read` tool listed stay usable, although the next snapshot omits them.
        if (previous_state.front_window and previous_state.front_window.id) != (
            state.front_window and state.front_window.id
        ):
            self._nodes_by_key.clear()
        self._nodes_by_key.update({node.key: node for node in state.tree.nodes})
        return state

    def raise_front_window(self) -> None:
        """Raise the front window above Deskhand's own windows, so that a screenshot shows it."""
        if (
            (front := self.window_reader.read_window_list().front_window)
            and self.input_monitor.is_input_allowed
            and self.system.get_active_window_id() != front.id
        ):
            self.activate_window(front)
            self.window_reader.wait_until_idle(front)

    @property
    def input_sender(self) -> InputSender:
        if not self.optional_input_sender:
            raise ToolError(WAYLAND_LIMITS)
        return self.optional_input_sender

    def get_observed_window(self) -> Window:
        if not (window := self.window_reader.state.front_window):
            raise ToolError("No window is open. Use open_app.")
        if self.window_reader.state.withheld_reason:
            raise ToolError(self.window_reader.state.withheld_reason)
        return window

    def begin_action(self) -> Window:
        """Return the window of the last snapshot, after ensuring that it is in front and active."""
        self.input_monitor.require_input_allowed()
        window, current_state = self.get_observed_window(), self.window_reader.read_window_list()
        if any(other.is_own and other.kind == "popup" for other in current_state.windows):
            raise ToolError("Not done: one of Deskhand's own menus is open. Wait until it closes.")
        # To answer a question, the user may have switched to another program, such as a terminal.
        has_asked_user = self._context.user_wait_seconds - self._wait_seconds_at_read > 0.005
        has_user_switched = (
            has_asked_user
            and current_state.front_window
            and current_state.front_window.pid != window.pid
            and window in current_state.windows
        )
        if not has_user_switched and (
            not current_state.front_window or current_state.front_window.id != window.id
        ):
            raise ToolError("Not done: another window has come to the front.")
        if self.system.get_active_window_id() != window.id:
            self.activate_window(window)
        self.has_acted = True
        return window

    def activate_window(self, window: Window) -> None:
        while self.input_monitor.is_user_typing:
            self.input_monitor.require_input_allowed()
            time.sleep(0.05)
        self.input_monitor.require_input_allowed()
        self.system.activate_window(window)

        def is_in_front() -> bool:  # a window passes the focus to its dialog
            active_id = self.system.get_active_window_id()
            return any(
                candidate.id == active_id
                and (candidate.id == window.id or (candidate.kind, candidate.pid) == ("dialog", window.pid))
                for candidate in self.system.list_windows()
            )

        self.wait_until(
            is_in_front, FOCUS_TIMEOUT_SECONDS, f"The system did not bring {window.program} to the front."
        )

    def refresh_node(self, key: Hashable) -> AccessibilityNode:
        if not (node := self._nodes_by_key.get(key)) or not (node := self.window_reader.refresh_node(node)):
            raise ToolError("It is no longer in the front window.")
        return node

    def revalidate_target(self, target: Target) -> AccessibilityNode:
        """Return the current node of `target`, which may have changed while an approval was pending."""
        node = self.refresh_node(target.element.key)
        if not node.name.startswith(target.element.name[:190]):
            raise ToolError("Not done: it has changed since you saw it.")
        if "disabled" in node.states:
            raise ToolError("It is disabled.")
        return node

    def get_target_point(self, target: Target) -> Point:
        if target.point:
            return target.point
        if target.element.covered:
            raise ToolError("An open menu lies over it. Close that first, with Escape.")
        return get_centre(self.revalidate_target(target).box)

    def has_focus(self, node: AccessibilityNode) -> bool:
        current_node = self.window_reader.refresh_node(node)
        uses_selection = node.is_in_popup or (node.role == "cell" and not node.cell)
        return bool(
            current_node
            and ("focused" in current_node.states or (uses_selection and "selected" in current_node.states))
        )

    def require_focus(self) -> AccessibilityNode | None:
        if focus := self.window_reader.state.tree.focused_node:
            # The focus is restored shortly after the window is activated.
            self.wait_until(lambda: self.has_focus(focus), 0.3, FOCUS_MOVED_MESSAGE)
        return focus

    def expect_completion_popup(self) -> None:
        self._popup_deadline = time.monotonic() + POPUP_DELAY_SECONDS

    def close_completion_popup(self, window: Window) -> None:
        """Close the focused field's completion pop-up, which would consume a click outside it."""
        state = self.window_reader.state
        fields = [
            node
            for node in state.tree.nodes
            if node.role == "textbox" and "focused" in node.states and not node.is_in_popup
        ]
        if not fields or not (state.has_completion_popup if state.popups else not fields[-1].multiline):
            return

        def has_popup() -> bool:
            return bool(self.window_reader.read_window_list().popups)

        while not (is_open := has_popup()) and time.monotonic() < self._popup_deadline:
            self.input_monitor.require_input_allowed()
            time.sleep(0.01)
        if is_open:
            # Unlike Escape, which would cancel the dialog, this click is harmless if the pop-up has closed.
            self.input_sender.click_and_wait(window, get_centre(fields[-1].box))
            self.wait_until(
                lambda: not has_popup(), FOCUS_TIMEOUT_SECONDS, "Not done: a pop-up is open. Press Escape."
            )

    def wait_until[T](
        self, condition: Callable[[], T | None], timeout_seconds: float, timeout_message: str
    ) -> T:
        """Poll `condition`, and return its first truthy value."""
        deadline = time.monotonic() + timeout_seconds
        while not (value := condition()):
            self.input_monitor.require_input_allowed()
            if time.monotonic() > deadline:
                raise ToolError(timeout_message)
            time.sleep(0.02 if timeout_seconds > FOCUS_TIMEOUT_SECONDS else 0.005)
        return value
