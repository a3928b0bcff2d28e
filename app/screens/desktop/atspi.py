"""AT-SPI calls that xa11y lacks: a single control's state, a table's cells and a window's scale."""

import contextlib
from dataclasses import replace

from app.screens.desktop.atspi_bus import CALL_ERRORS, Address, AtspiBus
from app.screens.desktop.atspi_sheet import AtspiSheet
from app.screens.desktop.tree import AccessibilityNode
from app.screens.geometry import CoordinateTransform, intersect_boxes
from app.screens.snapshot import Box, Point

MAX_BRIEF_CELLS = 80
MAX_CELLS = 2500
_LABEL_FOR, _LABELLED_BY = 1, 2  # AtspiRelationType
_STATE_BITS = {"selected": 23, "focused": 12}
_VISIBLE_MASK = 1 << 25 | 1 << 30
_ENABLED_MASK = 1 << 8 | 1 << 24
_PASSWORD_TEXT_ROLE = 40
_MIN_SHEET_ROWS = 65536


class AtspiClient:
    def __init__(self) -> None:
        self._bus = AtspiBus()

    @classmethod
    def connect_if_running(cls) -> AtspiClient | None:
        with contextlib.suppress(*CALL_ERRORS, OSError, KeyError, RuntimeError):
            return cls()
        return None

    def close_connection(self) -> None:
        self._bus.close_connection()

    def get_placement(self, window: Address, actual_box: Box) -> CoordinateTransform:
        with contextlib.suppress(*CALL_ERRORS):
            return CoordinateTransform.from_window_bounds(self._bus.get_extents(window), actual_box)
        return CoordinateTransform()

    def get_width(self, address: Address) -> int:
        with contextlib.suppress(*CALL_ERRORS):
            return self._bus.get_extents(address)[2]
        return 0

    def get_text(self, address: Address) -> str:
        with contextlib.suppress(*CALL_ERRORS):
            return str(self._bus.call_method(address, "Text.GetText", "ii", 0, -1))
        return ""

    def is_password_field(self, address: Address) -> bool:
        """Compare the role number: for a password field, Qt reports the role name of plain text."""
        with contextlib.suppress(*CALL_ERRORS):
            return bool(self._bus.call_method(address, "Accessible.GetRole") == _PASSWORD_TEXT_ROLE)
        return False

    def get_child_count(self, address: Address) -> int:
        with contextlib.suppress(*CALL_ERRORS):
            if (count := int(self._bus.get_property(address, "Accessible.ChildCount"))) >= 0:
                return count
        return 2**31

    def get_label(self, field: Address) -> str:
        with contextlib.suppress(*CALL_ERRORS):
            return " ".join(map(self._bus.get_name, self._list_related(field, _LABELLED_BY))).strip()
        return ""

    def list_labelled_boxes(self, label: AccessibilityNode) -> list[Box]:
        with contextlib.suppress(*CALL_ERRORS):
            return [
                label.placement.transform_box(*self._bus.get_extents(address))
                for address in self._list_related(label.address, _LABEL_FOR)
            ]
        return []

    def open_sheet(self, table: AccessibilityNode) -> AtspiSheet:
        return AtspiSheet(self._bus, table.address)

    def _list_related(self, address: Address, relation_type: int) -> list[Address]:
        relations = self._bus.call_method(address, "Accessible.GetRelationSet") if address[1] else ()
        return [target for kind, targets in relations if kind == relation_type for target in targets]

    def refresh_node(self, node: AccessibilityNode) -> AccessibilityNode | None:
        with contextlib.suppress(*CALL_ERRORS):
            address = self._bus.get_cell_address(node.address, *node.cell) if node.cell else node.address
            state_bits = self._bus.call_method(address, "Accessible.GetState")[0]
            box = node.placement.transform_box(*self._bus.get_extents(address))
            if state_bits & _VISIBLE_MASK and box[0] > -1e6:
                retained_states = [state for state in node.states if state not in (*_STATE_BITS, "disabled")]
                retained_states += ["disabled"] * (not state_bits & _ENABLED_MASK)
                return replace(
                    node,
                    name=self._bus.get_name(address) or node.name,
                    box=node.box if intersect_boxes(box, node.box) == node.box else box,  # keep a clipped box
                    states=(
                        *retained_states,
                        *(state for state, bit in _STATE_BITS.items() if state_bits >> bit & 1),
                    ),
                )
        return None

    def list_cells(self, table: AccessibilityNode, *, complete: bool) -> list[AccessibilityNode]:
        """Return the visible cells of `table`. Unless `complete`, stop after a sheet's filled range."""
        cells: list[AccessibilityNode] = []
        with contextlib.suppress(*CALL_ERRORS):
            row_count, column_count = (
                self._bus.get_property(table.address, f"Table.N{dimension}")
                for dimension in ("Rows", "Columns")
            )
            is_sheet, (top, left) = row_count >= _MIN_SHEET_ROWS, self._find_first_visible_cell(table)
            last_column, max_cells = left + 2, MAX_CELLS if complete else MAX_BRIEF_CELLS
            for row in range(top, min(row_count, top + MAX_CELLS)):
                row_cells = []
                for column in range(left, min(column_count, left + MAX_BRIEF_CELLS)):
                    cell = self._read_cell(table, row, column, is_sheet)
                    if cell.box[1] >= table.box[3]:
                        return cells
                    if cell.box[0] >= table.box[2] or (is_sheet and not complete and column > last_column):
                        break
                    if visible_box := intersect_boxes(
                        cell.box, table.box
                    ):  # a hidden row or column has no size
                        row_cells.append(replace(cell, box=visible_box))
                        last_column = max(last_column, column + 1) if cell.value else last_column
                    elif cell.box[1] == cell.box[3]:
                        break
                filled_cells = [cell for cell in row_cells if (cell.value if is_sheet else cell.name)]
                is_brief = is_sheet and not complete
                cells += row_cells if is_brief else filled_cells
                if len(cells) >= max_cells or (is_brief and row_cells and not filled_cells and row > top + 1):
                    break
        return cells

    def find_cell_at(self, table: AccessibilityNode, point: Point) -> AccessibilityNode | None:
        """Return the cell of the sheet `table` at `point`, which `list_cells` may have omitted."""
        with contextlib.suppress(*CALL_ERRORS):
            if position := self._find_position_at(table, point):
                return self._read_cell(table, *position, is_sheet=True)
        return None

    def _find_first_visible_cell(self, table: AccessibilityNode) -> tuple[int, int]:
        left, top = table.box[:2]
        points = ((left + 3, top + offset * table.placement.scale) for offset in (3, 40))  # 40 skips a header
        return next(filter(None, (self._find_position_at(table, point) for point in points)), (0, 0))

    def _find_position_at(self, table: AccessibilityNode, point: Point) -> tuple[int, int] | None:
        call_method, (x, y) = self._bus.call_method, table.placement.invert_point(point)
        with contextlib.suppress(*CALL_ERRORS):
            cell = call_method(table.address, "Component.GetAccessibleAtPoint", "iiu", x, y, 0)
            index = call_method(cell, "Accessible.GetIndexInParent")
            if (row := call_method(table.address, "Table.GetRowAtIndex", "i", index)) >= 0:
                return row, max(call_method(table.address, "Table.GetColumnAtIndex", "i", index), 0)
        return None

    def _read_cell(
        self, table: AccessibilityNode, row: int, column: int, is_sheet: bool
    ) -> AccessibilityNode:
        address = self._bus.get_cell_address(table.address, row, column)
        box, name = (
            table.placement.transform_box(*self._bus.get_extents(address)),
            self._bus.get_name(address),
        )
        if box[1] < -1e6:  # GTK's position for rows below the viewport
            box = (box[0], table.box[3], box[2], table.box[3])
        if not name and not is_sheet:  # a cell that contains an icon and a label
            name = " ".join(
                filter(
                    None, map(self._bus.get_name, self._bus.call_method(address, "Accessible.GetChildren"))
                )
            )
        return replace(
            table,
            key=(table.key, row, column),
            role="cell",
            name=name,
            box=box,
            value=self.get_text(address) if is_sheet else "",
            states=(),
            editable=is_sheet,
            cell=(row, column),
            handle=None,
        )
