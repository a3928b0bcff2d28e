"""Converts the user's clicks, drags and scrolling on the desktop to steps."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from app.routines.recorder.desktop_steps import DesktopStepList, discard_steps
from app.screens import risk
from app.screens.desktop.observer import Observation, ObservedInput
from app.screens.desktop.snapshot_builder import build_target
from app.screens.desktop.tree import AccessibilityNode
from app.screens.desktop.window_reader import TITLE_BAR_HEIGHT
from app.screens.screen import Target

DRAG_PIXELS = 10
DOUBLE_CLICK_SECONDS = 0.4
_DOUBLE_CLICK_ROLES = ("cell", "option", "treeitem", "paragraph", "textbox")  # a button is clicked twice
_MODIFIER_ARGUMENTS = {"Control": "ctrl", "Shift": "shift", "Alt": "alt", "Meta": "cmd"}


@dataclass(frozen=True)
class PointerHit:
    """A button event, and the control that it hit."""

    input: ObservedInput
    observation: Observation
    node: AccessibilityNode | None

    def build_target(self, node: AccessibilityNode | None = None) -> Target:
        state = self.observation.state
        assert state.front_window
        return build_target(node or self.node, state, state.front_window)

    def is_near(self, other: ObservedInput) -> bool:
        return math.dist(self.input.event.point, other.event.point) < DRAG_PIXELS

    @property
    def is_on_title_bar(self) -> bool:
        front = self.observation.state.front_window
        return bool(
            not self.node and front and 0 <= self.input.event.point[1] - front.box[1] < TITLE_BAR_HEIGHT
        )


class PointerConverter:
    def __init__(self, step_list: DesktopStepList) -> None:
        self._step_list = step_list
        self._last_click: PointerHit | None = None
        self._menu_keys: set[Hashable] = set()

    def try_record_double_click(self, press: ObservedInput) -> bool:
        """Return True if `press` completes a double click, after which its item may be gone."""
        first, step = self._last_click, self._step_list.current_step
        if not (
            first
            and step
            and step.time == first.input.time
            and press.event.button == "left"
            and press.time - first.input.time < DOUBLE_CLICK_SECONDS
            and first.is_near(press)
            and (not first.node or first.node.role in _DOUBLE_CLICK_ROLES)
        ):
            return False
        step.arguments["how"] = "double"
        return True

    async def record_click(self, hit: PointerHit) -> None:
        event, node, time = hit.input.event, hit.node, hit.input.time
        await self._enter_window(hit)
        self._last_click = hit if event.button == "left" else None
        if hit.is_on_title_bar:
            return
        if not node:
            await self._step_list.begin_step("click_at", {}, time, [hit.build_target()])
            return
        await self._record_menu_path(hit, node)
        arguments: dict[str, Any] = {"how": "right"} if event.button == "right" else {}
        if event.modifiers:
            arguments["modifiers"] = [_MODIFIER_ARGUMENTS[name] for name in event.modifiers]
        target = hit.build_target()
        risk_kind = risk.classify_click(target) if event.button == "left" else None
        await self._step_list.begin_step("click", arguments, time, [target], risk_kind)

    async def record_drag(self, start: PointerHit, end: PointerHit | None) -> None:
        source, destination = start.node, end and end.node
        if source and source.role == "menuitem":  # a menu chooses the item on which the button is released
            await self.record_click(start)
            if end and destination and destination.is_in_popup and destination.key != source.key:
                await self.record_click(end)
        elif source and source == destination and source.role != "slider" and not source.multiline:
            await self.record_click(start)
        elif source and end and destination and not (source.editable or source.key == destination.key):
            await self._enter_window(start)
            targets = [end.build_target(), start.build_target()]
            await self._step_list.begin_step(
                "drag", {}, start.input.time, targets, risk.classify_drop(targets[0])
            )
        elif source:  # without a control, it moved a window or a scroll bar
            await self._enter_window(start)
            await self._step_list.begin_step("drag_at", {}, start.input.time, [start.build_target()])

    async def record_scroll(self, hit: PointerHit) -> None:
        await self._enter_window(hit)
        arguments, step = {"direction": hit.input.event.button}, self._step_list.current_step
        if not (step and (step.tool, step.arguments) == ("scroll", arguments)):
            await self._step_list.begin_step("scroll", arguments, hit.input.time)

    async def _enter_window(self, hit: PointerHit) -> None:
        await self._step_list.enter_window(hit.observation, hit.input.time)
        if self._step_list.observation is not hit.observation:
            await self._step_list.record_observation(hit.observation)

    async def _record_menu_path(self, hit: PointerHit, node: AccessibilityNode) -> None:
        """Add a click for each menu that the pointer opened by hovering, and drop the menus that it left."""
        if not (node.menu_path and node.role == "menuitem"):
            return
        # An item of the menu bar, or one that has been seen to contain items, only opens a menu.
        for other in hit.observation.state.tree.nodes:
            self._menu_keys.update(other.menu_path)
            if other.role == "menuitem" and not other.is_in_popup:
                self._menu_keys.add(other.key)
        clicks = self._step_list.list_trailing_steps(
            lambda step: step.tool == "click" and step.target and step.target.element.key in self._menu_keys
        )
        discard_steps(
            [step for step in clicks if step.target and step.target.element.key not in node.menu_path]
        )
        clicked_keys = {step.target.element.key for step in clicks if step.target}
        for parent in hit.observation.state.tree.nodes:
            if parent.key in node.menu_path and parent.key not in clicked_keys:
                await self._step_list.begin_step("click", {}, hit.input.time, [hit.build_target(parent)])
