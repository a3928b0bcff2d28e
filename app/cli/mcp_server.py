"""Exposes the running app as an MCP server. Each tool is a request to the HTTP API, which enforces policy."""

import asyncio
import contextlib
import json
import threading
import time
from importlib.metadata import version
from typing import Any

from anyio import to_thread
from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from app.cli.client import Json, build_task_path, create_client
from app.cli.task_monitor import FINAL_STATUSES, format_step
from app.loop.tool import INTEGER, STRING, Toolset, build_enum_schema, build_object_schema
from app.models.model import ToolCall, ToolSpec
from app.protocol.actions import ACTIONS
from app.protocol.channels import CHANNEL_LABELS
from app.protocol.errors import DeskhandError
from app.protocol.task import generate_id
from app.system.paths import RuntimeInfo

MAX_WATCH_SECONDS = 600
POLL_SECONDS = 0.05
INSTRUCTIONS = (
    "Deskhand works on the user's computer. Give it a whole task with start_task, or use its browser_ and "
    'desktop_ tools yourself: a screen is text, with a line like [12] button "Save" for each element, where '
    "12 is its ref, and each action returns what changed. The user approves risky steps in Deskhand."
)
_ID_PROPERTY = {"id": STRING}
_TASK_TOOLS = [
    ToolSpec(
        "get_status",
        "Which channels are switched on and ready, and which tasks are under way.",
        build_object_schema(),
    ),
    ToolSpec(
        "start_task",
        "Start a background task, done by Deskhand's own model. Follow it with watch_task.",
        build_object_schema({"channel": build_enum_schema(*CHANNEL_LABELS), "instruction": STRING}),
    ),
    ToolSpec(
        "watch_task",
        "Wait until a task ends, or for `seconds` (30 unless given), and give its state and steps.",
        build_object_schema(_ID_PROPERTY, seconds=INTEGER),
    ),
    ToolSpec("cancel_task", "Cancel a task.", build_object_schema(_ID_PROPERTY)),
]
_READ_ONLY_TOOLS = (
    "get_status",
    "watch_task",
    *(name for name, action in ACTIONS.items() if action.read_only),
)
_CHANNELS_BY_PREFIX = {label.lower(): channel for channel, label in CHANNEL_LABELS.items()}
_SUMMARY_FIELDS = ("id", "channel", "instruction", "status", "activity", "result", "error", "files")
Context = ServerRequestContext[Any]


