"""Reports a remote run to the local task: activity, steps and approval requests."""

import asyncio
import base64
import contextlib
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from app.loop.context import THINKING_ACTIVITY, TaskContext, TaskFailed
from app.loop.redaction import map_text
from app.loop.tool import Risk
from app.models.model import Json, get_image_format
from app.protocol.errors import DeskhandError
from app.protocol.limits import (
    MAX_TOOL_RESULT_CHARS,
    format_single_line,
    replace_lone_surrogates,
    truncate_text,
)
from app.protocol.task import Step, Usage
from app.system.background_tasks import BackgroundTasks

log = logging.getLogger(__name__)
ACTIVITY_INTERVAL_SECONDS = 0.2  # throttles updates, or every streamed word would be an event
MAX_LINE_CHARS = 120
MAX_TAIL_CHARS = 2000
STOP_UNCONFIRMED_MESSAGE = "did not confirm the stop, and may still be working. Look there."


@dataclass(frozen=True)
class RemoteApproval:
    """An action for which the remote agent requires the user's approval."""

    id: str
    tool: str
    target: str
    resolve: Callable[[bool], Awaitable[object]]
    warning: str = ""


@dataclass(frozen=True)
class RemoteCall:
    tool: str
    arguments: Json
    summary: str
    start_time: float = field(default_factory=time.perf_counter)


