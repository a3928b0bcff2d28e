"""Compiles a task's stored steps to a routine, and repairs a routine from a model's steps."""

import asyncio
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date

from app.loop.context import CORRECTION_TOOL_NAME
from app.loop.redaction import RecordRedactor
from app.models.model import Model
from app.protocol.actions import get_action
from app.protocol.channels import CHANNEL_LABELS
from app.protocol.errors import ConflictError, InvalidInputError
from app.protocol.task import Step, Task, Usage
from app.routines.compiler.loop_builder import LoopError
from app.routines.compiler.parameters import ParameterExtractor
from app.routines.compiler.plugin_call import compile_plugin_call
from app.routines.compiler.proposal import Proposal
from app.routines.compiler.proposal_request import request_proposal
from app.routines.compiler.step_builder import StepBuilder
from app.routines.compiler.traced_actions import load_recording, number_task_steps
from app.routines.compiler.validation import NO_SNAPSHOT_WARNING, read_recorded_value
from app.routines.schema import Routine, RoutineStep
from app.routines.serialization import validate_routine
from app.screens.action_tools import MASKED_TEXT
from app.screens.matching import templates
from app.screens.sensitive_fields import is_labelled_card_entry
from app.store.redaction import MASK, RedactionRule, get_url_origin


async def compile_with_model(
    task: Task, name: str, model: Model, on_usage: Callable[[Usage], None] = lambda _: None
) -> Routine:
    """Compile by rules, and apply the valid parts of what `model` proposes, if it replies in time."""
    draft = await asyncio.to_thread(compile_routine, task, name)
    if task.channel == "user_plugin":  # its parameters have the names of the entry's arguments
        return draft
    proposal = await request_proposal(model, _mask_card_entries(task), draft, on_usage)
    return await asyncio.to_thread(apply_proposal, task, draft, proposal) if proposal else draft


def apply_proposal(task: Task, draft: Routine, proposal: Proposal) -> Routine:
    """Return `task` compiled with each part of `proposal` that leaves it no less valid than `draft`."""

    def compile_if_valid(candidate: Proposal) -> Routine | None:
        try:
            routine = _compile_screen_task(task, draft.name, candidate, allows_fallback=not candidate.loops)
        except InvalidInputError, ConflictError:
            return None
        is_valid = _count_faults(routine) <= _count_faults(draft)
        return routine if is_valid else None

    if routine := compile_if_valid(proposal):
        return routine
    routine, accepted = draft, Proposal()
    for field, value in _iter_parts(proposal):
        candidate = accepted.model_copy(update={field: getattr(accepted, field) + value})
        if improved_routine := compile_if_valid(candidate):
            routine, accepted = improved_routine, candidate
    return routine


def _iter_parts(proposal: Proposal) -> Iterator[tuple[str, object]]:
    """The steps of a detour are valid only together."""
    for field, value in proposal:
        parts = [value] if field in ("detours", "answer") else [(entry,) for entry in value]
        yield from ((field, part) for part in parts if part)


def _count_faults(routine: Routine) -> int:
    """Return the number of warnings, and of parameters that no step uses."""
    used_names = {name for step in routine.all_steps for name in step.referenced_names}
    has_model_step = any(step.do == "model" for step in routine.all_steps)  # the model gets the request
    return len(routine.warnings) + (0 if has_model_step else len(routine.parameters.keys() - used_names))


def compile_routine(task: Task, name: str) -> Routine:
    """Compile by rules alone."""
    if task.channel not in ("browser_use", "computer_use", "user_plugin"):
        raise ConflictError(
            f"A task of {CHANNEL_LABELS[task.channel]} cannot be kept: only browser, desktop "
            f"and plugin tasks can."
        )
    if task.channel == "user_plugin":
        return compile_plugin_call(task, name)
    return _compile_screen_task(task, name, Proposal())


def _compile_screen_task(
    task: Task, name: str, proposal: Proposal, *, allows_fallback: bool = True
) -> Routine:
    task = _mask_card_entries(task)
    corrections = (step.output for step in task.steps if step.tool == CORRECTION_TOOL_NAME)
    request_text = "\n".join([task.instruction, *corrections])

    def build_routine(*, allows_loop: bool) -> Routine:
        extractor = ParameterExtractor(
            request_text, today=date.fromtimestamp(task.created_at), proposal=proposal
        )
        builder = StepBuilder(
            task.steps, extractor, is_browser=task.channel == "browser_use", allows_loop=allows_loop
        )
        if not (steps := builder.build_steps(from_start=True)):
            raise ConflictError("This task did nothing on a screen, so there is nothing to keep.")
        needs_model = "reason" in builder.answer_fields or any(step.do == "model" for step in steps)
        request = _build_request(task, name, extractor, needs_model=needs_model)
        fields = {"request": request, "parameters": extractor.parameters, **builder.answer_fields}
        return validate_routine({"name": name, "channel": task.channel, **fields, "steps": steps})

    try:
        return build_routine(allows_loop=True)
    except LoopError:
        if not allows_fallback:
            raise
        return build_routine(allows_loop=False)


