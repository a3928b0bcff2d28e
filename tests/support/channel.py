"""A fake channel, for testing the Agent Server and the agent loop without a browser."""

import asyncio
import contextlib
from unittest import mock

from app.channels.plugins.channel import PluginChannel
from app.loop.loop import AgentLoop, Profile
from app.loop.tool import INTEGER, Action, Risk, Tool, ToolError, ToolResult, build_object_schema
from app.protocol.errors import DeskhandError
from tests.support.app import launch_runtime


class CounterToolSource:
    """A tool source whose only state is one integer."""

    def __init__(self):
        self.value = 0

    def list_tools(self):
        return [
            Tool("add", "Add to the number.", build_object_schema({"amount": INTEGER}), self._plan_add),
            Tool(
                "pay", "Spend.", build_object_schema(), lambda: self._plan_add(1, Risk("pay", "shop", "Pay?"))
            ),
            Tool("dump", "Say a lot.", build_object_schema({"words": INTEGER}), self._plan_dump),
        ]

    def mark_results_read(self):
        pass

    async def render_view(self):
        return f"The number is {self.value}."

    async def _plan_add(self, amount, risk=None):
        async def perform():
            if amount < 0:
                raise ToolError("It cannot go down.")
            self.value += amount
            return ToolResult(await self.render_view(), changed=bool(amount))

        return Action(f"Add {amount}", perform, risk)

    async def _plan_dump(self, words):
        async def perform():
            return ToolResult("word " * words, changed=True)

        return Action("Dump", perform)


class FakeChannel:
    description = "counts."
    concurrency = 1

    def __init__(self, name, settings, models):
        self.name = name
        self.counter = CounterToolSource()
        self.probe_error = None
        self.released_conversations = []
        self._limits, self._model = settings.limits, models.get_role_model("browser")

    async def check_ready(self):
        if self.probe_error:
            raise DeskhandError(self.probe_error)

    async def run_task(self, context):
        if context.task.instruction == "Ignore cancel":
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            return "Late result"
        return await AgentLoop(
            Profile("Count.", self._model, [self.counter]), context, self._limits
        ).run_task(context.task.instruction)

    async def release_conversation(self, conversation_id):
        self.released_conversations.append(conversation_id)

    async def close_channel(self):
        pass


@contextlib.contextmanager
def launch_with_fake_channels(data_directory, model, config=None, names=("browser_use",), **variables):
    channels = {}

    def build_channels(parts):
        channels.update({name: FakeChannel(name, parts.settings, parts.models) for name in names})
        return [*channels.values(), PluginChannel(parts)]

    with (
        mock.patch("app.runtime.build_channels", build_channels),
        launch_runtime(data_directory, model, config, **variables) as api,
    ):
        api.channels = channels
        api.counter = channels[names[0]].counter
        yield api
