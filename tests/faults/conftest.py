import contextlib

import pytest

pytest.register_assert_rewrite("tests.faults.killing")

from tests.faults import killing  # noqa: E402


@pytest.fixture(scope="module")
def fork_server():
    with killing.start_fork_server() as process:
        yield process


@pytest.fixture
def harness(fork_server, tmp_path, model, site):
    with contextlib.closing(killing.CrashHarness(fork_server, tmp_path, model, site)) as harness:
        yield harness
