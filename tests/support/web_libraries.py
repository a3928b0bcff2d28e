"""The npm packages listed in tests/web/package.json, for test pages that use real JavaScript libraries."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

PROJECT_DIRECTORY = Path(__file__).parents[1] / "web"
MODULES_DIRECTORY = PROJECT_DIRECTORY / "node_modules"


def run_node_tool(name, *arguments, stdin=None):
    """Returns the stdout of `name`, run in tests/web. Skips the test if it is not on PATH, except in CI."""
    executable = shutil.which(name)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH: install Node.js 26")
    process = subprocess.run(
        [executable, *arguments], cwd=PROJECT_DIRECTORY, input=stdin, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, f"{name} exited with status {process.returncode}: {process.stderr}"
    return process.stdout


@functools.cache
def install_libraries():
    """Runs `npm ci` unless node_modules matches the lock file. Returns the path of node_modules."""
    lock_file = PROJECT_DIRECTORY / "package-lock.json"
    installed_lock_file = MODULES_DIRECTORY / ".installed-lock.json"
    with FileLock(PROJECT_DIRECTORY / ".install.lock"):  # xdist workers share the directory
        if not installed_lock_file.exists() or installed_lock_file.read_bytes() != lock_file.read_bytes():
            run_node_tool("npm", "ci", "--no-audit", "--no-fund")
            shutil.copyfile(lock_file, installed_lock_file)
    return MODULES_DIRECTORY


def serve_libraries(site):
    """Makes `site` serve node_modules at its root, as in `<script src=/jquery/dist/jquery.js>`."""
    site.directory = install_libraries()


@functools.cache
def bundle_jsx(source):
    """Returns one script with the JSX module `source` and everything that it imports."""
    install_libraries()
    options = ["--bundle", "--loader=jsx", "--jsx=automatic", "--minify", "--log-level=error"]
    return run_node_tool("npm", "exec", "--no", "--", "esbuild", *options, stdin=source)
