"""Fixtures that share one app and one running browser across the browser tests."""

import itertools

import pytest

from tests.support.app import ScriptedTaskDriver, launch_browser_app

task_numbers = itertools.count()


@pytest.fixture(scope="session")
def shared_app(tmp_path_factory):
    with launch_browser_app(tmp_path_factory) as api:
        yield api


@pytest.fixture
def start_task(shared_app):
    """Return a function that starts a task for `instruction` and returns its ScriptedTaskDriver."""
    drivers = []

    def create_task(instruction):
        drivers.append(
            ScriptedTaskDriver(shared_app, shared_app.model, f"{instruction} (task {next(task_numbers)})")
        )
        return drivers[-1]

    yield create_task
    for task in drivers:
        task.close()
    shared_app.model.reset()


@pytest.fixture
def open_page(start_task, site):
    """Return a function that starts a task on `html`. The driver's `view` is the first snapshot text."""

    def open_html(html):
        task = start_task(f"Use {site.url}")
        task.view = task.call_tool("navigate", url=site.add_page("/", html))
        return task

    return open_html
