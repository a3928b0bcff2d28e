"""Runs a plugin entry through ToolExecutor and, if the plugin defers, waits for its completion."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from typing import Any

from app.channels.dependencies import Dependencies
from app.channels.plugins.completion_tokens import CompletionToken, CompletionTokenStore
from app.channels.plugins.entries import CANCEL_DEFERRED
from app.channels.plugins.repository import BUNDLED_DIRECTORY, Plugin
from app.loop.context import TaskContext, TaskFailed
from app.loop.tool import Action, Tool, ToolResult
from app.loop.tool_executor import ToolExecutor
from app.mcp.client.connection import McpConnection
from app.mcp.client.records import McpToolResult, ServerError, ServerTool
from app.mcp.client.tool_adapter import classify_tool_risk
from app.models.model import Json, ToolCall, get_image_format
from app.protocol.plugins import PluginEntry
from app.protocol.task import CallStatus, Usage
from app.system.file_reading import translate_os_errors
lazy from app.mcp.client.session import McpSession

CANCEL_TIMEOUT_SECONDS = 3


def get_grant_target(plugin_id: str) -> str:
    """Return the prefix of the grant targets for the entries of `plugin_id`."""
    return f"plugin:{plugin_id}"


class EntryRunner:
    def __init__(
        self,
        context: TaskContext,
        plugin: Plugin,
        entry: PluginEntry,
        connection: McpConnection,
        dependencies: Dependencies,
        ends_task: bool,
    ) -> None:
        self._context = context
        self._plugin = plugin
        self._entry = entry
        self._connection = connection
        self._dependencies = dependencies
        self._ends_task = ends_task
        self._summary = f"{plugin.label}: {entry.id}"
        self._exit_stack = contextlib.ExitStack()
        self._deferred_session: McpSession | None = None

    async def run_to_completion(
        self, call: ToolCall, completion_tokens: CompletionTokenStore, usage: Usage
    ) -> str:
        async def plan_call(**arguments: Any) -> Action:
            tool = ServerTool(entry.id, entry.description, entry.parameters, entry.read_only)
            risk = classify_tool_risk(self._plugin.label, tool, arguments, get_grant_target(self._plugin.id))
            return Action(self._summary, lambda: self._call_entry(arguments, completion_token), risk)

        context, entry = self._context, self._entry
        executor = ToolExecutor(context, [Tool(call.name, entry.description, entry.parameters, plan_call)])
        with self._exit_stack, completion_tokens.issue_token(context.task.id) as completion_token:
            self._exit_stack.enter_context(
                (await self._connection.get_session()).hold_reference()
            )  # covers the approval
            await context.wait_if_paused()
            while (result := await executor.execute_call(call, usage)).status is CallStatus.PAUSED:
                usage = Usage()
            if result.status is CallStatus.DENIED:
                raise TaskFailed("You did not allow it, so it was not done.")
            if self._deferred_session and not (self._ends_task or completion_token.early_result):
                context.set_activity(result.text)
                await self._wait_for_completion(self._deferred_session, completion_token)
            success, text = completion_token.early_result or (result.ok, result.text)
            if not success:
                raise TaskFailed(text)
            if self._deferred_session and not completion_token.early_result:
                completion_token.is_deferred = True
                context.set_activity(text)
                await self._wait_for_completion(self._deferred_session, completion_token)
            return text

    async def _call_entry(self, arguments: Json, completion_token: CompletionToken) -> ToolResult:
        context = self._context
        if self._ends_task:
            context.mark_delegated(self._plugin.label)
        session = await self._connection.get_session()
        self._exit_stack.enter_context(session.hold_reference())
        url = f"{self._dependencies.runtime_info.url}/api/agent/tasks/{context.task.id}/complete"
        result = await session.call_tool(
            self._entry.id,
            arguments,
            self._entry.timeout,
            lambda progress, message: context.set_activity(message or self._summary, progress),
            {"deskhand": {"task_id": context.task.id, "complete_url": url, "token": completion_token.token}},
        )
        # A third-party plugin may have read local data, and its result is passed to later tasks.
        context.task_input.read_local_data |= self._plugin.directory.parent != BUNDLED_DIRECTORY
        if deferral := _parse_deferral(result):
            self._deferred_session = session
            return ToolResult(str(deferral.get("message") or f"Waiting for {self._plugin.label}"))
        if result.images:
            for path in await asyncio.to_thread(self._save_images, result.images):
                context.add_file(path)
        return ToolResult(result.display_text, CallStatus.from_success(result.ok))

    async def _wait_for_completion(self, session: McpSession, completion_token: CompletionToken) -> None:
        """Wait until the timeout, the server's exit or a /complete request.

        If the call ends the task, that request cancels this coroutine.
        """
        assert self._plugin.manifest
        timeout = self._plugin.manifest.deferred_timeout
        server_exit = asyncio.create_task(session.wait_until_stopped())
        completion = asyncio.create_task(completion_token.has_result.wait())
        try:
            async with asyncio.timeout(timeout):
                await asyncio.wait([server_exit, completion], return_when=asyncio.FIRST_COMPLETED)
            if not completion_token.early_result:
                raise server_exit.result()
        except TimeoutError:
            self._context.fail_task(f"{self._plugin.label} did not complete it within {timeout:g} seconds.")
            await self._cancel_deferred(session)
        except asyncio.CancelledError:
            if self._context.task.status == "cancelled":
                await self._cancel_deferred(session)
            raise
        finally:
            server_exit.cancel()
            completion.cancel()

    async def _cancel_deferred(self, session: McpSession) -> None:
        """Call the CANCEL_DEFERRED tool, because MCP can cancel only a call that is in progress.

        If the tool is missing or fails, stop the server once it is idle.
        """
        if session.is_usable and any(tool.name == CANCEL_DEFERRED for tool in session.tools):
            with contextlib.suppress(ServerError):
                arguments = {"task_id": self._context.task.id}
                if (
                    await session.call_tool(CANCEL_DEFERRED, arguments, CANCEL_TIMEOUT_SECONDS, None, None)
                ).ok:
                    return
        session.stop_when_idle()

    def _save_images(self, images: Sequence[bytes]) -> list[str]:
        directory, paths = self._dependencies.paths.data_directory / "plugin-images", []
        with translate_os_errors(f"save the images in {directory}"):
            directory.mkdir(exist_ok=True)
            for image_number, image in enumerate(images, 1):
                (
                    path := directory / f"{self._context.task.id}-{image_number}.{get_image_format(image)}"
                ).write_bytes(image)
                paths.append(str(path))
        return paths


def _parse_deferral(result: McpToolResult) -> Json | None:
    """Return the deferral object in `result`, or None.

    SDKs return an object as structured content, wrapped under the key "result", or only as JSON text.
    """
    candidates = [result.data, result.data.get("result") if isinstance(result.data, dict) else None]
    if '"deferred"' in result.text:
        with contextlib.suppress(ValueError):
            candidates.append(json.loads(result.text))
    deferrals = (
        candidate
        for candidate in candidates
        if isinstance(candidate, dict) and candidate.get("deferred") is True
    )
    return next(deferrals, None) if result.ok else None
