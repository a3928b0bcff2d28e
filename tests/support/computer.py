"""Runs Deskhand in a subprocess on its own X display: pyautogui and xa11y bind to one display per process."""

import contextlib
import itertools
import os
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest

from app.system.paths import AppPaths
from tests.support.app import AppClient, ScriptedTaskDriver, build_environment, wait_until
from tests.support.desktop import VirtualDesktop
from tests.support.model import ScriptedModel

DESKHAND_EXECUTABLE = str(Path(sys.executable).with_name("deskhand"))
VISION_CAPABILITIES = ("completion", "tools", "vision")
# Disables LibreOffice's Tip of the Day dialog, which opens at an unpredictable time in a new profile.
LIBREOFFICE_SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Misc">
<prop oor:name="ShowTipOfTheDay"><value>false</value></prop></item></oor:items>"""
# With two text editors installed, "text editor" and .txt files must mean Mousepad. FeatherPad (Qt) opens .md.
DEFAULT_APPLICATIONS = """[Default Applications]
text/plain=org.xfce.mousepad.desktop
text/markdown=featherpad.desktop
inode/directory=thunar.desktop
"""
FEATHERPAD_ENTRY = "[Desktop Entry]\nType=Application\nName=FeatherPad\nExec=featherpad %U\n"


def require_programs(*programs):
    should_skip = not all(map(shutil.which, programs)) and not os.environ.get("CI")
    return pytest.mark.skipif(should_skip, reason=f"needs {', '.join(programs)}")


class DesktopApp(VirtualDesktop):
    def __init__(self, directory, *command, capabilities=VISION_CAPABILITIES, config="", variables=None):
        super().__init__(directory)
        self.directory = directory
        self.home = AppPaths(directory / "deskhand-home")
        self.model = ScriptedModel(capabilities)
        self._command, self._config, self._variables = command, config, variables or {}
        self._task_numbers = itertools.count()
        self._drivers = []

    def __enter__(self):
        super().__enter__()
        try:
            self._launch_app()
        except BaseException:
            self.close()
            raise
        return self

    def _launch_app(self):
        self.callback(self._kill_desktop_processes)
        self.enter_context(self.model)
        self.home.create_data_directory()
        self.home.config.write_text(f"model.context = 100000\n{self._config}")
        profile = self.directory / ".config/libreoffice/4/user"
        profile.mkdir(parents=True)
        (profile / "registrymodifications.xcu").write_text(LIBREOFFICE_SETTINGS)
        (self.directory / ".config/mimeapps.list").write_text(DEFAULT_APPLICATIONS)
        (entries := self.directory / ".local/share/applications").mkdir(parents=True)
        (entries / "featherpad.desktop").write_text(FEATHERPAD_ENTRY)
        self.environment |= {"SAL_USE_VCLPLUGIN": "gtk3", "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1"}
        variables = build_environment(self.home.data_directory, self.model, **self._variables)
        self.process = self.start_process(DESKHAND_EXECUTABLE, *self._command, variables=variables)
        self.api = AppClient(wait_until(self.home.read_runtime_info, 60))
        self.callback(self.api.http.close)
        self.api.set_master_switch(True)
        self.api.set_channel_switch(True, "computer_use")

    def start_driver(self, instruction="Work"):
        instruction = f"{instruction} (task {next(self._task_numbers)})"
        self._drivers.append(
            ScriptedTaskDriver(
                self.api, self.model, instruction, lambda: self.api.submit_task(instruction, "computer_use")
            )
        )
        return self._drivers[-1]

    def reset_desktop(self):
        """Cancels the tasks, and kills the applications that have windows on this desktop."""
        while self._drivers:
            self._drivers.pop().close()
        self.model.reset()
        pids = {self.run_xdotool("getwindowpid", window) for window in self.find_windows(".")}
        window_processes = [process for process in self._find_desktop_processes() if str(process.pid) in pids]
        for process in window_processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        wait_until(
            lambda: not any(self.run_xdotool("search", "--pid", process.pid) for process in window_processes)
        )
        self.run_xdotool("mousemove", 800, 500)

    def _find_desktop_processes(self):
        """Yields the processes of this desktop, including the detached applications that a task opened."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_on_desktop = process.environ().get("XDG_RUNTIME_DIR") == str(self.directory)
                if (
                    is_on_desktop
                    and process.pid != self.process.pid
                    and process.name() not in ("Xvfb", "openbox")
                ):
                    yield process

    def _kill_desktop_processes(self):
        for process in self._find_desktop_processes():
            with contextlib.suppress(psutil.Error):
                process.kill()


def wait_for_text(driver, text, output=""):
    """Calls the `wait` tool until its accumulated output contains `text`, and returns that output."""
    deadline = time.monotonic() + 30
    while text not in output:
        assert time.monotonic() < deadline, (
            f"timed out after 30 s: {text!r} is not in the tool output:\n{output}"
        )
        output += driver.call_tool("wait", seconds=15)
    return output
