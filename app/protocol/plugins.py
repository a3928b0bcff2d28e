"""Plugin models for the UI and HTTP clients."""

from typing import Any

from app.protocol.task import Record


class PluginEntry(Record):
    id: str
    description: str
    parameters: dict[str, Any]
    read_only: bool
    timeout: float


class PluginInfo(Record):
    id: str
    name: str
    description: str = ""
    folder: str = ""
    entries: tuple[PluginEntry, ...] = ()
    checked: bool = False  # entry discovery has finished, with `entries` or `error`
    error: str | None = None


class AddPluginsResult(Record):
    plugins: tuple[PluginInfo, ...]
    skipped: tuple[str, ...] = ()  # the reason for each server in the file that was not added
