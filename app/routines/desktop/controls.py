"""The operations of DesktopStepExecutor that its helpers use."""

from typing import Protocol

from app.models.model import Json
from app.routines.schema import RoutineStep
from app.screens.desktop.snapshot import DesktopSnapshot
from app.screens.desktop.tracing.recorder import SheetScreen
from app.screens.snapshot import Element


class ReplayControls(Protocol):
    values: dict[str, str]

    @property
    def screen(self) -> SheetScreen: ...

    async def wait_for_precondition(self, step: RoutineStep) -> DesktopSnapshot:
        """Return a snapshot that shows the document and dialog that `step` expects."""

    async def call_tool(self, tool: str, arguments: Json, *, changes_data: bool = False) -> None:
        """Perform a call that is not itself a step of the routine. Raise ToolError if it fails."""

    async def click_element(self, element: Element) -> None: ...
