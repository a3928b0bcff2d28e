"""Reads the front window continuously, and converts the user's desktop input to steps."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

import psutil

from app.protocol.limits import truncate_text
from app.routines.recorder.desktop_keyboard import KeyboardConverter
from app.routines.recorder.desktop_pointer import PointerConverter, PointerHit
from app.routines.recorder.desktop_steps import DesktopStepList
from app.routines.recorder.observation_history import ObservationHistory
from app.routines.recorder.recorded_step import MAX_RECORDED_STEPS, RecordedStep
from app.screens.action_tools import MASKED_TEXT
from app.screens.desktop.applications import is_command_runner
from app.screens.desktop.observer import DesktopObserver, Observation, ObservedInput
from app.screens.desktop.snapshot_builder import find_node_at
from app.screens.desktop.system import Window
from app.screens.snapshot import quote_text

POLL_SECONDS = 0.06
MIN_IDLE_SECONDS = 0.1  # between two reads of an unchanged window; it doubles up to MAX_IDLE_SECONDS
MAX_IDLE_SECONDS = 1
FINAL_SETTLE_SECONDS = 3
MAX_TITLE_CHARS = 70
READING_ACTIVITY = "Recording. Reading the window…"
_LAUNCHER_CHORDS = (
    "Alt+Tab",
    "Alt+Shift+Tab",
    "Alt+F1",
    "Alt+F2",
    "Control+Escape",
    "Meta+Tab",
    "Meta+Space",
)


class DesktopCapture:
    def __init__(
        self,
        observer: DesktopObserver,
        on_step: Callable[[RecordedStep], None],
        set_activity: Callable[[str], None],
        *,
        ignores_agent_browser: bool,
    ) -> None:
        self.step_list = DesktopStepList(observer, on_step)
        self.input_count = 0
        self._unrecorded_programs: dict[str, None] = {}  # whose input was dropped; an ordered set
        self._observer = observer
        self._set_activity = set_activity
        self._ignores_agent_browser = ignores_agent_browser
        self._history = ObservationHistory()
        self._keyboard = KeyboardConverter(self.step_list, self._history)
        self._pointer = PointerConverter(self.step_list)
        self._press: PointerHit | None = None  # whose button is still down
        self._last_input_time = -math.inf
        self._observation: Observation | None = None
        self._activity = ""

    async def start_capture(self) -> None:
        await self._observe_window()

    async def capture_input(self, finished: asyncio.Event) -> None:
        """Run until `finished` is set, and the window has settled after the last input."""
        # Input is discarded from the moment of `finished`, also during a read.
        finish_task = asyncio.create_task(finished.wait())
        finish_task.add_done_callback(lambda _: self._observer.stop_queueing())
        try:
            await self._observe_until(finished)
        finally:
            finish_task.cancel()
        deadline = time.monotonic() + FINAL_SETTLE_SECONDS
        while not await self._observe_window() and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        await self._keyboard.end_run(math.inf)
        await self._observe_window()
        await self.step_list.finish_recording()

    def list_omissions(self) -> list[str]:
        """Describe, for the user, the input that the routine cannot repeat by itself."""
        steps, messages = self.step_list.steps, []
        if any(step.arguments.get("text") == MASKED_TEXT or step.is_secret for step in steps):
            messages.append(
                "A password, or text for a control that does not show it, was not recorded. "
                "Each run will ask you to type it."
            )
        if any(step.tool in ("click_at", "drag_at") for step in steps):
            messages.append("A click or drag hit no control that the program describes, so it needs a model.")
        if self._unrecorded_programs:
            messages.append(f"What you typed in {', '.join(self._unrecorded_programs)} was not recorded.")
        return messages

    async def _observe_until(self, finished: asyncio.Event) -> None:
        idle_seconds = MIN_IDLE_SECONDS
        while not finished.is_set() and len(self.step_list.steps) < MAX_RECORDED_STEPS:
            if await self._observe_window():
                await self._wait_for_change(idle_seconds, finished)
                idle_seconds = min(idle_seconds * 2, MAX_IDLE_SECONDS)
            else:
                idle_seconds = MIN_IDLE_SECONDS
                self._show_activity(READING_ACTIVITY)
                await asyncio.sleep(POLL_SECONDS)

    async def _observe_window(self) -> bool:
        """Read the window, and convert the input that preceded the read. Return True if nothing changed."""
        inputs, previous = self._observer.inputs, self._observation
        has_input = bool(inputs)
        self._observation = observation = await self._observer.read_observation(has_input=has_input)
        self._history.add_observation(observation, run.start_time if (run := self._keyboard.run) else None)
        while inputs and inputs[0].time < observation.start_time:
            await self._record_input(inputs.popleft())
        if not (inputs or self._press or self._keyboard.run):
            if (window := observation.state.front_window) and self._is_excluded(window):
                self._leave_window()
            else:
                await self.step_list.record_idle_observation(observation)
        return bool(previous and not (has_input or inputs) and previous.state.is_same_as(observation.state))

    async def _wait_for_change(self, timeout_seconds: float, finished: asyncio.Event) -> None:
        observer, observation, deadline = (
            self._observer,
            self._observation,
            time.monotonic() + timeout_seconds,
        )
        assert observation
        while not (observer.inputs or finished.is_set() or await observer.has_layout_changed(observation)):
            self._show_activity(self._describe_state(observation))
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _record_input(self, observed: ObservedInput) -> None:
        event = observed.event
        if event.kind == "release":
            await self._release_button(observed)
        elif event.kind == "key":
            await self._release_button(None)
            await self._record_key(observed)
        else:
            await self._release_button(None)
            await self._record_press(observed)
        self.input_count += event.kind != "release"
        self._last_input_time = observed.time

    async def _record_key(self, observed: ObservedInput) -> None:
        event, keyboard = observed.event, self._keyboard
        # A character counts only for the window that was active when it was typed.
        window = observed.window
        if not event.text and not observed.is_grabbed:
            run = keyboard.run
            window = self._history.find_key_window(
                observed, run.last_key_time if run else self._last_input_time
            )
            if run and event.chord and event.chord.key in ("Enter", "Escape"):
                window = run.window
        if not window or self._is_excluded(window) or str(event.chord) in _LAUNCHER_CHORDS:
            await self._skip_input(observed, window)
        else:
            await keyboard.record_key(observed, window)

    async def _record_press(self, observed: ObservedInput) -> None:
        await self._keyboard.end_run(observed.time)
        if self._pointer.try_record_double_click(observed):
            self._keyboard.set_focus_moved(observed.time)
            return
        window = self._history.find_pointer_window(observed, self._last_input_time)
        if not window or self._is_excluded(window):
            await self._skip_input(observed, None)
            return
        hit, front = await self._find_hit(observed, window), self.step_list.observation
        if window.kind == "normal" and front and front.snapshot.identity != window.id:
            is_still_open = any(other.id == front.snapshot.identity for other in self._list_windows())
            if is_still_open and not front.snapshot.is_dialog:
                self.step_list.finish_step()  # the click switched to another window
        self._keyboard.set_focus_moved(
            observed.time, hit.observation if hit else None, hit.node if hit else None
        )
        if not hit:
            if self.step_list.current_step:  # a menu or dialog closed before it could be read
                await self.step_list.begin_step("click_at", {}, observed.time)
        elif observed.event.button == "left":
            self._press = hit
        elif observed.event.button == "right":
            await self._pointer.record_click(hit)
        elif observed.event.button != "other":
            await self._pointer.record_scroll(hit)

    async def _release_button(self, release: ObservedInput | None) -> None:
        press, self._press = self._press, None
        if not press:
            return
        if not release or press.is_near(release):
            await self._pointer.record_click(press)
            return
        window = self._history.find_pointer_window(release, -math.inf)
        await self._pointer.record_drag(press, await self._find_hit(release, window) if window else None)
        self._keyboard.set_focus_moved(release.time)

    async def _find_hit(self, observed: ObservedInput, window: Window) -> PointerHit | None:
        point = observed.event.point
        observation = self._history.find_observation(window, observed.time, self._last_input_time, point)
        if not observation or observation.state.withheld_reason:
            return None
        return PointerHit(observed, observation, await self._observer.find_node(observation, point))

    async def _skip_input(self, observed: ObservedInput, window: Window | None) -> None:
        """Drop an input that switches windows, or that goes to a window in which nothing is recorded."""
        await self._keyboard.end_run(observed.time)
        self._keyboard.set_focus_moved(observed.time)
        self._leave_window()
        if observed.event.text and window and is_command_runner(window.program):
            self._unrecorded_programs[window.program] = None

    def _leave_window(self) -> None:
        self.step_list.finish_step()
        self.step_list.observation = None

    def _list_windows(self) -> list[Window]:
        return self._observation.state.windows if self._observation else []

    def _is_excluded(self, window: Window) -> bool:
        """A terminal hides a password without saying so. The browser's own recorder covers its windows."""
        if window.is_own or window.kind == "panel" or is_command_runner(window.program):
            return True
        if window.kind == "popup" and not any(
            other.pid == window.pid and other.kind in ("normal", "dialog") for other in self._list_windows()
        ):
            return True  # the menu of a panel or of the window manager
        if self._ignores_agent_browser:
            with contextlib.suppress(psutil.Error):
                return "--remote-debugging-" in " ".join(psutil.Process(window.pid).cmdline())
        return False

    def _describe_state(self, observation: Observation) -> str:
        window, point = observation.state.front_window, self._observer.pointer_position
        title = f" in {quote_text(_shorten_title(window.title))}" if window else ""
        node = find_node_at(observation.state, point) if point else None
        pointer = (
            f" The pointer is on {quote_text(truncate_text(node.name, 60))}." if node and node.name else ""
        )
        return f"Recording{title}. Clicks and keys: {self.input_count}.{pointer}"

    def _show_activity(self, activity: str) -> None:
        if activity != self._activity:
            self._activity = activity
            self._set_activity(activity)


def _shorten_title(title: str) -> str:
    """Keep the end, because a title that is too long usually begins with a directory."""
    return title if len(title) <= MAX_TITLE_CHARS else f"…{title[-MAX_TITLE_CHARS:]}"
