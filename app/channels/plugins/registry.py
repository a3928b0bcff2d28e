"""The state of each plugin, synchronized with its files and its MCP server."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from app.channels.plugins.entries import build_entries
from app.channels.plugins.manifest import resolve_target
from app.channels.plugins.repository import Plugin, PluginRepository
from app.mcp.client.connection import McpConnection
from app.mcp.client.records import ServerTool
from app.protocol.errors import ConflictError, DeskhandError, NotFoundError, format_error
from app.store.secrets import SecretStore
from app.system.background_tasks import BackgroundTasks

log = logging.getLogger(__name__)
ROUTING_TIMEOUT_SECONDS = 5  # maximum time that routing waits for entries to load
MAX_CONCURRENT_LOADS = 4


class PluginRegistry:
    def __init__(
        self, repository: PluginRepository, secrets: SecretStore, on_change: Callable[[], None]
    ) -> None:
        self.plugins: dict[str, Plugin] = {}  # replaced, never mutated, on each change
        self._on_change = on_change
        self._repository = repository
        self._secrets = secrets
        self._connections: dict[str, McpConnection] = {}
        self._open_connections: list[McpConnection] = []  # includes loading and draining connections
        self._loaded_tools: dict[str, tuple[ServerTool, ...]] = {}
        self._load_tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._last_load_start = 0.0
        self._load_semaphore = asyncio.Semaphore(MAX_CONCURRENT_LOADS)
        self._lock = asyncio.Lock()
        self._background_tasks = BackgroundTasks()

    async def scan_plugins(self) -> None:
        """Reload the plugins from disk without starting any server."""
        async with self._lock:
            self._set_plugins(await asyncio.to_thread(self._repository.scan_plugins, self.plugins))

    async def refresh_entries(self, *plugin_ids: str, wait_for_all: bool = True) -> None:
        """Load the entries of new or changed plugins, restricted to `plugin_ids` if any are given.

        With `wait_for_all`, also retry failed plugins, and wait without ROUTING_TIMEOUT_SECONDS.
        """
        await self.scan_plugins()
        load_tasks = [
            self._get_load_task(plugin)
            for plugin in self.plugins.values()
            if plugin.manifest and plugin.id in (plugin_ids or self.plugins)
            if (wait_for_all if plugin.error else not plugin.entries)
        ]
        remaining_seconds = self._last_load_start + ROUTING_TIMEOUT_SECONDS - time.monotonic()
        if load_tasks and (wait_for_all or remaining_seconds > 0):
            await asyncio.wait(load_tasks, timeout=None if wait_for_all else remaining_seconds)

    def get_plugin(self, plugin_id: str) -> Plugin:
        if plugin_id not in self.plugins:
            raise NotFoundError(f'There is no plugin "{plugin_id}". See `deskhand plugins list`.')
        return self.plugins[plugin_id]

    async def start_plugin(self, plugin_id: str) -> tuple[Plugin, McpConnection]:
        """Start the server if needed. Return the plugin with its current entries, and the connection."""
        async with self._lock:
            cached_plugin = self.get_plugin(plugin_id)
            plugin = await asyncio.to_thread(
                self._repository.load_plugin, plugin_id, cached_plugin.directory, cached_plugin
            )
            self._set_plugins({**self.plugins, plugin_id: plugin})
        if not plugin.manifest:
            raise ConflictError(plugin.error)
        if plugin_id not in self._connections:
            self._connections[plugin_id] = self._create_connection(plugin)
        connection = self._connections[plugin_id]
        return await self._load_entries(plugin, connection), connection

    async def close_connections(self) -> None:
        await asyncio.gather(
            self._background_tasks.cancel_all(),
            *(connection.close_connection() for connection in self._open_connections),
        )

    def _create_connection(self, plugin: Plugin) -> McpConnection:
        assert plugin.manifest
        target = partial(resolve_target, plugin.manifest, plugin.directory, self._secrets)
        connection = McpConnection(plugin.label, target, plugin.manifest.start_timeout)
        self._open_connections = [
            *(other for other in self._open_connections if not other.is_terminated),
            connection,
        ]
        return connection

    def _get_load_task(self, plugin: Plugin) -> asyncio.Task[None]:
        async def run_load() -> None:
            async with self._load_semaphore:
                connection = self._create_connection(plugin)
                try:
                    await self._load_entries(plugin, connection)
                except DeskhandError:
                    log.info("The plugin %s is broken", plugin.id)
                finally:
                    await connection.close_connection()

        if (key := (plugin.id, plugin.fingerprint)) not in self._load_tasks:
            self._last_load_start = time.monotonic()
            self._load_tasks[key] = self._background_tasks.start_task(run_load())
            self._load_tasks[key].add_done_callback(lambda _: self._load_tasks.pop(key))
        return self._load_tasks[key]

    async def _load_entries(self, plugin: Plugin, connection: McpConnection) -> Plugin:
        assert plugin.manifest
        try:
            tools = await connection.list_tools()
            if self._loaded_tools.get(plugin.id) is tools and plugin.entries and not plugin.error:
                return plugin
            entries = await asyncio.to_thread(build_entries, plugin.manifest, tools)
        except Exception as error:
            if not isinstance(error, DeskhandError):
                log.exception("Reading the plugin %s failed", plugin.id)
            # Keep the cached entries: the next start may succeed.
            await self._update_plugin(replace(plugin, error=self._secrets.redact_text(format_error(error))))
            raise ConflictError(self._secrets.redact_text(format_error(error))) from error
        self._loaded_tools[plugin.id] = tools
        return await self._update_plugin(replace(plugin, entries=entries, error=None))

    async def _update_plugin(self, plugin: Plugin) -> Plugin:
        async with self._lock:
            cached_plugin = self.plugins.get(plugin.id)
            if cached_plugin and cached_plugin.fingerprint == plugin.fingerprint and cached_plugin != plugin:
                if plugin.entries != cached_plugin.entries:
                    await asyncio.to_thread(self._repository.cache_entries, plugin)
                self._set_plugins({**self.plugins, plugin.id: plugin})
        return plugin

    def _set_plugins(self, plugins: dict[str, Plugin]) -> None:
        if plugins == self.plugins:
            return
        for plugin_id in list(self._connections):
            if plugin_id not in plugins:
                self._background_tasks.start_task(self._connections.pop(plugin_id).close_connection())
            elif plugins[plugin_id].fingerprint != self.plugins[plugin_id].fingerprint:
                self._connections.pop(plugin_id).close_when_idle()
        self.plugins = plugins
        self._on_change()
