"""Any order of submit, cancel, pause, answer, switch and late result, against the real servers."""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from app.channels.plugins.channel import PluginChannel
from app.loop.tool import Action, Risk, Tool, ToolResult, build_object_schema
from app.loop.tool_executor import ToolExecutor
from app.models.model import ToolCall
from app.protocol.commands import Answer, SetAgentEnabled, SetFlag
from app.protocol.errors import ConflictError
from app.protocol.task import Usage
from tests.support.app import launch_runtime, wait_until

CHANNELS = ("browser_use", "swarm")
chat_ids = (f"chat{number}" for number in itertools.count())


class CommandDrivenChannel:
    """A channel whose tasks execute queued commands, and continue to do so after cancellation."""

    description = "obeys."
    concurrency = 2

    def __init__(self, name):
        self.name = name
        self.command_queues = defaultdict(asyncio.Queue)
        self.on_action = None
        self.is_accepting_commands = True

    async def run_task(self, context):
        async def plan_action(risk=None):
            async def perform_action():
                self.on_action(context.task, risk)
                return ToolResult("Done")

            return Action("Act", perform_action, risk)

        pay_tool = Tool("pay", "", build_object_schema(), lambda: plan_action(Risk("pay", "shop", "Pay?")))
        executor = ToolExecutor(context, [Tool("act", "", build_object_schema(), plan_action), pay_tool])
        while self.is_accepting_commands:
            with contextlib.suppress(asyncio.CancelledError):
                if (command := await self.command_queues[context.task.id].get()) == "finish":
                    return "Its own result"
                await executor.execute_call(ToolCall(command, {}), Usage())
        return ""

    async def check_ready(self):
        pass

    async def close_channel(self):
        pass


class TaskStateMachine(RuleBasedStateMachine):
    tasks = Bundle("tasks")

    def __init__(self, api, channels):
        super().__init__()
        self.api, self.agent, self.channels = api, api.runtime.agent, channels
        self.chat = next(chat_ids)
        self.switches = {}
        self.channel_by_task = {}
        self.paused, self.stopped = set(), set()
        self.approval_counts = defaultdict(int)
        self.final_updates, self.results = defaultdict(list), []
        self.violations = []
        self.unsubscribe = self.agent.add_subscriber(self.record_event)
        for fake_channel in channels.values():
            fake_channel.on_action = self.check_action
        api.post(f"chat/{self.chat}/mode", mode="text")

    def record_event(self, event):
        if event.type == "task_update" and (event.task.ended or event.task.id in self.final_updates):
            self.final_updates[event.task.id].append(event.task)
        elif event.type == "task_result":
            self.results.append(event.task.id)

    def check_action(self, task, risk):
        self.approval_counts[task.id] -= bool(risk)
        if (
            not self.is_channel_enabled(task.channel)
            or task.id in self.paused | self.stopped
            or self.approval_counts[task.id] < 0
        ):
            self.violations.append((task, risk))

    def is_channel_enabled(self, channel):
        return self.switches["agent"] and self.switches[channel]

    def run_command(self, command, update_model=lambda: None):
        """Run `update_model` on the agent loop just before `command`, so no action runs between them."""

        async def record_and_run():
            update_model()
            return await command

        with contextlib.suppress(ConflictError):
            return self.agent.run_blocking(record_and_run())

    @initialize()
    def enable_all_switches(self):
        for name in ("agent", *CHANNELS):
            self.set_switch(name, True)

    @rule(name=st.sampled_from(["agent", *CHANNELS]), on=st.sampled_from([True, True, False]))
    def set_switch(self, name, on):
        command = SetAgentEnabled(enabled=on) if name == "agent" else SetFlag(key=f"{name}_enabled", value=on)
        self.run_command(self.agent.apply_command(command), lambda: self.switches.update({name: on}))

    @rule(target=tasks, channel=st.sampled_from(CHANNELS), first=st.sampled_from(["act", "pay"]))
    def submit_task(self, channel, first):
        task = self.run_command(self.agent.submit_task(channel, "Work", self.chat))
        assert bool(task) == self.is_channel_enabled(channel)
        if not task:
            return multiple()
        self.channel_by_task[task.id] = channel
        self.send_command(task.id, first)
        return task.id

    @rule(task=tasks, order=st.sampled_from(["act", "pay", "finish"]))
    def send_command(self, task, order):
        """For a task that has ended, this is a late action or a late result."""
        command_queues = self.channels[self.channel_by_task[task]].command_queues
        self.agent.loop.call_soon_threadsafe(lambda: command_queues[task].put_nowait(order))

    @rule(task=tasks)
    def cancel_task(self, task):
        assert self.run_command(self.agent.cancel_task(task), lambda: self.stopped.add(task)).ended

    @rule(task=tasks)
    def complete_from_outside(self, task):
        self.run_command(self.agent.complete_task(task, "An outside result"))
        self.stopped.add(task)

    @rule(task=tasks)
    def pause_task(self, task):
        paused = self.run_command(self.agent.pause_task(task), lambda: self.paused.add(task))
        assert not paused or paused.status != "running"

    @rule(task=tasks)
    def resume_task(self, task):
        self.run_command(self.agent.resume_task(task), lambda: self.paused.discard(task))

    @rule(task=tasks, approve=st.booleans())
    def answer_request(self, task, approve):
        if request := self.run_command(self.agent.get_task(task)).request:
            self.approval_counts[task] += approve
            answer = Answer(request_id=request.id, approve=approve)
            assert self.run_command(self.agent.answer_request(task, answer))
            assert not self.run_command(self.agent.answer_request(task, answer)), (
                "one request took two answers"
            )

    @invariant()
    def check_active_tasks_are_allowed(self):
        assert all(
            self.is_channel_enabled(task.channel)
            for task in self.run_command(self.agent.get_state()).active_tasks
        )
        assert not self.violations

    def teardown(self):
        self.run_command(self.agent.stop_all(), lambda: self.stopped.update(self.channel_by_task))
        for task in self.channel_by_task:
            self.send_command(task, "act")
            self.send_command(task, "finish")
        wait_until(
            lambda: all(
                self.agent.registry.get_live_task(task).runner.done() for task in self.channel_by_task
            )
        )
        wait_until(lambda: len(self.api.list_messages(self.chat)) >= len(self.channel_by_task))
        self.unsubscribe()
        messages = self.api.get(f"chat/{self.chat}/messages")["messages"]
        assert sorted(self.results) == sorted(self.channel_by_task) == sorted(m["task_id"] for m in messages)
        for message in messages:
            [final_update] = self.final_updates[message["task_id"]]
            stored = self.run_command(self.agent.get_task(final_update.id))
            assert (stored.status, stored.outcome) == (final_update.status, message["text"])
        assert not self.violations


def test_each_task_has_one_final_state_and_result_and_respects_switch(tmp_path, model):
    channels = {name: CommandDrivenChannel(name) for name in CHANNELS}
    with (
        mock.patch("app.runtime.build_channels", lambda parts: [*channels.values(), PluginChannel(parts)]),
        launch_runtime(tmp_path, model) as api,
        contextlib.ExitStack() as stack,
    ):
        for fake_channel in channels.values():
            stack.callback(
                setattr, fake_channel, "is_accepting_commands", False
            )  # otherwise a failure could block shutdown
        run_state_machine_as_test(
            lambda: TaskStateMachine(api, channels),
            settings=settings(max_examples=50, stateful_step_count=30),
        )
