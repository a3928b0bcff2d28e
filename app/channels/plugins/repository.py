"""Stores plugin locations and cached entries on disk. All functions are blocking."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

import resources
from app.channels.plugins.manifest import MANIFEST_FILE_NAME, Manifest, read_manifest, read_text
from app.config.toml_editor import write_source
from app.protocol.errors import InvalidInputError
from app.protocol.plugins import PluginEntry, PluginInfo

BUNDLED_DIRECTORY = resources.DIRECTORY / "plugins"
_SOURCE_SUFFIXES = (MANIFEST_FILE_NAME, ".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".exe")


@dataclass(frozen=True)
class Plugin:
    id: str
    directory: Path
    fingerprint: str  # changes with the manifest or the source files
    manifest: Manifest | None = None
    entries: tuple[PluginEntry, ...] = ()
    error: str | None = None

    @property
    def label(self) -> str:
        return self.manifest.label if self.manifest else self.id

    @property
    def info(self) -> PluginInfo:
        return PluginInfo(
            id=self.id,
            name=self.label,
            description=self.manifest.description if self.manifest else "",
            folder=str(self.directory),
            entries=self.entries,
            checked=bool(self.entries or self.error),
            error=self.error,
        )


class _Index(BaseModel):
    version: Literal[1] = 1
    folders: dict[str, Path | None] = {}  # None marks a removed plugin whose files remain


class _CachedEntries(BaseModel):
    version: Literal[1] = 1
    stamp: str
    entries: tuple[PluginEntry, ...]


class PluginRepository:
    def __init__(self, data_directory: Path) -> None:
        self.directory = data_directory / "plugins"
        self._index_path = self.directory / "index.json"
        self._cache_directory = self.directory / ".cache"

    def scan_plugins(self, cached_plugins: Mapping[str, Plugin]) -> dict[str, Plugin]:
        """Return all plugins by id. An unchanged plugin is the same object as in `cached_plugins`."""
        directories: dict[str, Path | None] = {
            path.parent.name: path.parent
            for root in (BUNDLED_DIRECTORY, self.directory)
            for path in root.glob(f"*/{MANIFEST_FILE_NAME}")
        }
        directories |= self._read_index().folders
        return {
            name: self.load_plugin(name, directory, cached_plugins.get(name))
            for name, directory in sorted(directories.items())
            if directory
        }

    def load_plugin(self, plugin_id: str, directory: Path, cached_plugin: Plugin | None) -> Plugin:
        fingerprint = _compute_fingerprint(directory)
        if cached_plugin and cached_plugin.fingerprint == fingerprint:
            return cached_plugin
        try:
            manifest = read_manifest(directory)
            if manifest.id != plugin_id:
                raise InvalidInputError(
                    f'{directory / MANIFEST_FILE_NAME} has the id "{manifest.id}", but it is '
                    f'known as "{plugin_id}". '
                    "Change the id, or remove the plugin and add its folder again."
                )
        except InvalidInputError as error:
            return Plugin(plugin_id, directory, fingerprint, error=str(error))
        with contextlib.suppress(OSError, ValidationError):
            cached = _CachedEntries.model_validate_json(self._get_cache_path(plugin_id).read_bytes())
            if cached.stamp == fingerprint:
                return Plugin(plugin_id, directory, fingerprint, manifest, cached.entries)
        return Plugin(plugin_id, directory, fingerprint, manifest)

    def cache_entries(self, plugin: Plugin) -> None:
        with contextlib.suppress(InvalidInputError):  # without a cache, the entries load from the server
            cached = _CachedEntries(stamp=plugin.fingerprint, entries=plugin.entries)
            write_source(self._get_cache_path(plugin.id), cached.model_dump_json())

    def register_plugin(self, plugin_id: str, directory: Path) -> None:
        directories = {**self._read_index().folders, plugin_id: directory}
        if directory in (BUNDLED_DIRECTORY / plugin_id, self.directory / plugin_id):
            del directories[plugin_id]  # a scan finds these, even if their parent directory moves
        write_source(self._index_path, _Index(folders=directories).model_dump_json(indent=2))

    def unregister_plugin(self, plugin_id: str) -> None:
        """Mark `plugin_id` as removed. Its files are not deleted: they may be the only copy."""
        directories = {**self._read_index().folders, plugin_id: None}
        write_source(self._index_path, _Index(folders=directories).model_dump_json(indent=2))
        self._get_cache_path(plugin_id).unlink(missing_ok=True)

    def _get_cache_path(self, plugin_id: str) -> Path:
        return self._cache_directory / f"{plugin_id}.json"

    def _read_index(self) -> _Index:
        try:
            return (
                _Index.model_validate_json(read_text(self._index_path))
                if self._index_path.exists()
                else _Index()
            )
        except ValidationError as error:
            raise InvalidInputError(
                f"{self._index_path} is damaged. Delete it, and add your plugins again."
            ) from error


def _compute_fingerprint(directory: Path) -> str:
    """Hash the metadata of source files only, because a plugin may store data in `directory`."""
    files = []
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        for file in entries:
            if file.name.endswith(_SOURCE_SUFFIXES):
                with contextlib.suppress(OSError):
                    files.append((file.name, file.stat().st_mtime_ns, file.stat().st_size))
    return hashlib.sha256(ascii((str(directory), sorted(files))).encode()).hexdigest()
