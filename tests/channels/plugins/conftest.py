import contextlib
import json

import httpx
import pytest

from tests.support import plugins
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel


class PluginHarness:
    """An app with the plugin channel enabled, and an HTTP client for its plugin service."""

    def __init__(self, api, model):
        self.api, self.model = api, model
        self.plugins_by_id = plugins.enable_plugins(api)
        url = api.get("plugins")["service_url"]
        self.service = httpx.Client(base_url=url, headers=api.http.headers, timeout=60, trust_env=False)

    def submit_entry(self, entry, plugin="trial", /, **arguments):
        return self.api.submit_task(f"{plugin}.{entry} {json.dumps(arguments)}", "user_plugin")

    def run_entry(self, entry, plugin="trial", /, **arguments):
        return self.api.wait_for_status(self.submit_entry(entry, plugin, **arguments))


@contextlib.contextmanager
def launch_harness(data_directory, model, config=None):
    with (
        launch_runtime(data_directory, model, config) as api,
        contextlib.closing((harness := PluginHarness(api, model)).service),
    ):
        yield harness


@pytest.fixture(scope="module")
def shared_harness(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("home")
    plugins.write_plugin(
        data_directory / "plugins", name="Trial", description="Does sums.", hidden=["read_variable"]
    )
    with ScriptedModel() as model, launch_harness(data_directory, model) as harness:
        yield harness


@pytest.fixture
def harness(shared_harness):
    """Reuse one app per module, because each plugin process takes a second to start."""
    yield shared_harness
    shared_harness.api.post("agent/stop")
    shared_harness.api.set_channel_switch(True, "user_plugin")
    shared_harness.api.set_channel_switch(False)
    shared_harness.model.reset()


@pytest.fixture
def launch_plugins(tmp_path, model):
    """Yield a function that starts a dedicated app without the bundled plugins."""
    plugins.remove_bundled_plugins(data_directory := tmp_path / "home")
    with contextlib.ExitStack() as stack:

        def launch_app(config=None):
            return stack.enter_context(launch_harness(data_directory, model, config))

        launch_app.quit, launch_app.home = stack.close, data_directory
        yield launch_app
