"""The swarm: an orchestrator agent, and the specialist agents that it delegates to."""

from app.channels.browser import BrowserChannel
from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.channels.desktop import DesktopChannel
from app.channels.swarm.channel import SwarmChannel


def build_channels(
    dependencies: Dependencies, browser: BrowserChannel, desktop: DesktopChannel
) -> list[Channel]:
    return [SwarmChannel(dependencies, browser, desktop)]
