"""Executes a routine's steps on a screen through the tool executor, without a model."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from app.channels.channel import ScreenTools
from app.loop.redaction import map_text
from app.loop.tool import Action, ElementNotReadyError, Risk, ToolError, ToolResult
from app.loop.tool_executor import ToolExecutor
from app.models.model import Json, ToolCall
from app.protocol.actions import get_action
from app.protocol.limits import truncate_text
from app.protocol.task import CallStatus, Step, Usage
from app.routines import file_steps
from app.routines.replay.errors import DryRunStop, StepMismatchError, UserDeclinedError
from app.routines.replay.mismatch_report import describe_found
from app.routines.replay.request_checks import RequestChecks, RequestPendingError
from app.routines.replay.row_search import RowSearch
from app.routines.replay.snapshot_poller import SnapshotPoller
from app.routines.replay.step_context import StepContext
from app.routines.schema import VERBATIM_FIELDS, Routine, RoutineStep, render_url
from app.screens.dropdown import list_word_matches
from app.screens.matching import resolver, templates
from app.screens.matching.locator import Locator, ValueLocator
from app.screens.matching.postconditions import PostconditionCheck, matches_field_value
from app.screens.matching.resolver import NoMatchError, NotPresentError
from app.screens.snapshot import Element, Snapshot, quote_text
from app.store.secrets import SECRET_PLACEHOLDER
from app.system.text import normalize_text
lazy from app.screens.browser.tools import BrowserTools

# Applies if the next step has no locator that could show that the optional step is unnecessary.
OPTIONAL_STEP_TIMEOUT_SECONDS = 2
INITIAL_RETRY_SECONDS = 0.2
_TEMPLATE_FIELDS = ("text", "option", "keys")
_TOGGLE_STATES = ("checked", "unchecked", "expanded", "collapsed", "pressed")


@dataclass(frozen=True)
class ResolvedCall:
    snapshot: Snapshot
    arguments: Json
    element: Element | None = None


class StepExecutor:
    def __init__(
        self, routine: Routine, values: dict[str, str], tools: ScreenTools, task: StepContext
    ) -> None:
        self.values = values  # read and ask steps add to it
        self.poller = SnapshotPoller(
            tools.observation_tools, task, is_browser=routine.channel == "browser_use"
        )
        # The new lines after the last action that match its `expect.shows`.
        self.confirmation_lines: list[str] = []
        self._timeout = routine.patience
        self._parameter_names = set(routine.parameters)
        self._tools = tools
        self._screen = tools.observation_tools.screen
        self._task = task
        self._tool_executor = ToolExecutor(
            task,
            [
                replace(tool, plan=partial(self._plan_with_verification, tool.plan))
                for tool in tools.list_tools()
            ],
        )
        # The locators of the current call's targets, in the order in which they are inspected.
        self._locators: list[Locator] = []
        self._can_reuse_snapshot = False
        self._read_snapshots: list[Snapshot] = []  # since the last action
        # A skipped step that dismisses a notice, which may still appear.
        self._skipped_dismissal: RoutineStep | None = None
        self._is_in_optional_steps = False  # the previous step was optional, and was performed
        self._has_skipped_step = False  # the previous step was skipped
        self._has_ticked_row = False
        self._later_steps: Sequence[RoutineStep] = ()
        self._request_checks = (
            RequestChecks(routine, values, cast("BrowserTools", tools), task)
            if routine.channel == "browser_use"
            else None
        )

    async def execute_step(
        self, step: RoutineStep, later_steps: Sequence[RoutineStep], *, is_approved: bool
    ) -> None:
        """Raises StepMismatchError, UserDeclinedError or DryRunStop."""
        self._later_steps = later_steps
        async with self._handle_stop(step, later_steps):
            is_needed = not step.optional or await self._is_needed(step, later_steps)
            self._is_in_optional_steps, self._has_skipped_step = step.optional and is_needed, not is_needed
            if not is_needed:
                self._record_step(step, "Skipped, as it is not there")
                self._skipped_dismissal = (
                    step if step.expect.gone and not step.asks else self._skipped_dismissal
                )
            elif step.do == "read":
                await self._read_value(step)
            elif step.do in ("ask", "hand_over"):
                await self._delegate_to_user(step)
                self.mark_action()
            else:
                await self._perform_action(step, partial(step.is_risk_approved, is_approved))
                self.mark_action()

    async def finish_writes(self) -> None:
        """Wait for the writes that are still to come, such as an autosave. Raises as `execute_step` does."""
        if not (checks := self._request_checks):
            return

        async def require_finished(_: Snapshot) -> None:
            checks.require_finished()

        async with self._handle_stop(None, ()):
            await checks.wait_for_autosave()
            self.raise_if_denied()
            try:
                checks.require_finished()
            except RequestPendingError:
                await self.poller.poll_until(require_finished, self._timeout)

    def release_screen(self) -> None:
        """Stop checking the screen's writes, because a model's own task continues on it."""
        if self._request_checks:
            self._request_checks.verifier.detach_from_guard()

    @property
    def withheld_requests(self) -> list[str]:
        """The background writes that were not recorded, and so were not sent."""
        return list(self._request_checks.verifier.withheld_endpoints) if self._request_checks else []

    @contextlib.asynccontextmanager
    async def _handle_stop(
        self, step: RoutineStep | None, later_steps: Sequence[RoutineStep]
    ) -> AsyncIterator[None]:
        """Report the first cause of a stop: a denial, then a request, and then the screen."""
        checks = self._request_checks
        self.raise_if_denied()
        if checks:
            checks.verifier.attach_to_guard()
        try:
            try:
                yield
            except ToolError as error:
                self._raise_if_stopped()
                raise _build_mismatch(error, was_performed=False) from error
        except StepMismatchError as error:
            self.raise_if_denied()
            error.is_repairable &= step is not None
            if checks and step and error.is_repairable:
                checks.begin_repair(later_steps if error.was_performed else [step, *later_steps])
            raise
        except DryRunStop:
            if checks:
                await checks.unload_pages()
            raise
        self.raise_if_denied()

    def _raise_if_stopped(self) -> None:
        self.raise_if_denied()
        if self._request_checks:
            self._request_checks.verifier.raise_if_stopped()

    def raise_if_denied(self) -> None:
        """Raise UserDeclinedError after any denial, including that of a write sent between steps."""
        if self._task.is_denied:
            raise UserDeclinedError("You did not allow it.")

    def invalidate_snapshot(self) -> None:
        """Do not reuse the last action's snapshot, which is now stale."""
        self._can_reuse_snapshot = False

    def mark_action(self) -> None:
        self._read_snapshots = []
        self.poller.mark_action()

    async def take_final_snapshot(self) -> Snapshot:
        """Return a snapshot once the page has settled."""

        async def require_settled(snapshot: Snapshot) -> Snapshot:
            if self.poller.is_update_pending(snapshot, self._timeout):
                raise NoMatchError("The page is still at work.")
            return snapshot

        async with self._handle_stop(None, ()):
            self._can_reuse_snapshot = False
            snapshot: Snapshot = await self._poll_until(require_settled, self._timeout)
        return snapshot

    async def _poll_until(self, attempt: Callable[[Snapshot], Awaitable[Any]], timeout_seconds: float) -> Any:
        """Call `attempt` only with snapshots of a page whose requests have succeeded."""

        async def attempt_when_loaded(snapshot: Snapshot) -> Any:
            if self._request_checks:
                self._request_checks.require_loaded(snapshot)
            return await attempt(snapshot)

        reuse_snapshot, self._can_reuse_snapshot = self._can_reuse_snapshot, False
        return await self.poller.poll_until(
            attempt_when_loaded, timeout_seconds, reuse_snapshot=reuse_snapshot
        )

    async def _find_target[T](
        self, step: RoutineStep, attempt: Callable[[Snapshot], Awaitable[T]], timeout_seconds: float
    ) -> T:
        """Poll for the element or value of `step`. An error says what the screen shows instead."""
        row_search = self._create_row_search(step)

        async def find_target(snapshot: Snapshot) -> T:
            try:
                return await self.poller.try_with_full_snapshot(snapshot, attempt)
            except NoMatchError:
                if not (row_search and await row_search.search_once(snapshot, self._timeout)):
                    raise
            return await attempt(await self.poller.take_snapshot())

        try:
            result: T = await self._poll_until(find_target, timeout_seconds)
        except NoMatchError as error:
            if isinstance(error, RequestPendingError) or not (step.on or step.at):
                raise
            found = describe_found(step, next(reversed(self.poller.pages.values())), self.values)
            raise NoMatchError(
                " ".join(filter(None, [str(error), row_search.summary if row_search else "", found]))
            ) from error
        return result

    def _create_row_search(self, step: RoutineStep) -> RowSearch | None:
        if not self._request_checks or step.optional:
            return None
        tools = cast("BrowserTools", self._tools)
        return RowSearch(step, self.values, tools, self.poller, keeps_ticked_rows=self._has_ticked_row)

    async def _is_needed(self, step: RoutineStep, later_steps: Sequence[RoutineStep]) -> bool:
        next_step = next((later_step for later_step in later_steps if not later_step.optional), None)
        next_target = (
            next_step.on if next_step and set(next_step.referenced_names) <= self.values.keys() else None
        )

        async def check_presence(snapshot: Snapshot) -> bool:
            if step.on and await self._find_matches(snapshot, step.on):
                return True
            # A notice that is absent need not be awaited on a sign-in page, whose steps are optional too.
            following_target = later_steps[0].on if step.expect.gone and later_steps else None
            for target in dict.fromkeys(filter(None, (next_target, following_target))):
                is_known = target is next_target or not later_steps[0].referenced_names
                if is_known and await self._find_matches(snapshot, target):
                    return False
            raise NoMatchError("Neither is there.")

        if not step.on and (self._is_in_optional_steps or not next_target):
            return True
        timeout = self._timeout if next_target and step.on else OPTIONAL_STEP_TIMEOUT_SECONDS
        if self._has_skipped_step and step.on:  # the previous step has already waited for this screen
            timeout = 0
        with contextlib.suppress(NoMatchError):
            return bool(await self._poll_until(check_presence, timeout))
        return not step.on

    async def _read_value(self, step: RoutineStep) -> None:
        locator, name = step.at, step.into
        assert locator and name

        async def read_value(snapshot: Snapshot) -> str:
            try:
                value = resolver.read_value(snapshot, locator, name, self.values)
            except NotPresentError:
                if not (transient_value := self._find_transient_value(locator, name, snapshot)):
                    raise
                value = transient_value
            else:
                self._read_snapshots.append(snapshot)
            if self.poller.is_update_pending(
                snapshot, self._timeout, maybe_placeholder=resolver.is_placeholder_value(value)
            ):
                raise NoMatchError("The page is still at work on it.")
            return value

        value = await self._find_target(step, read_value, self._timeout)
        if SECRET_PLACEHOLDER.search(value):  # otherwise a page could make a later step type a secret
            raise StepMismatchError("The value is the placeholder of a secret.")
        self.values[name] = value
        if self._request_checks:
            self._request_checks.verifier.record_read(name)
        self._record_step(step, quote_text(truncate_text(value, 200)))

    def _find_transient_value(
        self, locator: ValueLocator, name: str, current_snapshot: Snapshot
    ) -> str | None:
        """Return a value that disappeared while the page settled, unless other text replaced it."""
        for snapshot in reversed(self._read_snapshots):
            with contextlib.suppress(NoMatchError):
                value = resolver.read_value(snapshot, locator, name, self.values)
                is_replaced = not locator.number and resolver.list_added_lines(
                    snapshot.lines, current_snapshot.lines
                )
                return None if is_replaced or resolver.is_placeholder_value(value) else value
        return None

    async def _delegate_to_user(self, step: RoutineStep) -> None:
        text = templates.render_template(step.text or "", self.values)
        self._can_reuse_snapshot = False
        if step.into:
            if not (answer := await self._task.ask_user(text)):
                raise UserDeclinedError("You did not answer.")
            self.values[step.into] = answer
            return self._record_step(step, "Answered")
        if any(tool.name == "hand_over" for tool in self._tools.list_tools()):
            self._locators = []
            while (
                result := await self._tool_executor.execute_call(
                    ToolCall("hand_over", {"reason": text}), Usage()
                )
            ).status is CallStatus.PAUSED:
                pass
            is_done = result.ok
        elif is_done := await self._task.hand_over_to_user(text):
            self._record_step(step, "Done")
        if not is_done:
            raise UserDeclinedError("You did not do it.")
        return None

    async def _perform_action(self, step: RoutineStep, is_preapproved: Callable[[Risk], bool]) -> None:
        deadline, retry_delay = self.poller.get_active_time() + self._timeout, INITIAL_RETRY_SECONDS
        while True:
            if step.do == "navigate" and not self.poller.pages:  # a new tab has no content
                call = await self._resolve_call(step, Snapshot(None, ""))
            else:
                remaining_seconds = deadline - self.poller.get_active_time()
                call = await self._find_target(step, partial(self._resolve_call, step), remaining_seconds)
            self._raise_if_stopped()
            state = step.expect.state
            if (
                step.do == "click"
                and state in _TOGGLE_STATES
                and call.element
                and state in call.element.states
            ):
                return self._record_step(step, f"It is {state} already")
            self._has_ticked_row |= state == "checked"
            file_count = len(self._task.task.files)
            # Not earlier: a write sent while this step waited for its element belongs to the previous action.
            self._task.begin_step(is_preapproved)
            if self._request_checks:
                is_unchanged = _holds_value(step, call.element, self.values)
                self._request_checks.begin_action(
                    step, self._later_steps, call.snapshot, is_unchanged=is_unchanged
                )
            result = await self._tool_executor.execute_call(ToolCall(step.do, call.arguments), Usage())
            self._raise_if_stopped()
            if result.ok:
                await self._verify_postcondition(step, call, file_count)
                if step.do == "extract_table":  # its row count and path
                    self.confirmation_lines = result.text.splitlines()[:1]
                return None
            reason = re.sub(r"^\[\d+\]: ", "", result.text.split("\n")[0])
            if result.status is CallStatus.PAUSED:
                continue
            is_retryable = result.status is CallStatus.NOT_READY
            if not is_retryable or self.poller.get_active_time() >= deadline:
                raise StepMismatchError(
                    reason, was_performed=self._task.steps[-1].planned and not is_retryable
                )
            self._task.reuse_approvals()
            if (
                (dismissal := self._skipped_dismissal)
                and dismissal.on
                and await self._find_matches(await self.poller.take_snapshot(), dismissal.on)
            ):
                self._skipped_dismissal = None
                await self._perform_action(dismissal, is_preapproved)
                continue
            await asyncio.sleep(min(retry_delay, deadline - self.poller.get_active_time()))
            retry_delay *= 2

    async def _resolve_call(self, step: RoutineStep, snapshot: Snapshot) -> ResolvedCall:
        values = self.values
        arguments: Json = {name: value for name in VERBATIM_FIELDS if (value := getattr(step, name))}
        render = partial(templates.render_template, values=values)
        arguments |= {
            name: map_text(value, render)
            for name in _TEMPLATE_FIELDS
            if (value := getattr(step, name)) is not None
        }
        self._locators = [locator for locator in (step.to, step.on) if locator]
        arguments |= file_steps.build_file_arguments(step, values, self._parameter_names)
        if step.do == "extract_table":
            elements = await file_steps.resolve_export_elements(step, self._tools, values)
            arguments |= {name: self._register_element(element) for name, element in elements.items()}
        elif step.do == "navigate":
            arguments["url"] = render_url(step.url or "", values)
        elif step.do == "open_app":
            arguments["name"] = templates.render_template(step.name or "", values)
        elif step.do == "window":
            arguments["number"] = _find_window_number(step, snapshot, values)
        if not step.on:
            return ResolvedCall(snapshot, arguments)
        if get_action(step.do).targets_focus:
            focus = await self._screen.inspect_focus()
            if not resolver.matches_target(step.on, focus, snapshot, values):
                raise NoMatchError(f"The focus is not in {step.on.describe_element(values)}.")
            self._locators = self._locators if step.do == "press" else []
            return ResolvedCall(snapshot, arguments, focus.element)
        element = await resolver.find_element(self._screen, snapshot, step.on, values)
        if "disabled" in element.states:
            raise NoMatchError("It is disabled.")
        if step.do == "select":
            arguments["option"] = await self._find_option(step, element)
        if step.to:
            arguments["to"] = self._register_element(
                await resolver.find_element(self._screen, snapshot, step.to, values)
            )
        return ResolvedCall(snapshot, {**arguments, "ref": self._register_element(element)}, element)

    async def _find_option(self, step: RoutineStep, element: Element) -> str:
        """Return the one option that matches the whole pattern or, failing that, has it as whole words."""
        pattern = step.option or ""
        # A list that must be opened is searched for the part of the label that has this run's value.
        parts = re.split(r"[\s(\[#:,-]*\{[#*]\}[\s)\]:,-]*", pattern)
        part = max(parts, key=lambda part: (bool(templates.list_variable_names(part)), len(part)))
        name = templates.render_template(part, self.values)
        options = await self._screen.list_options(await self._screen.inspect_element(element.key))
        if options is None:
            return name
        matches = [option for option in options if templates.matches_template(pattern, option, self.values)]
        if not matches and len(parts) == 1:
            matches = [options[index] for index in list_word_matches(name, options)]
        if len(matches) > 1:  # "Ana" is meant, and not "Ana Maria"
            matches = [
                option for option in matches if normalize_text(option) == normalize_text(name)
            ] or matches
        if len(matches) != 1:
            option_list = truncate_text(", ".join(map(quote_text, matches or options)), 300)
            raise NoMatchError(f"{len(matches) or 'None'} of its options fit: {option_list}.")
        return matches[0]

    def _register_element(self, element: Element) -> int:
        renderer = self._tools.observation_tools.renderer
        renderer.emit_line(element)
        renderer.mark_results_read()
        return renderer.get_ref(element)

    async def _plan_with_verification(
        self, plan: Callable[..., Awaitable[Action]], **arguments: Any
    ) -> Action:
        """Pages reuse elements, so verify each target at risk classification and again after approval."""
        action, observation_tools = await plan(**arguments), self._tools.observation_tools
        targets = list(observation_tools.trace_recorder.targets)

        async def verify_targets(*, reinspect: bool) -> None:
            for locator, target in zip(self._locators, targets, strict=False):
                current_target = (
                    await self._screen.inspect_element(target.element.key)
                    if reinspect and target.around
                    else target
                )
                if current_target.around and not resolver.matches_target(
                    locator, current_target, Snapshot(None, ""), self.values
                ):
                    raise ElementNotReadyError("The element has changed since it was found.")

        async def verify_and_perform() -> ToolResult:
            await verify_targets(reinspect=True)
            return await action.perform()

        await verify_targets(reinspect=False)
        return replace(action, perform=verify_and_perform) if action.risk else action

    async def _verify_postcondition(self, step: RoutineStep, call: ResolvedCall, file_count: int) -> None:
        check = PostconditionCheck(step.expect, self.values, call.snapshot, call.element)

        async def check_snapshot(snapshot: Snapshot) -> None:
            self.raise_if_denied()
            is_target_present = step.expect.gone and step.on and await self._find_matches(snapshot, step.on)
            has_download = len(self._task.task.files) > file_count
            dialog_texts = [dialog.text for dialog in self._tools.observation_tools.trace_recorder.dialogs]
            failure_message = check.describe_mismatch(
                snapshot,
                dialog_texts,
                is_element_present=bool(is_target_present),
                has_downloaded=has_download,
            )
            can_reuse_snapshot, self._can_reuse_snapshot = self._can_reuse_snapshot, False
            if self._request_checks:
                await self._request_checks.require_completed(snapshot, check)
            if failure_message:
                raise NoMatchError(failure_message)
            self._can_reuse_snapshot = can_reuse_snapshot

        self._can_reuse_snapshot = True
        try:
            await self.poller.poll_until(check_snapshot, self._timeout, reuse_snapshot=True)
        except ToolError as error:
            self._raise_if_stopped()
            raise _build_mismatch(error, was_performed=True) from error
        expected_patterns = step.expect.shows
        self.confirmation_lines = [
            line
            for line in check.new_lines
            if any(templates.matches_template(pattern, line, self.values) for pattern in expected_patterns)
        ]

    async def _find_matches(self, snapshot: Snapshot, locator: Locator) -> list[Element]:
        return await resolver.find_elements(self._screen, snapshot, locator, self.values)

    def _record_step(self, step: RoutineStep, text: str) -> None:
        redact = self._task.redact_secrets
        summary = redact(f"{step.format_summary(self.values)}: {text}")
        self._task.record_step(
            Step(tool=step.do, summary=summary, ok=True, output=redact(text), planned=False)
        )


def _build_mismatch(error: ToolError, *, was_performed: bool) -> StepMismatchError:
    is_repairable = not isinstance(error, RequestPendingError)
    return StepMismatchError(str(error), was_performed=was_performed, is_repairable=is_repairable)


def _holds_value(step: RoutineStep, element: Element | None, values: templates.Values) -> bool:
    """Return True if `step` would only set `element` to the value that it has."""
    pattern = step.text if step.do == "type" and not step.enter else step.option
    return (
        pattern is not None
        and element is not None
        and matches_field_value(resolver.get_field_value(element), pattern, values)
    )


def _find_window_number(step: RoutineStep, snapshot: Snapshot, values: templates.Values) -> int:
    matches = [
        window.number
        for window in snapshot.windows
        if templates.matches_template(step.name or "", window.program, values)
        and templates.matches_template(step.title or "{*}", window.title, values)
    ]
    if len(matches) != 1:
        raise NoMatchError(
            f"{len(matches)} windows fit equally well." if matches else "There is no such window."
        )
    return matches[0]
