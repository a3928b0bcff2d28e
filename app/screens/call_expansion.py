"""Rewrites a screen call whose meaning is plain into the calls that the tools and routines know."""

from app.loop.tool import ToolError
from app.models.model import Json, ToolCall
from app.screens.snapshot import Element, quote_text
from app.screens.snapshot_renderer import SnapshotRenderer
from app.system.text import normalize_text

_TOGGLE_ROLES = ("checkbox", "radio", "switch")
_OFF_OPTIONS = ("off", "false", "no", "unchecked", "uncheck")


def expand_call(renderer: SnapshotRenderer, name: str, arguments: Json) -> list[ToolCall] | None:
    """Return the calls that replace this one, or None if it needs no change."""
    if arguments.get("how") == "left":
        return [ToolCall(name, {key: value for key, value in arguments.items() if key != "how"})]
    if name != "select":
        return None
    ref, option = arguments["ref"], arguments["option"]
    if (element := renderer.get_element(ref)).role in _TOGGLE_ROLES:
        options = option if isinstance(option, list) else [option]
        return [call for text in options for call in _expand_toggle(renderer, ref, element, text)]
    if isinstance(option, list):
        if len(option) > 1 and element.role != "listbox" and element.options is not None:
            raise ToolError(f"[{ref}] takes one option, but `option` has {len(option)}.")
        return [ToolCall(name, {"ref": ref, "option": text}) for text in dict.fromkeys(option)]
    return None


def _expand_toggle(renderer: SnapshotRenderer, ref: int, element: Element, option: str) -> list[ToolCall]:
    """`option` is the name of a check box or radio button, or the state that `element` should have."""
    text = normalize_text(option)
    named_refs = [
        other_ref
        for other_ref, other in renderer.shown_elements.items()
        if other.role == element.role and normalize_text(other.name) == text
    ]
    if len(named_refs) > 1 and ref not in named_refs:
        raise ToolError(f"{len(named_refs)} elements are named {quote_text(option)}. Click the right one.")
    ref = named_refs[0] if len(named_refs) == 1 else ref
    should_be_checked = bool(named_refs) or text not in _OFF_OPTIONS
    is_checked = "checked" in renderer.shown_elements.get(ref, element).states
    return [] if is_checked == should_be_checked else [ToolCall("click", {"ref": ref})]
