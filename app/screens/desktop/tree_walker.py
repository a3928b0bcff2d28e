"""Walks a window's xa11y elements, and collects the visible ones as nodes."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import xa11y

from app.screens.desktop.node_builder import ROLES, complete_node, get_address, get_role
from app.screens.desktop.system import Window
from app.screens.desktop.toolbar_cache import ToolbarCache
from app.screens.desktop.tree import (
    UNBOUNDED_BOX,
    AccessibilityNode,
    AccessibilityTree,
    NativeQueries,
    normalize_label,
)
from app.screens.geometry import CoordinateTransform, get_area, get_bounding_box, get_size, intersect_boxes
from app.screens.snapshot import Box

MAX_NODES = 1500
WALK_TIMEOUT_SECONDS = 15
MAX_CHILDREN = 150
MIN_VIEW_SHARE = 0.15  # of the window's area
_SKIPPED_ROLES = {"separator", "scroll_bar", "scroll_thumb", "tooltip"}
_LEAF_ROLES = {
    "button",
    "check_box",
    "radio_button",
    "switch",
    "static_text",
    "image",
    "slider",
    "text_field",
}
_NATIVE_VIEW_ROLES = ("directory pane", "layered pane")


@dataclass(frozen=True)
class _ElementGeometry:
    """An element's position, which also bounds the positions of its children."""

    key: Hashable
    clip: Box  # the visible part of `box`
    is_in_popup: bool = False
    box: Box | None = None
    y_offset: float = 0  # added to the y coordinate that the element reports
    is_in_toolbar: bool = False
    is_in_status_bar: bool = False
    menu_path: tuple[Hashable, ...] = ()


