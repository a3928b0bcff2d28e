"""One session with an MCP server, owned by a single asyncio task from start to shutdown."""

import asyncio
import base64
import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from app.mcp.client.records import (
    McpToolResult,
    ProgressCallback,
    ServerError,
    ServerTool,
    StdioTarget,
    Target,
)
from app.mcp.client.transports import Transport
from app.models.model import Json
from app.protocol.errors import format_validation_errors
from app.protocol.limits import MAX_IMAGE_BYTES, MAX_IMAGES_PER_MESSAGE, truncate_text
from app.system.background_tasks import BackgroundTasks

GRACE_SECONDS = 3
PROGRESS_INTERVAL_SECONDS = 0.05
MAX_TOOLS = 5_000


class _ProgressThrottle:
    """Forwards only the latest report per PROGRESS_INTERVAL_SECONDS, as each is stored and rendered."""

    def __init__(self, listener: ProgressCallback | None) -> None:
        self._listener = listener
        self._pending_report: tuple[float | None, str] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def report_progress(self, fraction: float | None, message: str) -> None:
        self._pending_report = fraction, truncate_text(message, 300)
        if not self._timer:
            self._flush_report()

    def close(self) -> None:
        self._listener = None

    def _flush_report(self) -> None:
        report, self._pending_report, self._timer = self._pending_report, None, None
        if report and self._listener:
            self._listener(*report)
            self._timer = asyncio.get_running_loop().call_later(PROGRESS_INTERVAL_SECONDS, self._flush_report)


class McpSession:
    def __init__(self, label: str, target: Target, start_timeout: float) -> None:
        self.tools: tuple[ServerTool, ...] = ()
        self._label = label
        self._target = target
        self._stop_event = asyncio.Event()
        self._transport = Transport(target, self._stop_event.set)
        self._start_event = asyncio.Event()
        self._client: Client | None = None
        self._start_timeout = start_timeout
        self._cancel_scope = anyio.CancelScope(deadline=anyio.current_time() + start_timeout)
        self._stop_reason = ""
        self._reference_count = 0
        self._should_stop_when_idle = False
        self._health_checks = BackgroundTasks()
        self._owner_task = asyncio.create_task(self._run_session())

    @property
    def is_usable(self) -> bool:
        return not self._stop_event.is_set()

    @property
    def is_terminated(self) -> bool:
        return self._owner_task.done()

    async def wait_until_ready(self) -> None:
        await self._start_event.wait()
        if not self._client:
            raise await self.wait_until_stopped()

    async def wait_until_stopped(self) -> ServerError:
        """Wait until the server has stopped, and return an error that states the reason."""
        return ServerError(await asyncio.shield(self._owner_task))

    def stop_server(self, reason: str = "was closed.") -> None:
        if self.is_usable:
            self._stop_reason = reason
            self._stop_event.set()
            if not self._client:
                self._cancel_scope.cancel()

    @contextlib.contextmanager
    def hold_reference(self) -> Iterator[None]:
        self._reference_count += 1
        try:
            yield
        finally:
            self._reference_count -= 1
            if self._should_stop_when_idle and not self._reference_count:
                self.stop_server()

    def stop_when_idle(self) -> None:
        """Stop the server as soon as its reference count is zero."""
        with self.hold_reference():
            self._should_stop_when_idle = True

    def _handle_cancelled_call(self) -> None:
        """A stdio server may still be running the call, so stop it when idle unless it `obeys_cancel`."""
        if isinstance(self._target, StdioTarget) and self.is_usable:
            self._should_stop_when_idle |= not self._target.obeys_cancel
            self._health_checks.start_task(self._stop_if_unresponsive())

    async def call_tool(
        self,
        name: str,
        arguments: Json,
        timeout_seconds: float,
        on_progress: ProgressCallback | None,
        meta: Json | None,
    ) -> McpToolResult:
        async def forward_progress(progress: float, total: float | None, message: str | None) -> None:
            fraction = progress / total if total else math.nan
            throttle.report_progress(
                min(max(fraction, 0), 1) if math.isfinite(fraction) else None, message or ""
            )

        assert self._client
        throttle = _ProgressThrottle(on_progress)
        try:
            with self.hold_reference(), contextlib.closing(throttle):
                async with asyncio.timeout(timeout_seconds):
                    try:
                        result = await self._client.call_tool(
                            name, arguments, progress_callback=forward_progress, meta=cast(Any, meta)
                        )
                    except asyncio.CancelledError:
                        self._handle_cancelled_call()
                        raise
            return _convert_result(result)
        except TimeoutError:
            raise ServerError(
                f"{self._label} did not finish {name} within {timeout_seconds:g} seconds."
            ) from None
        except ConnectionClosedError, SessionNotFoundError:
            self._stop_event.set()
            raise await self.wait_until_stopped() from None
        except ValidationError as error:
            return McpToolResult(
                f"{self._label} answered {name} with a result that is not valid MCP "
                f"({truncate_text(format_validation_errors(error.errors()), 300)}). "
                "The call may have taken effect: check before repeating it.",
                ok=False,
            )
        except (MCPError, RuntimeError, ValueError) as error:  # the last two: an unsupported result type
            return McpToolResult(f"{self._label} could not run {name}: {error}", ok=False)

    async def _run_session(self) -> str:
        failure = None
        try:
            with self._cancel_scope:
                try:
                    await self._run_client()
                except Exception:
                    if not self._transport.may_be_sse:
                        raise
                    self._transport.use_sse = True
                    await self._run_client()
        except Exception as error:
            failure = error
        finally:
            self._stop_event.set()
            self._start_event.set()
            await self._health_checks.cancel_all()
        if self._stop_reason:
            return f"{self._label} {self._stop_reason}"
        if self._client:
            description = "stopped unexpectedly. It starts again on its next use."
        else:
            description = (
                "could not start." if failure else f"did not start within {self._start_timeout:g} seconds."
            )
        return f"{self._label} {description} {await self._transport.describe_failure(failure)}".strip()

    async def _run_client(self) -> None:
        # A result is validated only after the tool has run, so a schema mismatch must not fail the call.
        async with Client(
            await self._transport.open_transport(), cache=None, validate_tool_results=False
        ) as client:
            self._transport.is_starting = False
            self.tools = await _list_tools(client)
            self._cancel_scope.deadline, self._client = math.inf, client
            self._start_event.set()
            await self._stop_event.wait()
            self._cancel_scope.deadline = anyio.current_time() + GRACE_SECONDS

    async def _stop_if_unresponsive(self) -> None:
        assert self._client
        try:
            async with asyncio.timeout(GRACE_SECONDS):
                with contextlib.suppress(MCPError):
                    await self._client.list_tools()  # newer versions of MCP have no ping
        except TimeoutError:
            self.stop_server("was ended, because it no longer answered after a call was cancelled.")


