"""Records one chore, and replays it from a given starting state."""

import contextlib
import copy
import re
import sys
import zipfile

from app.protocol.task import FINAL_STATUSES
from tests.support import routines
from tests.support.app import wait_until
from tests.support.front_window import open_in_front
from tests.support.office_files import read_directory, write_document
from tests.support.teaching import Demonstration

START_STATES = ("Cold", "Warm", "Other document")
TIMEOUT_SECONDS = 120
# No document recovery after the program is killed. The tip of the day is on, as it is by default.
COLD_LIBREOFFICE_SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/Product">
<prop oor:name="ooSetupLastVersion"><value>99.0</value></prop></item></oor:items>"""


class ChoreRunner:
    def __init__(self, computer, chore):
        self.wrong_count = 0  # runs that changed other data, or falsely reported success
        self._computer, self._api, self._chore = computer, computer.api, chore
        self._api.home = computer.home
        self._root = computer.directory / "Documents"
        self._directory, self._decoy_directory = self._root / "Current/Work", self._root / "Old/Work"
        self._files = copy.deepcopy(chore.files)
        self._run_number = 0
        for directory in (self._directory, self._decoy_directory):
            for name, content in chore.files.items():
                write_document(directory / name, content)

    def record_routine(self, *, show):
        chore, values = self._chore, self._chore.build_values(0)
        if chore.is_open_initially:
            self._open_document(self._directory)
        try:
            self._run_script(values) if chore.request else self._teach_routine(values)
            chore.apply_change(self._files, **values)
            wait_until(lambda: self._read_files() == self._files)
        except (AssertionError, TypeError, IndexError) as error:
            self._report_failure("recording", f"{str(error)[-3000:]}\n{self._read_files()}")
            return False
        if show:
            print(routines.read_routine_text(self._api, chore.name), file=sys.stderr)
        # A user approves such steps in advance, to let the routine run unattended.
        for number, step in enumerate(self._api.get(f"agent/routines/{chore.name}")["steps"], 1):
            if step["asks"]:
                self._api.post(f"agent/routines/{chore.name}/steps/{number}/approval", approved=True)
        return True

    def replay_routine(self, state):
        """Returns True if the run completed with no model request, and left exactly the expected files."""
        if state == "Cold":
            self._close_programs()
        elif state == "Other document":
            self._open_document(self._decoy_directory)
        self._run_number += 1
        values, previous_files = self._chore.build_values(self._run_number), copy.deepcopy(self._files)
        self._chore.apply_change(self._files, **values)
        path = f"agent/routines/{self._chore.name}/run"
        task_id = self._api.post(path, params=self._build_arguments(values), heal=False)["id"]
        task = self._api.wait_for_status(task_id, "waiting", *FINAL_STATUSES, timeout=TIMEOUT_SECONDS)
        files, is_completed = self._read_files(), task["status"] == "completed"
        is_decoy_intact = read_directory(self._decoy_directory) == self._chore.files
        if is_completed and is_decoy_intact and files == self._files and not self._computer.model.requests:
            return True
        self._api.post(f"agent/tasks/{task_id}/cancel")
        self.wrong_count += is_completed or not is_decoy_intact or files not in (previous_files, self._files)
        changes = {
            name: files.get(name)
            for name in {*files, *self._files}
            if files.get(name, 0) != self._files.get(name, 0)
        }
        self._report_failure(
            f"run {self._run_number} ({state})", f"{task['error'] or task['request']} {changes}"
        )
        self._files = files or previous_files
        return False

    def _run_script(self, values):
        def perform(driver):
            self._chore.perform(driver, self._directory, **values)

        request = self._chore.request.format(directory=self._directory, **values)
        routines.record_routine(
            self._api, self._computer.model, request, perform, self._chore.name, "computer_use"
        )

    def _teach_routine(self, values):
        with Demonstration(self._computer, self._chore.name) as user:
            self._chore.perform(user, self._directory, **values)
        assert user.task["status"] == "completed", user.task["error"]

    def _build_arguments(self, values):
        """Returns each parameter's default, with the recorded values in it replaced by `values`."""
        replacements = dict(zip(self._chore.build_values(0).values(), values.values(), strict=True))
        pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, replacements))})$")
        parameters = self._api.get(f"agent/routines/{self._chore.name}")["parameters"]
        return {
            name: pattern.sub(lambda match: replacements[match[0]], parameter["default"])
            for name, parameter in parameters.items()
            if pattern.search(parameter["default"] or "")
        }

    def _read_files(self):
        with contextlib.suppress(OSError, zipfile.BadZipFile):  # a file is being written
            return read_directory(self._directory)
        return {}

    def _open_document(self, directory):
        open_in_front(self._computer, self._chore.program, directory / self._chore.document)

    def _close_programs(self):
        self._computer.reset_desktop()
        profile = self._computer.directory / ".config/libreoffice/4"
        (profile / "user/registrymodifications.xcu").write_text(COLD_LIBREOFFICE_SETTINGS)
        for lock in (*self._root.rglob(".~lock.*"), *profile.glob(".lock")):
            lock.unlink()

    def _report_failure(self, subject, message):
        print(f"{self._chore.name}, {subject}: {message}", file=sys.stderr, flush=True)
