"""Opens programs and documents, and switches between windows. Every method is blocking."""

import time
from collections.abc import Hashable
from pathlib import Path

from app.loop.tool import ToolError
from app.screens.desktop.applications import Application, is_instance_of
from app.screens.desktop.controller import WindowController
from app.screens.desktop.documents import is_named_in_title
from app.screens.desktop.input_sender import RESPONSE_TIMEOUT_SECONDS
from app.screens.desktop.system import Window
from app.screens.desktop.window_reader import WindowState

OPEN_TIMEOUT_SECONDS = 45
# How long a program may take to raise or retitle a window, before a window with weaker evidence is accepted.
REUSE_TIMEOUT_SECONDS = 3


class Launcher:
    def __init__(self, controller: WindowController) -> None:
        self._controller = controller

    def switch_to_window(self, window_id: Hashable) -> None:
        if not (
            window := next(
                (
                    candidate
                    for candidate in self._controller.window_reader.read_window_list().application_windows
                    if candidate.id == window_id
                ),
                None,
            )
        ):
            raise ToolError("That window has been closed.")
        self._controller.activate_window(window)

    def open_application(self, program: Application) -> None:
        previous_state = self._controller.window_reader.read_window_list()
        known_ids, previous_front = (
            {window.id for window in previous_state.application_windows},
            previous_state.front_window,
        )

        def find_opened_window() -> Window | None:
            state = self._controller.window_reader.read_window_list()
            new_window = next(
                (
                    candidate
                    for candidate in state.application_windows
                    if candidate.id not in known_ids and not candidate.is_hidden
                ),
                None,
            )
            # A program that is already running may only raise its window, or add a tab.
            return new_window or (state.front_window if state.front_window != previous_front else None)

        self._controller.input_monitor.require_input_allowed()
        self._controller.system.launch_application(program)
        if previous_front and previous_front.program.casefold() in (
            name.casefold() for name in (program.name, *program.aliases)
        ):
            self._controller.has_acted = True
            return
        self._controller.wait_until(
            find_opened_window,
            OPEN_TIMEOUT_SECONDS,
            f"{program.name} was started, but no window of it has come up.",
        )
        if window := find_opened_window():
            self._controller.activate_window(window)
            self._controller.window_reader.wait_until_idle(window)

    def open_document(self, path: Path, program: Application, *, requires_program: bool) -> None:
        """Bring the resolved `path` to the front, and start `program` with it if no window shows it.

        With `requires_program`, a window of another program does not count.
        """
        controller = self._controller
        reader = controller.window_reader
        controller.input_monitor.require_input_allowed()
        reader.documents.invalidate_cache()
        initial_state = reader.read_window_list()
        candidates = [
            candidate
            for candidate in initial_state.application_windows
            if candidate.kind == "normal"
            and (not requires_program or is_instance_of(candidate.program, program))
            and is_named_in_title(path, candidate)
        ]

        def shows_document(candidate: Window) -> bool:
            # Of windows with the same bounds and title, only the active one can be matched to its controls.
            if sum(other.title == candidate.title for other in candidates) > 1:
                controller.activate_window(candidate)
                reader.wait_until_idle(candidate)
            return reader.read_document(candidate, initial_state.windows) == path

        window = next(filter(shows_document, candidates), None)
        if not window:
            controller.system.launch_with_file(program, path)
            window = self._wait_for_document(path, program, initial_state)
            # A program that is starting may be too busy to take the focus, or replace its first window.
            controller.system.wait_for_response(window, RESPONSE_TIMEOUT_SECONDS)
            if all(other.id != window.id for other in controller.system.list_windows()):
                window = self._wait_for_document(path, program, initial_state)
        controller.activate_window(window)
        reader.wait_until_idle(window)

    def _wait_for_document(self, path: Path, program: Application, initial_state: WindowState) -> Window:
        """Return the window that shows `path`, or a dialog that `program` opened first."""
        reader, start_time = self._controller.window_reader, time.monotonic()
        initial_titles = {window.id: window.title for window in initial_state.windows}
        initial_front_id = initial_state.front_window and initial_state.front_window.id
        idle_deadlines: dict[Hashable, float] = {}

        def find_window() -> Window | None:
            state = reader.read_window_list()
            is_overdue = time.monotonic() - start_time > REUSE_TIMEOUT_SECONDS
            for window in state.application_windows:
                is_changed, is_front = (
                    initial_titles.get(window.id) != window.title,
                    window == state.front_window,
                )
                if window.is_hidden or not (is_changed or is_front):
                    continue
                if window.kind == "dialog":
                    if window.id not in initial_titles and is_instance_of(window.program, program):
                        return window
                elif is_named_in_title(path, window):
                    if is_changed:
                        reader.documents.remember_document(window, path)
                    elif is_overdue or window.id != initial_front_id:
                        # The program may have raised its window, for one of several files of this name.
                        reader.documents.invalidate_cache()
                        if path in reader.documents.list_open_documents(window):
                            reader.documents.suggest_document(window, path)
                    if reader.read_document(window, state.windows) == path:
                        return window
                elif window.id not in initial_titles and is_instance_of(window.program, program):
                    idle_deadline = idle_deadlines.setdefault(
                        window.id, time.monotonic() + REUSE_TIMEOUT_SECONDS
                    )
                    if self._controller.system.is_process_busy(window.pid):
                        del idle_deadlines[window.id]  # it may still be loading the document
                    elif time.monotonic() > idle_deadline:
                        return window  # its title does not name its document
            return None

        return self._controller.wait_until(
            find_window,
            OPEN_TIMEOUT_SECONDS,
            f"{program.name} was started, but no window shows {path.name} after {OPEN_TIMEOUT_SECONDS} s.",
        )
