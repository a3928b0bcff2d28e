"""The tabs of a browsing agent, with the browser's tools and the page inspector."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from app.channels.browser import BrowserChannel
from app.loop.context import TaskContext
from app.loop.tool import Action, Risk, Tool, ToolError, ToolResult
from app.mcp.client.connection import McpConnection
from app.mcp.client.records import InProcessTarget, ServerTool
from app.protocol.task import CallStatus, generate_id
from app.store.secrets import get_url_origin
lazy from app.mcp import inspector as inspector_server
lazy from app.screens.browser.tools import BrowserTools

MAX_SCRIPT_CHARS = 4000  # the approval shows the full script
CALL_TIMEOUT_SECONDS = 3600  # page timeouts apply separately; this allows for a user answering a dialog


class AgentBrowserSession:
    """Tabs stay open until the task ends, so that a later delegation resumes from the same pages."""

    def __init__(self, browser_tools: BrowserTools, context: TaskContext) -> None:
        self.id = generate_id()
        self.browser_tools = browser_tools
        self.inspector = McpConnection("inspector", InProcessTarget(self._build_inspector))
        self._context = context
        self._is_authorized_for_local_data = context.task_input.read_local_data

    async def list_tools(self, *, include_inspector: bool) -> list[Tool]:
        inspector_tools = (
            [self._adapt_inspector_tool(tool) for tool in await self.inspector.list_tools()]
            if include_inspector
            else []
        )
        return [
            self._add_reauthorization(tool) for tool in (*self.browser_tools.list_tools(), *inspector_tools)
        ]

    async def render_view(self) -> str:
        await self._reauthorize_tabs()
        return await self.browser_tools.render_view()

    async def _reauthorize_tabs(self) -> bool:
        """Reauthorize the open tabs once the task has read local data, which they could now receive.

        Return True if a tab was closed because the user denied it.
        """
        if self._is_authorized_for_local_data or not self._context.task_input.read_local_data:
            return False
        session = self.browser_tools.session
        previous_urls = [tab.page.url for tab in session.tabs]
        await session.authorize_open_tabs()
        self._is_authorized_for_local_data = True
        return previous_urls != [tab.page.url for tab in session.tabs]

    def _build_inspector(self) -> Any:
        return inspector_server.build_server(self.browser_tools.session)

    def _add_reauthorization(self, tool: Tool) -> Tool:
        async def plan_call(**arguments: Any) -> Action:
            if await self._reauthorize_tabs():
                raise ToolError(f"Not done.\n{await self.browser_tools.render_view()}")
            return await tool.plan(**arguments)

        return replace(tool, plan=plan_call, channel="browser_use")

    def _adapt_inspector_tool(self, tool: ServerTool) -> Tool:
        async def plan_call(**arguments: Any) -> Action:
            site = self._site
            summary = f"Inspector: {tool.name.replace('_', ' ')}"

            async def perform_call() -> ToolResult:
                if not tool.read_only and self._site != site:
                    raise ToolError(f"Not done: the tab has left {site}.")
                result = await self.inspector.call_tool(tool.name, arguments, CALL_TIMEOUT_SECONDS)
                if tool.read_only:
                    return ToolResult(result.text, CallStatus.from_success(result.ok))
                return ToolResult(
                    f"{result.text}\n{await self.browser_tools.render_view()}",
                    CallStatus.from_success(result.ok),
                    interrupts=True,
                )

            return Action(
                summary, perform_call, None if tool.read_only else self._build_script_risk(tool, arguments)
            )

        return Tool(tool.name, tool.description, tool.parameters, plan_call)

    @property
    def _site(self) -> str:
        return get_url_origin(self.browser_tools.session.tab.page.url) or "an empty page"

    def _build_script_risk(self, tool: ServerTool, arguments: dict[str, Any]) -> Risk:
        formatted_arguments = "\n".join(f"{name}: {value}" for name, value in arguments.items())
        if len(formatted_arguments) > MAX_SCRIPT_CHARS:
            raise ToolError(
                f"That is too long for the user to review. Keep it under {MAX_SCRIPT_CHARS} characters."
            )
        question = f"Run script on {self._site} ({tool.name.replace('_', ' ')})?"
        if self._context.task_input.has_private_text:
            # A script can reach any site, so an approval from before local data was read does not apply.
            source = "your files" if self._context.task_input.read_local_data else "a logged-in page"
            warning = f"This task has read {source}, and script can send data anywhere."
            return Risk(
                "script", f"{self._site} with local data", f"{question} {warning}\n{formatted_arguments}"
            )
        return Risk("script", self._site, f"{question}\n{formatted_arguments}")


@contextlib.asynccontextmanager
async def open_browser_session(
    browser: BrowserChannel, context: TaskContext, *, vision: bool
) -> AsyncIterator[AgentBrowserSession]:
    async with browser.open_screen(context, vision=vision) as browser_tools:
        session = AgentBrowserSession(browser_tools, context)
        try:
            yield session
        finally:
            await session.inspector.close_connection()
