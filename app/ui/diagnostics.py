"""Builds diagnostics for a bug report from an allowlist of fields, so that they contain no secrets."""

import asyncio
import contextlib
import platform
import re
from importlib import metadata
from pathlib import Path

from app.config.settings import Tier
from app.protocol.channels import CHANNEL_LABELS
lazy from app.runtime import Runtime

PACKAGES = ("deskhand", "PySide6-Essentials", "playwright", "mcp", "ollama", "openai", "xa11y")
MAX_LOG_LINES = 80
MAX_TASKS = 10
_TIERS: tuple[Tier, ...] = ("local", "frontier")
# Log messages may quote a page or a program, so only timestamps, source locations and error types are
# included.
_ENTRY = re.compile(r"\d{4}-\d\d-\d\d [\d:,]+ [A-Z]+ [\w.]+(?=:)")
_FRAME = re.compile(r'[ |]+File ".*?(\w+[/\\]\w+\.py)", line (\d+), in ([\w<>]+)$')
_ERROR = re.compile(r"[ |]*((?:\w+\.)*[A-Z][A-Za-z]*(?:Error|Exception|Group))(?::|$)")


async def build_diagnostics_report(runtime: Runtime, display: str) -> str:
    settings, state = runtime.settings, await runtime.agent.get_state()
    lines = [*await asyncio.to_thread(_list_versions), f"Display: {display}", ""]
    for tier in _TIERS:
        model = settings.get_model_settings(tier)
        lines.append(f"Model of the {tier} tier: {model.provider}, {model.name or 'chosen automatically'}")
    browser = settings.browser
    lines += [
        f"Browser: headless {browser.headless}, sandbox {browser.sandbox}, attached {bool(browser.cdp_url)}",
        "Limits: " + ", ".join(f"{name} {value}" for name, value in settings.limits),
        "",
        f"Agent: {'on' if state.analyzer_enabled else 'off'}",
    ]
    for channel, capability in state.capabilities.items():
        status_text = (
            f"on, {'ready' if capability.ready else 'not ready'}"
            if state.is_channel_enabled(channel)
            else "off"
        )
        lines.append(f"{CHANNEL_LABELS[channel]}: {status_text}")
    lines += ["", "Last tasks:"]
    for task in await runtime.agent.list_tasks(MAX_TASKS):
        lines.append(
            f"{task.channel} {task.status}, {task.step_count} steps, {task.usage.total_tokens} tokens"
        )
    lines += ["", "Log, without its messages:", *await asyncio.to_thread(_summarize_log, runtime.paths.log)]
    return await runtime.preferences.redact_secrets("\n".join(lines))


def _list_versions() -> list[str]:
    lines = [f"System: {platform.platform()}", f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            lines.append(f"{package} {metadata.version(package)}")
    return lines


def _summarize_log(log_path: Path) -> list[str]:
    summary_lines = []
    with contextlib.suppress(OSError):
        for line in log_path.read_text(encoding="utf-8", errors="replace").splitlines():
            if entry := _ENTRY.match(line):
                summary_lines.append(entry[0])
            elif frame := _FRAME.match(line):
                summary_lines.append("    {}:{} in {}".format(*frame.groups()))
            elif error := _ERROR.match(line):
                summary_lines.append(f"    {error[1]}")
    return summary_lines[-MAX_LOG_LINES:]
