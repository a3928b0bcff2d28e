"""Describes what a screen shows in place of the element or value that a step expected."""

from difflib import SequenceMatcher

from app.protocol.limits import truncate_text
from app.routines.schema import RoutineStep
from app.screens.matching import templates
from app.screens.snapshot import Snapshot, quote_text

MAX_EXAMPLES = 3
MAX_EXAMPLE_CHARS = 80
MAX_COMPARED_TEXTS = 500


def describe_found(step: RoutineStep, snapshot: Snapshot, values: templates.Values) -> str:
    """Name the screen, and those of its texts that are closest to what `step` looks for."""
    if step.on and not step.on.row:
        pattern, noun = step.on.name or step.on.label or "", f"{step.on.role} elements"
        texts = [element.name for element in snapshot.elements if element.role == step.on.role]
    else:
        rows = step.on.row if step.on else (*step.at.row, step.at.line or "") if step.at else ()
        pattern, noun = " ".join(rows), "lines"
        texts = [line if isinstance(line, str) else line.row for line in snapshot.lines]
    expected = templates.render_template(pattern, values).casefold()[:MAX_EXAMPLE_CHARS]
    examples = list(dict.fromkeys(truncate_text(text, MAX_EXAMPLE_CHARS) for text in texts if text))
    examples = sorted(
        examples[:MAX_COMPARED_TEXTS],
        key=lambda text: -SequenceMatcher(None, expected, text.casefold()).ratio(),
    )
    closest = ", ".join(map(quote_text, examples[:MAX_EXAMPLES]))
    return f"Found: {snapshot.heading}, " + (
        f"whose closest {noun} are {closest}." if closest else f"with no {noun}."
    )
