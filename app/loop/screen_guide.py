"""What the agent loop asks of a screen in order to save model requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from app.loop.tool import STRING, ToolResult, build_enum_schema
from app.models.model import ToolCall, ToolSpec

EXPECTATION_PARAMETERS = {"expect": build_enum_schema("saved", "closed"), "expect_text": STRING}


@dataclass(frozen=True)
class Expectation:
    """The effect that the model predicted for its last action, when it finished in the same reply."""

    effect: Literal["saved", "closed"] | None
    text: str


class ScreenGuide(Protocol):
    def narrow_tools(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        """Return the `tools` that apply to the current screen, each limited to the refs that it can take."""

    def is_call_applicable(self, call: ToolCall) -> bool:
        """Whether `call`, which was planned before the screen changed, still means the same."""

    async def verify_expectation(self, expectation: Expectation, last_result: ToolResult) -> bool: ...
