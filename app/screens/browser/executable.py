"""Finds an installed Chrome, Edge or Chromium executable."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

_COMMANDS = ("google-chrome", "google-chrome-stable", "microsoft-edge", "chromium", "chromium-browser")
_MACOS_APPLICATIONS = ("Google Chrome", "Microsoft Edge", "Chromium")
_WINDOWS_PATHS = (
    "Google/Chrome/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
    "Chromium/Application/chrome.exe",
)


def _generate_candidates() -> Iterator[str]:
    yield from _COMMANDS
    for name in _MACOS_APPLICATIONS:
        for directory in (Path("/Applications"), Path.home() / "Applications"):
            yield str(directory / f"{name}.app/Contents/MacOS/{name}")
    for executable in _WINDOWS_PATHS:
        for variable in ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA"):
            if root := os.environ.get(variable):
                yield str(Path(root, executable))


def _is_snap(executable: str) -> bool:
    """A snap cannot use a profile in a hidden directory. Ubuntu's chromium-browser wraps the snap."""
    with Path(executable).open("rb") as file:
        return executable.startswith("/snap/") or b"/snap/bin/" in file.read(4096)


def find_installed_browser() -> str | None:
    executables = (shutil.which(candidate) for candidate in _generate_candidates())
    return next((executable for executable in executables if executable and not _is_snap(executable)), None)
