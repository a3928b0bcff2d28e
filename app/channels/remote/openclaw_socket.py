"""Receives a run's tool calls and approvals over the gateway's WebSocket; the HTTP stream has only text."""

import asyncio
import contextlib
import json
from functools import partial
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from app.channels.remote.http_client import MAX_EVENT_BYTES, REQUEST_TIMEOUT_SECONDS
from app.channels.remote.openclaw_device import DeviceIdentity
from app.channels.remote.run import RemoteApproval, RemoteCall, RemoteRun
from app.models.endpoint import is_cloud
from app.protocol.errors import DeskhandError
from app.protocol.task import generate_id

_SOCKET_ERRORS = (OSError, WebSocketException, ValueError)


class GatewayEventListener:
    """Subscribes to one session for the duration of one run."""

    def __init__(self, run: RemoteRun) -> None:
        self.lifecycle_error = ""
        self._run = run
        self._socket: ClientConnection
        self._session_key = ""
        self._reader_task: asyncio.Task[None] | None = None
        self._pending_replies: dict[str, asyncio.Future[Any]] = {}
        self._arguments_by_call_id: dict[str, object] = {}

    @property
    def is_subscribed(self) -> bool:
        return bool(self._session_key and self._reader_task and not self._reader_task.done())

    async def subscribe_to_session(
        self, url: str, device: DeviceIdentity, token: str | None, session_key: str
    ) -> None:
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                self._socket = await connect(
                    url.replace("http", "ws", 1),
                    proxy=is_cloud(url) or None,
                    max_size=MAX_EVENT_BYTES,
                    ping_interval=None,
                    close_timeout=1,
                )
                self._run.add_cleanup(self._socket.close)
                first_frame = json.loads(await self._socket.recv())
        except _SOCKET_ERRORS as error:
            raise DeskhandError(f"The gateway's WebSocket did not open ({error or 'no answer'}).") from error
        match first_frame:
            case {"event": "connect.challenge", "payload": {"nonce": str(nonce), "ts": int(timestamp)}}:
                self._reader_task = self._run.start_background_task(self._read_frames())
                await self._call_method("connect", **device.build_connect_params(nonce, timestamp, token))
            case _:
                raise DeskhandError("The gateway's WebSocket sent no challenge.")
        subscription = await self._call_method(
            "sessions.messages.subscribe", key=session_key, includeApprovals=True
        )
        self._session_key = subscription["key"]  # prefixed with the agent id

    async def drain_events(self) -> None:
        """Wait for pending events, which can arrive after the HTTP stream ends but precede any reply here."""
        if self.is_subscribed:
            with contextlib.suppress(DeskhandError):
                await self._call_method("sessions.messages.unsubscribe", key=self._session_key)

    async def _call_method(self, method: str, **params: object) -> Any:
        assert self._reader_task
        reply = self._pending_replies[request_id := generate_id()] = (
            asyncio.get_running_loop().create_future()
        )
        with contextlib.suppress(*_SOCKET_ERRORS):
            await self._socket.send(
                json.dumps({"type": "req", "id": request_id, "method": method, "params": params})
            )
        await asyncio.wait(
            [reply, self._reader_task], timeout=REQUEST_TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        del self._pending_replies[request_id]
        match reply.result() if reply.done() else None:
            case {"ok": True, "payload": payload}:
                return payload
            case {"error": {"details": {"code": "PAIRING_REQUIRED"}}}:
                raise DeskhandError(
                    "Deskhand is not paired with the gateway. There, run `openclaw devices list`, "
                    "then `openclaw devices approve` with the id of Deskhand's request."
                )
            case {"error": {"message": message}}:
                raise DeskhandError(f"The gateway refused {method}: {message}")
        raise DeskhandError(f"The gateway did not answer {method}.")

    async def _read_frames(self) -> None:
        with contextlib.suppress(*_SOCKET_ERRORS):
            async for frame in self._socket:
                match json.loads(frame):
                    case {"type": "res", "id": str(key)} as reply if key in self._pending_replies:
                        self._pending_replies[key].set_result(reply)
                    case {"event": name, "payload": {"sessionKey": key} as payload} if (
                        key == self._session_key
                    ):
                        self._handle_event(name, payload)
        if self._session_key:
            for approval in list(self._run.pending_approvals):
                self._run.withdraw_approval(approval)
            disconnect_call = RemoteCall(
                "watch", {}, "OpenClaw's further steps and approvals cannot be shown"
            )
            self._run.record_step(disconnect_call, "The gateway's WebSocket closed.", ok=False)

    def _handle_event(self, name: object, payload: Any) -> None:
        run = self._run
        match name, payload:
            case "session.message", {"message": {"role": "assistant", "content": list(parts)}}:
                self._arguments_by_call_id |= {
                    part["id"]: part.get("arguments") for part in parts if part.get("type") == "toolCall"
                }
            case "agent", {"stream": "item", "data": {"kind": "tool", "toolCallId": str(key)} as item}:
                if item.get("phase") == "start":
                    arguments = self._arguments_by_call_id.pop(key, None)
                    run.begin_call(key, str(item.get("name")), arguments, item.get("title") or "")
                elif item.get("phase") == "end":
                    run.end_call(key, item.get("error") or "", ok=item.get("status") == "completed")
            case "agent", {"stream": "assistant", "data": {"delta": str(delta)}}:
                run.append_text(delta)
            case "agent", {"stream": "lifecycle", "data": {"error": str(error_message)}}:
                self.lifecycle_error = error_message
            case "session.approval", {
                "approval": {"id": str(key), "status": "pending", "presentation": presentation}
            }:
                run.request_approval(self._build_approval(key, presentation))
            case "session.approval", {"approval": {"id": str(key)}}:
                run.withdraw_approval(key)

    def _build_approval(self, approval_id: str, presentation: Any) -> RemoteApproval:
        resolve = partial(self._resolve_approval, approval_id, presentation["kind"])
        if presentation["kind"] == "exec":
            return RemoteApproval(
                approval_id,
                "exec",
                presentation["commandText"],
                resolve,
                presentation.get("warningText") or "",
            )
        target = "\n".join(filter(None, [presentation.get("description"), presentation.get("detail")]))
        return RemoteApproval(approval_id, presentation.get("title") or presentation["kind"], target, resolve)

    async def _resolve_approval(self, approval_id: str, kind: str, is_approved: bool) -> None:
        # Never "allow-always": Deskhand stores persistent approvals itself, so that the user can revoke them.
        await self._call_method(
            "approval.resolve", id=approval_id, kind=kind, decision="allow-once" if is_approved else "deny"
        )
