"""Failure messages for polling loops. Uses only the standard library, because tests/smoke.py imports it."""

import inspect
import linecache


def format_timeout_message(condition, timeout, last_value):
    """Names the source line of the callable `condition`, and the falsy `last_value` that it returned."""
    source = ""
    if inspect.isfunction(condition):
        source = linecache.getline(condition.__code__.co_filename, condition.__code__.co_firstlineno).strip()
    return (
        f"wait_until timed out after {timeout} s: `{source or repr(condition)}` last returned {last_value!r}"
    )
