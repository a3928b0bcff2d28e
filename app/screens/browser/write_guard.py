"""Decides whether each write request of one task's tabs may be sent, and records what became of it."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import unquote_plus, urlsplit

from playwright.async_api import Frame, Page, Request

from app.loop.context import TaskContext
from app.loop.tool import Risk
from app.protocol.task import RiskKind, WriteOutcome, WriteRecord
from app.screens.browser import script, write_policy, write_report, write_values
from app.screens.browser.frames import DomNode
from app.screens.browser.input_log import InputLog
from app.screens.browser.pending_requests import PendingRequests
from app.screens.browser.tab import Tab
from app.screens.browser.write_policy import Interaction
from app.screens.browser.write_request import SAFE_METHODS, SOCKET_METHOD, PausedRequest
from app.store.secrets import SECRET_PLACEHOLDER, get_url_origin
from app.system.background_tasks import BackgroundTasks

DECISION_TIMEOUT_SECONDS = 20  # of active time, which excludes the wait for the user
RESPONSE_TIMEOUT_SECONDS = 5  # then the step continues, and the outcome is reported with a later one
PAUSE_TIMEOUT_SECONDS = 0.2  # a synchronous request blocks the page, which then cannot answer
VALIDATION_TIMEOUT_SECONDS = 5
USER_INPUT_GRACE_SECONDS = 0.2
UNLOAD_GRACE_SECONDS = 1
MIN_TYPED_LENGTH = 3


@dataclass(eq=False)
class HeldWrite:
    request: PausedRequest
    site: str
    kind: RiskKind
    is_allowed: bool | None = None  # None until it is decided
    is_reported: bool = True  # False for a repeat of a denied request, or one that a replay disregards
    is_delayed: bool = False  # no action was in progress
    is_presumed: bool = False  # a GET with entered values from a button such as "Save", which never asks
    is_superseded: bool = False  # an autosave that raced with the accepted submission of its form
    action_number: int = 0
    record: WriteRecord | None = None  # set when it is released, and lacks the outcome


class WriteMonitor(Protocol):
    """Verifies a replay's writes, and records what becomes of them."""

    def check_write(self, write: HeldWrite) -> str:
        """Return the reason to withhold `write`, or "" to let the approval rules decide."""

    def record_release(self, write: HeldWrite, record: WriteRecord) -> None: ...

    def record_outcome(self, write: HeldWrite, record: WriteRecord) -> None:
        """Called again if the page then shows validation messages."""

    def record_unchecked_write(self) -> None:
        """The user has sent a write while controlling the browser."""


async def read_validation_messages(frame: Frame, *, alerts: bool) -> tuple[str, ...]:
    """`alerts` adds live regions, which also announce success."""
    with contextlib.suppress(Exception):  # the page has closed, navigated or hung
        async with asyncio.timeout(VALIDATION_TIMEOUT_SECONDS):
            return tuple(await script.run_command(frame, "getValidationMessages", alerts=alerts))
    return ()


@dataclass
class _DocumentState:
    """What the task has done in the current document."""

    has_input: bool = False
    has_typed: bool = False
    interaction: Interaction | None = None
    background_signatures: set[tuple[str, str, str]] = field(default_factory=set)


