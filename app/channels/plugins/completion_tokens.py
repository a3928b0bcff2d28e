"""Tokens that authorize a plugin to complete a deferred task."""

import asyncio
import contextlib
import hmac
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class CompletionToken:
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    is_deferred: bool = False
    # (success, text), if the plugin completed the task before its tool call returned.
    early_result: tuple[bool, str] | None = None
    has_result: asyncio.Event = field(default_factory=asyncio.Event)


class CompletionTokenStore:
    def __init__(self) -> None:
        self._tokens: dict[str, CompletionToken] = {}

    @contextlib.contextmanager
    def issue_token(self, task_id: str) -> Iterator[CompletionToken]:
        self._tokens[task_id] = CompletionToken()
        try:
            yield self._tokens[task_id]
        finally:
            del self._tokens[task_id]

    def is_valid_token(self, task_id: str, token: str) -> bool:
        completion_token = self._tokens.get(task_id)
        return completion_token is not None and hmac.compare_digest(
            completion_token.token.encode(), token.encode()
        )

    def is_deferred(self, task_id: str) -> bool:
        return task_id in self._tokens and self._tokens[task_id].is_deferred

    def store_early_result(self, task_id: str, success: bool, text: str) -> bool:
        """Store the result and return True if the plugin's tool call has not returned yet.

        Completing the task immediately would cancel that call.
        """
        if (completion_token := self._tokens.get(task_id)) and not completion_token.is_deferred:
            completion_token.early_result = completion_token.early_result or (success, text)
            completion_token.has_result.set()
            return True
        return False
