"""Outcome notes are deleted with their task history. Notes of kind `lesson` are retained."""

import time

from app.store.retention import SECONDS_PER_DAY
from tests.support.app import wait_until
from tests.support.model import call


def list_note_kinds(swarm):
    return [note["kind"] for note in swarm.api.get("memory")["notes"]]


def test_deleting_task_erases_outcome_from_disk(swarm):
    task = swarm.run_task("Look up zanzibar", [call("remember", text="Be brief.")])
    swarm.run_task("Look up Oslo")
    assert swarm.api.http.delete(f"/api/agent/tasks/{task['id']}").status_code == 200
    assert list_note_kinds(swarm) == ["outcome", "lesson"]
    assert not any(
        b"zanzibar" in file.read_bytes() for file in swarm.api.home.data_directory.glob("memory.db*")
    )


def test_an_outcome_expires_with_the_history(start_swarm):
    swarm = start_swarm()
    swarm.run_task("Look up zanzibar", [call("remember", text="Be brief.")])
    runtime, expired_time = swarm.api.runtime, time.time() - 3 * SECONDS_PER_DAY
    runtime.agent.run_blocking(
        runtime.dependencies.builtin_servers.memory.database.execute_query(
            "UPDATE notes SET created_at = ?", expired_time
        )
    )
    swarm.run_task("Look up Oslo")
    start_swarm.quit()
    swarm = start_swarm("[history]\ndays = 2")
    wait_until(lambda: list_note_kinds(swarm) == ["outcome", "lesson"])
