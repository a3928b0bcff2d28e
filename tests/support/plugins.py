"""Plugins for tests and benchmarks."""

import re
from pathlib import Path

import tomlkit

from app.channels.plugins.manifest import Manifest
from app.channels.plugins.repository import Plugin, PluginRepository
from app.protocol.plugins import PluginEntry
from tests.support import trial_server

DATA_DIRECTORY = Path(__file__).parents[2] / "benchmarks" / "plugin_data"


def write_plugin(parent, plugin_id="trial", **fields):
    """Writes a plugin directory. It runs the trial server unless `fields` has a `command` or `url`."""
    launch_fields = {} if fields.keys() & {"command", "url"} else {"script": trial_server.__file__}
    (directory := parent / plugin_id).mkdir(parents=True, exist_ok=True)
    (directory / "plugin.toml").write_text(
        tomlkit.dumps({"id": plugin_id, **launch_fields, **fields}), encoding="utf-8"
    )
    return directory


def remove_bundled_plugins(home):
    for name in ("reminders", "system"):
        PluginRepository(home).unregister_plugin(name)


def enable_plugins(api):
    api.set_master_switch(True)
    api.set_channel_switch(True, "user_plugin")
    return {plugin["id"]: plugin for plugin in api.post("plugins/check")["plugins"]}


def add_plugin(api, path, status=200):
    response = api.http.post("/api/plugins", json={"path": str(path)})
    assert response.status_code == status, response.text
    return response.json()


def _read_data_lines(name):
    return [
        line for line in (DATA_DIRECTORY / name).read_text(encoding="utf-8").splitlines() if line[0] != "#"
    ]


def load_labelled_requests(name="requests.txt"):
    return [[cell.strip() for cell in line.split("|")] for line in _read_data_lines(name)]


def build_synthetic_plugins():
    plugins = []
    for line in _read_data_lines("catalogue.txt"):
        if line[0] == "=":
            plugin_id, name, description, keyword_list = (cell.strip() for cell in line[1:].split("|"))
            keywords = keyword_list.split(", ") if keyword_list else []
            manifest = Manifest(
                id=plugin_id, name=name, description=description, keywords=keywords, command="absent"
            )
            plugins.append((manifest, []))
            continue
        entry, parameter_list, description = re.fullmatch(r"(\w+)\((.*?)\) (.*)", line).groups()
        names = parameter_list.split(", ") if parameter_list else []
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        schema |= {"required": names} if names else {}
        plugins[-1][1].append(
            PluginEntry(id=entry, description=description, parameters=schema, read_only=True, timeout=30)
        )
    return [Plugin(manifest.id, Path(), "", manifest, tuple(entries)) for manifest, entries in plugins]


def install_synthetic_plugins(home):
    """Installs the synthetic plugins with cached entries. Their command does not exist."""
    repository = PluginRepository(home)
    for plugin in build_synthetic_plugins():
        manifest_fields = plugin.manifest.model_dump(exclude_defaults=True, exclude={"id"})
        installed_plugin = repository.load_plugin(
            plugin.id, write_plugin(repository.directory, plugin.id, **manifest_fields), None
        )
        repository.cache_entries(
            Plugin(
                installed_plugin.id,
                installed_plugin.directory,
                installed_plugin.fingerprint,
                installed_plugin.manifest,
                plugin.entries,
            )
        )
