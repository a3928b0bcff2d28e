"""Converts an MCP server's tools to plugin entries."""

import math
from collections.abc import Sequence
from typing import Any

lazy from jsonschema import Draft202012Validator, SchemaError

from app.channels.plugins.manifest import MANIFEST_FILE_NAME, EntrySettings, Manifest
from app.mcp.client.records import ServerTool
from app.models.model import Json
from app.protocol.errors import InvalidInputError
from app.protocol.plugins import PluginEntry

CANCEL_DEFERRED = "cancel_deferred"  # called only by Deskhand; never exposed as an entry
MAX_REFERENCE_DEPTH = 4

_OMITTED_KEYWORDS = frozenset({"title", "$schema", "$id", "$ref", "$dynamicRef", "$defs", "definitions"})
_LITERAL_KEYWORDS = frozenset({"const", "default", "enum", "examples"})
_SCHEMA_MAP_KEYWORDS = frozenset({"properties", "patternProperties", "dependentSchemas"})


def build_entries(manifest: Manifest, tools: Sequence[ServerTool]) -> tuple[PluginEntry, ...]:
    """Blocking: validating each schema takes milliseconds."""
    # A typo in `hidden` would otherwise expose the entry that it was meant to hide.
    if unknown_names := sorted({*manifest.hidden, *manifest.entries} - {tool.name for tool in tools}):
        raise InvalidInputError(
            f"{MANIFEST_FILE_NAME} names entries that {manifest.label} does not have: "
            f"{', '.join(unknown_names)}."
        )
    entries = {
        tool.name: PluginEntry(
            id=tool.name,
            description=" ".join(tool.description.split()),
            parameters=_normalize_schema(tool.parameters),
            read_only=tool.read_only,
            timeout=_get_timeout(manifest, tool),
        )
        for tool in tools
        if tool.name not in (*manifest.hidden, CANCEL_DEFERRED)
    }
    if not entries:
        raise InvalidInputError(f"{manifest.label} has no tools to offer.")
    return tuple(entries.values())


def _get_timeout(manifest: Manifest, tool: ServerTool) -> float:
    declared_timeout = tool.meta.get("timeout")
    valid_timeout = (
        declared_timeout
        if type(declared_timeout) in (int, float) and declared_timeout and 0 < declared_timeout < math.inf
        else None
    )
    return manifest.entries.get(tool.name, EntrySettings()).timeout or valid_timeout or manifest.timeout


def _normalize_schema(schema: Json) -> Json:
    """Return `schema` as valid JSON Schema 2020-12.

    A property in an unsupported dialect keeps only its description, and the server validates it.
    """

    def replace_if_invalid(subschema: Any) -> Any:
        try:
            Draft202012Validator.check_schema(subschema)
        except SchemaError:
            description = subschema.get("description") if isinstance(subschema, dict) else None
            return {"description": description} if isinstance(description, str) else {}
        return subschema

    simplified: Json = {"type": "object", "properties": {}, **_simplify_schema(schema, schema, ())}
    simplified["properties"] = {
        name: _unwrap_nullable(p) for name, p in simplified["properties"].items() if p is not False
    }
    if replace_if_invalid(simplified) == simplified:
        return simplified
    properties = {name: replace_if_invalid(subschema) for name, subschema in simplified["properties"].items()}
    return {"type": "object", "properties": properties, "required": simplified.get("required") or []}


def _unwrap_nullable(schema: Any) -> Json:
    """Reduce "X or null" to X, which every provider accepts. ToolExecutor omits null arguments."""
    if not isinstance(schema, dict):
        return {}
    match schema.get("anyOf"):
        case [dict() as inner_schema, {"type": "null"}]:
            return inner_schema | {
                key: value for key, value in schema.items() if key != "anyOf" and value is not None
            }
    return schema


def _simplify_schema(subschema: Any, root: Json, reference_stack: tuple[str, ...]) -> Any:
    """Remove titles, which waste tokens, and inline each `$ref` in `subschema`.

    Small models cannot follow references, and a validator would fetch a reference that is a URL.
    """
    if isinstance(subschema, list):
        return [_simplify_schema(item, root, reference_stack) for item in subschema]
    if not isinstance(subschema, dict):
        return subschema
    simplified: Json = {}
    reference = subschema.get("$ref")
    if (
        isinstance(reference, str)
        and reference not in reference_stack
        and len(reference_stack) < MAX_REFERENCE_DEPTH
    ):
        target: Any = root if reference.startswith("#/") else None
        for segment in reference.split("/")[1:]:
            target = target.get(segment) if isinstance(target, dict) else None
        if isinstance(target, dict):
            simplified = _simplify_schema(target, root, (*reference_stack, reference))
    for key, value in subschema.items():
        if key in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            simplified[key] = {
                name: _simplify_schema(item, root, reference_stack) for name, item in value.items()
            }
        elif key not in _OMITTED_KEYWORDS:
            simplified[key] = (
                value if key in _LITERAL_KEYWORDS else _simplify_schema(value, root, reference_stack)
            )
    return simplified
