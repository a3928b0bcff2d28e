"""HTTP client for remote agents. It never resends a task, and has a distinct error for each failure."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from app.channels.remote.run import STOP_UNCONFIRMED_MESSAGE, RemoteRun
from app.models.endpoint import is_cloud
from app.models.model import Json
from app.protocol.errors import DeskhandError
from app.protocol.limits import format_single_line
from app.store.secrets import SecretStore

REQUEST_TIMEOUT_SECONDS = 10
STOP_TIMEOUT_SECONDS = 3
STOP_RETRY_DELAYS = (0, 0.25, 1)  # OpenFang's rate limit admits another stop request within 1 s
TOKEN_BACKOFF_SECONDS = 20  # OpenClaw locks out an IP address that repeats a wrong token
MAX_EVENT_BYTES = 64 * 1024 * 1024  # QwenPaw's last event repeats the whole run


class RequestRejectedError(DeskhandError):
    """The request is known to have started no remote run."""


@dataclass(frozen=True)
class RemoteAgentInfo:
    label: str
    section: str  # the config.toml section, and the token's name in the keyring
    url: str
    enable_hint: str  # tells the user how to enable a missing endpoint


class RemoteHttpClient:
    def __init__(
        self,
        agent_info: RemoteAgentInfo,
        url: str | None,
        secrets: SecretStore,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.url = url or agent_info.url
        self._agent_info = agent_info
        self._label = agent_info.label
        self._secrets = secrets
        self._token: str | None = None
        self._rejected_token: tuple[str | None, float] | None = None
        self._client = httpx2.AsyncClient(
            base_url=self.url,
            headers=headers,
            trust_env=is_cloud(self.url),
            # If the server closed a reused connection, it would be unknown whether the task had arrived.
            limits=httpx2.Limits(max_keepalive_connections=0),
        )

    async def load_token(self) -> str | None:
        """Read the token. Called once per probe or run, so that a stop never waits for the keyring."""
        token = await self._secrets.get_token(self._agent_info.section)
        if token and not (token.isascii() and token.isprintable()):
            raise RequestRejectedError(
                f"The saved token has characters that cannot be sent. {self._token_hint}"
            )
        self._token = token
        if (
            self._rejected_token
            and self._rejected_token[0] == token
            and time.monotonic() < self._rejected_token[1]
        ):
            raise self._build_unauthorized_error()
        return token

    async def get_json(self, path: str, **query: str) -> Any:
        return await self._fetch_json(self._build_request("GET", path, params=query))

    async def post_json(self, path: str, body: Json | None = None, **query: str) -> Any:
        return await self._fetch_json(self._build_request("POST", path, params=query, json=body))

    async def stream_events(
        self,
        run: RemoteRun,
        path: str,
        build_body: Callable[[], Json],
        *,
        headers: Mapping[str, str] | None = None,
        stop: Callable[[], Awaitable[object]] | None = None,
    ) -> AsyncGenerator[tuple[str, Any]]:
        """Start the run and yield (event_name, data) pairs. `stop` ends a run that outlives its stream."""
        run.set_activity(f"Sending it to {self._label}")
        request = await asyncio.to_thread(
            lambda: self._build_request(
                "POST", path, json=build_body(), headers=headers, timeout_seconds=None
            )
        )
        send_task = asyncio.ensure_future(self._send_request(request))
        run.add_cleanup(lambda: self._stop_run(run, send_task, stop), STOP_UNCONFIRMED_MESSAGE)
        try:
            response = await asyncio.shield(send_task)
            if "text/event-stream" not in response.headers.get("content-type", ""):
                raise self.build_protocol_error()
            run.mark_accepted()
            async for event in httpx2.EventSource(response, MAX_EVENT_BYTES):
                if event.data not in ("", "[DONE]"):
                    yield event.event, json.loads(event.data)
        except (httpx2.HTTPError, ValueError) as error:
            raise self.build_disconnect_error() from error

    def build_disconnect_error(self) -> DeskhandError:
        return DeskhandError(
            f"The connection to {self._label} was cut before its answer was complete. "
            "The task was not sent again, because part of it may have been done."
        )

    def build_task_error(self, reason: object) -> DeskhandError:
        return DeskhandError(
            f"{self._label} could not do the task: {_extract_reason(reason) or 'it gave no reason.'}"
        )

    def build_protocol_error(self) -> DeskhandError:
        return DeskhandError(
            f"What answers at {self.url} does not speak like {self._label}. "
            f"Check [{self._agent_info.section}] in the settings."
        )

    def build_missing_endpoint_error(self) -> RequestRejectedError:
        return RequestRejectedError(
            f"{self._label} at {self.url} has no endpoint for tasks switched on. "
            f"{self._agent_info.enable_hint}"
        )

    async def close_connection(self) -> None:
        await self._client.aclose()

    def _build_request(
        self, method: str, path: str, timeout_seconds: float | None = REQUEST_TIMEOUT_SECONDS, **options: Any
    ) -> httpx2.Request:
        timeout = httpx2.Timeout(timeout_seconds, connect=REQUEST_TIMEOUT_SECONDS)
        request = self._client.build_request(method, path, timeout=timeout, **options)
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    async def _fetch_json(self, request: httpx2.Request) -> Any:
        try:
            async with (
                asyncio.timeout(REQUEST_TIMEOUT_SECONDS),
                contextlib.aclosing(await self._send_request(request)) as response,
            ):
                return json.loads(await response.aread())
        except (httpx2.HTTPError, TimeoutError) as error:
            raise self._build_unreachable_error() from error
        except ValueError as error:
            raise self.build_protocol_error() from error

    async def _send_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await self._client.send(request, stream=True)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise self._build_unreachable_error(f" ({error})" if "SSL" in str(error) else "") from error
        if response.is_success:
            return response
        async with contextlib.aclosing(response):
            await response.aread()
        raise self._build_status_error(response)

    async def _stop_run(
        self,
        run: RemoteRun,
        send_task: asyncio.Task[httpx2.Response],
        stop: Callable[[], Awaitable[object]] | None,
    ) -> None:
        if stop:
            # A stop that arrives before the run starts has no effect, so wait for the response headers.
            await asyncio.wait([send_task], timeout=STOP_TIMEOUT_SECONDS)
        send_task.cancel()
        (send_result,) = await asyncio.gather(send_task, return_exceptions=True)
        if isinstance(send_result, httpx2.Response):
            await send_result.aclose()
        # If the request was rejected, any active remote run belongs to another client.
        if not stop or run.is_finished or isinstance(send_result, RequestRejectedError):
            return
        for delay in STOP_RETRY_DELAYS:
            await asyncio.sleep(delay)
            with contextlib.suppress(DeskhandError, TimeoutError):
                await asyncio.wait_for(stop(), STOP_TIMEOUT_SECONDS)
                return
        raise DeskhandError(f"{self._label} did not take the stop.")

    def _build_status_error(self, response: httpx2.Response) -> DeskhandError:
        status, label = response.status_code, self._label
        try:
            reason = _extract_reason(response.json())
        except ValueError:
            reason = response.reason_phrase
        match status:
            case 401:
                self._rejected_token = self._token, time.monotonic() + TOKEN_BACKOFF_SECONDS
                return self._build_unauthorized_error()
            case 403:
                return RequestRejectedError(f"{label} does not allow this (403): {reason}")
            case 404 | 405 if "agent" not in reason.lower():
                return self.build_missing_endpoint_error()
            case 409:
                return RequestRejectedError(
                    f"{label} is still busy in this conversation. Wait for it, or stop it there."
                )
            case 413:
                return RequestRejectedError(
                    f"The task or its images are too large for {label} (413): {reason}"
                )
            case 429:
                retry_after = response.headers.get("retry-after", "")
                retry_hint = f"in {retry_after} seconds" if retry_after.isdecimal() else "later"
                return RequestRejectedError(
                    f"{label} is limiting requests (429): {reason}. Try again {retry_hint}."
                )
            case 503 if "not found" in reason:  # QwenPaw, with its console channel disabled
                return self.build_missing_endpoint_error()
            case 503:
                return RequestRejectedError(f"{label} is still starting, or is unavailable (503): {reason}")
        error_type = RequestRejectedError if status < 500 else DeskhandError
        return error_type(f"{label} answered with an error ({status}): {reason}")

    @property
    def _token_hint(self) -> str:
        return f"Save the right one in Settings, or with `deskhand token {self._agent_info.section}`."

    def _build_unauthorized_error(self) -> RequestRejectedError:
        description = "refused the token" if self._token else "needs a token"
        return RequestRejectedError(f"{self._label} {description} (401). {self._token_hint}")

    def _build_unreachable_error(self, detail: str = "") -> RequestRejectedError:
        return RequestRejectedError(
            f"{self._label} is not answering at {self.url}{detail}. "
            f"Start it, or correct {self._agent_info.section}.url in the settings."
        )


def _extract_reason(error: object) -> str:
    match error:
        case {"error": inner} | {"detail": inner} | {"message": inner}:
            return _extract_reason(inner)
        case _:
            return format_single_line(str(error or ""), 500)
