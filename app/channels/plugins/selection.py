"""The second stage of routing: a model selects among the candidates, and its calls are validated."""

import json
from collections.abc import Callable, Sequence

from app.channels.plugins.retrieval import EntryCandidate
from app.loop.tool import ToolError, Toolset
from app.models.model import Json, Message, Model, ToolCall
from app.protocol.limits import truncate_text
from app.protocol.task import Usage

SKIPPED_CALL_MESSAGE = "Not done, as another call was invalid. Make it again beside the corrected one."


async def request_valid_calls(
    model: Model,
    prompt: Sequence[Message],
    toolset: Toolset,
    on_usage: Callable[[Usage], None] = lambda _: None,
) -> list[tuple[str, Json]]:
    """Return the name and validated arguments of each tool call that `model` makes.

    A reply with an invalid call gets one correction.
    """
    reply = await model.generate_reply(prompt, toolset.specs)
    on_usage(reply.usage)
    calls = reply.message.calls
    error_messages = [_get_validation_error(toolset, call) for call in calls]
    if any(error_messages):
        tool_messages = (
            Message("tool", error_message or SKIPPED_CALL_MESSAGE, answered_call=call)
            for call, error_message in zip(calls, error_messages, strict=True)
        )
        reply = await model.generate_reply([*prompt, reply.message, *tool_messages], toolset.specs)
        on_usage(reply.usage)
        calls = reply.message.calls or calls  # an empty retry must not count as "no call requested"
    return [(call.name, toolset.validate_call(call)) for call in calls]


def build_entry_call(candidate: EntryCandidate, arguments: object) -> ToolCall:
    """Build the `TaskInput.call` of a plugin task. Plugin ids have no dot, so the first dot splits it."""
    return ToolCall(f"{candidate.plugin.id}.{candidate.entry.id}", arguments)


def format_entry_instruction(candidate: EntryCandidate, arguments: Json) -> str:
    formatted_arguments = ", ".join(
        f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()
    )
    return truncate_text(
        f"{candidate.plugin.label}: {candidate.entry.id}"
        + (f" ({formatted_arguments})" if formatted_arguments else ""),
        2000,
    )


def _get_validation_error(toolset: Toolset, call: ToolCall) -> str:
    try:
        toolset.validate_call(call)
    except ToolError as error:
        return str(error)
    return ""
