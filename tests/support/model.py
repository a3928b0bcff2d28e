"""A scripted model behind Ollama's API and OpenAI's. A script's only input is the request."""

import json
import re
import select
import threading
import time
from dataclasses import dataclass

from tests.support.servers import Response, Server

HANG = object()  # never respond; sets `ScriptedModel.client_disconnected` when the client disconnects
TRUNCATE = object()  # send the first chunk of a response, then close the connection


def call(tool, /, **arguments):
    return tool, arguments


def finish(answer="Done.", success=True):
    return [call("finish", success=success, answer=answer)]


@dataclass
class Request:
    body: dict
    headers: dict
    arrival_time: float

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        if schema := self.body.get("format"):
            calls = [call["properties"] for call in schema["properties"]["calls"]["items"]["anyOf"]]
            return {call["name"]["enum"][0]: call["arguments"] for call in calls}
        return {
            tool["function"]["name"]: tool["function"]["parameters"] for tool in self.body.get("tools") or ()
        }

    @property
    def kind(self):
        if "annotate_routine" in self.tools:
            return "proposal"
        return "step" if "finish" in self.tools else "assessment" if self.tools else "chat"

    @property
    def text(self):
        return "\n".join(map(_get_content, self.messages))

    @property
    def new_text(self):
        """The text of the messages after the model's last reply."""
        last = max(
            (i for i, message in enumerate(self.messages) if message["role"] == "assistant"), default=0
        )
        return "\n".join(map(_get_content, self.messages[last + 1 :]))

    @property
    def reply_count(self):
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def newest_turn(self):
        return self.text.rsplit("Newest user message:\n", 1)[1]

    @property
    def task(self):
        """The latest instruction. The messages of a reused sub-agent also contain its earlier tasks."""
        return _get_content(self.messages[self._task_index]).rsplit("Task: ", 1)[1]

    @property
    def results(self):
        """The output of each tool call of the latest task."""
        return [_get_content(m) for m in self.messages[self._task_index :] if m["role"] == "tool"]

    @property
    def _task_index(self):
        def follows_finish(index):
            calls = self.messages[index - 2].get("tool_calls") or [{"function": {"name": ""}}]
            return calls[-1]["function"]["name"] == "finish" and "Task: " in _get_content(
                self.messages[index]
            )

        user_indices = [
            index for index in range(3, len(self.messages)) if self.messages[index]["role"] == "user"
        ]
        return max(filter(follows_finish, user_indices), default=1)

    def find_ref(self, name, role=r"\w+"):
        """Returns the ref of the last element line that matches `name` and `role`."""
        matches = re.findall(
            rf"^\[(\d+)\] {role} {re.escape(json.dumps(name, ensure_ascii=False))}", self.text, re.M
        )
        assert matches, f"no {role} {name!r} in:\n{self.text}"
        return int(matches[-1])


def _get_content(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def assess_by_keyword(request):
    """Starts a task for a message that begins with "Please", and cancels for one with "Stop"."""
    turn = request.newest_turn
    if turn.startswith("Stop") and "cancel_task" in request.tools:
        return [call("cancel_task", id=request.tools["cancel_task"]["properties"]["id"]["enum"][-1])]
    if turn.startswith("Please"):
        channels = request.tools["start_task"]["properties"]["channels"]["items"]["enum"]
        return [call("start_task", task=turn.removeprefix("Please "), channels=channels[::-1])]
    return []


class ScriptedModel(Server):
    """`chat`, `assessment`, `proposal` and `step` map a Request to a reply, HANG or TRUNCATE."""

    def __init__(self, capabilities=("completion", "tools"), context=131072):
        super().__init__()
        self.models = {"scripted": list(capabilities)}
        self.context = context
        self.parameter_count = None
        self.reset()

    def reset(self):
        self.requests = []
        self.hanging = threading.Event()
        self.client_disconnected = threading.Event()
        self.chat = lambda request: "On it."
        self.assessment = assess_by_keyword
        self.proposal = lambda request: []
        self.step = lambda request: finish()

    def list_requests(self, kind):
        return [request for request in self.requests if request.kind == kind]

    def handle_request(self, handler, data):
        arrival_time, body = time.perf_counter(), json.loads(data or "{}")
        if handler.path in ("/api/tags", "/v1/models"):
            return _build_json_response(
                {"models": [{"model": name} for name in self.models], "data": []}
            ).send(handler)
        if body.get("model") not in self.models:
            return _build_json_response({"error": f"model '{body.get('model')}' not found"}, 404).send(
                handler
            )
        if handler.path == "/api/show":
            model_info = {"general.architecture": "llama", "llama.context_length": self.context}
            model_info["general.parameter_count"] = self.parameter_count
            return _build_json_response(
                {"capabilities": self.models[body["model"]], "model_info": model_info}
            ).send(handler)
        request = Request(body, dict(handler.headers), arrival_time)
        self.requests.append(request)
        answer = getattr(self, request.kind)(request)
        if isinstance(answer, Response):
            return answer.send(handler)
        if answer is HANG:
            return self._wait_for_disconnect(handler)
        encode_chunks = _encode_ollama_chunks if handler.path == "/api/chat" else _encode_openai_chunks
        lines = list(encode_chunks(request, "Half an" if answer is TRUNCATE else answer))
        content_type = (
            "application/x-ndjson" if encode_chunks is _encode_ollama_chunks else "text/event-stream"
        )
        return Response(
            "".join(lines[:1] if answer is TRUNCATE else lines), headers={"Content-Type": content_type}
        ).send(handler)

    def _wait_for_disconnect(self, handler):
        client_disconnected = self.client_disconnected
        self.hanging.set()
        while not self.closing.is_set():
            if select.select([handler.connection], [], [], 0.02)[0]:
                return client_disconnected.set()
        return None


def _build_json_response(data, status=200):
    return Response(json.dumps(data), status, {"Content-Type": "application/json"})


def _encode_ollama_chunks(request, answer):
    if request.body.get("format") and not isinstance(answer, str):
        answer = json.dumps({"calls": [{"name": name, "arguments": arguments} for name, arguments in answer]})
    if isinstance(answer, str):
        messages = [{"content": token} for token in re.findall(r"\S+\s*", answer)]
    else:
        messages = [
            {"tool_calls": [{"function": {"name": name, "arguments": call_arguments}}]}
            for name, call_arguments in answer
        ]
    for message in messages:
        yield json.dumps({"message": {"role": "assistant", "content": "", **message}, "done": False}) + "\n"
    counts = {"prompt_eval_count": len(request.text) // 4, "eval_count": 7}
    yield json.dumps({"message": {"role": "assistant", "content": ""}, "done": True, **counts}) + "\n"


def _encode_openai_chunks(request, answer):
    deltas = (
        [{"content": token} for token in re.findall(r"\S+\s*", answer)] if isinstance(answer, str) else []
    )
    for index, (name, arguments) in enumerate([] if isinstance(answer, str) else answer):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        first = {"id": f"id{index}", "function": {"name": name, "arguments": text[:3]}}
        signature = {"extra_content": {"google": {"thought_signature": f"signed{index}"}}}
        deltas.append({"tool_calls": [{"index": index, **first, **signature}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": text[3:]}}]})
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": len(request.text) // 4, "completion_tokens": 7}})
    yield from (f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    yield "data: [DONE]\n\n"
