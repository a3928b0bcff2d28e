"""Creates, adds, lists and removes plugins, for both the command line and Settings."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from string import Template

lazy import tomlkit

import resources
from app.channels.dependencies import Dependencies
from app.channels.plugins import config_import
from app.channels.plugins.manifest import (
    ID_RULE,
    MANIFEST_FILE_NAME,
    Manifest,
    read_manifest,
    validate_plugin_id,
)
from app.channels.plugins.registry import PluginRegistry
from app.channels.plugins.repository import BUNDLED_DIRECTORY, PluginRepository
from app.channels.plugins.runner import get_grant_target
from app.config.toml_editor import write_source
from app.protocol.errors import ConflictError, DeskhandError, InvalidInputError, SizeLimitError
from app.protocol.plugins import AddPluginsResult, PluginInfo
from app.store.permissions import PermissionRepository
from app.system.file_reading import translate_os_errors
from app.system.service import Service

MAX_PLUGINS = 500


class PluginManager(Service):
    def __init__(
        self, repository: PluginRepository, registry: PluginRegistry, dependencies: Dependencies
    ) -> None:
        self._repository = repository
        self._registry = registry
        self._secrets = dependencies.secrets
        self._permissions = PermissionRepository(dependencies.database)
        self._lock = asyncio.Lock()

    async def list_plugins(self, *, check: bool = False) -> list[PluginInfo]:
        """With `check`, first start each new, changed or failed plugin and load its entries."""
        await (self._registry.refresh_entries() if check else self._registry.scan_plugins())
        return [plugin.info for plugin in self._registry.plugins.values()]

    async def list_token_names(self) -> list[str]:
        await self._registry.scan_plugins()
        manifests = (plugin.manifest for plugin in self._registry.plugins.values())
        return sorted(name for manifest in manifests if manifest for name in manifest.token_names)

    async def create_plugin(self, plugin_id: str, parent: Path) -> AddPluginsResult:
        try:
            validate_plugin_id(plugin_id)
        except ValueError as error:
            raise InvalidInputError(f"A plugin's id must be {ID_RULE}.") from error
        await self._registry.scan_plugins()
        self._validate_id_available(plugin_id)
        await asyncio.to_thread(_write_scaffold, plugin_id, parent / plugin_id)
        return await self.add_plugins(parent / plugin_id)

    async def add_plugins(self, path: Path) -> AddPluginsResult:
        """Register the plugin directory `path` without copying it, or import an `mcpServers` JSON file."""
        skipped: list[str] = []
        async with self._lock:
            await self._registry.scan_plugins()
            if directory := await asyncio.to_thread(_resolve_plugin_directory, path):
                added_ids = [(await asyncio.to_thread(read_manifest, directory)).id]
                existing_plugin = self._registry.plugins.get(added_ids[0])
                if not existing_plugin or existing_plugin.directory != directory:
                    self._validate_id_available(added_ids[0])
                    await asyncio.to_thread(self._repository.register_plugin, added_ids[0], directory)
            else:
                added_ids = await self._import_servers(path, skipped)
        await self._registry.refresh_entries(*added_ids)
        return AddPluginsResult(
            plugins=tuple(self._registry.get_plugin(name).info for name in added_ids), skipped=tuple(skipped)
        )

    async def remove_plugin(self, plugin_id: str) -> PluginInfo:
        async with self._lock:
            await self._registry.scan_plugins()
            plugin = self._registry.get_plugin(plugin_id)
            for name in plugin.manifest.token_names if plugin.manifest else ():
                await self._secrets.remove_token(name)
            # Revoke its grants, because another plugin may reuse `plugin_id`.
            for kind, grant_target in await self._permissions.list_grants():
                if grant_target.startswith(f"{get_grant_target(plugin_id)}/"):
                    await self._permissions.revoke_grant(kind, grant_target)
            await asyncio.to_thread(self._repository.unregister_plugin, plugin_id)
            await self._registry.scan_plugins()
        return plugin.info

    async def _import_servers(self, path: Path, skipped: list[str]) -> list[str]:
        servers = await asyncio.to_thread(config_import.read_servers, path)
        added_ids: list[str] = []
        if len(servers) > MAX_PLUGINS:
            raise SizeLimitError(f"{path} has {len(servers):,} servers; the limit is {MAX_PLUGINS}.")
        for name, server in servers.items():
            try:
                manifest, tokens = await asyncio.to_thread(config_import.convert_server, name, server, path)
                self._validate_id_available(manifest.id, added_ids)
                for token, value in tokens.items():
                    await self._secrets.set_token(token, value)
                await asyncio.to_thread(self._save_manifest, manifest)
            except DeskhandError as error:
                skipped.append(f'"{name}" was not added. {error}')
            else:
                added_ids.append(manifest.id)
        await self._registry.scan_plugins()
        if not added_ids:
            raise InvalidInputError("\n".join(skipped))
        return added_ids

    def _save_manifest(self, manifest: Manifest) -> None:
        directory = self._repository.directory / manifest.id
        if (directory / MANIFEST_FILE_NAME).exists():  # left by a removed plugin; it may contain user edits
            with translate_os_errors(f"write in {directory}"):
                (directory / MANIFEST_FILE_NAME).replace(directory / f"{MANIFEST_FILE_NAME}.old")
        fields = manifest.model_dump(exclude_defaults=True)
        write_source(
            directory / MANIFEST_FILE_NAME,
            tomlkit.dumps({"version": manifest.version, "keywords": [], **fields}),
        )
        self._repository.register_plugin(manifest.id, directory)

    def _validate_id_available(self, plugin_id: str, pending_ids: Sequence[str] = ()) -> None:
        used_ids = [*self._registry.plugins, *pending_ids]
        if plugin_id.casefold() in map(str.casefold, used_ids):  # many file systems ignore case
            raise ConflictError(
                f'There is already a plugin "{plugin_id}". Remove it first, or use another name.'
            )
        if len(used_ids) >= MAX_PLUGINS:
            raise ConflictError(f"There are already {MAX_PLUGINS} plugins, which is the limit.")


def _resolve_plugin_directory(path: Path) -> Path | None:
    with translate_os_errors(f"read {path}"):
        if path.is_dir():
            return path.resolve()
        if not path.exists() and path.name and (BUNDLED_DIRECTORY / path.name).is_dir():
            return BUNDLED_DIRECTORY / path.name
        return path.parent.resolve() if path.name.lower() == MANIFEST_FILE_NAME else None


def _write_scaffold(plugin_id: str, directory: Path) -> None:
    with translate_os_errors(f"make {directory}"):
        if directory.exists() and any(directory.iterdir()):
            raise ConflictError(f"{directory} already exists. Choose another name, or add it as it is.")
    for name in (MANIFEST_FILE_NAME, "server.py"):
        text = Template(resources.read_text(f"new_plugin/{name}.template")).substitute(id=plugin_id)
        write_source(directory / name, text)
