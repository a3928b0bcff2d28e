"""Argument validation against the JSON schemas of third-party servers."""

import pytest

from app.loop.tool import STRING, ToolError, Toolset, build_object_schema
from app.models.model import ToolCall, ToolSpec

POINT = build_object_schema({"x": STRING})


def validate_arguments(schema, **arguments):
    return Toolset([ToolSpec("t", "", schema)]).validate_call(ToolCall("t", arguments))


@pytest.mark.parametrize(
    "schema",
    [
        build_object_schema(at=POINT),
        build_object_schema(at={"anyOf": [POINT, {"type": "null"}]}),
        build_object_schema(at={"$ref": "#/$defs/point"}) | {"$defs": {"point": POINT}},
        {"allOf": [build_object_schema(at={**POINT, "additionalProperties": False})]},
    ],
)
def test_unknown_fields_are_refused_at_every_depth(schema):
    assert validate_arguments(schema, at={"x": "1"}) == {"at": {"x": "1"}}
    for invalid_arguments in ({"at": {"x": "1", "y": "2"}}, {"at": {"x": "1"}, "more": 1}):
        with pytest.raises(ToolError, match="Bad arguments"):
            validate_arguments(schema, **invalid_arguments)


def test_free_form_object_and_required_null_are_accepted():
    schema = build_object_schema({"due": {"type": ["string", "null"]}}, inputs=build_object_schema())
    assert validate_arguments(schema, due=None, inputs={"any": 1}) == {"due": None, "inputs": {"any": 1}}


def test_reference_in_a_schema_is_never_fetched(site):
    with pytest.raises(ToolError, match="schema is faulty"):
        validate_arguments(build_object_schema(at={"$ref": site.url}), at=1)
    assert not site.hits
