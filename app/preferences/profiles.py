"""Lists, saves and removes profiles. Editing a built-in profile creates a user-defined copy."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.channels.swarm.profiles import (
    BUILTIN_DIRECTORY,
    ProfileFile,
    ProfileSet,
    list_profile_paths,
    load_profiles_in_thread,
)
from app.config import toml_editor
from app.config.settings import validate_model
from app.preferences.service import PreferencesService
from app.protocol.errors import ConflictError, InvalidInputError, SizeLimitError
from app.protocol.limits import MAX_TEXT_CHARS
from app.system.file_reading import translate_os_errors
from app.system.service import service_command


@dataclass(frozen=True)
class ProfileInfo:
    name: str
    path: Path
    profile: ProfileFile | None
    error_message: str
    is_user_defined: bool
    has_built_in: bool  # a built-in profile has the same name


@service_command
async def load_profile_set(preferences: PreferencesService) -> ProfileSet:
    return await load_profiles_in_thread(preferences.dependencies)


@service_command
async def list_profiles(preferences: PreferencesService) -> list[ProfileInfo]:
    def build_infos() -> list[ProfileInfo]:
        return [
            ProfileInfo(
                name,
                path,
                profile_set.profiles.get(name),
                profile_set.problems.get(name, ""),
                is_user_defined=path.parent != BUILTIN_DIRECTORY,
                has_built_in=(BUILTIN_DIRECTORY / f"{name}.toml").exists(),
            )
            for name, path in list_profile_paths(preferences.dependencies.paths).items()
        ]

    profile_set = await load_profiles_in_thread(preferences.dependencies, expand=False)
    return await asyncio.to_thread(build_infos)


@service_command
async def save_profile(
    preferences: PreferencesService, name: str, values: Mapping[str, Any], *, new: bool
) -> None:
    """Keys that are absent from `values` are unchanged; a value of None removes its key."""

    def write_profile() -> None:
        paths = preferences.dependencies.paths
        source_path = list_profile_paths(paths).get(name)
        if new and not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
            raise InvalidInputError(
                "A profile's name is up to 40 small letters, digits, - and _, with a letter first."
            )
        if new and source_path:
            raise InvalidInputError(f'There is already a profile named "{name}".')
        target_path = (
            source_path
            if source_path and source_path.parent != BUILTIN_DIRECTORY
            else paths.data_directory / "profiles" / f"{name}.toml"
        )
        text = toml_editor.read_source(source_path or target_path)
        updated_values = toml_editor.apply_changes(
            toml_editor.parse_toml(text, target_path), {(key,): value for key, value in values.items()}
        )
        validate_model(ProfileFile, updated_values)
        if (
            len((text := toml_editor.update_document(text, updated_values)).encode(errors="replace"))
            > MAX_TEXT_CHARS
        ):
            raise SizeLimitError(f"A profile may have up to {MAX_TEXT_CHARS:,} bytes.")
        toml_editor.write_source(target_path, text)

    await asyncio.to_thread(write_profile)
    if (
        name in preferences.dependencies.settings.file.roles and "tier" in values
    ):  # [roles] overrides the profile
        await preferences.update_config({("roles", name): values["tier"]})
    preferences.reconfigure_channels()


@service_command
async def remove_profile(preferences: PreferencesService, name: str) -> None:
    """Rename the file to `*.removed` instead of deleting it, so that its prompt can be recovered."""

    def rename_to_removed(path: Path) -> None:
        with translate_os_errors(f"remove {path}"):
            path.replace(path.with_name(f"{path.name}.removed"))

    infos = await list_profiles(preferences)
    for info in (info for info in infos if info.name == name and info.is_user_defined):
        dependent_names = [
            other_info.name
            for other_info in infos
            if other_info.profile and name in other_info.profile.delegates
        ]
        if (
            dependent_names := [
                dependent_name for dependent_name in dependent_names if dependent_name != name
            ]
        ) and not info.has_built_in:
            raise ConflictError(
                f"The profile {dependent_names[0]} delegates to {name}. Take it out of that profile first."
            )
        await asyncio.to_thread(rename_to_removed, info.path)
    preferences.reconfigure_channels()
