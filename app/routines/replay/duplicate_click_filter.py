"""Wraps the screen tools of the fallback model to reject a click that the routine already performed."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from app.channels.channel import ScreenTools
from app.loop.tool import Action, Tool, ToolError
from app.screens.matching import resolver
from app.screens.matching.locator import Locator
from app.screens.matching.templates import Values
from app.screens.snapshot import Snapshot


class DuplicateClickFilter:
    def __init__(self, tools: ScreenTools, clicked_buttons: Mapping[int, Locator], values: Values) -> None:
        """`clicked_buttons` maps step numbers to the locators of their buttons."""
        self.observation_tools = tools.observation_tools
        self.mark_results_read, self.render_view = tools.mark_results_read, tools.render_view
        self._tools = tools
        # Ignore neighbouring text: the click may have inserted content next to the button.
        self._clicked_buttons = {
            step_number: locator.model_copy(update={"beside": (), "near": ()})
            for step_number, locator in clicked_buttons.items()
        }
        self._values = values

    def list_tools(self) -> list[Tool]:
        return [
            replace(tool, plan=partial(self._plan_click, tool.plan)) if tool.name == "click" else tool
            for tool in self._tools.list_tools()
        ]

    async def _plan_click(self, plan: Callable[..., Awaitable[Action]], **arguments: Any) -> Action:
        action = await plan(**arguments)
        target, snapshot = (
            self.observation_tools.trace_recorder.targets[-1],
            self.observation_tools.renderer.last_snapshot or Snapshot(None, ""),
        )
        step_numbers = [
            step_number
            for step_number, locator in self._clicked_buttons.items()
            if resolver.matches_target(locator, target, snapshot, self._values)
        ]
        for step_number in step_numbers:  # reject only once: a closed dialog may have to be reopened
            del self._clicked_buttons[step_number]
        if step_numbers:
            raise ToolError(
                f"Not done: the routine has clicked this already, in step {step_numbers[-1]}. "
                "Click it again only if the screen shows that nothing would be done twice."
            )
        return action
