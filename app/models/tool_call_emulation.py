"""Constrains an Ollama model's reply to tool calls with a `format` JSON schema, in place of native calls."""

import json
from collections.abc import Sequence

import resources
from app.models.model import Json, Message, ToolCall, ToolSpec

PLAN_INSTRUCTION = (
    ' Begin the JSON with "plan": one short sentence on what remains to be done, or that nothing does.'
    " Then make one call for each action of the plan, in the same order. A URL that is shown is open already."
    " Use type to enter text, select for a drop-down, and click for a button, link, tab or check box."
)
MAX_PLAN_CHARS = 240
MAX_CALLS = 8  # without a bound, a small model can repeat one call until the context is full


def build_format_schema(tools: Sequence[ToolSpec], *, require_call: bool) -> Json:
    calls = [
        {
            "type": "object",
            "properties": {"name": {"enum": [tool.name]}, "arguments": tool.parameters},
            "required": ["name", "arguments"],
        }
        for tool in tools
    ]
    array_schema = {
        "type": "array",
        "items": {"anyOf": calls},
        "minItems": int(require_call),
        "maxItems": MAX_CALLS,
    }
    # Without a plan to write first, a small model goes straight to the last button.
    plan = {"plan": {"type": "string", "maxLength": MAX_PLAN_CHARS}} if require_call else {}
    return {"type": "object", "properties": {**plan, "calls": array_schema}, "required": [*plan, "calls"]}


def has_failed_call(messages: Sequence[Message], *, require_call: bool) -> bool:
    """Return True if a reply in `messages` had a malformed call, or lacked a required one."""
    return any(
        not all(call.name for call in message.calls) or (require_call and not message.calls)
        for message in messages
        if message.role == "assistant"
    )


def rewrite_messages(
    messages: Sequence[Message], tools: Sequence[ToolSpec], *, require_call: bool
) -> list[Message]:
    """Return `messages` with the tools, calls and results encoded as plain text."""
    instructions = resources.render_prompt(
        "tools_as_format",
        tools="\n".join(map(_format_signature, tools)),
        usage=PLAN_INSTRUCTION if require_call else ' To call nothing, reply {"calls": []}.',
    )
    system_texts = [message.text for message in messages if message.role == "system"]
    rewritten = [Message("system", "\n\n".join([*system_texts, instructions]))]
    for message in messages:
        if message.calls:
            plan = {"plan": message.text} if message.text else {}
            calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
            rewritten.append(Message("assistant", json.dumps({**plan, "calls": calls}, ensure_ascii=False)))
        elif message.answered_call:
            rewritten.append(
                Message("user", f"Result of {message.answered_call.name}:\n{message.text}", message.images)
            )
        elif message.role != "system":
            rewritten.append(message)
    return rewritten


def parse_reply(text: str, *, require_call: bool) -> Message:
    """Parse the calls in `text`.

    A model can ignore the schema. Unless `require_call`, such a reply becomes an invalid call, because a
    reply without calls would mean that there is nothing to do.
    """
    try:
        reply = json.loads(text)
        calls = tuple(ToolCall(str(call["name"]), call["arguments"]) for call in reply["calls"])
    except ValueError, KeyError, TypeError, RecursionError:
        return Message("assistant", text, calls=() if require_call else (ToolCall("", text[:200]),))
    return Message("assistant", str(reply.get("plan", "")), calls=calls)


def _format_signature(tool: ToolSpec) -> str:
    """Return a line such as `- scroll(direction: "up"|"down", ref?: integer): Scrolls.`"""
    required_names = tool.parameters.get("required", ())
    parameters = ", ".join(
        f"{name}{'?' * (name not in required_names)}: {_format_type(schema)}"
        for name, schema in tool.parameters.get("properties", {}).items()
    )
    return f"- {tool.name}({parameters}): {tool.description}"


def _format_type(schema: object) -> str:
    match schema:
        case {"enum": list(values), **rest} if rest.keys() <= {"type"}:
            return "|".join(json.dumps(value, ensure_ascii=False) for value in values)
        case {"type": str(name), **rest} if not rest:
            return name
    return json.dumps(schema, ensure_ascii=False)
