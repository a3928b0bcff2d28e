import contextlib

import pytest

from tests.channels.remote.driver import launch_client
from tests.channels.remote.programs.openclaw import OpenClaw
from tests.channels.remote.programs.openfang import OpenFang
from tests.channels.remote.programs.qwenpaw import QwenPaw


@pytest.fixture(params=[QwenPaw, OpenClaw, OpenFang])
def remote(request):
    with request.param() as program:
        yield program


@pytest.fixture
def connect(tmp_path, model, remote, monkeypatch):
    """Yield a function that starts the app with the channel of `remote` configured and enabled."""
    monkeypatch.setattr("app.channels.remote.openfang.POLL_SECONDS", 0.05)
    with contextlib.ExitStack() as stack:

        def launch_app(config=None, token=None):
            config = remote.build_config() if config is None else config
            return stack.enter_context(launch_client(tmp_path / "home", model, remote.channel, config, token))

        launch_app.quit = stack.close
        yield launch_app


@pytest.fixture
def client(connect):
    return connect()
