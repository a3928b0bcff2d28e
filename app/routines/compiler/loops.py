"""Compiles the steps that a running task did for one item to a loop over all such items."""

from collections.abc import Mapping, Sequence

from app.protocol.task import Step
from app.routines.compiler.loop_builder import LoopError
from app.routines.compiler.loop_finder import Repetition, iter_key_lists, strip_return
from app.routines.compiler.parameters import ParameterExtractor
from app.routines.compiler.step_builder import StepBuilder
from app.routines.compiler.traced_actions import TracedAction
from app.routines.schema import RoutineStep
from app.screens.snapshot import quote_text


def compile_item_loop(
    task_steps: Sequence[Step], item_key: str, request: str, values: Mapping[str, str] = frozendict()
) -> RoutineStep:
    """Return a `for_each` step that repeats `task_steps` from the first one that selects `item_key`.

    The loop knows that item as exactly `item_key`. Raise LoopError, which says why, if there is no such loop.
    `values` are the recorded values of parameters, which replace their texts in the steps.
    """

    def find_item_actions(actions: Sequence[TracedAction], _: ParameterExtractor) -> Repetition:
        for index, action in enumerate(actions):
            if [item_key] in iter_key_lists([action]):
                body = actions[index:]
                return Repetition([strip_return(body)], body, is_proposed=True, partial_key=item_key)
        raise LoopError(
            f"No step acted on a row, link or URL with the key {quote_text(item_key)}. "
            "Give the whole text of the item's link or cell, or its id in the URL."
        )

    extractor = ParameterExtractor.create_frozen(request, values, list(values))
    builder = StepBuilder(task_steps, extractor, is_browser=True, find_loop=find_item_actions)
    loop_step = builder.build_loop()
    if builder.locator_errors:
        raise LoopError(builder.locator_errors[0])
    return loop_step
