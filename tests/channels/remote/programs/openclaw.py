"""A fake OpenClaw gateway on loopback, based on the protocol in OpenClaw's source."""

import base64
import hashlib
import json
import queue
import select

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from websockets.frames import Opcode
from websockets.protocol import Protocol, Side
from websockets.utils import accept_key

from tests.channels.remote.programs.program import (
    FakeRemoteAgent,
    Turn,
    TurnStoppedError,
    build_json_response,
)
from tests.support.servers import Response


class OpenClawTurn(Turn):
    def is_client_disconnected(self):
        return bool(select.select([self.handler.connection], [], [], 0)[0])

    def send_response_event(self, kind, **fields):
        self.write_event({"type": f"response.{kind}", **fields}, f"response.{kind}")

    def publish_event(self, name, **payload):
        for key, frames in self.program.subscribers.copy():
            if key == self.session:
                frames.put({"type": "event", "event": name, "payload": {"sessionKey": key, **payload}})

    def send_start(self):
        self.send_response_event("created", response={"status": "in_progress", "output": []})

    def send_text(self, text):
        self.reply_text += text
        self.send_response_event("output_text.delta", delta=text)
        self.publish_event("agent", stream="assistant", data={"text": self.reply_text, "delta": text})

    def publish_tool_item(self, tool, **fields):
        self.publish_event(
            "agent", stream="item", data={"kind": "tool", "toolCallId": "c1", "name": tool, **fields}
        )

    def send_tool_call(self, tool, arguments):
        call = {"type": "toolCall", "id": "c1", "name": tool, "arguments": arguments}
        self.publish_event("session.message", message={"role": "assistant", "content": [call]})
        self.publish_tool_item(
            tool, phase="start", status="running", title=f"Use {tool}: {next(iter(arguments.values()))}"
        )

    def send_tool_result(self, tool, output, ok):
        self.publish_tool_item(
            tool, phase="end", **({"status": "completed"} if ok else {"status": "failed", "error": output})
        )

    def publish_approval(self, request, status="pending"):
        presentation = {"kind": "exec", "commandText": request["command"], "warningText": None}
        self.publish_event(
            "session.approval", approval={"id": request["id"], "status": status, "presentation": presentation}
        )

    def send_failure(self, reason):
        self.publish_event("agent", stream="lifecycle", data={"phase": "error", "error": reason})
        error = {"code": "api_error", "message": "internal error"}
        self.send_response_event("failed", response={"status": "failed", "output": [], "error": error})
        self.write_event("[DONE]")
        raise TurnStoppedError

    def send_completion(self, status="completed"):
        content = [{"type": "output_text", "text": self.reply_text or "No response from OpenClaw."}]
        usage = {"input_tokens": 30, "output_tokens": 4}
        self.send_response_event(
            status, response={"status": status, "output": [{"content": content}], "usage": usage}
        )
        self.write_event("[DONE]")


class OpenClaw(FakeRemoteAgent):
    label, send_path = "OpenClaw", "/v1/responses"
    disabled_response = Response("Not Found", 404)

    def __init__(self):
        super().__init__()
        self.subscribers, self.devices = [], []
        self.is_paired = True

    def build_config(self, extra_toml=""):
        return f'[openclaw]\nprogram = "openclaw"\nurl = "{self.url}"\n{extra_toml}'

    def build_error(self, text):
        return {"error": {"message": text, "type": "invalid_request_error"}}

    def requires_token(self, path):
        return path.startswith("/v1/")

    def resolve_approval(self, request_id, approved):
        if request := self.pending.get(request_id):
            request["turn"].publish_approval(request, "allowed" if approved else "denied")
        return super().resolve_approval(request_id, approved)

    def route_request(self, handler, path, query, body):
        match path:
            case "/":
                return self.serve_websocket(handler)
            case "/readyz":
                return build_json_response({"ready": True})
            case "/v1/models":
                return build_json_response(
                    {"data": [{"id": f"openclaw{name}"} for name in ("", "/default", "/writer")]}
                )
            case "/v1/responses":
                text, *images = body["input"][0]["content"]
                images = [base64.b64decode(image["source"]["data"]) for image in images]
                session = self.qualify_session_key(handler.headers["x-openclaw-session-key"])
                turn = OpenClawTurn(self, handler, session, text["text"], images)
                turn.agent = body["model"].partition("/")[2]
                return turn.run_script()
        return self.disabled_response

    def qualify_session_key(self, key):
        return key if key.startswith("agent:") else f"agent:main:{key}"

    def serve_websocket(self, handler):
        accept = accept_key(handler.headers["Sec-WebSocket-Key"])
        head = (
            f"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {accept}"
        )
        handler.wfile.write(f"{head}\r\n\r\n".encode())
        protocol, frames = Protocol(Side.SERVER), queue.Queue()
        frames.put({"type": "event", "event": "connect.challenge", "payload": {"nonce": "once", "ts": 7}})
        while not self.closing.is_set():
            while not frames.empty():
                protocol.send_text(json.dumps(frames.get()).encode())
            handler.wfile.write(b"".join(protocol.data_to_send()))
            if select.select([handler.connection], [], [], 0.005)[0]:
                protocol.receive_data(data := handler.connection.recv(65536))
                received = protocol.events_received()
                if not data or any(frame.opcode is Opcode.CLOSE for frame in received):
                    handler.wfile.write(b"".join(protocol.data_to_send()))
                    return
                for request in (json.loads(frame.data) for frame in received):
                    answer = self.dispatch_method(request["method"], request["params"], frames)
                    frames.put({"type": "res", "id": request["id"], "ok": "error" not in answer, **answer})

    def dispatch_method(self, name, params, frames):
        match name:
            case "connect":
                self.verify_device(params)
                if not self.is_paired:
                    return {"error": {"message": "pairing required", "details": {"code": "PAIRING_REQUIRED"}}}
            case "sessions.messages.subscribe":
                self.subscribers.append((key := self.qualify_session_key(params["key"]), frames))
                return {"payload": {"subscribed": True, "key": key}}
            case "approval.resolve":
                self.resolve_approval(params["id"], {"allow-once": True, "deny": False}[params["decision"]])
        return {"payload": {}}

    def verify_device(self, params):
        device, client = params["device"], params["client"]
        public, signature = (
            base64.urlsafe_b64decode(device[name] + "==") for name in ("publicKey", "signature")
        )
        identity_fields = [hashlib.sha256(public).hexdigest(), client["id"], client["mode"], params["role"]]
        signed_fields = [
            "v3",
            *identity_fields,
            ",".join(params["scopes"]),
            "7",
            self.token or "",
            "once",
            client["platform"],
            "",
        ]
        Ed25519PublicKey.from_public_bytes(public).verify(signature, "|".join(signed_fields).encode())
        self.devices.append(device["id"])
