import pytest

from tests.support.app import launch_runtime, wait_until
from tests.support.model import ScriptedModel
from tests.support.orders import OrderSite


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory):
    """One app and one browser for a file's tests. No model is installed."""
    with ScriptedModel() as model:
        model.models.clear()
        with launch_runtime(tmp_path_factory.mktemp("home"), model) as api:
            yield api


@pytest.fixture
def app(shared_app):
    shared_app.set_master_switch(True)
    shared_app.set_channel_switch(True)
    yield shared_app
    shared_app.post("agent/stop")
    agent = shared_app.runtime.agent
    for routine in agent.run_blocking(agent.routines.list_routines()):
        wait_until(
            lambda routine=routine: shared_app.http.delete(f"/api/agent/routines/{routine.name}").is_success
        )


@pytest.fixture
def orders(site):
    order_site = OrderSite(site)
    yield order_site
    order_site.release.set()
