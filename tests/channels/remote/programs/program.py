"""Base classes of the fake remote agents. A test defines each run by setting `script`."""

import json
import socket
import threading
import uuid
from urllib.parse import parse_qsl, urlsplit

from tests.support.servers import Response, Server

TOKEN = "right-token"


def build_json_response(data, status=200, **headers):
    return Response(json.dumps(data), status, {"Content-Type": "application/json", **headers})


class TurnStoppedError(Exception):
    pass


class Turn:
    """One agent run. As in the real programs, only an OpenClaw run stops when its stream is closed."""

    def __init__(self, program, handler, session, text, images=()):
        self.program, self.handler = program, handler
        self.session, self.text, self.images = session, text, list(images)
        self.stopped, self.ended, self.released = threading.Event(), threading.Event(), threading.Event()
        self.reply_text = ""
        self._are_headers_sent = False

    def write_event(self, data, name=None):
        """Send one SSE event as two HTTP chunks, to simulate network fragmentation."""
        event = (f"event: {name}\n" if name else "") + "data: "
        event += data if isinstance(data, str) else json.dumps(data)
        raw = f"{event}\n\n".encode()
        self._send_chunks(raw[: len(raw) // 2], raw[len(raw) // 2 :])

    def _send_chunks(self, *chunks):
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
        try:
            self.handler.connection.sendall(body if self._are_headers_sent else head + body)
        except OSError:
            return
        self._are_headers_sent = True

    def drop_connection(self):
        self.handler.connection.shutdown(socket.SHUT_RDWR)
        self.wait_for_release()

    def end_stream_early(self):
        """Send the terminating HTTP chunk before the run has completed."""
        self._send_chunks(b"")
        self.wait_for_release()

    def wait_for_release(self, event=None):
        """Block until `event` (default: `released`) is set. Raise TurnStoppedError on a stop."""
        while not (event or self.released).wait(0.01):
            if self.stopped.is_set() or self.program.closing.is_set() or self.is_client_disconnected():
                self.stopped.set()
                raise TurnStoppedError

    def is_client_disconnected(self):
        return False

    def request_approval(self, tool, command):
        """Send a tool call that requires approval, and return the decision."""
        self.send_tool_call(tool, {"command": command})
        request = {"id": str(uuid.uuid4()), "tool": tool, "command": command, "turn": self}
        self.program.pending[request["id"]] = request | {"settled": (resolved_event := threading.Event())}
        self.publish_approval(request)
        self.wait_for_release(resolved_event)
        approved = self.program.decisions[request["id"]]
        self.send_tool_result(tool, "It ran." if approved else "Denied.", ok=bool(approved))
        return approved

    def publish_approval(self, request):
        pass

    def simulate_tool_use(self, tool, arguments, output):
        self.send_tool_call(tool, arguments)
        self.send_tool_result(tool, output, ok=True)

    def run_script(self):
        program = self.program
        program.turns.append(self)
        try:
            program.before_turn(self)
            self.send_start()
            program.script(self)
            self.send_completion()
        except TurnStoppedError:
            pass
        finally:
            self.ended.set()
        self._send_chunks(b"")


class FakeRemoteAgent(Server):
    channel = "openclaw"

    def __init__(self):
        super().__init__()
        self.token = None
        self.hits, self.turns = [], []
        self.pending, self.decisions = {}, {}
        self.queued_responses = {}  # path suffix -> Responses that are sent before normal routing
        self.before_turn = lambda turn: None
        self.script = lambda turn: turn.send_text("All done.")

    @property
    def task_request_count(self):
        return sum(hit.endswith(self.send_path) for hit in self.hits)

    def handle_request(self, handler, data):
        url = urlsplit(handler.path)
        self.hits.append(url.path)
        queued_responses = next(
            (
                responses
                for path_suffix, responses in self.queued_responses.items()
                if responses and url.path.endswith(path_suffix)
            ),
            None,
        )
        if queued_responses:
            response = queued_responses.pop(0)
        elif (
            self.token
            and handler.headers["Authorization"] != f"Bearer {self.token}"
            and self.requires_token(url.path)
        ):
            response = build_json_response(self.build_error("Unauthorized"), 401)
        else:
            response = self.route_request(
                handler, url.path, dict(parse_qsl(url.query)), json.loads(data or "null")
            )
        if response:
            response.send(handler)

    def resolve_approval(self, request_id, approved):
        """Record the decision for `request_id`. `approved=None` means that the request expired."""
        if not (request := self.pending.pop(request_id, None)):
            return build_json_response(self.build_error("Approval request not found"), 404)
        self.decisions[request_id] = approved
        request["settled"].set()
        return build_json_response({"success": True})

    def stop_turns(self, turns):
        for turn in turns:
            turn.stopped.set()
            turn.ended.wait(30)
        return build_json_response({"stopped": bool(turns)})
