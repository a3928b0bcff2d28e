"""A connection to an MCP server that restarts the server on demand."""

import asyncio
from collections.abc import Awaitable, Callable

from app.mcp.client.records import McpToolResult, ProgressCallback, ServerError, ServerTool, Target
from app.models.model import Json
from app.system.imports import import_in_thread
lazy from app.mcp.client.session import McpSession

CALL_TIMEOUT_SECONDS = 30.0
START_TIMEOUT_SECONDS = 60.0  # npx and uvx may first have to download the server


class McpConnection:
    """Starts its server on first use, and again after it exits. Usable from any task of one event loop.

    `target` may be a coroutine function. It is then awaited at each start, because a token may have changed.
    """

    def __init__(
        self,
        label: str,
        target: Target | Callable[[], Awaitable[Target]],
        start_timeout: float = START_TIMEOUT_SECONDS,
    ) -> None:
        self.label = label
        self._target = target
        self._start_timeout = start_timeout
        self._session: McpSession | None = None
        self._start_lock = asyncio.Lock()
        self._is_closed = False

    @property
    def is_terminated(self) -> bool:
        """True if the connection is closed and its server has stopped."""
        return self._is_closed and (not self._session or self._session.is_terminated)

    async def get_session(self) -> McpSession:
        """Return the current session, for operations that must all use the same server process."""
        async with self._start_lock:
            if not (session := self._session) or not session.is_usable:
                if session:
                    await (
                        session.wait_until_stopped()
                    )  # two processes of one server may conflict over its files
                await import_in_thread(lambda: McpSession)
                target = await self._target() if callable(self._target) else self._target
                if self._is_closed:
                    raise ServerError(f"{self.label} was closed.")
                session = self._session = McpSession(self.label, target, self._start_timeout)
        await session.wait_until_ready()
        return session

    async def list_tools(self) -> tuple[ServerTool, ...]:
        return (await self.get_session()).tools

    async def call_tool(
        self,
        name: str,
        arguments: Json,
        timeout_seconds: float = CALL_TIMEOUT_SECONDS,
        on_progress: ProgressCallback | None = None,
        meta: Json | None = None,
    ) -> McpToolResult:
        """Call the tool `name`, without retries. A tool error is returned as a result with `ok=False`."""
        return await (await self.get_session()).call_tool(name, arguments, timeout_seconds, on_progress, meta)

    def close_when_idle(self) -> None:
        """Like `close_connection`, but calls in progress finish first."""
        self._is_closed = True
        if self._session:
            self._session.stop_when_idle()

    async def close_connection(self) -> None:
        """Close permanently, and wait until the server process has exited."""
        self._is_closed = True
        if self._session:
            self._session.stop_server()
            await self._session.wait_until_stopped()
