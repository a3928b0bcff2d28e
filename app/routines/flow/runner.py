"""Runs a routine as a task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from app.channels.browser import append_download_paths
from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.loop.context import TaskContext, TaskFailed
from app.loop.tool import Risk
from app.protocol.channels import ChannelName
from app.protocol.task import ItemResult
from app.routines.flow.journal import ItemJournal
from app.routines.flow.plugin_step import run_plugin_routine
from app.routines.flow.routine_call import REPAIR_OFFER_MESSAGE, RoutineCall
from app.routines.flow.run_state import RoutineGrant, RunContext, RunOptions, RunState
from app.routines.flow.screens import ScreenPool
from app.routines.flow.variables import Variables
from app.routines.replay.errors import DryRunStop
from app.routines.replay.write_history import WriteHistory
from app.routines.repository import StoredRoutine
from app.routines.schema import Routine
from app.store.loop_items import LoopItemRepository

UNCHANGED_DRY_RUN_MESSAGE = "Dry run: the routine ran to its end, and had nothing to send."


@dataclass
class RoutineRunner:
    routine: Routine
    variables: Variables
    grant: RoutineGrant
    options: RunOptions
    callees: Mapping[str, StoredRoutine]
    build_grant: Callable[[StoredRoutine, Mapping[str, str]], RoutineGrant]
    channels: Mapping[ChannelName, Channel]
    dependencies: Dependencies
    history: WriteHistory
    run_id: str  # the same for tasks that continue one another

    async def run_routine(self, context: TaskContext, item_results: dict[str, ItemResult]) -> str:
        """`item_results` receives the result of each loop item."""
        task, steps = RunContext(context, self.grant.site_trust, history=self.history), self.routine.steps
        if [step.do for step in steps] == ["plugin"] and not (
            steps[0].into or self.routine.answer or context.task.dry_run or self.variables.empty_names
        ):
            return await self._run_plugin_routine(task)
        journal = ItemJournal(
            LoopItemRepository(self.dependencies.database),
            self.run_id,
            item_results,
            context.redactor.redact_all,
            is_read_only=context.task.dry_run,
        )
        if self.has_loop:
            await self._open_journal(journal, context)
        async with ScreenPool(self.channels, task) as screens:
            state = RunState(
                task,
                self.channels,
                self.dependencies,
                screens,
                journal,
                self.options,
                self.callees,
                self.build_grant,
            )
            try:
                answer = await RoutineCall(
                    self.routine, self.variables, self.grant, state, (self.routine.name,)
                ).run_routine()
            except DryRunStop as stop:
                return f"Dry run: nothing was sent or changed.\n{stop.report}"
        if self.has_loop:
            await journal.close_run()
        if context.task.dry_run:
            answer = f"{UNCHANGED_DRY_RUN_MESSAGE}\n{answer}"
        return append_download_paths(answer, task) if "browser_use" in screens.open_tools else answer

    @cached_property
    def has_loop(self) -> bool:
        routines = [self.routine, *(callee.require_routine() for callee in self.callees.values())]
        return any(step.do == "for_each" for routine in routines for step in routine.all_steps)

    async def _open_journal(self, journal: ItemJournal, context: TaskContext) -> None:
        if self.options.restart:
            return await journal.close_run()
        await journal.load_marks()
        if journal.has_earlier_outer_effect and not context.task.dry_run:
            question = (
                f'An unfinished run of "{self.routine.name}" already made a change outside its loop. '
                "Continuing the run skips the finished items, but makes that change again. Continue?"
            )
            if not await context.request_approval(
                Risk("confirm", f"continuing {self.routine.name}", question)
            ):
                raise TaskFailed("You did not allow the unfinished run to continue, so nothing was done.")
        return None

    async def _run_plugin_routine(self, task: RunContext) -> str:
        task.begin_step(partial(self.routine.steps[0].is_risk_approved, 1 in self.grant.approved_steps))
        answer, repaired = await run_plugin_routine(
            self.routine,
            self.variables,
            self.channels["user_plugin"],
            task,
            allow_repair=self.options.allow_repair,
        )
        is_offered = repaired and self.grant.offer_repair and await self.grant.offer_repair(repaired)
        return answer + REPAIR_OFFER_MESSAGE * bool(is_offered)
