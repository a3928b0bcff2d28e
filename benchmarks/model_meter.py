"""A proxy in front of Ollama that counts an agent's chat requests and their new prompt text."""

import itertools
import json

import httpx

from tests.support.servers import Server


class ModelMeter(Server):
    def __init__(self, ollama_url):
        super().__init__()
        self.request_count = self.new_chars = 0
        self._ollama_url = ollama_url
        self._previous_prompt = ""

    def handle_request(self, handler, data):
        if handler.path == "/api/chat":
            self._count_request(json.loads(data))
        url = self._ollama_url + handler.path
        with httpx.stream(handler.command, url, content=data, timeout=None, trust_env=False) as response:
            handler.send_response(response.status_code)
            handler.send_header("Content-Type", response.headers.get("content-type", "application/json"))
            handler.end_headers()
            for chunk in response.iter_bytes():
                handler.wfile.write(chunk)

    def _count_request(self, body):
        """New text is what follows the prefix shared with the previous request, which a server has cached."""
        parts = [body.get("tools"), *([m.get("content"), m.get("tool_calls")] for m in body["messages"])]
        prompt = "".join(json.dumps(part, ensure_ascii=False) for part in parts)
        pairs = zip(prompt, self._previous_prompt, strict=False)
        shared_length = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        self.new_chars += len(prompt) - shared_length
        self.request_count += body.get("options", {}).get("num_predict") != 1  # not the warm-up
        self._previous_prompt = prompt
