"""Implements `Sheet` with the cells that are on screen, for systems without native queries."""

from app.loop.tool import ToolError
from app.screens.desktop.cell_range import CellPosition, format_cell, match_cell
from app.screens.desktop.controller import WindowController
from app.screens.desktop.tree import AccessibilityNode
from app.screens.geometry import get_centre


class VisibleSheet:
    """A cell is a node whose name is its address."""

    supports_editor = False

    def __init__(self, controller: WindowController) -> None:
        self._controller = controller
        self._cells = self._read_cells()
        self._is_stale = False
        if not self._cells:
            raise ToolError("The front window shows no spreadsheet.")

    def get_size(self) -> tuple[int, int]:
        return max(row for row, _ in self._cells) + 1, max(column for _, column in self._cells) + 1

    def get_text(self, position: CellPosition) -> str:
        if self._is_stale:
            self._controller.has_acted = True
            self._cells, self._is_stale = self._read_cells(), False
        return self._get_node(position).value

    def get_number(self, position: CellPosition) -> float | None:
        return None

    def require_editable(self, position: CellPosition) -> None:
        self._get_node(position)

    def is_regular(self, position: CellPosition) -> bool:
        return False

    def is_active(self, position: CellPosition) -> bool:
        return self._controller.has_focus(self._get_node(position))

    def select_cell(self, position: CellPosition) -> None:
        controller, self._is_stale = self._controller, True
        point = get_centre(controller.refresh_node(self._get_node(position).key).box)
        controller.input_sender.click_and_wait(controller.get_observed_window(), point)

    def set_number(self, position: CellPosition, number: float) -> bool:
        return False

    def is_editing(self) -> bool:
        return False

    def set_editor_text(self, text: str) -> None:
        raise NotImplementedError("VisibleSheet.supports_editor is False")

    def _read_cells(self) -> dict[CellPosition, AccessibilityNode]:
        nodes = self._controller.read_state(complete=True).tree.nodes
        return {
            position: node for node in nodes if node.role == "cell" and (position := match_cell(node.name))
        }

    def _get_node(self, position: CellPosition) -> AccessibilityNode:
        if position not in self._cells:
            raise ToolError(f"{format_cell(*position)} is not on screen. Scroll to it first.")
        return self._cells[position]
