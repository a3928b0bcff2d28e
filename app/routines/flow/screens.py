"""Opens the browser and the desktop when a run first needs them, and keeps them open until it ends."""

import contextlib
from collections.abc import Mapping
from typing import cast

from app.channels.channel import Channel, ScreenChannel, ScreenTools
from app.channels.swarm.desktop_session import open_desktop_session
from app.loop.context import TaskContext, ThumbnailProvider
from app.models.model import ModelInfo
from app.protocol.channels import ChannelName
from app.protocol.errors import DeskhandError
lazy from app.screens.browser.tools import BrowserTools


async def find_model(channel: ScreenChannel) -> ModelInfo | None:
    """Return None if no model is configured or it does not respond."""
    with contextlib.suppress(DeskhandError):
        return await channel.model.refresh_info()
    return None


class ScreenPool(contextlib.AsyncExitStack):
    def __init__(self, channels: Mapping[ChannelName, Channel], context: TaskContext) -> None:
        super().__init__()
        self.open_tools: dict[ChannelName, ScreenTools] = {}
        self._channels = channels
        self._context = context
        self._thumbnail_providers: dict[ChannelName, ThumbnailProvider | None] = {}
        self._has_authorized_local_data = False

    def get_channel(self, name: ChannelName) -> ScreenChannel:
        return cast(ScreenChannel, self._channels[name])

    def add_open_screen(self, name: ChannelName, tools: ScreenTools) -> None:
        self.open_tools[name] = tools
        self._thumbnail_providers[name] = self._context.thumbnail_provider
        self._has_authorized_local_data |= name == "browser_use" and self._context.task_input.read_local_data

    async def activate_screen(self, name: ChannelName, *, has_model_step: bool = False) -> ScreenTools:
        """Opening the desktop waits until no other task is using it."""
        context = self._context
        if name not in self.open_tools:
            channel = self.get_channel(name)
            model = await find_model(channel) if has_model_step else None
            screen: contextlib.AbstractAsyncContextManager[ScreenTools]
            if name == "computer_use" and context.task.channel != name:
                screen = open_desktop_session(channel, context, model)
            else:
                vision, model_name = (model.vision, model.name) if model else (False, "")
                screen = channel.open_screen(context, vision=vision, model_name=model_name)
            self.add_open_screen(name, await self.enter_async_context(screen))
        context.thumbnail_provider = self._thumbnail_providers[name]
        if name == "browser_use":
            context.task_input.read_local_data |= "computer_use" in self.open_tools
            if context.task_input.read_local_data and not self._has_authorized_local_data:
                self._has_authorized_local_data = True  # the open tabs could now receive that data
                await cast("BrowserTools", self.open_tools[name]).session.authorize_open_tabs()
        return self.open_tools[name]
