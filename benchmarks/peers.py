"""The peers of the browser benchmark, installed from their packages and given the same workload."""

import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from app.screens.browser.executable import find_installed_browser
from tests.support.servers import Response, Server

PEERS_DIRECTORY = Path(__file__).parent.parent / ".tools" / "peers"
PYTHON = PEERS_DIRECTORY / "browser-use" / "bin" / "python"
NODE_BIN_DIRECTORY = PEERS_DIRECTORY / "node_modules" / ".bin"
BROWSER_ARGUMENTS = ["--no-sandbox", "--disable-background-networking"]

BROWSER_USE_SCRIPT = """
import asyncio, json, sys
from browser_use import Agent, BrowserProfile, ChatOllama
model, url, profile, options = json.loads(sys.argv[1])
agent = Agent(
    "Use the page", ChatOllama("scripted", host=model), browser_profile=BrowserProfile(**profile),
    initial_actions=[{"navigate": {"url": url}}], use_judge=False, **options,
)
asyncio.run(agent.run())
"""
OFFLINE_VARIABLES = {
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_CLOUD_SYNC": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
    "BROWSER_USE_DISABLE_EXTENSIONS": "1",
    "SKIP_LLM_API_KEY_VERIFICATION": "true",
}
ZERO_WAIT_OPTIONS = dict.fromkeys(
    ["minimum_wait_page_load_time", "wait_for_network_idle_page_load_time", "wait_between_actions"], 0
)


@dataclass
class Workload:
    url: str
    actions: list  # of (kind, the element's name, text)


@dataclass
class Measurement:
    seconds: list = field(default_factory=list)
    prompts: list = field(default_factory=list)


def install_browser_use():
    if not PYTHON.exists():
        # browser-use has no build for Python 3.15.
        subprocess.check_call(["uv", "venv", "-q", "--python", "3.14", PYTHON.parent.parent])
        subprocess.check_call(["uv", "pip", "install", "-q", "--python", PYTHON, "browser-use==0.13.14"])


def install_peers():
    install_browser_use()
    if not NODE_BIN_DIRECTORY.exists():
        subprocess.check_call(
            [
                "npm",
                "install",
                "--silent",
                "--prefix",
                PEERS_DIRECTORY,
                "@playwright/mcp@0.0.88",
                "agent-browser@0.27",
            ]
        )
    fastest = {"flash_mode": True, "use_vision": False}
    return {
        "browser-use, default": partial(measure_browser_use, {}, {}),
        "browser-use, flash, no vision, no waits": partial(
            measure_browser_use, {**ZERO_WAIT_OPTIONS, "highlight_elements": False}, fastest
        ),
        "Playwright MCP, default": partial(measure_playwright_mcp, []),
        "Playwright MCP, no settling": partial(measure_playwright_mcp, ["--timeout-settle", "0"]),
        "agent-browser": measure_agent_browser,
    }


class _BrowserUseModel(Server):
    def __init__(self, workload):
        super().__init__()
        self.run, self._actions, self._reply_time = Measurement(), iter(workload.actions), None

    def handle_request(self, handler, body):
        if self._reply_time:
            self.run.seconds.append(time.perf_counter() - self._reply_time)
        self.run.prompts.append(text := "\n".join(m.get("content", "") for m in json.loads(body)["messages"]))
        inputs, buttons = (re.findall(rf"\[(\d+)\]<{tag}", text) for tag in ("input", "button"))
        match next(self._actions, None):
            case None:
                action = {"done": {"text": "Done.", "success": True}}
            case ("scroll", _, _):
                action = {"scroll": {"down": True, "pages": 1}}
            case ("click", _, _):
                action = {"click": {"index": int(buttons[-1])}}
            case (_, name, typed):
                action = {"input": {"index": int(inputs[-2 if name == "Name" else -1]), "text": typed}}
        self._reply_time = time.perf_counter()
        build_browser_use_reply([action]).send(handler)


