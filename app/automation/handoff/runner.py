"""Unattended runs: each entry of a handoff file becomes a task of the swarm."""

import asyncio
from collections.abc import Mapping

from app.agent.registry import TaskRegistry
from app.automation.handoff import parser as handoff
from app.channels.channel import Channel
from app.loop.context import TaskInput
from app.protocol.channels import ChannelName
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.task import Priority, Record, Task, generate_id
from app.system.background_tasks import BackgroundTasks
from app.system.service import Service


class HandoffEntry(Record):
    instruction: str
    task_id: str | None = None
    error: str | None = None  # why it could not become a task


class HandoffService(Service):
    def __init__(self, registry: TaskRegistry, channels: Mapping[ChannelName, Channel]) -> None:
        self._registry = registry
        self._channels = channels
        self._background = BackgroundTasks()

    async def start_run(self, text: str) -> list[HandoffEntry]:
        """Queue every entry at once, so that Stop all cancels all of them."""
        run_id = f"run-{generate_id()}"
        entries: list[HandoffEntry] = []
        with self._registry.begin_submission():
            for instruction in await asyncio.to_thread(handoff.parse_entries, text):
                task = Task(channel="swarm", instruction=instruction, run=run_id)
                try:
                    task = await self._registry.submit_task(task, TaskInput([instruction]), Priority.HIGH)
                    entries.append(HandoffEntry(instruction=task.instruction, task_id=task.id))
                except (InvalidInputError, ConflictError) as error:
                    if isinstance(error, ConflictError) and not any(entry.task_id for entry in entries):
                        raise  # the swarm is off or not ready, which affects every entry
                    entries.append(HandoffEntry(instruction=instruction, error=str(error)))
        self._background.start_task(self._release_after_run(run_id))
        return entries

    async def cancel_background_tasks(self) -> None:
        await self._background.cancel_all()

    async def _release_after_run(self, run_id: str) -> None:
        if runners := [
            live_task.runner
            for live_task in self._registry.active_tasks
            if live_task.task.run == run_id and live_task.runner
        ]:
            await asyncio.wait(runners)
        await self._channels["swarm"].release_conversation(run_id)
