"""Loads and validates `config.toml` and the environment variables that override it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from app.config import toml_editor
from app.config.sections.base import DirectoryPath, Port, PositiveInt, Seconds, Section, Url, validate_url
from app.config.sections.desktop import DesktopSettings, normalize_chord
from app.config.sections.files import FilesSettings
from app.config.sections.general import AskSettings, HistorySettings
from app.config.sections.knowledge import KnowledgeSettings
from app.config.sections.remote import OpenClawSettings, OpenFangSettings
from app.config.sections.swarm import SwarmSettings
from app.protocol.errors import InvalidInputError, format_validation_errors

Tier = Literal["local", "frontier"]
Role = Literal["chat", "assessment", "qa", "browser", "desktop", "orchestrator", "librarian"]
Provider = Literal["ollama", "openai", "gemini", "anthropic", "openrouter", "lmstudio", "llamacpp"]

DEFAULT_TIERS: dict[Role, Tier] = {
    "chat": "local",
    "assessment": "local",
    "qa": "local",
    "browser": "frontier",
    "desktop": "frontier",
    "orchestrator": "frontier",
    "librarian": "frontier",
}
PROVIDER_URLS: dict[Provider, str] = {
    "ollama": "http://127.0.0.1:11434",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "anthropic": "https://api.anthropic.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "lmstudio": "http://127.0.0.1:1234/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
}


def _normalize_ollama_host(host: str) -> str:
    """Parse OLLAMA_HOST as Ollama does: the scheme and port are optional, and 0.0.0.0 means localhost."""
    if "://" not in host:
        parts = urlsplit(f"//{host}")
        host = f"http://{'' if parts.hostname else '127.0.0.1'}{host}{'' if parts.port else ':11434'}"
    return validate_url(host.replace("//0.0.0.0", "//127.0.0.1"))


Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Section):
    """US dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None  # input read from the provider's cache; None for the price of `input`


class ModelSettings(Section):
    provider: Provider = "ollama"
    name: str | None = None  # None: selected from Ollama's installed models
    url: Url | None = None
    context: Annotated[int, Field(ge=2048)] | None = None
    vision: bool | None = None
    price: Price | None = None
    thinking: bool | None = None  # in tasks; None: off for a local Ollama model, else the model's default
    api: Literal["chat", "responses"] | None = None  # None: selected from `provider` and `url`
    tool_calls: Literal["native", "format"] | None = None  # for Ollama; None: by the model's size

    @model_validator(mode="after")
    def _require_name(self) -> Self:
        if self.provider != "ollama" and not self.name:
            raise ValueError(f'provider "{self.provider}" needs a model name')
        return self


class Limits(Section):
    steps: PositiveInt = 100
    seconds: Seconds = 1800
    tokens: PositiveInt = 2_000_000
    cloud_tokens_per_day: PositiveInt = 10_000_000
    cost: Annotated[Dollars, Field(gt=0)] = 5
    cost_per_day: Annotated[Dollars, Field(gt=0)] = 25
    model_seconds: Seconds = 180
    answer_seconds: Seconds = 600


class BrowserSettings(Section):
    executable: str | None = None
    headless: bool = False
    sandbox: bool = True
    cdp_url: Url | None = None
    downloads: DirectoryPath | None = None
    tasks: PositiveInt = 2


def _get_variable_name(field: str) -> str:
    return f"DESKHAND_{field.upper()}"


class Environment(BaseModel):
    model_config = ConfigDict(alias_generator=_get_variable_name, protected_namespaces=())

    ollama_host: Annotated[str, AfterValidator(_normalize_ollama_host)] | None = Field(
        None, alias="OLLAMA_HOST"
    )
    model: str | None = None
    model_timeout: Seconds | None = None
    browser: str | None = None
    headless: bool | None = None
    http_port: Port | None = None
    plugin_port: Port | None = None
    zmq_session_pub_port: Port | None = None
    zmq_agent_push_port: Port | None = None
    zmq_analyze_push_port: Port | None = None


class ConfigFile(Section):
    version: Literal[1] = 1
    model: ModelSettings = ModelSettings()
    tiers: dict[Tier, ModelSettings] = Field(default_factory=dict)
    roles: dict[Role, Tier] = Field(default_factory=dict)
    limits: Limits = Limits()
    browser: BrowserSettings = BrowserSettings()
    desktop: DesktopSettings = DesktopSettings()
    swarm: SwarmSettings = SwarmSettings()
    files: FilesSettings = FilesSettings()
    knowledge: KnowledgeSettings = KnowledgeSettings()
    openclaw: OpenClawSettings = OpenClawSettings()
    openfang: OpenFangSettings = OpenFangSettings()
    history: HistorySettings = HistorySettings()
    ask: AskSettings = AskSettings()

    @model_validator(mode="after")
    def _validate_distinct_hotkeys(self) -> Self:
        if normalize_chord(self.ask.key) == normalize_chord(self.desktop.stop_key):
            raise ValueError("ask.key and desktop.stop_key must be different keys")
        return self


