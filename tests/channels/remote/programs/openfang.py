"""A fake OpenFang agent API on loopback, based on the protocol in OpenFang's source."""

import re
import uuid

from tests.channels.remote.programs.program import (
    FakeRemoteAgent,
    Turn,
    TurnStoppedError,
    build_json_response,
)
from tests.support.servers import Response


class OpenFangTurn(Turn):
    def send_start(self):
        self.write_event({"phase": "streaming", "detail": None}, "phase")

    def send_text(self, text):
        self.write_event({"content": text, "done": False}, "chunk")

    def send_usage(self):
        self.write_event({"done": True, "usage": {"input_tokens": 30, "output_tokens": 4}}, "done")

    def send_tool_call(self, tool, arguments):
        self.write_event({"tool": tool}, "tool_use")
        self.write_event({"tool": tool, "input": arguments}, "tool_result")
        self.send_usage()
        self.write_event({"phase": "tool_use", "detail": tool}, "phase")

    def send_tool_result(self, tool, output, ok):
        self.write_event({"phase": "thinking", "detail": None}, "phase")

    def send_failure(self, reason):
        raise TurnStoppedError  # OpenFang only logs `reason`

    def send_completion(self):
        self.send_usage()
        self.write_event({"phase": "done", "detail": None}, "phase")


class OpenFang(FakeRemoteAgent):
    label, channel, send_path = "OpenFang", "openfang", "/message/stream"
    disabled_response = Response("", 404)

    def __init__(self):
        super().__init__()
        self.agents = {"a-1": "assistant", "a-2": "writer"}
        self.sessions = {"users-own": None}
        self.current_session = "users-own"

    def build_config(self, extra_toml='agent = "assistant"'):
        return f'[openfang]\nurl = "{self.url}"\n{extra_toml}'

    def build_error(self, text):
        return {"error": text}

    def requires_token(self, path):
        return path not in ("/api/agents", "/api/approvals")

    def route_request(self, handler, path, query, body):
        match re.sub("^/api/", "", path).split("/"):
            case ["agents"]:
                return build_json_response([{"id": key, "name": name} for key, name in self.agents.items()])
            case ["agents", agent]:
                return build_json_response(
                    {"id": agent, "name": self.agents[agent], "session_id": self.current_session}
                )
            case ["agents", _, "sessions"] if handler.command == "GET":
                return build_json_response(
                    {"sessions": [{"session_id": k, "label": v} for k, v in self.sessions.items()]}
                )
            case ["agents", _, "sessions"]:
                self.current_session = str(uuid.uuid4())
                self.sessions[self.current_session] = body["label"]
                return build_json_response({"session_id": self.current_session, "label": body["label"]})
            case ["agents", _, "sessions", session, "switch"] if session in self.sessions:
                self.current_session = session
                return build_json_response({"status": "ok"})
            case ["agents", agent, "message", "stream"]:
                turn = OpenFangTurn(self, handler, self.current_session, body["message"])
                turn.agent = self.agents[agent]
                return turn.run_script()
            case ["agents", _, "stop"]:
                return self.stop_turns(self.turns[-1:])
            case ["approvals"]:
                approvals = [
                    {
                        "id": key,
                        "agent_id": request.get("agent", "a-1"),
                        "tool_name": request["tool"],
                        "action_summary": f"{request['tool']}: {request['command'][:200]}",
                        "status": "pending",
                    }
                    for key, request in self.pending.copy().items()
                ]
                return build_json_response({"approvals": approvals, "total": len(approvals)})
            case ["approvals", request, "approve" | "reject" as decision]:
                return self.resolve_approval(request, decision == "approve")
        return self.disabled_response
