"""Each cloud provider's own API, against loopback servers. No real service is called."""

import json

import pytest

from app.config.settings import PROVIDER_URLS, ModelSettings
from app.models.model import ContextOverflowError, Message, ModelError, Reply, ToolSpec
from app.models.prices import calculate_cost
from app.models.service_apis import select_api
from app.protocol.task import Usage
from tests.models import provider_servers as servers
from tests.support.servers import Response

MESSAGES = [Message("system", "Be brief."), Message("user", "Hi")]
TOOLS = [ToolSpec("finish", "End.", {"type": "object", "properties": {"n": {"type": "integer"}}})]
PROVIDERS = {
    "anthropic": (servers.AnthropicServer, {"provider": "anthropic", "name": "claude-sonnet-5-6"}),
    "openai": (servers.ResponsesServer, {"provider": "openai", "name": "gpt-6.2-sol", "api": "responses"}),
    "gemini": (servers.GeminiServer, {"provider": "gemini", "name": "models/gemini-3.8-flash"}),
    "openrouter": (
        servers.OpenRouterServer,
        {"provider": "openrouter", "name": "anthropic/claude-sonnet-5.5"},
    ),
    "deepseek": (servers.DeepSeekServer, {"provider": "openai", "name": "deepseek-v4"}),
    "anthropic through a gateway": (servers.DeepSeekServer, {"provider": "anthropic", "name": "claude"}),
}


@pytest.fixture
async def connect(build_registry, request):
    async def connect_provider(name, role="browser"):
        server_class, settings = PROVIDERS[name]
        server = server_class().__enter__()
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        price = {"input": 3, "output": 15, "cached": 0.3}
        registry = build_registry(
            model={**settings, "url": f"{server.url}/v1", "price": price, "vision": True}
        )
        await registry.secrets.set_api_key(server.url, servers.API_KEY)
        return server, registry.get_role_model(role)

    return connect_provider


@pytest.mark.parametrize("role", ["browser", "assessment"])
@pytest.mark.parametrize("name", PROVIDERS)
async def test_reasoning_is_sent_back_and_cached_and_thinking_tokens_are_priced(connect, name, role):
    server, model = await connect(name, role)
    reply = await model.generate_reply(MESSAGES, TOOLS)
    [call] = reply.message.calls
    assert (call.name, call.arguments) == ("finish", {"n": 1})
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10_000, 520)
    assert reply.usage.cost == pytest.approx((1000 * 3 + 9000 * 0.3 + 520 * 15) / 1e6)
    result = Message("tool", "Result 1", (b"\x89PNG",), answered_call=call)
    history = [*MESSAGES, reply.message, result, Message("assistant", ""), Message("user", "Go on")]
    assert (await model.generate_reply(history, TOOLS)).message.calls
    assert "iVBORw" in json.dumps(server.bodies[1])


async def test_rate_limit_waits_for_the_delay_in_the_error_body(connect):
    server, model = await connect("gemini")
    retry_info = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.25s"}
    error = servers.build_error(429, "Please retry in 0.25s.", details=[retry_info])
    server.queued_errors, delays = [error] * 4, []
    assert (await model.generate_reply(MESSAGES, TOOLS, on_wait=delays.append)).message.calls
    assert delays == [0.25, 0] * 4


@pytest.mark.parametrize(
    ("error", "expected_type", "expected_message"),
    [
        (servers.build_error(403, "Not available in your region"), ModelError, "in your region"),
        (servers.build_error(401, "No"), ModelError, "refused the key"),
        (servers.build_error(400, "Provider error", metadata={"raw": "Bad tool"}), ModelError, "Bad tool"),
        (servers.build_error(400, "n_keep (5000) >= n_ctx (4096)"), ContextOverflowError, "context"),
        (servers.build_error(429, "Slow down", {"Retry-After": "3600"}), ModelError, "Slow down"),
    ],
)
async def test_error_names_its_cause(connect, error, expected_type, expected_message):
    server, model = await connect("openrouter")
    server.queued_errors = [error]
    with pytest.raises(expected_type, match=expected_message):
        await model.generate_reply(MESSAGES, TOOLS)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/props", {"default_generation_settings": {"n_ctx": 4096}}),
        ("/api/v0/models", {"data": [{"id": "x"}, {"id": "local", "loaded_context_length": 4096}]}),
    ],
    ids=["llama.cpp", "LM Studio"],
)
async def test_context_length_is_read_from_a_local_server(build_registry, site, path, body):
    site.add_page(path, Response(json.dumps(body)))
    registry = build_registry(model={"provider": "lmstudio", "name": "local", "url": f"{site.url}/v1"})
    assert (await registry.get_role_model("chat").get_info()).context == 4096


@pytest.mark.parametrize(
    ("provider", "url", "expected_api"),
    [
        ("openai", PROVIDER_URLS["openai"], "responses"),
        ("openai", "https://team.openai.azure.com/openai/v1", "responses"),
        ("openai", PROVIDER_URLS["anthropic"], "anthropic"),
        ("openai", "https://api.deepseek.com/v1", "chat"),
        ("llamacpp", PROVIDER_URLS["llamacpp"], "chat"),
    ],
)
def test_api_is_selected_from_the_url(provider, url, expected_api):
    assert select_api(ModelSettings(provider=provider, name="any", url=url)) == expected_api


@pytest.mark.parametrize(
    ("provider", "name"), [("openai", "gpt-6-sol"), ("gemini", "models/gemini-3.8-flash")]
)
def test_list_price_discounts_cached_tokens(provider, name):
    settings = ModelSettings(provider=provider, name=name, url=PROVIDER_URLS[provider])
    uncached_cost, cached_cost = (
        calculate_cost(
            Reply(MESSAGES[0], Usage(input_tokens=10_000), cache_read_tokens=count),
            settings,
            name,
            cloud=True,
        )
        for count in (0, 9000)
    )
    assert 0 < cached_cost < uncached_cost / 3