_OVERRIDES: dict[toml_editor.Key, str] = {
    ("model",): "model",
    ("limits", "model_seconds"): "model_timeout",
    ("browser", "executable"): "browser",
    ("browser", "headless"): "headless",
}


class Settings:
    """The values of config.toml, with environment overrides applied.

    They change at runtime: read a value when it is needed, or use `add_listener`.
    """

    def __init__(self, file: ConfigFile, environment: Environment) -> None:
        self.environment = environment
        self._listeners: list[Callable[[ConfigFile], object]] = []
        self._apply_file(file)

    def add_listener(self, listener: Callable[[ConfigFile], object]) -> Callable[[], None]:
        """After each change, call `listener` on the Agent Server's loop with the previous ConfigFile.

        Returns a function that removes the listener.
        """
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def replace_file(self, file: ConfigFile) -> None:
        if file != (previous_file := self.file):
            self._apply_file(file)
            for listener in tuple(self._listeners):
                listener(previous_file)

    def _apply_file(self, file: ConfigFile) -> None:
        environment = self.environment
        self.file = file
        self.limits = file.limits.model_copy(update=_omit_none(model_seconds=environment.model_timeout))
        self.browser = file.browser.model_copy(
            update=_omit_none(executable=environment.browser, headless=environment.headless)
        )

    def get_overriding_variable(self, key: toml_editor.Key) -> str | None:
        """Return the name of the environment variable that currently overrides `key`, if any."""
        field = _OVERRIDES.get(key)
        return _get_variable_name(field) if field and getattr(self.environment, field) is not None else None

    def get_tier(self, role: Role) -> Tier:
        return self.file.roles.get(role, DEFAULT_TIERS[role])

    def get_model_settings(self, tier: Tier) -> ModelSettings:
        """Return the model settings of `tier`, with `url` resolved."""
        model_settings = self.file.tiers.get(tier, self.file.model)
        if name := self.environment.model:
            base_settings = model_settings if model_settings.provider == "ollama" else ModelSettings()
            model_settings = base_settings.model_copy(update={"name": name})
        return self.resolve_model_url(model_settings)

    def get_embedding_endpoint(self) -> tuple[str, str] | None:
        """Return the name and Ollama URL of the embedding model, or None if none is configured."""
        knowledge, local = self.file.knowledge, self.get_model_settings("local")
        default_url = local.url if local.provider == "ollama" else self.environment.ollama_host
        url = knowledge.embedding_url or default_url or PROVIDER_URLS["ollama"]
        return (knowledge.embedding_model, url) if knowledge.embedding_model else None

    def resolve_model_url(self, model_settings: ModelSettings) -> ModelSettings:
        host = self.environment.ollama_host if model_settings.provider == "ollama" else None
        return model_settings.model_copy(
            update={"url": model_settings.url or host or PROVIDER_URLS[model_settings.provider]}
        )


def _omit_none(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def validate_model[M: BaseModel](model_type: type[M], values: Mapping[str, Any]) -> M:
    try:
        return model_type.model_validate(values)
    except ValidationError as error:
        raise InvalidInputError(f"{format_validation_errors(error.errors())}.") from error


def read_config(path: Path) -> ConfigFile:
    values = toml_editor.parse_toml(toml_editor.read_source(path), path)
    if isinstance(version := values.get("version"), int) and version > 1:
        raise InvalidInputError(
            f"{path} is of version {version}, from a newer Deskhand. Update Deskhand to use it."
        )
    try:
        return validate_model(ConfigFile, values)
    except InvalidInputError as error:
        raise InvalidInputError(f"{path} has a mistake: {error}") from error


def save_config(path: Path, changes: toml_editor.Changes) -> ConfigFile:
    """Apply `changes` to the file at `path`. Nothing is written unless the whole result is valid."""
    text = toml_editor.read_source(path)
    old_values = toml_editor.parse_toml(text, path)
    new_values = toml_editor.apply_changes(old_values if text else {"version": 1}, changes)
    try:
        file = validate_model(ConfigFile, new_values)
    except InvalidInputError:
        read_config(path)  # report a pre-existing error as an error in the file
        raise
    if new_values != old_values:
        toml_editor.write_source(path, toml_editor.update_document(text, new_values))
    return file


def load_settings(path: Path) -> Settings:
    file = read_config(path)
    try:
        variables = {name.upper(): value for name, value in os.environ.items() if value}
        return Settings(file, Environment.model_validate(variables))
    except ValidationError as error:
        field_errors = [{**field_error, "loc": field_error["loc"][:1]} for field_error in error.errors()]
        raise InvalidInputError(
            f"An environment variable has a mistake: {format_validation_errors(field_errors)}."
        ) from error
