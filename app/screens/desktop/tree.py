"""A platform-independent model of a window's controls."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Protocol

from app.screens.desktop.sheet import Sheet
from app.screens.geometry import CoordinateTransform
from app.screens.snapshot import Box, Point

UNBOUNDED_BOX: Box = (-1e6, -1e6, 1e6, 1e6)  # excludes -2**31, where GTK positions hidden widgets
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def normalize_label(name: str | None) -> str:
    return " ".join(_DIRECTION_MARKS.sub("", name or "").split())


@dataclass(frozen=True)
class AccessibilityNode:
    key: Hashable
    role: str  # "text" is static text
    name: str
    box: Box  # the visible part
    value: str = ""
    states: tuple[str, ...] = ()
    editable: bool = False
    multiline: bool = False
    is_password: bool = False
    is_terminal: bool = False
    is_in_popup: bool = False  # in an open menu or list
    is_in_toolbar: bool = False  # or in a menu bar or status bar
    is_in_status_bar: bool = False
    menu_path: tuple[Hashable, ...] = ()  # the keys of the menu items that lead to it, outermost first
    address: tuple[str, str] = ("", "")  # on the AT-SPI bus
    cell: tuple[int, int] | None = None  # (row, column); `address` is then that of the table
    placement: CoordinateTransform = field(default_factory=CoordinateTransform)
    handle: Any = field(default=None, compare=False)


@dataclass
class AccessibilityTree:
    nodes: list[AccessibilityNode] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_dialog: bool = False
    document_name: str = ""  # the name of the document element, which may contain the file's URL
    group_names: dict[Hashable, str] = field(default_factory=dict)  # by node key: of a small enclosing group
    empty_view_name: str | None = None  # set if a large view exposes no items
    active_cell: tuple[int, int] | None = None  # (row, column), while a sheet has the focus

    @property
    def sheet_node(self) -> AccessibilityNode | None:
        """The table of a spreadsheet, on a system with native queries."""
        table_addresses = {node.address for node in self.nodes if node.cell and node.editable}
        return next(
            (node for node in self.nodes if node.role == "table" and node.address in table_addresses), None
        )

    @property
    def focused_node(self) -> AccessibilityNode | None:
        """The node that receives keys: the selected item of an open menu, else the focused node."""
        selected = [node for node in self.nodes if node.is_in_popup and "selected" in node.states]
        focused = [node for node in self.nodes if "focused" in node.states and not node.cell]
        return next(reversed(selected or focused), None)


class NativeQueries(Protocol):
    """Platform queries that are faster or more accurate than a walk of the accessibility tree."""

    def get_placement(self, window: tuple[str, str], actual_box: Box) -> CoordinateTransform: ...

    def get_width(self, address: tuple[str, str]) -> int: ...

    def get_text(self, address: tuple[str, str]) -> str: ...

    def is_password_field(self, address: tuple[str, str]) -> bool: ...

    def get_child_count(self, address: tuple[str, str]) -> int: ...

    def get_label(self, field: tuple[str, str]) -> str:
        """Return the text of the label that the element at `field` declares, or ""."""

    def list_labelled_boxes(self, label: AccessibilityNode) -> list[Box]:
        """Return the boxes of the elements that `label` declares itself to be the label of."""

    def open_sheet(self, table: AccessibilityNode) -> Sheet: ...

    def find_cell_at(self, table: AccessibilityNode, point: Point) -> AccessibilityNode | None: ...

    def list_cells(self, table: AccessibilityNode, *, complete: bool) -> list[AccessibilityNode]: ...

    def refresh_node(self, node: AccessibilityNode) -> AccessibilityNode | None: ...
