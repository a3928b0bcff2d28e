"""The page inspector: an MCP server on the page in a task's front tab."""

import json
from collections.abc import Coroutine, Iterable
from typing import Any

from mcp.server import MCPServer

import resources
from app.loop.tool import ToolError
from app.mcp.server_factory import create_server
from app.protocol.limits import truncate_text
from app.screens.browser import script
from app.screens.browser.evaluation import evaluate_expression
from app.screens.browser.task_session import PromptOpenError, TaskBrowserSession
from app.store.redaction import list_encodings
from app.store.secrets import MIN_SECRET_LENGTH

MAX_LINE_LENGTH = 500
MAX_LOG_ENTRIES = 50


class Inspector:
    def __init__(self, session: TaskBrowserSession) -> None:
        self._session = session
        self._passwords: set[str] = set()  # a page may log one after it has cleared the field

    async def element_tree(self, selector: str = "body", depth: int = 4) -> str:
        """The DOM under the first match of a CSS selector, hidden elements included."""
        return await self._run_command("tree", selector=selector, depth=depth)

    async def element_styles(self, selector: str, properties: list[str] | None = None) -> str:
        """Rectangles and computed styles of the elements that match a CSS selector."""
        return await self._run_command("styles", selector=selector, properties=properties)

    async def console_messages(self) -> str:
        """The page's newest console messages and uncaught errors."""
        page = self._session.tab.page
        messages = [f"{m.type}: {m.text}" for m in await self._await_page(page.console_messages())]
        errors = [f"uncaught: {e.stack or e.message}" for e in await self._await_page(page.page_errors())]
        return (
            await self._format_output([*messages[-MAX_LOG_ENTRIES:], *errors[-MAX_LOG_ENTRIES:]])
            or "The console is empty."
        )

    async def failed_requests(self) -> str:
        """The page's newest requests that failed or got an error status."""
        lines = []
        for request in await self._await_page(self._session.tab.page.requests()):
            response = request.existing_response
            if reason := response.status if response and response.status >= 400 else request.failure:
                lines.append(f"{reason} {request.method} {request.url}")
        return await self._format_output(lines[-MAX_LOG_ENTRIES:]) or "No request has failed."

    async def read_state(self, path: str = "", selector: str = "", depth: int = 3) -> str:
        """Application state, by a dotted path from window, such as app.cart or localStorage. Stores are
        opened. With a selector, the path starts at that element's React or Vue component. With neither,
        it lists the page's globals."""
        return await self._run_command("state", path=path, selector=selector, depth=depth)

    async def dispatch_event(self, selector: str, event: str, init: dict[str, Any] | None = None) -> str:
        """Dispatch an event on the first match of a CSS selector. init holds fields such as key or detail."""
        return await self._run_command("dispatch", selector=selector, event=event, init=init or {})

    async def patch_method(self, path: str, code: str) -> str:
        """Replace the function at a dotted path until the page reloads. code is a function expression,
        in which `original` is the function that it replaces."""
        return await self._run_command("patch", path=path, code=code)

    async def run_script(self, code: str) -> str:
        """Run JavaScript in the page, and get the value of its last expression."""
        return await self._run_command("run", code=code)

    async def _run_command(self, name: str, **request: object) -> str:
        await self._collect_passwords()
        expression = (
            f"({resources.read_text('page/inspector.js')})({json.dumps(name)}, {json.dumps(request)})"
        )
        reply = json.loads(
            await self._await_page(evaluate_expression(self._session.tab.page.main_frame, expression))
        )
        if "error" in reply:
            raise ToolError(await self._format_output([reply["error"]]))
        return await self._format_output(reply["lines"])

    async def _collect_passwords(self) -> None:
        for value in await self._await_page(
            script.run_command(self._session.tab.page.main_frame, "getPasswordValues")
        ):
            if len(value) >= MIN_SECRET_LENGTH:
                self._passwords |= list_encodings(value)

    async def _format_output(self, lines: Iterable[str]) -> str:
        """Redacts before truncating, so that no prefix of a secret remains."""
        await self._collect_passwords()
        text = self._session.context.redact_secrets("\n".join(lines).encode(errors="replace").decode())
        for password in sorted(self._passwords, key=len, reverse=True):
            text = text.replace(password, "[hidden]")
        return "\n".join(truncate_text(line, MAX_LINE_LENGTH) for line in text.splitlines())

    async def _await_page[T](self, operation: Coroutine[Any, Any, T]) -> T:
        try:
            return await self._session.run_with_timeout(operation)
        except PromptOpenError:
            raise ToolError("The page is stopped by a prompt. Answer that first.") from None


def build_server(session: TaskBrowserSession) -> MCPServer:
    inspector = Inspector(session)
    return create_server(
        "inspector",
        [
            inspector.element_tree,
            inspector.element_styles,
            inspector.console_messages,
            inspector.failed_requests,
            inspector.read_state,
        ],
        destructive_tools=[inspector.dispatch_event, inspector.patch_method, inspector.run_script],
    )
