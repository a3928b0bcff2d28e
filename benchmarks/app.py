"""Measures the tray app's startup time, idle resource usage and UI thread blocking.

    uv run python -m benchmarks.app [start] [idle] [streaming] [history]

It runs the real program on an isolated X desktop (Xvfb, openbox, trayer, dbus), with a scripted model.
"""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from Xlib import X
from Xlib.display import Display

from app.cli.client import ApiClient
from app.protocol.task import Task
from app.store.database import Database
from app.store.search import build_search_text
from app.system.paths import AppPaths
from tests.support.app import AppClient, build_environment, wait_until
from tests.support.desktop import VirtualDesktop
from tests.support.model import ScriptedModel, call, finish
from tests.support.servers import Site

START_COUNT = 7
IDLE_SECONDS = 30
STORED_TASK_COUNT = 100_000
STREAMED_TASK_COUNT, STEP_COUNT = 6, 20
DESKHAND = str(Path(sys.executable).with_name("deskhand"))
INSTRUMENTED_COMMAND = (sys.executable, "-m", "benchmarks.instrumented_app")
BASELINE_SCRIPT = """
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QApplication, QSystemTrayIcon
application = QApplication([])
picture = QPixmap(32, 32)
picture.fill()
tray = QSystemTrayIcon(QIcon(picture))
tray.show()
application.exec()
"""
PAGE = "<title>Counter</title><button onclick='n.innerText++'>Add</button><p id=n>0"
REPLY = "**On it.** Here is the plan:\n\n" + "- One `step` of the plan, with a few more words\n" * 30


class TrayBenchmark(contextlib.ExitStack):
    def __enter__(self):
        directory = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.model = self.enter_context(ScriptedModel())
        self.desktop = self.enter_context(VirtualDesktop(directory))
        self.desktop.start_tray()
        self.home = AppPaths(directory / "home")
        self.home.create_data_directory()
        self.home.first_run_marker.touch()
        self.variables = build_environment(self.home.data_directory, self.model)
        self.display = self.enter_context(contextlib.closing(Display(self.desktop.environment["DISPLAY"])))
        self._empty_tray_pixels = self._read_tray_pixels()
        with self.run_process(DESKHAND) as process:  # leaves the switches on, and the bytecode compiled
            self.connect_api(process).enable_browser()
        return self

    @contextlib.contextmanager
    def run_process(self, *command, **options):
        wait_until(lambda: not self.is_icon_painted())
        self.start_time = time.perf_counter()
        process = self.desktop.start_process(*command, variables=self.variables, **options)
        yield process
        process.terminate()
        process.wait(60)

    def connect_api(self, process):
        wait_until(
            lambda: (runtime_info := self.home.read_runtime_info()) and runtime_info.pid == process.pid, 120
        )
        api = AppClient(self.home.read_runtime_info())
        self.callback(api.http.close)
        return api

    def measure_time_until(self, condition):
        wait_until(condition, 120)
        return time.perf_counter() - self.start_time

    def is_icon_painted(self):
        return self._read_tray_pixels() != self._empty_tray_pixels

    def _read_tray_pixels(self):
        return self.display.screen().root.get_image(1580, 980, 8, 8, X.ZPixmap, 0xFFFFFF).data


def print_row(name, value, unit, target=None):
    target_cells = f"{target:g} {unit} | {value / target:.2f}" if target else " | "
    print(
        f"| {name} | {value:.3g} {unit} | {target_cells} |"
        if value < 100
        else f"| {name} | {value:.0f} {unit} | {target_cells} |",
        flush=True,
    )


def measure_startup(bench):
    def is_ready_for_tasks(process):
        if (runtime_info := bench.home.read_runtime_info()) and runtime_info.pid == process.pid:
            return ApiClient(runtime_info).get_json("/api/agent/state")["capabilities"]["browser_use"][
                "ready"
            ]
        return False

    baseline_times, icon_times, serving_times, ready_times = [], [], [], []
    for _ in range(START_COUNT):
        with bench.run_process(sys.executable, "-c", BASELINE_SCRIPT):
            baseline_times.append(bench.measure_time_until(bench.is_icon_painted))
        with bench.run_process(DESKHAND) as process:
            icon_times.append(bench.measure_time_until(bench.is_icon_painted))
            serving_times.append(bench.measure_time_until(bench.home.runtime.exists))
            ready_times.append(bench.measure_time_until(lambda process=process: is_ready_for_tasks(process)))
    median = statistics.median
    print_row("Icon of a bare PySide6 tray program", median(baseline_times) * 1000, "ms")
    print_row("Deskhand's icon", median(icon_times) * 1000, "ms")
    print_row("Deskhand's icon / the bare one", median(icon_times) / median(baseline_times), "x", 2)
    print_row("Accepts a task", median(serving_times) * 1000, "ms", 1500)
    print_row("Has also checked its model and browser", median(ready_times) * 1000, "ms", 1500)


