"""A small threaded HTTP server on loopback, and a web site on it."""

import contextlib
import mimetypes
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Server:
    """Subclasses implement `handle_request(handler, body)`."""

    def __init__(self, port=0):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self):
                with contextlib.suppress(ConnectionError):  # the client disconnected
                    outer.handle_request(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


@dataclass
class Response:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0

    def send(self, handler):
        body = self.body.encode() if isinstance(self.body, str) else self.body
        handler.send_response(self.status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", **self.headers}.items():
            handler.send_header(name, value)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)


class Site(Server):
    """Serves the pages that a test adds, and the files in `directory`."""

    def __init__(self, directory=None, port=0):
        super().__init__(port)
        self.directory = directory and Path(directory)
        self.pages = {}
        self.hits = []
        self.posts = []
        self._request_received = threading.Condition()
        # A different site to the browser, so its frames run in a separate renderer process.
        self.other_url = f"http://localhost:{self.port}"

    def add_page(self, path, page):
        """`page` is HTML, a Response, or a function of the request that returns a Response."""
        self.pages[path] = Response(f"<!doctype html>{page}") if isinstance(page, str) else page
        return self.url + path

    def wait_for_request(self, hit):
        with self._request_received:
            is_requested = self._request_received.wait_for(lambda: hit in self.hits, 30)
            assert is_requested, f"timed out after 30 s: no request for {hit!r}, received {self.hits}"

    def handle_request(self, handler, body):
        path = unquote(urlsplit(handler.path).path)
        with self._request_received:
            self.hits.append(handler.path)
            self._request_received.notify_all()
        if handler.command != "GET":
            self.posts.append(body)
        page = self.pages.get(path) or self._read_file(path)
        response = page(handler) if callable(page) else page
        self.closing.wait(response.delay)
        response.send(handler)

    def _read_file(self, path):
        file = self.directory and self.directory / path.lstrip("/")
        if file and file.is_dir():
            file /= "index.html"
        if not file or ".." in path or not file.is_file():
            return Response("Not found", 404)
        content_type = mimetypes.guess_type(file)[0] or "text/plain"
        return Response(
            file.read_bytes(), headers={"Content-Type": content_type, "Cache-Control": "max-age=600"}
        )
