"""Client for QwenPaw's console API. A run outlives its stream, and approvals are polled separately."""

import contextlib
import json
import re
from functools import partial
from typing import Any

from app.channels.dependencies import Dependencies
from app.channels.remote.http_client import RemoteAgentInfo, RemoteHttpClient
from app.channels.remote.run import RemoteApproval, RemoteRun
from app.models.model import Json
from app.protocol.errors import DeskhandError

PROGRAM = RemoteAgentInfo(
    "QwenPaw", "openclaw", "http://127.0.0.1:8088", "Switch on its Console channel, and check openclaw.url."
)
USER_ID = "deskhand"
POLL_SECONDS = 0.25
CACHED_APPROVAL_WARNING = (
    "After a yes, QwenPaw may repeat this very call in this conversation without asking."
)
# QwenPaw's last message at its iteration limit. The run's status is still "completed".
_ITERATION_LIMIT_MESSAGE = re.compile(
    r"\[Warning\] Agent '.*' has reached the maximum number of iterations\.\Z"
)


class QwenPawAgent:
    label = PROGRAM.label

    def __init__(self, dependencies: Dependencies) -> None:
        settings = dependencies.settings.file.openclaw
        self._agent_id = settings.agent
        headers = {"X-Agent-Id": self._agent_id} if self._agent_id else None
        self._client = RemoteHttpClient(PROGRAM, settings.url, dependencies.secrets, headers)

    async def check_ready(self) -> None:
        await self._client.load_token()
        await self._client.get_json("/api/healthz")
        if self._agent_id:  # returns a short list, and fails for an unknown agent
            await self._client.get_json("/api/chats", user_id=f"{USER_ID}-probe")

    async def run_task(self, run: RemoteRun) -> str:
        client, chunks_by_message_id = self._client, dict[str, list[str]]()
        await client.load_token()
        run.start_background_task(
            run.poll_approvals(partial(self._list_approvals, run.session_id), POLL_SECONDS)
        )
        stop = partial(client.post_json, "/api/console/chat/stop", chat_id=run.session_id)
        events = client.stream_events(run, "/api/console/chat", partial(_build_body, run), stop=stop)
        usage = final_event = None
        try:
            # Read past the final event: the chat counts as busy until the server closes the stream.
            async with contextlib.aclosing(events):
                async for _, event in events:
                    match event:
                        case {"object": "response", "status": "completed" | "failed" | "cancelled"}:
                            run.is_finished, final_event = True, event
                        case {
                            "type": "turn_usage",
                            "usage": {"prompt_tokens": input_tokens, "completion_tokens": output_tokens},
                        }:
                            usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
                        case {"error": error} if error and "object" not in event:
                            final_event = final_event or {"status": "failed", "error": error}
                        case _:
                            _handle_event(run, event, chunks_by_message_id)
        except DeskhandError:
            if not final_event:
                raise
        finally:
            run.record_usage(usage)
        answer = "\n\n".join("".join(chunks) for chunks in chunks_by_message_id.values())
        match final_event:
            case {"status": "completed"} if _ITERATION_LIMIT_MESSAGE.search(answer):
                raise client.build_task_error(answer)
            case {"status": "completed"}:
                return answer
            case {"status": "cancelled"}:
                raise DeskhandError("The run was stopped in QwenPaw.")
            case None:
                raise client.build_disconnect_error()
        raise client.build_task_error(final_event.get("error"))

    async def close_connection(self) -> None:
        await self._client.close_connection()

    async def _list_approvals(self, session_id: str) -> list[RemoteApproval]:
        async def resolve_approval(request_id: str, is_approved: bool) -> None:
            path = "/api/approval/approve" if is_approved else "/api/approval/deny"
            await self._client.post_json(path, {"request_id": request_id, "session_id": session_id})

        match await self._client.get_json("/api/approval/list", session_id=session_id):
            case {"pending_approvals": list(pending)}:
                return [
                    RemoteApproval(
                        request["request_id"],
                        request["tool_name"],
                        request.get("exact_target") or "",
                        partial(resolve_approval, request["request_id"]),
                        f"{request.get('result_summary') or ''}\n{CACHED_APPROVAL_WARNING}".strip(),
                    )
                    for request in pending
                ]
        raise self._client.build_protocol_error()


def _build_body(run: RemoteRun) -> Json:
    images = [
        {"type": "image", "image_url": f"data:{media_type};base64,{data}"}
        for media_type, data in run.encode_images()
    ]
    content = [{"type": "text", "text": run.message}, *images]
    return {"input": [{"role": "user", "content": content}], "session_id": run.session_id, "user_id": USER_ID}


def _handle_event(run: RemoteRun, event: Any, chunks_by_message_id: dict[str, list[str]]) -> None:
    """Collect the answer (messages since the last tool call, without reasoning) and report tool calls."""
    match event:
        case {"object": "content", "delta": True, "msg_id": str(key), "text": str(delta)} if (
            key in chunks_by_message_id
        ):
            chunks_by_message_id[key].append(delta)
            run.append_text(delta)
        case {"object": "message", "type": "message", "role": "assistant", "id": str(key)}:
            full_content = [part["text"] for part in event.get("content") or () if part.get("type") == "text"]
            chunks_by_message_id[key] = full_content or chunks_by_message_id.get(key, [])
        case {"object": "message", "status": "completed", "content": [{"data": dict(data)}, *_]}:
            key = str(data.get("call_id"))
            if "arguments" in data:
                chunks_by_message_id.clear()
                run.begin_call(key, str(data.get("name")), _parse_arguments(data["arguments"]))
            elif "output" in data:
                run.end_call(key, str(data["output"]), ok=data.get("state", "success") == "success")


def _parse_arguments(arguments: object) -> object:
    with contextlib.suppress(TypeError, ValueError):
        return json.loads(arguments)  # type: ignore[arg-type]
    return arguments


connect = QwenPawAgent
