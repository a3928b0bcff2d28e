"""Tells the agent loop which calls apply to a screen, and whether an action had its expected effect."""

import re
import tomllib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache

import resources
from app.loop.screen_guide import Expectation
from app.loop.tool import ToolResult
from app.models.model import ToolCall, ToolSpec
from app.screens.observation_tools import ObservationTools
from app.screens.snapshot import Element, PageEventKind, Snapshot
from app.system.text import normalize_text

MAX_ENUMERATED_REFS = 300
_INPUT_ROLES = {"textbox", "searchbox", "spinbutton", "combobox", "listbox", "checkbox", "radio", "slider"}
_CLICK_ONLY_ROLES = {"button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "option"}
_SINGLE_CLICK_ROLES = _INPUT_ROLES | _CLICK_ONLY_ROLES  # a small model misuses `how` on these
_ROLE_FILTERS: dict[str, Callable[[str], bool]] = {
    "type": lambda role: role not in _CLICK_ONLY_ROLES,
    "select": lambda role: role in ("combobox", "listbox"),
    "drag": lambda role: role not in ("textbox", "searchbox", "combobox", "checkbox", "radio"),
}
# These do not act on what is under the pointer or has the focus.
_SCREEN_INDEPENDENT_TOOLS = {"navigate", "find", "read", "wait", "screenshot", "finish"}


async def _list_no_errors() -> Sequence[str]:
    return ()


@dataclass
class SnapshotGuide:
    observation_tools: ObservationTools
    list_errors: Callable[[], Awaitable[Sequence[str]]] = _list_no_errors  # those that the screen marks

    def narrow_tools(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        elements = self.observation_tools.renderer.shown_elements
        narrowed_tools = []
        for tool in tools:
            properties = tool.parameters.get("properties", {})
            if "ref" in tool.parameters.get("required", ()) and len(elements) <= MAX_ENUMERATED_REFS:
                accepts_role = _ROLE_FILTERS.get(tool.name, bool)
                if not (refs := [ref for ref, element in elements.items() if accepts_role(element.role)]):
                    continue
                properties = {**properties, "ref": {"enum": sorted(refs)}}
                if "how" in properties and all(elements[ref].role in _SINGLE_CLICK_ROLES for ref in refs):
                    del properties["how"]
            narrowed_tools.append(ToolSpec(tool.name, "", {**tool.parameters, "properties": properties}))
        return narrowed_tools

    def is_call_applicable(self, call: ToolCall) -> bool:
        renderer = self.observation_tools.renderer
        if call.name in _SCREEN_INDEPENDENT_TOOLS:
            return True
        ref = call.arguments.get("ref") if isinstance(call.arguments, dict) else None
        element = renderer.find_read_element(ref) if isinstance(ref, int) else None
        current_elements = renderer.last_snapshot.elements if renderer.last_snapshot else ()
        return any(current == element and not current.covered for current in current_elements)

    async def verify_expectation(self, expectation: Expectation, last_result: ToolResult) -> bool:
        renderer = self.observation_tools.renderer
        before, after = renderer.previous_snapshot, renderer.last_snapshot
        if not before or not after or not last_result.changed or after.download_pending:
            return False
        new_texts = _list_new_texts(before, after)
        if (
            after.unfinished_reads
            or any(event.kind is PageEventKind.ALERT for event in after.events)
            or any(element.covered for element in after.elements)  # a dialog is open
            or any(map(_load_failure_pattern().search, new_texts))
            or await self.list_errors()
        ):
            return False
        checks = []
        if expected_text := normalize_text(expectation.text):
            pattern = re.compile(rf"(?<![a-z0-9]){re.escape(expected_text)}(?![a-z0-9])")
            checks.append(any(pattern.search(normalize_text(text)) for text in new_texts))
        if expectation.effect == "saved":
            checks.append(
                bool(last_result.writes) and all(w.outcome == "accepted" for w in last_result.writes)
            )
        if expectation.effect == "closed":
            checks.append(self._has_target_closed(before, after))
        return bool(checks) and all(checks)

    def _has_target_closed(self, before: Snapshot, after: Snapshot) -> bool:
        """True if the control that was used is gone, and no new one asks for a further step."""
        old_keys = {element.key for element in before.elements}
        remaining_keys = {element.key for element in after.elements}
        target = self.observation_tools.last_target
        return (
            target is not None
            and bool(after.lines)
            and target.element.key not in remaining_keys
            and remaining_keys <= old_keys
        )


def _list_new_texts(before: Snapshot, after: Snapshot) -> list[str]:
    """A field's content is left out: it is there as soon as it is typed."""

    def list_texts(snapshot: Snapshot) -> list[str]:
        return [
            line.name if isinstance(line, Element) else line
            for line in snapshot.lines
            if isinstance(line, str) or line.role not in _INPUT_ROLES
        ]

    old_texts = set(list_texts(before))
    return [text for text in list_texts(after) if text not in old_texts]


@cache
def _load_failure_pattern() -> re.Pattern[str]:
    groups = tomllib.loads(resources.read_text("failure_words.toml"))
    return re.compile(rf"\b(?:{'|'.join(groups['words'])})|{'|'.join(groups['signs'])}", re.I)
