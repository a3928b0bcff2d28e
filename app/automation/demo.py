"""Serves the practice site and runs the sample routine or a model's practice task on it."""

import asyncio
import contextlib
import os
import socketserver
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import resources
from app.agent.registry import TaskRegistry
from app.agent.routine_service import RoutineService
from app.agent.switches import MASTER_SWITCH, Switches
from app.channels.browser import BrowserChannel
from app.channels.channel import Channel
from app.loop.context import TaskInput
from app.models.tiers import TierModel
from app.protocol.automation import PracticeResult
from app.protocol.channels import get_channel_flag
from app.protocol.errors import ConflictError
from app.protocol.task import Task
from app.routines import serialization
from app.routines.schema import Routine
from app.system.service import Service

PAGE_PATH = "/deskhand-practice"
STEP_DELAY_SECONDS = 1.2  # slow enough to follow, and to cancel
INSTRUCTION = "Demo: replay a recorded routine on a practice site on this computer. No model is used."
PRACTICE_INSTRUCTION = (
    'On {url}, find a room for the meeting "Budget review": 12 people on Wednesday, with a projector. '
    "Tell me the room's name."
)
PRACTICE_OUTCOME = "maple, 16 seats, free for budget review on wednesday at 11:00"
PRACTICE_ANSWER = "maple"


class _DemoRequestHandler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        if urlsplit(self.path).path != PAGE_PATH:
            self.send_error(404)
            return
        body = resources.read_text("demo/index.html").encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class _DemoServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # on Windows it would share a port that is in use
    daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """Ignore connection errors, which occur when a tab is closed while it loads."""


class DemoService(Service):
    def __init__(
        self, registry: TaskRegistry, switches: Switches, routines: RoutineService, browser: Channel | None
    ) -> None:
        self._browser = browser
        self._registry = registry
        self._switches = switches
        self._routines = routines
        self._server: _DemoServer | None = None
        self._lock = asyncio.Lock()

    async def restore_server(self) -> None:
        """If a stored routine uses the practice site, serve the site on the port in that routine's URL."""
        async with self._lock:
            for stored_routine in await self._routines.list_routines():
                if not self._server and (
                    port := stored_routine.routine and _find_demo_port(stored_routine.routine)
                ):
                    with contextlib.suppress(OSError):
                        self._start_server(port)

    async def run_demo(
        self, *, switch_on: bool = False, step_delay_seconds: float = STEP_DELAY_SECONDS
    ) -> Task:
        """`switch_on` is the user's consent to turn on the master and browser switches."""
        with self._registry.begin_submission():
            await self._require_browser(switch_on=switch_on)
            origin = await self._serve_site()
            sample = serialization.parse_routine(
                resources.read_text("demo/sample.toml").replace("http://127.0.0.1", origin)
            )
            with contextlib.suppress(ConflictError):  # it exists, and the user may have edited it
                await self._routines.add_routine(sample, [origin])
            return await self._routines.run_routine(
                sample,
                allow_repair=False,
                step_delay_seconds=step_delay_seconds,
                task_input=TaskInput([origin]),
                instruction=INSTRUCTION,
            )

    async def run_practice_task(self, model: TierModel, *, switch_on: bool) -> PracticeResult | None:
        """Let `model` fill in the practice site's form. Return None if Browser Use is off and stays off."""
        if not isinstance(self._browser, BrowserChannel) or not (
            switch_on or self._switches.is_enabled("browser_use")
        ):
            return None
        with self._registry.begin_submission():
            await self._require_browser(switch_on=switch_on)
            instruction = PRACTICE_INSTRUCTION.format(url=await self._serve_site() + PAGE_PATH)
            task = await self._registry.submit_task(
                Task(channel="browser_use", instruction=instruction),
                TaskInput([instruction]),
                operation=partial(self._browser.run_task, model=model),
            )
        try:
            await self._registry.wait_for_runner(task.id)
        finally:
            if (live_task := self._registry.get_live_task(task.id)) and not live_task.task.ended:
                live_task.end_task("cancelled")
        task = await self._registry.get_task(task.id)
        has_filled_form = any(PRACTICE_OUTCOME in step.output.casefold() for step in task.steps)
        is_correct = has_filled_form and PRACTICE_ANSWER in (task.result or "").casefold()
        return PracticeResult(is_correct, task.usage.requests, task.usage.model_ms, task.error or "")

    async def _require_browser(self, *, switch_on: bool) -> None:
        if switch_on:
            await self._switches.set_switch(get_channel_flag("browser_use"), True)
            await self._switches.set_switch(MASTER_SWITCH, True)
        self._switches.require_enabled("browser_use")

    async def _serve_site(self) -> str:
        """Return the practice site's origin."""
        await self.restore_server()
        return f"http://127.0.0.1:{(self._server or self._start_server(0)).server_address[1]}"

    async def stop_server(self) -> None:
        if server := self._server:
            await asyncio.to_thread(server.shutdown)
            server.server_close()

    def _start_server(self, port: int) -> _DemoServer:
        server = self._server = _DemoServer(("127.0.0.1", port), _DemoRequestHandler)
        threading.Thread(target=server.serve_forever, args=(0.25,), name="practice-site", daemon=True).start()
        return server


def _find_demo_port(routine: Routine) -> int | None:
    with contextlib.suppress(ValueError):
        url_parts = urlsplit(routine.steps[0].url or "")
        if (url_parts.hostname, url_parts.path) == ("127.0.0.1", PAGE_PATH):
            return url_parts.port
    return None
