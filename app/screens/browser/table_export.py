"""The extract_table tool: reads every page of a list, and writes the rows to a file."""

import asyncio
import json
import time
from collections.abc import Sequence

from app.loop.context import TaskContext
from app.loop.tool import ToolError, ToolResult
from app.protocol.limits import truncate_text
from app.protocol.task import CallStatus
from app.protocol.trace import ListTrace
from app.screens.browser.list_table import ListTable
from app.screens.browser.pager import BrowserPager
from app.screens.lists import ListLocator
from app.screens.observation_tools import ObservationTools
from app.screens.snapshot import PageEventKind
from app.screens.task_files import TableFile

MAX_ROWS = 50_000
MAX_PAGES = 2_000
MAX_SECONDS = 600  # of active time, which leaves the task time to finish
SAMPLE_COUNT = 3
MAX_SAMPLE_CELL_LENGTH = 80
MAX_SAMPLE_LENGTH = 800


class TableExport:
    """`locator` is set in a routine, where no model could act on a warning: an incomplete export fails."""

    def __init__(
        self,
        pager: BrowserPager,
        output: TableFile,
        observation_tools: ObservationTools,
        context: TaskContext,
        locator: ListLocator | None,
    ) -> None:
        self._pager = pager
        self._output = output
        self._observation_tools = observation_tools
        self._context = context
        self._requires_all_rows = bool(locator and not locator.partial)
        self._table = ListTable()

    async def run_export(self) -> ToolResult:
        pager, table, recorder = self._pager, self._table, self._observation_tools.trace_recorder
        locator = (await pager.locate_list()).locator
        await pager.rewind()
        table.add_batch(await pager.read_batch())
        try:
            warning, status = await self._read_remaining_rows(), CallStatus.OK
        except ToolError as error:
            warning, status = f"The list is incomplete. {error}", CallStatus.FAILED
        # The model is not shown this snapshot, which would be one more page of rows.
        snapshot = await self._observation_tools.screen.take_snapshot()
        await recorder.record_snapshot(snapshot)
        if snapshot.failure and snapshot.failure.kind is PageEventKind.DENIED:
            warning, status = f"The list is incomplete. {snapshot.failure.text}", CallStatus.DENIED
        if pager.total is not None and pager.total != table.row_count:
            warning += f" The page gives a total of {pager.total}, but {table.row_count} rows were found."
        is_partial = bool(warning := warning.strip())
        recorder.record_list(ListTrace(columns=locator.columns, section=locator.section, partial=is_partial))
        if is_partial and (self._requires_all_rows or (status is not CallStatus.OK and self._output.risk)):
            status = CallStatus.FAILED if status is CallStatus.OK else status
            return ToolResult(
                f"{warning} Nothing was saved.", status, interrupts=True, writes=snapshot.writes
            )
        headings, rows = await asyncio.to_thread(self._build_redacted_rows)
        path = await self._output.write_rows([headings, *rows])
        count_text = f"{len(rows)} row{'s' * (len(rows) != 1)}"
        has_moved = snapshot != self._observation_tools.renderer.last_snapshot
        lines = [
            f"Saved {count_text} to {path}. {warning}".strip(),
            f"Columns: {_format_cells(headings)}",
            *(f"Row {number}: {_format_cells(row)}" for number, row in enumerate(rows[:SAMPLE_COUNT], 1)),
        ]
        if pager.untried_control:
            lines.append(f"If {pager.untried_control} loads more rows, call again with it as next_ref.")
        if has_moved:
            lines.append("The page has changed. Use wait to see it.")
        remark = f"{count_text}. {warning}".strip()
        return ToolResult(
            "\n".join(lines),
            status,
            changed=True,
            interrupts=has_moved,
            remark=remark,
            writes=snapshot.writes,
        )

    async def _read_remaining_rows(self) -> str:
        """Return a message if a limit stopped the export."""
        pager, table, context = self._pager, self._table, self._context
        deadline = time.monotonic() - context.user_wait_seconds + MAX_SECONDS
        while batch := await pager.load_next_batch():
            limits = {
                f"{MAX_ROWS} rows": table.row_count >= MAX_ROWS,
                f"{MAX_PAGES} pages": pager.page_count > MAX_PAGES,
                f"{MAX_SECONDS} seconds": time.monotonic() - context.user_wait_seconds > deadline,
            }
            if limit := next((name for name, is_reached in limits.items() if is_reached), None):
                return f"The list has more rows: the export stopped at its limit of {limit}."
            table.add_batch(batch)
            progress = min(table.row_count / pager.total, 1) if pager.total else None
            context.set_activity(f"Reading the table: {table.row_count} rows", progress)
        return ""

    def _build_redacted_rows(self) -> tuple[list[str], list[list[str]]]:
        headings, rows = self._table.build_rows()
        redact = self._context.redact_secrets
        text = "\n".join("\n".join(row) for row in rows)
        return headings, rows if redact(text) == text else [list(map(redact, row)) for row in rows]


def _format_cells(cells: Sequence[str]) -> str:
    texts = [truncate_text(text, MAX_SAMPLE_CELL_LENGTH) for text in cells]
    return truncate_text(json.dumps(texts, ensure_ascii=False), MAX_SAMPLE_LENGTH)