class TreeWalker:
    def __init__(
        self,
        window: Window,
        popups: Sequence[Box],
        native_queries: NativeQueries | None,
        toolbar_cache: ToolbarCache | None,
        complete: bool,
    ) -> None:
        self.tree = AccessibilityTree()
        self._window = window
        self._popups = popups
        self._native_queries = native_queries
        self._toolbar_cache = toolbar_cache
        self._complete = complete
        self._placement = CoordinateTransform()
        self._scale_factor = 1
        self._visited_keys: set[Hashable] = set()
        self._deadline = time.monotonic() + WALK_TIMEOUT_SECONDS

    def walk_top_level(self, top_level: xa11y.Element) -> None:
        children, window = top_level.children(), self._window
        if self._native_queries and window.box != UNBOUNDED_BOX:
            self._placement = self._native_queries.get_placement(get_address(top_level), window.box)
            # xa11y divides bounds by a scale estimated from the font size, even if the program is unscaled.
            for child in children:
                if child.bounds and child.bounds.width > 20:
                    self._scale_factor = max(
                        round(self._native_queries.get_width(get_address(child)) / child.bounds.width), 1
                    )
                    break
        self._visit_elements(children, _ElementGeometry(window.id, window.box))

    def walk_menu_bar(self, menus: Sequence[xa11y.Element]) -> None:
        self._visit_elements(menus, _ElementGeometry("menu bar", UNBOUNDED_BOX))

    def walk_popup(self, popup: xa11y.Element) -> None:
        self._visit_elements(
            popup.children(), _ElementGeometry("popup", get_bounding_box(self._popups), is_in_popup=True)
        )

    def _visit_elements(self, elements: Sequence[xa11y.Element], parent: _ElementGeometry) -> None:
        visible_elements = self._filter_visible(elements, parent)
        if len(visible_elements) > MAX_CHILDREN and not self._complete:
            self.tree.notes.append("a long list is cut short; use read or find for the rest")
            del visible_elements[MAX_CHILDREN:]
        has_marked_sibling = any(element.selected or element.expanded for element, _ in visible_elements)
        for element, geometry in visible_elements:
            if len(self._visited_keys) > MAX_NODES or time.monotonic() > self._deadline:
                has_too_many = len(self._visited_keys) > MAX_NODES
                reason = "the window has too many" if has_too_many else "the program is answering too slowly"
                self.tree.notes.append(f"not all controls are listed: {reason}")
                return
            if geometry.key in self._visited_keys:
                continue
            self._visited_keys.add(geometry.key)
            node = self._build_node(element, geometry) if geometry.box else None
            if node and (node.role != "text" or node.name):
                self.tree.nodes.append(node)
            is_marked = element.selected or element.expanded
            popup_geometry = _ElementGeometry(
                geometry.key,
                UNBOUNDED_BOX,
                bool(self._popups),
                y_offset=geometry.y_offset,
                menu_path=geometry.menu_path,
            )
            with contextlib.suppress(xa11y.XA11yError):  # a control can be destroyed while it is read
                if node and node.role == "menuitem":
                    # Skip closed menus, which hold most of the tree. Qt does not mark the open one.
                    if self._popups and (is_marked or not (has_marked_sibling or self._is_last_level(node))):
                        menu_path = (*geometry.menu_path, geometry.key)
                        self._visit_elements(element.children(), replace(popup_geometry, menu_path=menu_path))
                elif not element.visible:
                    self._add_formula_node(element, geometry)
                elif element.role in ("menu", "combo_box"):
                    self._visit_elements(
                        self._get_children(element, geometry),
                        replace(popup_geometry, is_in_toolbar=geometry.is_in_toolbar),
                    )
                elif element.role == "tab":  # its box covers only its label, not its page
                    if is_marked or not has_marked_sibling:
                        self._visit_elements(element.children(), replace(parent, key=geometry.key, box=None))
                elif not (node and node.role == "table" and self._try_read_large_table(node, element)):
                    self._visit_children(element, node, geometry)

    def _get_children(self, element: xa11y.Element, geometry: _ElementGeometry) -> Sequence[xa11y.Element]:
        if self._toolbar_cache and geometry.box and geometry.is_in_toolbar:
            return self._toolbar_cache.get_controls(geometry.key, geometry.clip, element.children)
        return element.children()

    def _add_formula_node(self, bar: xa11y.Element, geometry: _ElementGeometry) -> None:
        """Add the formula bar's text: a cell's own attribute truncates its formula at the first colon."""
        if native_queries := self._native_queries:
            text = normalize_label(
                " ".join(native_queries.get_text(get_address(line)) for line in bar.children())
            )
            if text.startswith(("=", "{=")):
                self.tree.nodes.append(
                    AccessibilityNode(
                        geometry.key, "text", f"Formula of the current cell: {text}", geometry.clip
                    )
                )

    def _is_last_level(self, item: AccessibilityNode) -> bool:
        """Return True if no submenu is open next to the menu that contains `item`."""
        return item.is_in_popup and len(self._popups) == 1

    def _visit_children(
        self, element: xa11y.Element, node: AccessibilityNode | None, geometry: _ElementGeometry
    ) -> None:
        if element.role in _LEAF_ROLES and node and (node.name or node.role != "button"):
            return
        first_index = len(self.tree.nodes)
        self._visit_elements(self._get_children(element, geometry), geometry)
        if not node:
            self._describe_container(element, geometry, first_index)
        elif not normalize_label(element.name) and node.role in ("button", "option", "cell"):
            descendants = self.tree.nodes[first_index:]
            if all(descendant.role in ("text", "cell") for descendant in descendants):
                name = " ".join(descendant.name for descendant in descendants if descendant.name) or node.name
                self.tree.nodes[first_index - 1 :] = [replace(node, name=name)] * bool(
                    name or node.role != "cell"
                )

    def _describe_container(
        self, element: xa11y.Element, geometry: _ElementGeometry, first_index: int
    ) -> None:
        """Record what a container, whose descendants are the nodes from `first_index` on, says about them."""
        name, descendants = normalize_label(element.name), self.tree.nodes[first_index:]
        if element.role == "web_area":
            self.tree.document_name = self.tree.document_name or element.name or ""
        elif (
            name and element.role == "group" and 0 < len(descendants) <= 2
        ):  # a field, and its drop-down button
            self.tree.group_names.update(
                {node.key: name for node in descendants if node.key not in self.tree.group_names}
            )
        elif (
            not descendants
            and geometry.box
            and (element.role == "list" or element.raw.get("atspi_role") in _NATIVE_VIEW_ROLES)
            and get_area(geometry.clip) > get_area(self._window.box) * MIN_VIEW_SHARE
        ):
            self.tree.empty_view_name = name or self.tree.empty_view_name or ""

    def _build_node(self, element: xa11y.Element, geometry: _ElementGeometry) -> AccessibilityNode | None:
        if not (role := get_role(element)):
            return None
        base_node = AccessibilityNode(
            geometry.key,
            role,
            normalize_label(element.name) or normalize_label(element.description),
            geometry.clip,
            is_in_popup=geometry.is_in_popup,
            is_in_toolbar=geometry.is_in_toolbar,
            is_in_status_bar=geometry.is_in_status_bar,
            menu_path=geometry.menu_path,
            placement=self._placement.shift_down(geometry.y_offset),
        )
        return complete_node(element, base_node, self._native_queries)

    def _filter_visible(
        self, elements: Sequence[xa11y.Element], parent: _ElementGeometry
    ) -> list[tuple[xa11y.Element, _ElementGeometry]]:
        signature_counts: Counter[Hashable] = Counter()
        visible_elements = []
        for element in elements:
            # Only AT-SPI gives each control an id. Elsewhere the key is its index among equal siblings.
            signature = (element.role, element.stable_id, element.name)
            signature_counts[signature] += 1
            key = (
                address
                if (address := get_address(element))[1]
                else hash((parent.key, signature, signature_counts[signature]))
            )
            if element.role in _SKIPPED_ROLES or not (element.visible or _is_formula_bar(element, parent)):
                continue
            if not (bounds := element.bounds):
                if element.role == "tab" or element.role not in ROLES:  # a container may have no bounds
                    visible_elements.append((element, replace(parent, key=key, box=None)))
                continue
            edges = [edge * self._scale_factor for edge in (bounds.x, bounds.y, bounds.width, bounds.height)]
            y_offset = parent.y_offset
            if len(elements) == 1 and parent.box:
                y_offset += _compute_y_offset(
                    self._placement.shift_down(y_offset).transform_box(*edges), parent.box
                )
            box = self._placement.shift_down(y_offset).transform_box(*edges)
            if visible_box := intersect_boxes(box, UNBOUNDED_BOX if element.role == "menu" else parent.clip):
                is_in_toolbar = parent.is_in_toolbar or element.role in ("toolbar", "menu_bar", "status")
                is_in_status_bar = parent.is_in_status_bar or element.role == "status"
                geometry = _ElementGeometry(
                    key,
                    visible_box,
                    parent.is_in_popup,
                    box,
                    y_offset,
                    is_in_toolbar,
                    is_in_status_bar,
                    parent.menu_path,
                )
                visible_elements.append((element, geometry))
        return sorted(visible_elements, key=lambda entry: (entry[1].clip[1], entry[1].clip[0]))

    def _try_read_large_table(self, table: AccessibilityNode, element: xa11y.Element) -> bool:
        """Return True if `table` is too large to walk, and add its visible cells where that is possible.

        A spreadsheet reports billions of cells, so its children are never requested.
        """
        if not self._native_queries:
            is_large = element.raw.get("class_name") == "XLSpreadsheetGrid" and not self._complete
        elif is_large := self._native_queries.get_child_count(table.address) > MAX_CHILDREN:
            self.tree.nodes += self._native_queries.list_cells(table, complete=self._complete)
        if is_large and not self._complete:
            self.tree.notes.append("not every cell is listed; read gives all that are in sight")
        return is_large


def _is_formula_bar(hidden_element: xa11y.Element, parent: _ElementGeometry) -> bool:
    """LibreOffice reports its formula bar as hidden, but unlike a hidden control it has bounds."""
    return (
        parent.is_in_toolbar
        and bool(hidden_element.name and hidden_element.bounds)
        and hidden_element.raw.get("atspi_role") == "panel"
    )


def _compute_y_offset(only_child: Box, parent: Box) -> float:
    """Return the offset that aligns `only_child` with a `parent` of the same size, or 0.

    LibreOffice omits the height of its menu bar from the positions that it reports.
    """
    is_same_size = only_child[0] == parent[0] and math.dist(get_size(only_child), get_size(parent)) <= 2
    return parent[1] - only_child[1] if is_same_size and abs(parent[1] - only_child[1]) < 100 else 0
