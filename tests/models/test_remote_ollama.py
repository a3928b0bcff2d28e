"""A real Ollama with a remote model under an alias. The remote host is a loopback mock."""

import json
import os
import shutil
import socket
import subprocess

import httpx
import pytest

from app.config.settings import ModelSettings
from app.models.model import Message, ModelError, ModelRequest, ToolSpec
from app.models.ollama import OllamaModel
from app.models.ollama_library import list_installed_models
from tests.support.app import launch_runtime, wait_until
from tests.support.model import ScriptedModel
from tests.support.servers import Response, Site

pytestmark = pytest.mark.skipif(
    not shutil.which("ollama") and not os.environ.get("CI"), reason="Ollama is not installed"
)


@pytest.fixture(scope="module")
def remote_host():
    with ScriptedModel() as server:
        server.models = {"big": ["completion", "tools"]}
        reply = {
            "message": {"role": "assistant", "content": "Ordered"},
            "done": True,
            "done_reason": "stop",
            "eval_count": 1,
        }
        server.step = server.chat = server.assessment = lambda request: Response(json.dumps(reply))
        yield server


@pytest.fixture(scope="module")
def ollama_url(tmp_path_factory, remote_host):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with Site() as proxy:  # refuses the requests that Ollama makes to ollama.com at startup
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(tmp_path_factory.mktemp("ollama")),
            "OLLAMA_HOST": url,
            "OLLAMA_REMOTES": "127.0.0.1",
            "HTTPS_PROXY": proxy.url,
        }
        options = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(["ollama", "serve"], **options) as server:
            try:
                wait_until(lambda: subprocess.call(["ollama", "list"], **options) == 0)
                body = {
                    "model": "work",
                    "from": "big",
                    "remote_host": remote_host.url,
                    "info": {"capabilities": ["completion", "tools"]},
                }
                httpx.post(f"{url}/api/create", json=body, trust_env=False).raise_for_status()
                yield url
            finally:
                server.terminate()


async def test_remote_model_is_listed_and_never_selected_automatically(ollama_url):
    assert [(model.name, model.is_remote) for model in await list_installed_models(ollama_url)] == [
        ("work:latest", True)
    ]
    with pytest.raises(ModelError, match="no chat model"):
        await OllamaModel(ModelSettings(url=ollama_url)).refresh_info()


async def test_chat_request_keeps_truncate_and_nested_schemas(ollama_url, remote_host):
    item_schema = {"type": "object", "properties": {"größe": {"type": "integer"}}}
    tool = ToolSpec("order", "Order it.", {"type": "object", "properties": {"item": item_schema}})
    model = OllamaModel(ModelSettings(url=ollama_url, name="work"))
    assert (
        await model.generate_reply(ModelRequest([Message("user", "Größe 5")], [tool], False, None))
    ).message.text == "Ordered"
    body = remote_host.requests[-1].body
    assert body["truncate"] is False
    assert body["messages"][-1]["content"] == "Größe 5"
    assert body["tools"][0]["function"]["parameters"]["properties"]["item"] == item_schema


@pytest.mark.parametrize(("provider", "path"), [("ollama", ""), ("openai", "/v1")])
def test_remote_model_counts_as_cloud_usage_and_is_capped(ollama_url, tmp_path, provider, path):
    config = f"""model = {{ provider = "{provider}", name = "work", url = "{ollama_url}{path}" }}
        limits.cloud_tokens_per_day = 1"""
    with launch_runtime(tmp_path, config=config) as api:
        assert api.send_message("Hello")["reply"]
        assert [row["cloud"] for row in api.get("agent/usage")["usage"]] == [True]
        assert "cloud_tokens_per_day" in api.post_expecting_error(
            "chat/c/messages", 502, text="Again", wait=True
        )


@pytest.mark.parametrize("name", ["work", "embedder:cloud"])
def test_indexed_files_are_not_sent_to_a_remote_model(ollama_url, remote_host, tmp_path, name):
    (documents := tmp_path / "documents").mkdir()
    (documents / "soup.md").write_text("Soup needs salt.")
    request_count = len(remote_host.requests)
    config = f'knowledge = {{ embedding_model = "{name}", embedding_url = "{ollama_url}" }}'
    with launch_runtime(tmp_path / "home", config=config) as api:
        api.post("knowledge/folders", path=str(documents))
        assert "to a remote host" in wait_until(lambda: api.get("knowledge")["error"])
        assert len(api.get("knowledge/search", query="salt")["passages"]) == 1
    assert len(remote_host.requests) == request_count
