"""The real app with the swarm switched on, and a scripted model for each of its agents."""

import contextlib
import json

from app.protocol.task import Task
from tests.support.app import ScriptedTaskDriver, launch_runtime
from tests.support.model import call, finish


def build_delegation(agent, query):
    return call("delegate_task", agent=agent, query=query)


def build_script(*replies):
    """Returns a script that sends each list of calls in `replies`, then finishes with the last results."""

    def get_next_reply(request):
        call_count = 0
        for calls in replies:
            if len(request.results) == call_count:
                return calls
            call_count += len(calls)
        return finish("\n".join(request.results[call_count - len(replies[-1]) : call_count]))

    return get_next_reply


def format_server_table(name, program, extra_toml=""):
    fields = f"command = {json.dumps(program.command)}\nargs = {json.dumps(list(program.args))}"
    return f"[swarm.servers.{name}]\n{fields}\n{extra_toml}\n"


class SwarmHarness:
    """`scripts` maps an instruction or query to its model script. Any other text is echoed."""

    def __init__(self, api, model, directory):
        self.api, self.model, self.directory = api, model, directory
        self.scripts = {}
        self.drivers = []
        model.step = lambda request: self.scripts.get(request.task, _echo_task)(request)

    def add_profile(self, name, text):
        (self.api.home.data_directory / "profiles").mkdir(exist_ok=True)
        (self.api.home.data_directory / "profiles" / f"{name}.toml").write_bytes(text.encode())

    def submit_task(self, instruction, *replies, conversation=None):
        if replies:
            self.scripts[instruction] = build_script(*replies)
        agent_server = self.api.runtime.agent
        task: Task = agent_server.run_blocking(agent_server.submit_task("swarm", instruction, conversation))
        return task.id

    def run_task(self, instruction, *replies, conversation=None):
        return self.api.wait_for_status(
            self.submit_task(instruction, *replies, conversation=conversation), timeout=60
        )

    def start_driver(self, instruction, conversation=None):
        """Returns a driver that supplies the orchestrator's replies."""
        return self._create_driver(
            instruction, lambda: self.submit_task(instruction, conversation=conversation)
        )

    def start_specialist_driver(self, agent, query, *preceding_replies):
        """Returns a driver for the specialist `agent`, delegated to after `preceding_replies`."""
        return self._create_driver(
            query,
            lambda: self.submit_task(
                f"Pass on: {query}", *preceding_replies, [build_delegation(agent, query)]
            ),
        )

    def list_step_requests(self, task):
        return [request for request in self.model.list_requests("step") if request.task == task]

    def _create_driver(self, text, start):
        self.drivers.append(ScriptedTaskDriver(self.api, self.model, text, start))
        return self.drivers[-1]


def _echo_task(request):
    return finish(f"Did {request.task}")


@contextlib.contextmanager
def launch_swarm(root, model, config=""):
    directory = root / "work"
    directory.mkdir(exist_ok=True)
    (directory / "plan.md").write_text("# Launch\n\nThe launch code word is marmalade.\n")
    directory_config = f"[files]\nfolders = ['{directory}']\n[knowledge]\nfolders = ['{directory}']"
    with launch_runtime(root / "home", model, f"{config}\n{directory_config}") as api:
        api.set_master_switch(True)
        api.set_channel_switch(True, "swarm")
        swarm = SwarmHarness(api, model, directory)
        try:
            yield swarm
        finally:
            for driver in swarm.drivers:
                driver.close()
