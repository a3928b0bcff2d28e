"""The tools of a desktop task: the shared screen tools and the desktop-only tools."""

import asyncio
import contextlib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from app.loop.tool import (
    INTEGER,
    STRING,
    Action,
    Planner,
    Risk,
    Tool,
    ToolError,
    ToolResult,
    bind_tools,
    build_enum_schema,
    build_object_schema,
)
from app.models.model import ToolSpec
from app.protocol.actions import get_action
from app.protocol.limits import truncate_text
from app.screens import risk, screenshots
from app.screens.action_tools import CLICK_OPTIONS, MASKED_TEXT, ActionTools, build_action_specs
from app.screens.desktop import applications
from app.screens.desktop.document_tools import CELL_SPECS, OPEN_FILE_SPEC, DocumentTools, FileAccess
from app.screens.desktop.screen import DesktopScreen
from app.screens.desktop.system import WindowSystem
from app.screens.desktop.tracing.recorder import DesktopTraceRecorder
from app.screens.geometry import Frame, get_bounding_box, get_size
from app.screens.keys import parse_modifiers
from app.screens.observation_tools import ObservationTools, build_observation_specs
from app.screens.screen import ClickType, Target
from app.screens.snapshot import Box, Point, Snapshot, quote_text
from app.store.secrets import SECRET_PLACEHOLDER, SecretStore

MAX_ZOOM = 4


class DesktopObservationTools(ObservationTools):
    """Coordinates refer to the last screenshot that the model has read, which may be zoomed."""

    subject = "window"
    cached_screen_count = 8

    def __init__(self, screen: DesktopScreen, *, vision: bool, thousandths: bool) -> None:
        super().__init__(screen, vision=vision)
        self.trace_recorder = DesktopTraceRecorder(screen)
        self._desktop = screen
        self._thousandths = thousandths
        self._read_frame: tuple[Frame, Hashable] | None = None
        self._sent_frame: tuple[Frame, Hashable] | None = None

    def mark_results_read(self) -> None:
        self.renderer.mark_results_read()
        self._read_frame = self._sent_frame

    def to_screen_point(self, x: int, y: int) -> Point:
        if not self._read_frame or self._read_frame[1] != self._get_window_identity():
            raise ToolError(
                "Take a screenshot first: positions count in a screenshot of the window as it is."
            )
        return self._read_frame[0].to_screen_point(x, y)

    async def plan_zoom(self, left: int, top: int, right: int, bottom: int) -> Action:
        region = get_bounding_box(
            (*corner, *corner)
            for corner in (self.to_screen_point(left, top), self.to_screen_point(right, bottom))
        )
        if min(get_size(region)) < 4:
            raise ToolError("That region is too small to show.")

        async def perform_zoom() -> ToolResult:
            image = await self._take_labelled_screenshot(
                self.renderer.last_snapshot or await self.screen.take_snapshot(), region
            )
            return ToolResult(
                "Positions now count in this image, until the next screenshot.", images=(image,)
            )

        return Action("Zoom in", perform_zoom)

    async def _take_labelled_screenshot(self, snapshot: Snapshot, region: Box | None = None) -> bytes:
        screenshot = await self._desktop.take_screenshot(region)
        scale = min(screenshots.MAX_SIDE_LENGTH / max(screenshot.size), MAX_ZOOM if region else 1)
        (left, top), (width, height) = screenshot.origin, screenshot.size
        units = (1000, 1000) if self._thousandths else (round(width * scale), round(height * scale))
        self._sent_frame = Frame((left, top, left + width, top + height), units), self._get_window_identity()
        return await self._draw_labels(screenshot, snapshot, scale)

    def _is_interruption(self, before: Snapshot, after: Snapshot) -> bool:
        """Planned calls continue in an already read window of the same process, if its focus is the same."""
        if before.identity != after.identity and (
            known_snapshot := self.renderer.get_read_snapshot(after.identity)
        ):
            get_pid = self._desktop.snapshot_builder.window_pids.get
            return get_pid(before.identity) != get_pid(after.identity) or bool(
                _get_focused_keys(known_snapshot) - _get_focused_keys(after)
            )
        return super()._is_interruption(before, after)

    def _get_window_identity(self) -> Hashable:
        front = self._desktop.window_reader.state.front_window
        return front and (front.id, front.box)


