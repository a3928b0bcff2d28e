"""Captures a screenshot after each step, during the next model request, so that no step waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from app.protocol.task import Step
from app.store.redaction import MASK, SECRET_PLACEHOLDER
from app.system.background_tasks import BackgroundTasks

log = logging.getLogger(__name__)
ScreenshotProvider = Callable[[], Awaitable[bytes | None]]
DEBOUNCE_SECONDS = 0.1  # of actions that are closer together than this, only the last gets a screenshot


class StepScreenshotRecorder:
    def __init__(
        self,
        get_provider: Callable[[], ScreenshotProvider | None],
        save_screenshot: Callable[[int, bytes], None],
    ) -> None:
        self._get_provider = get_provider
        self._save_screenshot = save_screenshot
        self._background = BackgroundTasks()
        self._debounce_timer: asyncio.TimerHandle | None = None
        self._capture_task: asyncio.Task[None] | None = None
        self._pending_step_number: int | None = None  # the step whose screen is current and not yet captured
        self._has_seen_secret = False

    def schedule_capture(self, step: Step) -> None:
        self.discard_pending_capture()
        # A secret that was typed or read may remain visible, and a screenshot cannot be redacted.
        text = f"{step.arguments} {step.summary} {step.output}"
        if SECRET_PLACEHOLDER.search(text) or MASK in str(step.arguments):
            self._has_seen_secret = True
        if self._get_provider() and not self._has_seen_secret:
            self._pending_step_number = step.number
            self._debounce_timer = asyncio.get_running_loop().call_later(
                DEBOUNCE_SECONDS, self._start_capture
            )

    def discard_pending_capture(self) -> None:
        """Call before the next action, whose effect an unfinished capture would show."""
        if self._debounce_timer:
            self._debounce_timer.cancel()
        self._pending_step_number = self._debounce_timer = self._capture_task = None

    async def flush_pending_capture(self) -> None:
        if self._debounce_timer:
            self._debounce_timer.cancel()
            self._start_capture()
        if self._capture_task:
            await asyncio.wait([self._capture_task])

    def _start_capture(self) -> None:
        self._debounce_timer = None
        if (provider := self._get_provider()) and self._pending_step_number:
            self._capture_task = self._background.start_task(
                self._capture_screenshot(provider, self._pending_step_number)
            )

    async def _capture_screenshot(self, provider: ScreenshotProvider, step_number: int) -> None:
        try:
            screenshot = await provider()
        except Exception:  # the task itself reports a closed screen
            log.debug("Screenshot capture failed for step %d", step_number, exc_info=True)
        else:
            if screenshot and step_number == self._pending_step_number:
                self._save_screenshot(step_number, screenshot)
