"""Client for OpenFang's API. Messages go to the agent's current session; the stream reports no errors."""

import contextlib
import json
import re
from functools import partial
from typing import Any
from urllib.parse import quote

from app.channels.dependencies import Dependencies
from app.channels.remote.http_client import RemoteAgentInfo, RemoteHttpClient
from app.channels.remote.run import RemoteApproval, RemoteRun
from app.protocol.errors import DeskhandError, SizeLimitError
from app.protocol.task import generate_id

PROGRAM = RemoteAgentInfo(
    "OpenFang", "openfang", "http://127.0.0.1:4200", "Check openfang.url, and OpenFang's version."
)
MAX_MESSAGE_BYTES = 64 * 1024
MAX_SUMMARY_BYTES = 200  # OpenFang truncates an approval's action_summary to this length
POLL_SECONDS = 1.5  # each poll uses 1% of the per-minute rate limit
IMAGES_OMITTED_MESSAGE = "The attached images were not passed on, because OpenFang's stream takes none."
SESSION_NOT_RESTORED_MESSAGE = "could not be switched back from Deskhand's session. Choose your own there."
NO_TOOL_OUTPUT_MESSAGE = "OpenFang does not report what a tool returned."
_THINK_BLOCK = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


class OpenFangAgent:
    label = PROGRAM.label

    def __init__(self, dependencies: Dependencies) -> None:
        settings = dependencies.settings.file.openfang
        self._configured_agent = settings.agent
        self._client = RemoteHttpClient(PROGRAM, settings.url, dependencies.secrets)

    async def check_ready(self) -> None:
        await self._find_agent()

    async def run_task(self, run: RemoteRun) -> str:
        note = f"\n\n({IMAGES_OMITTED_MESSAGE})" if run.images else ""
        message = run.message + note
        if (size := len(message.encode())) > MAX_MESSAGE_BYTES:
            raise SizeLimitError(f"The task has {size:,} bytes; OpenFang takes {MAX_MESSAGE_BYTES:,}.")
        client, agent = self._client, await self._find_agent()
        path = f"/api/agents/{quote(agent['id'], safe='')}"
        await self._enter_session(run, path, agent["session_id"])
        run.add_cleanup(partial(self._reject_pending_approvals, run))
        run.start_background_task(
            run.poll_approvals(partial(self._list_approvals, run, agent["id"]), POLL_SECONDS)
        )
        stop = partial(client.post_json, f"{path}/stop")
        events = client.stream_events(run, f"{path}/message/stream", lambda: {"message": message}, stop=stop)
        parser = _StreamParser(run)
        async with contextlib.aclosing(events):
            async for name, event in events:
                parser.handle_event(name, event)
        if not parser.is_complete:
            raise DeskhandError(
                f"{client.build_disconnect_error()} OpenFang does this when its model fails; see its log."
            )
        run.is_finished = True
        answer = _THINK_BLOCK.sub("", "".join(parser.answer_chunks)).strip()
        return "" if answer in ("", "NO_REPLY", "[SILENT]") else answer + note

    async def close_connection(self) -> None:
        await self._client.close_connection()

    async def _find_agent(self) -> Any:
        client = self._client
        await client.load_token()
        agents = await client.get_json("/api/agents")
        if not isinstance(agents, list):
            raise client.build_protocol_error()
        matches = [agent for agent in agents if self._configured_agent in (agent["name"], agent["id"])]
        if not matches:
            error_message = (
                f'OpenFang has no agent "{self._configured_agent}".'
                if self._configured_agent
                else "No agent is chosen."
            )
            names = ", ".join(sorted(agent["name"] for agent in agents))
            raise DeskhandError(
                f"{error_message} Set openfang.agent to one of: {names}."
                if names
                else f"{error_message} Create one in OpenFang."
            )
        # Also validates the token, which listing the agents does not require.
        return await client.get_json(f"/api/agents/{quote(matches[0]['id'], safe='')}")

    async def _enter_session(self, run: RemoteRun, path: str, current_session_id: str) -> None:
        client = self._client
        sessions = (await client.get_json(f"{path}/sessions"))["sessions"]
        own_session_id = next(
            (session["session_id"] for session in sessions if session.get("label") == run.session_id), None
        )

        def switch_session(session: str) -> Any:
            return client.post_json(f"{path}/sessions/{quote(session, safe='')}/switch")

        if own_session_id != current_session_id:
            # Restore the session afterwards, or the user's other clients would write to Deskhand's session.
            run.add_cleanup(partial(switch_session, current_session_id), SESSION_NOT_RESTORED_MESSAGE)
            await (
                switch_session(own_session_id)
                if own_session_id
                else client.post_json(f"{path}/sessions", {"label": run.session_id})
            )

    async def _list_approvals(self, run: RemoteRun, agent_id: str) -> list[RemoteApproval]:
        """Return the pending approvals that match an active call: OpenFang lists them by agent, not run."""
        approvals = []
        for request in (await self._client.get_json("/api/approvals"))["approvals"]:
            tool, target = request["tool_name"], request["action_summary"]
            calls = [call.arguments for call in run.active_calls.values() if call.tool == tool]
            if calls and request["agent_id"] == agent_id and request.get("status", "pending") == "pending":
                if len(target.encode()) >= MAX_SUMMARY_BYTES:
                    target += f"\nIn full: {json.dumps(calls, ensure_ascii=False)}"
                resolve = partial(self._resolve_approval, request["id"])
                approvals.append(
                    RemoteApproval(request["id"], tool, target.removeprefix(f"{tool}: "), resolve)
                )
        return approvals

    async def _resolve_approval(self, request_id: str, is_approved: bool) -> None:
        await self._client.post_json(
            f"/api/approvals/{quote(request_id, safe='')}/{'approve' if is_approved else 'reject'}"
        )

    async def _reject_pending_approvals(self, run: RemoteRun) -> None:
        """Reject a stopped run's requests, which would stay listed and be attributed to the next run."""
        for approval in run.pending_approvals.values():
            await approval.resolve(False)


