"""The dependencies that the runtime passes to every channel."""

from dataclasses import dataclass

from app.config.settings import Settings
from app.mcp.builtin_servers import BuiltinServers
from app.models.tiers import ModelRegistry
from app.protocol.leases import LeaseRegistry
from app.store.database import Database
from app.store.secrets import SecretStore
from app.system.paths import AppPaths, RuntimeInfo


@dataclass(frozen=True)
class Dependencies:
    settings: Settings
    paths: AppPaths
    database: Database
    models: ModelRegistry
    secrets: SecretStore
    builtin_servers: BuiltinServers
    runtime_info: RuntimeInfo
    own_ports: set[int]  # Deskhand's listening ports, which agents must not connect to
    leases: LeaseRegistry | None = None  # set only in a temporary app