def _get_focused_keys(snapshot: Snapshot) -> set[Hashable]:
    return {element.key for element in snapshot.elements if "focused" in element.states}


def build_desktop_specs(*, vision: bool, thousandths: bool, has_input: bool) -> list[ToolSpec]:
    position = {"x": INTEGER, "y": INTEGER}
    shared_specs = build_action_specs(
        DesktopObservationTools.subject, vision=False
    )  # click_at has its own schema here
    modifiers = {"modifiers": {"type": "array", "items": build_enum_schema("ctrl", "shift", "alt", "cmd")}}
    click_options = {**CLICK_OPTIONS, **(modifiers if has_input else {})}
    overrides: dict[str, dict[str, Any]] = {
        "type": {"description": "Replace the content of a field or cell."},
        "click": {"parameters": build_object_schema({"ref": INTEGER}, **click_options)},
    }
    specs = [
        ToolSpec("open_app", "Start a program, by its everyday name.", build_object_schema({"name": STRING})),
        OPEN_FILE_SPEC,
        ToolSpec("window", "Switch to a window.", build_object_schema({"number": INTEGER})),
        *(replace(spec, **overrides.get(spec.name, {})) for spec in shared_specs),
        ToolSpec("write", "Type at the cursor, replacing nothing.", build_object_schema({"text": STRING})),
        *CELL_SPECS,
        *build_observation_specs(DesktopObservationTools.subject, vision=vision),
    ]
    if vision:
        unit = "from 0 to 1000 across the screenshot" if thousandths else "in pixels of the screenshot"
        click = build_object_schema(position, **click_options)
        drag = build_object_schema({**position, "to_x": INTEGER, "to_y": INTEGER})
        region = build_object_schema(dict.fromkeys(("left", "top", "right", "bottom"), INTEGER))
        specs += [
            ToolSpec("click_at", f"Click a position, {unit}.", click),
            ToolSpec("drag_at", "Drag from one position to another.", drag),
            ToolSpec("zoom", "Enlarge a region of the screenshot.", region),
        ]
    return [spec for spec in specs if has_input or not get_action(spec.name).needs_input]


