"""Reads and operates controls through xa11y (UI Automation, AX or AT-SPI)."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

import xa11y

from app.loop.tool import ToolError
from app.screens.desktop.field_labels import label_fields
from app.screens.desktop.node_builder import get_address
from app.screens.desktop.system import Window
from app.screens.desktop.toolbar_cache import ToolbarCache
from app.screens.desktop.tree import UNBOUNDED_BOX, AccessibilityNode, AccessibilityTree, NativeQueries
from app.screens.desktop.tree_walker import TreeWalker
from app.screens.desktop.window_matching import WindowCandidate, match_window
from app.screens.snapshot import Box

_DIALOG_ROLES = ("dialog", "alert")


def read_tree(
    window: Window,
    all_windows: Sequence[Window],
    popups: Sequence[Box],
    native_queries: NativeQueries | None,
    toolbar_cache: ToolbarCache | None,
    *,
    complete: bool,
) -> AccessibilityTree:
    """Return the visible controls of `window` and its `popups`. Empty if the program exposes none."""
    walker = TreeWalker(window, popups, native_queries, toolbar_cache, complete)
    with contextlib.suppress(xa11y.XA11yError):
        _walk_window(walker, window, all_windows, has_popups=bool(popups))
    label_fields(walker.tree, native_queries)
    return walker.tree


def _walk_window(
    walker: TreeWalker, window: Window, all_windows: Sequence[Window], *, has_popups: bool
) -> None:
    tree = walker.tree
    tree.is_dialog = window.kind == "dialog"
    app = xa11y.App.by_pid(window.pid, timeout=0)
    top_levels = _cast_elements(app.children())
    elements = [element for element, _ in _list_window_elements(app, top_levels)]
    if (index := match_window(window, all_windows, list(map(_build_candidate, elements)))) is None:
        # The program exposes its other windows, so this one may be a sheet or an alert.
        tree.is_dialog |= bool(elements)
        return
    top_level = elements[index]
    tree.is_dialog |= top_level.role in _DIALOG_ROLES or top_level.modal
    if sys.platform == "darwin":
        with contextlib.suppress(xa11y.XA11yError):
            walker.walk_menu_bar(xa11y.ShellSurface.by_kind("menu_bar", timeout=0).children())
    walker.walk_top_level(top_level)
    for other in top_levels if has_popups else ():
        if other is not top_level and other.visible and (other.role == "menu" or not other.name):
            walker.walk_popup(other)


def _cast_elements(elements: object) -> list[xa11y.Element]:
    """Work around xa11y's stubs, in which the method `App.list` shadows the builtin `list`."""
    return cast(list[xa11y.Element], elements)


def list_windows() -> Iterator[tuple[Window, bool]]:
    """Yield (window, is_active) for every program, on systems that provide no window list."""
    with _translate_errors():
        apps = xa11y.App.list()
    for app in apps:
        with contextlib.suppress(xa11y.XA11yError):
            for top_level in _cast_elements(app.children()):  # `App.windows` omits alerts
                is_dialog = top_level.role in _DIALOG_ROLES
                if top_level.visible and (is_dialog or (top_level.role == "window" and top_level.name)):
                    window = Window(
                        get_address(top_level),
                        app.pid or 0,
                        app.name,
                        top_level.name or "",
                        UNBOUNDED_BOX,
                        "dialog" if is_dialog else "normal",
                    )
                    yield window, top_level.active


def get_foreground_pid() -> int | None:
    with contextlib.suppress(xa11y.XA11yError):
        return xa11y.App.foreground(timeout=0).pid
    return None


def activate_window(window: Window, all_windows: Sequence[Window]) -> None:
    with _translate_errors():
        app = xa11y.App.by_pid(window.pid, timeout=0)
        entries = _list_window_elements(app, _cast_elements(app.children()))
        # `window` is not active yet, so an active element is a different window.
        candidates = [replace(_build_candidate(element), is_active=False) for element, _ in entries]
        if (index := match_window(window, all_windows, candidates)) is not None:
            _, top_level = entries[index]
            if top_level.minimized:
                top_level.restore()
            top_level.activate()


def press_node(node: AccessibilityNode) -> None:
    with _translate_errors():
        element = _get_element(node)
        if node.role == "textbox":
            element.focus()
        elif node.role in ("option", "tab", "cell") and "press" not in element.actions:
            element.select()
        else:
            element.press()


def set_text(node: AccessibilityNode, text: str) -> None:
    with _translate_errors():
        _get_element(node).set_value(text)


def send_text(text: str) -> None:
    """Send `text` as Unicode key events, which Windows and macOS support."""
    with _translate_errors():
        _get_input_simulator().type_text(text)


def send_key(key: str, *, down: bool) -> None:
    with _translate_errors():
        (_get_input_simulator().key_down if down else _get_input_simulator().key_up)(key)


@cache
def _get_input_simulator() -> xa11y.InputSim:
    return xa11y.input_sim()


def _get_element(node: AccessibilityNode) -> xa11y.Element:
    if not isinstance(node.handle, xa11y.Element):
        raise ToolError("That can only be used with the pointer.")
    return node.handle


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except xa11y.XA11yError as error:
        raise ToolError(f"The program did not accept that: {error}") from error


def _list_window_elements(
    app: xa11y.App, top_levels: Sequence[xa11y.Element]
) -> list[tuple[xa11y.Element, xa11y.Element]]:
    """Return (element, its top-level window) for each window, dialog and sheet of `app`."""
    elements = [top_level for top_level in top_levels if top_level.role not in ("menu", "menu_bar")]
    if sys.platform == "win32":  # `App.children` omits owned dialogs
        elements += _cast_elements(app.windows())
    entries = [(element, element) for element in elements]
    if sys.platform == "darwin":  # a sheet is a child of its window, or of another sheet
        entries += [(sheet, element) for element in elements for sheet in _find_sheets(element)]
    return entries


def _find_sheets(owner: xa11y.Element) -> Iterator[xa11y.Element]:
    with contextlib.suppress(xa11y.XA11yError):
        for child in owner.children():
            if child.role in _DIALOG_ROLES:
                yield child
                yield from _find_sheets(child)


def _build_candidate(element: xa11y.Element) -> WindowCandidate:
    handle = re.fullmatch(r"hwnd:(0x[0-9a-f]+)", element.stable_id or "")
    bounds = element.bounds if element.visible else None
    return WindowCandidate(
        int(handle[1], 16) if handle else get_address(element),
        element.name or "",
        (bounds.x, bounds.y, bounds.x + bounds.width, bounds.y + bounds.height) if bounds else None,
        element.active,
    )
