"""Starts a new app, and drives it through HTTP, the CLI, MCP or the window."""

import base64
import contextlib
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from app.protocol.task import InitialPrompt, Step, Task
from app.store.permissions import PermissionRepository
from app.store.tasks import TaskRepository
from app.ui.widgets.images import Attachment
from tests.channels.remote.programs.qwenpaw import QwenPaw
from tests.e2e.conftest import DESKHAND_EXECUTABLE, CliRunner
from tests.faults import faulty_server
from tests.support import plugins
from tests.support.app import launch_runtime
from tests.support.desktop import VirtualDesktop
from tests.support.model import ScriptedModel, call
from tests.support.servers import Site
from tests.support.window import open_ui

TIMEOUT_SECONDS = 120
INTERFACES = ("http", "cli", "mcp", "window")
COUNTER_PAGE = "<button onclick='n.innerText++'>Add</button><p id=n>0"
unique_numbers = itertools.count()


class InterfaceBenchmark(contextlib.ExitStack):
    def __enter__(self):
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.model, self.site = self.enter_context(ScriptedModel()), self.enter_context(Site())
        plugins.remove_bundled_plugins(data_directory := self.directory / "home")
        plugins.write_plugin(
            data_directory / "plugins", "quick", command=sys.executable, args=[faulty_server.__file__]
        )
        self.remote = self.enter_context(QwenPaw())
        config = "[model]\ncontext = 131072\n[limits]\nsteps = 1000\ntokens = 100_000_000\n"
        config += self.remote.build_config()
        self.api = self.enter_context(launch_runtime(data_directory, self.model, config))
        self.api.home.first_run_marker.touch()
        for channel in ("swarm", "openclaw", "computer_use"):
            self.api.set_channel_switch(True, channel)
        self.api.enable_browser()
        plugins.enable_plugins(self.api)
        runtime = self.api.runtime  # without a grant, MCP clients and imported routines need approval
        runtime.agent.run_blocking(
            PermissionRepository(runtime.dependencies.database).add_grant("address", self.site.url)
        )
        self.cli = CliRunner(data_directory, self.model)
        self.before_each = lambda: None
        return self

    @contextlib.contextmanager
    def open_interface(self, interface):
        with contextlib.ExitStack() as stack:
            if interface == "window":
                self.ui = stack.enter_context(open_ui(self.api.runtime))
            elif interface == "mcp":
                variables = {"DESKHAND_HOME": str(self.api.home.data_directory)}
                client = Client(
                    StdioServerParameters(command=DESKHAND_EXECUTABLE, args=["mcp"], env=variables)
                )
                self._portal = stack.enter_context(start_blocking_portal())
                self._client = stack.enter_context(self._portal.wrap_async_context_manager(client))
            yield

    def call_mcp_tool(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result
        return result.content[0].text

    def submit_and_wait(self, submit_task):
        """Wait on the event stream, since polling would add to the app's measured CPU time."""
        with self.api.http.stream("GET", "/api/agent/events") as stream:
            task_id = submit_task()
            events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
            task = next(
                e["task"] for e in events if e["type"] == "task_result" and e["task"]["id"] == task_id
            )
        assert task["status"] == "completed", task

    def build_task_operations(self, channel, instruction):
        """Return, for each interface, a function that runs `instruction` to completion."""

        def run_via_mcp():
            task = json.loads(self.call_mcp_tool("start_task", channel=channel, instruction=instruction))
            assert (
                json.loads(self.call_mcp_tool("watch_task", id=task["id"], seconds=TIMEOUT_SECONDS))["status"]
                == "completed"
            )

        def run_via_window():
            cards, start_time = self.ui.window.tasks.cards.values(), time.time()
            self.ui.send_message(instruction)
            new_cards = self.ui.wait_until(
                lambda: [c for c in cards if c.task.created_at > start_time and c.task.ended], TIMEOUT_SECONDS
            )
            assert new_cards[0].task.status == "completed", new_cards[0].task

        self.model.assessment = lambda request: [call("start_task", task=instruction, channels=[channel])]
        return {
            "http": lambda: self.submit_and_wait(lambda: self.api.submit_task(instruction, channel)),
            "cli": lambda: self.cli("run", channel, instruction),
            "mcp": run_via_mcp,
            "window": run_via_window,
        }

    def build_chat_operations(self, text, conversation, images=()):
        def run_via_http():
            encoded = [base64.b64encode(image.read_bytes()).decode() for image in images]
            self.api.send_message(text, conversation, images=encoded)

        def run_via_window():
            reply = f"Reply {next(unique_numbers)}"
            self.model.chat = lambda request: reply
            self.ui.perform_action(
                lambda: self.ui.window.chat.composer.attach_images(list(map(Attachment, images)))
            )
            self.ui.send_message(text)
            items = self.ui.window.chat.messages.items
            self.ui.wait_until(lambda: items and items[-1].body.toPlainText() == reply, TIMEOUT_SECONDS)
            self.ui.wait_until(self.ui.window.chat.composer.send_button.isEnabled)

        image_options = [f"--image={image}" for image in images]
        return {
            "http": run_via_http,
            "cli": lambda: self.cli("ask", text, "--conversation", conversation, *image_options),
            "window": run_via_window,
        }

    def open_window(self, window_name):
        self.ui.perform_action(getattr(self.ui.window_manager, f"open_{window_name}"))
        return self.ui.window_manager.windows[window_name]

    def open_routine_page(self):
        routines_controller = self.ui.window.routines
        self.ui.perform_action(lambda: routines_controller.open_window("Count"))
        return self.ui.wait_until(lambda: routines_controller.window and routines_controller.window.page)

    def store_tasks(self, count):
        task_repository = TaskRepository(self.api.runtime.dependencies.database)
        initial_prompt = InitialPrompt(
            tier="frontier", model="scripted", system=generate_text(2000), messages=("Task: Report",)
        )
        for number in range(count):
            task_fields = {
                "status": "completed",
                "result": generate_text(200),
                "ended_at": time.time(),
                "step_count": 5,
            }
            task_repository.save_task(
                task := Task(channel="swarm", instruction=f"Report {number} on sales", **task_fields)
            )
            task_repository.mark_delivered(task.id)
            for step_number in range(1, 6):
                tool = "read" if step_number < 5 else "finish"
                step = Step(
                    number=step_number,
                    reply=step_number,
                    tool=tool,
                    summary=tool,
                    ok=True,
                    output=generate_text(500),
                )
                task_repository.add_step(
                    task.id, step.model_copy(update={"opening": initial_prompt if step_number == 1 else None})
                )
        self.api.get("agent/tasks", limit=1)

    def add_routine(self, step_count):
        url = self.site.add_page("/", COUNTER_PAGE)
        text = (
            'version = 1\nname = "Count"\nchannel = "browser_use"\n'
            f'request = "Count on {url} for {{who}}"\n[parameters]\nwho = {{ default = "Ada" }}\n'
            f'[[steps]]\ndo = "navigate"\nurl = "{url}?{{who}}"\n'
        )
        text += '[[steps]]\ndo = "click"\non = { role = "button", name = "Add" }\n' * (step_count - 1)
        self.api.post("agent/routines/import", text=text)


@contextlib.contextmanager
def start_isolated_desktop():
    """Use one desktop for the whole run: the desktop libraries bind to one display per process."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        VirtualDesktop(directory) as desktop,
    ):
        screen = {name: desktop.environment[name] for name in ("DISPLAY", "DBUS_SESSION_BUS_ADDRESS")}
        xdg_variables = dict.fromkeys(("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), directory)
        session = {"WAYLAND_DISPLAY": "", "XDG_SESSION_TYPE": "x11"}
        no_keyring = {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}  # a real one would prompt
        with mock.patch.dict(os.environ, screen | xdg_variables | session | no_keyring):
            yield


def generate_text(length):
    sentence = "The quarterly report lists 14 open orders, and names who ships each. "
    return (sentence * (length // len(sentence) + 1))[:length]
