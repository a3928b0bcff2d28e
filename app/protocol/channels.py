"""Channel identifiers, their display labels and their order of preference."""

from typing import Literal

ChannelName = Literal["browser_use", "computer_use", "user_plugin", "openclaw", "openfang", "swarm"]

CHANNEL_LABELS: dict[ChannelName, str] = {
    "browser_use": "Browser",
    "computer_use": "Desktop",
    "user_plugin": "Plugins",
    "openclaw": "OpenClaw",
    "openfang": "OpenFang",
    "swarm": "Swarm",
}

# If several channels can perform a task, the first in this order is selected.
CHANNEL_PREFERENCE: tuple[ChannelName, ...] = ("openclaw", "openfang", "browser_use", "swarm", "computer_use")

# The channels that run Deskhand's own agent loop, and so accept a correction during a task.
CORRECTABLE_CHANNELS: tuple[ChannelName, ...] = ("browser_use", "computer_use", "swarm")


def get_channel_flag(channel: ChannelName) -> str:
    return f"{channel}_enabled"
