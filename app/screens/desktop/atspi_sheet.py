"""Implements `Sheet` through AT-SPI, which reaches cells that are off screen."""

import contextlib
from collections.abc import Iterator

from app.loop.tool import ToolError
from app.screens.desktop.atspi_bus import CALL_ERRORS, Address, AtspiBus
from app.screens.desktop.cell_range import CellPosition, format_cell

_EDITABLE_BIT, _FOCUSED_BIT, _VISIBLE_BIT = 7, 12, 30  # AtspiStateType


class AtspiSheet:
    supports_editor = True

    def __init__(self, bus: AtspiBus, table: Address) -> None:
        self._bus = bus
        self._table = table

    def get_size(self) -> tuple[int, int]:
        with _translate_errors():
            return (
                self._bus.get_property(self._table, "Table.NRows"),
                self._bus.get_property(self._table, "Table.NColumns"),
            )

    def get_text(self, position: CellPosition) -> str:
        with _translate_errors():
            return str(self._bus.call_method(self._get_cell(position), "Text.GetText", "ii", 0, -1))

    def get_number(self, position: CellPosition) -> float | None:
        with _translate_errors():
            return float(self._bus.get_property(self._get_cell(position), "Value.CurrentValue"))

    def require_editable(self, position: CellPosition) -> None:
        if not self._has_state(position, _EDITABLE_BIT):
            raise ToolError(f"{format_cell(*position)} is protected, or the document is read-only.")

    def is_regular(self, position: CellPosition) -> bool:
        with _translate_errors():
            return self._has_state(position, _VISIBLE_BIT) and all(
                self._bus.call_method(self._table, f"Table.Get{dimension}ExtentAt", "ii", *position) == 1
                for dimension in ("Row", "Column")
            )

    def is_active(self, position: CellPosition) -> bool:
        return self._has_state(position, _FOCUSED_BIT)

    def select_cell(self, position: CellPosition) -> None:
        with _translate_errors():
            self._bus.call_method(self._table, "Selection.ClearSelection")
            self._bus.call_method(self._get_cell(position), "Component.GrabFocus")

    def set_number(self, position: CellPosition, number: float) -> bool:
        with _translate_errors():
            self._bus.set_property(self._get_cell(position), "Value.CurrentValue", "d", number)
        return True

    def is_editing(self) -> bool:
        return self._find_editor() is not None

    def set_editor_text(self, text: str) -> None:
        if not (editor := self._find_editor()):
            raise ToolError("The cell's editor has closed.")
        with _translate_errors():
            self._bus.call_method(editor, "EditableText.SetTextContents", "s", text)

    def _find_editor(self) -> Address | None:
        """Return the focused paragraph of the cell editor, which is a sibling of the table."""
        with _translate_errors():
            document = self._bus.get_property(self._table, "Accessible.Parent")
            children = self._bus.call_method(document, "Accessible.GetChildren")
        for child in set(children) - {self._table}:
            with contextlib.suppress(*CALL_ERRORS):  # a chart or an image has no paragraphs
                for paragraph in self._bus.call_method(child, "Accessible.GetChildren"):
                    if self._bus.call_method(paragraph, "Accessible.GetState")[0] >> _FOCUSED_BIT & 1:
                        return paragraph[0], paragraph[1]
        return None

    def _get_cell(self, position: CellPosition) -> Address:
        return self._bus.get_cell_address(self._table, *position)

    def _has_state(self, position: CellPosition, bit: int) -> bool:
        with _translate_errors():
            return bool(self._bus.call_method(self._get_cell(position), "Accessible.GetState")[0] >> bit & 1)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except CALL_ERRORS as error:
        raise ToolError(f"The sheet did not respond: {error or 'timeout'}") from error
