"""The `repeat_steps` tool: a model does one item of a list, and a loop does the others without a model."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args
from urllib.parse import urlsplit

from app.channels.channel import Channel, ScreenTools
from app.channels.dependencies import Dependencies
from app.loop.context import TaskContext, TaskContextProxy
from app.loop.tool import STRING, Action, Risk, Tool, ToolError, ToolResult, ToolSource, build_object_schema
from app.loop.tool_executor import DENIED_MESSAGE
from app.protocol.actions import REPEAT_TOOL_NAME
from app.protocol.channels import ChannelName
from app.protocol.errors import InvalidInputError
from app.protocol.task import ApprovalScope, CallStatus, ItemResult, RiskKind, Step, Task, generate_id
from app.routines.flow.item_list import build_navigate_step
from app.routines.flow.item_loop import format_examples
from app.routines.flow.journal import ItemJournal, ItemPath, compute_digest
from app.routines.flow.routine_call import RoutineCall
from app.routines.flow.run_state import RoutineGrant, RunContext, RunOptions, RunState, StepFailedError
from app.routines.flow.screens import ScreenPool
from app.routines.flow.task_compiler import compile_repeat, find_item_start
from app.routines.flow.variables import Variables
from app.routines.replay.errors import UserDeclinedError
from app.routines.replay.site_trust import SiteTrust
from app.routines.schema import NON_APPROVABLE_RISKS, Routine, RoutineStep
from app.screens.snapshot import quote_text
from app.store.loop_items import LoopItemRepository
from app.store.permissions import PermissionRepository
from app.system.text import normalize_text

DESCRIPTION = (
    "For many items: do one, return to the list's first page, then call this to do all the others. "
    "item: the done one's id or name there. where: texts that a row must have."
)
SCHEMA = build_object_schema({"item": STRING}, where={"type": "array", "items": STRING})
MAX_LISTED_STEPS = 12


@dataclass(frozen=True)
class _LoopRisk(Risk):
    @property
    def scopes(self) -> tuple[ApprovalScope, ...]:
        return ("once",)


@dataclass(frozen=True)
class _SingleToolSource:
    tool: Tool

    def list_tools(self) -> list[Tool]:
        return [self.tool]

    def mark_results_read(self) -> None:
        """Do nothing: the tool has no state of its own to show."""

    async def render_view(self) -> str:
        return ""


async def _deny_trust() -> bool:
    return False


async def _ignore_trust() -> None:
    pass


class RepeatContext(TaskContextProxy):
    """The context of a model's browser task. It keeps the steps and approvals that a loop is built from."""

    def __init__(
        self,
        context: TaskContext,
        channels: Mapping[ChannelName, Channel],
        dependencies: Dependencies,
        item_results: dict[str, ItemResult],
    ) -> None:
        super().__init__(context)
        self._channels = channels
        self._dependencies = dependencies
        self._item_results = item_results
        self._model_steps: list[Step] = []  # since the last loop that finished
        self._approvals: list[tuple[int, Risk]] = []  # each with the index of its step in `_model_steps`
        self._covered_grants: set[tuple[RiskKind, str]] = set()
        self._loop_context: RunContext | None = None
        self._loop_step_count = 0
        self._correction_count = 0  # when the loop began

    @property
    def task(self) -> Task:
        """A loop's steps do not count towards `limits.steps`."""
        task = self._parent.task
        return task.copy_with(step_count=task.step_count - self._loop_step_count)

    def record_step(self, step: Step) -> None:
        if self._loop_context:
            self._loop_step_count += 1
        else:
            self._model_steps.append(step)
        self._parent.record_step(step)

    async def request_approval(self, risk: Risk) -> bool:
        if (risk.kind, risk.grant_target) in self._covered_grants and not isinstance(risk, _LoopRisk):
            return True
        is_approved = await self._parent.request_approval(risk)
        if self._loop_context:
            self._loop_context.is_denied |= not is_approved
        elif is_approved:
            self._approvals.append((len(self._model_steps), risk))
        return is_approved

    async def wait_if_paused(self) -> bool:
        was_paused = await self._parent.wait_if_paused()
        if self._loop_context and len(self.task_input.corrections) > self._correction_count:
            raise StepFailedError("The user corrected the task, so the loop stopped.", is_fatal=True)
        return was_paused

    def build_tool_source(self, tools: ScreenTools) -> ToolSource:
        return _SingleToolSource(
            Tool(REPEAT_TOOL_NAME, DESCRIPTION, SCHEMA, partial(self._plan_repeat, tools))
        )

    async def _plan_repeat(self, tools: ScreenTools, item: str, where: Sequence[str] = ()) -> Action:
        try:
            start_index = find_item_start(self._model_steps, item)
            loop, parameters = await asyncio.to_thread(
                compile_repeat, self._model_steps, item, where, self.task.instruction
            )
        except InvalidInputError as error:
            raise ToolError(f"Not done. {error}") from error
        trace, snapshot = self._model_steps[start_index].trace, tools.observation_tools.renderer.last_snapshot
        if trace and snapshot and urlsplit(trace.address)[:3] != urlsplit(snapshot.url)[:3]:
            raise ToolError(f"Not done. Return to the list first: {trace.address}")
        steps = (loop, build_navigate_step(snapshot.url if snapshot else ""))
        routine = Routine(name=REPEAT_TOOL_NAME, channel="browser_use", parameters=parameters, steps=steps)
        risks = [risk for index, risk in self._approvals if index >= start_index]
        summary = f"Repeat the steps for {quote_text(item)} on the other items"
        return Action(summary, partial(self._run_loop, routine, tools, item, risks))

    async def _run_loop(
        self, routine: Routine, tools: ScreenTools, item: str, risks: list[Risk]
    ) -> ToolResult:
        variables = Variables(routine, {})
        loop, database = routine.steps[0], self._dependencies.database
        # A task with the same instruction and steps continues this loop, if it does not finish.
        run_id = compute_digest(
            [self.task.instruction, [step.format_summary(variables.values) for step in loop.steps]]
        )
        journal = ItemJournal(
            LoopItemRepository(database),
            run_id,
            self._item_results,
            self.redactor.redact_all,
            is_read_only=False,
        )
        await journal.load_marks()
        # It has no origins, so it covers nothing, and the two callbacks are never called.
        trust = SiteTrust(
            routine.name, set(), False, PermissionRepository(database), _deny_trust, _ignore_trust
        )
        task = self._loop_context = RunContext(self, trust)
        self._correction_count = len(self.task_input.corrections)
        screens = ScreenPool(self._channels, task)
        screens.add_open_screen("browser_use", tools)
        state = RunState(
            task, self._channels, self._dependencies, screens, journal, RunOptions(allow_repair=False)
        )
        state.example_key = item
        state.select_items = partial(self._approve_items, loop, variables.values, item, risks, journal)
        call = RoutineCall(routine, variables, RoutineGrant(frozenset(), trust), state, ())
        try:
            text, status = await call.run_routine(), CallStatus.OK
            await journal.close_run()
            self._model_steps, self._approvals = [], []
        except StepFailedError as error:
            text, status = str(error), CallStatus.DENIED if task.is_denied else CallStatus.FAILED
        finally:
            self._loop_context, self._covered_grants = None, set()
            call.release_screens()
        view = await tools.render_view()
        return ToolResult(f"{text}\n{view}", status, changed=bool(journal.results), interrupts=True)

    async def _approve_items(
        self,
        loop: RoutineStep,
        values: Mapping[str, str],
        item: str,
        risks: Sequence[Risk],
        journal: ItemJournal,
        path: ItemPath,
        keys: list[str],
    ) -> list[str]:
        """Return the keys of the items that remain, once the user has approved the loop."""
        done_key = next((key for key in keys if normalize_text(key) == normalize_text(item)), item)
        await journal.save_mark((*path, done_key), "done")
        earlier_marks = journal.list_earlier_marks(path, keys)
        if not (keys := [key for key in keys if key != done_key and key not in earlier_marks]):
            raise ToolError("No other item matches. Each text of `where` must be a whole text of the row.")
        covered_risks = [risk for risk in risks if risk.kind not in NON_APPROVABLE_RISKS]
        kinds = {risk.kind for risk in covered_risks}
        summaries = [step.format_summary({**values, loop.into or "": keys[0]}) for step in loop.steps]
        lines = [
            f"Repeat the steps for {quote_text(item)} on {len(keys):,} more items: {format_examples(keys)}?",
            *(f"{number}. {summary}" for number, summary in enumerate(summaries[:MAX_LISTED_STEPS], 1)),
            *[f"And {len(summaries) - MAX_LISTED_STEPS} more steps."] * (len(summaries) > MAX_LISTED_STEPS),
            *["Each payment still asks."] * any(risk.kind == "pay" for risk in risks),
        ]
        all_kinds: tuple[RiskKind, ...] = get_args(RiskKind)  # the most severe kinds come first
        covered_kinds = [kind for kind in all_kinds if kind in kinds]
        kind: RiskKind = covered_kinds[0] if covered_kinds else "change"
        if not await self.request_approval(_LoopRisk(kind, f"loop {generate_id()}", "\n".join(lines))):
            raise UserDeclinedError(DENIED_MESSAGE)
        self._covered_grants = {(risk.kind, risk.grant_target) for risk in covered_risks}
        return keys
