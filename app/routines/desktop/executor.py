"""Executes desktop steps: checks the document before each one, and its text, dialog and files after it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from app.channels.channel import ScreenTools
from app.loop.tool import Action, Risk, ToolError, ToolResult
from app.models.model import Json, ToolCall
from app.protocol.actions import get_action
from app.protocol.limits import truncate_text
from app.protocol.task import CallStatus, RunOutcome, RunOutcomeKind, Usage
from app.routines.desktop import document_checks, initial_state
from app.routines.desktop.cell_operations import CellOperations
from app.routines.desktop.derived_checks import DerivedChecks, build_overwrite_question
from app.routines.desktop.errors import CallPausedError, DocumentMismatchError
from app.routines.desktop.file_checks import FileVerifier, list_saved_paths
from app.routines.replay.errors import StepMismatchError
from app.routines.replay.step_context import StepContext
from app.routines.replay.step_executor import ResolvedCall, StepExecutor
from app.routines.schema import Routine, RoutineStep
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.dialogs import find_tip_window, is_tip_dialog
from app.screens.desktop.tracing.recorder import SheetScreen
from app.screens.document_locator import DocumentCheck
from app.screens.matching import templates
from app.screens.matching.resolver import NoMatchError
from app.screens.snapshot import Element, Snapshot, quote_text

DIALOG_TIMEOUT_SECONDS = 3  # for a progress dialog to close, or for an optional dialog to open
LOOKAHEAD_STEPS = 3  # a save may begin this many steps before the step that checks it
UNVERIFIED_OUTCOME = RunOutcome(
    kind=RunOutcomeKind.NO_REPLY, message="The program may hold changes of this run that are not saved."
)


class DesktopStepExecutor(StepExecutor):
    def __init__(
        self, routine: Routine, values: dict[str, str], tools: ScreenTools, task: StepContext
    ) -> None:
        super().__init__(routine, values, tools, task)
        self._first_step = routine.steps[0]
        self._cells = CellOperations(routine, self)
        self._file_verifier = FileVerifier()
        self._derived_checks = DerivedChecks(routine, values)
        self._derived_paths: list[str] = []  # must be saved once no dialog is open
        self._snapshot_before = DesktopSnapshot(None, "")  # of the current step
        self._call_check: DocumentCheck | None = None  # of the current call
        self._call_changes_data = False
        self._outcome_key: object | None = None  # set while there are changes that are not verified
        self._stopped_outcome_key: object | None = None  # that of the last stop, which a model may repair
        self._has_placed_cursor = False  # since the document was opened
        task.ledger.set_outcome(object(), RunOutcome())

    async def execute_step(
        self, step: RoutineStep, later_steps: Sequence[RoutineStep], *, is_approved: bool
    ) -> None:
        checks = [other.document for other in (step, *later_steps[:LOOKAHEAD_STEPS]) if other.document]
        paths = [path for check in checks for path in list_saved_paths(check, self.values)]
        await asyncio.to_thread(self._file_verifier.record_versions, paths)
        if step.do == "set_cell":
            self._cells.begin_entry(step)
        try:
            while True:
                with contextlib.suppress(CallPausedError):
                    await self._perform_step(step, later_steps, is_approved)
                    break
            await self._verify_files(step, has_later_steps=bool(later_steps))
        except (StepMismatchError, ToolError) as error:
            self.raise_if_denied()
            raise await self._build_stop_error(step, error) from error
        if not later_steps:
            self._accept_changes()

    @contextlib.asynccontextmanager
    async def verify_repair(self, replaced_steps: Sequence[RoutineStep]) -> AsyncIterator[None]:
        """Enclose a model's repair, which must save the files that `replaced_steps` would have saved."""
        checks = [
            step.document
            for step in replaced_steps
            if step.document and set(step.referenced_names) <= self.values.keys()
        ]
        paths = [path for check in checks for path in list_saved_paths(check, self.values)]
        await asyncio.to_thread(self._file_verifier.record_versions, paths)
        self._outcome_key = self._stopped_outcome_key
        self._mark_changes()
        try:
            yield
            self.invalidate_snapshot()
            await self._wait_for_effect(
                lambda _: asyncio.to_thread(self._file_verifier.require_changes, paths, []), self._timeout
            )
            self._accept_changes()
        except ToolError as error:
            raise StepMismatchError(f"The model took over. {error}", is_repairable=False) from error
        finally:
            self._outcome_key = None

    async def _perform_step(
        self, step: RoutineStep, later_steps: Sequence[RoutineStep], is_approved: bool
    ) -> None:
        if step.do == "set_cell":
            self._record_step(step, await self._cells.set_cell(step, later_steps))
        elif step.do == "read" and step.cell and step.into:
            self.values[step.into] = value = await self._cells.read_cell(step)
            self._record_step(step, quote_text(truncate_text(value, 200)))
        elif step.optional and step.document and step.document.dialog is not None:
            if await self._wait_for_dialog(step.document):
                await self._perform_step(
                    step.model_copy(update={"optional": False}), later_steps, is_approved
                )
            else:
                self._record_step(step, "Skipped, as its dialog is not open")
        elif step.document and step.document.reveals and await self._is_next_element_shown(step, later_steps):
            self._record_step(step, "Skipped, as what it shows is there already")
        else:
            step = await self._restore_state(step, is_approved)
            # A path that was read from a screen is not one that the user chose.
            has_own_path = set(step.referenced_names) <= self._parameter_names
            if step.do == "open_file" and has_own_path and self._task.is_routine_trusted:
                step, is_approved = step.model_copy(update={"asks": ("open",)}), True
            await super().execute_step(step, later_steps, is_approved=is_approved)
            if step.document and not step.optional:
                await self._verify_document(step, step.document)

    # ReplayControls.

    @property
    def screen(self) -> SheetScreen:
        return cast(SheetScreen, self._screen)

    async def wait_for_precondition(self, step: RoutineStep) -> DesktopSnapshot:
        snapshot: DesktopSnapshot = await self._poll_until(
            lambda snapshot: self._require_precondition(step, snapshot), self._timeout
        )
        self._call_check = step.document
        return snapshot

    async def call_tool(self, tool: str, arguments: Json, *, changes_data: bool = False) -> None:
        self._locators, self._call_changes_data = [], changes_data
        result = await self._tool_executor.execute_call(ToolCall(tool, arguments), Usage())
        self.raise_if_denied()
        self.mark_action()
        self._can_reuse_snapshot = result.ok
        if not result.ok:
            error_class = CallPausedError if result.status is CallStatus.PAUSED else DocumentMismatchError
            raise error_class(result.text.split("\n")[0])

    async def click_element(self, element: Element) -> None:
        await self.call_tool("click", {"ref": self._register_element(element)})

    # Before the action.

    async def _restore_state(self, step: RoutineStep, is_approved: bool) -> RoutineStep:
        """Return the step to perform in place of `step`."""
        check = step.document
        if get_action(step.do).is_entry_point:
            self._has_placed_cursor = False
            if step.do == "open_file":
                await initial_state.select_document_tab(self, step)
            return await self._choose_entry_step(step) if step.do == "window" else step
        if step.cell:
            return await self._cells.bind_address(step)
        if not check:
            if step.do in ("type", "write") and not step.optional:
                await self._confirm_overwrite(step, is_approved)
        elif check.in_text:
            if not step.on and (check.cursor or not self._has_placed_cursor):
                await initial_state.place_cursor(self, step, check)
            self._has_placed_cursor = True
        elif step.on and step.on.role == "cell" and check.path and check.dialog is None:
            await initial_state.scroll_to_file(self, step, check)
        return step

    async def _is_next_element_shown(self, step: RoutineStep, later_steps: Sequence[RoutineStep]) -> bool:
        snapshot, locator = await self.wait_for_precondition(step), later_steps[0].on if later_steps else None
        return bool(locator and await self._find_matches(snapshot, locator))

    async def _choose_entry_step(self, step: RoutineStep) -> RoutineStep:
        is_first = step == self._first_step
        if is_first and self._task.is_routine_trusted and (path := self._derived_checks.requested_path):
            pattern = templates.escape_template(path)
            return RoutineStep(do="open_file", path=pattern, name=step.name, document=DocumentCheck())
        windows = (await self.poller.take_snapshot()).windows
        is_open = any(
            templates.matches_template(step.name or "", window.program, self.values) for window in windows
        )
        return step if is_open or not is_first else RoutineStep(do="open_app", name=step.name)

    async def _confirm_overwrite(self, step: RoutineStep, is_approved: bool) -> None:
        """A step without a `cell` does not say whether its cell was empty when it was recorded."""
        snapshot = await self.wait_for_precondition(step)
        if question := await build_overwrite_question(step, self.values, self.screen, snapshot):
            self._task.begin_step(lambda _: is_approved)
            await self._task.request_approval(
                Risk("overwrite", snapshot.document or snapshot.window_title, question)
            )
            self.raise_if_denied()

    async def _require_precondition(self, step: RoutineStep, snapshot: Snapshot) -> DesktopSnapshot:
        snapshot = cast(DesktopSnapshot, snapshot)
        if get_action(step.do).is_entry_point:
            return snapshot
        if step.document or not (step.on and step.on.area == "dialog"):
            await self._close_tip(snapshot)
        if step.document:
            document_checks.require_precondition(snapshot, step.document, self.values)
        else:
            self._derived_checks.require_precondition(snapshot, step)
        return snapshot

    async def _close_tip(self, snapshot: DesktopSnapshot) -> None:
        if is_tip_dialog(snapshot):
            tool, arguments = "press", cast(Json, {"keys": "Escape"})
        elif not snapshot.is_dialog and (number := find_tip_window(snapshot)):
            tool, arguments = "window", {"number": number}
        else:
            return
        self._call_check = None
        await self.call_tool(tool, arguments)
        raise NoMatchError("A tip of the day is open.")

    async def _wait_for_dialog(self, check: DocumentCheck) -> bool:
        paths = list_saved_paths(check, self.values)

        async def find_dialog(snapshot: Snapshot) -> bool:
            if document_checks.is_expected_dialog(cast(DesktopSnapshot, snapshot), check, self.values):
                return True
            if paths and all(map(self._file_verifier.is_saved, paths)):
                return False
            raise NoMatchError("The dialog is not open.")

        with contextlib.suppress(NoMatchError):
            timeout = self._timeout if paths else min(DIALOG_TIMEOUT_SECONDS, self._timeout)
            return bool(await self._poll_until(find_dialog, timeout))
        return False

    # The action.

    async def _resolve_call(self, step: RoutineStep, snapshot: Snapshot) -> ResolvedCall:
        self._snapshot_before = snapshot = await self._require_precondition(step, snapshot)
        check, is_entry = step.document, get_action(step.do).is_entry_point
        self._call_check, self._call_changes_data = (
            None if is_entry else check,
            _may_change_data(step, snapshot),
        )
        if step.do == "open_file":
            self._locators, program = [], templates.render_template(step.name or "", self.values)
            arguments = {"path": document_checks.render_path(str(step.path), self.values)}
            return ResolvedCall(snapshot, arguments | ({"app": program} if program else {}))
        if not check and (paths := self._derived_checks.list_saved_paths(snapshot, step, self.values)):
            self._derived_paths = list(dict.fromkeys([*self._derived_paths, *paths]))
            await asyncio.to_thread(self._file_verifier.record_versions, paths)
        if not (check and check.in_text):
            return await super()._resolve_call(step, snapshot)
        call = await super()._resolve_call(step.model_copy(update={"on": None}), snapshot)
        if step.on:
            element = document_checks.find_text_element(snapshot, check.paragraph, self.values)
            return ResolvedCall(snapshot, {**call.arguments, "ref": self._register_element(element)}, element)
        if not await initial_state.has_text_focus(self, snapshot):
            raise NoMatchError("The focus is not in the document's text.")
        return call

    async def _plan_with_verification(
        self, plan: Callable[..., Awaitable[Action]], **arguments: Any
    ) -> Action:
        action = await super()._plan_with_verification(plan, **arguments)

        async def verify_and_perform() -> ToolResult:
            if action.risk and self._call_check:  # the user may have switched documents while being asked
                snapshot = cast(DesktopSnapshot, await self._screen.take_snapshot())
                document_checks.require_precondition(snapshot, self._call_check, self.values)
            if self._call_changes_data:
                self._mark_changes()
            return await action.perform()

        return replace(action, perform=verify_and_perform)

    # After the action.

    async def _verify_document(self, step: RoutineStep, check: DocumentCheck) -> None:
        before, values = self._snapshot_before, self.values

        async def reject_new_dialog(snapshot: DesktopSnapshot) -> None:
            await self._close_tip(snapshot)
            is_new = snapshot.is_dialog and not document_checks.is_expected_dialog(snapshot, check, values)
            if is_new and not check.opens_dialog:
                raise DocumentMismatchError(document_checks.describe_dialog(snapshot))

        async def require_effect(snapshot: DesktopSnapshot) -> None:
            await self._close_tip(snapshot)
            if step.do == "open_file" and not snapshot.is_dialog:
                path = document_checks.render_path(str(step.path), values)
                # Some programs do not reveal their document, and then no later step expects one.
                if snapshot.document and Path(path).is_absolute():
                    document_checks.require_document(snapshot, path)
            elif check.in_text and step.text:
                typed_text = templates.render_template(step.text, values)
                document_checks.require_typed_text(snapshot, before.text or "", typed_text, check, values)

        await self._wait_for_effect(self._close_tip, self._timeout)
        await self._wait_for_effect(reject_new_dialog, min(DIALOG_TIMEOUT_SECONDS, self._timeout))
        await self._wait_for_effect(require_effect, self._timeout)

    async def _verify_files(self, step: RoutineStep, *, has_later_steps: bool) -> None:
        check = step.document or DocumentCheck()
        saved_paths = [*list_saved_paths(check, self.values), *self._derived_paths]
        removed_paths = [document_checks.render_path(pattern, self.values) for pattern in check.removes]

        async def require_changes(snapshot: DesktopSnapshot) -> None:
            if snapshot.is_dialog and self._derived_paths and has_later_steps:
                return  # a later step may answer the dialog
            await asyncio.to_thread(self._file_verifier.require_changes, saved_paths, removed_paths)
            self._derived_paths = []
            self._accept_changes()
            self.confirmation_lines = [f"Saved {path}" for path in saved_paths]

        if saved_paths or removed_paths:
            await self._wait_for_effect(require_changes, self._timeout)

    async def _wait_for_effect(
        self, require: Callable[[DesktopSnapshot], Awaitable[None]], timeout_seconds: float
    ) -> None:
        async def attempt(snapshot: Snapshot) -> None:
            await require(cast(DesktopSnapshot, snapshot))
            self._can_reuse_snapshot = snapshot is self._tools.observation_tools.renderer.last_snapshot

        try:
            await self._poll_until(attempt, timeout_seconds)
        except CallPausedError as error:  # the step must not be performed again
            raise DocumentMismatchError(str(error)) from error

    def _mark_changes(self) -> None:
        self._outcome_key = self._outcome_key or object()
        self._task.ledger.set_outcome(self._outcome_key, UNVERIFIED_OUTCOME)

    def _accept_changes(self) -> None:
        if self._outcome_key:
            self._task.ledger.set_outcome(self._outcome_key, RunOutcome(kind=RunOutcomeKind.ACCEPTED))
        self._outcome_key = None

    async def _build_stop_error(self, step: RoutineStep, error: Exception) -> StepMismatchError:
        """Quote an unexpected dialog, whichever check failed because of it."""
        self._stopped_outcome_key, self._outcome_key, self._derived_paths = self._outcome_key, None, []
        self._file_verifier = FileVerifier()
        cause: BaseException | None = error
        while cause and not isinstance(cause, DocumentMismatchError):
            cause = cause.__cause__
        reason, is_final = str(cause or error), bool(cause)
        with contextlib.suppress(ToolError):
            snapshot = cast(DesktopSnapshot, await self._screen.take_snapshot())
            if snapshot.is_dialog and not document_checks.is_own_dialog(snapshot, step, self.values):
                quotation = document_checks.describe_dialog(snapshot)
                reason, is_final = reason if quotation in reason else f"{reason} {quotation}", True
        if isinstance(error, StepMismatchError) and not is_final:
            return StepMismatchError(
                reason, was_performed=error.was_performed, is_repairable=error.is_repairable
            )
        return StepMismatchError(reason, is_repairable=not is_final)


def _may_change_data(step: RoutineStep, snapshot: DesktopSnapshot) -> bool:
    """In a file manager, only the steps that were seen to change files do."""
    if get_action(step.do).is_entry_point or step.do == "scroll":
        return False
    check, is_directory = step.document, snapshot.document and Path(snapshot.document).is_dir()
    return bool(not check or check.saves or check.removes or step.asks or not is_directory)
