"""Checks a browser replay's steps against the requests that they caused."""

import contextlib
from collections.abc import Sequence
from typing import cast

from app.loop.tool import ToolError
from app.routines.replay.errors import StepMismatchError
from app.routines.replay.read_check import ReadCheck
from app.routines.replay.rejection import WriteResponse
from app.routines.replay.step_context import StepContext
from app.routines.replay.write_verifier import WriteVerifier
from app.routines.schema import Routine, RoutineStep
from app.screens.browser import write_report
from app.screens.matching.postconditions import PostconditionCheck
from app.screens.matching.resolver import NoMatchError
from app.screens.snapshot import Snapshot
lazy from app.screens.browser.screen import BrowserScreen
lazy from app.screens.browser.tools import BrowserTools
lazy from app.screens.browser.write_guard import read_validation_messages


class RequestPendingError(NoMatchError):
    """A request has no reply yet. If it never gets one, the page's state is unknown."""


class RequestChecks:
    def __init__(
        self, routine: Routine, values: dict[str, str], tools: BrowserTools, task: StepContext
    ) -> None:
        self.verifier = WriteVerifier(routine, values, tools.session.write_guard, task)
        self._read_check = ReadCheck(routine, values)
        self._values = values
        self._tools = tools
        self._screen = cast("BrowserScreen", tools.observation_tools.screen)
        self._task = task
        self._step: RoutineStep | None = None
        self._before = Snapshot(None, "")
        self._precedes_sign_in = False
        self._earlier_write_count = 0
        self._is_write_owed = False  # a model has taken over before a recorded write

    def begin_action(
        self, step: RoutineStep, later_steps: Sequence[RoutineStep], before: Snapshot, *, is_unchanged: bool
    ) -> None:
        self.verifier.begin_action(step, is_unchanged=is_unchanged)
        self._screen.ignored_url_pattern = self._read_check.ignored_url_pattern
        self._read_check.dismiss_reads(before)
        self._step, self._before = step, before
        self._precedes_sign_in = step.optional or any(later.optional for later in later_steps[:1])
        self._earlier_write_count, self._is_write_owed = len(self.verifier.writes), False

    def begin_repair(self, remaining_steps: Sequence[RoutineStep]) -> None:
        expected_writes = [
            expected for step in remaining_steps if not step.optional for expected in step.sends or ()
        ]
        self._is_write_owed = bool(self.verifier.describe_missing_write()) or not all(
            expected.optional for expected in expected_writes
        )
        self._earlier_write_count = len(self.verifier.writes)
        self.verifier.begin_repair()

    def require_loaded(self, snapshot: Snapshot) -> None:
        """Raise an error unless every request that the actions caused has succeeded."""
        self._require_replies()
        has_navigated = self._before.identity != snapshot.identity
        has_written = len(self.verifier.writes) > self._earlier_write_count  # it may have deleted a record
        if message := self._read_check.describe_pending_read(
            snapshot,
            self.verifier.used_names,
            allows_client_error=has_navigated or has_written or self._precedes_sign_in,
        ):
            raise RequestPendingError(message)

    async def require_completed(self, snapshot: Snapshot, check: PostconditionCheck) -> None:
        """Raise an error unless the current action's requests have succeeded, and the page agrees."""
        self._require_replies()
        own_sends = self._step.sends if self._step else None
        writes = [
            write
            for write in self.verifier.writes[self._earlier_write_count :]
            # The text that this step shows says nothing about a draft, or about an earlier step's autosave.
            if write.is_counted
            and (
                own_sends is None
                or (write.expected in own_sends and write.expected and not write.expected.optional)
            )
        ]
        # After a write, a read that fails matters only to the next step, which checks it.
        if not writes:
            self.require_loaded(snapshot)
        elif self._step:
            write = max(reversed(writes), key=lambda write: len(write.record.carried))
            guard = self._tools.session.write_guard
            response = WriteResponse(
                self._step.expect,
                write.expected,
                self._values,
                guard.typed_texts,
                self._before,
                snapshot,
                check.new_lines,
            )
            if response.messages or response.asks_to_sign_in:
                frame = guard.action_frame or self._tools.session.tab.page.main_frame
                outcome, messages = response.classify_outcome(
                    await read_validation_messages(frame, alerts=False),
                    await read_validation_messages(frame, alerts=True),
                )
                if outcome != "accepted":
                    changes = {"outcome": outcome, "messages": write_report.clean_messages(messages)}
                    self.verifier.revise_write(write, write.record.model_copy(update=changes))
                    self.verifier.raise_if_stopped()
        if message := self.verifier.describe_missing_write():
            invalid_fields = [
                f" {element.label} is {state.rstrip(':. ')}."
                for element in snapshot.elements
                for state in element.states
                if state.startswith("invalid")
            ]
            raise NoMatchError(message + "".join(invalid_fields[: write_report.MAX_MESSAGES]))

    async def wait_for_autosave(self) -> None:
        with contextlib.suppress(ToolError):  # the verifier has the outcome of each write
            await self._screen.finish_writes()

    def require_finished(self) -> None:
        self._require_replies()
        model_writes = [write for write in self.verifier.writes if not write.is_replayed]
        if model_writes and model_writes[-1].record.outcome != "accepted":
            raise StepMismatchError(
                write_report.describe_failure(model_writes[-1].record), is_repairable=False
            )
        if self._is_write_owed and self._task.is_model_acting and not model_writes:
            self._is_write_owed = False
            raise StepMismatchError(
                "The routine should send a write request, but the model that took over sent none.",
                is_repairable=False,
            )

    async def unload_pages(self) -> None:
        """End a dry run, so that no page can send the entered values later."""
        await self._task.wait_for_step_screenshot()
        self._task.begin_step(lambda risk: risk.kind == "confirm")  # "Leave this page?"
        for tab in list(self._tools.session.tabs):
            with contextlib.suppress(ToolError):
                await self._tools.session.run_with_timeout(tab.page.goto("about:blank"))

    def _require_replies(self) -> None:
        self.verifier.raise_if_stopped()
        if message := self.verifier.describe_pending_write():
            raise RequestPendingError(message)
