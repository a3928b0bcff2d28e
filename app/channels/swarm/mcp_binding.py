"""Binds an agent to one built-in or external MCP server, and applies each call's effects to the task."""

import asyncio
import json
import os
import re
from dataclasses import replace
from typing import Any

from app.channels.dependencies import Dependencies
from app.loop.context import TaskContext
from app.loop.tool import Action, Risk, Tool, ToolResult
from app.mcp.client.connection import McpConnection
from app.mcp.client.records import HttpTarget, InProcessTarget, ServerError, ServerTool, StdioTarget, Target
from app.mcp.client.tool_adapter import adapt_tool, classify_tool_risk
from app.models.endpoint import is_cloud
from app.models.model import Json
from app.protocol.task import CallStatus
from app.screens.browser import url_policy
from app.store.secrets import get_url_origin

_URL_PATTERN = re.compile(r"""https?://[^\s"\\<>]+""", re.I)


class McpBinding:
    def __init__(self, name: str, dependencies: Dependencies, *, read_only: bool) -> None:
        self._name = name
        self._dependencies = dependencies
        self._read_only = read_only
        self._external_settings = external_settings = dependencies.settings.file.swarm.servers.get(name)
        self._connection = (
            McpConnection(name, self._resolve_target, external_settings.start_seconds)
            if external_settings
            else McpConnection(name, self._resolve_target)
        )

    async def list_tools(self, context: TaskContext) -> list[Tool]:
        """Connect if needed and return the server's tools. Raises ServerError."""
        allowed_tools = [
            tool for tool in await self._connection.list_tools() if tool.read_only or not self._read_only
        ]
        return [
            (self._adapt_external_tool if self._external_settings else self._adapt_builtin_tool)(
                tool, context
            )
            for tool in allowed_tools
        ]

    async def list_tool_names(self) -> list[str]:
        return [tool.name for tool in await self._connection.list_tools()]

    async def close_connection(self) -> None:
        await self._connection.close_connection()

    async def _resolve_target(self) -> Target:
        if not (server := self._external_settings):
            builtin_server = await self._dependencies.builtin_servers.get_server(self._name, self._read_only)
            return InProcessTarget(lambda: builtin_server)
        token = await self._dependencies.secrets.get_token(server.token) if server.token else None
        if server.token and not token:
            # Omit `server.token` from the message: it may be the secret itself, pasted by mistake.
            token_command = f"deskhand token {self._name if server.token == self._name else 'NAME'}"
            raise ServerError(
                f"The keyring has no token for {self._name}. Save one in Settings, or with `{token_command}`."
            )
        if server.url:
            if token and server.url.startswith("http:") and is_cloud(server.url):
                raise ServerError(f"The token for {self._name} would travel unencrypted. Use an https url.")
            return HttpTarget(server.url, token, server.headers)
        env = {**server.env, **({server.token_env: token} if server.token_env and token else {})}
        command = await asyncio.to_thread(os.path.expanduser, str(server.command))
        return StdioTarget(command, server.args, env, server.cwd)

    def _adapt_builtin_tool(self, tool: ServerTool, context: TaskContext) -> Tool:
        async def plan_call(**arguments: Any) -> Action:
            planned_call = await self._dependencies.builtin_servers.plan_call(context, tool.name, arguments)

            async def perform_call() -> ToolResult:
                result = await self._connection.call_tool(
                    tool.name,
                    planned_call.arguments,
                    self._dependencies.settings.limits.seconds,  # the first query waits for indexing
                    lambda progress, message: context.set_activity(message or planned_call.summary, progress),
                )
                if result.ok:
                    planned_call.on_success()
                return ToolResult(result.text, CallStatus.from_success(result.ok))

            return Action(planned_call.summary, perform_call, planned_call.risk)

        return Tool(tool.name, tool.description, tool.parameters, plan_call)

    def _adapt_external_tool(self, tool: ServerTool, context: TaskContext) -> Tool:
        server = self._external_settings
        assert server

        async def classify_risk(_: ServerTool, arguments: Json) -> Risk | None:
            return classify_tool_risk(self._name, tool, arguments) or self._classify_url_arguments(
                arguments, context
            )

        adapted_tool = adapt_tool(
            self._connection,
            tool,
            context,
            prefix=f"{self._name}__",
            timeout=server.seconds,
            classify_risk=classify_risk,
        )

        async def plan_call(**arguments: Any) -> Action:
            action = await adapted_tool.plan(**arguments)

            async def perform_call() -> ToolResult:
                try:
                    return await action.perform()
                finally:  # an error message can also contain local data
                    context.task_input.read_local_data |= not server.public

            return replace(action, perform=perform_call)

        return replace(adapted_tool, plan=plan_call)

    def _classify_url_arguments(self, arguments: Json, context: TaskContext) -> Risk | None:
        """Classify the URLs in `arguments`: even a read-only tool can leak data in a URL that it fetches."""
        task_input = context.task_input
        urls = {
            get_url_origin(url): url
            for url in _URL_PATTERN.findall(json.dumps(arguments, ensure_ascii=False))
        }
        risks = [
            risk
            for site, url in urls.items()
            if site
            and (
                risk := url_policy.classify_url(
                    url,
                    (),
                    task_input.user_messages,
                    read_local_data=task_input.read_local_data,
                    own_ports=self._dependencies.own_ports,
                )
                or url_policy.classify_login_flow(
                    site, task_input.login_sites, task_input.user_messages, f"Open {site}?"
                )
            )
        ]
        if not risks:
            return None
        questions = "\n".join(risk.question for risk in risks)
        return Risk(
            risks[0].kind, " ".join(risk.grant_target for risk in risks), f"Through {self._name}: {questions}"
        )
