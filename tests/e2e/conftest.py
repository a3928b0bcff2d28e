import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from app.system.paths import AppPaths
from tests.support.app import AppClient, build_environment, wait_until
from tests.support.desktop import VirtualDesktop

DESKHAND_EXECUTABLE = str(Path(sys.executable).with_name("deskhand"))


class CliRunner:
    """Runs the real `deskhand` command with a dedicated data directory."""

    def __init__(self, directory, model):
        self.home = AppPaths(directory)
        self.variables = build_environment(directory, model)
        self.base = dict(os.environ)
        self.started = []

    def spawn_command(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**self.base, **self.variables}
        self.started.append(
            subprocess.Popen([DESKHAND_EXECUTABLE, *arguments], env=env, text=True, **pipes, **options)
        )
        return self.started[-1]

    def __call__(self, *arguments, code=0, typed=""):
        process = self.spawn_command(*arguments)
        out, err = process.communicate(typed, timeout=90)
        assert process.returncode == code, out + err
        assert "Traceback" not in err, err
        return json.loads(out) if "--json" in arguments else out + err

    def launch_app(self, *arguments):
        process = self.spawn_command(*arguments)
        wait_until(
            lambda: (
                process.poll() is not None
                or ((runtime_info := self.home.read_runtime_info()) and runtime_info.pid == process.pid)
            )
        )
        assert process.poll() is None, process.stderr.read()
        return process, AppClient(self.home.read_runtime_info())


@pytest.fixture
def deskhand(tmp_path, model):
    program = CliRunner(tmp_path / "home", model)
    yield program
    for process in program.started:
        if process.returncode is None or not process.stdout.closed:
            process.terminate()
            process.communicate(timeout=30)


@pytest.fixture
def desktop(tmp_path, deskhand):
    """A desktop on which `deskhand` opens its windows and a visible browser."""
    with VirtualDesktop(tmp_path) as virtual_desktop:
        deskhand.base = virtual_desktop.environment
        del deskhand.variables["DESKHAND_HEADLESS"]
        deskhand.home.create_data_directory()
        deskhand.home.first_run_marker.touch()
        yield virtual_desktop
        for process in deskhand.started:
            process.terminate()
            process.wait(30)