def _build_request(task: Task, name: str, extractor: ParameterExtractor, *, needs_model: bool) -> str:
    """If the task typed a password, keep its request only if a model needs it and the password is masked."""
    if not any(MASKED_TEXT in step.arguments.values() for step in task.steps):
        return extractor.request_template
    is_redacted = MASK in task.instruction or any(step.trace and step.trace.snapshots for step in task.steps)
    if needs_model and is_redacted:
        return extractor.request_template.replace(MASK, "…")
    return extractor.format_summary(name)


def _mask_card_entries(task: Task) -> Task:
    """Redact card details, which a task stored by an older version still contains."""
    steps, rules = [], []
    for step in task.steps:
        trace, text = step.trace, str(step.arguments.get("text", ""))
        if (
            trace
            and trace.on
            and get_action(step.tool).types_text
            and is_labelled_card_entry(trace.on.name, text)
        ):
            rules.append(RedactionRule(text.strip(), MASK, frozenset([trace.on.place])))
            trace = trace.model_copy(update={"card_entry": True})
            step = step.model_copy(update={"arguments": {**step.arguments, "text": MASK}, "trace": trace})
        steps.append(step)
    return RecordRedactor(rules).redact_task(task.copy_with(steps=tuple(steps)))


def list_origins(steps: Sequence[Step]) -> list[str]:
    traces = [step.trace for step in steps if step.trace]
    visited_urls = [url for trace in traces for url in (trace.address, trace.effect.address)]
    requested_urls = [str(step.arguments.get("url", "")) for step in steps if step.ok]
    return sorted({get_url_origin(url) for url in (*visited_urls, *requested_urls)} - {""})


def repair_routine(
    routine: Routine, start_index: int, values: Mapping[str, str], model_steps: Sequence[Step]
) -> Routine | None:
    """Return `routine` with its steps from `start_index` on replaced by the compiled `model_steps`.

    Return None if the result would hard-code this run's values and so ignore other arguments, or if a
    locator does not resolve to the model's element alone.
    """
    retained_steps, replaced_steps = routine.steps[:start_index], routine.steps[start_index:]
    required_names = [
        name for step in replaced_steps for name in dict.fromkeys(step.referenced_names) if name in values
    ]
    extractor = ParameterExtractor.create_frozen(
        templates.render_template(routine.request, values), values, required_names
    )
    extractor.selector_names = {
        name
        for step in routine.steps
        if step.on
        for pattern in (step.on.name or "", *step.on.row)
        for name in templates.list_variable_names(pattern)
    }
    final_steps = _list_final_reads(replaced_steps, model_steps, values)
    known_names = {*values, *(extractor.reserve_name(step.into) for step in final_steps if step.into)}
    is_answer_known = set(templates.list_variable_names(routine.answer or "")) <= known_names
    try:
        builder = StepBuilder(model_steps, extractor, is_browser=routine.channel == "browser_use")
        steps = builder.build_steps(from_start=False, include_answer=not is_answer_known)
        steps[:1] = [_restore_locator(step, replaced_steps[0]) for step in steps[:1]]
        steps += final_steps
        answer = {} if is_answer_known else {"answer": None, **builder.answer_fields}
        repaired = validate_routine({**routine.model_dump(), **answer, "steps": [*retained_steps, *steps]})
    except InvalidInputError:
        return None
    used_names = {
        name for step in repaired.all_steps[len(retained_steps) :] for name in step.referenced_names
    }
    if builder.locator_errors or not set(required_names) <= used_names:
        return None
    has_lost_model_step = sum(step.do == "model" for step in replaced_steps) > sum(
        step.do == "model" for step in steps
    )
    return None if has_lost_model_step else repaired


def _list_final_reads(
    replaced_steps: Sequence[RoutineStep], model_steps: Sequence[Step], values: Mapping[str, str]
) -> list[RoutineStep]:
    """Return the steps that end the routine by reading its results, if they fit the model's last screen."""
    screens = [screen for _, screen in load_recording(number_task_steps(model_steps)).screens[-1:]]
    final_steps = list(
        itertools.takewhile(lambda step: step.do in ("read", "compute"), replaced_steps[::-1])
    )[::-1]
    known_values = dict(values)
    for step in final_steps:
        if not step.into or not set(step.referenced_names) <= {*known_values, step.into}:
            return []
        value = read_recorded_value(step.at, step.into, screens, known_values) if step.at else ""
        if value is None:
            return []
        known_values[step.into] = value
    return final_steps


def _restore_locator(step: RoutineStep, failed_step: RoutineStep) -> RoutineStep:
    """A replayed action has no snapshot, and needs none: the locator of `failed_step` found its element."""
    if NO_SNAPSHOT_WARNING not in step.warnings or step.do != failed_step.do:
        return step
    return step.model_copy(
        update={"on": failed_step.on, "to": failed_step.to, "warnings": failed_step.warnings}
    )
