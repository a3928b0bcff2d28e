"""MCP transports that record the cause of a failure, which the SDK does not report."""

import asyncio
import contextlib
import os
import re
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from app.mcp.client.records import HttpTarget, InProcessTarget, StdioTarget, Target
from app.mcp.client.watchdog import kill_on_parent_exit
from app.models.endpoint import is_cloud
from app.protocol.limits import truncate_text
from app.store.secrets import get_url_origin

STDERR_TAIL_LINES = 8
_STACK_FRAME_PATTERN = re.compile(rb"\s+at ")  # Node.js frames would evict the error message from the tail


class Transport:
    def __init__(self, target: Target, on_disconnect: Callable[[], None]) -> None:
        self.is_starting = True
        self.use_sse = False
        self._target = target
        self._on_disconnect = on_disconnect
        self._stderr_tail: deque[bytes] = deque(maxlen=STDERR_TAIL_LINES)
        self._stderr_thread: threading.Thread | None = None
        self._http_status = 0

    async def open_transport(self) -> Any:
        """Return the server or transport object to pass to mcp.Client."""
        match self._target:
            case InProcessTarget(build_server):
                return await asyncio.to_thread(build_server)
            case StdioTarget() as stdio_target:
                return self._monitor_disconnect(self._open_stdio(stdio_target))
            case HttpTarget() as http_target:
                return self._monitor_disconnect(self._open_http(http_target))

    @property
    def may_be_sse(self) -> bool:
        """MCP specifies a fallback to SSE if the first request fails with one of these status codes."""
        return self.is_starting and not self.use_sse and self._http_status in (400, 404, 405)

    async def describe_failure(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(target := self._target, HttpTarget):
            if self._http_status == 401 and not (target.token or target.headers):
                return (
                    f"{get_url_origin(target.url)} wants a sign-in (HTTP 401). Give it a token: Deskhand "
                    "cannot sign in with OAuth."
                )
            if self._http_status in (401, 403):
                return f"{get_url_origin(target.url)} refused the token (HTTP {self._http_status}). Check it."
            if self._http_status >= 400:
                return f"{get_url_origin(target.url)} answered HTTP {self._http_status}. Check the address."
            return f"{get_url_origin(target.url)} is not answering as an MCP server. {error or ''}".strip()
        if isinstance(target, StdioTarget) and isinstance(error, OSError):
            return f'Cannot run "{error.filename or target.command}": {error.strerror}.'
        if self._stderr_thread:
            await asyncio.to_thread(
                self._stderr_thread.join, 1
            )  # a child of the server may keep the pipe open
        if stderr_text := b"".join(tuple(self._stderr_tail)).decode(errors="replace").strip():
            return "It last wrote:\n" + "\n".join(
                truncate_text(line, 300) for line in stderr_text.splitlines()
            )
        return str(error or "")

    @contextlib.asynccontextmanager
    async def _open_stdio(self, target: StdioTarget) -> AsyncIterator[Any]:
        def read_stderr(pipe: int) -> None:
            with os.fdopen(pipe, "rb") as lines:
                while line := lines.readline(4096):
                    if line.strip() and not _STACK_FRAME_PATTERN.match(line):
                        self._stderr_tail.append(line)

        parameters = StdioServerParameters(
            command=target.command, args=list(target.args), env=dict(target.env), cwd=target.cwd
        )
        read_descriptor, write_descriptor = os.pipe()
        self._stderr_thread = threading.Thread(
            target=read_stderr, args=(read_descriptor,), name="mcp-stderr", daemon=True
        )
        self._stderr_thread.start()
        with os.fdopen(write_descriptor, "w") as stderr_file:
            client: Any = stdio_client(parameters, stderr_file)
            # The watchdog runs until the SDK has stopped the server.
            async with contextlib.AsyncExitStack() as exit_stack, client as streams:
                stderr_file.close()
                # The SDK does not expose its process, so read its local variable. A test covers this.
                if process := client.gen.ag_frame.f_locals.get("process"):
                    await exit_stack.enter_async_context(kill_on_parent_exit(process.pid))
                yield streams

    @contextlib.asynccontextmanager
    async def _open_http(self, target: HttpTarget) -> AsyncIterator[Any]:
        async def record_status(response: httpx2.Response) -> None:
            if self.use_sse or response.request.method == "POST":
                self._http_status = response.status_code

        http_client = await asyncio.to_thread(  # loading the system certificates blocks
            httpx2.AsyncClient,
            headers={
                **target.headers,
                **({"Authorization": f"Bearer {target.token}"} if target.token else {}),
            },
            timeout=httpx2.Timeout(10, read=None),
            event_hooks={"response": [record_status]},
            trust_env=is_cloud(target.url),
        )
        if self.use_sse:
            async with sse_client(target.url, httpx_client_factory=lambda *_, **__: http_client) as streams:
                yield streams
        else:
            async with http_client, streamable_http_client(target.url, http_client=http_client) as streams:
                yield streams

    @contextlib.asynccontextmanager
    async def _monitor_disconnect(
        self, transport: contextlib.AbstractAsyncContextManager[Any]
    ) -> AsyncIterator[Any]:
        """Detect a disconnect between calls too. The SDK reports one only to calls in progress."""

        async def relay_messages() -> None:
            with sender, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await sender.send(message)
            if not self.may_be_sse:
                self._on_disconnect()

        sender, receiver = anyio.create_memory_object_stream[Any]()
        with sender, receiver:
            async with transport as (incoming, outgoing), anyio.create_task_group() as group:
                group.start_soon(relay_messages)
                yield receiver, outgoing
                group.cancel_scope.cancel()
