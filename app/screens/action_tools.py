"""The tools that act on a screen."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from app.loop.tool import (
    BOOLEAN,
    INTEGER,
    STRING,
    STRINGS,
    Action,
    Planner,
    ToolError,
    build_enum_schema,
    build_object_schema,
)
from app.models.model import ToolSpec
from app.protocol.limits import truncate_text
from app.screens import risk
from app.screens.dropdown import Dropdown, match_option
from app.screens.keys import Chord, parse_chord
from app.screens.observation_tools import ObservationTools
from app.screens.screen import ClickType, Target
from app.screens.secret_input import SecretInput
from app.screens.snapshot import Element, quote_text
from app.store.redaction import MASK
from app.store.secrets import SECRET_PLACEHOLDER, SecretStore

MASKED_TEXT = MASK
ENTER = Chord((), "Enter")
MAX_KEY_PRESSES = 200
CLICK_OPTIONS = {"how": build_enum_schema("left", "double", "right", "hover"), "risky": BOOLEAN}
_CLICK_VERBS: dict[ClickType, str] = {
    "left": "Click",
    "double": "Double-click",
    "right": "Right-click",
    "hover": "Point at",
}


def build_action_specs(subject: str, *, vision: bool) -> list[ToolSpec]:
    ref = {"ref": INTEGER}
    direction = build_enum_schema("down", "up", "left", "right", "top", "bottom")
    specs = [
        ToolSpec("click", "Click or hover.", build_object_schema(ref, **CLICK_OPTIONS)),
        ToolSpec(
            "type",
            "Replace the content of a field, date or slider.",
            build_object_schema({**ref, "text": STRING}, enter=BOOLEAN),
        ),
        ToolSpec("select", "Choose in a drop-down or list.", build_object_schema({**ref, "option": STRINGS})),
        ToolSpec("press", "Press keys, like ctrl+a.", build_object_schema({"keys": STRING}, times=INTEGER)),
        ToolSpec(
            "scroll",
            f"Scroll the {subject} or an area.",
            build_object_schema({"direction": direction}, **ref),
        ),
        ToolSpec(
            "drag",
            "Drag to a ref, or by pixels.",
            build_object_schema(ref, to=INTEGER, dx=INTEGER, dy=INTEGER),
        ),
    ]
    if vision:
        position = build_object_schema({"x": INTEGER, "y": INTEGER}, **CLICK_OPTIONS, dx=INTEGER, dy=INTEGER)
        specs.append(ToolSpec("click_at", "Click a screenshot pixel, or drag from it.", position))
    return specs


class ActionTools:
    def __init__(self, observation_tools: ObservationTools, secrets: SecretStore) -> None:
        self.observation_tools = observation_tools
        self._screen = observation_tools.screen
        self._secrets = secrets

    @property
    def planners(self) -> dict[str, Planner]:
        return {
            "click": self._plan_click,
            "type": self._plan_type,
            "select": self._plan_select,
            "press": self._plan_press,
            "scroll": self._plan_scroll,
            "drag": self._plan_drag,
            "click_at": self._plan_click_at,
        }

    async def _plan_click(self, ref: int, how: ClickType = "left", risky: bool = False) -> Action:
        return self._build_click_action(await self.observation_tools.resolve_target(ref), how, risky)

    async def _plan_click_at(
        self, x: int, y: int, how: ClickType = "left", risky: bool = False, dx: int = 0, dy: int = 0
    ) -> Action:
        target = await self._screen.inspect_at(self.observation_tools.to_screen_point(x, y))
        if not dx and not dy:
            return self._build_click_action(target, how, risky)
        if how != "left":
            raise ToolError("Give `how`, or `dx` and `dy` to drag, but not both.")
        return self._build_drag_action(
            target, None, *self.observation_tools.to_screen_point(dx, dy), is_flagged=risky
        )

    def _build_click_action(
        self,
        target: Target,
        press: ClickType,
        is_flagged: bool,
        operation: Callable[[], Awaitable[None]] | None = None,
        held_keys: Sequence[str] = (),
    ) -> Action:
        if target.point:
            self.observation_tools.trace_recorder.record_target(target)
        summary = f"{_CLICK_VERBS[press]} {_describe_element(target.element)}"
        summary += f" with {'+'.join(held_keys)}" if held_keys else ""
        risk_kind = risk.classify_click(target) if press in ("left", "double") else None
        perform = self.observation_tools.wrap_action(
            operation or partial(self._screen.click_element, target, press), is_drawn=_is_drawn(target)
        )
        return Action(summary, perform, risk.build_risk(risk_kind, summary, target, is_flagged))

    async def _plan_drag(self, ref: int, to: int | None = None, dx: int = 0, dy: int = 0) -> Action:
        if to is None and not dx and not dy:
            raise ToolError("Give `to`, or `dx` and `dy`.")
        destination = None if to is None else await self.observation_tools.resolve_target(to)
        return self._build_drag_action(await self.observation_tools.resolve_target(ref), destination, dx, dy)

    def _build_drag_action(
        self, source: Target, destination: Target | None, dx: float, dy: float, *, is_flagged: bool = False
    ) -> Action:
        summary = f"Drag {_describe_element(source.element)}" + (
            f" to {_describe_element(destination.element)}" if destination else ""
        )
        # A short drag acts as a click, and a drop on a trash icon deletes.
        risk_kind = (source.element.role != "draggable" and risk.classify_click(source)) or (
            destination and risk.classify_drop(destination)
        )
        operation = partial(self._screen.drag_element, source, destination, (dx, dy))
        perform = self.observation_tools.wrap_action(
            operation, is_drawn=_is_drawn(source) or (source.native and not destination)
        )
        return Action(summary, perform, risk.build_risk(risk_kind or None, summary, source, is_flagged))

    async def _plan_type(self, ref: int, text: str, enter: bool = False) -> Action:
        target = await self.observation_tools.resolve_target(ref)
        secret_input = SecretInput(self._secrets, text, target)
        await secret_input.load_values()
        display_text = MASKED_TEXT if target.password and not SECRET_PLACEHOLDER.fullmatch(text) else text

        async def type_text() -> None:
            last_field = await secret_input.type_text(
                self._screen, self.observation_tools.renderer.last_snapshot
            )
            if enter:
                await self._screen.press_keys(last_field, ENTER)

        summary = (
            f"Type "
            f"{quote_text(display_text if target.terminal else truncate_text(display_text, 80))} "
            f"into {_describe_element(target.element)}" + (" and press Enter" * enter)
        )
        risk_kind = risk.classify_typing(target, enter=enter or (target.native and "\n" in text))
        recorded_arguments = {"ref": ref, "text": display_text, **({"enter": True} if enter else {})}
        return Action(
            summary,
            self.observation_tools.wrap_action(type_text),
            risk.build_risk(risk_kind, summary, target),
            recorded_arguments,
        )

    async def _plan_select(self, ref: int, option: str) -> Action:
        target = await self.observation_tools.resolve_target(ref)
        summary = f"Choose {quote_text(option)} in {_describe_element(target.element)}"
        if (options := await self._screen.list_options(target)) is not None:
            index = match_option(option, options)
            risk_kind = risk.classify_label(options[index], link=True)
            operation = partial(self._screen.select_option, target, index)
        else:
            risk_kind = risk.classify_click(target) or risk.classify_label(option)
            operation = partial(self._open_and_click, target, option, risk_kind is not None)
        return Action(
            summary,
            self.observation_tools.wrap_action(operation),
            risk.build_risk(risk_kind, summary, target),
        )

    async def _open_and_click(self, target: Target, option: str, is_approved: bool) -> None:
        element = await Dropdown(self._screen, target).find_option(option)
        option_target = await self._screen.inspect_element(element.key)
        if risk.classify_click(option_target) and not is_approved:
            raise ToolError(f"The list is open. To use {option_target.element.label}, click it.")
        await self._screen.click_element(option_target, "left")

    async def _plan_press(self, keys: str, times: int = 1) -> Action:
        chord = parse_chord(keys)
        # A repeated Enter could activate another button, whose risk has not been classified.
        if not 1 <= times <= (1 if chord.key in ("Enter", "Space", "Delete") else MAX_KEY_PRESSES):
            raise ToolError(
                f"`times` goes from 1 to {MAX_KEY_PRESSES}, and is 1 for Enter, Space and Delete."
            )
        target = await self._screen.inspect_focus()
        self.observation_tools.trace_recorder.record_target(target)

        async def press_keys() -> None:
            for _ in range(times):
                await self._screen.press_keys(target, chord)

        display_text = MASKED_TEXT if target.password and len(str(chord)) == 1 else str(chord)
        summary = f"Press {display_text}" + (f" {times} times" if times > 1 else "")
        if target.element.name and target.element.role != "area":
            summary += f" in {_describe_element(target.element)}"
        recorded_arguments = {"keys": MASKED_TEXT} if display_text == MASKED_TEXT else None
        return Action(
            summary,
            self.observation_tools.wrap_action(press_keys),
            risk.build_risk(risk.classify_key_press(target, chord), summary, target),
            recorded_arguments,
        )

    async def _plan_scroll(self, direction: str, ref: int | None = None) -> Action:
        key = None if ref is None else self.observation_tools.renderer.get_element(ref).key
        summary = f"Scroll to the {direction}" if direction in ("top", "bottom") else f"Scroll {direction}"
        return Action(
            summary, self.observation_tools.wrap_action(partial(self._screen.scroll_view, direction, key))
        )


def _is_drawn(target: Target) -> bool:
    return target.point is not None or target.element.role == "canvas"


def _describe_element(element: Element) -> str:
    return quote_text(truncate_text(element.name, 80)) if element.name else f"the {element.role}"
