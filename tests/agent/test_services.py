"""A service's commands run on its owner's event loop."""

import asyncio
import threading
from dataclasses import fields

from app.api.services import Services
from app.system.service import Service


def test_every_service_is_bound_to_its_owners_loop(api):
    for field in fields(Services):
        service = getattr(api.runtime, field.name)
        owner = api.runtime.chat if field.name == "chat" else api.runtime.agent
        assert isinstance(service, Service), field.name
        assert service.loop is owner.loop, field.name


def test_a_command_awaited_on_another_loop_runs_on_the_agent_thread(api):
    thread_names = []
    api.runtime.settings.add_listener(lambda _: thread_names.append(threading.current_thread().name))
    asyncio.run(api.runtime.preferences.update_config({("limits", "steps"): 7}))
    assert thread_names == ["agent-server"]
