"""The TaskFiles protocol, through which a screen's tools reach the file service."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from app.loop.tool import Action, Risk, Tool, ToolCallObserver


@dataclass(frozen=True)
class TableFile:
    """A planned CSV or XLSX file."""

    path: Path
    risk: Risk | None
    write_rows: Callable[[Sequence[Sequence[str]]], Awaitable[Path]]  # the first row is the header


class TaskFiles(Protocol):
    def list_tools(self, observer: ToolCallObserver | None = None) -> list[Tool]: ...

    async def plan_table_file(self, path: str) -> TableFile: ...

    async def plan_download_move(self, source: Path, path: str) -> Action: ...

    def find_file(self, relative_path: str) -> Path:
        """Return the one file with this path in the downloads and granted directories. Blocking."""
