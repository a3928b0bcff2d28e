"""40 of the 50 seeded kills: during messages, plugin calls and recovery from the previous kill."""

import random

import pytest

from tests.faults.killing import linux_only


@linux_only
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(4))
def test_nothing_acknowledged_is_lost_repeated_or_left_running(harness, seed):
    rng = random.Random(seed)
    for iteration in range(10):
        if iteration in (3, 7):
            harness.kill_during_startup(rng.randint(1, 60))
            continue
        with harness.run_until_killed(rng.randint(1, 600)):
            harness.block_plugin()
            harness.arm_kill_counter()
            while True:
                harness.send_message()
                harness.submit_plugin_task()
                harness.wait_for_result(harness.submit_plugin_task())
    harness.verify_final_run()
    assert harness.sent_texts and harness.ended_tasks and len(harness.interrupted_ids) > 8
