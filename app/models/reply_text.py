"""Removes reasoning from a reply's text, detects endless repetition, and finds calls written as text."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from app.models.model import Message, ToolCall, ToolSpec

REPETITION_CHARS = 1200
MIN_REPETITIONS = 4
MAX_PARSED_CHARS = 20_000
_OPENING_TAG, _CLOSING_TAG = "<think>", "</think>"
# Some chat templates put the opening tag into the prompt, so that only the closing one is in the reply.
_REASONING = re.compile(
    r"\A(?:\s*<think>.*?(?:</think>|\Z)|(?:(?!<think>|```).)*?^</think>$)\s*", re.DOTALL | re.MULTILINE
)
_XML_CALL = re.compile(r"<function=([^>]+)>(.*?)</function>", re.DOTALL)
_XML_ARGUMENT = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


def strip_reasoning(text: str) -> str:
    return _REASONING.sub("", text, count=1)


class ReasoningFilter:
    """Removes a leading <think> block from streamed text."""

    def __init__(self) -> None:
        self._buffer: str | None = ""  # None once the answer has begun

    def filter_chunk(self, chunk: str) -> str:
        if self._buffer is None:
            return chunk
        self._buffer += chunk
        if _OPENING_TAG.startswith(self._buffer.lstrip()[: len(_OPENING_TAG)]):
            answer = self._buffer.partition(_CLOSING_TAG)[2].lstrip()
        else:
            answer = self._buffer
        if answer:
            self._buffer = None
        return answer


def is_repeating(text: str) -> bool:
    """Return True if `text` ends with REPETITION_CHARS of one repeated passage."""
    if len(text) < REPETITION_CHARS:
        return False
    tail = text[-REPETITION_CHARS:]
    unit_length = REPETITION_CHARS // MIN_REPETITIONS
    period = tail.find(tail[:unit_length], 1)
    return 0 < period <= unit_length and tail[period:] == tail[:-period]


def recover_calls(message: Message, tools: Sequence[ToolSpec]) -> Message:
    """Return `message` with the calls of `tools` that its text contains as XML or JSON, if it has no call."""
    if message.calls or not tools or len(message.text) > MAX_PARSED_CHARS:
        return message
    names = {tool.name for tool in tools}
    calls = [*_find_xml_calls(message.text, tools)] or [*_find_json_calls(message.text)]
    if calls and all(call.name in names for call in calls):
        return replace(message, text="", calls=tuple(calls), original=None)
    return message


def _find_xml_calls(text: str, tools: Sequence[ToolSpec]) -> Iterator[ToolCall]:
    schemas = {tool.name: tool.parameters.get("properties", {}) for tool in tools}
    for name, body in _XML_CALL.findall(text):
        arguments = dict(_XML_ARGUMENT.findall(body))
        for key, value in arguments.items():
            schema = schemas.get(name, {}).get(key)
            if isinstance(schema, dict) and schema.get("type") in ("array", "object"):
                with contextlib.suppress(ValueError, RecursionError):
                    arguments[key] = json.loads(value)
        yield ToolCall(name, arguments)  # Toolset converts numbers and booleans


def _find_json_calls(text: str) -> Iterator[ToolCall]:
    decoder, end = json.JSONDecoder(), 0
    for start in re.finditer(r'\{\s*"(?:name|type|function|arguments|parameters)"', text):
        if start.start() < end:
            continue
        with contextlib.suppress(ValueError, RecursionError):
            value, value_end = decoder.raw_decode(text, start.start())
            match value:
                case {"name": str(name), "arguments": arguments} | {
                    "name": str(name),
                    "parameters": arguments,
                }:
                    end = value_end
                    yield ToolCall(name, json.loads(arguments) if isinstance(arguments, str) else arguments)
