"""No script keeps a core busy after its task has ended."""

import contextlib
import time

import psutil
import pytest

from tests.support.app import launch_browser_app, wait_until
from tests.support.model import call
from tests.support.servers import Response

LOOP = "navigator.sendBeacon('/looping'); for (;;);"
# It stops with its server, so that it adds no load to the next test.
POLLING_PAGE = "<script>id = setInterval(() => fetch('/poll').catch(() => clearInterval(id)), 300)</script>"
SCRIPTS = {
    "click handler": LOOP,
    "timer": "fetch('/looping'); setInterval(() => { const end = Date.now() + 40; "
    "while (Date.now() < end); })",
    "worker": "fetch('/looping'); new Worker('/worker.js')",
    "cross-site frame": "document.body.appendChild(document.createElement('iframe')).src = loopUrl",
    "pop-up": "window.open(loopUrl, '', 'noopener')",
}


def measure_renderer_load(home):
    """Returns the cores that the renderers of `home`'s browser use over half a second."""
    renderers = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            command = " ".join(child.cmdline())
            if "--type=renderer" in command and str(home.browser_profile) in command:
                child.cpu_percent()
                renderers.append(child)
    time.sleep(0.5)
    load = 0
    for renderer in renderers:
        with contextlib.suppress(psutil.Error):
            load += renderer.cpu_percent() / 100
    return load


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory):
    """A separate browser: tabs that other modules leave open would add to the measured load."""
    with launch_browser_app(tmp_path_factory) as api:
        yield api


@pytest.fixture(autouse=True)
def grant_beacons(shared_app, site):
    """The beacon in LOOP is a write request."""
    grant = {"kind": "change", "place": site.url}
    shared_app.post("agent/grants", **grant)
    yield
    shared_app.http.delete("/api/agent/grants", params=grant)


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_loop_stops_after_the_task_is_cancelled(start_task, site, shared_app, script):
    idle = start_task(f"Use {site.url}")
    idle.call_tool("navigate", url=site.add_page("/idle", POLLING_PAGE))
    idle.finish_task()
    site.add_page("/loop", f"<script>setTimeout(() => {{ {LOOP} }}, 100)</script>")
    site.add_page("/worker.js", Response("for (;;);", headers={"Content-Type": "text/javascript"}))
    html = f"""<button onclick=start()>Start</button>
        <script>const loopUrl = '{site.other_url}/loop'; function start() {{ {script} }}</script>"""
    task = start_task(f"Use {site.url} and {site.other_url}")
    task.call_tool("navigate", url=site.add_page("/", html))
    task.send_calls(call("click", ref=task.find_ref("Start")))
    site.wait_for_request("/looping")
    wait_until(lambda: measure_renderer_load(shared_app.home) > 0.1)
    shared_app.post(f"agent/tasks/{task.id}/cancel")
    wait_until(lambda: all(measure_renderer_load(shared_app.home) < 0.05 for _ in range(2)), 30)
    site.hits.clear()
    site.wait_for_request("/poll")  # the other task's tab still runs
