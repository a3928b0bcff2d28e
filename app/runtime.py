"""The composition root: builds the components and starts their threads."""

import contextlib
import logging
import logging.handlers
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from secrets import token_urlsafe

import filelock

from app.agent.external_sessions import ExternalSessionManager
from app.agent.history import HistoryService
from app.agent.server import AgentServer
from app.api.server import HttpServer, create_listener
from app.api.services import Services
from app.automation.service import AutomationService
from app.bridge.sockets import Bridge
from app.channels import desktop, plugins, remote, swarm
from app.channels.browser import BrowserChannel
from app.channels.channel import Channel
from app.channels.dependencies import Dependencies
from app.channels.plugins.channel import PluginChannel
from app.chat.server import MainServer
from app.config.settings import Settings, load_settings
from app.mcp.builtin_servers import BuiltinServers
from app.models.tiers import ModelRegistry
from app.preferences.service import PreferencesService
from app.protocol import events
from app.protocol.errors import AlreadyRunningError
from app.protocol.leases import LeaseRegistry
from app.store.conversations import ConversationRepository
from app.store.database import Database
from app.store.retention import run_retention_loop
from app.store.secrets import SecretStore
from app.store.tasks import TaskRepository
from app.store.usage import UsageRepository
from app.system.paths import AppPaths, RuntimeInfo

MAX_LOG_BYTES = 2_000_000


@dataclass(frozen=True)
class Runtime(Services):
    settings: Settings
    paths: AppPaths
    runtime_info: RuntimeInfo
    bridge: Bridge
    dependencies: Dependencies  # for tests and benchmarks; the UI and routes call services


def build_channels(dependencies: Dependencies) -> list[Channel]:
    browser_channel, desktop_channel = BrowserChannel(dependencies), desktop.DesktopChannel(dependencies)
    return [
        browser_channel,
        desktop_channel,
        *swarm.build_channels(dependencies, browser_channel, desktop_channel),
        *plugins.build_channels(dependencies),
        *remote.build_channels(dependencies),
    ]


def _build_services(
    agent: AgentServer, chat: MainServer, plugin_channel: PluginChannel, dependencies: Dependencies
) -> Services:
    registry, switches, channels, builtin_servers = (
        agent.registry,
        agent.switches,
        agent.channels,
        dependencies.builtin_servers,
    )
    automation = AutomationService(
        registry,
        switches,
        agent.routines,
        channels,
        TaskRepository(dependencies.database),
        dependencies.paths,
        agent.publish_event,
    )
    agent.assessor.automation_tools = automation.chat_tools
    services = Services(
        agent=agent,
        chat=chat,
        history=HistoryService(registry, dependencies.database),
        routines=agent.routines,
        automation=automation,
        batches=automation.batches,
        schedules=automation.schedules,
        demo=automation.demo,
        handoff=automation.handoff,
        external_sessions=ExternalSessionManager(registry, channels),
        plugins=plugin_channel.manager,
        preferences=PreferencesService(
            registry, switches, channels, plugin_channel.manager, agent.background, dependencies
        ),
        knowledge=builtin_servers.knowledge,
        memory=builtin_servers.memory,
        files=builtin_servers.files,
    )
    for service in vars(services).values():
        service.loop = service.loop or agent.loop
    return services


@contextlib.contextmanager
def start_runtime(
    paths: AppPaths, show_window: Callable[[], None] | None = None, leases: LeaseRegistry | None = None
) -> Iterator[Runtime]:
    """Blocks during startup and shutdown. Components stop in the reverse order of their creation."""
    settings = load_settings(paths.config)
    paths.create_data_directory()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(paths.lock, timeout=0, thread_local=False))
        except filelock.Timeout as error:
            raise AlreadyRunningError(
                f"Deskhand is already running with the data directory {paths.data_directory}."
            ) from error
        paths.runtime.unlink(missing_ok=True)
        database = stack.enter_context(contextlib.closing(Database(paths.database)))
        secrets, usage_repository = SecretStore(database), UsageRepository(database)
        stack.enter_context(_configure_logging(paths, secrets))
        listener = stack.enter_context(create_listener(settings.environment.http_port))
        port = listener.getsockname()[1]
        runtime_info = RuntimeInfo(f"http://127.0.0.1:{port}", token_urlsafe(32), os.getpid())

        # The receive threads end first, while the loops that they dispatch events to still run.
        loop_stack = stack.enter_context(contextlib.ExitStack())
        bridge = stack.enter_context(contextlib.closing(Bridge(settings.environment)))
        own_ports = {port, *(socket_pair.port for socket_pair in bridge.socket_pairs)}

        chat = MainServer(
            bridge,
            ConversationRepository(database),
            ModelRegistry(settings, secrets, usage_repository),
            secrets,
        )
        loop_stack.callback(chat.stop_thread)
        stack.callback(lambda: chat.run_blocking(chat.stop_server()))

        models, builtin_servers = (
            ModelRegistry(settings, secrets, usage_repository),
            BuiltinServers(settings, paths, secrets),
        )
        dependencies = Dependencies(
            settings, paths, database, models, secrets, builtin_servers, runtime_info, own_ports, leases
        )
        channels = build_channels(dependencies)
        [plugin_channel] = (channel for channel in channels if isinstance(channel, PluginChannel))
        agent = AgentServer(bridge, channels, plugin_channel, dependencies)
        loop_stack.callback(agent.stop_thread)
        services = _build_services(agent, chat, plugin_channel, dependencies)

        def request_hud_move() -> None:
            agent.loop.call_soon_threadsafe(bridge.to_main.send_event, events.HudMoveRequested())

        desktop.set_desktop_callbacks(agent.channels, agent.stop_all, request_hud_move)
        stack.callback(lambda: agent.run_blocking(builtin_servers.close_databases()))
        http_server = HttpServer(services, dependencies, show_window)
        stack.callback(lambda: agent.run_blocking(http_server.stop_serving()))
        stack.callback(lambda: agent.run_blocking(agent.stop_server()))
        stack.callback(lambda: agent.run_blocking(services.automation.close_services()))

        agent.run_blocking(agent.start_server())
        agent.run_blocking(services.automation.start_services())
        agent.run_blocking(http_server.start_serving(listener))
        chat.loop.call_soon_threadsafe(chat.background.start_task, chat.warm_up())
        retention_loop = run_retention_loop(
            database, settings, builtin_servers.memory.delete_expired_outcomes
        )
        agent.loop.call_soon_threadsafe(agent.background.start_task, retention_loop)
        paths.write_runtime_info(runtime_info)
        stack.callback(paths.runtime.unlink, missing_ok=True)
        yield Runtime(
            **vars(services),
            settings=settings,
            paths=paths,
            runtime_info=runtime_info,
            bridge=bridge,
            dependencies=dependencies,
        )


@contextlib.contextmanager
def _configure_logging(paths: AppPaths, secrets: SecretStore) -> Iterator[None]:
    class RedactingFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return secrets.redact_text(super().format(record))

    handler = logging.handlers.RotatingFileHandler(
        paths.log, maxBytes=MAX_LOG_BYTES, backupCount=2, encoding="utf-8"
    )
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        handler.close()
