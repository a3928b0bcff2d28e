"""One application and one Deskhand runtime. Records, keeps and replays chores through the HTTP API."""

import asyncio
import contextlib
import csv
import itertools
import time
from dataclasses import dataclass
from enum import StrEnum
from unittest import mock

from app.preferences.credentials import Credential, save_credential
from benchmarks.real_apps.chores.chore import SECRET_NAME, Chore
from benchmarks.real_apps.servers import LAUNCHERS, PASSWORD
from benchmarks.real_apps.task_driver import AnsweringTaskDriver, propose_names
from benchmarks.real_apps.verdicts import (
    RunResult,
    Verdict,
    classify_run,
    list_unexpected_changes,
    read_state,
)
from tests.support.app import FINAL_STATUSES, launch_runtime
from tests.support.model import ScriptedModel, finish

POLL_INTERVAL_SECONDS = 0.1


class KeepMode(StrEnum):
    RULES = "rules"  # the model proposes nothing
    NAMES = "names"  # the model names the parameters
    NO_MODEL = "no-model"


class ChoreError(Exception):
    """The chore could not be recorded or kept."""


@dataclass(frozen=True)
class KeptChore:
    chore: Chore
    value_names: dict[str, str]  # the name of the chore's value, by parameter name
    constants: dict[str, str]  # the recorded value of every other parameter

    def build_parameters(self, values):
        return {parameter: values[name] for parameter, name in self.value_names.items()}


