"""Stops scripts that keep a core busy in the tabs of a task that has ended."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from playwright.async_api import CDPSession, Frame, Page, Worker
from playwright.async_api import Error as PlaywrightError

from app.screens.browser.evaluation import get_session
from app.store.secrets import get_url_origin

log = logging.getLogger(__name__)
WATCH_SECONDS = 60  # after this, what the tab runs is attributed to the user
SAMPLE_SECONDS = 1
RESPONSE_TIMEOUT_SECONDS = 1
MIN_PROCESS_LOAD = 0.1  # of one core; low, because a loop gets only a share of a core on a loaded machine
MIN_SCRIPT_LOAD = 0.5  # share of wall-clock time
TERMINATE_AFTER_SAMPLES = 2
CLOSE_AFTER_SAMPLES = 4


async def stop_runaway_scripts(page: Page, browser_cdp: CDPSession, is_idle_tab: Callable[[], bool]) -> None:
    """Terminates the running scripts of a `page` that stays busy, and closes it if that does not help."""
    loop = asyncio.get_running_loop()
    deadline, busy_count = loop.time() + WATCH_SECONDS, 0
    with contextlib.suppress(PlaywrightError):  # the tab or the browser has closed
        while (busy_count or loop.time() < deadline) and is_idle_tab() and not page.is_closed():
            # Once a tab is suspect, its own sample is enough.
            is_suspect = busy_count or await _measure_renderer_load(browser_cdp) > MIN_PROCESS_LOAD
            if not (is_suspect and is_idle_tab()):
                continue
            busy_frames, has_busy_worker = await _sample_page(page)
            busy_count = busy_count + 1 if (busy_frames or has_busy_worker) and is_idle_tab() else 0
            if busy_count == TERMINATE_AFTER_SAMPLES:
                await asyncio.gather(*map(_terminate_script, busy_frames))
            elif busy_count == CLOSE_AFTER_SAMPLES:
                log.warning(
                    "Closing a tab on %s: its scripts loop after the task ended", get_url_origin(page.url)
                )
                await page.close()


async def _measure_renderer_load(browser_cdp: CDPSession) -> float:
    """Returns the load of the busiest renderer process, in cores."""

    async def get_cpu_times() -> dict[int, float]:
        processes = (await browser_cdp.send("SystemInfo.getProcessInfo"))["processInfo"]
        return {process["id"]: process["cpuTime"] for process in processes if process["type"] == "renderer"}

    before = await get_cpu_times()
    await asyncio.sleep(SAMPLE_SECONDS)
    after = await get_cpu_times()
    return max((after[pid] - before[pid] for pid in before.keys() & after), default=0) / SAMPLE_SECONDS


async def _sample_page(page: Page) -> tuple[list[Frame], bool]:
    frames = [frame for frame in page.frames if frame.url]  # a frame with no document never responds
    busy_flags = await asyncio.gather(*map(_is_frame_busy, frames), *map(_is_worker_busy, page.workers))
    return [frame for frame, is_busy in zip(frames, busy_flags, strict=False) if is_busy], any(
        busy_flags[len(frames) :]
    )


async def _is_frame_busy(frame: Frame) -> bool:
    async def get_script_seconds(cdp: CDPSession) -> float:
        metrics = (await cdp.send("Performance.getMetrics"))["metrics"]
        return next((metric["value"] for metric in metrics if metric["name"] == "ScriptDuration"), 0.0)

    try:
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            cdp = await get_session(frame)
            await cdp.send("Performance.enable")
        before = await get_script_seconds(cdp)
        await asyncio.sleep(SAMPLE_SECONDS)
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            await cdp.send("Performance.enable")  # handled only between two tasks of the page
            return await get_script_seconds(cdp) - before > MIN_SCRIPT_LOAD * SAMPLE_SECONDS
    except TimeoutError:
        return True
    except PlaywrightError:  # the frame was detached
        return False


async def _is_worker_busy(worker: Worker) -> bool:
    """A worker has no script metrics, so this measures how long each of a series of tasks is queued."""
    probe = """async () => {
        let delay = 0;
        for (let count = 0; count < 20; count++) {
            const start = performance.now();
            await new Promise((resolve) => setTimeout(resolve, 25));
            delay += performance.now() - start - 25;
        }
        return delay / (delay + 20 * 25);
    }"""
    try:
        return bool(await asyncio.wait_for(worker.evaluate(probe), 2 * SAMPLE_SECONDS) > MIN_SCRIPT_LOAD)
    except TimeoutError:
        return True
    except PlaywrightError:  # the worker has ended
        return False


async def _terminate_script(frame: Frame) -> None:
    with contextlib.suppress(PlaywrightError, TimeoutError):
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            await (await get_session(frame)).send("Runtime.terminateExecution")
