"""Parses a `plugin.toml` manifest and resolves it to an MCP target."""

import asyncio
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from app.config import toml_editor
from app.config.sections.base import Seconds, Section
from app.mcp.client.connection import CALL_TIMEOUT_SECONDS, START_TIMEOUT_SECONDS
from app.mcp.client.records import HttpTarget, StdioTarget, Target
from app.protocol.errors import InvalidInputError, format_validation_errors
from app.store.secrets import SecretStore
from app.system import file_reading
from app.system.filesystem import expand_path

MANIFEST_FILE_NAME = "plugin.toml"
ID_RULE = "letters and digits, with single dashes or underscores between them, 40 characters at most"
REFERENCE_PATTERN = re.compile(r"\{\{token:(?P<token>[\w.-]+)\}\}|\$\{(?P<required>env:)?(?P<variable>\w+)\}")


def validate_plugin_id(text: str) -> str:
    if len(text) > 40 or not re.fullmatch(r"[^\W_]+([-_][^\W_]+)*", text):
        raise ValueError(f"must be {ID_RULE}")
    return text


class EntrySettings(Section):
    timeout: Seconds | None = None
    keywords: list[str] = Field(default_factory=list)


class Manifest(Section):
    version: Literal[1] = 1
    id: Annotated[str, AfterValidator(validate_plugin_id)]
    name: str = ""
    description: str = ""
    keywords: list[str] = Field(default_factory=list)
    script: str | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = "."
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    timeout: Seconds = CALL_TIMEOUT_SECONDS
    start_timeout: Seconds = START_TIMEOUT_SECONDS
    deferred_timeout: Seconds = 3600
    obeys_cancel: bool = False
    hidden: list[str] = Field(default_factory=list)
    entries: dict[str, EntrySettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if sum(map(bool, (self.script, self.command, self.url))) != 1:
            raise ValueError("give exactly one of script, command and url")
        if self.script and not self.script.endswith(".py"):  # a frozen build runs only .py files
            raise ValueError("script must be a .py file; start anything else with command")
        if self.url and not (
            self.url.startswith(("http://", "https://")) or REFERENCE_PATTERN.match(self.url)
        ):
            raise ValueError("url must begin with http:// or https://")
        return self

    @property
    def label(self) -> str:
        return " ".join(self.name.split()) or self.id

    @property
    def token_names(self) -> set[str]:
        """The keyring names of the tokens that the manifest references."""
        texts = (*self.args, *self.env.values(), self.url or "", *self.headers.values())
        names = (match["token"] for text in texts for match in REFERENCE_PATTERN.finditer(text))
        return {build_token_name(self.id, name) for name in names if name}


def build_token_name(plugin_id: str, name: str) -> str:
    """Namespace `name` by `plugin_id`, so that a manifest cannot reference another plugin's token."""
    return f"plugin.{plugin_id}.{name}"


def read_text(path: Path) -> str:
    with file_reading.translate_os_errors(f"read {path}"):
        return file_reading.read_text(path)


def read_manifest(directory: Path) -> Manifest:
    text = read_text(path := directory / MANIFEST_FILE_NAME)
    try:
        return Manifest.model_validate(toml_editor.parse_toml(text, path))
    except ValidationError as error:
        raise InvalidInputError(
            f"{path} has a mistake: {format_validation_errors(error.errors())}."
        ) from error


async def resolve_target(manifest: Manifest, directory: Path, secrets: SecretStore) -> Target:
    """Return the MCP target of `manifest`, with tokens and environment variables substituted."""
    tokens = {name: await secrets.get_token(name) for name in manifest.token_names}
    return await asyncio.to_thread(_build_target, manifest, directory, tokens)


def _build_target(manifest: Manifest, directory: Path, tokens: dict[str, str | None]) -> Target:
    variables = {"userHome": str(Path.home()), **os.environ}

    def resolve_reference(match: re.Match[str]) -> str:
        if match["token"]:
            if (token := tokens.get(name := build_token_name(manifest.id, match["token"]))) is None:
                raise InvalidInputError(
                    f"{manifest.label} needs a token. Save it in Settings, or with `deskhand token {name}`."
                )
            return token
        if match["required"] and match["variable"] not in variables:
            raise InvalidInputError(f"{manifest.label} needs the environment variable {match['variable']}.")
        return variables.get(match["variable"], match[0])

    def expand_references(text: str) -> str:
        return REFERENCE_PATTERN.sub(resolve_reference, text)

    if manifest.url:
        return HttpTarget(
            expand_references(manifest.url),
            headers={name: expand_references(v) for name, v in manifest.headers.items()},
        )
    cwd, args = (
        directory / expand_path(expand_references(manifest.cwd)),
        [expand_references(arg) for arg in manifest.args],
    )
    if manifest.script:
        command, args = sys.executable, [str(directory / manifest.script), *args]
    elif (
        Path(command := expand_references(manifest.command or "")).name != command
    ):  # a path, not a name on PATH
        command = str(cwd / expand_path(command))
    env = {name: expand_references(text) for name, text in manifest.env.items()}
    return StdioTarget(command, args, env, cwd, manifest.obeys_cancel)
