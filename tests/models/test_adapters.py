import asyncio
import json

import pytest

from app.models.endpoint import is_cloud
from app.models.model import Message, ModelError, ToolSpec
from tests.support.model import HANG, TRUNCATE, ScriptedModel, call
from tests.support.servers import Response

MESSAGES = [Message("system", "Be brief."), Message("user", "Hi")]
TOOLS = [ToolSpec("finish", "End.", {"type": "object", "properties": {"n": {"type": "integer"}}})]


def build_openai_settings(server, **overrides):
    return {"provider": "openai", "name": "scripted", "url": f"{server.url}/v1", **overrides}


@pytest.fixture(params=["ollama", "format", "openai"])
def adapter(request, build_registry, model):
    if request.param == "format":
        model.models["scripted"] = ["completion"]
    choice = build_openai_settings(model) if request.param == "openai" else {"url": model.url}
    return build_registry(model=choice).get_role_model("chat")


async def test_multiple_tool_calls_and_results_round_trip(adapter, model):
    model.step = lambda request: [call("finish", n=1), call("finish", n=2)]
    reply = await adapter.generate_reply(MESSAGES, TOOLS)
    assert [(c.name, c.arguments) for c in reply.message.calls] == [
        ("finish", {"n": 1}),
        ("finish", {"n": 2}),
    ]
    assert reply.usage.output_tokens == 7
    results = [Message("tool", f"Result {c.arguments['n']}", answered_call=c) for c in reply.message.calls]
    await adapter.generate_reply([*MESSAGES, reply.message, *results], TOOLS)
    request = model.requests[-1]
    assert "Result 2" in request.new_text
    assert bool(request.body.get("tools")) != bool(request.body.get("format"))


async def test_text_is_streamed(adapter):
    chunks = []
    assert (await adapter.generate_reply(MESSAGES, on_text=chunks.append)).message.text == "On it."
    assert chunks == ["On ", "it."]


@pytest.mark.parametrize(
    ("answer", "expected_error", "expected_attempts"),
    [
        (Response('{"error": "slow down"}', 429), "limiting requests", 3),
        (Response('{"error": "boom"}', 500), "boom", 3),
        (Response('{"error": "bad field"}', 400), "bad field", 1),
        (Response("<html>rubbish"), "broke off|not one of Ollama's", 3),
        (TRUNCATE, "broke off", 3),
    ],
)
async def test_request_failures_are_retried_and_reported(
    adapter, model, answer, expected_error, expected_attempts
):
    model.chat = lambda request: answer
    with pytest.raises(ModelError, match=expected_error):
        await adapter.generate_reply(MESSAGES)
    assert len(model.requests) == expected_attempts


async def test_hanging_model_times_out(build_registry, model):
    model.chat = lambda request: HANG
    with pytest.raises(ModelError, match=r"did not answer within 3 seconds"):
        await (
            build_registry(model={"url": model.url}, limits={"model_seconds": 3})
            .get_role_model("chat")
            .generate_reply(MESSAGES)
        )
    assert await asyncio.to_thread(model.client_disconnected.wait, 10)


async def test_ignored_schema_yields_an_invalid_call(build_registry, model):
    model.models["scripted"], model.step = ["completion"], lambda request: "Sure thing!"
    reply = (
        await build_registry(model={"url": model.url}).get_role_model("chat").generate_reply(MESSAGES, TOOLS)
    )
    assert [c.name for c in reply.message.calls] == [""]


async def test_with_no_name_the_best_model_on_this_machine_is_used(build_registry, model):
    capabilities = ["completion", "tools"]
    model.models = {
        "big:120b-cloud": capabilities,
        "embed": ["embedding"],
        "plain": ["completion"],
        "able": capabilities,
    }
    assert (await build_registry(model={"url": model.url}).get_role_model("chat").get_info()).name == "able"


async def test_tier_has_no_fallback_and_roles_can_be_reassigned(build_registry, model):
    with ScriptedModel() as stopped_server:
        pass
    tiers = {"local": {"url": stopped_server.url}, "frontier": build_openai_settings(model)}
    registry = build_registry(tiers=tiers, roles={"assessment": "frontier"})
    with pytest.raises(ModelError, match=f"Ollama is not answering at {stopped_server.url}"):
        await registry.get_role_model("chat").generate_reply(MESSAGES)
    assert not model.requests
    assert (await registry.get_role_model("assessment").generate_reply(MESSAGES)).message.text == "On it."


async def test_api_key_is_sent_only_to_its_endpoint_and_redacted_in_errors(
    build_registry, model, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    with ScriptedModel() as other:
        registry = build_registry(
            tiers={"local": build_openai_settings(other), "frontier": build_openai_settings(model)}
        )
        await registry.secrets.set_api_key(model.url, " sk-secret\n")
        await registry.get_role_model("chat").generate_reply(MESSAGES)
        model.chat = lambda request: Response(json.dumps({"error": {"message": "sk-secret is odd"}}), 400)
        with pytest.raises(ModelError, match=r"\[key\] is odd"):
            await registry.get_role_model("browser").generate_reply(MESSAGES)
    sent = [{k.lower(): v for k, v in s.requests[0].headers.items()}["authorization"] for s in (model, other)]
    assert sent == ["Bearer sk-secret", "Bearer none"]


async def test_cloud_preset_without_a_key_fails_before_any_request(build_registry):
    with pytest.raises(ModelError, match="Save one in Settings, or with `deskhand key`"):
        await (
            build_registry(model={"provider": "gemini", "name": "any"}).get_role_model("chat").refresh_info()
        )


async def test_thought_signatures_bad_json_and_tool_images(build_registry, model):
    adapter = build_registry(model=build_openai_settings(model, vision=True)).get_role_model("chat")
    model.step = lambda request: [("finish", '{"n": ')]
    reply = (await adapter.generate_reply(MESSAGES, TOOLS)).message
    assert reply.calls[0].arguments == '{"n": '
    await adapter.generate_reply(
        [*MESSAGES, reply, Message("tool", "Seen", (b"\x89PNG",), answered_call=reply.calls[0])], TOOLS
    )
    *_, assistant_message, result, image_message = model.requests[-1].messages
    assert assistant_message["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "signed0"}}
    assert (result["tool_call_id"], result["content"]) == ("id0", "Seen")
    assert image_message["content"][1]["image_url"]["url"].startswith("data:image/png;base64,")


async def test_daily_cloud_token_limit_blocks_only_cloud_models(build_registry, model):
    model.models["big:cloud"] = ["completion"]
    tiers = {"local": {"url": model.url}, "frontier": {"url": model.url, "name": "big:cloud"}}
    registry = build_registry(tiers=tiers, limits={"cloud_tokens_per_day": 5})
    await registry.get_role_model("browser").generate_reply(MESSAGES)
    with pytest.raises(ModelError, match="cloud_tokens_per_day"):
        await registry.get_role_model("browser").generate_reply(MESSAGES)
    await registry.get_role_model("chat").generate_reply(MESSAGES)


def test_only_public_endpoints_are_classified_as_cloud():
    assert is_cloud("https://api.openai.com/v1")
    assert not any(
        map(is_cloud, ["http://localhost:1", "http://[::1]", "http://192.168.1.4", "http://box.local"])
    )