class Workspace:
    def __init__(self, application, server, api, model, directory, proxy=None):
        self.application, self.server, self.api, self.model = application, server, api, model
        self.directory, self.download_directory = directory, directory / "downloads"
        self.proxy = proxy
        self.url = (proxy or server).url  # the address that the browser opens
        self.is_signed_in, self.keep_mode = False, KeepMode.RULES
        self._numbers = itertools.count(1)
        application.seed_data(server)
        self.save_secret(SECRET_NAME, PASSWORD)
        api.enable_browser()

    def save_secret(self, name, value):
        asyncio.run(
            save_credential(self.api.runtime.preferences, Credential("secret", name, self.url), value)
        )

    def read_state(self):
        return read_state(self.application, self.server)

    def record_task(self, instruction, perform):
        """Runs `perform(driver)` as the model of a task, approving every question, and returns the task."""
        driver = AnsweringTaskDriver(self.api, self.model, instruction)
        try:
            return driver.complete_task(perform(driver) or "Done.")
        except LookupError as error:
            raise ChoreError(f"not recorded: {error}") from error
        finally:
            driver.close()
            self.model.reset()
            self.model.step = lambda request: finish("A replay must not need a model.", success=False)
            self.model.chat = lambda request: "A replay must not need a model."

    def set_signed_in(self, is_signed_in):
        if not self.application.sign_in or (is_signed_in and self.is_signed_in):
            return
        self.server.query_database(self.application.expire_sessions_sql)
        if is_signed_in:
            self.record_task(
                f"Sign in to {self.url}", lambda driver: self.application.sign_in(driver, self.url)
            )
        self.is_signed_in = is_signed_in

    def record_chore(self, chore):
        chore.seed_data(self.server)
        for name, value in chore.create_secrets(self.server).items():
            self.save_secret(name, value)
        self.set_signed_in(not chore.is_recorded_signed_out)
        values, before = chore.get_values(0), self.read_state()
        task = self.record_task(
            chore.request.format(url=self.url, **values),
            lambda driver: chore.perform(driver, self.url, **values),
        )
        for result in self.classify_runs(chore, before, [(values, "done", task["result"])]):
            if result.verdict is not Verdict.RIGHT:
                raise ChoreError(f"not recorded: {result.detail}")
        return task

    def keep_task(self, task, name):
        """Keeps `task`, and approves in advance each step that allows it. The routine is not edited."""
        if self.keep_mode is KeepMode.NAMES:
            self.model.proposal = propose_names
        with mock.patch.dict(self.model.models, clear=self.keep_mode is KeepMode.NO_MODEL):
            response = self.api.http.post("/api/agent/routines", json={"task_id": task["id"], "name": name})
        if not response.is_success:
            raise ChoreError(f"not kept: {response.text}")
        for step in (routine := response.json())["steps"]:
            if step["approvable"]:
                self.api.post(f"agent/routines/{name}/steps/{step['number']}/approval", approved=True)
        return routine

    def keep_chore(self, chore):
        """Records and keeps `chore`. A parameter is identified by its recorded value, whatever its name."""
        parameters = self.keep_task(self.record_chore(chore), chore.name)["parameters"]
        names_by_value = {value: name for name, value in chore.get_values(0).items()}
        defaults = {name: parameter.get("default") for name, parameter in parameters.items()}
        value_names = {
            name: names_by_value[value] for name, value in defaults.items() if value in names_by_value
        }
        if missing_names := set(names_by_value.values()) - set(value_names.values()):
            raise ChoreError(f"no parameter for {sorted(missing_names)}; the parameters are {defaults}")
        constants = {name: value for name, value in defaults.items() if name not in value_names}
        return KeptChore(chore, value_names, constants)

    def deny_question(self, task):
        """Nobody attends a replay, so a question stops it."""
        if task["status"] == "waiting":
            print(f"    unexpected question: {task['request']['text']}", flush=True)
            self.api.post(f"agent/tasks/{task['id']}/cancel")

    def run_routine(self, name, parameters):
        task = self.api.post(f"agent/routines/{name}/run", params=parameters, heal=False)
        while task["status"] not in FINAL_STATUSES:
            self.deny_question(task)
            time.sleep(POLL_INTERVAL_SECONDS)
            task = self.api.get_task(task["id"])
        return task

    def replay_chore(self, kept, values):
        before = self.read_state()
        task = self.run_routine(kept.chore.name, kept.build_parameters(values))
        status = "done" if task["status"] == "completed" else "unsure"
        return self.classify_runs(kept.chore, before, [(values, status, task["result"] or task["error"])])

    def run_batch(self, kept, rows):
        """Runs `rows` of values through the batch runner, and returns their results."""
        path = self.directory / f"rows-{next(self._numbers)}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, kept.value_names)
            writer.writeheader()
            writer.writerows(map(kept.build_parameters, rows))
        return self.run_file(kept, path, rows)

    def run_file(self, kept, path, rows, columns=None):
        """Runs the table at `path`, which must hold `rows`. `columns` has headings by parameter name."""
        before, route = self.read_state(), f"agent/routines/{kept.chore.name}/rows"
        body = {
            "path": str(path),
            "params": kept.constants,
            "columns": columns or {},
            "heal": False,
            "again": True,
        }
        response = self.api.http.post(f"/api/{route}", json=body)
        if not response.is_success:
            return [RunResult(kept.chore.name, Verdict.STOPPED, f"refused: {response.text}")] * len(rows)
        while (batch := self.api.get(route, rows=False))["status"] != "idle":
            if batch["task_id"]:
                self.deny_question(self.api.get_task(batch["task_id"]))
            time.sleep(POLL_INTERVAL_SECONDS * 3)
        runs = [
            (values, row["status"], row["outcome"])
            for values, row in zip(rows, self.api.get(route)["rows"], strict=True)
        ]
        return self.classify_runs(kept.chore, before, runs)

    def classify_runs(self, chore, before, runs):
        """`runs` are (values, status, answer). Each change to another record adds a WRONG result."""
        after, results = self.read_state(), []
        outcomes = [chore.get_outcome(**values) for values, _, _ in runs]
        for outcome, (values, status, answer) in zip(outcomes, runs, strict=True):
            verdict, reason = classify_run(outcome, before, after, status, answer)
            results.append(RunResult(chore.name, verdict, f"{values}: {reason}"))
        changes = list_unexpected_changes(before, after, outcomes)
        return results + [RunResult(chore.name, Verdict.WRONG, change) for change in changes]


@contextlib.contextmanager
def open_workspace(application, directory, open_proxy=None):
    """With `open_proxy(server)`, the browser reaches the application through that proxy."""
    (server_directory := directory / "server").mkdir(parents=True)
    config = f"[browser]\ndownloads = '{directory / 'downloads'}'\n"
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(LAUNCHERS[application.name](server_directory))
        proxy = open_proxy and stack.enter_context(open_proxy(server))
        model = stack.enter_context(ScriptedModel())
        api = stack.enter_context(launch_runtime(directory / "deskhand", model, config))
        yield Workspace(application, server, api, model, directory, proxy)
