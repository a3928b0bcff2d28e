"""Monitors tasks from a terminal: prints their steps and reads answers to their requests."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

from app.cli.client import ApiClient, Json, NotRunningError, build_task_path
from app.cli.output import Output
from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text

_SCREEN_CHANNELS = ("browser_use", "computer_use")
FINAL_STATUSES = ("completed", "failed", "cancelled")
MAX_LISTED_ITEMS = 20
_SCOPES_BY_INPUT = {"y": "once", "yes": "once", "t": "task", "a": "always", "always": "always"}


def format_outcome(task: Json) -> str:
    """Return the result or error, followed by the outputs, and the loop items that are not done."""
    lines = [task["result"] if task["status"] == "completed" else task["error"] or "Cancelled."]
    lines += (f"{name}: {value}" for name, value in task.get("outputs", {}).items())
    items = [item for item in task.get("items", ()) if item["status"] not in ("done", "waiting")]
    items.sort(key=lambda item: item["status"] == "skipped")
    for item in items[:MAX_LISTED_ITEMS]:
        message = item["message"] and f": {truncate_text(item['message'], 300)}"
        lines.append(f"Item {item['key']}, {format_row_status(item['status'])}{message}")
    if len(items) > MAX_LISTED_ITEMS:
        lines.append(f"And {len(items) - MAX_LISTED_ITEMS:,} more; --json lists every item.")
    return "\n".join(map(str, lines))


def format_row_status(status: str) -> str:
    """Return the label for the status of a row, a loop item or a scheduled run."""
    return {"unsure": "to check", "waiting": "to do"}.get(status, status)


def format_screenshot_hint(task_id: str) -> str:
    return f"To see the screen on which it stopped: deskhand screenshot {task_id} stop.jpg"


def format_step(step: Json) -> str:
    return f"{step['summary']}{'' if step['ok'] else ' (failed)'}"


def format_prompt(request: Json) -> str:
    if request.get("risk") == "change":
        return f"{request['text']}\n[y]es for this task, [a]lways on this site, or [n]o?"
    if request["scopes"] == ["once"]:
        return f"{request['text']}\n[y]es or [n]o?"
    if request["kind"] == "approval":
        always_option = ", [a]lways" if "always" in request["scopes"] else ""
        return f"{request['text']}\n[y]es, yes for this [t]ask{always_option}, or [n]o?"
    if request["kind"] == "handover":
        return f"{request['text']}\nPress Enter when you have done it, or type n."
    return str(request["text"])


def parse_answer(request: Json, line: str) -> Json:
    normalized_input = line.strip().lower()
    if request["kind"] == "question":
        return {"text": line.strip()} if normalized_input else {"approve": False}
    if request["kind"] == "handover":
        return {"approve": normalized_input not in ("n", "no")}
    scope = _SCOPES_BY_INPUT.get(normalized_input)
    return {"approve": True, "scope": scope} if scope in request["scopes"] else {"approve": False}


def read_line() -> str | None:
    """Return one line of stdin, or None at EOF. Unbuffered: a thread blocked in sys.stdin prevents exit."""
    line = b""
    with contextlib.suppress(OSError):
        while not line.endswith(b"\n") and (byte := os.read(0, 1)):
            line += byte
    return line.decode(os.device_encoding(0) or sys.stdin.encoding, "replace") if line else None


def monitor_tasks(
    client: ApiClient, output: Output, start_tasks: Callable[[], Sequence[str]], *, print_titles: bool = False
) -> list[Json]:
    """Monitor each task id that `start_tasks` returns, in order, until it ends. Ctrl+C cancels them all."""
    monitor = TaskMonitor(client, output)
    task_ids: Sequence[str] = ()
    try:
        with _defer_interrupt(output):
            task_ids = start_tasks()
        with client.stream_events("/api/agent/events") as events:
            tasks = _fetch_tasks(client, task_ids)
            for number, (task_id, task) in enumerate(tasks.items(), 1):
                if print_titles:
                    output.print_progress(f"[{number}/{len(tasks)}] {task['instruction'].splitlines()[0]}")
                monitor.switch_task(task_id)
                while not monitor.print_updates(task):
                    _apply_events(tasks, events, task_id, monitor.print_request)
    except KeyboardInterrupt:
        for task_id in reversed(task_ids):  # in forward order, each cancel would start the next task
            client.post_json(f"{build_task_path(task_id)}/cancel")
        output.print_progress("Cancelled." if task_ids else "Interrupted.")
        sys.exit(130)
    return list(tasks.values())


def start_and_monitor_task(client: ApiClient, output: Output, path: str, /, **body: object) -> Json:
    """Start a task by posting `body` to `path`, and monitor it until it ends."""
    return monitor_tasks(client, output, lambda: [client.post_json(path, **body)["id"]])[0]


def report_outcome(output: Output, task: Json) -> bool:
    """Print the result or error of `task`, and return True if it completed."""
    output.print_result(task, outcome := format_outcome(task))
    for path in dict.fromkeys(task["files"]):
        if path not in outcome:
            output.print_progress(f"File: {path}")
    if (
        task["status"] == "failed"
        and task["routine"]
        and task["step_count"]
        and task["channel"] in _SCREEN_CHANNELS
    ):
        output.print_progress(format_screenshot_hint(task["id"]))
    return bool(task["status"] == "completed")


@contextlib.contextmanager
def _defer_interrupt(output: Output) -> Iterator[None]:
    """Defer Ctrl+C until the block exits, because a task cannot be cancelled before its id is known."""

    def set_signal_handler(handler: Callable[[int, FrameType | None], object]) -> None:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, handler)

    def record_interrupt(*_: object) -> None:
        interrupted.set()
        set_signal_handler(signal.default_int_handler)
        output.print_progress(
            "Waiting for Deskhand, to cancel what this starts. Ctrl+C again leaves at once."
        )

    interrupted = threading.Event()
    set_signal_handler(record_interrupt)
    try:
        yield
    finally:
        set_signal_handler(signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _fetch_tasks(client: ApiClient, task_ids: Sequence[str]) -> dict[str, Json]:
    """Fetch each task by id, unless the app state, which omits steps and ended tasks, has it in full."""
    active_tasks = client.get_json("/api/agent/state")["active_tasks"]
    tasks_without_steps = {task["id"]: task for task in active_tasks if not task["step_count"]}
    return {
        task_id: tasks_without_steps.get(task_id) or client.get_json(build_task_path(task_id))
        for task_id in task_ids
    }


def _apply_events(
    tasks: dict[str, Json], events: Iterator[Json], task_id: str, on_row_update: Callable[[Json], None]
) -> None:
    """Apply `events` to `tasks` up to the next event for `task_id`. The first events may be stale.

    If that task started a batch, `on_row_update` receives the updates of the batch's tasks.
    """
    for event in events:
        if not (update := event.get("task")):
            continue
        if update["id"] != task_id and task_id in (update["run"] or ""):
            on_row_update(update)
        if update["status"] in FINAL_STATUSES and update["handed_to"] and event["type"] != "task_result":
            continue  # only task_result reports a remote agent that could not be stopped
        if (task := tasks.get(update["id"])) and task["status"] not in FINAL_STATUSES:
            if update["step_count"] >= task["step_count"]:
                steps = task["steps"]
                steps += [
                    new_step
                    for new_step in update["steps"]
                    if not steps or new_step["number"] > steps[-1]["number"]
                ]
                agents = {run["id"]: run for run in (*task["agents"], *update["agents"])}
                task.update(update, steps=steps, agents=list(agents.values()))
            if update["id"] == task_id:
                return
    raise NotRunningError


class TaskMonitor:
    def __init__(self, client: ApiClient, output: Output, *, print_steps: bool = True) -> None:
        self._should_print_steps = print_steps
        self._client = client
        self._output = output
        self._reader_thread: threading.Thread | None = None
        self._task_id = ""
        self._printed_step_count = 0
        self._request: Json | None = None

    def switch_task(self, task_id: str) -> None:
        """Monitor `task_id` with the same reader thread; a second blocked reader would consume an answer."""
        self._task_id = task_id
        self._printed_step_count = 0
        self._request = None

    def print_updates(self, task: Json) -> bool:
        """Print the new steps and request of `task`, and return True if it has ended."""
        for step in task["steps"][self._printed_step_count :] if self._should_print_steps else ():
            self._printed_step_count += 1
            agent_prefixes = {run["id"]: f"{run['profile']}: " for run in task["agents"] if run["parent"]}
            self._output.print_progress(
                f"{step['number']:>3}. {agent_prefixes.get(step['agent'], '')}{format_step(step)}"
            )
        self.print_request(task)
        return task["status"] in FINAL_STATUSES

    def print_request(self, task: Json) -> None:
        """Print the request of `task` if it is new, and read its answer."""
        request = task["request"]
        if request and request != self._request:
            self._task_id, self._request = task["id"], request
            self._output.print_progress(format_prompt(request))
            # Read on a thread, since the answer may instead come from the window.
            if not (self._reader_thread and self._reader_thread.is_alive()):
                self._reader_thread = threading.Thread(target=self._read_answer, daemon=True)
                self._reader_thread.start()

    def _read_answer(self) -> None:
        line, request = read_line(), self._request
        self._reader_thread = None
        if line is None or request is None:
            self._output.print_progress(
                f"Waiting. Answer in the window, or with `deskhand answer {self._task_id}`."
            )
            return
        try:
            answer = parse_answer(request, line)
            self._client.post_json(
                f"{build_task_path(self._task_id)}/answer", request_id=request["id"], **answer
            )
        except DeskhandError as error:
            self._output.print_progress(str(error))
