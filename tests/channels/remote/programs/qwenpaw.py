"""A fake QwenPaw console API on loopback, based on the protocol in QwenPaw's source."""

import base64
import json

from tests.channels.remote.programs.program import (
    FakeRemoteAgent,
    Turn,
    TurnStoppedError,
    build_json_response,
)


class QwenPawTurn(Turn):
    def send_message_object(self, kind, content=None, role="assistant"):
        status = "completed" if content else "in_progress"
        key = f"{kind}{len(self.program.hits)}"
        self.write_event(
            {
                "object": "message",
                "id": key,
                "type": kind,
                "role": role,
                "status": status,
                "content": content or [],
            }
        )
        return key

    def send_start(self):
        self.write_event({"object": "response", "status": "created", "error": None})
        self.message_id = self.send_message_object("reasoning")
        self.send_delta("Private thoughts.")

    def send_delta(self, text):
        self.write_event(
            {"object": "content", "type": "text", "delta": True, "msg_id": self.message_id, "text": text}
        )

    def send_text(self, text):
        if not self.reply_text:
            self.message_id = self.send_message_object("message")
        self.reply_text += text
        self.send_delta(text)

    def flush_text(self):
        if self.reply_text:
            content = [{"type": "text", "text": self.reply_text}]
            self.write_event({"object": "content", "delta": False, "msg_id": self.message_id, **content[0]})
            message = {"object": "message", "id": self.message_id, "type": "message", "role": "assistant"}
            self.write_event(message | {"status": "completed", "content": content})
        self.reply_text = ""

    def send_tool_call(self, tool, arguments):
        self.flush_text()
        data = {"call_id": "c1", "name": tool, "arguments": json.dumps(arguments)}
        self.send_message_object("plugin_call", [{"type": "data", "data": data}])

    def send_tool_result(self, tool, output, ok):
        data = {"call_id": "c1", "name": tool, "output": output, "state": "success" if ok else "denied"}
        self.send_message_object("plugin_call_output", [{"type": "data", "data": data}], "tool")

    def send_failure(self, reason):
        self.write_event(
            {"object": "response", "status": "failed", "error": {"code": "MODEL", "message": reason}}
        )
        raise TurnStoppedError

    def send_completion(self):
        self.flush_text()
        self.write_event({"object": "response", "status": "completed", "error": None})
        self.write_event({"type": "turn_usage", "usage": {"prompt_tokens": 30, "completion_tokens": 4}})


class QwenPaw(FakeRemoteAgent):
    label, send_path = "QwenPaw", "/api/console/chat"
    disabled_response = build_json_response({"detail": "Channel Console not found"}, 503)

    def build_config(self, extra_toml=""):
        return f'[openclaw]\nprogram = "qwenpaw"\nurl = "{self.url}"\n{extra_toml}'

    def build_error(self, text):
        return {"detail": text}

    def requires_token(self, path):
        return True

    def list_running_turns(self, session):
        return [turn for turn in self.turns if turn.session == session and not turn.ended.is_set()]

    def route_request(self, handler, path, query, body):
        if (agent := handler.headers["X-Agent-Id"] or "default") not in (
            "default",
            "writer",
        ) and "chat" in path:
            return build_json_response(self.build_error(f"Agent '{agent}' not found"), 404)
        match path.removeprefix("/api/"):
            case "healthz":
                return build_json_response({"status": "ok"})
            case "chats":
                return build_json_response([])
            case "console/chat" if self.list_running_turns(body["session_id"]):
                return build_json_response(self.build_error("A task is already running for this chat."), 409)
            case "console/chat":
                text, *images = body["input"][0]["content"]
                images = [base64.b64decode(image["image_url"].split(";base64,")[1]) for image in images]
                turn = QwenPawTurn(self, handler, body["session_id"], text["text"], images)
                turn.agent = agent
                return turn.run_script()
            case "console/chat/stop":
                return self.stop_turns(self.list_running_turns(query["chat_id"]))
            case "approval/list":
                approvals = [
                    {"request_id": key, "tool_name": request["tool"], "exact_target": request["command"]}
                    for key, request in self.pending.copy().items()
                    if request["turn"].session == query["session_id"]
                ]
                return build_json_response({"pending_approvals": approvals, "count": len(approvals)})
            case "approval/approve" | "approval/deny":
                return self.resolve_approval(body["request_id"], path.endswith("approve"))
        return build_json_response(self.build_error("Not Found"), 404)