class WriteGuard:
    def __init__(
        self,
        context: TaskContext,
        tabs: list[Tab],
        pending_requests: PendingRequests,
        background: BackgroundTasks,
    ) -> None:
        self.frame_ids: set[str] = set()
        self.is_suspended = False  # the user controls the browser
        self.has_unsaved_input = False  # no write has followed the last interaction
        self.input_log = InputLog()
        self.monitor: WriteMonitor | None = None
        self.write_endpoints: set[tuple[str, str]] = set()  # the method and URL of each write
        self._context = context
        self._tabs = tabs
        self._pending_requests = pending_requests
        self._background = background
        self._document = _DocumentState()
        self._is_acting = False
        self.typed_texts: set[str] = set()
        # These two last until the next interaction, so that one click is one question.
        self._approvals: set[tuple[RiskKind, str]] = set()
        self._is_denied = False
        # Each denied request, with its interaction. Retries are blocked until that is repeated.
        self._denials: dict[tuple[str, str, str], str] = {}
        self._held_writes: list[HeldWrite] = []
        self._decision_lock = asyncio.Lock()
        self._unanswered_writes: set[HeldWrite] = set()
        self._last_submission: HeldWrite | None = None  # an accepted form
        self._records: dict[HeldWrite, WriteRecord] = {}

    # Called by the task's session and tools.

    def watch_tab(self, tab: Tab, *, has_input: bool) -> None:
        """`has_input` is True for a document that an earlier task may have left with unsent changes."""

        def reset_document(event: dict[str, dict[str, str]]) -> None:
            if "parentId" not in event["frame"] and self._tabs == [tab]:
                self._document = _DocumentState(interaction=self.interaction if self._is_acting else None)
                self.has_unsaved_input = False
                self.input_log.begin_document()

        def record_load(request: Request) -> None:
            if request.method == "GET" and request.resource_type in ("document", "xhr", "fetch"):
                self.input_log.add_load(PausedRequest("GET", request.url))

        self._document.has_input |= has_input
        self.frame_ids.add(tab.target_id)
        tab.cdp.on("Page.frameAttached", lambda event: self.frame_ids.add(event["frameId"]))
        tab.cdp.on("Page.frameNavigated", reset_document)
        tab.add_listener("request", record_load)

    @property
    def interaction(self) -> Interaction | None:
        return self._document.interaction

    @property
    def action_frame(self) -> Frame | None:
        """The frame of the last interaction, unless it has been removed."""
        node = self.interaction.target.element.key if self.interaction else None
        return node.frame if isinstance(node, DomNode) and not node.frame.is_detached() else None

    @contextlib.asynccontextmanager
    async def track_interaction(self, interaction: Interaction, typed_text: str = "") -> AsyncIterator[None]:
        """Attribute the requests from now on to `interaction`, once any open question is answered."""
        async with self._decision_lock:
            self._document.interaction, self._document.has_input = interaction, True
            self._approvals, self._is_denied = set(), False
            self._denials = {
                key: cause for key, cause in self._denials.items() if cause != interaction.summary
            }
        self._document.has_typed |= bool(typed_text)
        self.input_log.begin_action()
        self.input_log.add_interaction(interaction, typed_text, self._tabs[-1].page.url if self._tabs else "")
        if len(typed_text) >= MIN_TYPED_LENGTH:
            self.typed_texts.add(" ".join(typed_text.split()))
        self._is_acting = self.has_unsaved_input = True
        try:
            yield
        finally:
            self._is_acting = False

    async def begin_operation(self) -> None:
        """Called before each input or navigation, once any open question is answered."""
        await self.wait_for_decision()
        if not self._is_acting:
            self.input_log.begin_action()

    def add_approval(self, kind: RiskKind, site: str) -> None:
        """Let the current interaction send writes of `kind`, and plain changes, without another question."""
        self._approvals |= {(kind, site), ("change", site)}

    def has_approval(self, kind: RiskKind, site: str) -> bool:
        return (kind, site) in self._approvals

    @contextlib.contextmanager
    def suspend_checks(self) -> Iterator[None]:
        self.is_suspended = True
        try:
            yield
        finally:
            self.is_suspended = False
            self._document.interaction = None

    async def wait_for_decision(self) -> None:
        async with self._decision_lock:
            pass

    async def take_records(self, frame: Frame) -> tuple[WriteRecord, ...]:
        """Return the writes that ended since the last call, with the validation messages in `frame`."""
        records, self._records = self._records, {}
        if write := next(reversed(records), None):
            record = records[write]
            is_rejected = record.outcome == "rejected"
            is_validated = is_rejected or (write.request.is_document and record.status == 200)
            if is_validated and (messages := await read_validation_messages(frame, alerts=is_rejected)):
                messages = write_report.clean_messages([*record.messages, *messages])
                records[write] = record.model_copy(update={"outcome": "rejected", "messages": messages})
                if self.monitor:
                    self.monitor.record_outcome(write, records[write])
        action_number = self.input_log.action_number
        return tuple(
            record.model_copy(update={"from_earlier_action": write.action_number < action_number})
            for write, record in records.items()
        )

    async def wait_for_takeover(self) -> None:
        """After the task ends, return once the user acts in its tabs, or their documents are replaced.

        Until then, a late write is sent only if an approval or a grant covers it.
        """

        async def wait_for_input(frame: Frame) -> None:
            try:
                await script.run_command(frame, "waitForUserInput")
            except Exception:  # the document is gone
                await (asyncio.Event().wait() if frame.parent_frame else asyncio.sleep(UNLOAD_GRACE_SECONDS))

        frames = [frame for tab in self._tabs for frame in tab.page.frames]
        if self._document.has_input and frames:
            waiters = [asyncio.create_task(wait_for_input(frame)) for frame in frames]
            try:
                await asyncio.wait(waiters, return_when=asyncio.FIRST_COMPLETED)
            finally:
                self.is_suspended = True
                for waiter in waiters:
                    waiter.cancel()

    # Called by the interceptor.

    @property
    def holds_reads(self) -> bool:
        """True during a command such as "Delete" or, in a replay, "Save", which may change state by GET."""
        interaction = self.interaction if self._is_acting else None
        return bool(interaction and (interaction.command_kind or (self.monitor and interaction.is_saving)))

    def has_page(self, page: Page | None) -> bool:
        return any(tab.page is page for tab in self._tabs)

    def has_site(self, site: str) -> bool:
        return any(get_url_origin(frame.url) == site for tab in self._tabs for frame in tab.page.frames)

    async def authorize_request(self, request: PausedRequest) -> HeldWrite | None:
        """Return None for a request that is not a write of the task. Otherwise, wait for the decision."""
        if self.is_suspended:
            if (
                self.monitor
                and request.method not in SAFE_METHODS
                and not write_policy.is_read(request, None, ())
            ):
                self.monitor.record_unchecked_write()
            return None
        if not (write := self._classify_request(request)):
            return None
        write.is_delayed, write.action_number = not self._is_acting, self.input_log.action_number
        if not (write.is_presumed or write_policy.get_operation(request)):  # GraphQL reads use the same URL
            self.write_endpoints.add((request.method, request.url))
        if self._context.task.ended:  # the report of the user's input may be behind the request
            await asyncio.sleep(USER_INPUT_GRACE_SECONDS)
            if self.is_suspended:
                return None
        if write.is_allowed is None and self.monitor and (reason := self.monitor.check_write(write)):
            write.is_allowed = False
            self.record_outcome(write, "blocked", messages=(reason,))
            return write
        if write.is_allowed is None and not write.is_presumed:
            self._pending_requests.add_request(write, DECISION_TIMEOUT_SECONDS)
            self._held_writes.append(write)
            try:
                async with self._decision_lock:
                    await self._decide_write(write)
            finally:
                self._held_writes.remove(write)
        if write.is_allowed or write.is_presumed:
            write.is_allowed = True
            self.has_unsaved_input = False
            self._pending_requests.add_request(write, RESPONSE_TIMEOUT_SECONDS)
            write.record = self._describe_write(write)
            self._unanswered_writes.add(write)
            if self.monitor:
                self.monitor.record_release(write, write.record)
        else:
            self._denials.setdefault(request.signature, self.interaction.summary if self.interaction else "")
            self.record_outcome(write, "denied")
        return write

    def record_outcome(
        self,
        write: HeldWrite,
        outcome: WriteOutcome | None,
        status: int | None = None,
        messages: tuple[str, ...] = (),
    ) -> None:
        """`outcome` is None if the request is sent again to another URL."""
        if write.request.is_document:
            self._pending_requests.record_arrival("popup")
        self._pending_requests.finish_request(write)
        self._unanswered_writes.discard(write)
        if write.is_superseded:
            return
        if outcome == "accepted" and write.request.is_document:
            self._last_submission = write
            failed_writes = [w for w, r in self._records.items() if r.outcome in ("rejected", "unknown")]
            for other_write in (*self._unanswered_writes, *failed_writes):
                self._supersede_autosave(other_write, write)
        elif (
            outcome in ("rejected", "unknown")  # the old document's timers run until the next page has loaded
            and (submission := self._last_submission)
            and write.action_number == submission.action_number
            and self._supersede_autosave(write, submission)
        ):
            return
        record = write.record or write_report.create_record(write.request, write.kind)
        record = record.model_copy(
            update={"outcome": outcome or "not_sent", "status": status, "messages": messages}
        )
        if self.monitor:
            self.monitor.record_outcome(write, record)
        if outcome and write.is_reported and not self._context.task.ended:
            self._records[write] = record

    def _supersede_autosave(self, write: HeldWrite, submission: HeldWrite) -> bool:
        """Disregard `write` if a script sent it to the URL of the accepted `submission`, and return True."""
        request, submitted = write.request, submission.request
        is_same_url = (request.origin, request.path_segments) == (submitted.origin, submitted.path_segments)
        if not (is_same_url and write.record) or request.is_document:
            return False
        self._records.pop(write, None)
        write.is_superseded = True
        self.record_outcome(write, None)
        if self.monitor:
            self.monitor.record_outcome(write, write.record.model_copy(update={"outcome": "accepted"}))
        return True

    def _describe_write(self, write: HeldWrite) -> WriteRecord:
        request, input_log = write.request, self.input_log
        entered_values = input_log.list_entered_values()
        ids = write_values.list_record_ids(request, entered_values)
        # A digest of fields that include a password could be used to test guesses of it.
        has_secret = write_report.is_sensitive(self.interaction) or any(
            map(SECRET_PLACEHOLDER.search, entered_values)
        )
        digest = "" if has_secret else write_values.compute_record_digest(request, entered_values)
        return write_report.create_record(request, write.kind).model_copy(
            update={
                "carried": input_log.list_carried_texts(request),
                "record_digest": digest,
                "id_digests": tuple(dict.fromkeys(record_id.digest for record_id in ids)),
                "loaded_ids": input_log.list_loaded_fields(ids),
                "delayed": write.is_delayed,
            }
        )

    def _classify_request(self, request: PausedRequest) -> HeldWrite | None:
        document, interaction = self._document, self.interaction
        page_site = interaction.target.place if interaction else self._tabs and self._tabs[-1].page.url
        site = request.origin if request.is_document else get_url_origin(page_site or "") or request.origin
        if request.method in SAFE_METHODS:
            kind = interaction.command_kind if interaction and self.holds_reads else None
            if self.holds_reads and not kind and self.has_unsaved_input:
                values = filter(write_values.is_distinctive, self.input_log.list_entered_values())
                # A form's `back_url` can hold an earlier search.
                query = unquote_plus(re.sub(r"[^?&]*(?:%2F|/)[^&]*", "", urlsplit(request.url).query))
                if any(write_values.contains_value(query, value) for value in values):
                    return HeldWrite(request, site, "change", is_reported=False, is_presumed=True)
            # What a command loads after its first request is a result of it.
            if not kind or not self.has_unsaved_input or any(kind == known for known, _ in self._approvals):
                return None
            return HeldWrite(request, site, kind)
        # A control such as "Search" explains only its own requests, not an autosave that comes later.
        is_own = self._is_acting or (interaction and interaction.target.element.role == "searchbox")
        causes = [interaction] if is_own else [interaction, None]
        if all(write_policy.is_read(request, cause, self.typed_texts) for cause in causes):
            return None
        has_typed_text = any(map(request.contains_text, self.typed_texts))
        kind = write_policy.classify_write(request, interaction, has_typed=document.has_typed)
        if request.signature in self._denials and not self._is_acting:
            return HeldWrite(request, site, kind, is_allowed=False, is_reported=False)
        # A POST that the page makes by itself, as it loads or at intervals, is not the task's.
        if not has_typed_text and not write_policy.has_write_evidence(request):
            if not document.has_input and not self.holds_reads:
                document.background_signatures.add(request.signature)
                return None
            if request.signature in document.background_signatures:
                return None
        return HeldWrite(request, site, kind)

    async def _decide_write(self, write: HeldWrite) -> None:
        if write.is_allowed is not None:
            return
        if self._is_denied or self.has_approval(write.kind, write.site):
            write.is_allowed = not self._is_denied
            return
        # A navigation blocks commands to the page, and a socket message pauses the timers itself.
        can_pause = not write.request.is_document and write.request.method != SOCKET_METHOD
        async with self._pause_timers() if can_pause else contextlib.nullcontext():
            undecided = [w for w in self._held_writes if w.site == write.site and w.is_allowed is None]
            kind = write.kind
            if kind == "change":
                kind = write_policy.select_most_severe([held.kind for held in undecided]) or kind
            writes = [held for held in undecided if held.kind in (kind, "change")]
            question = write_report.format_question(
                kind, write.site, [held.request for held in writes], self.interaction, self.typed_texts
            )
            is_allowed = await self._context.request_approval(Risk(kind, write.site, question))
        for held in writes:
            held.is_allowed = is_allowed
        if is_allowed:
            self.add_approval(kind, write.site)
        self._is_denied = not is_allowed

    @contextlib.asynccontextmanager
    async def _pause_timers(self) -> AsyncIterator[None]:
        """Stop the pages' timers, so that their own timeouts do not expire while the user decides."""
        frames = [frame for tab in self._tabs for frame in tab.page.frames if frame.url]
        is_decided = asyncio.Event()

        async def pause_frame(frame: Frame, is_paused: asyncio.Future[None]) -> None:
            with contextlib.suppress(Exception):  # the frame is gone
                try:
                    await script.run_command(frame, "pauseTimers")
                finally:
                    is_paused.set_result(None)
                await is_decided.wait()
                await script.run_command(frame, "resumeTimers")

        pauses = [asyncio.get_running_loop().create_future() for _ in frames]
        for frame, is_paused in zip(frames, pauses, strict=True):
            self._background.start_task(pause_frame(frame, is_paused))
        try:
            # The round trip also lets the other requests of the same click arrive.
            if pauses:
                await asyncio.wait(pauses, timeout=PAUSE_TIMEOUT_SECONDS)
            yield
        finally:
            is_decided.set()
