"""Loopback servers that stream one tool call in each provider's format, and enforce its documented rules.

The first reply has reasoning and a call of `finish`. The second request must send that reasoning back.
"""

import json

from tests.support.servers import Response, Server

API_KEY = "sk-test"
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS, THINKING_TOKENS = 10_000, 9_000, 20, 500


class ProviderServer(Server):
    path = ""
    key_header = "authorization"

    def __init__(self):
        super().__init__()
        self.bodies = []
        self.queued_errors = []

    def handle_request(self, handler, data):
        if not handler.path.split("?")[0].endswith(self.path):
            return build_error(404, "Not found").send(handler)
        if handler.headers.get(self.key_header, "").removeprefix("Bearer ") != API_KEY:
            return build_error(401, "Invalid key").send(handler)
        if self.queued_errors:
            return self.queued_errors.pop(0).send(handler)
        self.bodies.append(body := json.loads(data))
        try:
            self.validate_request(body, is_follow_up="Result 1" in data.decode())
        except AssertionError as error:
            return build_error(400, f"Invalid request: {error}").send(handler)
        events = (
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in self.generate_events(body)
        )
        return Response("".join(events), headers={"Content-Type": "text/event-stream"}).send(handler)


def build_error(status, message, headers=None, **fields):
    body = json.dumps({"error": {"message": message, "code": status, **fields}})
    return Response(body, status, {"Content-Type": "application/json", **(headers or {})})


class AnthropicServer(ProviderServer):
    path = "/v1/messages"

    def validate_request(self, body, is_follow_up):
        assert body["max_tokens"] and all(message["content"] for message in body["messages"])
        assert "cache_control" in json.dumps(body), "nothing is cached"
        if is_follow_up:
            thinking, tool_use = body["messages"][1]["content"]
            assert thinking == {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
            assert body["messages"][2]["content"][0]["tool_use_id"] == tool_use["id"]

    def generate_events(self, body):
        usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
        message = {"id": "m", "type": "message", "role": "assistant", "content": [], "model": body["model"]}
        yield {"type": "message_start", "message": {**message, "usage": {**usage, "output_tokens": 1}}}
        blocks = [
            (
                {"type": "thinking", "thinking": "", "signature": ""},
                {"type": "thinking_delta", "thinking": "Hm."},
                {"type": "signature_delta", "signature": "signed"},
            ),
            (
                {"type": "tool_use", "id": "toolu_1", "name": "finish", "input": {}},
                {"type": "input_json_delta", "partial_json": '{"n": 1}'},
            ),
        ]
        for index, (block, *deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        usage = {"output_tokens": OUTPUT_TOKENS + THINKING_TOKENS}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}
        yield {"type": "message_stop"}


class ResponsesServer(ProviderServer):
    path = "/v1/responses"

    def validate_request(self, body, is_follow_up):
        assert body["store"] is False and "reasoning.encrypted_content" in body["include"]
        assert (body.get("reasoning") or {}).get("effort") != "none", "this model always reasons"
        if is_follow_up:
            items = {item.get("type"): item for item in body["input"]}
            assert items["reasoning"]["encrypted_content"] == "signed"
            assert items["function_call_output"]["call_id"] == items["function_call"]["call_id"]

    def generate_events(self, body):
        response = {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "output": [],
        }
        items = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"},
            {
                "type": "function_call",
                "id": "fc_1",
                "call_id": "c1",
                "name": "finish",
                "arguments": '{"n": 1}',
            },
        ]
        yield {"type": "response.created", "response": {**response, "status": "in_progress"}}
        for index, item in enumerate(items):
            for phase in ("added", "done"):
                yield {"type": f"response.output_item.{phase}", "output_index": index, "item": item}
        usage = {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS + THINKING_TOKENS,
            "output_tokens_details": {"reasoning_tokens": THINKING_TOKENS},
        }
        completed = {**response, "status": "completed", "output": items, "usage": usage}
        yield {"type": "response.completed", "response": completed}


class GeminiServer(ProviderServer):
    path, key_header = ":streamGenerateContent", "x-goog-api-key"

    def validate_request(self, body, is_follow_up):
        assert all(content["parts"] for content in body["contents"])
        if is_follow_up:
            assert body["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"
            assert "functionResponse" in body["contents"][2]["parts"][0]

    def generate_events(self, body):
        part = {"functionCall": {"name": "finish", "args": {"n": 1}}, "thoughtSignature": "c2lnbmVk"}
        usage = {
            "promptTokenCount": INPUT_TOKENS,
            "cachedContentTokenCount": CACHED_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "thoughtsTokenCount": THINKING_TOKENS,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        yield {"candidates": [candidate], "usageMetadata": usage}


class DeepSeekServer(ProviderServer):
    """A Chat Completions server whose tool call indexes start at 1, as those of some gateways do."""

    path = "/v1/chat/completions"
    reasoning_field, reasoning = "reasoning_content", "Hm."

    def validate_request(self, body, is_follow_up):
        assert body.get("max_tokens") or body.get("max_completion_tokens"), "no output limit"
        if is_follow_up:
            self.validate_reasoning(body["messages"][2].get(self.reasoning_field), body)

    def validate_reasoning(self, reasoning, body):
        assert reasoning == "Hm."

    def generate_events(self, body):
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        chunk["provider"] = "Test"
        start = {"index": 1, "id": "c1", "type": "function", "function": {"name": "finish", "arguments": ""}}
        rest = {"index": 1, "function": {"arguments": '{"n": 1}'}}
        for delta in (
            {self.reasoning_field: self.reasoning},
            {"tool_calls": [start]},
            {"tool_calls": [rest]},
        ):
            yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        usage = {
            "prompt_tokens": INPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "completion_tokens": OUTPUT_TOKENS + THINKING_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS + THINKING_TOKENS,
        }
        yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "usage": usage}


class OpenRouterServer(DeepSeekServer):
    reasoning_field = "reasoning_details"
    reasoning = (
        {"type": "reasoning.text", "text": "Hm.", "signature": "signed", "format": "anthropic-claude-v1"},
    )

    def validate_reasoning(self, reasoning, body):
        assert reasoning[0]["signature"] == "signed"
        assert "cache_control" in json.dumps(body), "nothing is cached"
