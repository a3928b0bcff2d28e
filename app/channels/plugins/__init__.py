"""Plugins: MCP servers with a manifest, whose tools are entries that a message can be routed to."""

from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.channels.plugins.channel import PluginChannel


def build_channels(dependencies: Dependencies) -> list[Channel]:
    return [PluginChannel(dependencies)]
