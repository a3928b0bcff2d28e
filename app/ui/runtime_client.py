"""The UI's only connection to the runtime. It runs commands and emits runtime events as Qt signals."""

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, runtime_checkable

import shiboken6
from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from app.protocol import events
from app.protocol.channels import ChannelName, get_channel_flag
from app.protocol.commands import AgentState, SetAgentEnabled, SetFlag
from app.protocol.errors import DeskhandError, format_error
from app.protocol.task import Task
from app.system.background_tasks import BackgroundTasks
from app.ui.navigation import Navigation
lazy from app.runtime import Runtime

log = logging.getLogger(__name__)
RECENT_TASKS = 10
EVENT_TIME_SLICE_SECONDS = 0.005  # time spent on events before Qt can paint and process input
BURST_WINDOW_MS = 700  # three tasks that end within this time count as a burst
THROTTLE_MS = 100  # minimum interval between progress updates; status and request changes are immediate

type Command[T] = Coroutine[Any, Any, T]


@runtime_checkable
class StatusDisplay(Protocol):
    """An owner of a call that displays the call's progress and error, such as `StatusMessage`."""

    def show_status(self, text: str = "") -> None: ...
    def show_warning(self, text: str) -> None: ...


class RuntimeClient(QObject):
    ready = Signal()
    state_changed = Signal()
    task_changed = Signal(object)  # a Task with only the steps added since its last update
    task_loaded = Signal(object)  # a Task loaded from history, which triggers no notification
    chat_changed = Signal(object)
    task_deleted = Signal(str)
    automation_changed = Signal(object)  # an event about a routine, batch or schedule
    hud_move_requested = Signal()
    settings_changed = Signal()
    failed = Signal(str)
    _event_queued = Signal()
    _settings_updated = Signal()

    runtime: Runtime

    def __init__(self) -> None:
        super().__init__()
        self.navigation = Navigation(self)
        self.is_started = False
        self.hotkey = ""  # the global hotkey, while it is registered
        self.hotkey_error = ""  # why hotkey registration failed; `state_changed` reports changes
        self.state = AgentState()
        self.active_tasks: dict[str, Task] = {}
        # By active task ID, because only one update contains a given step.
        self.last_steps: dict[str, str] = {}
        # Tasks updated while history loads; their events are newer than the loaded rows.
        self._updated_task_ids: set[str] | None = set()
        self._background = BackgroundTasks()
        self._latest_commands: dict[QObject, asyncio.Task[None]] = {}  # pending `supersede` calls, by owner
        self._is_stopped = False
        self._subscriptions = contextlib.ExitStack()
        self._event_queue: deque[events.Event] = deque()
        self._drain_timer = QTimer(self, singleShot=True)
        self._drain_timer.timeout.connect(self._drain_events)
        self._recent_end_times = deque([-math.inf] * 3, maxlen=3)
        self._throttled_tasks: dict[str, Task] = {}
        self._throttle_timer = QTimer(self, singleShot=True, interval=THROTTLE_MS)
        self._throttle_timer.timeout.connect(self._flush_throttled_tasks)
        self._event_queued.connect(self._drain_timer.start, Qt.ConnectionType.QueuedConnection)
        self._settings_updated.connect(self.settings_changed, Qt.ConnectionType.QueuedConnection)

    async def connect_runtime(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._subscriptions.callback(runtime.chat.add_subscriber(self._enqueue_event))
        self._subscriptions.callback(runtime.settings.add_listener(lambda _: self._settings_updated.emit()))
        self.is_started = True
        self._apply_state(await runtime.agent.get_state())
        for task in await runtime.agent.list_tasks(RECENT_TASKS):
            if task.id not in (self._updated_task_ids or ()):
                self._track_task(task)
                self.task_loaded.emit(task)
        self._updated_task_ids = None
        self.ready.emit()

    async def disconnect_runtime(self) -> None:
        self.is_started, self._is_stopped = False, True
        self._subscriptions.close()
        self._event_queue.clear()
        self._throttled_tasks.clear()
        await self._background.cancel_all()

    def run_command[T](
        self,
        owner: QObject,
        coroutine: Command[T],
        on_result: Callable[[T], object] | None = None,
        on_error: Callable[[DeskhandError], object] | None = None,
        *,
        disable: QWidget | None = None,
        supersede: bool = False,
        progress_text: str = "",
    ) -> None:
        """Await `coroutine` on the Qt loop, then run one callback, unless `owner` has been deleted.

        An unexpected exception is logged and converted to a DeskhandError. Without `on_error`, the error is
        shown by `owner` if that is a StatusDisplay, and is emitted as `failed` otherwise.

        `disable` is disabled while the call is pending, so that a double click submits once.
        `supersede` is for reads: it cancels the owner's previous such call, so no stale result is delivered.
        A StatusDisplay shows `progress_text` meanwhile. A read without it keeps the old text until it ends.
        """
        status = owner if isinstance(owner, StatusDisplay) else None

        async def await_command() -> None:
            try:
                with restore_stack:
                    result = await coroutine
            except Exception as error:
                if not isinstance(error, DeskhandError):
                    log.exception("A command failed")
                    error = DeskhandError(format_error(error))
                if not (on_error or status):
                    self.failed.emit(str(error))
                elif shiboken6.isValid(owner):
                    if on_error:
                        on_error(error)
                    elif status:
                        status.show_warning(str(error))
            else:
                if shiboken6.isValid(owner):
                    if status and (progress_text or supersede):
                        status.show_status()
                    if on_result:
                        on_result(result)

        def clean_up(task: asyncio.Task[None]) -> None:
            coroutine.close()  # a task that is cancelled before it starts never enters run()
            restore_stack.close()
            if self._latest_commands.get(owner) is task:
                del self._latest_commands[owner]

        if self._is_stopped:
            coroutine.close()
            return
        restore_stack = contextlib.ExitStack()
        if disable:
            restore_stack.callback(_enable_widget, disable, disable.hasFocus())
            disable.setEnabled(False)
        if status and (progress_text or not supersede):
            status.show_status(progress_text)
        task = self._background.start_task(await_command())
        task.add_done_callback(clean_up)
        if supersede:
            self.cancel_command(owner)
            self._latest_commands[owner] = task

    def cancel_command(self, owner: QObject) -> None:
        """Cancel the pending `supersede` call of `owner`. Neither of its callbacks runs."""
        if task := self._latest_commands.pop(owner, None):
            task.cancel()

    def set_switch(self, channel: ChannelName | None, is_enabled: bool) -> None:
        """Set the switch of `channel`, or the master switch if `channel` is None."""
        request = (
            SetFlag(key=get_channel_flag(channel), value=is_enabled)
            if channel
            else SetAgentEnabled(enabled=is_enabled)
        )
        self.run_command(self, self.runtime.agent.apply_command(request))

    def stop_all(self) -> None:
        self.run_command(self, self.runtime.agent.stop_all())

    def run_again(self, task_id: str) -> None:
        self.run_command(self, self.runtime.automation.rerun_task(task_id))

    @property
    def has_pending_events(self) -> bool:
        """Whether events are queued, in which case a widget created now may be stale before it is painted."""
        return bool(self._event_queue)

    def start_layout_timer(self, timer: QTimer, milliseconds: int) -> None:
        """Start `timer`, which creates widgets, unless it is active. A burst uses BURST_WINDOW_MS instead."""
        if not timer.isActive():
            is_burst = (time.monotonic() - self._recent_end_times[0]) * 1000 < BURST_WINDOW_MS
            timer.start(BURST_WINDOW_MS if is_burst else milliseconds)

    def _enqueue_event(self, event: events.Event) -> None:
        """Queue `event` for the Qt thread. Called on the Main Server's thread."""
        self._event_queue.append(event)
        if len(self._event_queue) == 1:
            self._event_queued.emit()

    def _drain_events(self) -> None:
        deadline = time.perf_counter() + EVENT_TIME_SLICE_SECONDS
        try:
            while self._event_queue and time.perf_counter() < deadline:
                self._handle_event(self._event_queue.popleft())
        finally:
            if self._event_queue:
                self._drain_timer.start()

    def _handle_event(self, event: events.Event) -> None:
        if isinstance(event, events.AgentStatusUpdate):
            self._apply_state(event.state)
        elif isinstance(event, events.TaskUpdate):
            if self._updated_task_ids is not None:
                self._updated_task_ids.add(event.task.id)
            self._throttle_task(event.task)
        elif isinstance(event, events.TaskDeleted):
            self.task_deleted.emit(event.task_id)
        elif isinstance(event, events.HudMoveRequested):
            self.hud_move_requested.emit()
        elif isinstance(event, events.ChatPosted | events.ChatDelta):
            self.chat_changed.emit(event)
        else:
            self.automation_changed.emit(event)

    def _throttle_task(self, task: Task) -> None:
        if throttled := self._throttled_tasks.pop(task.id, None):
            task = task.copy_with(steps=throttled.steps + task.steps)
        shown = self.active_tasks.get(task.id)
        if (before := throttled or shown) and before.agents:
            task = task.copy_with(agents=before.with_agents(task.agents).agents)
        if not shown or (shown.status, shown.request) != (task.status, task.request):
            self._emit_task(task)
            return
        self._throttled_tasks[task.id] = task
        if not self._throttle_timer.isActive():
            self._throttle_timer.start()

    def _flush_throttled_tasks(self) -> None:
        while self._throttled_tasks:
            self._emit_task(self._throttled_tasks.pop(next(iter(self._throttled_tasks))))

    def _emit_task(self, task: Task) -> None:
        if task.ended:
            self._recent_end_times.append(time.monotonic())
        self._track_task(task)
        self.task_changed.emit(task)

    def _apply_state(self, state: AgentState) -> None:
        if state.revision >= self.state.revision:
            self.state = state
            self.state_changed.emit()

    def _track_task(self, task: Task) -> None:
        self.active_tasks[task.id] = task
        if task.steps:
            self.last_steps[task.id] = task.steps[-1].summary
        if task.ended:
            del self.active_tasks[task.id]
            self.last_steps.pop(task.id, None)


def _enable_widget(widget: QWidget, had_focus: bool) -> None:
    if shiboken6.isValid(widget):
        widget.setEnabled(True)
        if had_focus:
            widget.setFocus()
