"""/api/agent/leases: only a temporary app has these routes."""

import asyncio

from fastapi import APIRouter, Response
from starlette.types import Receive, Scope, Send

from app.agent.server import AgentServer
from app.api.auth import build_error_response
from app.protocol.leases import LeaseRegistry


class LeaseResponse(Response):
    """Holds a lease while its connection is open, so that a killed client releases it too."""

    def __init__(self, leases: LeaseRegistry, lease_id: str, preemptible: bool) -> None:
        super().__init__()
        self._leases, self._lease_id, self._preemptible = leases, lease_id, preemptible

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def release_on_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._leases.release_lease(self._lease_id)

        if not self._leases.acquire_lease(self._lease_id, preemptible=self._preemptible):
            return await build_error_response(503, "The temporary app is shutting down.")(
                scope, receive, send
            )
        async with asyncio.TaskGroup() as group:
            disconnect_task = group.create_task(release_on_disconnect())
            await send({"type": "http.response.start", "status": 200})
            shutdown_task = group.create_task(self._leases.closed.wait())
            await asyncio.wait([disconnect_task, shutdown_task], return_when=asyncio.FIRST_COMPLETED)
            disconnect_task.cancel()
            shutdown_task.cancel()
        return await send({"type": "http.response.body"})


def create_lease_routes(agent: AgentServer, leases: LeaseRegistry) -> APIRouter:
    router = APIRouter(prefix="/api/agent/leases")

    @router.get("")
    async def get_status() -> dict[str, bool]:
        return {"closed": leases.closed.is_set()}

    @router.put("/{lease_id}")
    async def acquire_lease(lease_id: str, preemptible: bool = False) -> Response:
        return LeaseResponse(leases, lease_id, preemptible)

    @router.delete("/{lease_id}")
    async def release_lease(lease_id: str) -> dict[str, bool]:
        leases.release_lease(lease_id)
        return await get_status()

    @router.post("/handover")
    async def request_handover() -> dict[str, bool]:
        if not (await agent.get_state()).active_tasks:
            leases.request_handover()
        return await get_status()

    return router
