"""Loads profiles: the TOML files that define each agent's prompt, model and tools."""

import asyncio
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, ValidationError, model_validator

import resources
from app.channels.dependencies import Dependencies
from app.config import toml_editor
from app.config.sections.base import Section
from app.config.sections.swarm import BUILT_IN_SERVERS
from app.config.settings import ModelSettings, Settings, Tier
from app.protocol.channels import ChannelName
from app.protocol.errors import InvalidInputError, format_validation_errors
from app.protocol.limits import MAX_TEXT_CHARS
from app.system.paths import AppPaths

ORCHESTRATOR = "orchestrator"
ALL_EXTERNAL_SERVERS = "*"
BUILTIN_DIRECTORY = resources.DIRECTORY / "profiles"
NonEmptyString = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class ProfileFile(Section):
    version: Literal[1] = 1
    description: NonEmptyString
    prompt: NonEmptyString
    tier: Tier = "frontier"
    model: NonEmptyString | ModelSettings | None = None  # a string is a model name at the tier's endpoint
    servers: list[str] = Field(default_factory=list)
    tools: list[str] = Field(default_factory=lambda: ["*"])
    read_only: bool = False
    delegates: list[str] = Field(default_factory=list)
    answer: Literal["text", "test_file"] = "text"

    @model_validator(mode="after")
    def _validate_servers(self) -> Self:
        if "inspector" in self.servers and "browser" not in self.servers:
            raise ValueError('the server "inspector" needs "browser" beside it')
        if self.read_only and self.required_channel:
            raise ValueError("a browser or the desktop can change things, so it does not go with read_only")
        if "desktop" in self.servers and ("browser" in self.servers or self.delegates):
            raise ValueError('"desktop" goes neither with "browser" nor with delegates')
        return self

    @property
    def required_channel(self) -> ChannelName | None:
        """The channel that must be switched on in addition to the swarm, if any."""
        if "desktop" in self.servers:
            return "computer_use"
        return "browser_use" if "browser" in self.servers else None


@dataclass
class ProfileSet:
    profiles: dict[str, ProfileFile] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by the name of the invalid profile

    @property
    def orchestrator(self) -> ProfileFile:
        if error_message := self.problems.get(ORCHESTRATOR):
            raise InvalidInputError(error_message)
        return self.profiles[ORCHESTRATOR]


def list_profile_paths(app_paths: AppPaths) -> dict[str, Path]:
    """Return the profile paths by name. Blocking.

    A user's file overrides the built-in profile of that name even if invalid, as it may be more restrictive.
    """
    return {
        re.sub(r"\s+", "-", path.stem.strip().lower()): path
        for directory in (BUILTIN_DIRECTORY, app_paths.data_directory / "profiles")
        for path in sorted(directory.glob("[!.]*.[tT][oO][mM][lL]"))
    }


async def load_profiles_in_thread(dependencies: Dependencies, *, expand: bool = True) -> ProfileSet:
    return await asyncio.to_thread(load_profiles, dependencies.paths, dependencies.settings, expand=expand)


def load_profiles(app_paths: AppPaths, settings: Settings, *, expand: bool = True) -> ProfileSet:
    """Blocking. With `expand`, "*" in `servers` is replaced by the names of all external servers."""
    paths = list_profile_paths(app_paths)
    roles: dict[str, Tier] = {str(role): tier for role, tier in settings.file.roles.items()}
    external_servers, profile_set = list(settings.file.swarm.servers), ProfileSet()
    for name, path in paths.items():
        try:
            profile = _read_profile(path)
            _validate_names(
                path, "server", profile.servers, [*BUILT_IN_SERVERS, *external_servers, ALL_EXTERNAL_SERVERS]
            )
            _validate_names(path, "specialist", profile.delegates, [n for n in paths if n != ORCHESTRATOR])
        except InvalidInputError as error:
            profile_set.problems[name] = str(error)
            continue
        wildcard_servers = external_servers if expand else [ALL_EXTERNAL_SERVERS]
        servers = (
            server
            for pattern in profile.servers
            for server in (wildcard_servers if pattern == ALL_EXTERNAL_SERVERS else [pattern])
        )
        profile_set.profiles[name] = profile.model_copy(
            update={"servers": list(dict.fromkeys(servers)), "tier": roles.get(name, profile.tier)}
        )
    return profile_set


def _read_profile(path: Path) -> ProfileFile:
    try:
        if path.stat().st_size > MAX_TEXT_CHARS:
            raise InvalidInputError(f"{path} is larger than {MAX_TEXT_CHARS:,} bytes.")
        return _parse_profile(toml_editor.read_source(path), path)
    except ValidationError as error:
        raise InvalidInputError(
            f"{path} has a mistake: {format_validation_errors(error.errors())}."
        ) from error
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error


@lru_cache(maxsize=100)
def _parse_profile(text: str, path: Path) -> ProfileFile:
    return ProfileFile.model_validate(toml_editor.parse_toml(text, path))


def _validate_names(path: Path, kind: str, names: list[str], valid_names: list[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise InvalidInputError(
                f'{path} names the {kind} "{name}". There are only: {", ".join(valid_names)}.'
            )
