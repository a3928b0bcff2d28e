"""The HTTP server. It runs on the Agent Server's loop."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from app.api.agent_routes import create_agent_routes
from app.api.auth import BODY_TOO_LARGE, AuthMiddleware, build_error_response
from app.api.builtin_server_routes import create_builtin_server_routes
from app.api.chat_routes import create_chat_routes
from app.api.external_client_routes import create_external_client_routes
from app.api.history_routes import create_history_routes
from app.api.lease_routes import create_lease_routes
from app.api.plugin_routes import create_plugin_routes, create_plugin_service_routes
from app.api.routine_routes import create_routine_routes
from app.api.services import Services
from app.api.sse import EventStreamManager
from app.api.swarm_routes import create_swarm_routes
from app.bridge import ports
from app.channels.dependencies import Dependencies
from app.protocol.errors import (
    ChatModelError,
    ConflictError,
    DeskhandError,
    InvalidInputError,
    NotFoundError,
    SizeLimitError,
    format_error,
    format_validation_errors,
)

DEFAULT_PORT = 48915
DEFAULT_PLUGIN_PORT = 48916
_ERROR_STATUS_CODES = (
    (SizeLimitError, 413),
    (InvalidInputError, 400),
    (NotFoundError, 404),
    (ConflictError, 409),
    (ChatModelError, 502),
)


def create_listener(
    configured_port: int | None, default_port: int = DEFAULT_PORT, variable_name: str = "DESKHAND_HTTP_PORT"
) -> socket.socket:
    def bind_socket(port: int) -> socket.socket:
        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ack
        return listener

    return ports.bind_port(bind_socket, configured_port, default_port, variable_name)


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        is_json = "json" in request.headers.get("content-type", "") or request.method != "POST"
        hint = "" if is_json else " Send JSON, with `Content-Type: application/json`."
        return build_error_response(400, f"Bad request: {format_validation_errors(error.errors())}.{hint}")
    if isinstance(error, HTTPException):
        if error.status_code == 413:  # from RequestBodyLimitMiddleware, for a chunked body
            return build_error_response(413, BODY_TOO_LARGE)
        return build_error_response(error.status_code, f"{error.detail}: {request.method} {request.url.path}")
    return build_error_response(
        next((status for error_type, status in _ERROR_STATUS_CODES if isinstance(error, error_type)), 500),
        format_error(error),
    )


class HttpServer:
    def __init__(
        self, services: Services, dependencies: Dependencies, show_window: Callable[[], None] | None
    ) -> None:
        agent = services.agent
        self._stream_manager = EventStreamManager()
        self._service_listener = create_listener(
            dependencies.settings.environment.plugin_port, DEFAULT_PLUGIN_PORT, "DESKHAND_PLUGIN_PORT"
        )
        service_port = self._service_listener.getsockname()[1]
        dependencies.own_ports.add(service_port)
        api_app, service_app = FastAPI(openapi_url=None), FastAPI(openapi_url=None)
        service_app.include_router(create_plugin_service_routes(agent))
        api_app.include_router(create_plugin_routes(services.plugins, f"http://127.0.0.1:{service_port}"))
        api_app.include_router(create_agent_routes(agent, self._stream_manager))
        api_app.include_router(create_chat_routes(services.chat, self._stream_manager))
        for create_routes in (
            create_routine_routes,
            create_history_routes,
            create_swarm_routes,
            create_builtin_server_routes,
            create_external_client_routes,
        ):
            api_app.include_router(create_routes(services))
        if dependencies.leases:
            api_app.include_router(create_lease_routes(agent, dependencies.leases))
        for error_type in (DeskhandError, RequestValidationError, HTTPException, Exception):
            api_app.add_exception_handler(error_type, _handle_error)
            service_app.add_exception_handler(error_type, _handle_error)

        async def dispatch_by_port(scope: Scope, receive: Receive, send: Send) -> None:
            await (service_app if scope["server"][1] == service_port else api_app)(scope, receive, send)

        @api_app.post("/api/window")
        async def raise_window() -> dict[str, bool]:
            if not show_window:
                raise ConflictError(
                    "Deskhand is already running without a window (`deskhand serve`). Stop that first."
                )
            show_window()
            return {"shown": True}

        config = uvicorn.Config(
            AuthMiddleware(dispatch_by_port, dependencies.runtime_info.token, agent.is_completion_token),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._serve_task: asyncio.Task[None] | None = None

    async def start_serving(self, listener: socket.socket) -> None:
        """`listener` is already listening, so a client can connect immediately."""
        self._serve_task = asyncio.create_task(self._server.serve([listener, self._service_listener]))

    async def stop_serving(self) -> None:
        self._stream_manager.close_streams()
        self._server.should_exit = True
        if self._serve_task:
            await self._serve_task
        self._service_listener.close()
