"""The `swarm` channel."""

from app.channels.browser import BrowserChannel
from app.channels.dependencies import Dependencies
from app.channels.desktop import DesktopChannel
from app.channels.swarm.agent_pool import AgentPool
from app.channels.swarm.profiles import ProfileSet, load_profiles_in_thread
from app.channels.swarm.runner import SwarmRunner
from app.loop.context import TaskContext
from app.protocol.channels import ChannelName


class SwarmChannel:
    name: ChannelName = "swarm"

    def __init__(self, dependencies: Dependencies, browser: BrowserChannel, desktop: DesktopChannel) -> None:
        self._dependencies = dependencies
        self._browser = browser
        self._desktop = desktop
        self._agent_pool = AgentPool(dependencies)
        self.apply_settings()

    def apply_settings(self) -> None:
        settings = self._dependencies.settings.file.swarm
        services_description = (
            f" It also has these services: {', '.join(settings.servers)}." if settings.servers else ""
        )
        self.description = (
            "works with the user's files, documents and code: reads, searches, writes, moves, answers "
            "questions about them, proposes tests, debugs web pages. It alone can carry data between files, "
            f"web sites and desktop programs in one task.{services_description}"
        )
        self.concurrency = settings.tasks
        self._agent_pool.invalidate_connections()

    async def load_profiles(self) -> ProfileSet:
        """Load the profiles for each task, so that a new or edited profile needs no restart."""
        return await load_profiles_in_thread(self._dependencies)

    async def check_ready(self) -> None:
        profile = (await self.load_profiles()).orchestrator
        await self._dependencies.models.get_tier_model(profile.tier, profile.model).refresh_info()

    async def run_task(self, context: TaskContext) -> str:
        runner = SwarmRunner(
            context,
            await self.load_profiles(),
            self._agent_pool,
            self._dependencies,
            self._browser,
            self._desktop,
        )
        try:
            return await runner.run_task()
        finally:
            if runner.team_id == context.task.id:
                self._agent_pool.release_team(runner.team_id)

    async def release_conversation(self, conversation_id: str) -> None:
        self._agent_pool.release_team(conversation_id)

    async def close_channel(self) -> None:
        await self._agent_pool.close_agents()
