"""/api/agent/routines, /api/agent/schedules and /api/agent/demo."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from app.api.services import Services
from app.models.model import Json
from app.protocol.automation import Batch, BatchRequest, Schedule, ScheduleRequest, TaskScheduleRequest
from app.protocol.commands import RequestBody
from app.protocol.task import Task
from app.routines.repository import StoredRoutine
from app.routines.schema import Routine, number_steps


class CreateRoutineRequest(RequestBody):
    task_id: str
    name: str


class RoutineText(RequestBody):
    text: str


class ImportRoutineRequest(RoutineText):
    name: str | None = None


class RenameRequest(RequestBody):
    name: str


class RecordRoutineRequest(RenameRequest):
    url: str = ""
    desktop: bool = False


class RunRoutineRequest(RequestBody):
    params: dict[str, Any] | None = Field(default_factory=dict)
    heal: bool = True
    dry_run: bool = False
    restart: bool = False


class StepApprovalRequest(RequestBody):
    approved: bool


class DemoRequest(RequestBody):
    switch_on: bool = False


def _serialize_steps(routine: Routine, approved_steps: frozenset[int] = frozenset()) -> list[Json]:
    return [
        {
            "number": entry.number,
            "summary": entry.step.format_summary(),
            "depth": len(entry.blocks),
            "otherwise": entry.blocks[-1:] == ("otherwise",),
            "channel": routine.get_step_channel(entry.step),
            "asks": entry.step.asks,
            "approvable": entry.step.is_approvable,
            "approved": entry.number in approved_steps,
        }
        for entry in number_steps(routine.steps)
    ]


def _serialize_routine(stored_routine: StoredRoutine) -> Json:
    routine = stored_routine.routine
    return {
        "name": stored_routine.name,
        "path": str(stored_routine.path),
        "problem": stored_routine.error_message or None,
        "channel": routine and routine.channel,
        "request": routine and routine.request,
        "parameters": routine.parameters if routine else {},
        "steps": _serialize_steps(routine, stored_routine.approved) if routine else [],
        "outputs": routine.outputs if routine else [],
        "warnings": routine.warnings if routine else [],
        "mended": stored_routine.repaired and _serialize_steps(stored_routine.repaired),
    }


def create_routine_routes(services: Services) -> APIRouter:
    router, routines, automation = APIRouter(prefix="/api/agent"), services.routines, services.automation

    @router.get("/routines")
    async def list_routines() -> Json:
        return {"routines": list(map(_serialize_routine, await routines.list_routines()))}

    @router.post("/routines")
    async def create_routine(body: CreateRoutineRequest) -> Json:
        return _serialize_routine(await automation.keep_task(body.task_id, body.name))

    @router.post("/routines/import")
    async def import_routine(body: ImportRoutineRequest) -> Json:
        return _serialize_routine(await automation.import_routine(body.text, body.name))

    @router.post("/routines/teach")
    async def start_recording(body: RecordRoutineRequest) -> Task:
        return await routines.start_recording(body.name, body.url, desktop=body.desktop)

    @router.get("/routines/{name}")
    async def get_routine(name: str) -> Json:
        return _serialize_routine(await routines.get_routine(name))

    @router.delete("/routines/{name}")
    async def delete_routine(name: str) -> Json:
        stored_routine = await routines.get_routine(name)
        await automation.delete_routine(name)
        return _serialize_routine(stored_routine)

    @router.get("/routines/{name}/text")
    async def export_routine(name: str) -> RoutineText:
        return RoutineText(text=await routines.export_routine(name))

    @router.put("/routines/{name}/text")
    async def save_routine(name: str, body: RoutineText) -> Json:
        return _serialize_routine(await routines.save_routine(name, body.text))

    @router.post("/routines/{name}/run")
    async def run_routine(name: str, body: RunRoutineRequest | None = None) -> Task:
        body = body or RunRoutineRequest()
        return await routines.run_routine(
            name, body.params, allow_repair=body.heal, dry_run=body.dry_run, restart=body.restart
        )

    @router.post("/routines/{name}/rename")
    async def rename_routine(name: str, body: RenameRequest) -> Json:
        return _serialize_routine(await automation.rename_routine(name, body.name))

    @router.post("/routines/{name}/parameters/{parameter}/rename")
    async def rename_parameter(name: str, parameter: str, body: RenameRequest) -> Json:
        return _serialize_routine(await automation.rename_parameter(name, parameter, body.name))

    @router.post("/routines/{name}/steps/{number}/approval")
    async def set_step_approval(name: str, number: int, body: StepApprovalRequest) -> Json:
        return _serialize_routine(await routines.set_step_approval(name, number, body.approved))

    @router.post("/routines/{name}/mended")
    async def accept_repair(name: str) -> Json:
        return _serialize_routine(await routines.accept_repair(name))

    @router.delete("/routines/{name}/mended")
    async def discard_repair(name: str) -> Json:
        return _serialize_routine(await routines.discard_repair(name))

    @router.post("/routines/{name}/rows")
    async def start_batch(name: str, body: BatchRequest) -> Batch:
        return await services.batches.start_batch(name, body)

    @router.post("/routines/{name}/rows/preview")
    async def preview_batch(name: str, body: BatchRequest) -> Batch:
        return await services.batches.preview_batch(name, body)

    @router.get("/routines/{name}/rows")
    async def get_batch(name: str, rows: bool = True) -> Batch:
        return await services.batches.get_batch(name, include_rows=rows)

    @router.post("/routines/{name}/rows/stop")
    async def stop_batch(name: str) -> Batch:
        return await services.batches.stop_batch(name)

    @router.post("/routines/{name}/schedules")
    async def add_schedule(name: str, body: ScheduleRequest) -> Schedule:
        return await services.schedules.add_schedule(name, body)

    @router.post("/routines/{name}/schedules/preview")
    async def preview_schedule(name: str, body: ScheduleRequest) -> Schedule:
        return await services.schedules.preview_schedule(name, body)

    @router.post("/schedules")
    async def add_task_schedule(body: TaskScheduleRequest) -> Schedule:
        return await services.schedules.add_schedule(None, body)

    @router.post("/schedules/preview")
    async def preview_task_schedule(body: TaskScheduleRequest) -> Schedule:
        return await services.schedules.preview_schedule(None, body)

    @router.get("/schedules")
    async def list_schedules(routine: str | None = None) -> dict[str, list[Schedule]]:
        return {"schedules": await services.schedules.list_schedules(routine)}

    @router.delete("/schedules/{schedule_id}")
    async def remove_schedule(schedule_id: str) -> dict[str, list[Schedule]]:
        await services.schedules.remove_schedule(schedule_id)
        return await list_schedules()

    @router.post("/demo")
    async def run_demo(body: DemoRequest | None = None) -> Task:
        return await services.demo.run_demo(switch_on=bool(body and body.switch_on))

    return router
