"""A routine as a tree of numbered steps, with the routines that it calls."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from app.protocol.actions import RoutineChannel, get_action
from app.protocol.errors import DeskhandError, InvalidInputError
from app.routines.repository import StoredRoutine
from app.routines.schema import MAX_NESTING_DEPTH, Routine, RoutineStep
from app.screens.matching import templates
from app.screens.snapshot import quote_text


@dataclass(frozen=True)
class StepNode:
    number: int
    step: RoutineStep
    is_approved: bool
    # Of a loop or a call: identifies it in the item marks, also after other steps have been edited.
    scope_id: str
    steps: list[StepNode]  # a repair replaces a part of the list
    otherwise: list[StepNode]


def build_nodes(routine: Routine, approved_steps: frozenset[int]) -> list[StepNode]:
    numbers, occurrences = itertools.count(1), Counter[str]()

    def build_node(step: RoutineStep) -> StepNode:
        number, label = next(numbers), f"{step.do} {step.name or step.into}"
        occurrences[label] += 1
        scope_id = f"{label} {occurrences[label]}"
        blocks = [list(map(build_node, block)) for block in (step.steps, step.otherwise)]
        return StepNode(number, step, number in approved_steps, scope_id, *blocks)

    return list(map(build_node, routine.steps))


def list_steps(nodes: Sequence[StepNode]) -> tuple[RoutineStep, ...]:
    """The inverse of `build_nodes`."""
    return tuple(
        node.step.model_copy(
            update={"steps": list_steps(node.steps), "otherwise": list_steps(node.otherwise)}
        )
        for node in nodes
    )


def find_segment(routine: Routine, block: Sequence[StepNode], index: int) -> range:
    """Return the indices of the consecutive steps around `index` that act on the same screen."""
    channel = routine.get_step_channel(block[index].step)

    def count_matching(nodes: Sequence[StepNode]) -> int:
        return len(list(itertools.takewhile(is_matching, nodes)))

    def is_matching(node: StepNode) -> bool:
        return not get_action(node.step.do).is_control and routine.get_step_channel(node.step) == channel

    return range(index - count_matching(block[:index][::-1]), index + count_matching(block[index:]))


def find_opening_nodes(routine: Routine, block: Sequence[StepNode], index: int) -> list[StepNode]:
    """Return the steps that lead from an entry point to the list of the loop at `index`.

    The result is empty if they cannot be repeated, or if there is only the entry point.
    """
    channel, nodes = routine.get_step_channel(block[index].step), list[StepNode]()
    for node in reversed(block[:index]):
        step, action = node.step, get_action(node.step.do)
        if action.read_only or step.do in ("compute", "ask", "skip"):
            continue
        if action.is_control or step.do in ("model", "hand_over") or step.sends or step.new_tab:
            break
        if routine.get_step_channel(step) == channel:
            nodes.insert(0, node)
            if action.is_entry_point:
                return nodes if len(nodes) > 1 or channel == "computer_use" else []
    return []


def uses_screen_state(routine: Routine, nodes: Sequence[StepNode], channel: RoutineChannel) -> bool:
    """Return whether `nodes` may use the screen of `channel` before they reach an entry point."""
    for node in nodes:
        step, action = node.step, get_action(node.step.do)
        is_on_screen = step.reads_screen or not (action.is_control or step.do == "ask")
        if is_on_screen and routine.get_step_channel(step) == channel:
            return not action.is_entry_point
        if any(uses_screen_state(routine, block, channel) for block in (node.steps, node.otherwise)):
            return True
    return False


def iterate_unconditional_nodes(nodes: Sequence[StepNode]) -> Iterator[StepNode]:
    """Yield `nodes` and the steps of their loops, but not the branches of an `if`."""
    for node in nodes:
        yield node
        if node.step.do == "for_each":
            yield from iterate_unconditional_nodes(node.steps)


def get_callee_name(step: RoutineStep) -> str:
    return templates.render_template(step.name or "", {})


def load_callees(routine: Routine, get_routine: Callable[[str], StoredRoutine]) -> dict[str, StoredRoutine]:
    """Return every routine that `routine` calls, directly or not, by the name in the calling step.

    Raise InvalidInputError for a cycle, or for a call that does not fit its routine.
    """
    callees: dict[str, StoredRoutine] = {}

    def visit_routine(caller: Routine, call_path: tuple[str, ...]) -> None:
        for number, step in enumerate(caller.all_steps, 1):
            if step.do != "run":
                continue
            name = get_callee_name(step)
            try:
                stored_routine = callees.get(name) or get_routine(name)
                callee_path = (*call_path, stored_routine.name)
                if stored_routine.name in call_path:
                    raise InvalidInputError(f"Routines cannot run in a cycle: {' > '.join(callee_path)}.")
                if len(call_path) > MAX_NESTING_DEPTH:
                    raise InvalidInputError(f"Calls are nested more than {MAX_NESTING_DEPTH} deep.")
                _validate_call(step, stored_routine.require_routine())
            except DeskhandError as error:
                raise InvalidInputError(f"Step {number} of {quote_text(caller.name)}: {error}") from error
            if name not in callees:
                visit_routine(stored_routine.require_routine(), callee_path)
                callees[name] = stored_routine

    visit_routine(routine, (routine.name,))
    return callees


def _validate_call(step: RoutineStep, callee: Routine) -> None:
    callee.require_parameters(step.arguments)
    for name, parameter in callee.parameters.items():
        if parameter.default is None and not parameter.optional and name not in step.arguments:
            raise InvalidInputError(f'"{callee.name}" needs a value for "{name}".')
    if unknown_names := [name for name in step.outputs if name not in callee.outputs]:
        raise InvalidInputError(f'"{callee.name}" has no output "{unknown_names[0]}".')
