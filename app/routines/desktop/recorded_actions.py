"""The actions of a recorded desktop task, each with everything that was observed until the next one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from app.protocol.actions import get_action
from app.protocol.desktop_trace import DesktopTrace, FileChanges, WindowTrace
from app.protocol.task import Step
from app.protocol.trace import Trace
from app.screens.action_tools import MASKED_TEXT
from app.screens.keys import Chord, parse_chord

NAVIGATION_KEYS = ("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Home", "End", "PageUp", "PageDown")
ITEM_ROLES = ("cell", "option", "treeitem")


@dataclass(eq=False)
class RecordedAction:
    step: Step
    trace: Trace
    desktop: DesktopTrace
    passive_steps: list[Step] = field(default_factory=list)  # the read-only and failed steps after it
    is_dropped: bool = False
    is_derived: bool = False  # the task reached this state in another way

    @property
    def tool(self) -> str:
        return self.step.tool

    @property
    def role(self) -> str:
        return self.trace.on.role if self.trace.on else ""

    @property
    def name(self) -> str:
        return self.trace.on.name if self.trace.on else ""

    @property
    def text(self) -> str:
        return str(self.step.arguments.get("text", ""))

    @property
    def chord(self) -> Chord | None:
        keys = self.step.arguments.get("keys")
        return parse_chord(keys) if keys and keys != MASKED_TEXT else None

    @property
    def changes_files(self) -> bool:
        return bool(self.desktop.files.saved or self.desktop.files.removed)

    @property
    def is_navigation_key(self) -> bool:
        """True for a key that moves the cursor and selects nothing."""
        chord = self.chord
        return bool(chord and chord.key in NAVIGATION_KEYS and "Shift" not in chord.modifiers)

    @property
    def is_plain_click(self) -> bool:
        return self.tool == "click" and not {"how", "modifiers"} & self.step.arguments.keys()

    def update_arguments(self, **changes: Any) -> None:
        self.step = self.step.model_copy(update={"arguments": self.step.arguments | changes})

    def update_desktop_trace(self, **changes: Any) -> None:
        self.desktop = self.desktop.model_copy(update=changes)

    def list_steps(self) -> list[Step]:
        """A dropped action becomes a read-only step, because later traces refer to its snapshots."""
        changes = {"trace": self.trace.model_copy(update={"desktop": self.desktop})}
        return [
            self.step.model_copy(update=changes | {"tool": "wait"} if self.is_dropped else changes),
            *self.passive_steps,
        ]


def create_action(
    tool: str, arguments: dict[str, Any], moment: int, program: str, window: WindowTrace
) -> RecordedAction:
    """Return an action that the task did not perform, and that leaves `window` in front."""
    step = Step(tool=tool, arguments=arguments, summary="", ok=True, output="")
    return RecordedAction(
        step, Trace(moment=moment, address=program), DesktopTrace(after=window), is_derived=True
    )


def group_actions(steps: Sequence[Step]) -> tuple[list[Step], list[RecordedAction]]:
    """Return the steps before the first action, and the actions."""
    leading_steps: list[Step] = []
    actions: list[RecordedAction] = []
    for step in steps:
        trace = step.trace
        desktop = trace.desktop if trace and step.ok else None
        is_action = not get_action(step.tool).read_only
        if desktop and actions:
            previous = actions[-1]
            files = previous.desktop.files | (desktop.earlier_files if is_action else desktop.files)
            previous.update_desktop_trace(
                after=desktop.before if is_action else desktop.after,
                files=files,
                text=previous.desktop.text if is_action else desktop.text,
            )
        if trace and desktop and is_action:
            actions.append(RecordedAction(step, trace, desktop))
        else:
            (actions[-1].passive_steps if actions else leading_steps).append(step)
    _correct_file_changes(actions)
    return leading_steps, actions


def _correct_file_changes(actions: Sequence[RecordedAction]) -> None:
    """A user may act again before the previous action's effect is read, so a save can be seen too early."""
    for action, following in zip(actions, [*actions[1:], None], strict=False):
        desktop, is_submitted = action.desktop, action.step.arguments.get("enter") or "\n" in action.text
        is_typing = action.tool in ("type", "write", "fill_cells")
        is_editing = is_typing and (desktop.cells or desktop.text or not is_submitted)
        opens_menu = action.role == "menuitem" and action.trace.effect.state == "selected"
        if (
            is_editing
            or action.is_navigation_key
            or (opens_menu and following and following.role == "menuitem")
        ):
            if following:
                following.update_desktop_trace(files=desktop.files | following.desktop.files)
            action.update_desktop_trace(files=FileChanges())
