"""Looks for a step's row on the other pages of a list, or in the unrendered part of a virtual one."""

import contextlib
from collections.abc import Sequence

from app.loop.tool import ToolError
from app.routines.replay.errors import StepMismatchError
from app.routines.replay.snapshot_poller import SnapshotPoller
from app.routines.schema import RoutineStep
from app.screens.lists import ListRow, Pager, PagingError
from app.screens.matching import resolver, templates
from app.screens.matching.resolver import NoMatchError, NotPresentError
from app.screens.snapshot import Snapshot
from app.system.text import normalize_text
lazy from app.screens.browser.tools import BrowserTools

MAX_PAGES = 2000  # an endless list may have no end
_ROW_ROLES = ("link", "button", "checkbox", "radio", "cell", "row", "clickable", "treeitem", "draggable")


class RowSearch:
    def __init__(
        self,
        step: RoutineStep,
        values: templates.Values,
        tools: BrowserTools,
        poller: SnapshotPoller,
        *,
        keeps_ticked_rows: bool,
    ) -> None:
        """With `keeps_ticked_rows`, earlier steps have ticked boxes, which another page would lose."""
        self.summary = ""  # of a search that found nothing
        self._step = step
        self._values = values
        self._tools = tools
        self._poller = poller
        self._keeps_ticked_rows = keeps_ticked_rows
        self._has_searched = False

    async def search_once(self, snapshot: Snapshot, timeout_seconds: float) -> bool:
        """Return True if the list was searched now. Raise StepMismatchError if a page of it fails to load."""
        keys, locator = _list_row_keys(self._step, self._values), self._step.on
        rows = [element for element in snapshot.elements if element.row]
        if (
            keys is None
            or self._has_searched
            or (self._keeps_ticked_rows and any("checked" in element.states for element in rows))
            or self._poller.is_update_pending(snapshot, timeout_seconds)
            or await self._has_target(snapshot)
        ):
            return False
        # The same control in another row tells which list it is.
        anchors = (row.key for row in rows if locator and resolver.matches_name(locator, row, self._values))
        try:
            await self._search_pages(self._tools.open_pager(next(anchors, None)), keys)
        except NotPresentError:  # the list may still appear
            return False
        except PagingError as error:
            raise StepMismatchError(str(error)) from error
        self._has_searched = True
        return True

    async def _has_target(self, snapshot: Snapshot) -> bool:
        """Also True for a target that is ambiguous, disabled or still loading."""
        step = self._step
        if step.on:
            return bool(
                await resolver.find_elements(
                    self._tools.observation_tools.screen, snapshot, step.on, self._values
                )
            )
        assert step.at and step.into
        try:
            resolver.read_value(snapshot, step.at, step.into, self._values)
        except NoMatchError as error:
            return not isinstance(error, NotPresentError)
        return True

    async def _search_pages(self, pager: Pager, keys: Sequence[str]) -> None:
        async def has_row(rows: Sequence[ListRow]) -> bool:
            text = normalize_text(" ".join(row.text for row in rows))
            has_key = not keys or any(key in text for key in keys)
            return has_key and await self._has_target(await self._poller.take_snapshot())

        has_moved = await pager.rewind()
        rows = await pager.read_rows()
        if has_moved and await has_row(rows):
            return
        row_count = len(rows)
        for _ in range(MAX_PAGES):
            if (new_rows := await pager.advance()) is None:
                break
            if await has_row(new_rows):
                return
            has_moved, row_count = True, row_count + len(new_rows)
        else:
            raise PagingError(f"The row is not on the first {MAX_PAGES:,} pages of the list.")
        if has_moved:
            self.summary = f"It is in none of the list's {row_count:,} rows."
            with contextlib.suppress(ToolError):  # a model that takes over should start at the first page
                await pager.rewind()


def _list_row_keys(step: RoutineStep, values: templates.Values) -> list[str] | None:
    """Return the values that the row of `step` must contain, or None if `step` is not about a row."""
    if step.at:
        patterns = [*step.at.row, step.at.line or "", step.at.after or ""]
    elif step.on:
        patterns = [*step.on.row, *[step.on.name or ""] * (step.on.role in _ROW_ROLES)]
    else:
        return None
    names = [name for pattern in patterns for name in templates.list_variable_names(pattern)]
    keys = [normalize_text(values[name]) for name in names if name in values]
    has_row = bool(step.at.row if step.at else step.on and step.on.row)
    return keys if keys or has_row else None