def build_browser_use_reply(actions):
    content = json.dumps({"evaluation_previous_goal": "", "memory": "", "next_goal": "", "action": actions})
    return Response(json.dumps({"message": {"role": "assistant", "content": content}, "done": True}))


def build_browser_use_profile():
    launch = {"executable_path": find_installed_browser(), "headless": True, "args": BROWSER_ARGUMENTS}
    return {**launch, "viewport": {"width": 1280, "height": 800}, "user_data_dir": None}


def run_browser_use(model, url, profile, options):
    with tempfile.TemporaryDirectory() as config_directory:
        command = [
            PYTHON,
            "-c",
            BROWSER_USE_SCRIPT,
            json.dumps([model.url, url, {**build_browser_use_profile(), **profile}, options]),
        ]
        environment = {**os.environ, **OFFLINE_VARIABLES, "XDG_CONFIG_HOME": config_directory}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == 0 and "ERROR" not in result.stderr, result.stderr


def measure_browser_use(profile, options, workload):
    with _BrowserUseModel(workload) as model:
        run_browser_use(model, workload.url, profile, options)
        return model.run


def _measure_actions(workload, snapshot, perform_action):
    """Measure a peer that is a tool set. `perform_action` returns the snapshot that a model would read."""
    measurement = Measurement()
    for kind, name, text in workload.actions:
        ref = re.search(rf'"{name}\s*".*?ref=(\w+)', snapshot)[1] if name else None
        start_time = time.perf_counter()
        snapshot = perform_action(kind, ref, text)
        measurement.seconds.append(time.perf_counter() - start_time)
    return measurement


def measure_playwright_mcp(flags, workload):
    command = [
        NODE_BIN_DIRECTORY / "playwright-mcp",
        "--headless",
        "--isolated",
        "--no-sandbox",
        "--viewport-size",
        "1280x800",
    ]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            [*command, "--executable-path", find_installed_browser(), *flags],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server,
    ):

        def send_request(method, **params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=server.stdin,
                flush=True,
            )
            return next(reply["result"] for reply in map(json.loads, server.stdout) if "result" in reply)

        def call_tool(name, **arguments):
            result = send_request("tools/call", name=f"browser_{name}", arguments=arguments)
            assert not result.get("isError"), result
            return result["content"][0]["text"]

        def read_snapshot(reply):
            # An action's snapshot comes as a file, or not at all.
            file = re.search(r"\[Snapshot\]\((.+)\)", reply)
            return Path(directory, file[1]).read_text() if file else call_tool("snapshot")

        def perform_action(kind, ref, text):
            if kind == "scroll":
                return read_snapshot(call_tool("press_key", key="PageDown"))
            return read_snapshot(call_tool(kind, target=ref, **({"text": text} if text else {})))

        send_request(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": "b", "version": "1"},
        )
        measurement = _measure_actions(
            workload, read_snapshot(call_tool("navigate", url=workload.url)), perform_action
        )
        call_tool("close")
    return measurement


def measure_agent_browser(workload):
    environment = {
        **os.environ,
        "AGENT_BROWSER_EXECUTABLE_PATH": find_installed_browser(),
        "AGENT_BROWSER_ARGS": ",".join(BROWSER_ARGUMENTS),
        "AGENT_BROWSER_SESSION": f"benchmark-{os.getpid()}",
    }

    def run_cli(*arguments):
        return subprocess.check_output(
            [NODE_BIN_DIRECTORY / "agent-browser", *arguments], env=environment, text=True
        )

    def perform_action(kind, ref, text):
        action = {"scroll": "scroll down 720", "click": f"click @{ref}", "type": f"fill @{ref} {text}"}[kind]
        return run_cli("batch", "--bail", action, "snapshot")  # one batch call is its fastest mode

    run_cli("open", workload.url)
    try:
        return _measure_actions(workload, run_cli("snapshot"), perform_action)
    finally:
        run_cli("close")
