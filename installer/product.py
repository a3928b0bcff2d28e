"""Product metadata and build paths, shared by all installers."""

import platform
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.version import Version

INSTALLER_DIRECTORY = Path(__file__).resolve().parent
ROOT = INSTALLER_DIRECTORY.parent
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))

NAME = "Deskhand"
VERSION: str = PYPROJECT["project"]["version"]
VERSION_NUMBERS = (*Version(VERSION).release, 0, 0, 0)[:4]
AUTHORS: str = PYPROJECT["project"]["authors"][0]["name"]
COPYRIGHT = next(line for line in (ROOT / "NOTICE").read_text("utf-8").splitlines() if "Copyright" in line)
MACHINE = platform.machine().lower()

BUILD = ROOT / "build" / sys.platform
DIST = ROOT / "dist"
# PyInstaller's output, which each installer packages.
BUNDLE = BUILD / ("Deskhand.app" if sys.platform == "darwin" else "deskhand")
NOTICES = BUILD / "THIRD-PARTY-NOTICES.txt"
LICENCE = BUILD / "LICENSE.txt"


def run_command(*command: str | Path) -> None:
    try:
        status = subprocess.call([str(part) for part in command])
    except FileNotFoundError:
        sys.exit(f"The build needs {command[0]}, which is not installed. See docs/install.md.")
    if status:  # omit the arguments, which may contain a signing password
        sys.exit(f"{command[0]} failed with status {status}.")