def measure_idle(bench):
    with bench.run_process(DESKHAND) as app_process:
        bench.connect_api(app_process).post("agent/command", command="refresh_state")
        process = psutil.Process(app_process.pid)
        wait_until(lambda: process.cpu_percent(1) < 5)
        start_cpu_seconds = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        print_row(
            "Idle, window open: processor",
            (sum(process.cpu_times()[:2]) - start_cpu_seconds) / IDLE_SECONDS * 100,
            "%",
            0.5,
        )
        memory = process.memory_full_info()
        print_row("Idle, window open: resident memory", memory.rss / 1e6, "MB", 150)
        print_row("Of that, not backed by files", (memory.rss - memory.shared) / 1e6, "MB")
        print_row("Idle: child processes", len(process.children(recursive=True)), "")


@contextlib.contextmanager
def run_instrumented_app(bench):
    """Yield the API, and a function that sends a command to the instrumented app and returns its result."""

    def send_command(name):
        print(name, file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    with bench.run_process(*INSTRUMENTED_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (api := bench.connect_api(process)).post("agent/command", command="refresh_state")
        yield api, send_command


def measure_streaming(bench):
    def reply_to_step(request):
        if request.reply_count > STEP_COUNT:
            return finish(REPLY)
        return [
            call("click", ref=request.find_ref("Add")) if request.reply_count else call("navigate", url=url)
        ]

    bench.model.step, bench.model.chat = reply_to_step, lambda request: REPLY
    with Site() as site, run_instrumented_app(bench) as (api, send_command):
        url, conversation = site.add_page("/", PAGE), send_command("start_timer")
        turns = [
            api.send_message(f"Please count {n} at {url}", conversation) for n in range(STREAMED_TASK_COUNT)
        ]
        for turn in turns:
            api.wait_for_status(turn["task_ids"][0], "completed", timeout=300)
        name = f"Qt thread, {STREAMED_TASK_COUNT} browser tasks and their replies streaming"
        block_times = send_command("get_block_times")
    print_row(f"{name}: longest block", block_times["longest"], "ms", 50)
    print_row("Its 99th percentile", block_times["p99"], "ms")
    print_row(
        "Its longest block in processor time, which other programs do not lengthen", block_times["own"], "ms"
    )


def measure_history(bench):
    def insert_tasks(connection):
        for number in range(STORED_TASK_COUNT):
            task = Task(
                channel="browser_use",
                instruction=f"Find invoice {number} from supplier {number % 977} and file it",
                status="completed",
                result=f"Filed under {number * 7919 % 100_003}.",
            )
            position = connection.execute(
                "INSERT INTO tasks (id, delivered, status, record) VALUES (?, 1, ?, ?)",
                (task.id, task.status, task.model_dump_json()),
            ).lastrowid
            connection.execute(
                "INSERT INTO task_words (rowid, words) VALUES (?, ?)", (position, build_search_text(task))
            )

    def measure_list_command():
        start_time = time.perf_counter()
        assert bench.desktop.start_process(DESKHAND, "tasks", variables=bench.variables).wait() == 0
        return time.perf_counter() - start_time

    with contextlib.closing(Database(bench.home.database)) as database:
        asyncio.run(database.run_transaction(insert_tasks))
    with run_instrumented_app(bench) as (_, send_command):
        print_row(
            f"`deskhand tasks`, of {STORED_TASK_COUNT:,}",
            statistics.median(measure_list_command() for _ in range(START_COUNT)) * 1000,
            "ms",
            300,
        )
        for name, milliseconds in send_command("measure_history").items():
            print_row(f"History of {STORED_TASK_COUNT:,}: {name}", milliseconds, "ms")
        print_row(
            "Qt thread, searching and scrolling it: longest block",
            send_command("get_block_times")["longest"],
            "ms",
            50,
        )


def main():
    benchmarks = {
        "start": measure_startup,
        "idle": measure_idle,
        "streaming": measure_streaming,
        "history": measure_history,
    }
    print("| Measure | Result | Target | Result / target |\n|---|--:|--:|--:|")
    with TrayBenchmark() as bench:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](bench)


if __name__ == "__main__":
    main()
