"""Compiles a plugin task to a routine, whose only step is one call of an entry."""

import json
from collections.abc import Callable, Mapping
from datetime import date

from pydantic import JsonValue

from app.protocol.errors import ConflictError
from app.protocol.task import Step, Task
from app.routines.compiler import derived_parameters
from app.routines.compiler.calendar_text import is_date
from app.routines.compiler.date_parameters import add_date_parameters
from app.routines.compiler.parameters import ParameterExtractor, slugify
from app.routines.schema import ParameterKind, Routine
from app.routines.serialization import validate_routine
from app.screens.matching import templates
from app.screens.snapshot import quote_text
from app.screens.tracing.provenance import compile_whole_value_pattern


def compile_plugin_call(task: Task, name: str) -> Routine:
    if not (step := next((step for step in task.steps if step.ok and step.planned), None)):
        raise ConflictError("This task called no plugin, so there is nothing to keep.")
    extractor = ParameterExtractor(task.instruction, today=date.fromtimestamp(task.created_at))

    names: list[str | None] = []  # the parameter name of each leaf value, in order

    def add_parameter(key: str, value: JsonValue) -> None:
        text, request = _format_value(value), task.instruction
        is_in_request = (text.strip() and compile_whole_value_pattern(text).search(request)) or quote_text(
            text
        ) in request
        names.append(
            extractor.add_parameter(slugify(key), text, kind=_get_value_kind(value))
            if is_in_request and value is not None
            else None
        )

    def generalize_value(key: str, value: JsonValue) -> JsonValue:
        if name := names.pop(0):
            return f"{{{name}}}"
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str) and is_date(value):
            add_date_parameters(slugify(key), value, extractor)
        return derived_parameters.parameterize_text(
            slugify(key), _format_value(value), extractor, _get_value_kind(value)
        )

    _map_leaves(step.arguments, add_parameter)
    step_fields = _build_step_fields(step, _map_leaves(step.arguments, generalize_value))
    fields = {
        "request": extractor.request_template,
        "parameters": extractor.parameters,
        "steps": [step_fields],
    }
    return validate_routine({"name": name, "channel": "user_plugin", **fields})


def repair_plugin_call(routine: Routine, values: Mapping[str, str], call_step: Step) -> Routine | None:
    names = {value: name for name, value in values.items()}

    def generalize_value(_: str, value: JsonValue) -> JsonValue:
        name = names.get(_format_value(value))
        return (
            f"{{{name}}}" if name else templates.escape_template(value) if isinstance(value, str) else value
        )

    repaired = validate_routine(
        {
            **routine.model_dump(),
            "steps": [_build_step_fields(call_step, _map_leaves(call_step.arguments, generalize_value))],
        }
    )
    return (
        repaired
        if set(routine.steps[0].referenced_names) <= set(repaired.steps[0].referenced_names)
        else None
    )


def _build_step_fields(call_step: Step, arguments: JsonValue) -> dict[str, object]:
    asks = call_step.trace.asks if call_step.trace else ()
    return {
        "do": "plugin",
        "name": templates.escape_template(call_step.tool),
        "arguments": arguments,
        "asks": asks,
    }


def _map_leaves(
    value: JsonValue, transform: Callable[[str, JsonValue], JsonValue], key: str = ""
) -> JsonValue:
    """Return `value` with its keys escaped as patterns and `transform` applied to each leaf."""
    if isinstance(value, dict):
        return {
            templates.escape_template(child_key): _map_leaves(item, transform, child_key)
            for child_key, item in value.items()
        }
    if isinstance(value, list):
        return [_map_leaves(item, transform, key) for item in value]
    return transform(key, value)


def _get_value_kind(value: JsonValue) -> ParameterKind:
    return "text" if isinstance(value, str) else "boolean" if isinstance(value, bool) else "number"


def _format_value(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value)
