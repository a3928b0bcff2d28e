"""Runs 2,000 mixed tasks on the real `deskhand serve`, and checks for lost tasks and resource leaks.

    uv run python -m benchmarks.load [--tasks 2000]

Eight clients work at once, with a real browser and plugin and a scripted model. The app is measured at rest
after each tenth of the tasks; the first two tenths warm it up. It exits with 1 if a check fails.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from app.system.paths import AppPaths
from tests.support import plugins, routines
from tests.support.app import FINAL_STATUSES, AppClient, build_environment, wait_until
from tests.support.model import HANG, ScriptedModel, call, finish
from tests.support.servers import Response, Site
from tests.support.swarm import build_delegation

CLIENT_COUNT, ROUND_COUNT, WARM_UP_ROUNDS, MAX_GROWTH = 8, 10, 2, 0.10
TIMEOUT_SECONDS = 900
PAGE = "<input aria-label=Name id=n><button onclick=\"fetch('/did/' + n.value)\">Add</button>"


class StatusTracker:
    """Reads task statuses from the event stream: eight polling clients would dominate the app's load."""

    def __init__(self, api):
        self._latest_statuses, self._condition = {}, threading.Condition()
        stream = api.http.send(api.http.build_request("GET", "/api/agent/events"), stream=True)
        threading.Thread(target=self._read_events, args=(stream,), daemon=True).start()

    def wait_for_status(self, task, *statuses):
        with self._condition:
            assert self._condition.wait_for(
                lambda: self._latest_statuses.get(task) in (*statuses, *FINAL_STATUSES), TIMEOUT_SECONDS
            ), task

    def _read_events(self, stream):
        with contextlib.suppress(httpx.TransportError):  # the app has ended
            for line in stream.iter_lines():
                if line.startswith("data:") and (task := json.loads(line[5:]).get("task")):
                    with self._condition:
                        self._latest_statuses[task["id"]] = task["status"]
                        self._condition.notify_all()


class MixedWorkload:
    """Each `submit_*_task` method takes a unique name, and returns the task id and the expected status."""

    def __init__(self, api, model, site, directory):
        self.api, self.site, self.directory = api, site, directory
        self.statuses = StatusTracker(api)
        site.add_page("/", PAGE)
        api.enable_browser()
        api.set_channel_switch(True, "swarm")
        plugins.enable_plugins(api)
        routines.record_routine(api, model, f"Add Ada on {site.url}", self._drive_recorded_task, "Add")
        parameters = api.get("agent/routines/Add")["parameters"]
        [self.parameter] = [name for name, parameter in parameters.items() if parameter["default"] == "Ada"]
        model.step = self._reply_to_step
        model.assessment = lambda request: [call("start_task", task=request.newest_turn, channels=["swarm"])]

    def submit_plugin_task(self, name):
        return self.api.submit_task('trial.add {"a": 1, "b": 2}', "user_plugin"), "completed"

    def submit_approval_task(self, name):
        arguments = json.dumps({"path": str(self.directory / name), "text": name})
        task = self.api.submit_task(f"trial.write {arguments}", "user_plugin")
        self.statuses.wait_for_status(task, "waiting")
        self.api.answer_request(task, approve=True)
        return task, "completed"

    def submit_chat_task(self, name):
        [task] = self.api.send_message(f"Answer {name}", name)["task_ids"]
        self.statuses.wait_for_status(task)
        wait_until(lambda: self.api.list_messages(name, "result"), TIMEOUT_SECONDS)
        self.api.post(f"chat/{name}/end")
        return task, "completed"

    def submit_swarm_task(self, name):
        return self.api.submit_task(f"Delegate {name}", "swarm"), "completed"

    def submit_failure_task(self, name):
        return self.api.submit_task(f"Fail {name}", "swarm"), "failed"

    def submit_cancel_task(self, name):
        task = self.api.submit_task(f"Hang {name}", "swarm")
        self.statuses.wait_for_status(task, "running")
        self.api.post(f"agent/tasks/{task}/cancel")
        return task, "cancelled"

    def submit_browser_task(self, name):
        return self.api.submit_task(f"Browse {name} {self.site.url}"), "completed"

    def submit_routine_task(self, name):
        return routines.start_replay(self.api, "Add", **{self.parameter: name}), "completed"

    def count_side_effects(self, kind, name):
        """Return how many external side effects job `name` had, or 1 if its `kind` has none."""
        if kind in ("browser", "routine"):
            return self.site.hits.count(f"/did/{name}")
        if kind == "approval":
            return int((self.directory / name).exists())
        return len(self.api.list_messages(name, "result")) if kind == "chat" else 1

    def _drive_recorded_task(self, driver):
        driver.call_tool("navigate", url=self.site.url)
        driver.act_on("Name", "type", text="Ada")
        driver.act_on("Add")

    def _reply_to_step(self, request):
        verb, name, *rest = request.task.split()
        if verb == "Hang":
            return HANG
        if verb == "Fail":
            return Response('{"error": "no"}', 400)
        if verb == "Delegate" and not request.results:
            return [call("read_file", path="plan.md"), build_delegation("librarian", f"Search {name}")]
        if verb == "Search" and not request.results:
            return [call("query_documents", query="launch")]
        if verb == "Browse" and not request.results:
            return [call("navigate", url=rest[0])]
        if verb == "Browse" and len(request.results) == 1:
            return [
                call("type", ref=request.find_ref("Name"), text=name),
                call("click", ref=request.find_ref("Add")),
            ]
        return finish(name)


