"""The Model protocol, its message and reply types, and token estimation."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Literal, Protocol

from app.protocol.errors import DeskhandError
from app.protocol.limits import replace_lone_surrogates, truncate_with_notice
from app.protocol.task import Usage, generate_id

Json = dict[str, Any]
TextCallback = Callable[[str], None]
WaitCallback = Callable[[float], None]  # gets the seconds until a retry, and 0 when the retry starts
IMAGE_TOKENS = 1500
MAX_ARGUMENT_DEPTH = 50
UNSEEN_IMAGE_NOTICE = "\n(An image is attached, but you cannot see images.)"

# Each match is about one token: up to 6 letters, a digit, a symbol, a newline or a non-ASCII character.
_TOKEN_PATTERN = re.compile(r"[A-Za-z]{1,6}|[^ A-Za-z]")


def estimate_tokens(text: str) -> int:
    """Overestimates for typical text. The server's count is authoritative: see ContextOverflowError."""
    return _TOKEN_PATTERN.subn("", text)[1]


def truncate_to_tokens(text: str, max_tokens: int) -> str:
    if len(text) > max_tokens:
        for count, token_match in enumerate(_TOKEN_PATTERN.finditer(text)):
            if count >= max_tokens:
                return truncate_with_notice(text, token_match.start())
    return text


def get_image_format(image: bytes) -> Literal["png", "jpeg"]:
    """Detect the format of `image`. Every image is converted to PNG or JPEG on input."""
    return "png" if image.startswith(b"\x89PNG") else "jpeg"


class ModelError(DeskhandError):
    def __init__(self, message: str, *, is_retryable: bool = False) -> None:
        super().__init__(replace_lone_surrogates(message))
        self.is_retryable = is_retryable


class RateLimitError(ModelError):
    """The server limits requests or is overloaded. `retry_after_seconds` is 0 if it names no delay."""

    def __init__(self, message: str, retry_after_seconds: float) -> None:
        super().__init__(message, is_retryable=True)
        self.retry_after_seconds = retry_after_seconds


class ReplyCutOffError(ModelError):
    def __init__(self, model: str, usage: Usage, text: str) -> None:
        super().__init__(f"The reply of {model} was cut off, because it was too long or kept repeating.")
        self.usage = usage
        self.text = text  # what it had written


class DailyLimitError(ModelError):
    pass


class ContextOverflowError(ModelError):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"The request does not fit the context of {model}. Shorten it, raise the context in Settings, "
            "or choose a model with a longer one."
        )


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json

    def to_function_schema(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @cached_property
    def token_count(self) -> int:
        # Tokenizers merge runs of JSON punctuation, which estimate_tokens counts per character.
        return estimate_tokens(json.dumps(self.to_function_schema())) * 2 // 3


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: object  # unvalidated model output, until ToolExecutor checks it
    id: str = field(default_factory=lambda: f"call_{generate_id()}")


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    images: tuple[bytes, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    answered_call: ToolCall | None = None
    thinking: str = ""
    original: object = field(default=None, compare=False)  # the provider's response, which is sent back

    @cached_property
    def token_count(self) -> int:
        calls = "".join(f"{call.name} {json.dumps(call.arguments)}" for call in self.calls)
        return estimate_tokens(self.text + self.thinking + calls) + IMAGE_TOKENS * len(self.images) + 8


def sanitize_message(message: Message) -> Message:
    """Return `message` in a form that can be stored and sent back to the model.

    Arguments that are not valid JSON become None, which ToolExecutor reports to the model as an invalid call.
    """
    calls = (
        replace(
            call,
            name=replace_lone_surrogates(call.name),
            arguments=call.arguments if _is_json(call.arguments) else None,
        )
        for call in message.calls
    )
    text, thinking = map(replace_lone_surrogates, (message.text, message.thinking))
    return replace(message, text=text, thinking=thinking, calls=tuple(calls))


def _is_json(value: object, depth: int = 0) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return depth < MAX_ARGUMENT_DEPTH and all(_is_json(item, depth + 1) for item in value)
    if isinstance(value, str):
        return value == replace_lone_surrogates(value)
    return not isinstance(value, float) or math.isfinite(value)


@dataclass(frozen=True)
class ModelRequest:
    """What an adapter receives."""

    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    require_call: bool
    thinking: bool | None  # None for the adapter's default
    applicable_tools: Sequence[ToolSpec] | None = None
    on_chunk: TextCallback = lambda _: None  # called for every chunk, with "" if it has no text

    @property
    def token_count(self) -> int:
        return sum(m.token_count for m in self.messages) + sum(tool.token_count for tool in self.tools)


class StopReason(Enum):
    END = auto()
    LENGTH = auto()
    REFUSAL = auto()


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage  # input includes cached tokens, and output includes thinking
    stop_reason: StopReason = StopReason.END
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class ModelInfo:
    name: str
    context: int
    vision: bool
    cloud: bool
    tier: str = ""
    is_self_hosted: bool = False  # its weights are on the user's Ollama, where a request costs nothing

    @property
    def reply_tokens(self) -> int:
        return min(self.context // 4, 4096)

    @property
    def prompt_tokens(self) -> int:
        return self.context - self.reply_tokens


class Model(Protocol):
    async def get_info(self) -> ModelInfo:
        """Raise ModelError, with a suggested fix, if the model cannot be used."""

    async def generate_reply(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        on_text: TextCallback | None = None,
        *,
        require_call: bool = False,
        on_wait: WaitCallback | None = None,
        applicable_tools: Sequence[ToolSpec] | None = None,
    ) -> Reply:
        """With `on_wait`, wait out a rate limit for as long as the server says.

        `applicable_tools` narrows `tools` where decoding is constrained. It is not part of the prompt.
        """

    async def warm_cache(self, system_prompt: str, tools: Sequence[ToolSpec]) -> None:
        """Let a local server load the model and read the prefix of later requests."""
