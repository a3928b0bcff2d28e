"""Resolves roles and tiers to models, and applies limits and usage accounting to requests."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from app.config.settings import ModelSettings, Role, Settings, Tier
from app.models.model import (
    DailyLimitError,
    Message,
    ModelError,
    ModelInfo,
    ModelRequest,
    Reply,
    ReplyCutOffError,
    StopReason,
    TextCallback,
    ToolSpec,
    WaitCallback,
    sanitize_message,
)
from app.models.prices import calculate_cost
from app.models.reply_stream import ReplyStream
from app.models.reply_text import recover_calls, strip_reasoning
from app.models.semantic_ranker import SemanticRanker
from app.protocol.task import Usage
from app.store.secrets import SecretStore
from app.store.usage import UsageRepository
lazy from app.models.ollama import OllamaModel
lazy from app.models.service_model import ServiceModel

ROLES_WITHOUT_THINKING: tuple[Role, ...] = ("chat", "assessment")  # the user waits for these
INFO_TIMEOUT_SECONDS = 10

_warm_ups: set[asyncio.Task[None]] = set()  # of every thread


class ModelAdapter(Protocol):
    async def get_info(self) -> ModelInfo: ...

    async def generate_reply(self, request: ModelRequest) -> Reply: ...

    async def warm_cache(self, request: ModelRequest) -> None: ...

    async def refresh_info(self) -> ModelInfo:
        """Like `get_info`, but bypasses the cache and queries the server."""

    async def close_connection(self) -> None: ...


def _build_adapter(model_settings: ModelSettings, secrets: SecretStore) -> ModelAdapter:
    # Each SDK takes about 0.5 s to import, so the lazy imports load only the one in use.
    if model_settings.provider == "ollama":
        return OllamaModel(model_settings)
    return ServiceModel(model_settings, secrets)


class _Endpoint:
    """One model at one URL. It never falls back to another model."""

    def __init__(
        self,
        tier: Tier,
        model_settings: ModelSettings,
        settings: Settings,
        secrets: SecretStore,
        usage_repository: UsageRepository,
    ) -> None:
        self._tier = tier
        self._model_settings = model_settings
        self._settings = settings
        self._secrets = secrets
        self._usage_repository = usage_repository
        self._adapter_future: asyncio.Future[ModelAdapter] | None = None

    async def refresh_info(self) -> ModelInfo:
        return await self._fetch_info(force_refresh=True)

    async def get_info(self) -> ModelInfo:
        return await self._fetch_info(force_refresh=False)

    async def generate_reply(
        self,
        request: ModelRequest,
        on_text: TextCallback | None,
        on_wait: WaitCallback | None,
    ) -> Reply:
        info = await self.get_info()
        if info.cloud or self._model_settings.price:
            await self._check_daily_limits(is_cloud=info.cloud)
        for warm_up in list(_warm_ups):  # a local server would queue this request behind it
            warm_up.get_loop().call_soon_threadsafe(warm_up.cancel)
        start_time = time.perf_counter()
        stream = ReplyStream(info.name, self._settings.limits.model_seconds, on_text, on_wait)
        reply = await stream.receive_reply(
            (await self._get_adapter()).generate_reply, self._apply_thinking(request)
        )
        elapsed_ms = (time.perf_counter() - start_time) * 1000
        get_cost = partial(calculate_cost, reply, self._model_settings, info.name, cloud=info.cloud)
        cost = await asyncio.to_thread(get_cost) if info.cloud else get_cost()
        unpriced_tokens = reply.usage.total_tokens if cost is None else 0
        usage = reply.usage + Usage(
            requests=1, model_ms=elapsed_ms, cost=cost or 0, unpriced_tokens=unpriced_tokens
        )
        self._usage_repository.add_usage(self._tier, info.name, info.cloud, usage)
        message = replace(reply.message, text=strip_reasoning(reply.message.text))
        if reply.stop_reason is StopReason.LENGTH:
            raise ReplyCutOffError(info.name, usage, sanitize_message(message).text)
        if reply.stop_reason is StopReason.REFUSAL:
            raise ModelError(f"{info.name} refused to answer.")
        if not request.tools and not message.text.strip():
            raise ModelError(
                f"{info.name} sent an empty reply. Try again, or choose another model in Settings."
            )
        return Reply(sanitize_message(recover_calls(message, request.tools)), usage)

    async def warm_cache(self, request: ModelRequest) -> None:
        adapter = await self._get_adapter()
        warm_up = asyncio.create_task(adapter.warm_cache(self._apply_thinking(request)))
        _warm_ups.add(warm_up)
        try:
            await asyncio.wait([warm_up], timeout=self._settings.limits.model_seconds)
        finally:
            _warm_ups.discard(warm_up)
            warm_up.cancel()
            await asyncio.gather(warm_up, return_exceptions=True)  # the first real request reports an error

    def _apply_thinking(self, request: ModelRequest) -> ModelRequest:
        return (
            replace(request, thinking=self._model_settings.thinking) if request.thinking is None else request
        )

    async def close_connection(self) -> None:
        if self._adapter_future:
            await (await self._adapter_future).close_connection()

    async def _check_daily_limits(self, *, is_cloud: bool) -> None:
        usage_rows, limits = await self._usage_repository.list_usage(), self._settings.limits
        if (
            is_cloud
            and sum(row.usage.total_tokens for row in usage_rows if row.cloud) >= limits.cloud_tokens_per_day
        ):
            limit, setting = f"{limits.cloud_tokens_per_day:,} cloud tokens", "cloud_tokens_per_day"
        elif sum(row.usage.cost for row in usage_rows) >= limits.cost_per_day:
            limit, setting = f"${limits.cost_per_day:g}", "cost_per_day"
        else:
            return
        raise DailyLimitError(
            f"Today's limit of {limit} is used up. "
            f"Raise it in Settings (limits.{setting}), or wait until tomorrow."
        )

    async def _fetch_info(self, *, force_refresh: bool) -> ModelInfo:
        adapter = await self._get_adapter()
        try:
            async with asyncio.timeout(INFO_TIMEOUT_SECONDS):
                return replace(
                    await (adapter.refresh_info() if force_refresh else adapter.get_info()), tier=self._tier
                )
        except TimeoutError as error:
            raise ModelError(
                f"{self._model_settings.url} did not answer within {INFO_TIMEOUT_SECONDS} seconds."
            ) from error

    async def _get_adapter(self) -> ModelAdapter:
        self._adapter_future = self._adapter_future or asyncio.ensure_future(
            asyncio.to_thread(_build_adapter, self._model_settings, self._secrets)
        )
        return await asyncio.shield(self._adapter_future)


class TierModel:
    """The model of a tier or role, resolved from the current settings on every request."""

    def __init__(self, get_endpoint: Callable[[], _Endpoint], thinking: bool | None = None) -> None:
        self._get_endpoint = get_endpoint
        self._thinking = thinking  # None for the `thinking` of the model's settings

    async def refresh_info(self) -> ModelInfo:
        return await self._get_endpoint().refresh_info()

    async def get_info(self) -> ModelInfo:
        return await self._get_endpoint().get_info()

    async def generate_reply(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        on_text: TextCallback | None = None,
        *,
        require_call: bool = False,
        on_wait: WaitCallback | None = None,
        applicable_tools: Sequence[ToolSpec] | None = None,
    ) -> Reply:
        request = ModelRequest(messages, tools, require_call, self._thinking, applicable_tools)
        return await self._get_endpoint().generate_reply(request, on_text, on_wait)

    async def warm_cache(self, system_prompt: str, tools: Sequence[ToolSpec]) -> None:
        messages = [Message("system", system_prompt), Message("user", "Task:")]
        await self._get_endpoint().warm_cache(ModelRequest(messages, tools, True, self._thinking))


class ModelRegistry:
    """Connections are bound to one event loop, so each server thread has its own ModelRegistry."""

    def __init__(self, settings: Settings, secrets: SecretStore, usage_repository: UsageRepository) -> None:
        self._settings = settings
        self._create_endpoint = partial(
            _Endpoint, settings=settings, secrets=secrets, usage_repository=usage_repository
        )
        self._endpoints: dict[tuple[Tier, ModelSettings], _Endpoint] = {}
        tiers: tuple[Tier, ...] = ("local", "frontier")
        self.tiers = {tier: self.get_tier_model(tier, None) for tier in tiers}
        self.semantic_ranker = SemanticRanker(settings)

    def get_role_model(self, role: Role) -> TierModel:
        return TierModel(
            lambda: self._get_endpoint(self._settings.get_tier(role), None),
            False if role in ROLES_WITHOUT_THINKING else None,
        )

    def get_tier_model(self, tier: Tier, model_settings: ModelSettings | str | None) -> TierModel:
        """Return the model of `tier`, with a profile's override applied.

        `model_settings` is None for no override, a model name at the tier's endpoint, or a complete
        ModelSettings.
        """
        return TierModel(lambda: self._get_endpoint(tier, model_settings))

    async def close_connections(self) -> None:
        await self.semantic_ranker.cancel_requests()
        for endpoint in list(self._endpoints.values()):
            await endpoint.close_connection()

    def _get_endpoint(self, tier: Tier, model_settings: ModelSettings | str | None) -> _Endpoint:
        tier_settings = self._settings.get_model_settings(tier)
        if model_settings is None or model_settings == tier_settings.name:
            model_settings = tier_settings
        elif isinstance(model_settings, str):
            model_settings = ModelSettings(
                provider=tier_settings.provider, url=tier_settings.url, name=model_settings
            )
        if (key := (tier, self._settings.resolve_model_url(model_settings))) not in self._endpoints:
            self._endpoints[key] = self._create_endpoint(*key)
        return self._endpoints[key]
