"""Locates and downloads Playwright's Chromium, for a machine with no installed browser.

Both run Playwright in a child process. In a frozen build, installer/entry.py handles `-m` and `-c`.
"""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
lazy import psutil

from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text

_NO_CONSOLE: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_PRINT_EXECUTABLE_PATH = """
import sys
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    sys.stdout.buffer.write(playwright.chromium.executable_path.encode())
"""
_COMPLETION_MARKER = "INSTALLATION_COMPLETE"
_PROGRESS_PATTERN = re.compile(r"(\d+)% of ([\d.]+) MiB")
_NETWORK_ERROR_PATTERN = re.compile(r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|ETIMEDOUT|timed out")


def find_downloaded_browser() -> str | None:
    """Return the path of the downloaded executable, or None if there is none. Blocking."""
    if not any(_get_cache_directory().glob(f"chromium-*/{_COMPLETION_MARKER}")):
        return None
    result = subprocess.run(
        [_get_interpreter(), "-c", _PRINT_EXECUTABLE_PATH],
        cwd=Path(sys.executable).parent,  # `-c` imports from the working directory first
        env=_build_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
        creationflags=_NO_CONSOLE,
    )
    executable = Path(result.stdout.decode())
    # A download cancelled during extraction leaves the executable without the completion marker.
    is_complete = any((directory / _COMPLETION_MARKER).exists() for directory in executable.parents)
    return str(executable) if is_complete and executable.is_file() else None


async def download_browser(on_progress: Callable[[int, int], object]) -> str:
    """Download Chromium and return its executable path. Cancellation terminates the download.

    `on_progress` receives the downloaded and the total byte counts.
    """
    error_lines = []
    with tempfile.TemporaryDirectory(prefix="deskhand-", ignore_cleanup_errors=True) as temporary_directory:
        overrides = {
            "PLAYWRIGHT_SKIP_BROWSER_GC": "1",
            "TMPDIR": temporary_directory,
            "TEMP": temporary_directory,
        }
        process = await asyncio.create_subprocess_exec(
            *(_get_interpreter(), "-m", "playwright", "install", "--no-shell", "chromium"),
            cwd=Path(sys.executable).parent,  # `-m` imports from the working directory first
            env=_build_environment() | overrides,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            creationflags=_NO_CONSOLE,
        )
        try:
            assert process.stdout
            async for raw_line in process.stdout:
                line = raw_line.decode(errors="replace").strip()
                if progress := _PROGRESS_PATTERN.search(line):
                    total_bytes = int(float(progress[2]) * 2**20)
                    on_progress(total_bytes * int(progress[1]) // 100, total_bytes)
                elif "Error" in line:
                    error_lines.append(line)
                elif " downloaded to " in line:  # the next download is a video encoder, which is unused
                    break
        finally:
            _terminate_process_tree(process.pid)
            await process.communicate()
    if executable := await asyncio.to_thread(find_downloaded_browser):
        return executable
    cause = truncate_text(next(iter(error_lines), "The download ended early").removeprefix("Error: "), 300)
    advice = "Check the internet connection" if _NETWORK_ERROR_PATTERN.search(cause) else "Try again"
    raise DeskhandError(
        f"The browser could not be fetched ({cause}). {advice}, or install Chrome, Edge or Chromium."
    )


def _get_cache_directory() -> Path:
    """Return Playwright's browser cache directory.

    PLAYWRIGHT_BROWSERS_PATH="0" selects the package directory, which is read-only in an installed bundle, so
    that value is ignored.
    """
    configured_path = os.environ.get("PLAYWRIGHT_BROWSERS_PATH", "")
    default_path = platformdirs.user_cache_path("ms-playwright", appauthor=False, opinion=False)
    return default_path if configured_path in ("", "0") else Path(configured_path).absolute()


def _build_environment() -> dict[str, str]:
    return {**os.environ, "PLAYWRIGHT_BROWSERS_PATH": str(_get_cache_directory())}


def _get_interpreter() -> str:
    """On Windows, return the console executable: under a windowed one, Node.js opens a console window."""
    path = Path(sys.executable)
    return str(path.with_stem(path.stem.removesuffix("w")) if sys.platform == "win32" else path)


def _terminate_process_tree(pid: int) -> None:
    """Terminate the installer `pid` before its download subprocesses, so that it cannot respawn them."""
    with contextlib.suppress(psutil.NoSuchProcess):
        installer = psutil.Process(pid)
        for process in (installer, *installer.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
