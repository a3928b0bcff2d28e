"""Types for MCP targets, tools and results, so that callers need not import the slow SDK."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from app.loop.tool import ToolError
from app.models.model import Json

ProgressCallback = Callable[[float | None, str], None]  # the completed fraction, if known, and a message


class ServerError(ToolError):
    """The server failed to start, timed out or disconnected."""


@dataclass(frozen=True)
class InProcessTarget:
    build_server: Callable[[], Any]  # returns an MCPServer; runs on a worker thread


@dataclass(frozen=True)
class StdioTarget:
    """A stdio server. Its environment is `env` plus basics such as PATH and HOME; no more is inherited."""

    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    # MCP does not acknowledge a cancellation, so the server's author declares whether it stops the call.
    obeys_cancel: bool = False


@dataclass(frozen=True)
class HttpTarget:
    """A server on streamable HTTP, or on the older SSE."""

    url: str
    token: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


Target = InProcessTarget | StdioTarget | HttpTarget


@dataclass(frozen=True)
class ServerTool:
    name: str
    description: str
    parameters: Json
    read_only: bool = False
    meta: Json = field(default_factory=dict)


@dataclass(frozen=True)
class McpToolResult:
    text: str
    ok: bool = True
    images: tuple[bytes, ...] = ()
    data: Any = None  # the structured content

    @property
    def display_text(self) -> str:
        return self.text or ("Done." if self.ok else "It failed without saying why.")
