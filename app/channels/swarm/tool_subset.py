"""The subset of a server's or a screen's tools that an agent may use."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass

from app.loop.tool import Tool


async def _render_empty_view() -> str:
    return ""


@dataclass(frozen=True)
class ToolSubset:
    """A ToolSource for `allowed_tools`. The other fields are the callbacks of its screen, if it has one."""

    allowed_tools: Sequence[Tool]
    render_view: Callable[[], Coroutine[None, None, str]] = _render_empty_view
    mark_results_read: Callable[[], None] = lambda: None

    def list_tools(self) -> Sequence[Tool]:
        return self.allowed_tools
