"""Saves changes to config.toml, and applies them to the running components."""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from app.agent.registry import TaskRegistry
from app.agent.switches import Switches
from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.channels.plugins.manager import PluginManager
from app.config.settings import ConfigFile, Tier, read_config, save_config
from app.config.toml_editor import Changes
from app.models.model import ModelInfo
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.screens.keys import parse_chord
from app.system.background_tasks import BackgroundTasks
from app.system.display import is_wayland_session
from app.system.file_reading import is_inside
from app.system.filesystem import expand_path
from app.system.service import Service


@runtime_checkable
class Reconfigurable(Protocol):
    def apply_settings(self) -> None:
        """Apply changed settings or tokens. Only running tasks keep the objects built from the old ones."""


class PreferencesService(Service):
    """`dependencies` and `plugins` are public for the commands in this package's other modules."""

    def __init__(
        self,
        registry: TaskRegistry,
        switches: Switches,
        channels: Mapping[ChannelName, Channel],
        plugins: PluginManager,
        background: BackgroundTasks,
        dependencies: Dependencies,
    ) -> None:
        self.dependencies = dependencies
        self.plugins = plugins
        self._registry = registry
        self._switches = switches
        self._channels = channels
        self._background = background
        self._config_lock = asyncio.Lock()
        dependencies.settings.add_listener(self._on_settings_changed)

    async def update_config(self, changes: Changes) -> None:
        """Apply `changes` atomically. Manual edits to the file are preserved, and take effect too."""
        await asyncio.shield(self._apply_changes(changes))

    async def reload_config(self) -> None:
        await self._apply_changes({})

    async def add_directory(self, section: str, directory: Path) -> None:
        def append_directory(directories: Any) -> list[str]:
            if not directory.is_dir():
                raise InvalidInputError(f"{directory} is not a folder.")
            if is_inside(directory.resolve(), self.dependencies.paths.data_directory):
                raise ConflictError(f"{directory} is in Deskhand's own folder, which no agent may use.")
            return [*_exclude_directory(directory, directories), str(directory)]

        await self.update_config({(section, "folders"): append_directory})

    async def remove_directory(self, section: str, directory: Path) -> None:
        await self.update_config(
            {(section, "folders"): lambda directories: _exclude_directory(directory, directories)}
        )

    async def remove_knowledge_directory(self, path: str) -> None:
        """Remove `path` from config.toml and from the index; it may be in either or both."""
        if self.dependencies.settings.file.knowledge.folders:
            await self.remove_directory("knowledge", Path(path))
        with contextlib.suppress(NotFoundError):
            await self.dependencies.builtin_servers.knowledge.remove_directory(path)

    async def check_model(self, tier: Tier) -> ModelInfo:
        return await self.dependencies.models.tiers[tier].refresh_info()

    async def uses_cloud_model(self) -> bool:
        return any([(await model.get_info()).cloud for model in self.dependencies.models.tiers.values()])

    async def has_key(self, site: str) -> bool:
        return bool(await self.dependencies.secrets.get_api_key(site))

    async def redact_secrets(self, text: str) -> str:
        return self.dependencies.secrets.redact_text(text)

    def get_stop_key(self) -> str | None:
        """Return None on Wayland, which has no global keys. Thread-safe."""
        return (
            None
            if is_wayland_session()
            else str(parse_chord(self.dependencies.settings.file.desktop.stop_key))
        )

    def reconfigure_channels(self) -> None:
        """Also call this after a change outside config.toml: a key, token, profile, model or browser."""
        for name, channel in self._channels.items():
            if isinstance(channel, Reconfigurable):
                channel.apply_settings()
            self._switches.invalidate_channel(name)
        self._registry.set_limits(self.dependencies.settings.limits)

    async def _apply_changes(self, changes: Changes) -> None:
        path = self.dependencies.paths.config
        async with self._config_lock:
            config_file = await asyncio.to_thread(
                lambda: save_config(path, changes) if changes else read_config(path)
            )
            self.dependencies.settings.replace_file(config_file)

    def _on_settings_changed(self, previous_config: ConfigFile) -> None:
        builtin_servers, current_config = self.dependencies.builtin_servers, self.dependencies.settings.file
        builtin_servers.files.apply_settings(current_config.files)
        if builtin_servers.knowledge.is_outdated:
            self._background.start_task(builtin_servers.knowledge.refresh_index())
        self.reconfigure_channels()


def _exclude_directory(directory: Path, directories: Any) -> list[str]:
    """Compare real paths, since an entry of `directories` may contain `~` or a symbolic link."""
    if not isinstance(directories or [], list):
        raise InvalidInputError("folders must be a list.")
    real_path = os.path.realpath(directory)
    return [entry for entry in directories or () if os.path.realpath(expand_path(str(entry))) != real_path]
