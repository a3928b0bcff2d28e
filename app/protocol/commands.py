"""Commands from the UI and HTTP clients, and the agent state that is returned to them."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field, model_validator

from app.protocol.channels import ChannelName, get_channel_flag
from app.protocol.task import ApprovalScope, Record, Task


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class SetAgentEnabled(RequestBody):
    command: Literal["set_agent_enabled"] = "set_agent_enabled"
    enabled: bool


class SetFlag(RequestBody):
    command: Literal["set_flag"] = "set_flag"
    key: str
    value: bool


class RefreshState(RequestBody):
    command: Literal["refresh_state"] = "refresh_state"


Command = Annotated[SetAgentEnabled | SetFlag | RefreshState, Field(discriminator="command")]


class Answer(RequestBody):
    request_id: str
    approve: bool | None = None
    scope: ApprovalScope = "once"
    text: str | None = None

    @model_validator(mode="after")
    def _validate_single_answer(self) -> Self:
        if (self.approve is None) == (self.text is None):
            raise ValueError("give either approve or text")
        return self


class Capability(Record):
    ready: bool
    reason: str
    checking: bool = False
    description: str = ""


class AgentState(Record):
    revision: int = 0
    analyzer_enabled: bool = False
    flags: dict[str, bool] = Field(default_factory=dict)
    capabilities: dict[ChannelName, Capability] = Field(default_factory=dict)
    active_tasks: tuple[Task, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def openclaw_ready(self) -> bool:
        """False also while its probe is pending, which `capabilities` shows as `checking`."""
        return "openclaw" in self.capabilities and self.capabilities["openclaw"].ready

    def is_channel_enabled(self, channel: ChannelName) -> bool:
        return self.flags.get(get_channel_flag(channel), False)
