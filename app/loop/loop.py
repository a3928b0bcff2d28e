"""The agent loop: observe, request a reply, execute its calls. Each kind of agent has its own Profile."""

import asyncio
import itertools
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from app.config.settings import Limits
from app.loop.context import THINKING_ACTIVITY, LimitReached, TaskContext, TaskFailed, format_correction
from app.loop.history import MessageHistory
from app.loop.screen_guide import EXPECTATION_PARAMETERS, Expectation, ScreenGuide
from app.loop.tool import (
    BOOLEAN,
    STRING,
    Action,
    Tool,
    ToolError,
    ToolResult,
    ToolSource,
    bind_tools,
    build_object_schema,
)
from app.loop.tool_executor import ToolExecutor
from app.models.model import ContextOverflowError, Message, Model, Reply, ReplyCutOffError, ToolCall, ToolSpec
from app.protocol.task import CallStatus, InitialPrompt, Step, Usage, WriteRecord

REPEAT_WARNING_THRESHOLD = 2
REPEAT_FAILURE_THRESHOLD = 4
MAX_REPLIES_WITHOUT_CALL = 3
MAX_CUT_OFF_REPLIES = 3  # consecutive

REPEAT_WARNING = "\nYou did exactly this before, and nothing has changed. Do something else, or finish."
MISSING_CALL_MESSAGE = "Reply with a tool call. If the task is over, call finish."
CUT_OFF_MESSAGE = "Your reply was too long or repeated itself, so nothing was done. Make one short tool call."
SKIPPED_AFTER_FAILURE = "Not done, because an earlier call in this reply failed."
SKIPPED_AFTER_CHANGE = (
    "Not done, because an earlier call in this reply brought up something new. Read that first."
)
SKIPPED_AFTER_FINISH = "Not done: the task has ended."
SKIPPED_AFTER_CORRECTION = "Not done: the user has just corrected the task."
FAILED_WRITE_MESSAGE = (
    "Not finished: the site did not accept your last change. Put that right, or finish with success=false."
)
FINISH_AFTER_FAILURE_MESSAGE = (
    "Not finished: your last action failed. Put that right, or finish again if the task is done anyway."
)
UNREAD_RESULT_MESSAGE = (
    "Not finished: look at the result of your last action first. If the task is done, finish again."
)


@dataclass(frozen=True)
class Profile:
    prompt: str
    model: Model
    sources: Sequence[ToolSource]
    # Returns the final answer for a successful finish, or raises ToolError to reject it.
    check_answer: Callable[[str], Awaitable[str]] | None = None
    # Returns the writes that were still to come at a successful finish, or raises ToolError to reject it.
    finish_writes: Callable[[], Awaitable[tuple[WriteRecord, ...]]] | None = None
    guide: ScreenGuide | None = None
    first_call: ToolCall | None = None  # made before the first model request


def build_control_specs(*, has_guide: bool) -> list[ToolSpec]:
    finish_schema = build_object_schema(
        {"success": BOOLEAN, "answer": STRING}, **(EXPECTATION_PARAMETERS if has_guide else {})
    )
    return [
        ToolSpec("ask_user", "Ask for what only the user knows.", build_object_schema({"question": STRING})),
        ToolSpec("finish", "End the task with the answer, or why it failed.", finish_schema),
    ]


