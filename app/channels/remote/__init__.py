"""Channels that delegate a whole task to a remote agent."""

from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.channels.remote.channel import RemoteChannel


def build_channels(dependencies: Dependencies) -> list[Channel]:
    return [RemoteChannel("openclaw", dependencies), RemoteChannel("openfang", dependencies)]
