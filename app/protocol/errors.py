"""Exceptions with user-facing messages, which state the cause and the remedy."""

from collections.abc import Iterable, Mapping
from typing import Any


class DeskhandError(Exception):
    pass


class InvalidInputError(DeskhandError):
    pass


class SizeLimitError(InvalidInputError):
    pass


class NotFoundError(DeskhandError):
    pass


class ConflictError(DeskhandError):
    """The request is well formed, but the present state does not allow it."""


class AlreadyRunningError(ConflictError):
    pass


class ChatModelError(DeskhandError):
    """A message was stored, but the chat model did not answer it."""


def format_error(error: BaseException) -> str:
    if isinstance(error, DeskhandError):
        return str(error)
    return f"Deskhand hit an unexpected error ({type(error).__name__}: {error}). The log has the details."


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Format pydantic's validation `errors` as one line, omitting input values, which may be secret."""
    lines = []
    for error in errors:
        field = ".".join(str(part) for part in error["loc"] if part not in ("body", "[key]"))
        is_unknown_field = error["type"] == "extra_forbidden"
        message = "unknown name" if is_unknown_field else error["msg"].removeprefix("Value error, ")
        lines.append(f"{field}: {message}" if field else message)
    return "; ".join(lines)
