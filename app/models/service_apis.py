"""Selects the API of a provider, and builds the pydantic-ai model for it."""

from typing import Literal
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model
lazy from anthropic import AsyncAnthropic
lazy from openai import AsyncOpenAI
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
lazy from pydantic_ai.models.openrouter import OpenRouterModel
lazy from pydantic_ai.profiles.openai import OpenAIModelProfile
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider
lazy from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
lazy from pydantic_ai.providers.openrouter import OpenRouterProvider

from app.config.settings import ModelSettings

type Api = Literal["chat", "responses", "anthropic", "gemini", "openrouter"]

_RESPONSES_HOSTS = (".api.openai.com", ".openai.azure.com")
_HOST_APIS: dict[str, Api] = {
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "openrouter.ai": "openrouter",
}


def select_api(model_settings: ModelSettings) -> Api:
    host, provider = urlsplit(model_settings.url or "").hostname or "", model_settings.provider
    if model_settings.api:
        return model_settings.api
    if provider in ("anthropic", "gemini", "openrouter"):
        return provider
    return "responses" if f".{host}".endswith(_RESPONSES_HOSTS) else _HOST_APIS.get(host, "chat")


def build_headers(api: Api, api_key: str) -> dict[str, str]:
    """Return the headers for a query that does not go through pydantic-ai, such as the model list."""
    version_header = {"anthropic-version": "2023-06-01"} if api == "anthropic" else {}
    return {"Authorization": f"Bearer {api_key}", **version_header}


def build_provider_model(api: Api, api_key: str, url: str, name: str, client: httpx2.AsyncClient) -> Model:
    """Blocking: imports the provider's SDK. The SDKs make no retries, as `ReplyStream` makes them."""
    if api == "anthropic":
        anthropic_client = AsyncAnthropic(
            api_key=api_key, base_url=url.removesuffix("/v1"), http_client=client, max_retries=0, timeout=None
        )
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=anthropic_client))
    if api == "gemini":
        root = url.removesuffix("/openai").removesuffix("/v1beta")
        google_provider = GoogleProvider(api_key=api_key, base_url=root, http_client=client)
        return GoogleModel(name.removeprefix("models/"), provider=google_provider)
    openai_client = AsyncOpenAI(
        api_key=api_key, base_url=url, http_client=client, max_retries=0, timeout=None
    )
    if api == "openrouter":
        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=openai_client))
    if api == "responses":
        return OpenAIResponsesModel(
            name,
            provider=OpenAIProvider(openai_client=openai_client),
            settings=OpenAIResponsesModelSettings(openai_store=False),
        )
    profile = OpenAIModelProfile(
        # Other servers get `max_tokens`.
        openai_chat_supports_max_completion_tokens=url.startswith("https://api.openai.com/"),
        openai_chat_streaming_requires_finish_reason=True,
        openai_chat_completion_tokens_omit_reasoning="gemini" in name,
    )
    return OpenAIChatModel(
        name, provider=OpenAICompatibleProvider("compatible", openai_client=openai_client, profile=profile)
    )
