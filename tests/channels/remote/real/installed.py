"""Runs the real agents with a scripted model, and with telemetry and updates disabled."""

import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import httpx
import psutil

from tests.support.app import wait_until
from tests.support.model import HANG, ScriptedModel, call
from tests.support.servers import Response

TOOLS_DIRECTORY = Path(__file__).parents[4] / ".tools/remote"
START_TIMEOUT_SECONDS = 240


class RemoteAgentModel(ScriptedModel):
    """Selects its reply from the text of the latest task."""

    def __init__(self):
        super().__init__(("completion", "tools", "vision"))
        self.chat = lambda request: "A title"
        self.assessment = self.step = self._reply_to_task  # any request that offers tools

    def handle_request(self, handler, data):
        if handler.path == "/api/tags":  # OpenClaw reads `name`, in both requests
            return Response(json.dumps({"models": [{"name": "scripted"}]})).send(handler)
        return super().handle_request(
            handler, '{"model": "scripted"}' if handler.path == "/api/show" else data
        )

    def _reply_to_task(self, request):
        task = re.findall(r"Task: (.*)", request.text)[-1]
        if task.startswith("Call") and f"Task: {task}" in request.new_text:
            _, tool, arguments = task.split(" ", 2)
            return [call(tool, **json.loads(arguments))]
        if task == "Name the code words":
            return " ".join(sorted(set(re.findall(r"Task: Code word (\w+)", request.text)))) or "None."
        if task == "Go in circles":
            return [call("get_current_time")]
        if task == "Look":
            return (
                "A picture." if re.search(r"iVBORw0KGgo|/9j/", json.dumps(request.messages)) else "Nothing."
            )
        error_response = Response('{"error": {"message": "No credit left"}}', 400)
        return {"Hang": HANG, "Say nothing": "", "Fail": error_response}.get(task, "All done.")


class InstalledAgent(contextlib.ExitStack):
    channel = "openclaw"

    def __init__(self, data_directory):
        super().__init__()
        assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"], (
            "Run these with `python -m tests.channels.remote.real`, which takes the network away."
        )
        self.home = data_directory
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(data_directory),
            "TMPDIR": str(data_directory),
            **self.offline_variables,
        }

    def __enter__(self):
        with contextlib.ExitStack() as cleanup_on_error:
            cleanup_on_error.callback(self.close)
            self.model = self.enter_context(RemoteAgentModel())
            self.log = self.enter_context((self.home / "program.log").open("w"))
            self.http = self.enter_context(httpx.Client(base_url=self.url, trust_env=False, timeout=60))
            self.start_agent()
            cleanup_on_error.pop_all()
        return self

    def build_config(self):
        return f'[openclaw]\nprogram = "{self.label.lower()}"\n'

    def spawn_command(self, *arguments):
        options = {"env": self.environment, "cwd": self.home, "stdin": subprocess.DEVNULL}
        return psutil.Popen([self.executable, *arguments], stdout=self.log, stderr=self.log, **options)

    def run_command(self, *arguments):
        assert self.spawn_command(*arguments).wait() == 0, self.log.name

    def start_server(self, readiness_path, *arguments):
        self.process = self.spawn_command(*arguments)
        self.callback(self.kill_server)

        def is_ready():
            assert self.process.poll() is None, self.log.name
            with contextlib.suppress(httpx.TransportError):
                return self.http.get(readiness_path).is_success

        wait_until(is_ready, START_TIMEOUT_SECONDS)

    def kill_server(self):
        processes = [self.process, *self.process.children(recursive=True)]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.communicate()


class QwenPaw(InstalledAgent):
    label, url, shell_tool = "QwenPaw", "http://127.0.0.1:8088", "execute_shell_command"
    executable = TOOLS_DIRECTORY / "qwenpaw/bin/qwenpaw"

    @property
    def offline_variables(self):
        return {"QWENPAW_TELEMETRY_DISABLED": "1", "QWENPAW_AUTH_ENABLED": "true"}

    def start_agent(self):
        self.run_command("init", "--defaults", "--accept-security")
        # By default, QwenPaw requires no token from loopback clients.
        settings = json.loads((file := self.home / ".qwenpaw/config.json").read_text())
        settings.setdefault("security", {})["allow_no_auth_hosts"] = []
        file.write_text(json.dumps(settings))
        self.start_server("/api/healthz", "app")
        model = {"id": "scripted", "name": "scripted", "supports_multimodal": True, "supports_image": True}
        provider = {"id": "scripted", "name": "scripted", "default_base_url": f"{self.model.url}/v1"}
        provider |= {"api_key": "none", "models": [model]}
        self.http.post("/api/models/custom-providers", json=provider).raise_for_status()
        # Must precede the first chat: a new installation defaults to a cloud model.
        active = {"provider_id": "scripted", "model": "scripted", "scope": "global"}
        self.http.put("/api/models/active", json=active).raise_for_status()
        account = self.http.post("/api/auth/register", json={"username": "test", "password": "test-password"})
        self.token = account.raise_for_status().json()["token"]


class OpenClaw(InstalledAgent):
    label, url, shell_tool = "OpenClaw", "http://127.0.0.1:18789", "exec"
    executable = TOOLS_DIRECTORY / "openclaw/node_modules/.bin/openclaw"
    token = "test-token-of-the-gateway"

    @property
    def offline_variables(self):
        return {
            f"OPENCLAW_{name}": "1"
            for name in ("NO_AUTO_UPDATE", "OFFLINE", "DISABLE_BONJOUR", "SKIP_CHANNELS")
        }

    def start_agent(self):
        settings = {
            "models": {"catalogRefresh": {"enabled": False}},
            "tools": {"exec": {"mode": "ask"}},
            "gateway": {"http": {"endpoints": {"responses": {"enabled": True}}}},
        }
        (self.home / ".openclaw").mkdir()
        (self.home / ".openclaw/openclaw.json").write_text(json.dumps(settings))
        self.run_command(
            *("onboard", "--non-interactive", "--accept-risk", "--skip-health", "--mode", "local"),
            *(
                "--auth-choice",
                "ollama",
                "--custom-base-url",
                self.model.url,
                "--custom-model-id",
                "scripted",
            ),
            *("--gateway-auth", "token", "--gateway-token", self.token),
        )
        self.start_server("/readyz", "gateway")

    def set_endpoint_enabled(self, on):
        self.run_command("config", "set", "gateway.http.endpoints.responses.enabled", json.dumps(on))
