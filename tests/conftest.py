import contextlib
import os
from unittest import mock

import keyring
import keyring.backend
import psutil
import pytest
from hypothesis import settings

from app.screens.browser.start_url import find_start_url
from tests.support.app import launch_runtime
from tests.support.channel import launch_with_fake_channels
from tests.support.model import ScriptedModel
from tests.support.servers import Site

# Isolate the tests from the developer's models, keyring and display.
for name in [name for name in os.environ if name.startswith(("DESKHAND_", "OLLAMA_HOST"))]:
    if name != "DESKHAND_BROWSER":
        del os.environ[name]
os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


class MemoryKeyring(keyring.backend.KeyringBackend):
    """For tests inside this process. tests/e2e uses GNOME Keyring."""

    priority = 0

    def __init__(self):
        super().__init__()
        self.entries = {}

    def get_password(self, service, username):
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        self.entries[service, username] = password

    def delete_password(self, service, username):
        del self.entries[service, username]


@pytest.fixture(scope="session", autouse=True)
def no_children_left():
    yield
    _, alive = psutil.wait_procs(psutil.Process().children(recursive=True), timeout=5)
    for child in alive:
        with contextlib.suppress(psutil.Error):
            child.kill()
    assert not alive


@pytest.fixture(autouse=True)
def no_errors_logged(caplog):
    yield
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture(autouse=True)
def fresh_keyring():
    keyring.set_keyring(memory := MemoryKeyring())
    return memory


@pytest.fixture(scope="session", autouse=True)
def disable_start_url():
    """Most tests name a site in the task, add its pages afterwards, and then call `navigate` themselves."""
    with mock.patch("app.channels.browser.find_start_url", return_value=None):
        yield


@pytest.fixture
def enable_start_url(monkeypatch):
    monkeypatch.setattr("app.channels.browser.find_start_url", find_start_url)


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def api(tmp_path, model):
    """A fresh app, with every switch off."""
    with launch_runtime(tmp_path / "home", model) as app:
        yield app


@pytest.fixture
def launch(tmp_path, model):
    """Starts the app with a fake browser channel, and its switches on."""
    with contextlib.ExitStack() as stack:

        def launch_app(config=None, **options):
            app = stack.enter_context(launch_with_fake_channels(tmp_path / "home", model, config, **options))
            app.enable_browser()
            return app

        launch_app.quit = stack.close
        yield launch_app


@pytest.fixture
def agent(launch):
    return launch()
