"""Reads the role, value and states of one xa11y element."""

import re
from dataclasses import replace

import xa11y

from app.screens.desktop.tree import AccessibilityNode, NativeQueries, normalize_label

ROLES = {
    **{role: role for role in ("button", "link", "tab", "slider", "switch", "table")},
    **{role: role.replace("_", "") for role in ("check_box", "combo_box", "menu_item", "spin_button")},
    **dict.fromkeys(("text_field", "text_area"), "textbox"),
    **dict.fromkeys(("static_text", "heading", "status", "progress_bar", "image"), "text"),
    "radio_button": "radio",
    "list_item": "option",
    "tree_item": "treeitem",
    "table_cell": "cell",
}
_NATIVE_ROLES = {
    **dict.fromkeys(("menu", "check menu item", "radio menu item"), "menuitem"),
    **dict.fromkeys(("table column header", "toggle button"), "button"),
    "paragraph": "paragraph",
    "desktop icon": "option",
}
_VALUE_ROLES = {"textbox", "paragraph", "cell", "combobox", "slider", "spinbutton"}
PASSWORD_PATTERN = re.compile(r"password|passwor[dt]|securetext|mot de passe|contraseña|пароль|密码", re.I)
_TERMINAL_PATTERN = re.compile(r"terminal|терминал|ターミナル|终端|終端|터미널", re.I)


def get_address(element: xa11y.Element) -> tuple[str, str]:
    raw = element.raw
    return str(raw.get("bus_name", "")), str(raw.get("object_path", ""))


def get_role(element: xa11y.Element) -> str | None:
    """Return the role of `element` in a snapshot, or None if it is only a container."""
    native_role = str(element.raw.get("atspi_role", ""))
    if native_role == "icon" and element.focusable:
        native_role = "desktop icon"
    return _NATIVE_ROLES.get(native_role) or ROLES.get(element.role)


def complete_node(
    element: xa11y.Element, node: AccessibilityNode, native_queries: NativeQueries | None
) -> AccessibilityNode | None:
    """Return `node`, which has the role, name and position of `element`, with its other properties."""
    role, name, value = node.role, node.name, element.value or ""
    if role == "text":
        text = name if element.role == "image" else normalize_label(value) or name
        return replace(node, name=text, address=get_address(element))
    if role == "menuitem" and not name:
        return None
    raw, address = element.raw, get_address(element)
    if role == "paragraph" and native_queries:
        value = native_queries.get_text(address)
    class_names = " ".join(
        str(raw.get(field, "")) for field in ("atspi_role", "class_name", "ax_role", "ax_subrole")
    )
    is_password = role == "textbox" and bool(
        PASSWORD_PATTERN.search(f"{class_names} {name}")
        or (native_queries and native_queries.is_password_field(address))
    )
    states = {
        "checked": element.checked == "on",
        "selected": element.selected,
        "expanded": element.expanded,
        "disabled": not element.enabled,
        "readonly": role == "textbox" and not element.editable,
        "focused": element.focused,
        "password": is_password,
    }
    return replace(
        node,
        value=value if role in _VALUE_ROLES and not is_password and normalize_label(value) != name else "",
        states=tuple(state for state, is_set in states.items() if is_set),
        editable=element.editable,
        multiline=element.role == "text_area" or role == "paragraph",
        is_password=is_password,
        is_terminal=raw.get("atspi_role") == "terminal"
        or (role == "textbox" and bool(_TERMINAL_PATTERN.match(name))),
        address=address,
        handle=element,
    )
