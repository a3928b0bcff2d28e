"""Performs the steps that have a `cell`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.models.model import Json
from app.routines.desktop.cell_resolver import CellResolver, render_entry, require_overwritable
from app.routines.desktop.controls import ReplayControls
from app.routines.desktop.errors import DocumentMismatchError
from app.routines.desktop.initial_state import focus_sheet, select_sheet
from app.routines.schema import Routine, RoutineStep
from app.screens.desktop.cell_range import CellPosition, format_cell
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.sheet import Sheet
from app.screens.matching.locator import Locator
from app.store.secrets import SECRET_PLACEHOLDER

MAX_GROUP_AREA = 500  # the cells of the rectangle that one call fills


@dataclass(frozen=True)
class _Entry:
    position: CellPosition
    text: str
    is_parsed: bool


class CellOperations:
    def __init__(self, routine: Routine, controls: ReplayControls) -> None:
        self._controls = controls
        self._entry_locators = [step.cell for step in routine.all_steps if step.do == "set_cell"]
        self._resolver = CellResolver()
        self._last_index = -1  # in `_entry_locators`
        self._filled_addresses: list[str] = []  # of the next `set_cell` steps, which are already performed

    def begin_entry(self, step: RoutineStep) -> None:
        """A step that does not follow the previous one belongs to a loop's next item, with new rows."""
        if step.cell in self._entry_locators[self._last_index + 1 :]:
            self._last_index = self._entry_locators.index(step.cell, self._last_index + 1)
        elif step.cell in self._entry_locators:
            self._last_index = self._entry_locators.index(step.cell)
            self._resolver.forget_new_rows()

    async def set_cell(self, step: RoutineStep, later_steps: Sequence[RoutineStep]) -> str:
        """Fill the cell of `step` and return its address.

        The directly following entries are resolved and filled with it, so that no row is left half filled.
        """
        if not self._filled_addresses:
            snapshot = await select_sheet(self._controls, step)
            sheet, entries, values = await self._read_sheet(snapshot), [], self._controls.values
            following = itertools.takewhile(lambda later: self._is_same_entry(step, later), later_steps)
            for entry_step in (step, *following):
                locator = entry_step.cell
                assert locator
                position = self._resolver.find_cell(sheet, locator, values, snapshot.document)
                entry = _Entry(position, *render_entry(entry_step.text or "", locator, values, position[0]))
                require_overwritable(sheet, locator, position, entry.text)
                sheet.set_value(*position, entry.text)
                entries.append(entry)
            await focus_sheet(self._controls, snapshot)
            for arguments in _build_fill_arguments(entries):
                await self._controls.wait_for_precondition(step)
                await self._controls.call_tool("fill_cells", arguments, changes_data=True)
            self._filled_addresses = [format_cell(*entry.position) for entry in entries]
        return self._filled_addresses.pop(0)

    async def read_cell(self, step: RoutineStep) -> str:
        _, sheet, position = await self._find_cell(step)
        if not (value := sheet.get_value(*position)):
            raise DocumentMismatchError(f"Cell {format_cell(*position)} is empty.")
        if SECRET_PLACEHOLDER.search(value):
            raise DocumentMismatchError("The value is the placeholder of a secret.")
        return value

    async def bind_address(self, step: RoutineStep) -> RoutineStep:
        """Return a click on today's cell. For a key, check that the cell is the active one."""
        snapshot, _, position = await self._find_cell(step)
        address = format_cell(*position)
        if step.do == "click":
            return step.model_copy(update={"on": Locator(role="cell", name=address)})
        if snapshot.active_cell != address:
            raise DocumentMismatchError(
                f"The active cell should be {address}, but is {snapshot.active_cell or 'none'}."
            )
        return step

    async def _read_sheet(self, snapshot: DesktopSnapshot) -> Sheet:
        if (grid := await self._controls.screen.read_cells()).is_truncated:
            raise DocumentMismatchError(
                f"The sheet is too large to search: it continues after row {grid.top + len(grid.rows):,}."
            )
        return Sheet.from_grid(snapshot.sheet, grid)

    async def _find_cell(self, step: RoutineStep) -> tuple[DesktopSnapshot, Sheet, CellPosition]:
        assert step.cell
        snapshot = await select_sheet(self._controls, step)
        sheet = await self._read_sheet(snapshot)
        return (
            snapshot,
            sheet,
            self._resolver.find_cell(sheet, step.cell, self._controls.values, snapshot.document),
        )

    def _is_same_entry(self, step: RoutineStep, later: RoutineStep) -> bool:
        """A step with an empty value may be skipped, so it is not performed in advance."""
        return bool(
            later.do == "set_cell"
            and later.cell
            and step.cell
            and later.cell.sheet == step.cell.sheet
            and (later.document and later.document.path) == (step.document and step.document.path)
            and all(self._controls.values.get(name) for name in later.referenced_names)
        )


def _build_fill_arguments(entries: Sequence[_Entry]) -> Iterator[Json]:
    """Yield the arguments of one `fill_cells` call for each run of nearby entries of the same kind."""
    groups: list[list[_Entry]] = []
    for entry in entries:
        rows, columns = _get_bounds([*groups[-1], entry] if groups else [entry])
        if (
            groups
            and groups[-1][0].is_parsed == entry.is_parsed
            and len(rows) * len(columns) <= MAX_GROUP_AREA
        ):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    for group in groups:
        (rows, columns), texts = _get_bounds(group), {entry.position: entry.text for entry in group}
        yield {
            "start": format_cell(rows.start, columns.start),
            "rows": [[texts.get((row, column)) for column in columns] for row in rows],
            "parse": group[0].is_parsed,
        }


def _get_bounds(entries: Sequence[_Entry]) -> tuple[range, range]:
    rows, columns = zip(*(entry.position for entry in entries), strict=True)
    return range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1)
