import pytest

from tests.support.window import open_ui


@pytest.fixture
def ui(qapp, agent):
    with open_ui(agent.runtime) as ui_driver:
        yield ui_driver
