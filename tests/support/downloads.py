"""Fake download servers on loopback, for models and for the browser."""

import hashlib
import io
import json
import select
import threading
import zipfile

from tests.support.model import ScriptedModel
from tests.support.servers import Response, Server
from tests.support.tls import enable_tls


class FakeOllamaPullServer(ScriptedModel):
    """Pauses a pull at 50% until `resume_event` is set or the client disconnects."""

    def __init__(self):
        super().__init__()
        self.resume_event = threading.Event()
        self.final_message = {"status": "success"}

    def handle_request(self, handler, data):
        if handler.path != "/api/pull":
            return super().handle_request(handler, data)

        def send_progress(message):
            handler.wfile.write(json.dumps(message).encode() + b"\n")

        handler.send_response(200)
        handler.end_headers()
        send_progress({"status": "pulling manifest"})
        send_progress(
            {"status": "pulling a", "digest": "a", "total": 4_000_000_000, "completed": 2_000_000_000}
        )
        if _wait_for_resume_or_disconnect(handler, self):
            return self.client_disconnected.set()
        send_progress(
            {"status": "pulling a", "digest": "a", "total": 4_000_000_000, "completed": 4_000_000_000}
        )
        if self.final_message == {"status": "success"}:
            self.models[json.loads(data)["model"]] = ["completion", "tools", "vision"]
        return send_progress(self.final_message)


class ModelRegistry(Server):
    """A registry for a real Ollama to pull from. It has one model, `small`, whose weights are zeros."""

    def __init__(self, directory):
        super().__init__()
        self.certificate = directory / "certificate.pem"
        enable_tls(self, directory)
        self._server.RequestHandlerClass.do_HEAD = self._server.RequestHandlerClass.do_GET
        self._blobs = {f"sha256:{hashlib.sha256(blob).hexdigest()}": blob for blob in (b"{}", bytes(2**20))}
        self.size = sum(map(len, self._blobs.values()))

    def handle_request(self, handler, data):
        if blob := self._blobs.get(handler.path.rsplit("/", 1)[1]):
            return Response(blob, headers={"Location": f"https://127.0.0.1:{self.port}{handler.path}"}).send(
                handler
            )
        if handler.path != "/v2/library/small/manifests/latest":
            return Response("", 404).send(handler)
        config, weights = ({"digest": digest, "size": len(blob)} for digest, blob in self._blobs.items())
        layers = [{"mediaType": "application/vnd.ollama.image.model", **weights}]
        return Response(json.dumps({"schemaVersion": 2, "config": config, "layers": layers})).send(handler)


class BrowserMirror(Server):
    """Serves Playwright an archive whose browser is `script`. Pauses at 50% until `resume_event` is set."""

    def __init__(self, script="exit 0"):
        super().__init__()
        self.resume_event, self.client_disconnected, self.status = threading.Event(), threading.Event(), 200
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for directory in ("chrome-linux64", "chrome-linux", "chrome-linux-arm64"):
                archive.writestr(f"{directory}/chrome", f"#!/bin/sh\n{script}\n")
            archive.writestr("padding", bytes(2**20))
        self._archive = buffer.getvalue()

    def build_environment(self, directory):
        return {
            "PLAYWRIGHT_DOWNLOAD_HOST": self.url,
            "PLAYWRIGHT_BROWSERS_PATH": str(directory),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def handle_request(self, handler, data):
        if self.status != 200 or "ffmpeg" in handler.path:
            return Response("no", max(self.status, 404)).send(handler)
        half = len(self._archive) // 2 + 1
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(self._archive)))
        handler.end_headers()
        handler.wfile.write(self._archive[:half])
        return (
            self.client_disconnected.set()
            if _wait_for_resume_or_disconnect(handler, self)
            else handler.wfile.write(self._archive[half:])
        )


def _wait_for_resume_or_disconnect(handler, server):
    while not server.resume_event.is_set():
        if server.closing.is_set() or select.select([handler.connection], [], [], 0.02)[0]:
            return True
    return False
