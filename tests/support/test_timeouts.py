"""The failure messages of the polling helpers."""

from functools import partial

import pytest

from tests.support.app import wait_until


def test_a_timeout_names_the_condition_and_its_last_value():
    values = []
    with pytest.raises(
        AssertionError, match=r"after 0.01 s: `.*\(lambda: values, 0.01\)` last returned \[\]"
    ):
        wait_until(lambda: values, 0.01)


def test_a_timeout_names_a_condition_that_has_no_source():
    with pytest.raises(AssertionError, match=r"`functools.partial\(.*get.*'key'\)` last returned None"):
        wait_until(partial({}.get, "key"), 0)


def test_a_task_status_mismatch_names_the_actual_and_expected_status(agent):
    task_id = agent.submit_task("Ignore cancel")
    agent.wait_for_status(task_id, "running")
    with pytest.raises(AssertionError, match="after 0 s: task status is 'running', expected 'waiting'"):
        agent.wait_for_status(task_id, "waiting", timeout=0)
    agent.post(f"agent/tasks/{task_id}/cancel")
    with pytest.raises(AssertionError, match="task status is 'cancelled', expected 'completed' or 'failed'"):
        agent.wait_for_status(task_id, "completed", "failed")
