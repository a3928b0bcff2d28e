"""A batch that was requested in chat: completes its column mapping, shows a preview, and runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.agent.registry import TaskRegistry
from app.agent.routine_service import RoutineService
from app.automation.batch.runner import BatchRunner
from app.automation.confirmation import request_confirmation
from app.automation.keeping import RoutineKeeper, format_warnings
from app.loop.context import TaskContext, TaskFailed
from app.mcp.files.spreadsheets.headings import normalize_heading
from app.protocol.automation import (
    AmbiguousRowsError,
    Batch,
    BatchRequest,
    DuplicateRowsError,
    is_confirmation,
    is_keepable,
)
from app.protocol.limits import format_single_line, truncate_text
from app.protocol.task import Task
from app.screens.snapshot import quote_text

MAX_LISTED_ROWS = 3
NOT_CONFIRMED_MESSAGE = "No row was run, because you did not confirm it."


@dataclass
class BatchConfirmation:
    registry: TaskRegistry
    routines: RoutineService
    batches: BatchRunner
    keeper: RoutineKeeper
    request: BatchRequest
    previous_tasks: Sequence[Task]  # of the conversation; they may have done some of the rows
    has_started: bool = False

    async def run_task(self, task: Task, context: TaskContext) -> str:
        """Keep `task` as a routine, and run that. The routine is deleted again if no batch starts."""
        name = await self.keeper.find_unused_name(task.instruction)
        name = (await self.routines.create_from_task(task.id, name)).name
        try:
            return await self.run_routine(name, context, [f'The last task is kept as the routine "{name}".'])
        finally:
            if not self.has_started:
                await self.routines.delete_routine(name)

    async def run_routine(self, name: str, context: TaskContext, notes: Sequence[str] = ()) -> str:
        context.task_input.read_local_data = True
        if not await self._complete_mapping(name, context):
            return NOT_CONFIRMED_MESSAGE
        if not (preview := await self._load_preview(name, context)):
            return NOT_CONFIRMED_MESSAGE
        if (row_numbers := await self._find_repeated_rows(preview)) and await request_confirmation(
            context,
            f"Row {', '.join(map(str, row_numbers))} has the values of a task that was just done in this "
            "conversation. Leave it out, so that it is not done twice?",
        ):
            self.request = self.request.model_copy(
                update={"skip_rows": [*self.request.skip_rows, *row_numbers]}
            )
            preview = await self.batches.preview_batch(name, self.request)
        if not preview.to_do:
            return f"No row of {Path(self.request.path).name} is left to run. {preview.summary}"
        warnings = format_warnings(await self.routines.get_routine(name))
        if not await request_confirmation(context, "\n".join([*_format_preview(preview), *notes, *warnings])):
            return NOT_CONFIRMED_MESSAGE
        if (await self.batches.preview_batch(name, self.request)).rows != preview.rows:
            raise TaskFailed("No row was run, because the rows changed after the preview. Ask again.")
        self.has_started = True
        # A later "go on with those rows" must find this routine, which holds the record of the rows.
        (await self.registry.require_live_task(context.task.id)).update_task(routine=preview.routine)
        await self.batches.start_batch(name, self.request, context.task.id)
        batch = await self.batches.monitor_batch(
            preview.routine, partial(_show_progress, context, preview.to_do)
        )
        context.add_file(batch.results or "")
        unfinished_rows = [row for row in batch.rows if row.status in ("failed", "unsure")]
        report = "\n".join(
            [
                " ".join(filter(None, [batch.summary, batch.problem])),
                *(
                    f"Row {row.number}: {truncate_text(row.outcome, 300)}"
                    for row in unfinished_rows[:MAX_LISTED_ROWS]
                ),
                f"Results: {batch.results}",
            ]
        )
        if not batch.is_complete:
            raise TaskFailed(report)
        return report

    async def _complete_mapping(self, name: str, context: TaskContext) -> bool:
        """Ask about each parameter that has no column and no value. Return False if the user declines."""
        request, routine = self.request, (await self.routines.get_routine(name)).require_routine()
        table = await self.batches.get_table_info(name, request.path, request.sheet)
        headings = {normalize_heading(heading): heading for heading in table.headings}
        # The model has not seen the file, nor the parameters of a routine that was kept just now.
        columns = {
            parameter: headings[key]
            for parameter, heading in request.columns.items()
            if parameter in routine.parameters and (key := normalize_heading(heading)) in headings
        }
        params = {key: value for key, value in request.params.items() if key not in columns}
        matched_names = table.matched.keys() - request.columns.keys()
        for parameter, definition in routine.parameters.items():
            if parameter in columns or parameter in params or parameter in matched_names:
                continue
            example = (
                f", such as {quote_text(truncate_text(definition.default, 60))}" if definition.default else ""
            )
            answer = await context.ask_user(
                f'Which column holds "{parameter}"{example}? The columns are: '
                f"{truncate_text(', '.join(table.headings), 500)}. Any other answer is used for every row."
            )
            if answer is None:
                return False
            if heading := headings.get(normalize_heading(answer)):
                columns[parameter] = heading
            else:
                params[parameter] = answer
        self.request = request.model_copy(update={"columns": columns, "params": params})
        return True

    async def _find_repeated_rows(self, batch: Batch) -> list[int]:
        """Return the pending rows whose values an earlier task of the conversation has already saved."""
        parameters = (await self.routines.get_routine(batch.routine)).require_routine().parameters
        defaults = {name: parameter.default or "" for name, parameter in parameters.items()}
        saved_values = []
        for task in self.previous_tasks:
            is_replay = task.routine == batch.routine and not (task.dry_run or is_confirmation(task))
            is_source = is_keepable(task) and any(
                value and value in task.instruction for value in defaults.values()
            )
            if task.status == "completed" and (is_replay or is_source):
                steps = (await self.registry.get_task(task.id)).steps
                if task.channel != "browser_use" or any(step.writes for step in steps):
                    saved_values.append(defaults | task.params)
        return [
            row.number
            for row in batch.rows
            if row.status == "waiting"
            and any(
                all(row.values[name] == values[name] for name in batch.columns) for values in saved_values
            )
        ]

    async def _load_preview(self, name: str, context: TaskContext) -> Batch | None:
        """Return None if the user declines to leave out rows that are ambiguous or were already run."""
        while True:
            try:
                return await self.batches.preview_batch(name, self.request)
            except (AmbiguousRowsError, DuplicateRowsError) as error:
                if not await request_confirmation(context, f"{error}\nLeave out these rows?"):
                    return None
                self.request = self.request.model_copy(
                    update={"skip_rows": [*self.request.skip_rows, *error.row_numbers]}
                    if isinstance(error, AmbiguousRowsError)
                    else {"resume": True}
                )


def _format_preview(batch: Batch) -> list[str]:
    pending_rows = [row for row in batch.rows if row.status in ("waiting", "failed")]
    lines = [
        f'Run "{batch.routine}" for {batch.to_do:,} row{"s" * (batch.to_do > 1)} of {batch.order.path}?',
        *(f"- {name}: the column {quote_text(heading)}" for name, heading in batch.columns.items()),
        *(f"- {name}: {quote_text(value)} for every row" for name, value in batch.order.params.items()),
    ]
    for row in pending_rows[:MAX_LISTED_ROWS]:
        values = (f"{name}: {quote_text(format_single_line(row.values[name], 60))}" for name in batch.columns)
        lines.append(f"Row {row.number}: {', '.join(values)}")
    if omitted_count := len(batch.rows) - batch.to_do:
        lines.append(f"Rows that are skipped, done or to check, and are not run: {omitted_count:,}.")
    return lines


def _show_progress(context: TaskContext, total_count: int, batch: Batch) -> None:
    context.set_activity(batch.summary, 1 - batch.to_do / total_count)