class _StreamParser:
    """Collects the answer from stream events.

    A `done` event follows every model call. The answer is complete once a call ends without requesting a
    tool.
    """

    def __init__(self, run: RemoteRun) -> None:
        self.answer_chunks: list[str] = []
        self.is_complete = False
        self._run = run
        self._has_running_tools = False

    def handle_event(self, name: str, event: Any) -> None:
        run = self._run
        match name, event:
            case "chunk", {"content": str(delta)}:
                self._handle_model_output()
                self.answer_chunks.append(delta)
                run.append_text(delta)
            case "tool_result", {"tool": str(tool)}:  # despite its name, sent before the tool runs
                self._handle_model_output()
                run.begin_call(generate_id(), tool, event.get("input"))
            case "done", _:
                self._handle_model_output()
                run.record_usage(event.get("usage"))
                self._handle_model_done()
            case "phase", {"phase": "tool_use", "detail": str(tool)}:
                # OpenFang also parses tool calls from the model's text, and reports those only in this event.
                if all(call.tool != tool for call in run.active_calls.values()):
                    run.begin_call(generate_id(), tool, None)
                self._handle_model_done()
            case "phase", {"phase": "thinking" | "streaming"}:
                self._handle_model_output()
            case "phase", {"phase": "error"}:
                self.is_complete = False

    def _handle_model_output(self) -> None:
        if self._has_running_tools:
            for call_id, call in list(self._run.active_calls.items()):
                self._run.end_call(
                    call_id, NO_TOOL_OUTPUT_MESSAGE, ok=call.tool not in self._run.denied_tools
                )
            self._run.denied_tools.clear()
        self.is_complete = self._has_running_tools = False

    def _handle_model_done(self) -> None:
        self._has_running_tools = bool(self._run.active_calls)
        self.is_complete = not self._has_running_tools
        if self._has_running_tools:
            self.answer_chunks.clear()  # text that precedes a tool call is not part of the answer


connect = OpenFangAgent
