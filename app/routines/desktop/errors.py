"""The error for a replay that would change the wrong data if it continued."""

from app.screens.matching.resolver import NoMatchError


class DocumentMismatchError(NoMatchError):
    """The document, cell, dialog or file is not the expected one. No model may take over from it."""


class CallPausedError(NoMatchError):
    """The user paused the task before a call, so the step must inspect the screen again."""
