"""Restarts the app on one data directory, ends each run with SIGKILL, and checks the invariants."""

import contextlib
import itertools
import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from pathlib import Path

import filelock
import httpx
import psutil
import pytest

from app.system.paths import AppPaths
from tests.faults import faulty_server
from tests.support import plugins
from tests.support.app import FINAL_STATUSES, AppClient, build_environment, have_all_exited, wait_until
from tests.support.model import call, finish

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It adopts orphans, as only Linux can")


@contextlib.contextmanager
def start_fork_server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-m", "tests.faults.fork_server"], text=True, **pipes) as process:
        yield process


def _get_job_name(task):
    return re.search(r"job\d+", task["instruction"])[0]


class CrashHarness:
    def __init__(self, fork_server, directory, model, site):
        self.home, self.site = AppPaths(directory / "home"), site
        self._fork_server, self._directory, self._model = fork_server, directory, model
        self._job_names = (f"job{number}" for number in itertools.count())
        self._effect_log = directory / "ledger"
        self._effect_log.touch()
        # State that the app has acknowledged or returned, and must therefore never lose or change.
        self.sent_texts, self.accepted_ids, self.ended_tasks, self.shown_messages = [], set(), {}, []
        self.interrupted_ids = set()
        self._is_enabled = False
        plugins.remove_bundled_plugins(self.home.data_directory)
        for name in ("notes", "stuck"):
            arguments = ["-S", faulty_server.__file__, str(self._effect_log)]
            plugins.write_plugin(
                self.home.data_directory / "plugins", name, command=sys.executable, args=arguments
            )
        site.add_page("/", "The page")
        model.assessment = lambda request: [
            call(
                next(t for t in request.tools if "notes" in t and t.endswith("note")),
                text=request.newest_turn.strip(),
            )
        ]
        model.step = lambda request: finish() if request.reply_count else [call("navigate", url=request.task)]

    @contextlib.contextmanager
    def run_until_killed(self, statement_limit=1):
        """Start the app and check its recovered state. The app must be killed within the block."""
        self._fork_app(statement_limit, is_armed=False)
        runtime_info = wait_until(
            lambda: (
                (candidate := self.home.read_runtime_info()) and candidate.pid == self.app.pid and candidate
            )
        )
        self.api = AppClient(runtime_info)
        with contextlib.closing(self.api.http):
            if not self._is_enabled:
                self._is_enabled = self.api.enable_browser() and plugins.enable_plugins(self.api)
            self._check_invariants()
            with contextlib.suppress(httpx.TransportError):
                yield
        self._inspect_database()

    def kill_during_startup(self, statement_limit):
        self._fork_app(statement_limit, is_armed=True)
        wait_until(
            lambda: (
                have_all_exited([self.app])
                or ((candidate := self.home.read_runtime_info()) and candidate.pid == self.app.pid)
            )
        )
        with contextlib.suppress(
            psutil.NoSuchProcess
        ):  # recovery ran fewer than `statement_limit` statements
            self.app.kill()
        self._inspect_database()

    def verify_final_run(self):
        with self.run_until_killed():
            assert self.wait_for_result(self.submit_plugin_task())["status"] == "completed"
            self.app.kill()
        self.wait_for_process_exit()

    def close(self):
        for process in self._list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def arm_kill_counter(self):
        self.app.send_signal(signal.SIGUSR1)

    def send_message(self):
        self.api.post("chat/c/messages", text=(name := next(self._job_names)))
        self.sent_texts.append(name)
        self.shown_messages = self.api.get("chat/c/messages", limit=10_000)["messages"]

    def submit_plugin_task(self, entry="notes.note"):
        return self._submit_task(f"{entry} {json.dumps({'text': next(self._job_names)})}", "user_plugin")

    def block_plugin(self):
        name = _get_job_name(self.api.get_task(self.submit_plugin_task("stuck.block")))
        wait_until(lambda: name in self._count_effects())

    def submit_browser_task(self):
        return self._submit_task(f"{self.site.url}/?{next(self._job_names)}", "browser_use")

    def wait_for_result(self, task_id):
        task = self.ended_tasks[task_id] = self.api.wait_for_status(task_id, timeout=60)
        return task

    def wait_for_process_exit(self):
        wait_until(lambda: have_all_exited(self._list_processes()))

    def _list_processes(self):
        return psutil.Process(self._fork_server.pid).children(recursive=True)

    def _submit_task(self, instruction, channel):
        self.accepted_ids.add(task_id := self.api.submit_task(instruction, channel))
        return task_id

    def _fork_app(self, statement_limit, is_armed):
        launch_request = {
            "variables": build_environment(self.home.data_directory, self._model),
            "statement_limit": statement_limit,
            "is_armed": is_armed,
        }
        print(json.dumps(launch_request), file=self._fork_server.stdin, flush=True)
        pid = int(self._fork_server.stdout.readline())
        with contextlib.suppress(psutil.NoSuchProcess):  # already killed: keep the previous, exited process
            self.app = psutil.Process(pid)

    def _inspect_database(self):
        """Read a copy of the database, so that the next run recovers from the unmodified files."""
        wait_until(lambda: have_all_exited([self.app]))
        with filelock.FileLock(
            self.home.lock, timeout=30
        ):  # a forked child holds the lock until it calls exec
            pass
        shutil.rmtree(copy := self._directory / "copy", ignore_errors=True)
        copy.mkdir()
        for file in self.home.data_directory.glob("deskhand.db*"):
            shutil.copy(file, copy)
        with contextlib.closing(sqlite3.connect(copy / "deskhand.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            tasks = database.execute("SELECT id, status FROM tasks")
            self.interrupted_ids |= {task_id for task_id, status in tasks if status not in FINAL_STATUSES}

    def _count_effects(self):
        opened = [hit[2:] for hit in self.site.hits if hit.startswith("/?")]
        return Counter([*self._effect_log.read_text().split(), *opened])

    def _check_invariants(self):
        state = self.api.get("agent/state")
        assert state["analyzer_enabled"] and not state["active_tasks"]
        tasks = {task["id"]: task for task in self.api.get("agent/tasks", limit=10_000)["tasks"]}
        assert self.accepted_ids <= tasks.keys()
        assert {task_id: tasks[task_id] for task_id in self.ended_tasks} == self.ended_tasks
        effects = self._count_effects()
        assert set(effects.values()) <= {1}, "something was done twice"
        for task in tasks.values():
            if task["id"] in self.interrupted_ids:
                assert task["status"] == "failed" and "stopped unexpectedly" in task["error"]
            else:
                assert task["status"] == "completed", task
                assert effects[_get_job_name(task)], task
            assert task["step_count"] == len(task["steps"])
        if self.shown_messages:
            self._check_chat([task for task in tasks.values() if task["conversation"]])

    def _check_chat(self, tasks):
        def get_delivered_messages():
            messages = self.api.get("chat/c/messages", limit=10_000)["messages"]
            return sum(message["role"] == "result" for message in messages) >= len(tasks) and messages

        messages = wait_until(get_delivered_messages)
        assert messages[: len(self.shown_messages)] == self.shown_messages
        user_messages = [message for message in messages if message["role"] == "user"]
        assert [
            message["text"] for message in user_messages if message["text"] in self.sent_texts
        ] == self.sent_texts
        results = [message["task_id"] for message in messages if message["role"] == "result"]
        assert sorted(results) == sorted(task["id"] for task in tasks)
        # Each user message has exactly one result or interruption notice.
        resolved_turns = [message["turn"] for message in messages if message["role"] in ("result", "notice")]
        assert sorted(resolved_turns) == [message["id"] for message in user_messages]
