"""An isolated X desktop: Xvfb, a window manager, a tray and a session bus."""

import contextlib
import os
import shutil
import subprocess

import psutil
import pytest
from PIL import ImageGrab

from tests.support.app import wait_until

REQUIRED_PROGRAMS = ("Xvfb", "openbox", "trayer", "xdotool", "dbus-daemon")
INHERITED_VARIABLES = ("PATH", "DESKHAND_BROWSER", "COVERAGE_PROCESS_CONFIG")
needs_desktop = pytest.mark.skipif(
    not all(map(shutil.which, REQUIRED_PROGRAMS)) and not os.environ.get("CI"),
    reason=f"needs {', '.join(REQUIRED_PROGRAMS)}",
)


class VirtualDesktop(contextlib.ExitStack):
    def __init__(self, home):
        super().__init__()
        self.environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        self.environment |= {"HOME": str(home), "XDG_RUNTIME_DIR": str(home), "LANG": "C.UTF-8"}

    def __enter__(self):
        server = self.start_process(
            "Xvfb", "-displayfd", "1", "-screen", "0", "1600x1000x24", "-noreset", stdout=subprocess.PIPE
        )
        self.environment["DISPLAY"] = f":{server.stdout.readline().strip()}"
        bus = self.start_process(
            "dbus-daemon", "--session", "--nofork", "--print-address", stdout=subprocess.PIPE
        )
        self.environment["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
        # A window that opens while Openbox starts may never be shown.
        self.start_process("openbox", "--startup", "echo ready", stdout=subprocess.PIPE).stdout.readline()
        return self

    def start_process(self, *command, variables=None, **options):
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": True, **options}
        process = self.enter_context(
            subprocess.Popen(command, env={**self.environment, **(variables or {})}, **options)
        )
        self.callback(_terminate_process_tree, process)
        return process

    def start_tray(self):
        self.start_process(
            "trayer",
            "--edge",
            "bottom",
            "--align",
            "right",
            "--widthtype",
            "pixel",
            "--width",
            "32",
            "--height",
            "32",
        )
        self.wait_for_window("^panel$")

    def run_xdotool(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        ).stdout.strip()

    def find_windows(self, title):
        return self.run_xdotool("search", "--onlyvisible", "--name", title).split()

    def wait_for_window(self, title):
        return wait_until(lambda: self.find_windows(title))[-1]

    def close_window(self, window):
        """Closes `window` through the window manager, with Alt+F4."""
        self.run_xdotool("windowactivate", "--sync", window, "key", "alt+F4")

    def click(self, x, y, button=1):
        self.run_xdotool("mousemove", x, y, "click", button)

    def take_screenshot(self):
        return ImageGrab.grab(xdisplay=self.environment["DISPLAY"])


def _terminate_process_tree(process):
    if process.poll() is None:
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        process.wait(20)
        for survivor in psutil.wait_procs(descendants, timeout=0)[1]:
            with contextlib.suppress(psutil.Error):
                survivor.kill()
