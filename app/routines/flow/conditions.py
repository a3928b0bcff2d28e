"""Evaluates a condition about an element or a text, once the screen has settled."""

from app.routines.flow.variables import contains_words
from app.routines.replay.step_executor import StepExecutor
from app.routines.values.condition import Condition
from app.screens.matching import resolver
from app.screens.screen import Screen


async def evaluate_screen_condition(condition: Condition, executor: StepExecutor, screen: Screen) -> bool:
    """Raise NoMatchError if `state` has no single answer. `negate` is not applied."""
    snapshot = await executor.take_final_snapshot()
    if not snapshot.url:  # a desktop snapshot has only the visible content
        snapshot = await screen.take_snapshot(full_page=True)
    if not condition.on:
        # Not `format_line`, whose roles and states are not text on the screen.
        texts = (
            line if isinstance(line, str) else f"{line.name} {line.value or ''}" for line in snapshot.lines
        )
        return any(contains_words(condition.text or "", text, executor.values) for text in texts)
    elements = await resolver.find_elements(screen, snapshot, condition.on, executor.values)
    if not condition.state:
        return bool(elements)
    if len(results := {condition.state in element.states for element in elements}) != 1:
        raise resolver.NoMatchError(f"Expected one such {condition.on.role}, and found {len(elements)}.")
    return results.pop()
