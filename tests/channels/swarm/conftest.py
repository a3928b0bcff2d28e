import contextlib

import pytest

from tests.support.swarm import launch_swarm


@pytest.fixture
def start_swarm(tmp_path, model):
    with contextlib.ExitStack() as stack:

        def start_swarm(config=""):
            return stack.enter_context(launch_swarm(tmp_path, model, config))

        start_swarm.quit = stack.close
        yield start_swarm


@pytest.fixture
def swarm(start_swarm):
    return start_swarm()
