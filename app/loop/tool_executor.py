"""Executes tool calls: validation, approval, redaction and step recording."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from app.loop.context import TaskContext
from app.loop.redaction import drop_secret_fragments, map_text
from app.loop.tool import Action, Risk, Tool, ToolError, ToolResult, Toolset
from app.models.model import Json, ToolCall
from app.protocol.actions import get_action
from app.protocol.errors import ConflictError
from app.protocol.limits import MAX_TOOL_RESULT_CHARS, truncate_text, truncate_with_notice
from app.protocol.task import CallStatus, InitialPrompt, Step, Usage, WriteRecord
from app.protocol.trace import Trace
from app.store.redaction import MASK

DENIED_MESSAGE = (
    "The user did not allow this, so it was not done. Do not try to reach the same end another way."
)
NO_CHANGE_MESSAGE = "It is already set that way."
PAUSED_MESSAGE = "Not done: the user paused the task, and things may have changed since."
MASKED_INPUT_MESSAGE = (
    f"Not done: {MASK} stands for a password or card detail that Deskhand does not store. "
    "Ask the user for the value."
)


def redact_trace(trace: Trace, risk: Risk | None, redact: Callable[[str], str]) -> Trace:
    """Return `trace` for storage, with `redact` applied to its text and the kind of `risk` added."""
    redacted_fields = map_text(trace.model_dump(exclude_defaults=True), redact, keys=False)
    risk_kinds = tuple(dict.fromkeys([*([risk.kind] if risk else ()), *trace.asks]))
    return drop_secret_fragments(trace, Trace.model_validate({**redacted_fields, "asks": risk_kinds}))


def redact_write(write: WriteRecord, redact: Callable[[str], str]) -> WriteRecord:
    texts = map_text(write.model_dump(include={"url", "fields", "messages", "carried"}), redact, keys=False)
    return WriteRecord.model_validate(write.model_dump() | texts)


class ToolExecutor:
    def __init__(self, context: TaskContext, tools: Sequence[Tool]) -> None:
        self._context = context
        self._toolset = Toolset(tools)
        self._tools = {tool.name: tool for tool in tools}
        self._observer = next((tool.observer for tool in tools if tool.observer), None)
        for observer in {tool.observer for tool in tools if tool.observer}:
            observer.attach_redactor(context.redactor)

    async def execute_call(
        self,
        call: ToolCall,
        usage: Usage,
        reply_number: int = 0,
        reply_text: str = "",
        initial_prompt: InitialPrompt | None = None,
    ) -> ToolResult:
        """Validate `call`, check its channel, request approval if risky, perform it and record the step."""
        if (calls := self._expand_call(call)) is None:
            return await self._execute_step(call, usage, reply_number, reply_text, initial_prompt)
        if not calls:
            step = Step(
                tool=call.name,
                summary=NO_CHANGE_MESSAGE,
                output=NO_CHANGE_MESSAGE,
                ok=True,
                usage=usage,
                planned=False,
                opening=initial_prompt,
            )
            self._context.record_step(step)
            return ToolResult(NO_CHANGE_MESSAGE)
        result = await self._execute_step(calls[0], usage, reply_number, reply_text, initial_prompt)
        for next_call in calls[1:]:
            if not result.ok:
                break
            next_result = await self._execute_step(next_call, Usage(), reply_number, "", None)
            text, writes = f"{result.text}\n{next_result.text}", result.writes + next_result.writes
            result = replace(
                next_result, text=text, writes=writes, changed=result.changed or next_result.changed
            )
        return result

    def _expand_call(self, call: ToolCall) -> list[ToolCall] | None:
        if not (tool := self._tools.get(call.name)) or not tool.expand_call:
            return None
        with contextlib.suppress(ToolError):  # `_execute_step` reports it
            return tool.expand_call(call.name, self._toolset.validate_call(call))
        return None

    async def _execute_step(
        self,
        call: ToolCall,
        usage: Usage,
        reply_number: int,
        reply_text: str,
        initial_prompt: InitialPrompt | None,
    ) -> ToolResult:
        context = self._context
        start_time, initial_wait_seconds = time.perf_counter(), context.user_wait_seconds
        # The arguments may contain a password, so none are stored unless planning succeeds.
        recorded_arguments: Json | None = None
        summary = f"Try to use {truncate_text(call.name, 40) or 'a tool'}"
        observer, trace = self._observer, None
        if observer:
            observer.begin_call(is_replayed=bool(context.task.routine) and not reply_number)
        try:
            arguments = self._toolset.validate_call(call)
            tool = self._tools[call.name]
            context.require_channel(tool.channel or context.task.channel)
            action = await self._plan_action(tool, arguments)
            summary, recorded_arguments = action.summary, action.recorded_arguments or arguments
            context.set_activity(summary)
            if action.risk and not await context.request_approval(action.risk):
                result = ToolResult(DENIED_MESSAGE, CallStatus.DENIED)
            elif await context.wait_if_paused():
                result = ToolResult(PAUSED_MESSAGE, CallStatus.PAUSED)
            else:
                if observer:
                    await observer.prepare_trace(call.name, recorded_arguments)
                result = await action.perform()
                has_effect = result.ok or get_action(call.name).may_apply_partially
                if has_effect and (observer or action.risk):
                    trace = redact_trace(
                        observer.build_trace() if observer else Trace(), action.risk, context.redact_secrets
                    )
        except ToolError as error:
            result = ToolResult(str(error), error.call_status)
        except ConflictError as error:
            result = ToolResult(str(error), CallStatus.FAILED)
        redact = context.redact_secrets
        result = replace(result, text=truncate_with_notice(redact(result.text), MAX_TOOL_RESULT_CHARS))
        step = Step(
            tool=call.name,
            arguments=map_text(recorded_arguments or {}, redact),
            summary=redact(f"{summary}. {result.remark}" if result.remark else summary),
            ok=result.ok,
            status=result.status,
            output=result.text,
            user_answer=redact(result.user_answer),
            usage=usage,
            action_ms=(time.perf_counter() - start_time - (context.user_wait_seconds - initial_wait_seconds))
            * 1000,
            reply=reply_number,
            said=redact(reply_text),
            planned=recorded_arguments is not None,
            trace=trace,
            writes=tuple(redact_write(write, context.redactor.redact_all) for write in result.writes),
            opening=initial_prompt,
        )
        context.record_step(context.redactor.record_redactor.redact_step(step))
        return result

    async def _plan_action(self, tool: Tool, arguments: Json) -> Action:
        if tool.expand_call:
            tool.expand_call(tool.name, arguments)  # raises the error that kept the call from being expanded
        observer = tool.observer or self._observer
        if not observer or not get_action(tool.name).rejects_mask:
            return await tool.plan(**arguments)
        if any(MASK in str(value) for value in arguments.values()):
            raise ToolError(MASKED_INPUT_MESSAGE)
        action = await tool.plan(**arguments)
        if await observer.register_input(tool.name, arguments):
            return replace(
                action, recorded_arguments={**(action.recorded_arguments or arguments), "text": MASK}
            )
        return action
