"""The app that commands start when none runs: a detached process that exits with its last client.

Whoever starts an app holds the startup lock: a command until it has its lease, and a permanent app (the tray
app or `deskhand serve`) until it exits.
"""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
lazy import signal
lazy import subprocess
lazy import tempfile

lazy import filelock

from app.cli.client import LEASES_PATH, ApiClient, Json, NotRunningError, create_client
from app.protocol.errors import AlreadyRunningError, DeskhandError, NotFoundError
from app.system.paths import AppPaths
lazy from app.protocol.leases import LeaseRegistry
lazy from app.runtime import start_runtime

POLL_SECONDS = 0.05
START_TIMEOUT_SECONDS = 60
EXIT_ALREADY_RUNNING = 75


@contextlib.contextmanager
def connect_or_start() -> Iterator[ApiClient]:
    """Yield a client of the running app, or of a temporary app that exits with its last client."""
    with contextlib.ExitStack() as stack:
        try:
            client = create_client()
            stack.enter_context(client.hold_lease())
        except NotRunningError:
            client = _start_and_lease(stack)
        yield client


def _start_and_lease(stack: contextlib.ExitStack) -> ApiClient:
    """Start a temporary app, or wait for the app that another process starts. `stack` holds the lease."""
    paths = AppPaths.from_environment()
    startup_lock = _create_startup_lock(paths)
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    with contextlib.ExitStack() as startup:
        startup.callback(startup_lock.release, force=True)
        is_starting: Callable[[], bool] | None = None
        while True:
            with contextlib.suppress(NotRunningError):
                client = create_client()
                stack.enter_context(client.hold_lease())
                return client
            if not (is_starting and is_starting()) and _try_reserve(paths, startup_lock):
                is_starting = startup.enter_context(_spawn_app())
            _sleep_before_retry(paths, deadline)


@contextlib.contextmanager
def reserve_data_directory(on_wait: Callable[[], None]) -> Iterator[None]:
    """For a permanent app. It waits for a temporary app's commands to end, calling `on_wait` once."""
    paths = AppPaths.from_environment()
    startup_lock = _create_startup_lock(paths)
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    has_waited = False
    try:
        while not _try_reserve(paths, startup_lock):
            try:
                is_closed = create_client().post_json(f"{LEASES_PATH}/handover")["closed"]
            except NotFoundError as error:
                raise AlreadyRunningError(
                    f"Deskhand is already running with the data directory {paths.data_directory}."
                ) from error
            except NotRunningError:  # an app is starting or exiting
                pass
            else:
                deadline = time.monotonic() + START_TIMEOUT_SECONDS
                if not is_closed and not has_waited:
                    has_waited = True
                    on_wait()
            _sleep_before_retry(paths, deadline)
        yield
    finally:
        startup_lock.release(force=True)


def run_temporary_app() -> None:
    """The child process of `_spawn_app`."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    leases = LeaseRegistry()
    try:
        with (
            start_runtime(AppPaths.from_environment(), leases=leases) as runtime,
            contextlib.suppress(KeyboardInterrupt),
        ):
            runtime.agent.run_blocking(runtime.schedules.stop_polling())
            sys.stdin.read()  # returns when the parent has its lease, or has exited
            runtime.agent.run_blocking(leases.wait_until_unused())
    except AlreadyRunningError:
        sys.exit(EXIT_ALREADY_RUNNING)


@contextlib.contextmanager
def _spawn_app() -> Iterator[Callable[[], bool]]:
    """Yield a function that returns whether the process is alive, and raises the error of a failed start."""
    # -P keeps a directory named "app" in the working directory from shadowing the package.
    python_arguments = [] if getattr(sys, "frozen", False) else ["-P", "-m", "app"]
    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = subprocess.CREATE_NO_WINDOW  # its own console, so Ctrl+C does not reach it
    # Files, as the child outlives this process and must not keep the caller's pipes open.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            [sys.executable, *python_arguments, "serve", "--temporary", "--json"],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            creationflags=creation_flags,
        )

        def check_process() -> bool:
            if process.poll() in (None, 0, EXIT_ALREADY_RUNNING):
                return process.returncode is None
            stdout.seek(0)
            stderr.seek(0)
            if reported_error := stdout.read():
                raise DeskhandError(json.loads(reported_error)["error"])
            detail = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise DeskhandError(
                f"The temporary app exited with status {process.returncode}. {detail}".strip()
            )

        assert process.stdin
        with process.stdin:
            yield check_process


def _create_startup_lock(paths: AppPaths) -> filelock.BaseFileLock:
    paths.create_data_directory()
    return filelock.FileLock(paths.data_directory / "startup.lock", timeout=0)


def _try_reserve(paths: AppPaths, startup_lock: filelock.BaseFileLock) -> bool:
    """Acquire `startup_lock` if it is free, and keep it. Return whether an app can start now."""
    try:
        if not startup_lock.is_locked:
            startup_lock.acquire()
        with filelock.FileLock(paths.lock, timeout=0):
            return True
    except filelock.Timeout:
        return False


def _sleep_before_retry(paths: AppPaths, deadline: float) -> None:
    if time.monotonic() > deadline:
        raise DeskhandError(
            f"The Deskhand process that uses {paths.data_directory} neither became ready nor exited "
            f"within {START_TIMEOUT_SECONDS} seconds. See {paths.log}."
        )
    time.sleep(POLL_SECONDS)


def request_json(method: str, path: str, /, **body: object) -> Json:
    """Make one request, to a temporary app if none is running."""
    with connect_or_start() as client:
        return client.request_json(method, path, body)
