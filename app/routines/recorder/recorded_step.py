"""One action of the user, as a step of a task."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from app.protocol.actions import RoutineChannel
from app.protocol.limits import truncate_text
from app.protocol.task import RiskKind, Step
from app.protocol.trace import Trace, ValueSource
from app.routines.schema import MAX_STEPS
from app.screens.action_tools import MASKED_TEXT
from app.screens.screen import Target
from app.screens.sensitive_fields import is_card_entry
from app.screens.snapshot import quote_text
from app.screens.tracing.provenance import find_numbers

MAX_RECORDED_STEPS = MAX_STEPS // 2
MIN_COPIED_CHARS = 4  # a shorter value matches screen text by chance
FILE_PATH_PLACEHOLDER = "the full path of a file"


@dataclass
class RecordedStep:
    tool: str
    arguments: dict[str, Any]
    target: Target | None = None
    risk_kind: RiskKind | None = None
    state: str | None = None
    trace: Trace | None = None  # as of the last snapshot after the event
    is_overlapping: bool = False  # no snapshot separates its effect from the previous step's
    channel: RoutineChannel = "browser_use"
    time: float = field(default_factory=time.monotonic)

    @property
    def is_secret(self) -> bool:
        return self.is_card_entry or (self.tool == "type" and bool(self.target and self.target.password))

    @property
    def is_card_entry(self) -> bool:
        return self.tool == "type" and bool(
            self.target and is_card_entry(self.target, self.arguments["text"])
        )

    @property
    def summary(self) -> str:
        target_name = quote_text(truncate_text(self.target.element.name, 80)) if self.target else ""
        arguments = self.arguments
        text = (
            MASKED_TEXT
            if self.is_secret
            else truncate_text(str(arguments.get("text", arguments.get("option"))), 80)
        )
        return {
            "navigate": f"You opened {arguments.get('url')}",
            "tab": f"You went to tab {arguments.get('number')}",
            "type": f"You typed {quote_text(text)} into {target_name}",
            "write": f"You typed {quote_text(text)}",
            "open_file": f"You opened {arguments.get('path')}",
            "open_app": f"You opened {arguments.get('name')}",
            "window": f"You switched to {arguments.get('name')}",
            "scroll": f"You scrolled {arguments.get('direction')}",
            "click_at": "You clicked something that the program does not describe",
            "drag_at": "You dragged something that the program does not describe",
            "select": f"You chose {quote_text(text)} in {target_name}",
            "press": f"You pressed {arguments.get('keys')}",
            "upload": "You attached a file",
            "drag": f"You dragged {target_name}",
        }.get(self.tool, f"You clicked {target_name}")

    def build_task_step(self, arguments: dict[str, Any], trace: Trace | None = None) -> Step:
        return Step(
            tool=self.tool, arguments=arguments, summary=self.summary, ok=True, output="", trace=trace
        )


def select_copied_sources(sources: Iterable[ValueSource], text: str) -> tuple[ValueSource, ...]:
    """Return the uniquely labelled ones of `sources` that are `text`, if it is a code or an amount."""
    if len(text) < MIN_COPIED_CHARS or not find_numbers(text):
        return ()
    return tuple(
        source
        for source in sources
        if source.value == text.strip() and not source.alike and not source.header
    )
