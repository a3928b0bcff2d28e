"""These tests share one desktop and one running Deskhand, as a user's tasks do."""

import sys
from pathlib import Path

import pytest

from tests.support.app import wait_until
from tests.support.computer import DesktopApp


@pytest.fixture(scope="module")
def shared_desktop(tmp_path_factory):
    with DesktopApp(tmp_path_factory.mktemp("desktop"), "serve") as computer:
        yield computer


@pytest.fixture
def computer(shared_desktop):
    yield shared_desktop
    shared_desktop.reset_desktop()
    assert "Traceback" not in shared_desktop.home.log.read_text()


@pytest.fixture
def start_sample(tmp_path):
    """Return a function that starts sample_<name>.py and returns a reader of its output lines."""

    def start_program(computer, name, **variables):
        log = tmp_path / f"{name}.log"
        with log.open("w") as log_file:
            program = Path(__file__).with_name(f"sample_{name}.py")
            computer.start_process(sys.executable, "-u", program, stdout=log_file, variables=variables)
        window = computer.wait_for_window(f"^Sample {name}$")
        computer.run_xdotool("windowactivate", "--sync", window)
        wait_until(lambda: "ready" in log.read_text())

        def read_log(min_line_count=0):
            """The program may print an input only after the step that sent it has ended."""
            wait_until(lambda: log.read_text().count("\n") > min_line_count)
            return log.read_text().splitlines()[1:]

        return read_log

    return start_program
