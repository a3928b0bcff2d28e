"""Installs QwenPaw and OpenClaw, and tests against them in a network that has only loopback. For Linux.

python -m tests.channels.remote.real [pytest options]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.channels.remote.real.installed import TOOLS_DIRECTORY

QWENPAW = "qwenpaw==2.2.2.post1"
OPENCLAW = "openclaw@2026.9.6"


def install_package(package, *commands):
    marker_file = TOOLS_DIRECTORY / f"{package}.done"
    if not marker_file.exists():
        for command in commands:
            subprocess.run(command, check=True)
        marker_file.touch()


def has_node():
    if not shutil.which("node"):
        return False
    version = subprocess.check_output(["node", "--version"], text=True)
    return [int(part) for part in version.lstrip("v").split(".")[:2]] >= [24, 16]


def main():
    if missing := [program for program in ("uv", "unshare", "ip") if not shutil.which(program)]:
        sys.exit(f"These tests need Linux with uv, util-linux and iproute2. Missing: {', '.join(missing)}.")
    TOOLS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    os.environ["PATH"] = f"{TOOLS_DIRECTORY / 'node/bin'}{os.pathsep}{os.environ['PATH']}"
    if not has_node():
        if not shutil.which("micromamba"):
            sys.exit("OpenClaw needs Node.js 24.16 or newer. Install it, or micromamba, which will fetch it.")
        install_package(
            "node24",
            ["micromamba", "create", "-y", "-p", TOOLS_DIRECTORY / "node", "-c", "conda-forge", "nodejs=24"],
        )
    install_package(
        QWENPAW,
        ["uv", "venv", "--allow-existing", "--python", sys.executable, TOOLS_DIRECTORY / "qwenpaw"],
        ["uv", "pip", "install", "--python", TOOLS_DIRECTORY / "qwenpaw/bin/python", QWENPAW],
    )
    install_package(
        OPENCLAW,
        [
            "npm",
            "install",
            "--prefix",
            TOOLS_DIRECTORY / "openclaw",
            "--ignore-scripts",
            "--no-audit",
            OPENCLAW,
        ],
    )
    tests = [sys.executable, "-m", "pytest", str(Path(__file__).with_name("checks.py")), *sys.argv[1:]]
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    os.execvp("unshare", [*isolated, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *tests])


main()