TASK_WEIGHTS = {
    "plugin": 30,
    "approval": 10,
    "chat": 20,
    "swarm": 15,
    "failure": 5,
    "cancel": 10,
    "browser": 5,
    "routine": 5,
}


def measure_resources(process):
    """Sum the usage of all child processes, since the browser starts and ends many of them."""

    def get_usage(measured_process):
        handles = measured_process.num_handles() if os.name == "nt" else measured_process.num_fds()
        # On Linux, USS includes a mapped executable whenever no other process maps it.
        memory = measured_process.memory_full_info()
        private_bytes = memory.rss - memory.shared if psutil.LINUX else memory.uss
        return Counter(MB=private_bytes / 2**20, threads=measured_process.num_threads(), handles=handles)

    children = Counter()
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            children += get_usage(child) + Counter(processes=1)
    return {**get_usage(process), **{f"Children's {name}": value for name, value in children.items()}}


@contextlib.contextmanager
def serve_app(directory, model):
    paths, work_directory = AppPaths(directory / "home"), directory / "work"
    work_directory.mkdir()
    (work_directory / "plan.md").write_text("# Launch\n\nThe launch is on Monday.\n")
    plugins.write_plugin(paths.data_directory / "plugins")
    paths.config.write_text(
        f"[files]\nfolders = ['{work_directory}']\n[knowledge]\nfolders = ['{work_directory}']"
    )
    variables = {**os.environ, **build_environment(paths.data_directory, model)}
    with subprocess.Popen(
        [sys.executable, "-m", "app", "serve"], env=variables, stdout=subprocess.PIPE
    ) as app:
        try:
            app.stdout.readline()
            api = AppClient(paths.read_runtime_info())
            api.home = paths
            yield api, psutil.Process(app.pid)
        finally:
            app.terminate()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", type=int, default=2000)
    task_count, generator, finished_jobs, samples = parser.parse_args().tasks, random.Random(0), [], []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        ScriptedModel() as model,
        Site() as site,
        serve_app(Path(directory), model) as (api, process),
        ThreadPoolExecutor(CLIENT_COUNT) as clients,
    ):
        workload = MixedWorkload(api, model, site, Path(directory))

        def run_job(kind, number):
            task, status = getattr(workload, f"submit_{kind}_task")(name := f"job{number}")
            workload.statuses.wait_for_status(task)
            return kind, name, task, status

        for _ in range(ROUND_COUNT):
            kinds = generator.choices(list(TASK_WEIGHTS), TASK_WEIGHTS.values(), k=task_count // ROUND_COUNT)
            finished_jobs += clients.map(run_job, kinds, range(len(finished_jobs), task_count))
            model.requests.clear()
            samples.append(sample := measure_resources(process))
            if len(samples) == 1:
                print("| Tasks | " + " | ".join(sample) + " |\n|--:" + "|--:" * len(sample) + "|")
            print(
                f"| {len(finished_jobs)} | " + " | ".join(f"{v:.0f}" for v in sample.values()) + " |",
                flush=True,
            )
        stored = {task["id"]: task for task in api.get("agent/tasks", limit=10_000, steps=False)["tasks"]}
        lost = [
            (kind, stored.get(task))
            for kind, name, task, status in finished_jobs
            if stored.get(task, {}).get("status") != status or workload.count_side_effects(kind, name) != 1
        ]
        extra = len(stored) - len(finished_jobs) - 1  # one recorded the routine
        errors = api.home.log.read_text(encoding="utf-8").count(" ERROR ")
    growth = {name: samples[-1][name] / value - 1 for name, value in samples[WARM_UP_ROUNDS - 1].items()}
    print("| Growth | " + " | ".join(f"{share:+.1%}" for share in growth.values()) + " |")
    print(
        f"\nLost, wrong or repeated: {len(lost) + abs(extra)}. Errors in the log: {errors}.",
        *lost[:5],
        sep="\n",
    )
    sys.exit(bool(lost or extra or errors or max(growth.values()) > MAX_GROWTH))


if __name__ == "__main__":
    main()
