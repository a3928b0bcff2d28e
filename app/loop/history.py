"""The message history of an agent loop, compacted to fit the model's context window."""

import json
from collections.abc import Sequence
from dataclasses import replace

from app.models.model import ContextOverflowError, Message, ModelInfo, ToolSpec, truncate_to_tokens
from app.protocol.limits import format_single_line, truncate_text


class MessageHistory:
    """Append-only between compactions, so that each request reuses the model's cached prompt prefix."""

    def __init__(
        self,
        system_prompt: str,
        task_message: Message,
        tools: Sequence[ToolSpec],
        model_info: ModelInfo,
        previous_messages: Sequence[Message] = (),
    ) -> None:
        self._head = [Message("system", system_prompt), task_message]
        self._model_name = model_info.name
        fixed_token_count = sum(tool.token_count for tool in tools) + sum(m.token_count for m in self._head)
        self._token_budget = model_info.prompt_tokens - fixed_token_count
        self._previous_messages = list(previous_messages)  # from the agent's previous tasks; dropped first
        self._tail: list[Message] = []
        self._is_compacted = False
        self._corrections: list[str] = []
        self._step_summaries: list[str] = []  # one line for each step that is no longer in the tail
        self._validate_budget()

    @property
    def messages(self) -> list[Message]:
        system, task = self._head
        return [system, *self._previous_messages, task, *self._tail]

    @property
    def reusable_messages(self) -> list[Message]:
        """The messages that a later task can continue from. Empty if compacted or over 3/4 of the budget."""
        return (
            [] if self._is_compacted or self._used_tokens > self._token_budget * 3 // 4 else self.messages[1:]
        )

    @property
    def _used_tokens(self) -> int:
        return sum(message.token_count for message in (*self._previous_messages, *self._tail))

    @property
    def is_full(self) -> bool:
        return self._used_tokens > self._token_budget

    def add_message(self, message: Message) -> None:
        if message.role != "assistant":
            message = replace(message, text=truncate_to_tokens(message.text, self._token_budget // 2))
        self._tail.append(message)

    def add_correction(self, text: str) -> None:
        """Add `text` as a user message that is repeated in every compaction summary."""
        self._corrections.append(text)
        self.add_message(Message("user", text))

    def reduce_budget(self) -> None:
        """Reduce the token budget after a context overflow, which shows that the estimate was too low."""
        self._token_budget = min(self._token_budget, self._used_tokens) * 2 // 3
        self._validate_budget()

    def compact_messages(self, view: str) -> None:
        """Replace the tail with one summary line per step, the latest tool results and `view`."""
        self._previous_messages, self._is_compacted = [], True
        latest_results: list[Message] = []
        for message in self._tail:
            if message.role == "assistant":
                latest_results = []
                if message.text.strip():
                    self._step_summaries.append(f"You noted: {truncate_text(message.text.strip(), 1000)}")
            elif call := message.answered_call:
                latest_results.append(message)
                arguments = truncate_text(json.dumps(call.arguments, ensure_ascii=False), 200)
                self._step_summaries.append(
                    f"{call.name} {arguments} -> {format_single_line(message.text, 300)}"
                )
        step_summaries = truncate_to_tokens(
            "\n".join(reversed(self._step_summaries)), self._token_budget // 5
        )
        results = truncate_to_tokens(
            "\n".join(message.text for message in latest_results), self._token_budget // 3
        )
        sections = {
            "Corrections, newest first": truncate_to_tokens(
                "\n".join(reversed(self._corrections)), self._token_budget // 8
            ),
            "Your steps so far, shortened, newest first": step_summaries,
            "The newest results": results,
            "Now": truncate_to_tokens(view, self._token_budget // 3),
        }
        summary = Message(
            "user", "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)
        )
        summary_with_image = replace(
            summary, images=tuple(image for message in latest_results for image in message.images)[-1:]
        )
        self._tail = [summary_with_image if summary_with_image.token_count <= self._token_budget else summary]

    def _validate_budget(self) -> None:
        if self._token_budget < 200:
            raise ContextOverflowError(self._model_name)
