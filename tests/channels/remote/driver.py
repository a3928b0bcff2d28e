"""Submits tasks to an app that is configured for one remote agent."""

import base64
import contextlib
import io

from PIL import Image

from tests.support.app import launch_runtime, wait_until


def encode_sample_image():
    Image.new("RGB", (64, 64), "red").save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


class RemoteTaskClient:
    def __init__(self, api, channel):
        self.api, self.channel = api, channel

    def save_token(self, token):
        runtime = self.api.runtime
        runtime.agent.run_blocking(runtime.dependencies.secrets.set_token(self.channel, token))

    def probe_capability(self):
        return self.api.post("agent/command", command="refresh_state")["capabilities"][self.channel]

    def submit_task(self, instruction="Do it"):
        return self.api.submit_task(instruction, self.channel)

    def run_task(self, instruction="Do it"):
        return self.api.wait_for_status(self.submit_task(instruction), timeout=120)

    def run_failing_task(self, instruction="Do it"):
        return self.api.wait_for_status(self.submit_task(instruction), "failed", timeout=120)["error"]

    def submit_from_chat(self, request, conversation="c", **extra_arguments):
        """Start a task with a chat message, and return the task id."""

        def list_task_ids():
            return {task["id"] for task in self.api.get("agent/tasks")["tasks"]}

        previous_ids = list_task_ids()
        self.api.send_message(f"Please {request}", conversation, **extra_arguments)
        return wait_until(lambda: list_task_ids() - previous_ids).pop()

    def run_from_chat(self, request, conversation="c", **extra_arguments):
        return self.api.wait_for_status(
            self.submit_from_chat(request, conversation, **extra_arguments), "completed", timeout=120
        )

    def cancel_task(self, task_id):
        assert self.api.post(f"agent/tasks/{task_id}/cancel")["status"] == "cancelled"


@contextlib.contextmanager
def launch_client(directory, model, channel, config, token=None):
    with launch_runtime(directory, model, config) as api:
        driver = RemoteTaskClient(api, channel)
        if token:
            driver.save_token(token)
        api.set_master_switch(True)
        api.set_channel_switch(True, channel)
        driver.probe_capability()  # the probe at start-up may have begun before the token was saved
        driver.probe_capability()
        yield driver
