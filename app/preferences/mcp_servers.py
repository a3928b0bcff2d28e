"""Adds, updates, probes and removes the swarm's MCP servers."""

import re
from collections.abc import Mapping
from typing import Any

from app.channels.swarm.mcp_binding import McpBinding
from app.channels.swarm.profiles import load_profiles_in_thread
from app.config.sections.swarm import SwarmSettings
from app.config.settings import validate_model
from app.preferences.credentials import REMOTE_AGENTS
from app.preferences.service import PreferencesService
from app.protocol.errors import ConflictError, InvalidInputError
from app.store.permissions import PermissionRepository
from app.store.secrets import get_url_origin
from app.system.service import service_command

_SECRET_FIELD_PATTERN = re.compile(
    r"(^|[_-])(authorization|api[_-]?key|token|secret|password)$", re.IGNORECASE
)


@service_command
async def save_server(
    preferences: PreferencesService, name: str, values: Mapping[str, Any], token: str, *, new: bool
) -> None:
    previous_server = preferences.dependencies.settings.file.swarm.servers.get(name)
    if new and previous_server:
        raise InvalidInputError(f'There is already a server named "{name}".')
    if token:
        values = {"token": f"{name}-server" if name in REMOTE_AGENTS else name, **values}
    server = validate_model(SwarmSettings, {"servers": {name: values}}).servers[name]
    if (
        previous_server
        and server.token
        and not token
        and get_url_origin(server.url or "") != get_url_origin(previous_server.url or "")
    ):
        raise InvalidInputError(
            "The saved token is not sent to another address. Enter the token for this one."
        )
    previous_fields = {**previous_server.env, **previous_server.headers} if previous_server else {}
    for field, value in (*server.env.items(), *server.headers.items()):
        if _SECRET_FIELD_PATTERN.search(field) and previous_fields.get(field) != value:
            raise InvalidInputError(
                f"{field} looks like a key, which is never written to a file. Give it as the token."
            )
    if token:
        await preferences.dependencies.secrets.set_token(
            str(server.token), token.strip(), memory_fallback=True
        )
    await preferences.update_config({("swarm", "servers", name): values})
    preferences.reconfigure_channels()


@service_command
async def remove_server(preferences: PreferencesService, name: str) -> None:
    """Also remove the server's token and grants, which a later server with the same `name` would inherit."""
    dependencies = preferences.dependencies
    profiles = (await load_profiles_in_thread(dependencies, expand=False)).profiles
    if dependent_names := [
        profile_name for profile_name, profile in profiles.items() if name in profile.servers
    ]:
        raise ConflictError(
            f"The profile {dependent_names[0]} uses {name}. Take it out of that profile first."
        )
    server = dependencies.settings.file.swarm.servers.get(name)
    await preferences.update_config({("swarm", "servers", name): None})
    permissions, other_servers = (
        PermissionRepository(dependencies.database),
        dependencies.settings.file.swarm.servers.values(),
    )
    for kind, grant_target in await permissions.list_grants():
        if kind == "tool" and grant_target.startswith(f"{name}/"):
            await permissions.revoke_grant(kind, grant_target)
    if (
        server
        and server.token
        and server.token not in (*REMOTE_AGENTS, *(other_server.token for other_server in other_servers))
    ):
        await dependencies.secrets.remove_token(server.token)


@service_command
async def probe_server(preferences: PreferencesService, name: str) -> list[str]:
    """Connect to server `name`, and return its tool names."""
    server = McpBinding(name, preferences.dependencies, read_only=False)
    try:
        return await server.list_tool_names()
    finally:
        await server.close_connection()
