"""Inspects the front window and performs pointer actions on it.

Every method is blocking; call it from the driver thread.
"""

from collections.abc import Hashable, Sequence

from app.loop.tool import ToolError
from app.screens.desktop import accessibility
from app.screens.desktop.cell_editor import CellEditor
from app.screens.desktop.controller import WindowController
from app.screens.desktop.launcher import Launcher
from app.screens.desktop.snapshot_builder import build_target, describe_autocorrections, find_node_at
from app.screens.desktop.system import Window
from app.screens.desktop.text_entry import TextEntry
from app.screens.desktop.window_reader import WindowState
from app.screens.geometry import contains_point, get_area, get_centre, get_size
from app.screens.screen import ClickType, Target
from app.screens.snapshot import Point

PIXELS_PER_NOTCH = 70  # approximate scroll distance
_DIRECTIONS = {
    "down": (0, 1),
    "up": (0, -1),
    "left": (-1, 0),
    "right": (1, 0),
    "top": (0, -1),
    "bottom": (0, 1),
}


class DesktopDriver:
    def __init__(self, controller: WindowController) -> None:
        self.text_entry = TextEntry(controller)
        self.cell_editor = CellEditor(controller, self.text_entry)
        self.launcher = Launcher(controller)
        self.raise_front_window = controller.raise_front_window
        self._controller = controller

    def read_state(self, complete: bool) -> WindowState:
        state = self._controller.read_state(complete)
        cell_texts, self.text_entry.cell_texts = self.text_entry.cell_texts, []
        if corrections := describe_autocorrections(cell_texts, state):
            state.tree.notes.append(f"the program's autocorrect changed what you typed: {corrections}")
        return state

    def inspect_element(self, key: Hashable) -> Target:
        return build_target(
            self._controller.refresh_node(key),
            self._controller.window_reader.state,
            self._controller.get_observed_window(),
        )

    def inspect_point(self, point: Point) -> Target:
        window, state = self._controller.get_observed_window(), self.read_state(complete=False)
        if not state.front_window or (state.front_window.id, state.front_window.box) != (
            window.id,
            window.box,
        ):
            raise ToolError("Not done: the window has changed or moved. Take a new screenshot.")
        if not any(contains_point(box, point) for box in (window.box, *state.popups)):
            raise ToolError("That position is outside the window.")
        return build_target(find_node_at(state, point), state, window, point)

    def inspect_focus(self) -> Target:
        return build_target(
            self._controller.window_reader.state.tree.focused_node,
            self._controller.window_reader.state,
            self._controller.get_observed_window(),
        )

    def click_target(self, target: Target, press: ClickType, modifiers: Sequence[str] = ()) -> None:
        window = self._controller.begin_action()
        if not self._controller.optional_input_sender and press == "left" and not modifiers:
            return accessibility.press_node(self._controller.revalidate_target(target))
        point = self._prepare_pointer(window, target)
        if press == "hover":
            return self._controller.input_sender.hover_point(window, point)
        return self._controller.input_sender.click_point(
            window, point, "right" if press == "right" else "left", 1 + (press == "double"), modifiers
        )

    def drag_target(self, source: Target, destination: Target | None, offset: Point) -> None:
        window = self._controller.begin_action()
        start = self._prepare_pointer(window, source)
        end = (
            self._controller.get_target_point(destination)
            if destination
            else (start[0] + offset[0], start[1] + offset[1])
        )
        if not contains_point(window.box, end):
            raise ToolError("A drag must end inside the window.")
        self._controller.input_sender.drag_pointer(window, start, end)

    def scroll_view(self, direction: str, key: Hashable | None) -> None:
        window = self._controller.begin_action()
        largest_node = max(
            self._controller.window_reader.state.tree.nodes, key=lambda node: get_area(node.box), default=None
        )
        default_box = (
            largest_node.box
            if largest_node and get_area(largest_node.box) > get_area(window.box) / 5
            else window.box
        )
        box = default_box if key is None else self._controller.refresh_node(key).box
        right, down = _DIRECTIONS[direction]
        notches = (
            200
            if direction in ("top", "bottom")
            else max(round(get_size(box)[abs(down)] * 0.7 / PIXELS_PER_NOTCH), 3)
        )
        self._controller.input_sender.scroll_wheel(window, get_centre(box), right, down, notches)

    def _prepare_pointer(self, window: Window, target: Target) -> Point:
        """Return the point at which to act on `target`, after closing a pop-up that would intercept it."""
        point, state = self._controller.get_target_point(target), self._controller.window_reader.state
        is_in_popup = (
            any(contains_point(popup, point) for popup in state.popups)
            if target.point
            else any(node.is_in_popup and node.key == target.element.key for node in state.tree.nodes)
        )
        if not is_in_popup:
            self._controller.close_completion_popup(window)
        return point
