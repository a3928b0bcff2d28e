"""Lists, downloads and probes models, and saves the selected one."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from app.config.settings import ModelSettings, Tier, validate_model
from app.loop.tool import build_object_schema
from app.models.model import Message, ModelInfo, ToolSpec
from app.models.tiers import ModelRegistry, TierModel
from app.preferences.service import PreferencesService
from app.protocol.automation import PracticeResult
from app.store.secrets import SecretStore
from app.store.usage import UsageRepository
from app.system.imports import import_in_thread
from app.system.service import service_command
lazy from app.models.ollama_library import InstalledModel, list_installed_models, pull_model
lazy from app.models.service_model import ServiceModel

_PROBE_SPEC = ToolSpec("ready", "Say that you are ready.", build_object_schema())


@dataclass(frozen=True)
class ModelTestResult:
    info: ModelInfo
    elapsed_seconds: float
    calls_tools: bool
    practice: PracticeResult | None  # None if Browser Use is off


def build_model_settings(preferences: PreferencesService, values: Mapping[str, Any]) -> ModelSettings:
    return preferences.dependencies.settings.resolve_model_url(validate_model(ModelSettings, values))


@service_command
async def list_ollama_models(preferences: PreferencesService, url: str | None) -> list[InstalledModel]:
    await import_in_thread(lambda: list_installed_models)
    return await list_installed_models(str(build_model_settings(preferences, {"url": url}).url))


@service_command
async def download_model(
    preferences: PreferencesService, url: str | None, name: str, on_progress: Callable[[int, int], object]
) -> None:
    await import_in_thread(lambda: pull_model)
    await pull_model(str(build_model_settings(preferences, {"url": url}).url), name, on_progress)
    preferences.reconfigure_channels()


@service_command
async def list_served_models(
    preferences: PreferencesService, values: Mapping[str, Any], api_key: str
) -> list[str]:
    """Return the model names that an OpenAI-compatible server lists."""
    model_settings = build_model_settings(preferences, {**values, "name": "any"})
    model = await asyncio.to_thread(
        lambda: ServiceModel(model_settings, _build_trial_secrets(preferences, model_settings, api_key))
    )
    try:
        return await model.list_model_names()
    finally:
        await model.close_connection()


@service_command
async def probe_model(
    preferences: PreferencesService,
    values: Mapping[str, Any],
    api_key: str,
    run_practice_task: Callable[[TierModel], Awaitable[PracticeResult | None]],
) -> ModelTestResult:
    """Try a tool call and its result, and then a real task.

    No setting is saved, so an invalid `api_key` does not replace a valid one.
    """
    dependencies, model_settings = preferences.dependencies, build_model_settings(preferences, values)
    models = ModelRegistry(
        dependencies.settings,
        _build_trial_secrets(preferences, model_settings, api_key),
        UsageRepository(dependencies.database),
    )
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(models.close_connections)
        model = models.get_tier_model("frontier", model_settings)
        model_info, start_time = await model.refresh_info(), time.perf_counter()
        messages = [Message("user", "Call the tool named ready.")]
        message = (await model.generate_reply(messages, [_PROBE_SPEC])).message
        elapsed_seconds = time.perf_counter() - start_time
        if not any(call.name == _PROBE_SPEC.name for call in message.calls):
            return ModelTestResult(model_info, elapsed_seconds, False, None)
        if not (practice := await run_practice_task(model)):
            # Some services accept a first turn, and reject the next if its reasoning is not sent back.
            results = [Message("tool", "Noted.", answered_call=call) for call in message.calls]
            await model.generate_reply([*messages, message, *results], [_PROBE_SPEC])
        return ModelTestResult(model_info, elapsed_seconds, True, practice)


@service_command
async def save_model(
    preferences: PreferencesService, tier: Tier | None, values: Mapping[str, Any], api_key: str
) -> None:
    """Configure the model for `tier`, or for both tiers if `tier` is None."""
    model_settings = build_model_settings(preferences, values)
    if api_key:
        await preferences.dependencies.secrets.set_api_key(
            str(model_settings.url), api_key, memory_fallback=True
        )
    await preferences.update_config(
        {("tiers", tier): values} if tier else {("model",): values, ("tiers",): None}
    )
    preferences.reconfigure_channels()


def _build_trial_secrets(
    preferences: PreferencesService, model_settings: ModelSettings, api_key: str
) -> SecretStore:
    secrets = preferences.dependencies.secrets
    return secrets.with_trial_key(str(model_settings.url), api_key) if api_key else secrets
