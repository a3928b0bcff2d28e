"""Parses and serializes routines as TOML."""

import tomllib
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
lazy import tomlkit

from app.protocol.errors import InvalidInputError, SizeLimitError, format_validation_errors
from app.routines.schema import BLOCK_FIELDS, VERSION, Routine, RoutineStep

MAX_FILE_CHARS = 1_000_000


def parse_routine(text: str, name: str | None = None) -> Routine:
    """`name`, if given, overrides the name in `text`."""
    if len(text) > MAX_FILE_CHARS:
        raise SizeLimitError(f"The routine has {len(text):,} characters; the limit is {MAX_FILE_CHARS:,}.")
    try:
        data = tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The routine is not valid TOML: {error}.") from error
    version = data.pop("version", None)
    if type(version) is not int or version < 1:
        raise InvalidInputError(f"This is not a routine: it needs the line `version = {VERSION}`.")
    if version > VERSION:
        raise InvalidInputError(
            f"The routine has version {version}, so a newer Deskhand wrote it. Update Deskhand to use it."
        )
    return validate_routine(data | ({"name": name} if name else {}))


def validate_routine(data: dict[str, Any]) -> Routine:
    try:
        return Routine.model_validate(data)
    except ValidationError as error:
        errors = [detail for detail in error.errors() if detail["type"] != "too_short"] or error.errors()
        located_errors = [
            {**detail, "loc": _format_error_location(detail["loc"], data)} for detail in errors[:5]
        ]
        raise InvalidInputError(
            f"The routine cannot be used: {format_validation_errors(located_errors)}."
        ) from error


def validate_step(**fields: Any) -> RoutineStep:
    try:
        return RoutineStep.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(
            f"A step cannot be kept: {format_validation_errors(error.errors()[:5])}."
        ) from error


def serialize_routine(routine: Routine) -> str:
    data = routine.model_dump(mode="json", exclude_defaults=True)
    parameters, steps = data.pop("parameters", {}), data.pop("steps")
    blocks = [_format_table({"version": VERSION, **data})]
    if parameters:
        blocks.append(f"[parameters]\n{_format_table(parameters)}")
    return "\n".join([*blocks, *_format_steps(steps, "steps")])


def _format_steps(steps: list[dict[str, Any]], key_path: str) -> Iterator[str]:
    for step in steps:
        nested_blocks = {key: step.pop(key, []) for key in BLOCK_FIELDS}
        tables = {key: step.pop(key) for key in list(step) if isinstance(step[key], dict) and step[key]}
        dotted_lines = (_format_table(table, f"{key}.") for key, table in tables.items())
        yield "".join([f"[[{key_path}]]\n", _format_table(step), *dotted_lines])
        for key, nested_steps in nested_blocks.items():
            yield from _format_steps(nested_steps, f"{key_path}.{key}")


def replace_name(text: str, name: str) -> str:
    """Return `text` with its `name` key replaced, preserving comments and formatting."""
    document = tomlkit.parse(text)
    document["name"] = name
    return document.as_string()


def _format_table(table: dict[str, Any], prefix: str = "") -> str:
    return "".join(
        f"{prefix}{tomlkit.key(key).as_string()} = {_format_inline_value(value)}\n"
        for key, value in table.items()
    )


def _format_inline_value(value: Any) -> str:
    if isinstance(value, dict):
        pairs = [
            _format_table({key: item}).removesuffix("\n") for key, item in value.items() if item is not None
        ]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_inline_value, value))}]"
    if isinstance(value, str) and value.isprintable() and "'" not in value and set(value) & {'"', "\\"}:
        return f"'{value}'"
    # tomlkit encodes the escape character in a form that only TOML 1.1 accepts.
    if isinstance(value, str) and "\x1b" in value:
        return (
            '"' + "\\u001b".join(tomlkit.item(part).as_string()[1:-1] for part in value.split("\x1b")) + '"'
        )
    return str(tomlkit.item(value).as_string())


def _format_error_location(location: tuple[int | str, ...], data: dict[str, Any]) -> tuple[int | str, ...]:
    """Replace the path to a step of `data` with the step's depth-first number."""
    step_number, parent = 0, data
    while len(location) > 1 and location[0] in BLOCK_FIELDS and isinstance(index := location[1], int):
        block = parent[str(location[0])]
        step_number += 1 + _count_steps(block[:index])
        step_number += _count_steps(parent.get("steps")) if location[0] == "otherwise" else 0
        parent, location = block[index], location[2:]
    return (f"step {step_number}", *location) if step_number else location


def _count_steps(steps: object) -> int:
    """Count unvalidated `steps`, with their nested steps."""
    if not isinstance(steps, list | tuple):
        return 0
    tables = [dict(step) for step in steps if isinstance(step, dict | RoutineStep)]
    return len(steps) + sum(_count_steps(table.get(key)) for table in tables for key in BLOCK_FIELDS)
