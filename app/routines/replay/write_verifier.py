"""Verifies each write request of a replay before it is released, and records what becomes of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from urllib.parse import urlsplit

from app.protocol.task import RunOutcome, RunOutcomeKind, WriteRecord
from app.routines.replay.dry_run import format_report
from app.routines.replay.endpoints import get_endpoint_key, matches_endpoint
from app.routines.replay.errors import DryRunStop, StepMismatchError
from app.routines.replay.record_check import RecordCheck, Selector
from app.routines.replay.sent_write import SentWrite
from app.routines.replay.step_context import StepContext
from app.routines.replay.write_history import PastWrite
from app.routines.schema import Routine, RoutineStep
from app.routines.values.expected_write import ExpectedWrite
from app.screens.browser import write_policy, write_report
from app.screens.browser.write_request import SOCKET_METHOD, PausedRequest
from app.screens.browser.write_values import is_distinctive
from app.screens.matching import templates
from app.store.secrets import SECRET_PLACEHOLDER
lazy from app.screens.browser.write_guard import HeldWrite, WriteGuard

# The name of such an element is a value to save, not the name of a record.
_VALUE_ROLES = ("option", "radio", "checkbox", "switch", "tab", "menuitem")
_OUTCOME_KINDS = frozendict(
    accepted=RunOutcomeKind.ACCEPTED, rejected=RunOutcomeKind.REJECTED, unknown=RunOutcomeKind.NO_REPLY
)


@dataclass
class _ItemState:
    """What has happened since the run, or the current item of a loop, began."""

    number: int
    first_action: int = 0
    has_acted: bool = False  # a step other than a navigation or an optional one has begun
    writes: dict[Hashable, SentWrite] = field(default_factory=dict)
    stop: StepMismatchError | None = None
    required: list[ExpectedWrite] = field(default_factory=list)
    autosaves: list[ExpectedWrite] = field(default_factory=list)  # which a later step may send again
    element_selectors: list[Selector] = field(default_factory=list)
    field_selectors: list[Selector] = field(default_factory=list)
    recent_names: list[list[str]] = field(default_factory=lambda: [[]])  # typed by the last two actions
    last_read: Selector | None = None
    is_repairing: bool = False
    has_typed_secret: bool = False


class WriteVerifier:
    """Implements WriteMonitor."""

    def __init__(
        self, routine: Routine, values: dict[str, str], guard: WriteGuard, task: StepContext
    ) -> None:
        self.used_names: dict[str, bool] = {}  # True if the field already held the value
        self.withheld_endpoints: dict[str, None] = {}  # of unexpected writes that did not stop the run
        self._routine = routine
        self._values = values
        self._guard = guard
        self._task = task
        self._all_sends = [expected for step in routine.all_steps for expected in step.sends or ()]
        self._step: RoutineStep | None = None
        self._state = _ItemState(task.ledger.item_number)
        # For each write that awaits approval: what it matched, and whether it counts for the outcome.
        self._matches: dict[Hashable, tuple[ExpectedWrite | None, bool]] = {}
        self._drafts: set[HeldWrite] = set()  # unanswered; a site may reject a draft of a half-filled form
        self._dry_run_reports: list[str] = []
        task.ledger.publish_outcome()

    @property
    def _item(self) -> _ItemState:
        if self._state.number != self._task.ledger.item_number:
            self._state = _ItemState(self._task.ledger.item_number, self._guard.input_log.action_number + 1)
        return self._state

    @property
    def writes(self) -> list[SentWrite]:
        return list(self._item.writes.values())

    # Called by the step executor.

    def attach_to_guard(self) -> None:
        """A routine that another one runs has its own verifier, on the same tabs."""
        self._guard.monitor = self

    def detach_from_guard(self) -> None:
        self._guard.monitor = None

    def begin_action(self, step: RoutineStep, *, is_unchanged: bool) -> None:
        """With `is_unchanged`, the step's field already holds its value, so the page need not save it."""
        item, action_number = self._item, self._guard.input_log.action_number + 1
        previous_step, self._step, item.is_repairing = self._step, step, False
        if not (step.optional and not item.has_acted):  # a user name in a URL is a coincidence
            self.used_names |= dict.fromkeys(step.referenced_names, is_unchanged)
        is_typing = step.do == "type" and not step.enter
        item.recent_names = [item.recent_names[-1], step.referenced_names if is_typing else []]
        item.required = [expected for expected in step.sends or () if not (expected.optional or is_unchanged)]
        item.has_acted |= not (step.optional or step.do == "navigate")
        if self._is_dismissing_notice:
            item.required = []
        # A sign-in ends with the action that submits its form.
        is_form_open = bool(
            previous_step
            and (previous_step.expect.state or previous_step.do == "type")
            and not previous_step.enter
        )
        item.has_typed_secret &= step.optional and is_form_open
        item.has_typed_secret |= bool(SECRET_PLACEHOLDER.search(step.text or ""))
        if step.do in ("type", "select") and not step.enter:
            item.autosaves += step.sends or ()
        if step.do == "navigate":
            item.element_selectors, item.field_selectors = [], []
        patterns = [step.url or "", *(step.on.row if step.on else ())]
        if step.do == "click" and step.on and not step.on.role.startswith(_VALUE_ROLES):
            patterns.append(step.on.name or "")
        item.element_selectors += _list_selectors(patterns, action_number)
        item.field_selectors += _list_selectors([step.text or "", step.option or ""], action_number)

    def record_read(self, name: str) -> None:
        self._item.last_read = Selector(name, self._guard.input_log.action_number)

    def begin_repair(self) -> None:
        self._item.is_repairing, self._item.required = True, []

    def raise_if_stopped(self) -> None:
        """Raise StepMismatchError for a write that was withheld or has failed, or DryRunStop."""
        if stop := self._item.stop:
            raise stop
        if self._dry_run_reports:
            raise DryRunStop("\n".join(self._dry_run_reports))
        writes = self.writes
        for index, write in enumerate(writes):
            has_failed = write.is_replayed and not write.is_pending and write.record.outcome != "accepted"
            if has_failed and not any(map(write.is_retried_by, writes[index + 1 :])):
                reason = write_report.describe_failure(write.record)
                raise StepMismatchError(reason, was_performed=True, is_repairable=False)

    def describe_pending_write(self) -> str:
        write = next((write for write in self.writes if write.is_pending), None)
        return write_report.describe_failure(write.record) if write else ""

    def describe_missing_write(self) -> str:
        sent = [write.expected for write in self.writes]
        for expected in self._item.required:
            if not any(expected is other for other in sent):
                withheld = f" Withheld, as it was not recorded: {', '.join(self.withheld_endpoints)}."
                return (
                    f"It should send {_format_expected(expected, self._values)}, and did not."
                    + withheld * bool(self.withheld_endpoints)
                )
        return ""

    def revise_write(self, write: SentWrite, record: WriteRecord) -> None:
        """Replace the record of `write`, as the page has shown what became of it."""
        write.record, write.is_pending = record, False
        if not write.is_counted:
            return
        kind = _OUTCOME_KINDS.get(record.outcome, RunOutcomeKind.NOTHING_SENT)
        message = "" if kind is RunOutcomeKind.ACCEPTED else write_report.describe_failure(record)
        if kind is RunOutcomeKind.REJECTED and record.messages:
            *earlier_messages, last_message = record.messages
            message = ". ".join([*(text.rstrip(".") for text in earlier_messages), last_message])
        self._task.ledger.set_outcome(write, RunOutcome(kind=kind, message=message))

    # WriteMonitor, called by the write guard.

    def check_write(self, write: HeldWrite) -> str:
        request, item, task = write.request, self._item, self._task.task
        label = _format_request(request)
        if item.stop or (task.ended and (task.dry_run or task.status != "completed")):
            return f"{label} was not sent, because the routine has stopped."
        check = RecordCheck(request, self._values, self._guard.input_log)
        if self._task.is_model_acting:
            problem = self._describe_repeat(check) or (item.is_repairing and self._check_repair(check))
            problem = problem or (task.dry_run and "This is a dry run.")
            return f"{label} was not sent. {problem}" if problem else ""
        if self._is_sign_in():
            self._matches[write] = next(iter(self._list_matches(request)), None), False
            return ""
        expected, problem = None, ""
        if matches := self._list_matches(request):
            problems = [self._describe_missing_values(check, match) for match in matches]
            expected = matches[problems.index("")] if "" in problems else None
            is_autosave = matches[0].optional or any(matches[0] is other for other in item.autosaves)
            if not expected:
                # An autosave may send text that is still being typed.
                problem = self._describe_missing_values(check, matches[0], skips_typed=is_autosave)
            elif expected.optional and not write.is_delayed:
                expected = self._find_substituted_write(write, check) or expected
        elif self._step and self._step.sends is not None and not write.is_presumed:
            if self._is_background(write, check) or self._is_early_autosave(write):
                write.is_reported, self.withheld_endpoints[label] = False, None
                return f"{label} was not recorded."
            recorded = ", ".join(_format_expected(other, self._values) for other in self._step.sends)
            problem = f"When it was recorded, this step sent {recorded or 'no write request'}."
        if problem := problem or self._describe_stale_record(check, expected or next(iter(matches), None)):
            item.stop = StepMismatchError(
                f"{label} was not sent. {problem}", was_performed=True, is_repairable=False
            )
            return str(item.stop)
        is_consent = self._is_dismissing_notice and write.kind == "change"
        is_incidental = bool(is_consent or (expected and expected.optional)) and self._is_background(
            write, check
        )
        if task.dry_run:
            write.is_reported = False
            if not is_incidental:
                self._dry_run_reports.append(format_report(request, self._guard))
            return f"{label} was not sent, because this is a dry run."
        write.is_reported &= not is_incidental
        self._matches[write] = expected, True
        if matches and self._is_draft(expected or matches[0]):
            self._drafts.add(write)
        return ""

    def record_release(self, write: HeldWrite, record: WriteRecord) -> None:
        expected, is_counted = self._matches.pop(write, (None, True))
        if write.is_presumed:
            self._task.ledger.set_outcome(write, RunOutcome(kind=RunOutcomeKind.ACCEPTED))
        elif write.is_reported:
            sent_write = SentWrite(
                write.request, record, expected, is_counted, not self._task.is_model_acting
            )
            self.revise_write(sent_write, record)
            sent_write.is_pending, self._item.writes[write] = True, sent_write

    def record_outcome(self, write: HeldWrite, record: WriteRecord) -> None:
        self._matches.pop(write, None)
        if not (sent_write := self._item.writes.get(write)):
            return
        if record.outcome == "rejected" and write in self._drafts:
            write.is_reported, record = False, record.model_copy(update={"outcome": "not_sent"})
        self._drafts.discard(write)
        self.revise_write(sent_write, record)
        if record.outcome == "not_sent":
            del self._item.writes[write]
        elif record.outcome == "accepted" and sent_write.is_counted:
            endpoint = self._routine.name, get_endpoint_key(write.request)
            self._task.history.add_write(endpoint, PastWrite(record, dict(self._values)))
            for earlier in self.writes:
                if earlier.is_retried_by(sent_write):
                    self._task.ledger.set_outcome(earlier, RunOutcome())

    def record_unchecked_write(self) -> None:
        self._task.ledger.set_outcome(object(), RunOutcome(kind=RunOutcomeKind.ACCEPTED))

    @property
    def _is_dismissing_notice(self) -> bool:
        """An optional step before all others, as for a cookie notice, changes no record."""
        return bool(self._step and self._step.optional and not self._item.has_acted)

    def _is_draft(self, expected: ExpectedWrite) -> bool:
        """Return True for an optional write whose values a later, required write sends again."""
        values = {carried.value for carried in expected.carries}
        later_sends = dropwhile(lambda other: other is not expected, self._all_sends)
        return expected.optional and any(
            not later.optional and values <= {carried.value for carried in later.carries}
            for later in later_sends
        )

    def _is_sign_in(self) -> bool:
        """A routine's sign-in steps are optional, because the browser remembers the session."""
        interaction = self._guard.interaction
        has_password = self._item.has_typed_secret or bool(interaction and interaction.target.login)
        return bool(self._step and self._step.optional and has_password)

    def _is_early_autosave(self, write: HeldWrite) -> bool:
        """Return True for a draft that the recording was too fast to send. A later step sends its values."""
        return (
            not (write.request.is_document or self._item.required)
            and any(self._item.recent_names)
            and any(
                matches_endpoint(expected, write.request, self._values, self._guard.input_log)
                for expected in self._all_sends
                if not any(expected is sent.expected for sent in self.writes)
            )
        )

    def _find_substituted_write(self, write: HeldWrite, check: RecordCheck) -> ExpectedWrite | None:
        """If an autosave created the record in the recording, a faster replay creates it with the form."""
        candidates = self._item.required if write.request.is_document else ()
        return next(
            (
                other
                for other in candidates
                if other.carries and not self._describe_missing_values(check, other)
            ),
            None,
        )

    def _is_background(self, write: HeldWrite, check: RecordCheck) -> bool:
        """Return True for a write, such as a heartbeat, that shows no sign of being what the step does."""
        texts = {*(self._values.get(name, "") for name in self.used_names), *self._guard.typed_texts}
        is_plain = write.request.method == SOCKET_METHOD or not write_policy.has_write_evidence(write.request)
        return is_plain and not any(check.find_fields(text) for text in texts if is_distinctive(text))

    def _list_matches(self, request: PausedRequest) -> list[ExpectedWrite]:
        """Return the expected writes with the endpoint of `request`, those that are still awaited first."""
        item, sent = self._item, [write.expected for write in self.writes]
        optional = [expected for expected in self._all_sends if expected.optional]
        for candidates in ((self._step and self._step.sends) or (), [*reversed(item.autosaves), *optional]):
            if matches := [
                expected
                for expected in candidates
                if matches_endpoint(expected, request, self._values, self._guard.input_log)
            ]:
                return sorted(
                    matches, key=lambda match: (match.optional, any(match is other for other in sent))
                )
        return []

    def _describe_missing_values(
        self, check: RecordCheck, expected: ExpectedWrite, *, skips_typed: bool = False
    ) -> str:
        typed_names = [name for names in self._item.recent_names for name in names] if skips_typed else ()
        for carried in expected.carries:
            names = templates.list_variable_names(carried.value)
            is_entered = self._item.is_repairing or all(name in self.used_names for name in names)
            value = templates.render_template(carried.value, self._values)
            if is_entered and set(names) <= self._values.keys() - typed_names and value.strip():
                fields = [templates.render_template(name, {}) for name in carried.fields]
                is_unchanged = any(self.used_names.get(name) for name in names)
                if problem := check.describe_missing_value(value, fields, is_unchanged=is_unchanged):
                    return problem
        return ""

    def _describe_stale_record(self, check: RecordCheck, expected: ExpectedWrite | None) -> str:
        last_write = self._task.history.get_last_write((self._routine.name, get_endpoint_key(check.request)))
        selectors = self._list_record_selectors(check)
        # With `expected`, its `carries` has been checked, and the request is about no other value.
        names = [] if expected else [selector.name for selector in (*selectors, *self._item.field_selectors)]
        for name in dict.fromkeys(names):
            parameter = self._routine.parameters.get(name)
            old_values = [
                parameter.default if parameter else None,
                last_write.values.get(name) if last_write else None,
            ]
            if name in self._values and (
                problem := check.describe_old_value(
                    name, [*filter(None, old_values)], self._item.first_action
                )
            ):
                return problem
        return check.describe_stale_id(selectors, expected, last_write)

    def _list_record_selectors(self, check: RecordCheck) -> list[Selector]:
        item, input_log = self._item, self._guard.input_log
        native_selections = {entry.action_number for entry in input_log.list_inputs() if entry.aliases}

        def is_selecting(selector: Selector) -> bool:
            """A field chooses a record if it loads one, or if its value is not itself saved."""
            may_select = selector.action_number in native_selections or input_log.list_loads(
                selector.action_number
            )
            return selector.name in self._values and (
                check.is_loaded_by_value(selector)
                or bool(may_select and not check.find_fields(self._values[selector.name]))
            )

        selectors = item.element_selectors or [*islice(filter(is_selecting, item.field_selectors), 1)]
        # A record from which a value was copied is the source of the write, and not its target.
        read = item.last_read
        copied_at = read.action_number if read and check.find_fields(self._values.get(read.name, "")) else -1
        return [
            selector
            for selector in selectors
            if selector.action_number > copied_at and self._values.get(selector.name, "").strip()
        ]

    def _check_repair(self, check: RecordCheck) -> str:
        """A model that repairs the routine must send this run's values to a recorded endpoint too."""
        problems = [
            self._describe_missing_values(check, expected) or self._describe_stale_record(check, expected)
            for expected in self._all_sends
            if not expected.optional
            and matches_endpoint(expected, check.request, self._values, self._guard.input_log)
            and not any(expected is other for other in self._item.autosaves)
        ]
        return problems[0] if problems and all(problems) else ""

    def _describe_repeat(self, check: RecordCheck) -> str:
        """Report a model's write that repeats one of the routine's which was accepted or has no reply."""
        is_repeat = any(
            write.is_repeated_by(
                check.request, check.input_log, compares_related_ids=not self._item.is_repairing
            )
            for write in self.writes
            if write.is_replayed and write.is_counted and write.may_have_applied
        )
        return "The routine has already sent it, and it must not take effect twice." * is_repeat


def _list_selectors(patterns: list[str], action_number: int) -> list[Selector]:
    return [
        Selector(name, action_number)
        for pattern in patterns
        for name in templates.list_variable_names(pattern)
    ]


def _format_request(request: PausedRequest) -> str:
    return f"{request.method} {urlsplit(write_report.format_endpoint(request)).path}"


def _format_expected(expected: ExpectedWrite, values: templates.Values) -> str:
    path = urlsplit(templates.render_template(expected.url, values)).path
    return f"{expected.method} {path} {templates.render_template(expected.operation, {})}".strip()
