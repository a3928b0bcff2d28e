"""Reads and fills ranges of the visible sheet. Every method is blocking."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.loop.tool import ToolError
from app.protocol.limits import truncate_text
from app.screens.desktop.cell_range import CellGrid, CellPosition, CellValue, format_cell
from app.screens.desktop.controller import FOCUS_TIMEOUT_SECONDS, WindowController
from app.screens.desktop.input_sender import RESPONSE_TIMEOUT_SECONDS
from app.screens.desktop.sheet import Sheet, read_range, require_within_sheet
from app.screens.desktop.system import Window
from app.screens.desktop.text_entry import TextEntry
from app.screens.desktop.visible_sheet import VisibleSheet
from app.screens.geometry import get_centre
from app.screens.keys import Chord
from app.screens.snapshot import quote_text

MAX_FILL_CELLS = 2000
MAX_CELL_CHARS = 10_000
MAX_RUN_LENGTH = 25  # cells typed between two read-backs; each read-back makes the program repaint
MAX_EXACT_INTEGER = 10**15  # a spreadsheet keeps 15 digits
FORMULA_PREFIXES = ("=", "+", "-", "@")
_NUMBER_LIKE = re.compile(r"(?![^\W\d]).*\d|(?:true|false)$", re.I | re.S)
_ENTER, _TAB, _DELETE, _EDIT = (Chord((), key) for key in ("Enter", "Tab", "Delete", "F2"))


@dataclass(frozen=True)
class _Entry:
    position: CellPosition
    value: str | int | float
    is_parsed: bool  # the program may convert a string to a number, date or formula

    @property
    def typed_text(self) -> str:
        """The keys of the first attempt. A leading apostrophe keeps a text from being converted."""
        if "\n" in (text := str(self.value)):
            return ""
        needs_prefix = text.startswith((*FORMULA_PREFIXES, "'")) or _NUMBER_LIKE.match(text)
        return f"'{text}" if needs_prefix and isinstance(self.value, str) and not self.is_parsed else text

    @property
    def is_formula(self) -> bool:
        return self.typed_text.startswith(FORMULA_PREFIXES)

    def list_exact_inputs(self) -> list[str]:
        """Return the inputs to try, in order, for a value that the first attempt did not produce."""
        if not isinstance(text := self.value, str):
            return [str(text).replace(".", ",")]  # the program may expect a decimal comma
        if self.is_parsed or not text:
            return [text]
        # LibreOffice 7 removes the apostrophe only before a number. The last input is a constant formula.
        inputs = [text, f"'{text}", '="{}"'.format(text.replace('"', '""'))]
        return inputs[1:] if text.startswith(FORMULA_PREFIXES) else inputs

    def is_stored_in(self, sheet: Sheet) -> bool:
        text, number = sheet.get_text(self.position), sheet.get_number(self.position)
        if not isinstance(self.value, str):
            return bool(text) and (number is None or math.isclose(number, self.value, rel_tol=1e-14))
        if self.is_parsed and self.value:
            is_converted = number or (text and not re.search(r"[^\W\d]", self.value))
            return bool(self.is_formula or is_converted) or text in (self.value, self.value.removeprefix("'"))
        return text == self.value and not number


class CellEditor:
    def __init__(self, controller: WindowController, text_entry: TextEntry) -> None:
        self._controller = controller
        self._text_entry = text_entry

    def read_cells(self, cell_range: str | None) -> CellGrid:
        return read_range(
            self._open_sheet(), cell_range, self._controller.input_monitor.require_input_allowed
        )

    def validate_rows(self, rows: Sequence[Sequence[CellValue]]) -> None:
        values = [value for row in rows for value in row]
        if not 0 < len(values) <= MAX_FILL_CELLS or all(value is None for value in values):
            raise ToolError(f"`rows` must hold from 1 to {MAX_FILL_CELLS:,} values.")
        for value in values:
            if isinstance(value, str):
                if "\t" in self._text_entry.validate_text(value) or len(value) > MAX_CELL_CHARS:
                    raise ToolError(f"A cell's text has no tab, and at most {MAX_CELL_CHARS:,} characters.")
            elif value is not None and not abs(value) < (
                MAX_EXACT_INTEGER if type(value) is int else math.inf
            ):
                raise ToolError(
                    "A number must be finite, and have at most 15 digits. Give a longer one as text."
                )

    def fill_cells(
        self, start: CellPosition, rows: Sequence[Sequence[CellValue]], *, parse: bool
    ) -> CellGrid:
        """Enter `rows` from the cell `start`, check every value, and return the range as it is displayed."""
        controller, (top, left) = self._controller, start
        entries = [
            _Entry((row, column), value.replace("\r\n", "\n") if isinstance(value, str) else value, parse)
            for row, values in enumerate(rows, top)
            for column, value in enumerate(values, left)
            if value is not None
        ]
        end = top + len(rows) - 1, left + max(map(len, rows)) - 1
        sheet, window = self._open_sheet(), controller.begin_action()
        require_within_sheet(sheet, end)
        if sheet.is_editing():
            raise ToolError("Not done: a cell is being edited. Press Enter or Escape first.")
        for entry in entries:
            sheet.require_editable(entry.position)
        self._focus_sheet(window)
        with controller.input_sender.prepare_keyboard(window):
            typed_entries = [entry for entry in entries if not self._try_set_number(sheet, entry)]
            self._type_entries(sheet, window, typed_entries)
        texts = (
            tuple(sheet.get_text((row, column)) for column in range(left, end[1] + 1))
            for row in range(top, end[0] + 1)
        )
        return CellGrid(top, left, tuple(texts))

    def _open_sheet(self) -> Sheet:
        controller = self._controller
        controller.get_observed_window()
        if not (native_queries := controller.system.native_queries):
            return VisibleSheet(controller)
        if not (table := controller.window_reader.state.tree.sheet_node):
            raise ToolError("The front window shows no spreadsheet.")
        return native_queries.open_sheet(table)

    def _focus_sheet(self, window: Window) -> None:
        """Click the sheet if another control, such as the name box, would receive the keys."""
        tree = self._controller.window_reader.state.tree
        if (table := tree.sheet_node) and not tree.active_cell:
            cell = next(node for node in reversed(tree.nodes) if node.cell and node.address == table.address)
            self._controller.input_sender.click_and_wait(window, get_centre(cell.box))

    def _select_cell(self, sheet: Sheet, position: CellPosition) -> None:
        sheet.select_cell(position)
        self._controller.wait_until(
            lambda: sheet.is_active(position),
            FOCUS_TIMEOUT_SECONDS,
            f"{format_cell(*position)} did not take the focus. It may be part of a merged cell.",
        )

    def _try_set_number(self, sheet: Sheet, entry: _Entry) -> bool:
        self._controller.input_monitor.require_input_allowed()
        return (
            not isinstance(entry.value, str)
            and sheet.set_number(entry.position, entry.value)
            and entry.is_stored_in(sheet)
        )

    def _type_entries(self, sheet: Sheet, window: Window, entries: Sequence[_Entry]) -> None:
        # Arrow keys cannot step between cells: LibreOffice handles one after the keys that follow it.
        row_count, column_count = (len({entry.position[axis] for entry in entries}) for axis in (0, 1))
        is_horizontal = is_step_known = column_count > row_count
        for run in _split_into_runs(entries, sheet, axis=int(is_horizontal)):
            while run:
                count = len(run) if is_step_known else 1
                self._type_run(sheet, window, run[:count], _TAB if is_horizontal else _ENTER)
                if len(run) > count:  # a setting determines where Enter moves to
                    is_step_known = sheet.is_active(run[count].position)
                self._verify_run(sheet, window, run[:count])
                del run[:count]

    def _type_run(self, sheet: Sheet, window: Window, run: Sequence[_Entry], step_key: Chord) -> None:
        sender = self._controller.input_sender
        self._select_cell(sheet, run[0].position)
        for entry in run:
            sender.write_text(window, entry.typed_text)
            sender.press_chord(
                window, _DELETE
            )  # discards a completion, or clears the cell if there is no text
            if entry.typed_text:
                sender.press_chord(window, step_key)
            else:
                self._controller.window_reader.wait_until_idle(window)
            self._wait_for_sheet(window, entry)

    def _verify_run(self, sheet: Sheet, window: Window, run: Sequence[_Entry]) -> None:
        for entry in run:
            if not (
                entry.is_stored_in(sheet)
                or any(
                    self._try_exact_input(sheet, window, entry, text) for text in entry.list_exact_inputs()
                )
            ):
                actual, expected = (
                    quote_text(truncate_text(str(value), 80))
                    for value in (sheet.get_text(entry.position), entry.value)
                )
                raise ToolError(
                    f"{format_cell(*entry.position)} shows {actual} instead of {expected}. "
                    "The range is only partly filled."
                )

    def _try_exact_input(self, sheet: Sheet, window: Window, entry: _Entry, text: str) -> bool:
        """Enter `text` without autocorrect, which does not run while text is selected."""
        if text and sheet.get_text(entry.position) == text:  # this input has been tried
            return False
        controller, sender = self._controller, self._controller.input_sender
        self._select_cell(sheet, entry.position)
        if sheet.supports_editor:
            sender.press_chord(window, _EDIT)
            controller.wait_until(
                sheet.is_editing, FOCUS_TIMEOUT_SECONDS, f"F2 did not edit {format_cell(*entry.position)}."
            )
            sender.write_text(window, "x")  # only a key marks the cell as modified
            self._wait_for_sheet(window, entry)
            sheet.set_editor_text(text)
            sender.press_chord(window, Chord((sender.command_modifier,), "a"))
            controller.window_reader.wait_until_idle(window)
        elif "\n" not in text:
            sender.write_text(window, text)
        sender.press_chord(window, _ENTER)
        self._wait_for_sheet(window, entry)
        return entry.is_stored_in(sheet)

    def _wait_for_sheet(self, window: Window, entry: _Entry) -> None:
        """Wait until the keys are processed. A dialog, such as a validity error, must get no more keys."""
        system, address = self._controller.system, format_cell(*entry.position)
        if not system.wait_for_response(window, RESPONSE_TIMEOUT_SECONDS):
            raise ToolError(
                f"{window.program} stopped responding at {address}. The range is only partly filled."
            )
        if system.get_active_window_id() != window.id:
            raise ToolError(f"Another window opened at {address}. The range is only partly filled.")


def _split_into_runs(entries: Sequence[_Entry], sheet: Sheet, *, axis: int) -> Iterator[list[_Entry]]:
    """Group `entries` into runs of cells that are adjacent along `axis`: 0 is down, and 1 is right."""
    run: list[_Entry] = []
    for entry in sorted(entries, key=lambda entry: (entry.position[1 - axis], entry.position[axis])):
        # A formula can open a correction dialog, which must get no keys.
        is_steppable = entry.typed_text and not entry.is_formula and sheet.is_regular(entry.position)
        if run and not (is_steppable and _is_next_cell(run[-1], entry, axis) and len(run) < MAX_RUN_LENGTH):
            yield run
            run = []
        if is_steppable:
            run.append(entry)
        else:
            yield [entry]
    if run:
        yield run


def _is_next_cell(previous: _Entry, entry: _Entry, axis: int) -> bool:
    offset = tuple(a - b for a, b in zip(entry.position, previous.position, strict=True))
    return offset == (1 - axis, axis)
