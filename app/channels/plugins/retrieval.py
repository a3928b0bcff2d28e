"""The first stage of routing: plugin entries as candidates for the ranker."""

from collections.abc import Iterable
from dataclasses import dataclass

from app.channels.plugins.manifest import EntrySettings
from app.channels.plugins.repository import Plugin
from app.mcp.client.tool_adapter import sanitize_tool_name
from app.models.model import ToolSpec
from app.models.ranker import ToolRanker
from app.protocol.limits import truncate_text
from app.protocol.plugins import PluginEntry
from app.store.keyword_index import Document

MAX_PROMPT_TOKENS = 2200  # budget for entries in the assessment prompt
MAX_DESCRIPTION_CHARS = 400


@dataclass(frozen=True)
class EntryCandidate:
    plugin: Plugin
    entry: PluginEntry
    spec: ToolSpec

    @classmethod
    def from_entry(cls, plugin: Plugin, entry: PluginEntry) -> EntryCandidate:
        description = truncate_text(f"{plugin.label}: {entry.description}", MAX_DESCRIPTION_CHARS)
        spec = ToolSpec(sanitize_tool_name(f"{plugin.id}__{entry.id}"), description, entry.parameters)
        return cls(plugin, entry, spec)

    @property
    def document(self) -> Document:
        manifest, entry = self.plugin.manifest, self.entry
        assert manifest
        entry_keywords = manifest.entries.get(entry.id, EntrySettings()).keywords
        return Document(
            name=" ".join([entry.id, *entry_keywords]),
            description=" ".join([entry.description, *entry.parameters["properties"]]),
            group_id=self.plugin.id,
            group_description=" ".join(
                [manifest.id, manifest.name, manifest.description, *manifest.keywords]
            ),
            keywords=(*entry_keywords, *manifest.keywords, manifest.name),
        )


def build_entry_ranker(plugins: Iterable[Plugin]) -> ToolRanker[EntryCandidate]:
    """Blocking; call from a worker thread."""
    return ToolRanker(
        [EntryCandidate.from_entry(plugin, entry) for plugin in plugins for entry in plugin.entries]
    )
