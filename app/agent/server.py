"""The Agent Server. It owns the agent's event loop, the switches and the tasks."""

from collections import deque
from collections.abc import Sequence
from functools import partial

from app.agent.assessment import TurnAssessor
from app.agent.grants import validate_grant
from app.agent.registry import TaskRegistry
from app.agent.routine_service import RoutineService
from app.agent.switches import MASTER_SWITCH, Switches
from app.bridge.loop_thread import EventLoopThread
from app.bridge.reliable_sender import ReliableSender, generate_retry_delays
from app.bridge.sockets import Bridge
from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.channels.plugins.channel import PluginChannel
from app.channels.plugins.selection import build_entry_call, format_entry_instruction
from app.loop.context import TaskInput
from app.loop.tool import ToolError, Toolset
from app.models.model import Json, ToolCall
from app.protocol import events
from app.protocol.automation import is_confirmation
from app.protocol.channels import CHANNEL_LABELS, ChannelName
from app.protocol.commands import AgentState, Answer, Command, SetAgentEnabled, SetFlag
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.protocol.plugins import PluginInfo
from app.protocol.task import RiskKind, Task
from app.screens.browser.site_parser import parse_site
from app.store.permissions import PermissionRepository
from app.store.tasks import TaskRepository


class AgentServer(EventLoopThread):
    """`registry`, `switches`, `routines` and `channels` are public for the wiring in `app.runtime`."""

    def __init__(
        self, bridge: Bridge, channels: Sequence[Channel], plugins: PluginChannel, dependencies: Dependencies
    ) -> None:
        super().__init__("agent-server")
        database, models = dependencies.database, dependencies.models
        task_repository = TaskRepository(database)
        self._bridge = bridge
        self.channels = {channel.name: channel for channel in channels}
        self._models = models
        self._memory = dependencies.builtin_servers.memory
        self._permissions = PermissionRepository(database)
        self._result_sender = ReliableSender(bridge.to_main)
        self.switches = Switches(self.channels, self._permissions, self._on_switches_changed)
        self.registry = TaskRegistry(
            self.channels,
            self.switches,
            task_repository,
            self._permissions,
            dependencies.secrets,
            dependencies.settings.limits,
            self._result_sender,
            self.publish_event,
            plugins.completion_tokens.is_deferred,
        )
        self._plugins = plugins
        self._are_plugins_enabled = False
        self._plugins.on_change = lambda: self.switches.invalidate_channel("user_plugin")
        self.routines = RoutineService(self.registry, self.channels, dependencies, self.publish_event)
        self.assessor = TurnAssessor(
            models.get_role_model("assessment"),
            models.semantic_ranker,
            self.switches,
            self.registry,
            task_repository,
            self._plugins,
            self.routines,
        )
        self._seen_event_ids: deque[str] = deque(maxlen=1000)
        bridge.to_agent.start_receiving(self.loop, self._handle_event)
        bridge.lifecycle.start_receiving(self.loop, self._handle_event)

    async def start_server(self) -> None:
        await self.registry.recover_tasks()
        await self.switches.restore_switches()

    async def get_state(self) -> AgentState:
        return self._build_state()

    async def apply_command(self, command: Command) -> AgentState:
        if isinstance(command, SetAgentEnabled):
            await self.switches.set_switch(MASTER_SWITCH, command.enabled)
        elif isinstance(command, SetFlag):
            if command.key == MASTER_SWITCH:
                raise InvalidInputError("The master switch is set with set_agent_enabled.")
            await self.switches.set_switch(command.key, command.value)
        else:
            await self.switches.probe_channels()
        return self._build_state()

    async def refresh_channels(self) -> None:
        await self.switches.probe_channels()

    async def submit_task(
        self, channel: ChannelName, instruction: str, conversation: str | None = None
    ) -> Task:
        task = Task(channel=channel, instruction=instruction, conversation=conversation)
        return await self.registry.submit_task(task, TaskInput([instruction]))

    async def list_plugins(self) -> list[PluginInfo]:
        self.switches.require_enabled("user_plugin")
        await self._plugins.registry.refresh_entries(wait_for_all=False)
        return [plugin.info for plugin in self._plugins.registry.plugins.values()]

    async def run_entry(self, plugin_id: str, entry_id: str, arguments: Json, *, wait: bool) -> Task:
        self.switches.require_enabled("user_plugin")
        with self.registry.begin_submission():
            candidate = await self._plugins.find_entry(plugin_id, entry_id)
            try:
                arguments = Toolset([candidate.spec]).validate_call(ToolCall(candidate.spec.name, arguments))
            except ToolError as error:
                raise InvalidInputError(str(error)) from error
            task = Task(channel="user_plugin", instruction=format_entry_instruction(candidate, arguments))
            task = await self.registry.submit_task(
                task, TaskInput(call=build_entry_call(candidate, arguments))
            )
        if wait:
            await self.registry.wait_for_runner(task.id)
            return await self.registry.get_task(task.id)
        return task

    async def get_task(self, task_id: str) -> Task:
        return await self.registry.get_task(task_id)

    async def list_tasks(self, limit: int, before: str | None = None, *, steps: bool = False) -> list[Task]:
        return await self.registry.list_tasks(limit, before, steps=steps)

    async def get_thumbnail(self, task_id: str) -> bytes | None:
        """Capture a small JPEG of the task's current screen, concurrently with the task's steps."""
        live_task = self.registry.get_live_task(task_id)
        return await live_task.thumbnail_provider() if live_task and live_task.thumbnail_provider else None

    async def cancel_task(self, task_id: str) -> Task:
        if live_task := self.registry.get_live_task(task_id):
            live_task.end_task("cancelled")
        return await self.registry.get_task(task_id)

    async def stop_all(self) -> list[Task]:
        return self.registry.stop_all()

    async def delete_task(self, task_id: str) -> None:
        await self.registry.delete_task(task_id)
        await self._memory.delete_outcome(task_id)

    async def pause_task(self, task_id: str) -> Task:
        if is_confirmation((live_task := await self.registry.require_live_task(task_id)).task):
            raise ConflictError(f"Task {task_id} takes no action, so it cannot be paused. Cancel it instead.")
        live_task.pause_task()
        return await self.registry.get_task(task_id)

    async def resume_task(self, task_id: str) -> Task:
        (await self.registry.require_live_task(task_id)).resume_task()
        return await self.registry.get_task(task_id)

    async def answer_request(self, task_id: str, answer: Answer) -> Task:
        (await self.registry.require_live_task(task_id)).answer_request(answer)
        return await self.registry.get_task(task_id)

    async def correct_task(self, task_id: str, text: str) -> Task:
        return await self.registry.correct_task(task_id, text)

    async def complete_task(
        self, task_id: str, text: str, *, success: bool = True, by_plugin: bool = False
    ) -> Task:
        """End the task on behalf of the user or a plugin. `text` is the result, or else the error."""
        live_task = await self.registry.require_live_task(task_id)
        if live_task.task.ended:
            raise ConflictError(f"Task {task_id} has ended: it is {live_task.task.status}.")
        if not (by_plugin and self._plugins.completion_tokens.store_early_result(task_id, success, text)):
            if success:
                live_task.end_task("completed", result=text)
            else:
                live_task.fail_task(text)
        return await self.registry.get_task(task_id)

    def is_completion_token(self, task_id: str, token: str) -> bool:
        """Return whether `token` is the completion token that a plugin received for `task_id`."""
        return self._plugins.completion_tokens.is_valid_token(task_id, token)

    async def list_grants(self) -> list[tuple[str, str]]:
        return await self._permissions.list_grants()

    async def add_grant(self, kind: RiskKind, site: str) -> None:
        """Approve `kind` on `site`, a host or a URL, for all tasks."""
        await self._permissions.add_grant(kind, validate_grant(kind, site))

    async def revoke_grant(self, kind: str, grant_target: str) -> None:
        """`grant_target` is as listed, or a site in any form that `add_grant` accepts."""
        revoke = partial(self._permissions.revoke_grant, kind)
        if not (await revoke(grant_target) or await revoke(parse_site(grant_target))):
            raise NotFoundError(f'There is no standing approval of "{kind}" for {grant_target}.')

    async def stop_server(self) -> None:
        await self.background.cancel_all()
        await self.switches.stop_probing()
        await self.registry.shut_down()
        for channel in self.channels.values():
            await channel.close_channel()
        await self._models.close_connections()

    def _build_state(self) -> AgentState:
        active_tasks = tuple(live_task.task for live_task in self.registry.active_tasks)
        return self.switches.state.model_copy(update={"active_tasks": active_tasks})

    def _on_switches_changed(self) -> None:
        for live_task in self.registry.active_tasks:
            if is_confirmation(live_task.task) and self.switches.state.analyzer_enabled:
                continue
            if not self.switches.is_enabled(channel := live_task.task.channel):
                switch_label = CHANNEL_LABELS[channel] if self.switches.state.analyzer_enabled else "Agent"
                live_task.end_task("cancelled", error=f"Cancelled, because {switch_label} was switched off.")
        self.publish_event(events.AgentStatusUpdate(state=self._build_state()))
        were_plugins_enabled, self._are_plugins_enabled = (
            self._are_plugins_enabled,
            self.switches.is_enabled("user_plugin"),
        )
        if (
            self._are_plugins_enabled and not were_plugins_enabled
        ):  # so that the first message does not wait for plugins
            self.background.start_task(self._plugins.preload_entries())

    def publish_event(self, event: events.Event) -> None:
        """Send `event` to the Main Server and to this server's subscribers. Call it on `loop`."""
        if not isinstance(event, events.TaskResult):  # the registry sends those until they are acknowledged
            self._bridge.to_main.send_event(event)
        if not isinstance(event, events.ScheduleSummaries):
            self.emit_event(event)

    def _handle_event(self, event: events.Event) -> None:
        match event:
            case events.AnalyzeRequest():
                self._bridge.to_main.send_event(events.AnalyzeAck(event_id=event.event_id))
                if event.event_id not in self._seen_event_ids:
                    self._seen_event_ids.append(event.event_id)
                    self.background.start_task(self._assess_turn(event))
            case events.AnalyzeAck():
                self._result_sender.mark_acknowledged(event.event_id)
            case events.ResultAck():
                self._result_sender.mark_acknowledged(event.task_id)
            case events.ConversationEnded():
                for channel in self.channels.values():
                    self.background.start_task(channel.release_conversation(event.conversation))

    async def _assess_turn(self, request: events.AnalyzeRequest) -> None:
        await self._result_sender.send_until_acknowledged(
            request.event_id, await self.assessor.assess_turn(request), generate_retry_delays()
        )
