"""Receives one reply: applies the timeout on silence, stops endless repetition, and retries."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from app.models.model import (
    Message,
    ModelError,
    ModelRequest,
    RateLimitError,
    Reply,
    StopReason,
    TextCallback,
    WaitCallback,
    estimate_tokens,
)
from app.models.reply_text import ReasoningFilter, is_repeating
from app.protocol.limits import replace_lone_surrogates
from app.protocol.task import Usage

RETRY_DELAYS = (0.25, 1.0, 4.0)
RATE_LIMIT_DELAYS = (1.0, 4.0, 10.0, 20.0, 30.0, 60.0)  # for a caller that shows the wait
MAX_UNSHOWN_WAIT_SECONDS = 60

type Sender = Callable[[ModelRequest], Awaitable[Reply]]


class _RepetitionError(Exception):
    pass


@dataclass
class ReplyStream:
    model_name: str
    timeout_seconds: float
    on_text: TextCallback | None
    on_wait: WaitCallback | None
    _has_emitted_text: bool = False

    async def receive_reply(self, send_request: Sender, request: ModelRequest) -> Reply:
        delays, rate_limit_delays = iter(RETRY_DELAYS), iter(RATE_LIMIT_DELAYS)
        while True:
            try:
                return await self._receive_once(send_request, request)
            except ModelError as error:
                is_rate_limit = isinstance(error, RateLimitError)
                requested_delay = error.retry_after_seconds if isinstance(error, RateLimitError) else 0
                on_wait = self.on_wait if is_rate_limit else None
                if (
                    not error.is_retryable
                    or self._has_emitted_text  # displayed text cannot be retracted
                    or (requested_delay > MAX_UNSHOWN_WAIT_SECONDS and not on_wait)
                    or (delay := next(rate_limit_delays if on_wait else delays, None)) is None
                ):
                    raise
            if on_wait:
                on_wait(requested_delay or delay)
            await asyncio.sleep(requested_delay or delay)
            if on_wait:
                on_wait(0)

    async def _receive_once(self, send_request: Sender, request: ModelRequest) -> Reply:
        text, reasoning_filter, loop = "", ReasoningFilter(), asyncio.get_running_loop()

        def handle_chunk(chunk: str) -> None:
            nonlocal text
            if not timeout.expired():
                timeout.reschedule(loop.time() + self.timeout_seconds)
            text += chunk
            if self.on_text and (visible_text := reasoning_filter.filter_chunk(chunk)):
                self._has_emitted_text = True
                self.on_text(replace_lone_surrogates(visible_text))
            if request.tools and is_repeating(text):
                raise _RepetitionError

        try:
            async with asyncio.timeout(self.timeout_seconds) as timeout:
                return await send_request(replace(request, on_chunk=handle_chunk))
        except _RepetitionError:
            usage = Usage(input_tokens=request.token_count, output_tokens=estimate_tokens(text))
            return Reply(Message("assistant", text), usage, StopReason.LENGTH)
        except TimeoutError as error:
            raise ModelError(
                f"{self.model_name} did not answer within {self.timeout_seconds:g} seconds. "
                "Choose a faster model, or raise the limit in Settings (limits.model_seconds)."
            ) from error
