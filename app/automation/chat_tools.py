"""The assessment's tools for schedules and batches. Each call becomes a confirmation task."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path

from app.agent.automation_tools import TurnContext
from app.agent.registry import TaskOperation, TaskRegistry
from app.agent.routine_service import RoutineService
from app.agent.switches import Switches
from app.automation.batch.confirmation import BatchConfirmation
from app.automation.batch.runner import BatchRunner
from app.automation.confirmation import request_confirmation, submit_confirmation
from app.automation.keeping import RoutineKeeper
from app.automation.schedules.record import parse_trigger
from app.automation.schedules.recurrence import SYNTAX_EXAMPLES
from app.automation.schedules.service import ScheduleService
from app.loop.context import TaskContext
from app.loop.tool import BOOLEAN, STRING, ToolError, build_enum_schema, build_object_schema
from app.models.model import Json, ToolSpec
from app.protocol.automation import (
    BatchRequest,
    Schedule,
    ScheduleRequest,
    TaskScheduleRequest,
    is_confirmation,
    is_keepable,
)
from app.protocol.channels import CHANNEL_LABELS, ChannelName
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.protocol.limits import format_single_line
from app.protocol.task import Task
from app.routines.schema import Routine
from app.screens.snapshot import quote_text
from app.system.clock import format_local_time
from app.system.filesystem import expand_path

MAX_LISTED_SCHEDULES = 20
_VALUES_SCHEMA: Json = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}


@dataclass
class ChatTools:
    """Implements AutomationTools."""

    registry: TaskRegistry
    switches: Switches
    routines: RoutineService
    schedules: ScheduleService
    batches: BatchRunner
    keeper: RoutineKeeper

    @property
    def has_schedules(self) -> bool:
        return bool(self.schedules.list_summaries())

    def list_specs(self, context: TurnContext) -> list[ToolSpec]:
        replayed_names = [task.routine for task in context.previous_tasks if task.routine]
        names = dict.fromkeys([*replayed_names, *(routine.name for routine in context.routines)])
        routine_fields = {"routine": build_enum_schema(*names), "params": _VALUES_SCHEMA} if names else {}
        specs = []
        if channels := self._list_enabled_channels():
            channels_schema = {"type": "array", "items": build_enum_schema(*channels), "minItems": 1}
            description = (
                f"Run work later or repeatedly. `when` is {SYNTAX_EXAMPLES} for each new file. "
                "`task` is one run, without the times. "
                "Set `only_changes` if the user wants to be told only of a change."
            )
            if names:
                description += " Give `routine` and its `params` if a routine does the work."
            schema = build_object_schema(
                {"when": STRING, "task": STRING},
                channels=channels_schema,
                only_changes=BOOLEAN,
                **routine_fields,
            )
            specs.append(ToolSpec("schedule_task", description, schema))
        if summaries := self.schedules.list_summaries():
            listed_ids = _rank_schedules(summaries, context.turn.text)[:MAX_LISTED_SCHEDULES]
            lines = (f"\n{key}: {format_single_line(summaries[key], 160)}" for key in listed_ids)
            schema = build_object_schema({"id": build_enum_schema(*listed_ids)})
            specs.append(
                ToolSpec("cancel_schedule", f"Delete one of these schedules:{''.join(lines)}", schema)
            )
        if channels and (names or _find_last_task(context)):
            description = (
                "Do something for each row of the CSV or XLSX file at `path`. Without `routine`, it repeats "
                "the last task. `columns` maps a parameter to a column, if the user named one."
                + " `params` are the same for every row."
                * bool(names)
            )
            schema = build_object_schema(
                {"path": STRING}, sheet=STRING, columns=_VALUES_SCHEMA, **routine_fields
            )
            specs.append(ToolSpec("run_rows", description, schema))
        return specs

    def validate_arguments(self, name: str, arguments: Json) -> None:
        if name == "schedule_task":
            try:
                parse_trigger(arguments["when"])
            except InvalidInputError as error:
                raise ToolError(str(error)) from error

    async def start_call(self, name: str, arguments: Json, context: TurnContext) -> Task:
        plan_call = {
            "schedule_task": self._plan_schedule,
            "cancel_schedule": self._plan_cancellation,
            "run_rows": self._plan_batch,
        }[name]
        try:
            task, operation = await plan_call(arguments, context)
        except (InvalidInputError, NotFoundError) as error:
            raise ConflictError(str(error)) from error
        task = task.copy_with(conversation=context.turn.conversation, turn=context.turn.id)
        return await submit_confirmation(self.registry, task, operation)

    def _list_enabled_channels(self) -> list[ChannelName]:
        return [name for name in self.switches.state.capabilities if self.switches.is_enabled(name)]

    async def _load_routine(self, name: str) -> Routine:
        return (await self.routines.get_routine(name)).require_routine()

    async def _plan_schedule(self, arguments: Json, context: TurnContext) -> tuple[Task, TaskOperation]:
        options = {"when": arguments["when"], "only_changes": arguments.get("only_changes", False)}
        request: ScheduleRequest | TaskScheduleRequest
        name = arguments.get("routine") or next(
            (r.name for r in context.routines if r.name.casefold() == arguments["task"].casefold()), None
        )
        channel: ChannelName
        if name:
            request = ScheduleRequest(**options, params=_convert_values(arguments.get("params", {})))
            channel = (await self._load_routine(name)).channel
        else:
            channels = arguments.get("channels") or self._list_enabled_channels()
            request = TaskScheduleRequest(**options, task=arguments["task"], channels=channels)
            channel = channels[0]
        preview = await self.schedules.preview_schedule(name, request)
        zone = await asyncio.to_thread(self.schedules.get_zone)

        async def confirm_schedule(task_context: TaskContext) -> str:
            if not await request_confirmation(
                task_context, f"Add this schedule?\n{_format_schedule(preview, zone)}"
            ):
                return "Nothing was scheduled, because you did not confirm it."
            schedule = await self.schedules.add_schedule(name, request, context.turn.conversation)
            details = _format_schedule(schedule, zone)
            return f"Scheduled, as {schedule.id}. It runs while Deskhand does.\n{details}"

        title = format_single_line(preview.routine or preview.task or "", 200)
        return Task(channel=channel, instruction=f"Schedule: {title}"), confirm_schedule

    async def _plan_cancellation(self, arguments: Json, _: TurnContext) -> tuple[Task, TaskOperation]:
        schedule_id = arguments["id"]
        if not (summary := self.schedules.list_summaries().get(schedule_id)):
            raise ConflictError(f'The schedule "{schedule_id}" has already been deleted.')

        async def confirm_cancellation(task_context: TaskContext) -> str:
            if not await request_confirmation(task_context, f"Delete this schedule?\n{summary}"):
                return "The schedule was not deleted, because you did not confirm it."
            await self.schedules.remove_schedule(schedule_id)
            return f"Deleted the schedule. {summary}"

        channel = await self.schedules.get_channel(schedule_id)
        return Task(channel=channel, instruction=f"Delete the schedule {schedule_id}"), confirm_cancellation

    async def _plan_batch(self, arguments: Json, context: TurnContext) -> tuple[Task, TaskOperation]:
        path, last_task = _resolve_table_path(arguments["path"], context), _find_last_task(context)
        request = BatchRequest(
            path=str(path),
            sheet=arguments.get("sheet"),
            columns=_convert_values(arguments.get("columns", {})),
            params=_convert_values(arguments.get("params", {})),
        )
        confirmation = BatchConfirmation(
            self.registry, self.routines, self.batches, self.keeper, request, context.previous_tasks
        )
        operation: TaskOperation
        channel: ChannelName
        if name := arguments.get("routine") or (last_task and last_task.routine):
            channel, operation = (
                (await self._load_routine(name)).channel,
                partial(confirmation.run_routine, name),
            )
        elif last_task:
            channel, operation = last_task.channel, partial(confirmation.run_task, last_task)
        else:
            raise ConflictError("Name the routine to run for each row, or have the task done once first.")
        self.switches.require_enabled(channel)
        return Task(channel=channel, instruction=f"Run each row of {path.name}"), operation


def _convert_values(values: Json) -> dict[str, str]:
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()
    }


def _find_last_task(context: TurnContext) -> Task | None:
    """Return the conversation's newest batch, or completed task of the user's that can be replayed."""
    return next(
        (
            task
            for task in context.previous_tasks
            if task.turn
            and (
                is_keepable(task) or (task.routine and (task.status == "completed" or is_confirmation(task)))
            )
        ),
        None,
    )


def _rank_schedules(summaries: dict[str, str], text: str) -> list[str]:
    """Return the ids in order of creation or, if not all fit the prompt, by the words shared with `text`."""
    if len(summaries) <= MAX_LISTED_SCHEDULES:
        return list(summaries)
    words = set(text.casefold().split())
    return sorted(summaries, key=lambda key: -len(words & {key, *summaries[key].casefold().split()}))


def _resolve_table_path(text: str, context: TurnContext) -> Path:
    """A bare name can refer only to a file that a task of this conversation saved."""
    if (path := expand_path(text)).is_absolute():
        return path
    saved_paths = (Path(file) for task in context.previous_tasks for file in reversed(task.files))
    if saved_path := next((saved for saved in saved_paths if saved.name == text), None):
        return saved_path
    raise ConflictError(f"Give the full path of {quote_text(text)}.")


def _format_schedule(schedule: Schedule, zone: tzinfo) -> str:
    if schedule.routine:
        values = [f"{name}: {quote_text(value)}" for name, value in schedule.params.items()]
        values += [f"{schedule.file_parameter}: the new file"] * bool(schedule.file_parameter)
        work = f"Routine: {schedule.routine}" + f" ({', '.join(values)})" * bool(values)
    else:
        labels = " or ".join(CHANNEL_LABELS[channel] for channel in schedule.channels)
        work = f"Task ({labels}): {format_single_line(schedule.task or '')}"
    times = [f"- {format_local_time(datetime.fromtimestamp(time, zone))}" for time in schedule.next_runs]
    return "\n".join(
        [
            work,
            f"When: {schedule.words}",
            *["You are told only when the answer changes."] * schedule.only_changes,
            *([f"Next runs ({zone}):", *times] if times else ["Files that are there now are left alone."]),
        ]
    )
