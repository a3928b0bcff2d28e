"""Set up Deskhand from a fresh clone, then run it or its tests.

    python installer/bootstrap.py run [ARGUMENTS]     the tray app, or a `deskhand` command
    python installer/bootstrap.py test [ARGUMENTS]    the tests; the arguments go to pytest

Runs on Python 3.8 or later with only the standard library, and fetches the Python that Deskhand needs.
Every step first checks whether it is needed.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / SCRIPTS / "python"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
UV_VERSION = "0.14.0"

# Mostly what Qt needs beyond its wheel. Ubuntu 24.04 renamed some; the old names still install.
RUN_PACKAGES = [
    *("libegl1", "libgl1", "libglib2.0-0", "libdbus-1-3", "libfontconfig1", "fonts-dejavu-core"),
    *("libxkbcommon-x11-0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1"),
    *("libxcb-randr0", "libxcb-render-util0", "libxcb-shape0", "libxcb-xkb1", "libatomic1"),
    "libglib2.0-bin",  # gio, which names the program for a document
]
PYTEST_PARALLEL_OPTIONS = ["--numprocesses", "3", "--dist", "loadfile", "--no-loadscope-reorder"]
TEST_PACKAGES = [
    *("xvfb", "xdotool", "openbox", "trayer", "dbus", "at-spi2-core", "gnome-keyring", "x11-xkb-utils"),
    *("xclip", "xterm", "mousepad", "galculator", "libreoffice-calc", "libreoffice-gtk3"),
    *("libreoffice-writer", "thunar", "featherpad"),
]


def run_command(*command: str | Path, **environment: str) -> None:
    if subprocess.call([str(part) for part in command], cwd=ROOT, env={**os.environ, **environment}):
        sys.exit(f"Set-up failed at: {' '.join(map(str, command))}")


def has_apt() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-query"))


def install_packages(packages: list[str]) -> None:
    if not has_apt():
        return
    listing = subprocess.check_output(["dpkg-query", "-W", "-f=${db:Status-Abbrev} ${Package}\n"], text=True)
    installed = {re.sub("t64$", "", line.split()[1]) for line in listing.splitlines() if line[1:2] == "i"}
    if missing := [package for package in packages if package not in installed]:
        print(f"Installing system packages: {' '.join(missing)}", flush=True)
        is_root = sys.platform != "win32" and os.geteuid() == 0
        if not is_root and not shutil.which("sudo"):
            sys.exit(f"Ask an administrator to run: apt-get install {' '.join(missing)}")
        apt = [*([] if is_root else ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        run_command(*apt, "update")
        run_command(*apt, "install", "-y", "--no-install-recommends", *missing)


def find_uv() -> str:
    uv_environment = ROOT / ".tools" / "uv"
    if executable := shutil.which("uv") or shutil.which("uv", path=uv_environment / SCRIPTS):
        return executable
    if subprocess.call([sys.executable, "-c", "import ensurepip"], stderr=subprocess.DEVNULL):
        install_packages(["python3-venv"])
    run_command(sys.executable, "-m", "venv", uv_environment)
    run_command(uv_environment / SCRIPTS / "python", "-m", "pip", "install", "--quiet", f"uv=={UV_VERSION}")
    return str(uv_environment / SCRIPTS / "uv")


def require_python(uv: str) -> None:
    """Find the Python that Deskhand needs, or have uv download it."""
    if not subprocess.call(
        [uv, "python", "find", PYTHON_VERSION], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ):
        return
    print(f"Fetching Python {PYTHON_VERSION}", flush=True)
    if subprocess.call([uv, "python", "install", "--no-bin", PYTHON_VERSION]):
        sys.exit(
            f"Deskhand needs Python {PYTHON_VERSION}. This is Python {sys.version.split()[0]}, and "
            f"{PYTHON_VERSION} could not be fetched. Install it from https://www.python.org/downloads/ "
            "and run this script with it."
        )


def install_environment(*, with_tests: bool) -> None:
    inputs = [str(ROOT).encode(), *((ROOT / name).read_bytes() for name in ("uv.lock", "pyproject.toml"))]
    digest = hashlib.sha256(b"".join(inputs)).hexdigest()
    stamp_file = ENVIRONMENT / "bootstrap.stamp"
    installed_digest = stamp_file.read_text() if stamp_file.exists() and shutil.which(PYTHON) else ""
    if installed_digest == f"{digest} tests" or (installed_digest == digest and not with_tests):
        return
    sync_options = [] if with_tests else ["--no-dev", "--inexact"]
    uv = find_uv()
    # --python overrides UV_PYTHON. sys.executable is passed as a path, because it may not be on PATH.
    is_current = "{}.{}".format(*sys.version_info) == PYTHON_VERSION
    if not is_current:
        require_python(uv)
    sync_options += ["--python", sys.executable if is_current else PYTHON_VERSION]
    run_command(
        uv, "sync", "--frozen", "--compile-bytecode", *sync_options, UV_PROJECT_ENVIRONMENT=str(ENVIRONMENT)
    )
    stamp_file.write_text(f"{digest} tests" if with_tests else digest)


def install_browser() -> None:
    probe = "from app.screens.browser.executable import find_installed_browser as find; exit(not find())"
    if os.environ.get("DESKHAND_BROWSER") or not subprocess.call([str(PYTHON), "-c", probe], cwd=ROOT):
        return
    # Debian keeps its Chromium up to date. Ubuntu's is a snap, which cannot use Deskhand's profile.
    if has_apt() and "\nID=debian" in Path("/etc/os-release").read_text():
        install_packages(["chromium", "chromium-sandbox"])
    elif not (stamp_file := ENVIRONMENT / "browser.stamp").exists():
        run_command(
            PYTHON, "-m", "playwright", "install", "--no-shell", *["--with-deps"] * has_apt(), "chromium"
        )
        stamp_file.touch()


def main() -> None:
    mode, *arguments = sys.argv[1:] or [""]
    if mode not in ("run", "test"):
        sys.exit(__doc__)
    is_test_mode = mode == "test"
    install_packages(RUN_PACKAGES + TEST_PACKAGES * is_test_mode)
    install_environment(with_tests=is_test_mode)
    install_browser()
    if is_test_mode:
        os.chdir(ROOT)
        arguments = arguments or PYTEST_PARALLEL_OPTIONS
    command = [str(ENVIRONMENT / SCRIPTS / ("pytest" if is_test_mode else "deskhand")), *arguments]
    if os.name == "nt":  # on Windows, os.execv returns control to the shell immediately
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