class AppConnection:
    """Holds a lease on the last app reached, so that a temporary app stays alive. All methods block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lease = contextlib.ExitStack()
        self._leased_runtime: RuntimeInfo | None = None

    def request_json(self, method: str, path: str, body: Json | None) -> Json:
        client = create_client()  # reread runtime.json, since the app may have restarted
        with self._lock:
            if client.runtime_info != self._leased_runtime:
                self._lease.close()
                # Preemptible: an MCP client stays connected for days, and must not block the tray app's
                # start.
                self._lease.enter_context(client.hold_lease(preemptible=True))
                self._leased_runtime = client.runtime_info
        return client.request_json(method, path, body)

    def release_lease(self) -> None:
        with self._lock:
            self._lease.close()


_connection = AppConnection()


async def _request_json(method: str, path: str, body: Json | None = None) -> Json:
    return await to_thread.run_sync(_connection.request_json, method, path, body, abandon_on_cancel=True)


async def _wait_until_ended(task_id: str, deadline: float) -> None:
    active_ids = [task_id]
    while task_id in active_ids and (remaining_seconds := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(remaining_seconds, POLL_SECONDS * (1 + len(active_ids) / 20)))
        if time.monotonic() < deadline:
            active_ids = [
                task["id"] for task in (await _request_json("GET", "/api/agent/state"))["active_tasks"]
            ]


def _summarize_task(task: Json) -> Json:
    """Summarize `task` without its request id, so that an MCP client can see a prompt but not answer it."""
    steps = [format_step(step) for step in task["steps"]]
    request = task["request"]
    request_fields = {"waiting_for_the_user": request["text"], "risk": request["risk"]} if request else {}
    return {**{name: task[name] for name in _SUMMARY_FIELDS}, "steps": steps, **request_fields}


class ToolHandlers:
    def __init__(self) -> None:
        self._client_path = f"/api/agent/clients/{generate_id()}"
        self._task_tools = Toolset(_TASK_TOOLS)

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        prefixed_tools = [("", spec.to_function_schema()["function"]) for spec in _TASK_TOOLS]
        with contextlib.suppress(DeskhandError):  # call_tool reports that the app is not running
            screen_tools = (await _request_json("GET", "/api/agent/tools"))["tools"]
            prefixed_tools += [(f"{CHANNEL_LABELS[tool['channel']].lower()}_", tool) for tool in screen_tools]
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=prefix + tool["name"],
                    description=tool["description"],
                    input_schema={"additionalProperties": False, **tool["parameters"]},
                    annotations=types.ToolAnnotations(read_only_hint=tool["name"] in _READ_ONLY_TOOLS),
                )
                for prefix, tool in prefixed_tools
            ]
        )

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        prefix, _, tool = params.name.partition("_")
        arguments = params.arguments or {}
        try:
            if prefix in _CHANNELS_BY_PREFIX:
                reply = await self._call_screen_tool(context, _CHANNELS_BY_PREFIX[prefix], tool, arguments)
            else:
                validated_arguments = self._task_tools.validate_call(ToolCall(params.name, arguments))
                reply = {
                    "ok": True,
                    "text": json.dumps(await self._call_task_tool(context, params.name, validated_arguments)),
                }
        except DeskhandError as error:
            reply = {"ok": False, "text": str(error)}
        images = [types.ImageContent(data=image, mime_type="image/jpeg") for image in reply.get("images", ())]
        return types.CallToolResult(
            content=[types.TextContent(text=reply["text"]), *images], is_error=not reply["ok"]
        )

    async def end_session(self) -> None:
        with contextlib.suppress(DeskhandError):
            await _request_json("POST", f"{self._client_path}/leave")

    async def _call_screen_tool(self, context: Context, channel: str, tool: str, arguments: Json) -> Json:
        body = {"channel": channel, "tool": tool, "arguments": arguments}
        if (client := context.session.client_params) and (title := client.client_info.name.strip()[:60]):
            body["title"] = title
        try:
            return await _request_json("POST", f"{self._client_path}/calls", body)
        except asyncio.CancelledError:  # a cancelled action must not run later
            await asyncio.shield(self.end_session())
            raise

    async def _call_task_tool(self, context: Context, name: str, arguments: Json) -> Json:
        if name == "get_status":
            state = await _request_json("GET", "/api/agent/state")
            return {**state, "active_tasks": [_summarize_task(task) for task in state["active_tasks"]]}
        if name == "start_task":
            return _summarize_task(await _request_json("POST", f"{self._client_path}/tasks", arguments))
        if name == "cancel_task":
            return _summarize_task(await _request_json("POST", f"{build_task_path(arguments['id'])}/cancel"))
        deadline, reported_step_count = (
            time.monotonic() + min(arguments.get("seconds", 30), MAX_WATCH_SECONDS),
            0,
        )
        while True:
            task = await _request_json("GET", build_task_path(arguments["id"]))
            for step in task["steps"][reported_step_count:]:
                await context.session.report_progress(
                    reported_step_count := step["number"], None, step["summary"]
                )
            if task["status"] in FINAL_STATUSES or time.monotonic() >= deadline:
                return _summarize_task(task)
            delay = POLL_SECONDS * (1 + reported_step_count / 5)  # the response grows with each step
            await _wait_until_ended(task["id"], min(time.monotonic() + delay, deadline))


async def serve_stdio() -> None:
    tools = ToolHandlers()
    server = Server(
        "deskhand",
        version=version("deskhand"),
        instructions=INSTRUCTIONS,
        on_list_tools=tools.list_tools,
        on_call_tool=tools.call_tool,
    )
    try:
        with contextlib.suppress(DeskhandError):  # acquires the lease, if an app is running
            await _request_json("GET", "/api/agent/state")
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
    finally:
        await tools.end_session()
        await to_thread.run_sync(_connection.release_lease)
