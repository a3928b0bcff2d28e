"""The channel for a remote agent: one remote session per conversation, and one run at a time per session."""

import asyncio
import hashlib
import importlib
import socket
import weakref
from typing import Protocol

from app.channels.dependencies import Dependencies
from app.channels.remote.run import RemoteRun
from app.loop.context import TaskContext, TaskFailed
from app.protocol.channels import CHANNEL_LABELS, ChannelName
from app.protocol.errors import DeskhandError
from app.system.background_tasks import BackgroundTasks


class RemoteAgent(Protocol):
    """The API of one remote agent program.

    Each implementing module has `connect(dependencies)`, which is blocking and makes no network request.
    """

    label: str

    async def check_ready(self) -> None:
        """Raise DeskhandError unless the program can accept a task now."""

    async def run_task(self, run: RemoteRun) -> str:
        """Send the task, report its events to `run` and return the answer.

        Anything that stops the remote run is registered with `run.add_cleanup`.
        """

    async def close_connection(self) -> None: ...


class RemoteChannel:
    def __init__(self, name: ChannelName, dependencies: Dependencies) -> None:
        self.name = name
        self.description = (
            f"hands a whole task to the user's own {CHANNEL_LABELS[name]} agent, which has its "
            f"own tools and memory."
        )
        self._dependencies = dependencies
        self._section: object = None
        self._replaced_agents: list[RemoteAgent] = []  # a running task may still use a replaced agent
        self._agent: RemoteAgent | None = None
        self._session_locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._cleanup_tasks = BackgroundTasks()
        self._pending_cleanups: set[asyncio.Task[None]] = set()
        self.apply_settings()

    def apply_settings(self) -> None:
        config_file, previous_section = self._dependencies.settings.file, self._section
        self._program_name: str | None
        if self.name == "openclaw":
            self._section, self._program_name = config_file.openclaw, config_file.openclaw.program
            self.concurrency = config_file.openclaw.tasks
        else:
            self._section = config_file.openfang
            self._program_name = (
                "openfang" if config_file.openfang.url or config_file.openfang.agent else None
            )
            self.concurrency = 1  # an agent has one current session, and /stop takes no run id
        if self._agent and self._section != previous_section:
            self._replaced_agents.append(self._agent)
            self._agent = None

    async def check_ready(self) -> None:
        await (await self._get_agent()).check_ready()

    async def run_task(self, context: TaskContext) -> str:
        agent = await self._get_agent()
        run = RemoteRun(
            context, agent.label, self._build_session_id(context.task.conversation or context.task.id)
        )
        # The lock is held until the remote run has stopped, which can be after the local task has ended.
        session_lock = self._session_locks.setdefault(
            run.session_id if self.concurrency > 1 else "", asyncio.Lock()
        )
        if session_lock.locked():
            context.set_activity("Waiting for the earlier task to end")
        await session_lock.acquire()
        try:
            try:
                await context.wait_if_paused()
                context.mark_delegated(agent.label)
                answer = run.record_answer(await agent.run_task(run))
            finally:
                # Clean up in a separate asyncio task, so that cancellation or a following shutdown cannot
                # interrupt the stop request.
                self._pending_cleanups.add(cleanup_task := self._cleanup_tasks.start_task(run.run_cleanups()))
                cleanup_task.add_done_callback(self._pending_cleanups.discard)
                cleanup_task.add_done_callback(lambda _: session_lock.release())
                await asyncio.wait([cleanup_task])
        except DeskhandError as error:
            raise TaskFailed(run.sanitize_text(" ".join([str(error), *run.cleanup_errors]))) from error
        return "\n\n".join([answer, *run.cleanup_errors])

    async def release_conversation(self, conversation_id: str) -> None:
        """Do nothing: no local state exists, and the remote session stays in case `conversation` reopens."""

    async def close_channel(self) -> None:
        if self._pending_cleanups:
            await asyncio.wait(self._pending_cleanups)
        for agent in filter(None, [*self._replaced_agents, self._agent]):
            await agent.close_connection()

    async def _get_agent(self) -> RemoteAgent:
        while not self._agent:
            if not self._program_name:
                raise DeskhandError(
                    f"It is not set up. Do that in Settings > Remote agents, or under [{self.name}] in "
                    f"{self._dependencies.paths.config}."
                )
            section = self._section
            module = await asyncio.to_thread(importlib.import_module, f"{__package__}.{self._program_name}")
            agent: RemoteAgent = await asyncio.to_thread(module.connect, self._dependencies)
            if self._agent or section != self._section:
                await agent.close_connection()
            else:
                self._agent = agent
        return self._agent

    def _build_session_id(self, conversation: str) -> str:
        """Return an id that is stable across restarts, and unique per host and data directory."""
        identity = repr((socket.gethostname(), str(self._dependencies.paths.data_directory), conversation))
        return f"deskhand-{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
