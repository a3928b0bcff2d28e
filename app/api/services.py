"""The services that the HTTP routes and the UI call."""

from dataclasses import dataclass

from app.agent.external_sessions import ExternalSessionManager
from app.agent.history import HistoryService
from app.agent.routine_service import RoutineService
from app.agent.server import AgentServer
from app.automation.batch.runner import BatchRunner
from app.automation.demo import DemoService
from app.automation.handoff.runner import HandoffService
from app.automation.schedules.service import ScheduleService
from app.automation.service import AutomationService
from app.channels.plugins.manager import PluginManager
from app.chat.server import MainServer
from app.mcp.files.service import FileService
from app.mcp.knowledge.service import KnowledgeService
from app.mcp.memory.repository import MemoryRepository
from app.preferences.service import PreferencesService


@dataclass(frozen=True)
class Services:
    """Each field is a `Service`. `chat` has its own event loop, and the others share that of `agent`."""

    agent: AgentServer
    chat: MainServer
    history: HistoryService
    routines: RoutineService
    automation: AutomationService
    batches: BatchRunner
    schedules: ScheduleService
    demo: DemoService
    handoff: HandoffService
    external_sessions: ExternalSessionManager
    plugins: PluginManager
    preferences: PreferencesService
    knowledge: KnowledgeService
    memory: MemoryRepository
    files: FileService
