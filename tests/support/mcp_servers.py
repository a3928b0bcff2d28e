"""MCP's own reference servers, installed with npm on first use."""

import os
import shutil
import subprocess
from pathlib import Path

import filelock
import pytest

from app.mcp.client.records import StdioTarget

INSTALL_DIRECTORY = Path(__file__).parents[2] / ".tools" / "mcp"
VERSION = "2026.8.31"
SERVER_NAMES = ("filesystem", "everything")


def install_reference_server(name, *arguments):
    """Returns the target for `name`: "everything", or "filesystem" with directories as `arguments`."""
    node, npm = shutil.which("node"), shutil.which("npm")
    if not (node and npm):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The reference MCP servers need Node.js.")
    INSTALL_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(INSTALL_DIRECTORY / "lock"):
        if not (marker_file := INSTALL_DIRECTORY / f"installed-{VERSION}").exists():
            packages = [
                f"@modelcontextprotocol/server-{server_name}@{VERSION}" for server_name in SERVER_NAMES
            ]
            options = [
                "--prefix",
                INSTALL_DIRECTORY,
                "--no-audit",
                "--no-fund",
                "--ignore-scripts",
                "--silent",
            ]
            subprocess.run([npm, "install", *options, *packages], check=True)
            marker_file.touch()
    script = (
        INSTALL_DIRECTORY / "node_modules" / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    )
    return StdioTarget(node, [str(script), *map(str, arguments)])
