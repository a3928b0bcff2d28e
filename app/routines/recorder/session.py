"""Records the user's actions in the agent's browser, on the desktop or in both, as a routine."""

import asyncio
import contextlib
import heapq
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from operator import attrgetter
from typing import Protocol, cast

from app.channels.channel import Channel, ScreenChannel
from app.channels.dependencies import Dependencies
from app.channels.desktop import DesktopChannel
from app.loop.context import TaskContext, TaskContextProxy, TaskFailed
from app.loop.tool import ToolError
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError, InvalidInputError
from app.routines.compiler.compile import list_origins
from app.routines.recorder.browser_capture import BrowserCapture
from app.routines.recorder.event_converter import EventConverter
from app.routines.recorder.recorded_step import MAX_RECORDED_STEPS, RecordedStep
from app.routines.recorder.routine_builder import RoutineBuilder
from app.routines.schema import Routine
from app.screens.browser.url_policy import normalize_url
from app.screens.snapshot import quote_text
from app.system.display import is_wayland_session
from app.system.imports import import_in_thread
lazy from app.routines.recorder.desktop_capture import DesktopCapture
lazy from app.screens.browser.tools import BrowserTools

FINAL_SNAPSHOT_TIMEOUT_SECONDS = 6
FINAL_DESKTOP_TIMEOUT_SECONDS = 60
BROWSER_PROMPT = "Do the chore in the browser window that has opened. When it is done, say so here."
DESKTOP_PROMPT = "Your clicks and keys are being recorded. Do the chore, and when it is done, say so here."


class _Capture(Protocol):
    input_count: int

    async def capture_input(self, finished: asyncio.Event) -> None: ...


class _RecordingContext(TaskContextProxy):
    """Treats a failure, such as a closed window, as the end of the recording, so no step is lost."""

    def __init__(self, task: TaskContext, finished: asyncio.Event) -> None:
        super().__init__(task)
        self._finished = finished

    def fail_task(self, reason: str) -> None:
        self._finished.set()


class RecordingSession:
    def __init__(
        self,
        name: str,
        url: str,
        browser: ScreenChannel | None,
        dependencies: Dependencies,
        save_routine: Callable[[Routine, list[str]], Awaitable[object]],
        desktop: DesktopChannel | None = None,
    ) -> None:
        """Only the channels that are given are recorded."""
        self.name = name
        self.finished = asyncio.Event()
        self.url = url
        self._browser = browser
        self._desktop = desktop
        self._dependencies = dependencies
        self._save_routine = save_routine

    async def record_routine(self, context: TaskContext) -> str:
        def report_step(recorded_step: RecordedStep) -> None:
            context.record_step(
                recorded_step.build_task_step({}).model_copy(
                    update={"summary": context.redact_secrets(recorded_step.summary)}
                )
            )

        converter, desktop_capture = EventConverter(report_step), None
        async with contextlib.AsyncExitStack() as stack:
            captures: list[_Capture] = []
            if self._browser:
                context.require_channel("browser_use")
                screen = self._browser.open_screen(_RecordingContext(context, self.finished), vision=False)
                tools = cast("BrowserTools", await stack.enter_async_context(screen))
                context.thumbnail_provider = None  # a password or a card number may be visible
                capture = BrowserCapture.open_capture(tools, converter, context, self.url)
                captures.append(await stack.enter_async_context(capture))
            if self._desktop:
                await import_in_thread(lambda: DesktopCapture)
                observer = await stack.enter_async_context(self._desktop.open_observer(context))
                desktop_capture = DesktopCapture(
                    observer, report_step, context.set_activity, ignores_agent_browser=bool(self._browser)
                )
                await desktop_capture.start_capture()
                captures.append(desktop_capture)
            await self._run_captures(captures, context)
        converter.finish_step()
        desktop_steps = desktop_capture.step_list.steps if desktop_capture else []
        steps = list(heapq.merge(converter.steps, desktop_steps, key=attrgetter("time")))
        if not any(step.target and step.tool != "wait" for step in steps):
            place = "in a program" if self._desktop else "on a page"
            raise TaskFailed(f"Nothing was recorded: you did not click or type {place}.")
        builder = RoutineBuilder(self._dependencies.secrets, context, converter.find_copied_sources)
        routine = await builder.build_routine(self.name, steps)
        page_steps = [step.build_task_step(step.arguments, step.trace) for step in converter.steps]
        await self._save_routine(routine, list_origins(page_steps))
        messages = [*builder.messages, *(desktop_capture.list_omissions() if desktop_capture else ())]
        if max(len(converter.steps), len(desktop_steps)) >= MAX_RECORDED_STEPS:
            messages.append(f"The recording ended at its limit of {MAX_RECORDED_STEPS} steps.")
        summary = f"Kept {len(routine.steps)} steps as the routine {quote_text(self.name)}."
        return " ".join([summary, *dict.fromkeys(messages)])

    async def _run_captures(self, captures: Sequence[_Capture], context: TaskContext) -> None:
        capture_tasks = [asyncio.create_task(capture.capture_input(self.finished)) for capture in captures]
        prompt_task = asyncio.create_task(self._wait_for_user(captures, context))
        jobs = [*capture_tasks, prompt_task, asyncio.create_task(self.finished.wait())]
        try:
            completed, _ = await asyncio.wait(jobs, return_when="FIRST_COMPLETED")
            if prompt_task in completed:
                prompt_task.result()
            prompt_task.cancel()
            self.finished.set()
            timeout = FINAL_DESKTOP_TIMEOUT_SECONDS if self._desktop else FINAL_SNAPSHOT_TIMEOUT_SECONDS
            for capture_task in (await asyncio.wait(capture_tasks, timeout=timeout))[0]:
                capture_task.result()
        finally:
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)

    async def _wait_for_user(self, captures: Sequence[_Capture], context: TaskContext) -> None:
        """Repeat the prompt after each timeout, and end the recording if no input arrived meanwhile."""
        while True:
            input_counts, start_time = [capture.input_count for capture in captures], time.perf_counter()
            if await context.hand_over_to_user(DESKTOP_PROMPT if self._desktop else BROWSER_PROMPT):
                return
            if time.perf_counter() - start_time < self._dependencies.settings.limits.answer_seconds * 0.99:
                raise TaskFailed("You ended the lesson, so nothing was kept.")
            if input_counts == [capture.input_count for capture in captures]:
                return


def create_recording_session(
    name: str,
    url: str,
    channels: Mapping[ChannelName, Channel],
    dependencies: Dependencies,
    save_routine: Callable[[Routine, list[str]], Awaitable[object]],
    *,
    desktop: bool,
) -> RecordingSession:
    """Raise a DeskhandError if this system cannot record what the arguments ask for."""
    browser_channel = desktop_channel = None
    if url.strip() or not desktop:
        channel, browser = channels["browser_use"], dependencies.settings.browser
        if not isinstance(channel, ScreenChannel) or (browser.headless and not browser.cdp_url):
            raise ConflictError(
                "The browser is hidden, so you could not show it anything. "
                "Turn off browser.headless in Settings, and DESKHAND_HEADLESS."
            )
        browser_channel = channel
    if desktop:
        desktop_channel = cast(DesktopChannel, channels["computer_use"])
        if is_wayland_session():
            raise ConflictError(
                "Wayland does not report your input to Deskhand. Log in to an X11 session to teach."
            )
    try:
        url = normalize_url(url) if url.strip() else ""
    except ToolError as error:
        raise InvalidInputError(str(error)) from error
    return RecordingSession(name, url, browser_channel, dependencies, save_routine, desktop_channel)