class DesktopTools(ActionTools):
    def __init__(
        self,
        screen: DesktopScreen,
        system: WindowSystem,
        secrets: SecretStore,
        file_access: FileAccess,
        *,
        vision: bool,
        thousandths: bool,
        has_input: bool,
    ) -> None:
        self._desktop_observation_tools = DesktopObservationTools(
            screen, vision=vision, thousandths=thousandths
        )
        super().__init__(self._desktop_observation_tools, secrets)
        self._document_tools = DocumentTools(screen, system, self._desktop_observation_tools, file_access)
        self._desktop = screen
        self._system = system
        self._has_input = has_input
        self._thousandths = thousandths

    def list_tools(self) -> list[Tool]:
        specs = build_desktop_specs(
            vision=self._desktop_observation_tools.vision,
            thousandths=self._thousandths,
            has_input=self._has_input,
        )
        planners: dict[str, Planner] = {
            **self.planners,
            **self._desktop_observation_tools.planners,
            **self._document_tools.planners,
            "click": self._plan_modified_click,
            "click_at": self._plan_modified_click_at,
            "open_app": self._plan_open_app,
            "window": self._plan_switch_window,
            "write": self._plan_write,
            "drag_at": self._plan_drag_at,
            "zoom": self._desktop_observation_tools.plan_zoom,
        }
        return bind_tools(
            specs, planners, self.observation_tools.trace_recorder, self.observation_tools.expand_call
        )

    def mark_results_read(self) -> None:
        self._desktop_observation_tools.mark_results_read()

    async def render_view(self) -> str:
        return await self._desktop_observation_tools.render_view()

    async def capture_thumbnail(self) -> bytes | None:
        with contextlib.suppress(ToolError):
            screenshot = await self._desktop.run_on_driver_thread(self._desktop.capture_screenshot)
            return await asyncio.to_thread(screenshots.create_thumbnail, screenshot.image)
        return None

    async def _plan_modified_click(
        self, ref: int, how: ClickType = "left", risky: bool = False, modifiers: Sequence[str] = ()
    ) -> Action:
        target = await self.observation_tools.resolve_target(ref)
        return self._build_modified_click(target, how, risky, modifiers)

    async def _plan_modified_click_at(
        self, x: int, y: int, how: ClickType = "left", risky: bool = False, modifiers: Sequence[str] = ()
    ) -> Action:
        target = await self._screen.inspect_at(self.observation_tools.to_screen_point(x, y))
        return self._build_modified_click(target, how, risky, modifiers)

    def _build_modified_click(
        self, target: Target, press: ClickType, is_flagged: bool, modifiers: Sequence[str]
    ) -> Action:
        keys = parse_modifiers(modifiers)
        if keys and press == "hover":
            raise ToolError("`modifiers` apply to a click, not to a hover.")
        operation = partial(self._desktop.click_element, target, press, keys)
        return self._build_click_action(target, press, is_flagged, operation, keys)

    async def _plan_open_app(self, name: str) -> Action:
        program = applications.find_application(name, await asyncio.to_thread(self._system.list_applications))
        summary = f"Open {program.name}"
        is_uninstaller = risk.classify_label(program.name) == "delete"
        delete_risk = (
            Risk("delete", program.name, f"{summary}? This may delete something.") if is_uninstaller else None
        )
        operation = partial(
            self._desktop.run_on_driver_thread,
            partial(self._desktop.driver.launcher.open_application, program),
        )
        return Action(summary, self._desktop_observation_tools.wrap_action(operation), delete_risk)

    async def _plan_switch_window(self, number: int) -> Action:
        window_ids = {
            window_number: window
            for window, window_number in self._desktop.snapshot_builder.window_numbers.items()
        }
        if number not in window_ids:
            raise ToolError(f"There is no window {number}. Use a number that you have been shown.")
        operation = partial(
            self._desktop.run_on_driver_thread,
            partial(self._desktop.driver.launcher.switch_to_window, window_ids[number]),
        )
        return Action(f"Switch to window {number}", self._desktop_observation_tools.wrap_action(operation))

    async def _plan_write(self, text: str) -> Action:
        if SECRET_PLACEHOLDER.search(text):
            raise ToolError("A saved secret is filled in only on its web site.")
        target = await self._screen.inspect_focus()
        displayed_text = MASKED_TEXT if target.password else text
        summary = (
            f"Type {quote_text(displayed_text if target.terminal else truncate_text(displayed_text, 80))}"
        )
        kind = risk.classify_cursor_typing(target, text)
        operation = partial(
            self._desktop.run_on_driver_thread, partial(self._desktop.driver.text_entry.write_text, text)
        )
        return Action(
            summary,
            self._desktop_observation_tools.wrap_action(operation),
            risk.build_risk(kind, summary, target),
            {"text": displayed_text},
        )

    async def _plan_drag_at(self, x: int, y: int, to_x: int, to_y: int) -> Action:
        start, end = (
            self._desktop_observation_tools.to_screen_point(x, y),
            self._desktop_observation_tools.to_screen_point(to_x, to_y),
        )
        return self._build_drag_action(
            await self._screen.inspect_at(start), await self._screen.inspect_at(end), 0, 0
        )
