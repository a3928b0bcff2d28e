"""The `ollama` library's client, extended through httpx event hooks with the fields that it omits."""

import functools
import json
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import httpx
import ollama

from app.models.endpoint import has_cloud_tag, is_cloud
from app.models.model import Json


@dataclass(frozen=True)
class ModelDetails:
    capabilities: frozenset[str]
    context_length: int | None
    is_remote: bool  # Ollama forwards its requests to another host, whatever the model is named
    parameter_count: int | None


def create_client(
    url: str,
    *,
    timeout: httpx.Timeout | None = None,
    event_hooks: Mapping[str, list[Callable[[Any], Awaitable[None]]]] | None = None,
) -> ollama.AsyncClient:
    # A proxy from the environment must not get requests for a local or private address.
    trust_env = is_cloud(url)
    ssl_context = load_ssl_context(url)
    return ollama.AsyncClient(
        url, trust_env=trust_env, verify=ssl_context, timeout=timeout, event_hooks=event_hooks
    )


@functools.cache
def load_ssl_context(url: str) -> ssl.SSLContext:
    """The first call for a `url` blocks. Local plain HTTP skips the root certificates, which load slowly."""
    if url.startswith("https:") or is_cloud(url):
        return httpx.create_ssl_context(trust_env=is_cloud(url))
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def create_chat_client(url: str, body_fields: Json) -> ollama.AsyncClient:
    """Return a client that merges `body_fields` into its request's JSON body, unchanged.

    `AsyncClient.chat` has no `truncate` parameter, and strips nested fields from each tool's schema.
    """

    async def merge_fields(request: httpx.Request) -> None:
        body = json.dumps(json.loads(await request.aread()) | body_fields).encode()
        request.stream = httpx.ByteStream(body)
        request.headers["Content-Length"] = str(len(body))

    return create_client(url, event_hooks={"request": [merge_fields]})


async def fetch_model_details(url: str, name: str, timeout_seconds: float | None = None) -> ModelDetails:
    """`ShowResponse` drops `remote_host`, so that field is read from the raw response."""
    responses: list[httpx.Response] = []

    async def record_response(response: httpx.Response) -> None:
        responses.append(response)

    timeout = httpx.Timeout(timeout_seconds)
    async with create_client(url, timeout=timeout, event_hooks={"response": [record_response]}) as client:
        show_response = await client.show(name)
    model_info = show_response.modelinfo or {}
    return ModelDetails(
        capabilities=frozenset(show_response.capabilities or ["completion"]),
        context_length=model_info.get(f"{model_info.get('general.architecture')}.context_length"),
        is_remote=has_cloud_tag(name) or bool(responses[-1].json().get("remote_host")),
        parameter_count=model_info.get("general.parameter_count"),
    )
