"""The [swarm] section."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from app.config.sections.base import PositiveInt, Seconds, Section, Url, UserPath

BUILT_IN_SERVERS = ("files", "knowledge", "memory", "browser", "inspector", "desktop")
GITHUB_URL = "https://api.githubcopilot.com/mcp/"


class ServerSettings(Section):
    """An external MCP server: either a `command` to start or a `url`."""

    command: Annotated[str, Field(min_length=1)] | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: UserPath | None = None
    url: Url | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    token: str | None = None  # the token's name in the keyring
    token_env: str | None = None
    seconds: Seconds = 120
    start_seconds: Seconds = 60
    public: bool = False  # if True, the server's results do not count as local data

    @model_validator(mode="after")
    def _validate_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        unsupported_fields = {"headers"} if self.command else {"args", "env", "cwd", "token_env"}
        if invalid_fields := sorted(unsupported_fields & self.model_fields_set):
            raise ValueError(f"{invalid_fields[0]} does not go with {'command' if self.command else 'url'}")
        if self.command and bool(self.token) != bool(self.token_env):
            raise ValueError("a command needs both token and token_env, the variable that it reads it from")
        return self


class SwarmSettings(Section):
    tasks: PositiveInt = 2
    max_sub_agent_lifespan: PositiveInt = 50
    max_depth: PositiveInt = 2
    max_parallel_delegations: PositiveInt = 8
    servers: dict[str, ServerSettings] = Field(default_factory=dict)

    @field_validator("servers", mode="before")
    @classmethod
    def _apply_github_preset(cls, servers: Any) -> Any:
        if not isinstance(servers, dict) or not isinstance(github_settings := servers.get("github"), dict):
            return servers
        transport_defaults = (
            {"token_env": "GITHUB_PERSONAL_ACCESS_TOKEN"}
            if "command" in github_settings
            else {"url": GITHUB_URL}
        )
        return {**servers, "github": {"token": "github", **transport_defaults, **github_settings}}

    @field_validator("servers")
    @classmethod
    def _validate_server_names(cls, servers: dict[str, ServerSettings]) -> dict[str, ServerSettings]:
        for name in servers:
            if name in BUILT_IN_SERVERS:
                raise ValueError(f'"{name}" is a built-in server; choose another name')
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
                raise ValueError(
                    f'"{name}" is no name for a server; use letters and digits, with - or _ between'
                )
        return servers
