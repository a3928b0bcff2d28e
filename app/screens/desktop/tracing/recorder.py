"""Adds the document, cells, text position and changed files to the trace of each desktop step."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

import platformdirs

from app.loop.tool import ToolError
from app.protocol.actions import get_action
from app.protocol.desktop_trace import CellTrace, DesktopTrace, FileChanges, TextTrace, WindowTrace
from app.protocol.trace import Trace, ValueSource
from app.screens.desktop.cell_range import CellGrid, format_cell, parse_range
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing import text as document_text
from app.screens.desktop.tracing.dialogs import get_dialog_identity, is_tip_dialog
from app.screens.desktop.tracing.files import FileWatcher
from app.screens.desktop.tracing.sheet import Sheet, split_entry
from app.screens.document_locator import ADDRESS_PATTERN, parse_source_address
from app.screens.screen import Screen
from app.screens.snapshot import Element, Snapshot
from app.screens.tracing.provenance import MAX_SOURCES
from app.screens.tracing.recorder import TraceRecorder

LATE_WRITE_SECONDS = 1.5  # after the last snapshot; a model's reply usually takes longer
_SELECTING_TOOLS = ("click", "press")
_CELL_KEYS = re.compile(r"del(ete)?|backspace|(ctrl|control|cmd|meta)\+[bcdiuvx-]", re.I)  # act on the cell
_HARMLESS_KEYS = re.compile(r"(\w+\+)?((arrow|page)?(up|down|left|right)|home|end|tab|enter)|ctrl\+s", re.I)
type CellEntry = tuple[int, int, str, Literal["auto", "text", "formula"]]  # row, column, text, kind


class SheetScreen(Screen, Protocol):
    async def read_cells(self, cell_range: str | None = None) -> CellGrid: ...


class DesktopTraceRecorder(TraceRecorder):
    def __init__(self, screen: SheetScreen, *, is_observer: bool = False) -> None:
        """With `is_observer`, each action has already been performed when its trace is prepared."""
        super().__init__(screen)
        self._is_observer = is_observer
        self._sheet_screen = screen
        self._snapshot = self._snapshot_before_action = DesktopSnapshot(None, "")
        self._snapshot_time = 0.0
        self._window = WindowTrace()
        self._windows: dict[int, tuple[str, str]] = {}  # the document and sheet at each moment
        self._file_watcher = FileWatcher()
        self._file_changes = FileChanges()
        self._desktop_trace = DesktopTrace()
        self._text_trace: TextTrace | None = None  # of the last action
        self._typed_text = ""  # by the last action
        self._field_texts: dict[str, None] = {}  # typed outside the document's text; an ordered set
        self._sheet: Sheet | None = None  # kept while the task only clicks and fills its cells
        self._open_entry: CellEntry | None = None  # written, and not yet committed
        self._is_editing_cell = False

    async def record_snapshot(self, snapshot: Snapshot) -> None:
        await super().record_snapshot(snapshot)
        if not isinstance(snapshot, DesktopSnapshot):
            return
        if (snapshot.identity, snapshot.sheet) != (self._snapshot.identity, self._snapshot.sheet):
            self._sheet = None
        self._snapshot, self._snapshot_time = snapshot, time.monotonic()
        self._windows[self._moment] = snapshot.document, snapshot.sheet
        self._window = await asyncio.to_thread(self._inspect_window, snapshot)

    async def prepare_trace(self, tool: str, arguments: dict[str, Any]) -> None:
        await super().prepare_trace(tool, arguments)
        if not self._records_snapshots:
            return
        snapshot, action = self._snapshot, get_action(tool)
        typed_text = arguments["text"] if action.types_text else ""
        await asyncio.to_thread(self._watch_files, typed_text)
        if tool == "finish":
            await self._wait_for_late_files()
        text = snapshot.text or ""
        trace = DesktopTrace(
            before=self._window,
            shown_values=tuple(
                value for value in self._field_texts if document_text.contains_text(text, value)
            ),
        )
        if not action.read_only:
            cells = await self._trace_cells(tool, arguments)
            trace = trace.model_copy(update={"cells": cells, "earlier_files": self._file_changes})
            self._begin_action(tool, "\n" if arguments.get("keys", "").lower() == "enter" else typed_text)
            if typed_text.strip() and not (cells or self._text_trace):
                self._field_texts[typed_text.strip()] = None
            if cells and tool not in _SELECTING_TOOLS:
                sources = self._find_cell_sources(cells)
                self._pending_trace = self._pending_trace.model_copy(update={"sources": sources})
        source_cells = tuple(filter(None, map(self._describe_source_cell, self._pending_trace.sources)))
        self._desktop_trace = trace.model_copy(update={"source_cells": source_cells})

    def build_trace(self) -> Trace:
        if not self._records_snapshots:
            return super().build_trace()
        changes = {
            "after": self._window,
            "files": self._file_changes,
            "text": self._build_text_trace(),
            "status_texts": tuple(sorted(self._snapshot.status_texts)),
        }
        desktop_trace = self._desktop_trace.model_copy(update=changes)
        return super().build_trace().model_copy(update={"desktop": desktop_trace})

    def record_cells(self, grid: CellGrid) -> None:
        """Make the cells that a tool has read available as the sources of later text."""
        cells = (
            Element((row, column), "cell", format_cell(row, column), value)
            for row, values in enumerate(grid.rows, grid.top)
            for column, value in enumerate(values, grid.left)
            if value
        )
        self._screens.appendleft((self._moment, tuple(cells)))

    def _begin_action(self, tool: str, typed_text: str) -> None:
        snapshot = self._snapshot_before_action = self._snapshot
        self._file_changes, self._typed_text, self._text_trace = FileChanges(), typed_text, None
        if self.targets and (element := self.targets[-1].element).key in snapshot.body_keys:
            paragraph = element.value if tool == "click" and element.role == "paragraph" else None
            self._text_trace = TextTrace(
                digest=document_text.compute_digest(snapshot.text or ""),
                length=len(snapshot.text or ""),
                paragraph=(paragraph or "")[: document_text.MAX_CONTEXT_CHARS],
            )

    def _build_text_trace(self) -> TextTrace | None:
        before, after = self._snapshot_before_action, self._snapshot
        if not self._text_trace or before.text is None or after.text is None:
            return self._text_trace
        if before.identity != after.identity or before.text == after.text:
            return self._text_trace
        texts = before.text, after.text, self._typed_text
        changes = {"is_changed": True} | (
            {
                "cursor": document_text.find_cursor_position(*texts),
                "preceding": document_text.get_preceding_line(*texts),
            }
            if self._typed_text
            else {}
        )
        if self._typed_text.startswith(before.text) and after.text == self._typed_text and before.text:
            # `type` replaced the text with itself and an addition.
            addition = self._typed_text.removeprefix(before.text)
            changes["cursor"] = document_text.find_cursor_position(before.text, after.text, addition)
        return self._text_trace.model_copy(update=changes)

    async def _wait_for_late_files(self) -> None:
        """A program may write after its window has settled. Unrecorded, that write would not be verified."""
        deadline = self._snapshot_time + LATE_WRITE_SECONDS
        while self._window.document and self._file_changes == FileChanges() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            await asyncio.to_thread(self._collect_file_changes)

    # Files. These methods are blocking.

    def _inspect_window(self, snapshot: DesktopSnapshot) -> WindowTrace:
        self._file_watcher.watch_document(snapshot.document)
        self._collect_file_changes()
        return WindowTrace(
            title=snapshot.window_title,
            document=snapshot.document,
            is_directory=bool(snapshot.document) and Path(snapshot.document).is_dir(),
            has_content=snapshot.text is not None or bool(snapshot.sheet),
            dialog=get_dialog_identity(snapshot),
            is_tip=is_tip_dialog(snapshot),
        )

    def _watch_files(self, typed_text: str) -> None:
        """A dialog may save under the name in any of its fields, in a directory that it does not expose."""
        if not self._is_observer:
            self._collect_file_changes()
        if not (snapshot := self._snapshot).is_dialog:
            return
        names = [element.value or "" for element in snapshot.elements if element.role == "textbox"]
        directories = [
            *(str(Path(document).parent) for document, _ in self._windows.values() if document),
            *(element.name for element in snapshot.elements if Path(element.name).is_absolute()),
            *(str(Path.home()), platformdirs.user_documents_dir(), platformdirs.user_desktop_dir()),
        ]
        # A dialog's list shows directories by name only.
        entered = [element.name for element in snapshot.elements if "checked" in element.states]
        subdirectories = [str(Path(directory, name)) for directory in directories for name in entered]
        self._file_watcher.watch_names([*names, typed_text.strip()], {*directories, *subdirectories})

    def _collect_file_changes(self) -> None:
        saved, removed = self._file_watcher.collect_changes()
        self._file_changes |= FileChanges(saved=tuple(saved), removed=tuple(removed))

    # Cells.

    async def _trace_cells(self, tool: str, arguments: dict[str, Any]) -> tuple[CellTrace, ...]:
        element = self.targets[-1].element if self.targets else None
        entries = list(_list_cell_entries(tool, arguments, element, self._snapshot))
        is_editing, open_entry = self._is_editing_cell, self._open_entry
        # These leave the cell's value in its editor, so that the next text is added to it.
        self._is_editing_cell = arguments.get("keys", "").upper() == "F2" or arguments.get("how") == "double"
        self._open_entry = None
        if not entries or (is_editing and tool == "write"):
            keeps_values = tool == "scroll" or _HARMLESS_KEYS.fullmatch(arguments.get("keys", ""))
            self._sheet = self._sheet if keeps_values else None
            return ()
        if tool == "write":
            if open_entry and open_entry[:2] == entries[0][:2]:
                entries[0] = (*open_entry[:2], open_entry[2] + entries[0][2], open_entry[3])
            self._open_entry = None if arguments["text"].endswith(("\t", "\n")) else entries[-1]
        sheet = self._sheet or _build_complete_sheet(self._snapshot, entries)
        if not sheet and tool != "click":  # reading a large sheet takes seconds
            with contextlib.suppress(ToolError):
                grid = await self._sheet_screen.read_cells()
                sheet = self._sheet = Sheet.from_grid(self._snapshot.sheet, grid)
        if not sheet:
            return ()
        cells = []
        for row, column, text, kind in entries:
            changes = {"text": text, "kind": kind, "document": self._snapshot.document}
            cells.append(sheet.describe_cell(row, column).model_copy(update=changes))
            if tool not in _SELECTING_TOOLS:
                sheet.set_value(row, column, text)
        self._sheet = None if tool == "press" else self._sheet
        return tuple(cells)

    def _find_cell_sources(self, cells: Sequence[CellTrace]) -> tuple[ValueSource, ...]:
        texts = [*dict.fromkeys(cell.text for cell in cells if cell.kind != "formula")][:MAX_SOURCES]
        sources = (source for text in texts for source in self.find_sources(text, before_moment=self._moment))
        return tuple(dict.fromkeys(sources))

    def _describe_source_cell(self, source: ValueSource) -> CellTrace | None:
        if not (address := parse_source_address(source.line)):
            return None
        document, sheet_name = self._windows.get(source.moment, ("", ""))
        sheet = Sheet(sheet_name)
        for moment, lines in reversed(self._screens):
            for line in lines if moment == source.moment else ():
                if isinstance(line, Element) and _is_sheet_cell(line):
                    sheet.set_value(*parse_range(line.name)[0], line.value or "")
        changes = {"document": document, "moment": source.moment}
        return sheet.describe_cell(*parse_range(address)[0]).model_copy(update=changes)


def _is_sheet_cell(element: Element) -> bool:
    return element.role == "cell" and bool(re.fullmatch(ADDRESS_PATTERN, element.name))


def _build_complete_sheet(snapshot: DesktopSnapshot, entries: Sequence[CellEntry]) -> Sheet | None:
    """Return the cells of `snapshot` if they include `entries`, and reach from A1 to an empty margin."""
    values = {
        parse_range(cell.name)[0]: cell.value or "" for cell in snapshot.elements if _is_sheet_cell(cell)
    }
    if (0, 0) not in values or entries[0][:2] not in values:
        return None
    last_row, last_column = (max(position[axis] for position in values) for axis in (0, 1))
    if any(value and (row == last_row or column == last_column) for (row, column), value in values.items()):
        return None
    if len({row for row, _ in values}) <= last_row or max(entry[0] for entry in entries) > last_row:
        return None  # rows are hidden, or the entries continue beyond the snapshot
    sheet = Sheet(snapshot.sheet)
    for position, value in values.items():
        sheet.set_value(*position, value)
    return sheet


def _list_cell_entries(
    tool: str, arguments: dict[str, Any], element: Element | None, snapshot: DesktopSnapshot
) -> Iterator[CellEntry]:
    """Yield the cells that the call fills, or the one that it clicks or presses a key in."""
    if tool == "fill_cells":
        top, left = parse_range(arguments["start"])[0]
        for row, values in enumerate(arguments["rows"], top):
            for column, value in enumerate(values, left):
                if isinstance(value, str) and not arguments.get("parse"):
                    yield row, column, value, "text"
                elif value is not None:
                    yield _parse_entry(row, column, str(value))
        return
    is_on_cell = tool in ("type", "click") and element and _is_sheet_cell(element)
    is_at_cursor = tool == "write" or (tool == "press" and _CELL_KEYS.fullmatch(arguments["keys"]))
    address = element.name if element and is_on_cell else snapshot.active_cell if is_at_cursor else ""
    if not (snapshot.sheet and address):
        return
    if tool != "write" or arguments["text"]:
        for entry in split_entry(parse_range(address)[0], arguments.get("text", "")):
            yield _parse_entry(*entry)


def _parse_entry(row: int, column: int, text: str) -> CellEntry:
    if text.startswith("'"):
        return row, column, text[1:], "text"
    return row, column, text, "formula" if text.startswith("=") else "auto"
