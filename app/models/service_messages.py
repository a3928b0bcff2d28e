"""Converts messages, tools and replies to and from the types of pydantic-ai."""

import json
from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai import ModelRequest as RequestMessage
from pydantic_ai.models import ModelRequestParameters

from app.models.model import (
    UNSEEN_IMAGE_NOTICE,
    Message,
    ModelRequest,
    Reply,
    StopReason,
    ToolCall,
    ToolSpec,
    get_image_format,
)
from app.protocol.limits import replace_lone_surrogates
from app.protocol.task import Usage

_STOP_REASONS = {"length": StopReason.LENGTH, "content_filter": StopReason.REFUSAL}


def encode_tools(tools: Sequence[ToolSpec]) -> ModelRequestParameters:
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in tools
        ]
    )


def encode_messages(messages: Sequence[Message], *, has_vision: bool) -> list[ModelMessage]:
    encoded: list[ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            if message.calls or message.text.strip():  # providers reject an empty turn
                encoded.append(_encode_response(message))
        elif encoded and isinstance(last := encoded[-1], RequestMessage):
            # Tool results must follow their calls directly, so their images go after the last one.
            parts = [*last.parts, *_encode_request_parts(message, has_vision)]
            last.parts = sorted(parts, key=lambda part: not isinstance(part, ToolReturnPart))
        else:
            encoded.append(RequestMessage(_encode_request_parts(message, has_vision)))
    return encoded


def decode_response(response: ModelResponse, request: ModelRequest) -> Reply:
    calls = tuple(map(_decode_call, response.tool_calls))
    message = Message(
        "assistant", response.text or "", calls=calls, thinking=response.thinking or "", original=response
    )
    usage = response.usage
    # If the server reports no usage, estimate it, or the token limits would never be reached.
    input_tokens = usage.input_tokens or request.token_count
    return Reply(
        message,
        Usage(input_tokens=input_tokens, output_tokens=usage.output_tokens or message.token_count),
        _STOP_REASONS.get(response.finish_reason or "", StopReason.END),
        usage.cache_read_tokens,
        usage.cache_write_tokens,
    )


def get_error_detail(body: object) -> str:
    """Return the innermost message of an error body. OpenRouter puts the cause in `metadata.raw`."""
    match body:
        case [first, *_] | {"metadata": {"raw": first}} | {"error": first} | {"message": first}:
            return get_error_detail(first)
    return str(body)


def _encode_request_parts(message: Message, has_vision: bool) -> list[ModelRequestPart]:
    if message.role == "system":
        return [SystemPromptPart(message.text)]
    text = message.text + UNSEEN_IMAGE_NOTICE * bool(message.images and not has_vision)
    images = [
        BinaryContent(image, media_type=f"image/{get_image_format(image)}")
        for image in message.images * has_vision
    ]
    if call := message.answered_call:
        result = ToolReturnPart(call.name or "unnamed", text, call.id)
        return [result, UserPromptPart([f"From the result of {call.name}:", *images])] if images else [result]
    return [UserPromptPart([*filter(None, [text]), *images] if images else text)]


def _encode_response(message: Message) -> ModelResponse:
    """Reuse the provider's own response where possible: it holds the reasoning and its signatures."""
    calls = {
        call.id: ToolCallPart(
            call.name or "unnamed", call.arguments if isinstance(call.arguments, dict) else {}, call.id
        )
        for call in message.calls
    }
    if not isinstance(original := message.original, ModelResponse):
        return ModelResponse([*[TextPart(message.text)] * bool(message.text.strip()), *calls.values()])

    def sanitize_part(part: ModelResponsePart) -> ModelResponsePart:
        if isinstance(part, ToolCallPart) and (call := calls.get(part.tool_call_id)):
            return replace(
                call, id=part.id, provider_name=part.provider_name, provider_details=part.provider_details
            )
        if isinstance(part, TextPart):
            return replace(part, content=replace_lone_surrogates(part.content))
        return part

    return replace(original, parts=list(map(sanitize_part, original.parts)))


def _decode_call(part: ToolCallPart) -> ToolCall:
    try:
        arguments = json.loads(part.args) if part.args and isinstance(part.args, str) else part.args or {}
    except ValueError, RecursionError:
        arguments = part.args  # ToolExecutor reports the invalid JSON to the model
    return ToolCall(part.tool_name, arguments, part.tool_call_id)
