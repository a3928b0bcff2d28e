"""Import order determines the time until the tray icon appears, and the idle memory use."""

import json
import os
import subprocess
import sys

from tests.support.app import build_environment

IMPORT_PROBE_SCRIPT = """
import json, sys
def note(*names):
    for name in names:
        __import__(name)
    print(json.dumps([name for name, module in sys.modules.items() if module]))
note("app.__main__")
note("app.ui.application")
sys.modules.update(dict.fromkeys(sys.modules["app.ui.application"].BLOCKED_MODULES))
note("app.ui.lifecycle", "app.runtime")
from app.runtime import start_runtime
from app.system.paths import AppPaths
with start_runtime(AppPaths.from_environment()) as runtime:
    runtime.agent.run_blocking(runtime.agent.refresh_channels())
    note()
note("app.models.service_model", "app.mcp.client.transports")
"""
LAZY_MODULES = {"playwright", "mcp", "ollama", "openai", "httpx", "httpx2", "numpy", "PIL"}
LAZY_MODULES |= {"openpyxl", "lxml", "markdown_it", "jsonschema", "keyring", "cryptography"}
LAZY_MODULES |= {"xa11y", "pyautogui", "genai_prices", "tomlkit", "psutil", "pydantic_ai"}


def test_each_startup_stage_imports_only_required_modules(tmp_path, model):
    printed = subprocess.check_output(
        [sys.executable, "-c", IMPORT_PROBE_SCRIPT], env=os.environ | build_environment(tmp_path, model)
    )
    command, icon, ready, idle, everything = (set(json.loads(line)) for line in printed.splitlines())
    assert not command & {"PySide6", "pydantic", "asyncio"}
    assert not icon & {"pydantic", "asyncio", "sqlite3"}
    assert not ready & LAZY_MODULES
    assert idle & LAZY_MODULES == {"ollama", "httpx"}
    assert {"pydantic_ai", "mcp"} <= everything
