"""macOS virtual key codes."""

lazy import Quartz

from app.loop.tool import ToolError

_MODIFIER_CODES = {"Shift": 56, "Control": 59, "Alt": 58, "Meta": 55}
NAMED_KEY_CODES = {
    **dict(zip(("Enter", "Tab", "Space", "Backspace", "Escape"), (36, 48, 49, 51, 53), strict=True)),
    **dict(
        zip(
            ("Insert", "Home", "PageUp", "Delete", "End", "PageDown"),
            (114, 115, 116, 117, 119, 121),
            strict=True,
        )
    ),
    **dict(zip(("ArrowLeft", "ArrowRight", "ArrowDown", "ArrowUp"), range(123, 127), strict=True)),
    **{f"F{n}": code for n, code in enumerate((122, 120, 99, 118, 96, 97, 98, 100, 101, 109, 103, 111), 1)},
}
_US_KEYS = "asdfhgzxcv§bqweryt123465=97-80]ou[ip\0lj'k;\\,/nm.\0\0`"  # indexed by key code


def get_key_code(key: str) -> int:
    if len(key) > 1:
        return (NAMED_KEY_CODES | _MODIFIER_CODES)[key]
    # Create an event for each code, without posting it, to read its character in the user's layout.
    for code in range(len(_US_KEYS)):
        event = Quartz.CGEventCreateKeyboardEvent(None, code, True)
        if str(Quartz.CGEventKeyboardGetUnicodeString(event, 4, None, None)[1]).lower() == key:
            return code
    if key not in _US_KEYS:  # non-Latin layouts use the US key positions for shortcuts
        raise ToolError(f"This keyboard layout has no key for {key} by itself.")
    return _US_KEYS.index(key)
