"""Starts the real runtime in this process, and drives it through its HTTP API."""

import contextlib
import os
import queue
import time
from unittest import mock

import httpx
import psutil

from app.runtime import start_runtime
from app.system.paths import AppPaths
from tests.support.model import HANG, ScriptedModel, call
from tests.support.timeouts import format_timeout_message

FINAL_STATUSES = ("completed", "failed", "cancelled")
PORT_NAMES = ("HTTP", "PLUGIN", "ZMQ_SESSION_PUB", "ZMQ_AGENT_PUSH", "ZMQ_ANALYZE_PUSH")


def wait_until(condition, timeout=30):
    """Polls `condition` and returns its first truthy value. For state that has no event to wait on."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, format_timeout_message(condition, timeout, value)
        _sleep_between_polls(deadline - timeout)
    return value


def _sleep_between_polls(start_time):
    """The interval grows, because polling takes processor time from the app. It adds at most 5% to a wait."""
    time.sleep(min(max(0.005, (time.monotonic() - start_time) / 20), 0.05))


def have_all_exited(processes):
    def is_running(process):
        try:
            # A process is a zombie once its main thread exits, but holds its locks until all threads exit.
            return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_running, processes))


def build_environment(data_directory, model=None, **extra_variables):
    return {
        **{f"DESKHAND_{port}_PORT": "0" for port in PORT_NAMES},
        **({"OLLAMA_HOST": model.url} if model else {}),
        "DESKHAND_HOME": str(data_directory),
        "DESKHAND_HEADLESS": "1",
        **extra_variables,
    }


class AppClient:
    def __init__(self, runtime_info):
        headers = {"Authorization": f"Bearer {runtime_info.token}"}
        self.http = httpx.Client(base_url=runtime_info.url, headers=headers, timeout=900, trust_env=False)

    def get(self, path, **query):
        return _parse_response(self.http.get(f"/api/{path}", params=query))

    def post(self, path, /, **body):
        return _parse_response(self.http.post(f"/api/{path}", json=body or None))

    def post_expecting_error(self, path, expected_status, /, **body):
        response = self.http.post(f"/api/{path}", json=body or None)
        assert response.status_code == expected_status, response.text
        return response.json()["error"]

    def set_master_switch(self, is_enabled):
        return self.post("agent/command", command="set_agent_enabled", enabled=is_enabled)

    def set_channel_switch(self, is_enabled, channel="browser_use"):
        return self.post("agent/command", command="set_flag", key=f"{channel}_enabled", value=is_enabled)

    def enable_browser(self):
        self.set_master_switch(True)
        self.set_channel_switch(True)
        return self.post("agent/command", command="refresh_state")

    def send_message(self, text, conversation="c", **options):
        return self.post(f"chat/{conversation}/messages", text=text, wait=True, **options)

    def list_messages(self, conversation="c", role=None):
        messages = self.get(f"chat/{conversation}/messages")["messages"]
        return [message["text"] for message in messages if role in (None, message["role"])]

    def submit_task(self, instruction, channel="browser_use"):
        return self.post("agent/tasks", channel=channel, instruction=instruction)["id"]

    def get_task(self, task_id):
        return self.get(f"agent/tasks/{task_id}")

    def wait_for_status(self, task_id, *statuses, timeout=30):
        """Returns the task once its status is in `statuses`, or is any final status if none is given."""
        expected_statuses = statuses or FINAL_STATUSES
        deadline = time.monotonic() + timeout
        while (task := self.get_task(task_id))["status"] not in expected_statuses:
            expected = " or ".join(map(repr, expected_statuses))
            mismatch = f"task status is {task['status']!r}, expected {expected}"
            assert task["status"] not in FINAL_STATUSES, f"{mismatch}: {task}"
            assert time.monotonic() < deadline, f"timed out after {timeout} s: {mismatch}: {task}"
            _sleep_between_polls(deadline - timeout)
        return task

    def run_task(self, instruction):
        return self.wait_for_status(self.submit_task(instruction))

    def answer_request(self, task_id, **answer):
        request = self.wait_for_status(task_id, "waiting")["request"]
        self.post(f"agent/tasks/{task_id}/answer", request_id=request["id"], **answer)
        return request


def _parse_response(response):
    assert response.status_code == 200, response.text
    return response.json()


@contextlib.contextmanager
def launch_runtime(data_directory, model=None, config=None, **variables):
    paths = AppPaths(data_directory)
    if config is not None:
        paths.create_data_directory()
        paths.config.write_text(config, encoding="utf-8")
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, build_environment(data_directory, model, **variables)):
            runtime = stack.enter_context(start_runtime(paths))
        api = AppClient(runtime.dependencies.runtime_info)
        api.runtime, api.home = runtime, paths
        with api.http:
            yield api


class ScriptedTaskDriver:
    """Supplies the model's replies for one task, so that a test makes its tool calls sequentially.

    With `approves_changes`, it approves each `change` question that arrives while it waits for a tool
    result or for the end of the task. A question of any other kind still fails the test.
    """

    def __init__(self, api, model, instruction, start_task=None, *, approves_changes=False):
        self.api = api
        self.approves_changes = approves_changes
        self.request = None
        self._requests, self._replies = queue.Queue(), queue.Queue()
        fallback_script = model.step
        model.step = lambda request: (
            self._relay_request(request) if request.task == instruction else fallback_script(request)
        )
        self.id = start_task() if start_task else api.submit_task(instruction)
        self.first_output = self.wait_for_output()

    def _relay_request(self, request):
        self._requests.put(request)
        return self._replies.get()

    def send_calls(self, *calls):
        self._replies.put(list(calls))

    def wait_for_output(self):
        """Returns the new text of the next model request. Fails if the task ends or waits for the user."""
        while True:
            with contextlib.suppress(queue.Empty):
                self.request = self._requests.get(timeout=0.05 if self.approves_changes else 0.5)
                return self.request.new_text
            task = self.api.get_task(self.id)
            if self._approve_change(task):
                continue
            assert task["status"] in ("queued", "running"), task["request"] or task["error"] or task["status"]

    def _approve_change(self, task):
        """Returns True if `task` was waiting on a `change` question, and this call approved it."""
        request = task["request"]
        if not (self.approves_changes and request and request["risk"] == "change"):
            return False
        self.api.post(f"agent/tasks/{self.id}/answer", request_id=request["id"], approve=True)
        return True

    def call_tools(self, *calls):
        self.send_calls(*calls)
        return self.wait_for_output()

    def call_tool(self, tool, /, **arguments):
        return self.call_tools(call(tool, **arguments))

    def act_on(self, name, tool="click", **arguments):
        return self.call_tool(tool, ref=self.find_ref(name), **arguments)

    def call_and_answer(self, tool, answer, /, **arguments):
        """Makes a call that prompts the user, and replies with `answer`. Returns (prompt, tool output)."""
        self.send_calls(call(tool, **arguments))
        request = self.api.answer_request(self.id, **answer)
        return request, self.wait_for_output()

    def find_ref(self, name, role=r"\w+"):
        return self.request.find_ref(name, role)

    def finish_task(self, answer="Done."):
        return self.finish_with_calls(call("finish", success=True, answer=answer))

    def finish_with_calls(self, *calls):
        self.send_calls(*calls)
        while self._approve_change(self.api.wait_for_status(self.id, "waiting", *FINAL_STATUSES)):
            pass
        return self.api.wait_for_status(self.id)

    def close(self):
        self.api.post(f"agent/tasks/{self.id}/cancel")
        self._replies.put(HANG)


@contextlib.contextmanager
def launch_browser_app(tmp_path_factory):
    """Yields an app with its browser switch on, and its own `model` and `downloads` directory."""
    downloads = tmp_path_factory.mktemp("downloads")
    config = f"[browser]\ndownloads = '{downloads}'"
    with (
        ScriptedModel(("completion", "tools", "vision")) as model,
        launch_runtime(tmp_path_factory.mktemp("home"), model, config) as api,
    ):
        api.enable_browser()
        api.model, api.downloads = model, downloads
        yield api
