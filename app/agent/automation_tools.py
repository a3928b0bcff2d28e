"""The interface of the assessment's tools for schedules and batches, which `app.automation` implements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from app.loop.tool import Toolset
from app.models.model import Json, ToolCall, ToolSpec
from app.protocol.chat import ChatMessage
from app.protocol.task import Task
from app.routines.schema import Routine


@dataclass(frozen=True)
class TurnContext:
    turn: ChatMessage
    routines: Sequence[Routine]  # those that are relevant to `turn`
    previous_tasks: Sequence[Task]  # of the conversation, newest first


class AutomationTools(Protocol):
    @property
    def has_schedules(self) -> bool: ...

    def list_specs(self, context: TurnContext) -> list[ToolSpec]: ...

    def validate_arguments(self, name: str, arguments: Json) -> None:
        """Raise a ToolError for arguments that match the schema of tool `name`, but cannot be used."""

    async def start_call(self, name: str, arguments: Json, context: TurnContext) -> Task:
        """Submit the confirmation task of a call. Nothing else happens until the user confirms."""


class AssessmentToolset(Toolset):
    def __init__(self, specs: Sequence[ToolSpec], automation_tools: AutomationTools) -> None:
        super().__init__(specs)
        self._automation_tools = automation_tools

    def validate_call(self, call: ToolCall) -> dict[str, Any]:
        arguments = super().validate_call(call)
        self._automation_tools.validate_arguments(call.name, arguments)
        return arguments
