"""Asks a model, in one request, what the rules cannot know about a recorded task."""

import asyncio
import logging
from collections.abc import Callable, Iterator

from pydantic import ValidationError

import resources
from app.loop.tool import INTEGER, STRING, build_enum_schema, build_object_schema
from app.models.model import Json, Message, Model, ToolSpec, estimate_tokens
from app.protocol.errors import DeskhandError
from app.protocol.limits import format_single_line
from app.protocol.task import Task, Usage
from app.routines.compiler.proposal import Proposal
from app.routines.compiler.traced_actions import TracedAction, load_recording, number_task_steps
from app.routines.schema import Routine
from app.screens.matching import templates
from app.screens.snapshot import quote_text

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 30
MAX_LIST_LENGTH = 40  # of each part of a proposal
MAX_EFFECT_LINES = 4
MAX_TEXT_LENGTH = 120


def _build_list_schema(items: Json) -> Json:
    return {"type": "array", "items": items}


_STEP_NUMBERS = _build_list_schema(INTEGER)
PROPOSAL_TOOL = ToolSpec(
    "annotate_routine",
    "Say how the recorded task generalizes to later runs.",
    build_object_schema(
        {
            "parameters": _build_list_schema(
                build_object_schema({"value": STRING, "name": STRING}, mention=STRING, date=STRING)
            )
        },
        detours=_STEP_NUMBERS,
        optional=_STEP_NUMBERS,
        judged=_STEP_NUMBERS,
        fixed=_STEP_NUMBERS,
        varying=_build_list_schema(STRING),
        loops=_build_list_schema(
            build_object_schema(
                {"first_step": INTEGER, "last_step": INTEGER}, conditions=_build_list_schema(STRING)
            )
        ),
        answer=build_enum_schema("none", "values", "judgement"),
    ),
)


async def request_proposal(
    model: Model, task: Task, draft: Routine, on_usage: Callable[[Usage], None]
) -> Proposal | None:
    """Return None if `model` is unavailable, slow or proposes nothing. `draft` is the rules' result."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            token_budget = (await model.get_info()).prompt_tokens - PROPOSAL_TOOL.token_count
            messages = await asyncio.to_thread(_build_messages, task, draft, token_budget)
            reply = await model.generate_reply(messages, [PROPOSAL_TOOL])
    except (DeskhandError, TimeoutError) as error:
        log.info("Compiling %s by rules alone: %s", task.id, error or f"no reply within {TIMEOUT_SECONDS} s")
        return None
    on_usage(reply.usage)
    return next(
        (parse_proposal(call.arguments) for call in reply.message.calls if call.name == PROPOSAL_TOOL.name),
        None,
    )


def parse_proposal(arguments: object) -> Proposal:
    """Return the well-formed entries of `arguments`, so that one malformed entry does not cost the others."""
    fields: dict[str, object] = {}
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        if isinstance(value, list):
            entries = [_drop_nulls(entry) for entry in value[:MAX_LIST_LENGTH]]
            value = [entry for entry in entries if _is_valid({name: [entry]})]
        if _is_valid({name: value}):
            fields[name] = value
    return Proposal.model_validate(fields)


def _drop_nulls(entry: object) -> object:
    return (
        {key: value for key, value in entry.items() if value is not None}
        if isinstance(entry, dict)
        else entry
    )


def _is_valid(fields: dict[str, object]) -> bool:
    try:
        Proposal.model_validate(fields)
    except ValidationError:
        return False
    return True


def _build_messages(task: Task, draft: Routine, token_budget: int) -> list[Message]:
    """The request is the draft's, which has no password even if an older version stored one in the task."""
    recording = load_recording(number_task_steps(task.steps))
    system = Message("system", resources.render_prompt("routine_proposal"))
    values = {name: parameter.default or "?" for name, parameter in draft.parameters.items()}
    header = [
        f"Request: {format_single_line(templates.render_template(draft.request, values), 2000)}",
        *(f"Parameter {name} = {_quote(value)}" for name, value in values.items()),
        f"Answer: {_quote(str(recording.finish.step.arguments['answer']) if recording.finish else '')}",
        "Steps:",
    ]
    remaining_tokens = token_budget * 9 // 10 - system.token_count - estimate_tokens("\n".join(header))
    lines = []
    for action in recording.actions:
        line = " ".join(_describe_action(action))
        if (remaining_tokens := remaining_tokens - estimate_tokens(line)) < 0:
            break
        lines.append(line)
    return [system, Message("user", "\n".join([*header, *lines]))]


def _describe_action(action: TracedAction) -> Iterator[str]:
    element, effect = action.trace.on, action.trace.effect
    yield f"{action.step.number}. {action.step.tool}"
    if text := action.text or action.step.arguments.get("url") or action.step.arguments.get("keys"):
        yield _quote(str(text))
    if element:
        yield f"on {element.role} {_quote(element.name)}"
        if element.in_row and element.row:
            yield f"in the row {_quote(' | '.join(element.row))}"
    if action.has_side_effect:
        yield "(saves a change)"
    if effect.address:
        yield f"-> {_quote(effect.address)}"
    if effect.texts:
        yield f"shows {', '.join(map(_quote, effect.texts[:MAX_EFFECT_LINES]))}"


def _quote(text: str) -> str:
    return quote_text(format_single_line(text, MAX_TEXT_LENGTH))
