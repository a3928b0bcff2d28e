"""The real tray app, with a fast timer that detects when the Qt thread is blocked. benchmarks.app runs it."""

import asyncio
import itertools
import json
import sys
import threading
import time

from PySide6.QtCore import Qt, QTimer

from app.__main__ import main
from app.ui.controller import UiController

TIMER_INTERVAL_MS = 2
SCROLLED_PAGE_COUNT = 50
SEARCHES = {"a common word": "invoice", "a rare word": "54321", "two letters that no task has": "zq"}


class BlockingMonitor:
    def __init__(self, controller):
        self._controller = controller
        self._timestamps = []
        self._timer = QTimer(
            controller.window, interval=TIMER_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer
        )
        self._timer.timeout.connect(
            lambda: self._timestamps.append((time.perf_counter(), time.thread_time()))
        )
        threading.Thread(target=self._serve_commands, args=[asyncio.get_running_loop()], daemon=True).start()

    def _serve_commands(self, loop):
        for line in open(0, closefd=False):  # noqa: SIM115 (sys.stdin's lock would block the exit)
            result = asyncio.run_coroutine_threadsafe(getattr(self, line.strip())(), loop).result()
            print(json.dumps(result), flush=True)

    async def start_timer(self):
        while not self._controller.window.chat.composer.send_button.isEnabled():
            await asyncio.sleep(0.01)
        self._timer.start()
        return self._controller.window.chat.conversation

    async def get_block_times(self):
        wall_intervals, cpu_intervals = (
            sorted((after - before) * 1000 for before, after in itertools.pairwise(clock))
            for clock in zip(*self._timestamps, strict=True)
        )
        return {
            "longest": wall_intervals[-1],
            "p99": wall_intervals[len(wall_intervals) * 99 // 100],
            "own": cpu_intervals[-1],
        }

    async def measure_history(self):
        async def measure_load(action):
            start_time = time.perf_counter()
            loaded.clear()
            action()
            await loaded.wait()
            return (time.perf_counter() - start_time) * 1000

        window_manager, loaded = self._controller.window.window_manager, asyncio.Event()
        start_time = time.perf_counter()
        window_manager.open_history()
        window = window_manager.windows["history"]
        window.search_model.loaded.connect(loaded.set)
        await loaded.wait()
        times = {"first opening": (time.perf_counter() - start_time) * 1000}
        await asyncio.sleep(0.5)
        await self.start_timer()
        pages = [await measure_load(window.table.scrollToBottom) for _ in range(SCROLLED_PAGE_COUNT)]
        times["next page, slowest"] = max(pages)
        for name, query in SEARCHES.items():
            times[f"search for {name}"] = await measure_load(
                lambda query=query: window.search_model.search_tasks(query, None)
            )
        return times


def attach_monitor(initialize):
    def initialize_with_monitor(controller, *arguments):
        initialize(controller, *arguments)
        controller.monitor = BlockingMonitor(controller)

    return initialize_with_monitor


if __name__ == "__main__":
    UiController.__init__ = attach_monitor(UiController.__init__)
    sys.exit(main())
