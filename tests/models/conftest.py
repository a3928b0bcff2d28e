import contextlib

import pytest

from app.config.settings import ConfigFile, Environment, Settings
from app.models.tiers import ModelRegistry
from app.store.database import Database
from app.store.secrets import SecretStore
from app.store.usage import UsageRepository


@pytest.fixture
async def build_registry(tmp_path, monkeypatch):
    monkeypatch.setattr("app.models.reply_stream.RETRY_DELAYS", (0, 0))
    async with contextlib.AsyncExitStack() as stack:
        database = stack.enter_context(contextlib.closing(Database(tmp_path / "db")))

        def create_registry(**config):
            settings = Settings(ConfigFile.model_validate(config), Environment())
            registry = ModelRegistry(settings, secrets := SecretStore(database), UsageRepository(database))
            registry.secrets = secrets
            stack.push_async_callback(registry.close_connections)
            return registry

        yield create_registry
