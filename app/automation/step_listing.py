"""Formats a routine's steps as indented lines, and compares two versions of a routine."""

import difflib

from app.protocol.limits import format_single_line
from app.routines import serialization
from app.routines.schema import NumberedStep, Routine, number_steps

INDENT = "    "


def format_step_line(entry: NumberedStep) -> str:
    """Return the step's summary, indented by its depth."""
    prefix = "Otherwise: " * (entry.blocks[-1:] == ("otherwise",))
    return INDENT * len(entry.blocks) + prefix + format_single_line(entry.step.format_summary())


def list_diff_lines(old_routine: Routine, new_routine: Routine, *, only_changes: bool = False) -> list[str]:
    """Diff the step summaries or, if those are equal, the serialized routines."""
    routines = (old_routine, new_routine)
    before, after = (list(map(format_step_line, number_steps(routine.steps))) for routine in routines)
    if before == after:
        before, after = (serialization.serialize_routine(routine).splitlines() for routine in routines)
    lines = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if kind != "equal":
            lines += [f"− {line}" for line in before[start:end]]
            lines += [f"+ {line}" for line in after[new_start:new_end]]
        elif not only_changes:
            lines += [f"  {line}" for line in before[start:end]]
    return lines
