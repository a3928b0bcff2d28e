"""10 of the 50 seeded kills: while the browser starts, and while it works."""

import random

import psutil
import pytest

from tests.faults.killing import linux_only
from tests.support.app import wait_until

pytestmark = [linux_only, pytest.mark.timeout(600)]


def test_a_browser_that_is_starting_is_not_left_running(harness):
    # The driver is the first process, and the browser the second; its helpers follow.
    for processes in [1, 2, *random.Random(0).sample(range(3, 9), 2)]:
        with harness.run_until_killed():
            harness.submit_browser_task()
            wait_until(lambda n=processes: len(psutil.Process(harness.app.pid).children(recursive=True)) >= n)
            harness.app.kill()
        harness.wait_for_process_exit()
    harness.verify_final_run()


@pytest.mark.parametrize("seed", range(2))
def test_no_page_is_opened_twice_and_the_profile_still_works(harness, seed):
    rng = random.Random(seed)
    for _ in range(3):
        with harness.run_until_killed(rng.randint(1, 400)):
            assert harness.wait_for_result(harness.submit_browser_task())["status"] == "completed"
            harness.arm_kill_counter()
            while True:
                harness.send_message()
                harness.wait_for_result(harness.submit_browser_task())
        harness.wait_for_process_exit()
    harness.verify_final_run()
