"""The protocols through which the Agent Server uses a channel."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, runtime_checkable

from app.loop.context import TaskContext
from app.loop.loop import Profile
from app.loop.tool import ToolSource
from app.models.model import ToolSpec
from app.models.tiers import TierModel
from app.protocol.channels import ChannelName
from app.screens.observation_tools import ObservationTools


class Channel(Protocol):
    name: ChannelName
    description: str  # its capabilities, for the chat and assessment prompts
    concurrency: int

    async def check_ready(self) -> None:
        """Raise a DeskhandError with an actionable message if the channel cannot run a task now."""

    async def run_task(self, context: TaskContext) -> str:
        """Run the task and return its result, or raise a DeskhandError. Clean up on cancellation."""

    async def release_conversation(self, conversation_id: str) -> None:
        """Release the resources held for the ended conversation `conversation_id`."""

    async def close_channel(self) -> None:
        """Terminate the channel's processes and close its connections."""


class ScreenTools(ToolSource, Protocol):
    observation_tools: ObservationTools


class TaskExtension(TaskContext, Protocol):
    """A task's context that also supplies tools."""

    def build_tool_source(self, tools: ScreenTools) -> ToolSource: ...


@runtime_checkable
class ScreenChannel(Protocol):
    """A channel whose tools can also be used without its loop."""

    @property
    def model(self) -> TierModel: ...

    async def build_profile(self, tools: ScreenTools) -> Profile:
        """Return the agent loop profile for `tools`, which `open_screen` yielded."""

    async def list_tool_specs(self) -> Sequence[ToolSpec]:
        """Return the tool specs for a model with vision, without opening the screen."""

    def open_screen(
        self, context: TaskContext, *, vision: bool, model_name: str = ""
    ) -> AbstractAsyncContextManager[ScreenTools]:
        """Open the screen and yield its tools. `model_name` is the model that receives the screenshots."""


@runtime_checkable
class WarmableChannel(Protocol):
    async def warm_model(self) -> None:
        """Let a local model read the fixed part of the channel's prompt before the first task."""
