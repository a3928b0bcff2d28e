"""Teaches a desktop routine with real input events, which xdotool sends through XTest."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.app import wait_until

KEY_NAMES = {"enter": "Return", "escape": "Escape", "tab": "Tab", "backspace": "BackSpace", "del": "Delete"}


class Demonstration(contextlib.ExitStack):
    """Starts a recording on `computer`, and answers Done on exit. `task` is then the ended task.

    Like a user, it looks before it acts: each method returns when the recorder has read the input's effect.
    """

    def __init__(self, computer, name, url=""):
        super().__init__()
        self.task = self.task_id = None
        self._computer, self._name, self._url = computer, name, url
        self._input_count = 0

    def __enter__(self):
        computer = self._computer
        self._probe = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "tests.support.screen_probe"],
                cwd=Path(__file__).parents[2],
                env=computer.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        self.task_id = computer.api.post(
            "agent/routines/teach", name=self._name, url=self._url, desktop=True
        )["id"]
        computer.api.wait_for_status(self.task_id, "waiting")
        self.wait_for_recorder()
        return self

    def __exit__(self, error_type, *details):
        api = self._computer.api
        if error_type:
            api.post(f"agent/tasks/{self.task_id}/cancel")
        elif api.get_task(self.task_id)["status"] == "waiting":
            api.answer_request(self.task_id, approve=True)
        self.task = api.wait_for_status(self.task_id, timeout=90)
        return super().__exit__(error_type, *details)

    def point_at(self, name, role=None):
        """Moves the pointer to the front window's control `name`, which may be a cell's address."""
        x, y, is_listed = wait_until(lambda: self._find_control(name, role))
        self._computer.run_xdotool("mousemove", x, y)
        self.wait_for_recorder(
            f"pointer is on {json.dumps(name, ensure_ascii=False)[:50]}" if is_listed and name else ""
        )

    def click(self, name, role=None, *, modifiers=(), button=1, count=1):
        self.point_at(name, role)
        held_keys = [(f"key{state}", key) for state in ("down", "up") for key in modifiers]
        self.send_input(
            count,
            *(part for pair in held_keys[: len(modifiers)] for part in pair),
            *("click", "--repeat", count, "--delay", 60, button),
            *(part for pair in held_keys[len(modifiers) :] for part in pair),
        )

    def double_click(self, name, role=None):
        self.click(name, role, count=2)

    def right_click(self, name, role=None):
        self.click(name, role, button=3)

    def drag(self, name, destination):
        x, y, _ = wait_until(lambda: self._find_control(destination, None))
        self.point_at(name)
        steps = [part for offset in (30, 15, 5, 0) for part in ("mousemove", x + offset, y, "sleep", 0.1)]
        self.send_input(1, "mousedown", 1, *steps, "mouseup", 1)

    def type(self, text):
        """A tab or a line break in `text` presses Tab or Enter."""
        self.send_input(len(text), "type", "--delay", 15, "--", text.replace("\n", "\r"))

    def press(self, *chords):
        for chord in chords:
            *modifiers, key = chord.split("+")
            key = KEY_NAMES.get(key.lower()) or (key.capitalize() if len(key) > 1 else key)
            self.send_input(1, "key", "+".join([*modifiers, key]))

    def wait_for_window(self, title):
        """Waits until the recorder has read a front window whose title contains `title`."""
        self._wait_for_activity(rf'Recording in ".*{re.escape(title)}')

    def send_input(self, input_count, *xdotool_arguments):
        self._computer.run_xdotool(*xdotool_arguments)
        self._input_count += input_count
        self.wait_for_recorder()

    def wait_for_recorder(self, text=""):
        self._wait_for_activity(rf"Clicks and keys: {self._input_count}\..*{re.escape(text)}")

    def _wait_for_activity(self, pattern):
        def get_activity():
            task = self._computer.api.get_task(self.task_id)
            assert task["status"] == "waiting", task["error"]
            return task["activity"]

        try:
            wait_until(lambda: re.search(pattern, get_activity()))
        except AssertionError as error:
            error.add_note(f"expected an activity that matches {pattern!r}, got {get_activity()!r}")
            raise

    def _find_control(self, name, role):
        print(json.dumps([name, role]), file=self._probe.stdin, flush=True)
        # python-xlib prints its warnings to stdout.
        return json.loads(
            next(line for line in self._probe.stdout if line.startswith("found ")).split(" ", 1)[1]
        )
