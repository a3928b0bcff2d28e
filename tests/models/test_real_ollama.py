"""A real Ollama with a tiny model. It proves the protocol, not that tasks succeed."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from app.config.settings import ModelSettings
from app.models.model import ContextOverflowError, Message, ModelError, ModelInfo, ModelRequest
from app.models.ollama import OllamaModel
from app.models.ollama_library import pull_model
from app.screens.browser.executable import find_installed_browser
from tests.support.app import launch_runtime, wait_until
from tests.support.downloads import ModelRegistry
from tests.support.settings import list_model_rows, open_first_run
from tests.support.window import open_ui

WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML = """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
WITH_TOOLS = """{{- if .Tools }}<|im_start|>system
Tools: {{ range .Tools }}{{ .Function.Name }} {{ end }}<|im_end|>
{{ end }}{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""  # noqa: E501

pytestmark = [
    pytest.mark.skipif(
        not shutil.which("ollama") and not os.environ.get("CI"), reason="Ollama is not installed"
    ),
    pytest.mark.timeout(400),
]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with ModelRegistry(tmp_path_factory.mktemp("registry")) as server:
        yield server


@pytest.fixture(scope="module")
def ollama(tmp_path_factory, registry):
    from huggingface_hub import snapshot_download

    directory = tmp_path_factory.mktemp("ollama")
    cached = snapshot_download(
        WEIGHTS, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["*/*"]
    )
    shutil.copytree(cached, directory / "weights")  # Ollama does not follow the cache's links
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    environment = {
        **os.environ,
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(directory / "models"),
        "HOME": str(directory),
        "OLLAMA_NO_CLOUD": "1",
        "SSL_CERT_FILE": str(registry.certificate),
    }
    popen_options = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], **popen_options) as server:
        try:
            wait_until(lambda: subprocess.call(["ollama", "list"], **popen_options) == 0)
            for name, template in (("plain", CHATML), ("tooled", WITH_TOOLS)):
                parameters = 'PARAMETER stop "<|im_end|>"\nPARAMETER temperature 0\nPARAMETER seed 1'
                parameters += "\nPARAMETER num_thread 1"  # extra threads busy-wait under CPU contention
                (directory / "Modelfile").write_text(
                    f'FROM ./weights\nTEMPLATE """{template}"""\n{parameters}'
                )
                subprocess.check_call(["ollama", "create", name], cwd=directory, **popen_options)
            yield url
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("provider", "name", "path"),
    [("ollama", "plain", ""), ("ollama", "tooled", ""), ("openai", "tooled", "/v1")],
)
def test_chat_assessment_and_loop_steps(ollama, tmp_path, monkeypatch, provider, name, path):
    monkeypatch.setattr(ModelInfo, "reply_tokens", 48)  # this model often writes until it is cut off
    config = f"""
        model.provider = "{provider}"
        model.name = "{name}"
        model.url = "{ollama + path}"
        model.context = 4096
        model.tool_calls = "native"  # if the model has them
        limits.steps = 2
        limits.answer_seconds = 0.1
        # Whatever the model makes up, this browser can reach nothing.
        browser.executable = '{tmp_path / "browser"}'"""
    wrapper = tmp_path / "browser"
    wrapper.write_text(
        f'#!/bin/sh\nexec "{find_installed_browser()}" --host-resolver-rules="MAP * ~NOTFOUND" "$@"\n'
    )
    wrapper.chmod(0o755)
    with launch_runtime(tmp_path / "home", config=config) as api:
        assert api.enable_browser()["capabilities"]["browser_use"]["ready"]
        turn = api.send_message("Hello!")
        assert turn["reply"]
        # The model's judgement may fail in any way, but not the request.
        assert not re.search("Ollama|answer|unexpected error|does not fit", turn["problem"] or "")
        api.post("agent/stop")
        task = api.wait_for_status(api.submit_task("Say hello."), timeout=300)
        assert task["steps"] or "cut off" in task["error"], task["error"]
        assert task["usage"]["input_tokens"] > 100
        assert task["usage"]["output_tokens"] > 0
        if name == "plain":  # the schema leaves the model no way to name another tool
            assert not any("There is no tool" in step["output"] for step in task["steps"])


async def test_prompt_is_never_truncated_silently(ollama):
    model = OllamaModel(ModelSettings(name="plain", url=ollama, context=2048))
    old = [Message(role, "word " * 600) for role in ("user", "assistant") * 2]
    for messages in ([*old, Message("user", "Hi")], [Message("user", "word " * 3000)]):
        with pytest.raises(ContextOverflowError):
            await model.generate_reply(ModelRequest(messages, (), require_call=False, thinking=None))
    await model.close_connection()


def test_first_run_lists_and_tests_its_models(qapp, ollama, tmp_path):
    with launch_runtime(tmp_path, OLLAMA_HOST=ollama) as api, open_ui(api.runtime) as ui:
        picker = open_first_run(ui).model.picker
        rows = ui.wait_until(lambda: list_model_rows(picker.ollama))
        assert rows[0] == ("tooled:latest", "Yes", "No") and ("plain:latest", "No", "No") in rows
        # Only the schema can make a model this small call a tool.
        picker.ollama.list.setCurrentItem(
            picker.ollama.list.topLevelItem(rows.index(("plain:latest", "No", "No")))
        )
        ui.perform_action(picker.test_button.click)
        ui.wait_until(lambda: "Testing" not in picker.test_result.get_text(), 300)
        assert picker.test_result.get_text().startswith(("It works. plain:latest", "plain:latest answered"))


@pytest.mark.skipif(sys.platform != "linux", reason="only there does Ollama read SSL_CERT_FILE")
async def test_pull_reports_progress_and_unknown_model_names(ollama, registry):
    reports = []
    await pull_model(
        ollama, f"127.0.0.1:{registry.port}/library/small", lambda *report: reports.append(report)
    )
    assert reports[-1] == (registry.size, registry.size)
    with pytest.raises(ModelError, match="no model of that name"):
        await pull_model(ollama, f"127.0.0.1:{registry.port}/library/absent", print)