async def _list_tools(client: Client) -> tuple[ServerTool, ...]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    if len(tools) > MAX_TOOLS:
        raise ServerError(f"It has more than {MAX_TOOLS:,} tools.")
    return tuple(
        ServerTool(
            tool.name,
            (tool.description or tool.title or "").strip(),
            tool.input_schema,
            bool(tool.annotations and tool.annotations.read_only_hint),
            tool.meta or {},
        )
        for tool in tools
    )


def _convert_result(result: types.CallToolResult) -> McpToolResult:
    lines: list[str] = []
    images: list[bytes] = []
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                lines.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                lines.append(text)
            case types.ResourceLink():
                lines.append(f"{block.name}: {block.uri}")
            case types.ImageContent() if block.mime_type in ("image/png", "image/jpeg"):
                if len(images) < MAX_IMAGES_PER_MESSAGE and len(block.data) * 3 // 4 <= MAX_IMAGE_BYTES:
                    try:
                        images.append(base64.b64decode(block.data))
                        lines.append("(an image)")
                    except ValueError:
                        lines.append("(an image, left out: its data is not valid base64)")
                else:
                    lines.append(
                        f"(an image, left out: the limit is {MAX_IMAGES_PER_MESSAGE} of "
                        f"{MAX_IMAGE_BYTES >> 20} MB)"
                    )
            case _:
                lines.append(f"({block.type} data, which cannot be shown)")
    data = result.structured_content
    if data is not None and not _is_duplicate(data, result.content):
        lines.append(json.dumps(data, ensure_ascii=False))
    return McpToolResult("\n".join(lines), not result.is_error, tuple(images), data)


def _is_duplicate(data: Any, content: Sequence[types.ContentBlock]) -> bool:
    """Return True if `content` already holds the structured `data`.

    SDKs wrap a value that is not an object under a single key, and send a list as one block per item.
    """
    if not content:
        return False
    texts = [block.text for block in content if isinstance(block, types.TextContent)]
    values = [_parse_json_or_text(text) for text in texts]
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in content]
    representations = [*texts, *values, *([texts, values] if texts else []), blocks]
    is_wrapper = isinstance(data, dict) and len(data) == 1
    return data in representations or (is_wrapper and next(iter(data.values())) in representations)


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text