class RemoteRun:
    def __init__(self, context: TaskContext, label: str, session_id: str) -> None:
        self.session_id = session_id
        # The prefix is required: these programs parse a message that starts with "/" as a command.
        self.message = f"{context.task_input.previous_results}Task: {context.task.instruction}"
        self.images = context.task_input.images
        self.active_calls: dict[str, RemoteCall] = {}  # by call id
        self.pending_approvals: dict[str, RemoteApproval] = {}
        self.denied_tools: set[str] = set()  # tool names
        self.is_finished = False  # the remote agent reported the end, so no stop is needed
        self.cleanup_errors: list[str] = []  # shown to the user
        self._context = context
        self._label = label
        self._cleanup_stack = contextlib.AsyncExitStack()
        self._background_tasks = BackgroundTasks()
        self._approval_tasks: dict[str, asyncio.Task[None]] = {}
        self._text_tail = ""
        self._activity_timer: asyncio.TimerHandle | None = None

    def start_background_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start `coroutine` as a task that is cancelled when the run ends."""
        return self._background_tasks.start_task(coroutine)

    def encode_images(self) -> Iterator[tuple[str, str]]:
        """Yield (media_type, base64_data) for each image."""
        for image in self.images:
            yield f"image/{get_image_format(image)}", base64.b64encode(image).decode()

    def add_cleanup(self, cleanup: Callable[[], Awaitable[object]], failure_message: str = "") -> None:
        """Run `cleanup` however the task ends. Cleanups run in reverse order of registration."""

        async def run_cleanup() -> None:
            try:
                await cleanup()
            except DeskhandError as error:
                log.warning("Cleanup of task %s failed: %s", self._context.task.id, error)
                if failure_message:
                    self.cleanup_errors.append(f"{self._label} {failure_message}")

        self._cleanup_stack.push_async_callback(run_cleanup)

    async def run_cleanups(self) -> None:
        self._cancel_activity_timer()
        await self._background_tasks.cancel_all()
        await self._cleanup_stack.aclose()
        if self.cleanup_errors and self._context.task.ended:
            self._context.append_error(" ".join(self.cleanup_errors))

    def sanitize_text(self, text: str) -> str:
        return self._context.redact_secrets(replace_lone_surrogates(text))

    def set_activity(self, activity: str) -> None:
        self._cancel_activity_timer()
        self._context.set_activity(self._format_line(activity))

    def mark_accepted(self) -> None:
        """Set the activity to THINKING, unless text or a call has already arrived over another connection."""
        if not (self._text_tail or self.active_calls):
            self.set_activity(THINKING_ACTIVITY)

    def append_text(self, delta: str) -> None:
        self._text_tail = (self._text_tail + delta)[-MAX_TAIL_CHARS:]
        if not self._activity_timer:
            self._activity_timer = asyncio.get_running_loop().call_later(
                ACTIVITY_INTERVAL_SECONDS, self._publish_text_tail
            )

    def record_usage(self, usage: object) -> None:
        match usage:
            case {"input_tokens": int(input_tokens), "output_tokens": int(output_tokens)}:
                self._context.add_usage(
                    Usage(requests=1, input_tokens=input_tokens, output_tokens=output_tokens)
                )

    def begin_call(self, call_id: str, tool: str, arguments: object, summary: str = "") -> None:
        call_arguments = arguments if isinstance(arguments, dict) else {}
        first_string = next((value for value in call_arguments.values() if isinstance(value, str)), "")
        self.active_calls[call_id] = RemoteCall(
            tool, call_arguments, summary or f"Use {tool}{first_string and ': '}{first_string}"
        )
        self._text_tail = ""
        self.set_activity(self.active_calls[call_id].summary)

    def end_call(self, call_id: str, output: str, *, ok: bool) -> None:
        if call := self.active_calls.pop(call_id, None):
            self.record_step(call, output, ok=ok)
            self.set_activity(THINKING_ACTIVITY)

    def record_step(self, call: RemoteCall, output: str, *, ok: bool) -> None:
        self._context.record_step(
            Step(
                tool=self.sanitize_text(call.tool),
                arguments=map_text(call.arguments, self._format_stored_text),
                summary=self._format_line(call.summary),
                ok=ok,
                output=self._format_stored_text(output),
                action_ms=(time.perf_counter() - call.start_time) * 1000,
            )
        )

    def record_answer(self, answer: str) -> str:
        if not (answer := self.sanitize_text(answer).strip()):
            raise TaskFailed(f"{self._label} ended with an empty reply. Check its model and its log.")
        self.record_step(RemoteCall("finish", {}, f"{self._label} answered"), answer, ok=True)
        return answer

    def request_approval(self, approval: RemoteApproval) -> None:
        if approval.id not in self._approval_tasks:
            self.pending_approvals[approval.id] = approval
            self._approval_tasks[approval.id] = self.start_background_task(
                self._prompt_for_approval(approval)
            )

    def withdraw_approval(self, approval_id: str) -> None:
        """Cancel the prompt for an approval that expired or was answered in the remote program."""
        if self.pending_approvals.pop(approval_id, None):
            self._approval_tasks[approval_id].cancel()

    async def poll_approvals(
        self, list_approvals: Callable[[], Awaitable[Sequence[RemoteApproval]]], interval_seconds: float
    ) -> None:
        """Poll for approvals while a call is active, for a program whose stream does not report them."""
        while True:
            await asyncio.sleep(interval_seconds)
            try:
                approvals = await list_approvals() if self.active_calls else ()
            except DeskhandError as error:
                log.warning("Cannot list the approvals of task %s: %s", self._context.task.id, error)
                continue
            for approval_id in self.pending_approvals.keys() - {approval.id for approval in approvals}:
                self.withdraw_approval(approval_id)
            for approval in approvals:
                self.request_approval(approval)

    async def _prompt_for_approval(self, approval: RemoteApproval) -> None:
        call_description = self.sanitize_text(f"{approval.tool}: {approval.target}".removesuffix(": "))
        # A grant covers only this exact call: "always" for a remote shell must not cover every command.
        digest = hashlib.sha256(call_description.encode()).hexdigest()[:16]
        grant_target = (
            f"{self._label}, {call_description}"
            if len(call_description) <= MAX_LINE_CHARS
            else f"{self._label}, {self._format_line(call_description)} {digest}"
        )
        question = (
            f"Let {self._label} use {call_description}?\n{self.sanitize_text(approval.warning)}".strip()
        )
        is_approved = await self._context.request_approval(Risk("remote", grant_target, question))
        await self._context.wait_if_paused()
        del self.pending_approvals[approval.id]
        if not is_approved:
            self.denied_tools.add(approval.tool)
        self.record_step(
            RemoteCall("approval", {}, f"{'Allow' if is_approved else 'Refuse'} {call_description}"),
            call_description,
            ok=is_approved,
        )
        try:
            await approval.resolve(is_approved)
        except DeskhandError as error:
            self.record_step(
                RemoteCall("approval", {}, f"The answer did not reach {self._label}"), str(error), ok=False
            )

    def _format_stored_text(self, text: str) -> str:
        return truncate_text(self.sanitize_text(text), MAX_TOOL_RESULT_CHARS)

    def _format_line(self, text: str) -> str:
        return format_single_line(self.sanitize_text(text), MAX_LINE_CHARS)

    def _publish_text_tail(self) -> None:
        self.set_activity(
            " ".join(self.sanitize_text(self._text_tail).split())[-MAX_LINE_CHARS:] or THINKING_ACTIVITY
        )

    def _cancel_activity_timer(self) -> None:
        if self._activity_timer:
            self._activity_timer.cancel()
            self._activity_timer = None
