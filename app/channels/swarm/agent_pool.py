"""Pools idle agents by team, which is a conversation, a handoff run or a single task."""

import asyncio
from collections import OrderedDict

from app.channels.dependencies import Dependencies
from app.channels.swarm.generated_tests import GeneratedTestFile, GeneratedTestStore
from app.channels.swarm.mcp_binding import McpBinding
from app.channels.swarm.profiles import ProfileFile
from app.config.sections.swarm import BUILT_IN_SERVERS
from app.models.model import Message
from app.system.background_tasks import BackgroundTasks

MAX_IDLE_TEAMS = 8  # a conversation may never end, and each team may hold processes


class PooledAgent:
    """An agent with its own connections, to only the MCP servers that its profile lists."""

    def __init__(self, name: str, profile: ProfileFile, dependencies: Dependencies) -> None:
        self.name = name
        self.profile = profile
        self.model = dependencies.models.get_tier_model(profile.tier, profile.model)
        self.servers = [
            McpBinding(server, dependencies, read_only=profile.read_only)
            for server in profile.servers
            if server not in ("browser", "inspector", "desktop")  # these are opened per task
        ]
        self.is_outdated = False  # settings or tokens have changed since it connected
        self.history: list[Message] = []
        self.delegation_count = 0
        self.last_run_id: str | None = None
        self.last_browser_session_id: str | None = None
        self.has_read_local_data = False  # if so, `history` may contain local data
        self.login_sites: set[str] = set()  # `history` may contain text from these sites

    async def close_connections(self) -> None:
        await asyncio.gather(*(server.close_connection() for server in self.servers))


class AgentPool:
    def __init__(self, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._idle_agents: OrderedDict[str, list[PooledAgent]] = OrderedDict()
        self._generated_tests: dict[str, dict[str, GeneratedTestFile]] = {}
        self._open_agents: set[PooledAgent] = set()
        self._closing_tasks = BackgroundTasks()

    def create_test_store(self, team_id: str) -> GeneratedTestStore:
        return GeneratedTestStore(self._generated_tests.setdefault(team_id, {}))

    def acquire_agent(self, team_id: str, name: str, profile: ProfileFile) -> PooledAgent:
        """Return the most recently used idle agent of `team_id` with this `name`, or a new agent."""
        idle_agents = self._idle_agents.setdefault(team_id, [])
        self._idle_agents.move_to_end(team_id)
        for agent in [agent for agent in reversed(idle_agents) if agent.name == name]:
            idle_agents.remove(agent)
            if agent.profile == profile:
                return agent
            self.retire_agent(agent)  # its profile file has changed
        self._open_agents.add(agent := PooledAgent(name, profile, self._dependencies))
        return agent

    def release_agent(self, team_id: str, agent: PooledAgent) -> None:
        if team_id in self._idle_agents and not agent.is_outdated:
            self._idle_agents[team_id].append(agent)
        else:
            self.retire_agent(agent)
        while len(self._idle_agents) > MAX_IDLE_TEAMS + self._dependencies.settings.file.swarm.tasks:
            self.release_team(next(iter(self._idle_agents)))

    def retire_agent(self, agent: PooledAgent) -> None:
        async def close_agent() -> None:
            await agent.close_connections()
            self._open_agents.discard(agent)

        self._closing_tasks.start_task(close_agent())

    def invalidate_connections(self) -> None:
        """Retire agents that use external servers: idle ones now, and busy ones on release."""
        for agent in self._open_agents:
            agent.is_outdated = not set(agent.profile.servers) <= set(BUILT_IN_SERVERS)
        for idle_agents in self._idle_agents.values():
            for agent in [agent for agent in idle_agents if agent.is_outdated]:
                idle_agents.remove(agent)
                self.retire_agent(agent)

    def release_team(self, team_id: str) -> None:
        """Retire the idle agents of `team_id`. Busy agents are retired on release."""
        self._generated_tests.pop(team_id, None)
        for agent in self._idle_agents.pop(team_id, []):
            self.retire_agent(agent)

    async def close_agents(self) -> None:
        await asyncio.gather(*(agent.close_connections() for agent in self._open_agents))
        await self._closing_tasks.cancel_all()
