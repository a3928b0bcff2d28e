"""Client for the running app's HTTP API. It has few imports, so that commands start quickly."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

lazy import psutil

from app.cli.connection import RESPONSE_TIMEOUT_SECONDS, ProbingConnection
from app.protocol.channels import CHANNEL_LABELS, ChannelName, get_channel_flag
from app.protocol.errors import DeskhandError, InvalidInputError, NotFoundError
from app.system.filesystem import expand_path
from app.system.paths import AppPaths, RuntimeInfo

Json = dict[str, Any]
LEASES_PATH = "/api/agent/leases"
EXIT_TIMEOUT_SECONDS = 30


class NotRunningError(DeskhandError):
    def __init__(self) -> None:
        super().__init__(
            "Deskhand is not running. Start it with `deskhand`, or `deskhand serve` for no window."
        )


class NotRespondingError(DeskhandError):
    def __init__(self, pid: int) -> None:
        super().__init__(
            f"Deskhand (process {pid}) did not respond within {RESPONSE_TIMEOUT_SECONDS:g} seconds. "
            "Try again, or end that process and start Deskhand again."
        )


def quote_path_segment(name: str, kind: str) -> str:
    """Percent-encode `name` as one URL path segment. `kind` names the resource in the error message."""
    if not name.strip() or "/" in name:  # the path would match a different route
        raise InvalidInputError(f'There is no {kind} "{name}".')
    return quote(name, safe="", errors="replace")


def build_query(**values: object) -> str:
    parameters = {name: value for name, value in values.items() if value is not None}
    return urlencode(parameters, doseq=True, errors="replace")


def build_task_path(task_id: str) -> str:
    return f"/api/agent/tasks/{quote_path_segment(task_id, 'task')}"


def build_routine_path(name: str) -> str:
    return f"/api/agent/routines/{quote_path_segment(name, 'routine')}"


def to_absolute_path(path: Path | str) -> Path:
    """Return `path` as an absolute path, because the app has a different working directory."""
    return expand_path(path).absolute()


def parse_key_values(arguments: Sequence[str]) -> dict[str, str]:
    """Parse KEY=VALUE arguments into a dict."""
    values: dict[str, str] = {}
    for argument in arguments:
        key, separator, value = argument.partition("=")
        if not separator:
            raise InvalidInputError(
                f'"{argument}" is not KEY=VALUE. Put a value with spaces in quotation marks.'
            )
        if key in values:
            raise InvalidInputError(f'"{key}" is given twice.')
        values[key] = value
    return values


def parse_channel(name: str) -> ChannelName:
    for channel, label in CHANNEL_LABELS.items():
        if name.lower() in (channel, label.lower(), get_channel_flag(channel)):
            return channel
    raise InvalidInputError(f'There is no channel "{name}". The channels are: {", ".join(CHANNEL_LABELS)}.')


class ApiClient:
    def __init__(self, runtime_info: RuntimeInfo | None) -> None:
        if runtime_info is None:
            raise NotRunningError
        self.runtime_info = runtime_info
        self._has_timed_out = False

    def get_json(self, path: str) -> Json:
        return self.request_json("GET", path)

    def get_bytes(self, path: str) -> bytes:
        with self._open_response("GET", path, None) as response:
            return response.read()

    def post_json(self, path: str, **body: object) -> Json:
        return self.request_json("POST", path, body or None)

    def request_json(self, method: str, path: str, body: Json | None = None) -> Json:
        with self._open_response(method, path, body) as response:
            reply: Json = json.load(response)
        return reply

    @contextlib.contextmanager
    def stream_events(self, path: str) -> Iterator[Iterator[Json]]:
        with self._open_response("GET", path, None) as response:
            yield (json.loads(line[5:]) for line in response if line.startswith(b"data:"))

    def is_temporary(self) -> bool:
        try:
            self.get_json(LEASES_PATH)
        except NotFoundError:
            return False
        return True

    @contextlib.contextmanager
    def hold_lease(self, *, preemptible: bool = False) -> Iterator[None]:
        """Keep a temporary app alive. The last client waits here until that app has exited."""
        path = f"{LEASES_PATH}/{os.urandom(8).hex()}"
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(NotFoundError):  # a permanent app has no leases
                connection = stack.enter_context(contextlib.closing(self._create_connection()))
                with self._translate_errors():
                    query = build_query(preemptible=preemptible)
                    stack.enter_context(self._send_request(connection, "PUT", f"{path}?{query}", None))
                stack.callback(self._release_lease, path)
            yield

    def _release_lease(self, path: str) -> None:
        if self._has_timed_out:
            return
        with contextlib.suppress(NotRunningError, NotRespondingError):
            if self.request_json("DELETE", path)["closed"]:
                deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
                while _is_process_alive(self.runtime_info.pid) and time.monotonic() < deadline:
                    time.sleep(0.01)

    def _create_connection(self) -> HTTPConnection:
        return ProbingConnection(self.runtime_info.url.removeprefix("http://"))

    @contextlib.contextmanager
    def _open_response(self, method: str, path: str, body: Json | None) -> Iterator[HTTPResponse]:
        with contextlib.closing(self._create_connection()) as connection, self._translate_errors():
            yield self._send_request(connection, method, path, body)

    def _send_request(
        self, connection: HTTPConnection, method: str, path: str, body: Json | None
    ) -> HTTPResponse:
        headers = {"Authorization": f"Bearer {self.runtime_info.token}", "Content-Type": "application/json"}
        connection.request(method, path, json.dumps(body) if body else None, headers)
        response = connection.getresponse()
        # 401: runtime.json was left by a crash, and another app has the port. 503: the app is exiting.
        if response.status in (401, 503):
            raise NotRunningError
        if response.status >= 400:
            raise (NotFoundError if response.status == 404 else DeskhandError)(json.load(response)["error"])
        return response

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            self._has_timed_out = True
            if not _is_process_alive(self.runtime_info.pid):  # after a crash, another program has the port
                raise NotRunningError from error
            raise NotRespondingError(self.runtime_info.pid) from error
        except (
            ConnectionRefusedError,
            ConnectionResetError,
            ConnectionAbortedError,
            HTTPException,
            json.JSONDecodeError,
        ) as error:
            raise NotRunningError from error


def _is_process_alive(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def create_client() -> ApiClient:
    return ApiClient(AppPaths.from_environment().read_runtime_info())
