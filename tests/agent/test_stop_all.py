"""Stop all also cancels tasks whose submission is in progress."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.app import wait_until
from tests.support.model import HANG
from tests.support.orders import OrderSite
from tests.support.swarm import launch_swarm


class DelayedSecrets:
    """Blocks one load of the secrets, as the keyring's password prompt does."""

    def __init__(self, api, monkeypatch, skip_count=0):
        self.is_blocked, self.released = threading.Event(), threading.Event()
        secrets = api.runtime.dependencies.secrets
        load, call_numbers = secrets.load_site_secrets, iter(range(10_000))

        async def load_after_release():
            if next(call_numbers) == skip_count:
                self.is_blocked.set()
                await asyncio.to_thread(self.released.wait, 30)
            await load()

        monkeypatch.setattr(secrets, "load_site_secrets", load_after_release)

    def stop_during(self, api, path, **body):
        with ThreadPoolExecutor(1) as pool:
            response = pool.submit(api.http.post, f"/api/{path}", json=body or None)
            wait_until(self.is_blocked.is_set)
            api.post("agent/stop")
            self.released.set()
            return response.result()


def test_no_entry_of_a_handoff_starts_after_stop_all(tmp_path, model, monkeypatch):
    model.step = lambda request: HANG
    text = "## Computed Golden Path\n" + "".join(f"{number}. Job {number}\n" for number in range(1, 201))
    with launch_swarm(tmp_path, model, "") as swarm:
        api = swarm.api
        response = DelayedSecrets(api, monkeypatch, skip_count=5).stop_during(api, "agent/runs", text=text)
        assert sum("Stop all" in (entry["error"] or "") for entry in response.json()["entries"]) >= 195
        assert {task["status"] for task in api.get("agent/tasks")["tasks"]} == {"cancelled"}


@pytest.mark.parametrize("source", ["task", "chat", "repeat", "routine", "demo"])
def test_a_request_that_waits_for_the_keyring_does_not_start(agent, model, site, monkeypatch, source):
    earlier_id = agent.run_task("Count")["id"]
    path, body = {
        "task": ("agent/tasks", {"channel": "browser_use", "instruction": "Count again"}),
        "chat": ("chat/c/messages", {"text": "Please count again", "wait": True}),
        "repeat": (f"agent/tasks/{earlier_id}/repeat", {}),
        "routine": (f"{OrderSite(site).install_routine(agent)}/run", {"params": {}}),
        "demo": ("agent/demo", {"switch_on": True}),
    }[source]
    assert "Stop all" in DelayedSecrets(agent, monkeypatch).stop_during(agent, path, **body).text
    assert [task["id"] for task in agent.get("agent/tasks")["tasks"]] == [earlier_id]
    assert agent.run_task("Count once more")["status"] == "completed"