class AgentLoop:
    def __init__(self, profile: Profile, context: TaskContext, limits: Limits) -> None:
        self.reusable_messages: list[Message] = []  # set when the model finishes
        self._profile = profile
        self._context = context
        self._limits = limits
        self._tools = [
            *(tool for source in profile.sources for tool in source.list_tools()),
            *self._build_control_tools(),
        ]
        self._executor = ToolExecutor(context, self._tools)
        self._parallel_tool_names = {tool.name for tool in self._tools if tool.parallel}
        self._reply_count = 0
        self._first_result: ToolResult | None = None
        self._applied_correction_count = 0
        self._initial_prompt: InitialPrompt | None = None
        self._repeat_counts: Counter[tuple[str, str, str]] = Counter()
        self._has_last_call_failed = False
        self._has_last_write_failed = False
        self._unread_result: ToolResult | None = None
        self._was_finish_rejected = False
        self._final_result: tuple[bool, str] | None = None

    async def run_task(self, instruction: str) -> str:
        """Run `instruction` and return the answer. Raise TaskFailed if the task does not succeed."""
        task_input = self._context.task_input
        task_message = Message("user", f"{task_input.previous_results}Task: {instruction}", task_input.images)
        return await self.run_with_history((), task_message)

    async def run_with_history(self, previous_messages: Sequence[Message], task_message: Message) -> str:
        """Like `run_task`, but continue from `previous_messages`, a prior loop's `reusable_messages`."""
        model_info = await self._profile.model.get_info()
        history = MessageHistory(
            self._profile.prompt, task_message, self._tools, model_info, previous_messages
        )
        if first_call := self._profile.first_call:
            result = await self._executor.execute_call(first_call, Usage())
            history.add_message(Message("user", result.text, result.images))
            self._first_result = result if result.ok else None
        elif view := await self._render_view():
            history.add_message(Message("user", view))
        system_prompt, *initial_texts = (
            self._context.redact_secrets(message.text)
            for message in (history.messages[0], *history.messages[1 + len(previous_messages) :])
        )
        tools = tuple(tool.to_function_schema() for tool in self._tools)
        self._initial_prompt = InitialPrompt(
            tier=model_info.tier,
            model=model_info.name,
            system=system_prompt,
            tools=tools,
            messages=tuple(initial_texts),
        )
        replies_without_call = 0
        while self._final_result is None or self._has_new_corrections:
            was_paused = await self._context.wait_if_paused()
            if self._has_new_corrections:
                await self._apply_corrections(history)
            elif was_paused:
                history.add_message(
                    Message("user", f"The user paused the task and resumed it.\n{await self._render_view()}")
                )
            reply = await self._request_reply(history)
            if self._has_new_corrections:  # the reply predates the correction
                continue
            history.add_message(reply.message)
            if reply.message.calls:
                replies_without_call = 0
                await self._execute_reply(reply, history)
                continue
            reply_text = self._context.redact_secrets(reply.message.text)
            self._context.record_step(
                Step(tool="", summary="Reply without acting", ok=False, output=reply_text, usage=reply.usage)
            )
            if (replies_without_call := replies_without_call + 1) >= MAX_REPLIES_WITHOUT_CALL:
                raise TaskFailed(
                    f"The model kept replying without acting. It last said: {reply_text or '(nothing)'}"
                )
            history.add_message(Message("user", MISSING_CALL_MESSAGE))
        self.reusable_messages = history.reusable_messages
        success, answer = self._final_result
        if not success:
            raise TaskFailed(answer or "The model gave up without saying why.")
        return answer

    @property
    def _has_new_corrections(self) -> bool:
        return len(self._context.task_input.corrections) > self._applied_correction_count

    async def _apply_corrections(self, history: MessageHistory) -> None:
        if self._reply_count and (view := await self._render_view()):
            history.add_message(Message("user", view))
        for text in self._context.task_input.corrections[self._applied_correction_count :]:
            history.add_correction(format_correction(text))
            self._applied_correction_count += 1
        self._repeat_counts.clear()
        self._final_result, self._has_last_call_failed = None, False

    async def _render_view(self) -> str:
        views = [await source.render_view() for source in self._profile.sources]
        return self._context.redact_secrets("\n".join(filter(None, views)))

    async def _request_reply(self, history: MessageHistory) -> Reply:
        self._check_step_limit()
        if self._context.task.usage.total_tokens >= self._limits.tokens:
            raise LimitReached(f"It reached the limit of {self._limits.tokens:,} tokens (limits.tokens).")
        if self._context.task.usage.cost >= self._limits.cost:
            raise LimitReached(f"It reached the limit of ${self._limits.cost:g} (limits.cost).")
        self._context.set_activity(THINKING_ACTIVITY, thinking=True)
        if history.is_full:
            history.compact_messages(await self._render_view())
        cut_off_count, guide = 0, self._profile.guide
        # A small model would otherwise begin by repeating `first_call`.
        done_call = self._profile.first_call if self._first_result else None
        tools = [tool for tool in self._tools if not done_call or tool.name != done_call.name]
        while True:
            try:
                reply = await self._profile.model.generate_reply(
                    history.messages,
                    self._tools,
                    require_call=True,
                    on_wait=self._show_wait,
                    applicable_tools=guide.narrow_tools(tools) if guide else None,
                )
            except ReplyCutOffError as error:
                self._context.add_usage(error.usage)
                if (cut_off_count := cut_off_count + 1) >= MAX_CUT_OFF_REPLIES:
                    raise
                history.add_message(Message("user", CUT_OFF_MESSAGE))
            except ContextOverflowError:
                history.reduce_budget()
                history.compact_messages(await self._render_view())
            else:
                self._context.add_usage(reply.usage)
                self._reply_count += 1
                self._unread_result = None
                for source in self._profile.sources:
                    source.mark_results_read()
                return reply

    def _show_wait(self, seconds: float) -> None:
        activity = (
            f"The model's server is busy; retrying in {seconds:.0f} s" if seconds else THINKING_ACTIVITY
        )
        self._context.set_activity(activity, thinking=True)

    async def _execute_reply(self, reply: Reply, history: MessageHistory) -> None:
        unrecorded_reply: Reply | None = reply
        skip_message, is_interrupted, guide = "", False, self._profile.guide
        for calls in self._group_calls(reply.message.calls):
            if (
                is_interrupted
                and not skip_message
                and not (guide and all(map(guide.is_call_applicable, calls)))
            ):
                skip_message = SKIPPED_AFTER_CHANGE
            if skip_message or self._final_result or self._has_new_corrections:
                message = (
                    SKIPPED_AFTER_CORRECTION
                    if self._has_new_corrections
                    else skip_message or SKIPPED_AFTER_FINISH
                )
                for call in calls:
                    history.add_message(Message("tool", message, answered_call=call))
                continue
            if first_result := self._take_first_result(calls[0]):
                history.add_message(Message("tool", first_result.text, answered_call=calls[0]))
                continue
            self._check_step_limit(len(calls))
            results = await self._execute_batch(calls, unrecorded_reply)
            has_failure = not all(result.ok for result in results)
            if writes := [write for result in results for write in result.writes]:
                self._has_last_write_failed = writes[-1].outcome != "accepted"
            if calls[0].name != "finish":
                self._has_last_call_failed, self._was_finish_rejected = has_failure, False
                self._unread_result = results[-1]
            for index, (call, result) in enumerate(zip(calls, results, strict=True)):
                # Identical calls in one batch do not count as a repetition.
                if all(other.arguments != call.arguments for other in calls[:index]):
                    result = self._check_repetition(call, result)
                if self._has_new_corrections and result.status in (CallStatus.PAUSED, CallStatus.DENIED):
                    result = replace(result, text=SKIPPED_AFTER_CORRECTION)
                elif result.status is CallStatus.PAUSED:
                    result = replace(result, text=f"{result.text}\n{await self._render_view()}")
                history.add_message(Message("tool", result.text, result.images, answered_call=call))
            is_interrupted |= any(result.interrupts for result in results)
            unrecorded_reply, skip_message = None, SKIPPED_AFTER_FAILURE if has_failure else ""
            if any(result.user_answer or not result.changed for result in results if result.interrupts):
                skip_message = skip_message or SKIPPED_AFTER_CHANGE  # not a change of page

    def _take_first_result(self, call: ToolCall) -> ToolResult | None:
        """Return the result of `first_call` if the model repeats it, as a link may work only once."""
        result, self._first_result, first_call = self._first_result, None, self._profile.first_call
        is_repeat = first_call and (call.name, call.arguments) == (first_call.name, first_call.arguments)
        return result if is_repeat else None

    def _group_calls(self, calls: Sequence[ToolCall]) -> list[list[ToolCall]]:
        batches = []
        for is_parallel, group in itertools.groupby(
            calls, lambda call: call.name in self._parallel_tool_names
        ):
            consecutive_calls = list(group)
            batches += [consecutive_calls] if is_parallel else [[call] for call in consecutive_calls]
        return batches

    async def _execute_batch(self, calls: Sequence[ToolCall], reply: Reply | None) -> list[ToolResult]:
        """Run `calls` concurrently. The first call's step records the text and usage of `reply`."""
        initial_prompt, self._initial_prompt = self._initial_prompt, None
        usage, reply_text = (reply.usage, reply.message.text) if reply else (Usage(), "")
        first_call = self._executor.execute_call(
            calls[0], usage, self._reply_count, reply_text, initial_prompt
        )
        if len(calls) == 1:
            return [await first_call]
        other_calls = (self._executor.execute_call(call, Usage(), self._reply_count) for call in calls[1:])
        tasks = [asyncio.create_task(coroutine) for coroutine in (first_call, *other_calls)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _check_repetition(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if result.changed:
            self._repeat_counts.clear()
            return result
        key = (call.name, json.dumps(call.arguments, sort_keys=True), result.text)
        self._repeat_counts[key] += 1
        if self._repeat_counts[key] >= REPEAT_FAILURE_THRESHOLD:
            raise TaskFailed(
                f"The model kept repeating the same {call.name or 'call'} although nothing changed."
            )
        return (
            replace(result, text=result.text + REPEAT_WARNING)
            if self._repeat_counts[key] >= REPEAT_WARNING_THRESHOLD
            else result
        )

    def _check_step_limit(self, call_count: int = 1) -> None:
        if self._context.task.step_count + call_count > self._limits.steps:
            raise LimitReached(f"It reached the limit of {self._limits.steps} steps (limits.steps).")

    def _build_control_tools(self) -> list[Tool]:
        specs = build_control_specs(has_guide=self._profile.guide is not None)
        return bind_tools(specs, {"ask_user": self._plan_ask_user, "finish": self._plan_finish}, None)

    async def _plan_ask_user(self, question: str) -> Action:
        async def request_answer() -> ToolResult:
            answer = await self._context.ask_user(question)
            if answer is None:
                raise ToolError("The user did not answer.")
            text = f"The user answered: {answer}\n{await self._render_view()}".strip()
            return ToolResult(text, interrupts=True, user_answer=answer)

        return Action(f"Ask: {question}", request_answer)

    async def _is_result_known(self, expectation: Expectation) -> bool:
        """True if the model has read the last result, or predicted it and the screen bears that out."""
        if not (result := self._unread_result):
            return True
        return bool((guide := self._profile.guide) and await guide.verify_expectation(expectation, result))

    async def _plan_finish(
        self,
        success: bool,
        answer: str,
        expect: Literal["saved", "closed"] | None = None,
        expect_text: str = "",
    ) -> Action:
        async def finish_task() -> ToolResult:
            if success and not self._was_finish_rejected:
                objections = {
                    FAILED_WRITE_MESSAGE: self._has_last_write_failed,
                    FINISH_AFTER_FAILURE_MESSAGE: self._has_last_call_failed,
                    UNREAD_RESULT_MESSAGE: not await self._is_result_known(Expectation(expect, expect_text)),
                }
                if objection := next((message for message, holds in objections.items() if holds), None):
                    self._was_finish_rejected = True
                    raise ToolError(objection)
            check_answer, finish_writes = self._profile.check_answer, self._profile.finish_writes
            writes = await finish_writes() if success and finish_writes else ()
            self._final_result = success, await check_answer(answer) if success and check_answer else answer
            return ToolResult(answer, writes=writes)

        await self._context.wait_for_step_screenshot()
        return Action("Finish" if success else "Give up", finish_task)
