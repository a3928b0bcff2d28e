"""The desktop tools that open a document, and read and fill a spreadsheet's cells."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

from app.loop.context import TaskInput
from app.loop.tool import BOOLEAN, STRING, Action, Planner, Risk, ToolError, ToolResult, build_object_schema
from app.models.model import ToolSpec
from app.protocol.limits import MAX_TOOL_RESULT_CHARS
from app.screens.desktop import applications
from app.screens.desktop.applications import Application
from app.screens.desktop.cell_range import CellGrid, CellValue, format_cell, format_column, parse_range
from app.screens.desktop.openable_files import is_granted, is_path_mentioned, resolve_document
from app.screens.desktop.screen import DesktopScreen
from app.screens.desktop.system import WindowSystem
from app.screens.desktop.tracing.recorder import DesktopTraceRecorder
from app.screens.observation_tools import ObservationTools
from app.store.secrets import SECRET_PLACEHOLDER
from app.system.file_reading import format_path
from app.system.filesystem import expand_path

MAX_GRID_CHARS = MAX_TOOL_RESULT_CHARS // 2
_ROWS_SCHEMA = {"type": "array", "items": {"type": "array", "items": {"type": ["string", "number", "null"]}}}
OPEN_FILE_SPEC = ToolSpec(
    "open_file",
    "Open a document or folder in its program.",
    build_object_schema({"path": STRING}, app=STRING),
)
CELL_SPECS = (
    ToolSpec("read_cells", "Read a sheet, or a range like A1:C9.", build_object_schema(range=STRING)),
    ToolSpec(
        "fill_cells",
        "Fill a sheet from a cell like A1. Strings stay text; parse makes them dates or formulas.",
        build_object_schema({"start": STRING, "rows": _ROWS_SCHEMA}, parse=BOOLEAN),
    ),
)


@dataclass(frozen=True)
class FileAccess:
    list_granted_directories: Callable[[], Sequence[Path]]
    data_directory: Path
    task_input: TaskInput


class DocumentTools:
    def __init__(
        self,
        screen: DesktopScreen,
        system: WindowSystem,
        observation_tools: ObservationTools,
        file_access: FileAccess,
    ) -> None:
        self._screen = screen
        self._system = system
        self._observation_tools = observation_tools
        self._file_access = file_access

    @property
    def planners(self) -> dict[str, Planner]:
        return {
            "open_file": self._plan_open_file,
            "read_cells": self._plan_read_cells,
            "fill_cells": self._plan_fill_cells,
        }

    async def _plan_open_file(self, path: str, app: str = "") -> Action:
        access = self._file_access
        directories, messages = access.list_granted_directories(), access.task_input.user_messages
        file = await asyncio.to_thread(resolve_document, path, directories, access.data_directory)
        program = await asyncio.to_thread(self._choose_program, file, app)
        is_allowed = any(is_path_mentioned(name, messages) for name in (file, expand_path(path)))
        is_allowed = is_allowed or await asyncio.to_thread(is_granted, file, directories)
        summary = f"Open {format_path(file)}"
        question = f"{summary} in {program.name}? It is outside the granted folders, and you did not name it."
        open_document = partial(
            self._screen.driver.launcher.open_document, file, program, requires_program=bool(app)
        )
        return Action(
            summary,
            self._observation_tools.wrap_action(partial(self._screen.run_on_driver_thread, open_document)),
            None if is_allowed else Risk("open", format_path(file), question),
        )

    def _choose_program(self, file: Path, name: str) -> Application:
        if not name:
            program = self._system.find_file_handler(file)
        else:
            programs = self._system.list_applications()
            instances = applications.list_instances(name, programs)
            instances.sort(key=lambda instance: (not instance.file_command, len(instance.command)))
            program = instances[0] if instances else applications.find_application(name, programs)
        names = (program.name, *program.aliases, *(Path(part).name for part in program.command[:1]))
        # Given a file, a terminal or an interpreter runs it, and a file manager may.
        if any(map(applications.is_command_runner, names)) or any(map(applications.is_interpreter, names)):
            raise ToolError(f"{program.name} would run {file.name}, and open_file never runs a file.")
        if any(map(applications.is_file_manager, names)) and not file.is_dir():
            raise ToolError(f"{program.name} opens only folders. Give the folder's path.")
        return program

    async def _plan_read_cells(self, range: str = "") -> Action:  # noqa: A002
        async def read_cells() -> ToolResult:
            grid = await self._screen.read_cells(range or None)
            cast(DesktopTraceRecorder, self._observation_tools.trace_recorder).record_cells(grid)
            return ToolResult(format_grid(grid))

        if range:
            parse_range(range)
        return Action(f"Read the cells {range}" if range else "Read the sheet", read_cells)

    async def _plan_fill_cells(self, start: str, rows: list[list[CellValue]], parse: bool = False) -> Action:
        editor, (position, _) = self._screen.driver.cell_editor, parse_range(start)
        editor.validate_rows(rows)
        if any(SECRET_PLACEHOLDER.search(value) for row in rows for value in row if isinstance(value, str)):
            raise ToolError("A saved secret is filled in only on its web site.")
        grids: list[CellGrid] = []

        def fill_cells() -> None:
            grids.append(editor.fill_cells(position, rows, parse=parse))

        async def fill_and_report() -> ToolResult:
            result = await self._observation_tools.wrap_action(
                partial(self._screen.run_on_driver_thread, fill_cells)
            )()
            return replace(result, text=f"Read back:\n{format_grid(grids[-1])}\n{result.text}", changed=True)

        end = position[0] + len(rows) - 1, position[1] + max(map(len, rows)) - 1
        cell_range = ":".join(dict.fromkeys([format_cell(*position), format_cell(*end)]))
        return Action(f"Fill {cell_range}", fill_and_report)


def format_grid(grid: CellGrid) -> str:
    """Format `grid` with one line for each row. If it is too long, say where to continue."""
    if not grid.rows:
        return "The sheet is empty."
    last_column = grid.left + len(grid.rows[0]) - 1
    lines = [f"Columns {format_column(grid.left)} to {format_column(last_column)}"]
    length, is_truncated = 0, grid.is_truncated
    for number, texts in enumerate(grid.rows, grid.top + 1):
        if length > MAX_GRID_CHARS:
            is_truncated = True
            break
        lines.append(f"{number}: {json.dumps(texts, ensure_ascii=False)}")
        length += len(lines[-1])
    if is_truncated:
        last_row = f"{grid.top + len(grid.rows)}{' or later' * grid.is_truncated}"
        lines.append(
            f"(continues from row {grid.top + len(lines)} to row {last_row}; use read_cells with a range)"
        )
    return "\n".join(lines)
