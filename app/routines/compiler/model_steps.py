"""Recognises the actions that only a model can repeat, and words the instruction for it."""

from app.routines.compiler import url_parameters
from app.routines.compiler.locator_builder import NON_CONTROL_ROLES
from app.routines.compiler.parameters import ParameterExtractor
from app.routines.compiler.traced_actions import FILE_TOOLS, TracedAction
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.screens.tracing.provenance import find_numbers

REMAINDER_INSTRUCTION = "Do all the rest of the task."


def build_model_instruction(
    action: TracedAction, extractor: ParameterExtractor, *, is_judged: bool
) -> str | None:
    """Return None if `action` can be replayed reliably. With `is_judged`, no rule finds its value or item."""
    tool, arguments, trace = action.step.tool, action.step.arguments, action.trace
    is_computed = trace.computed and not action.parameter_name and not extractor.find_name(action.text)
    has_computed_cell = trace.computed and any(
        find_numbers(text := part.text) == [text]
        and not part.parameter_name
        and not any(source.value == text for source in trace.sources)
        for part in action.parts
    )
    if tool in FILE_TOOLS and (is_judged or has_computed_cell):
        return f"Work out from the screen what the task has to pass to {tool}, and call it."
    if action.spec.sets_value and (is_judged or is_computed):
        has_name = trace.on and trace.on.name
        target_text = (
            f" into {extractor.generalize_text(quote_text(trace.on.name))}" if trace.on and has_name else ""
        )
        enter = ", and press Enter" * bool(arguments.get("enter"))
        return f"Work out from the screen what the task has to enter{target_text}, and enter it{enter}."
    is_drag = tool == "drag_at" or (tool == "click_at" and (arguments.get("dx") or arguments.get("dy")))
    if is_drag or (tool == "click_at" and (not trace.on or trace.on.role in NON_CONTROL_ROLES)):
        return "Do the task's next clicks and drags on what only a screenshot shows."
    if tool == "navigate" and (is_judged or url_parameters.has_derived_value(arguments["url"], extractor)):
        recorded_url = templates.escape_template(arguments["url"])
        return f"Open the page that the task needs next. It was once {recorded_url}"
    if tool == "drag" and trace.on and is_judged:
        target_text = f" to {extractor.generalize_text(quote_text(trace.to.name))}" if trace.to else ""
        return f"Choose the item that the task asks for, and drag it{target_text}."
    if tool == "click" and trace.on and is_judged:
        has_shared_name = trace.on.row and trace.on.role != "link"
        item_text = (
            extractor.generalize_text(quote_text(trace.on.name))
            if has_shared_name
            else f"the {trace.on.role}"
        )
        return f"Choose the row or item that the task asks for, and click {item_text} there."
    return None
