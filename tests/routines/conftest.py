"""Fixtures that share one app and one running browser per module."""

import itertools

import pytest

from tests.support import routines
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel

routine_numbers = itertools.count()


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory):
    config = f"[browser]\ndownloads = '{tmp_path_factory.mktemp('downloads')}'"
    with ScriptedModel() as model, launch_runtime(tmp_path_factory.mktemp("home"), model, config) as api:
        api.enable_browser()
        api.model = model
        yield api


class SavedRoutine:
    def __init__(self, api):
        self.api, self.name = api, f"Chore {next(routine_numbers)}"

    @property
    def text(self):
        return routines.read_routine_text(self.api, self.name)

    def start_replay(self, **params):
        return routines.start_replay(self.api, self.name, **params)

    def run_replay(self, **params):
        return routines.replay_routine(self.api, self.name, **params)

    def replay_for_result(self, **params):
        task = self.run_replay(**params)
        assert task["status"] == "completed", f"{task['error']}\n{self.text}"
        assert all(step["tool"] != "check" for step in task["steps"]), task["steps"]
        return task["result"]

    def replay_for_error(self, **params):
        """Replay with model fallback disabled and a short step timeout, and return the error."""
        routines.set_step_timeout(self.api, self.name, 0.4)
        task = self.api.post(f"agent/routines/{self.name}/run", params=params, heal=False)
        task = self.api.wait_for_status(task["id"], "failed")
        routines.set_step_timeout(self.api, self.name, 15)
        return task["error"]


@pytest.fixture
def app(shared_app):
    yield shared_app
    shared_app.post("agent/stop")
    shared_app.model.models = {"scripted": ["completion", "tools"]}
    shared_app.model.reset()


@pytest.fixture
def save_routine(app, site):
    """Return a function that opens the site's index, calls `perform_task` and saves a routine."""
    site.add_page("/log", "")  # a task cannot finish after a rejected write

    def record_task(request, perform_task):
        def navigate_and_perform(driver):
            driver.call_tool("navigate", url=f"{site.url}/")
            return perform_task(driver)

        routine = SavedRoutine(app)
        routines.record_routine(
            app, app.model, f"On {site.url} {request}", navigate_and_perform, routine.name
        )
        print(routine.text)
        return routine

    return record_task


@pytest.fixture
def import_routine(app):
    def import_text(text):
        routine = SavedRoutine(app)
        app.post("agent/routines/import", text=text, name=routine.name)
        return routine

    return import_text
