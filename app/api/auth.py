"""Accepts only requests that carry the bearer token and do not originate from a web page."""

import hmac
import re
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from app.protocol.limits import MAX_REQUEST_BYTES

PLUGIN_SCOPE_KEY = "deskhand.by_plugin"  # set in the ASGI scope of a request that has a completion token
BODY_TOO_LARGE = f"A request can have {MAX_REQUEST_BYTES >> 20} MB at most."
_COMPLETE_PATH_PATTERN = re.compile(r"/api/agent/tasks/(\w+)/complete")


def build_error_response(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str, is_completion_token: Callable[[str, str], bool]) -> None:
        self._app = RequestBodyLimitMiddleware(app, MAX_REQUEST_BYTES)
        self._token = token.encode()
        self._is_completion_token = is_completion_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._check_request(scope) or self._app)(scope, receive, send)

    def _check_request(self, scope: Scope) -> JSONResponse | None:
        headers, port = Headers(scope=scope), scope["server"][1]
        allowed_hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        if headers.get("host", "").lower() not in allowed_hosts:
            return build_error_response(403, "The Host header must be 127.0.0.1 or localhost, with the port.")
        if "origin" in headers and headers["origin"] not in {f"http://{host}" for host in allowed_hosts}:
            return build_error_response(403, "Requests from web pages are refused.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        completion_match = _COMPLETE_PATH_PATTERN.fullmatch(scope["path"])
        if (
            scheme.lower() == "bearer"
            and completion_match
            and self._is_completion_token(completion_match[1], token)
        ):
            scope[PLUGIN_SCOPE_KEY] = True
        elif scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self._token):
            return build_error_response(
                401, "Send the token from runtime.json as `Authorization: Bearer TOKEN`."
            )
        # The middleware would answer an oversized Content-Length in plain text, not JSON.
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return build_error_response(413, BODY_TOO_LARGE)
        return None
