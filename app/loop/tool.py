"""Tool types: argument schemas and their validation, planned actions, risks and results."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, Protocol

lazy from jsonschema import Draft202012Validator, validators
lazy from jsonschema.protocols import Validator
lazy from referencing import Registry

from app.loop.redaction import TaskRedactor
from app.models.model import Json, ToolCall, ToolSpec
from app.protocol.channels import ChannelName
from app.protocol.errors import DeskhandError
from app.protocol.limits import truncate_text
from app.protocol.task import ApprovalScope, CallStatus, RiskKind, WriteRecord
from app.protocol.trace import Trace

STRING: Json = {"type": "string"}
STRINGS: Json = {"anyOf": [STRING, {"type": "array", "items": STRING, "maxItems": 100}]}  # one, or a list
INTEGER: Json = {"type": "integer"}
BOOLEAN: Json = {"type": "boolean"}
_INTEGER_TEXT = r"0|-?[1-9][0-9]{0,17}|\[[1-9][0-9]{0,17}\]"


@cache
def _get_validator_factory() -> Callable[[Json], Validator]:
    """Built on the first tool call, so that an idle app does not import jsonschema."""
    # JSON Schema accepts 1.0 as an integer, but tool implementations expect an int.
    type_checker = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    validator_class = validators.extend(Draft202012Validator, type_checker=type_checker)  # type: ignore[no-untyped-call]
    # With an empty registry, a `$ref` to a URL is an error instead of an HTTP request.
    return partial(validator_class, registry=Registry())


class ToolError(DeskhandError):
    """A failed tool call. The message is returned to the model, and the task continues."""

    call_status = CallStatus.FAILED


class ElementNotReadyError(ToolError):
    """The element was not ready. The call had no effect, so it is safe to retry."""

    call_status = CallStatus.NOT_READY


def build_object_schema(required: dict[str, Json] | None = None, **optional: Json) -> Json:
    schema: Json = {"type": "object", "properties": {**(required or {}), **optional}}
    return {**schema, "required": list(required)} if required else schema


def build_enum_schema(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}


@dataclass(frozen=True)
class Risk:
    """The reason why an action needs approval.

    A grant covers one `kind` on one `grant_target`: a site or a tool.
    """

    kind: RiskKind
    grant_target: str
    question: str

    @property
    def scopes(self) -> tuple[ApprovalScope, ...]:
        return ("once", "task") if self.kind in ("pay", "terminal") else ("once", "task", "always")


@dataclass(frozen=True)
class ToolResult:
    text: str
    status: CallStatus = CallStatus.OK
    images: tuple[bytes, ...] = ()
    changed: bool = False  # the call changed the screen
    interrupts: bool = False  # the remaining calls of the same reply must be skipped
    remark: str = ""  # appended to the step's summary, for the user
    user_answer: str = ""
    writes: tuple[WriteRecord, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status is CallStatus.OK


@dataclass(frozen=True)
class Action:
    """A planned tool call. Planning has no side effects; only `perform` has."""

    summary: str
    perform: Callable[[], Awaitable[ToolResult]]
    risk: Risk | None = None
    recorded_arguments: Json | None = None  # stored instead of sensitive arguments


type CallExpander = Callable[[str, Json], list[ToolCall] | None]
type Planner = Callable[..., Awaitable[Action]]


class ToolCallObserver(Protocol):
    """Observes every call of a ToolExecutor, and builds the trace that is stored with each step."""

    def attach_redactor(self, redactor: TaskRedactor) -> None:
        """Report the current sites and the typed secret values to `redactor` from now on."""

    def begin_call(self, *, is_replayed: bool = False) -> None:
        """A call that a routine replays is never compiled, so its trace needs no snapshots."""

    async def register_input(self, tool: str, arguments: Json) -> bool:
        """Called after planning. Return True if `arguments["text"]` is a password or card detail."""

    async def prepare_trace(self, tool: str, arguments: Json) -> None:
        """Called after planning and approval, immediately before the action is performed."""

    def build_trace(self) -> Trace: ...


@dataclass(frozen=True)
class Tool(ToolSpec):
    plan: Planner
    channel: ChannelName | None = None  # must be enabled, if not the task's channel
    parallel: bool = False  # consecutive calls of such tools in one reply run concurrently
    observer: ToolCallObserver | None = None
    expand_call: CallExpander | None = None  # returns the calls that replace a call, each a step of its own


def bind_tools(
    specs: Sequence[ToolSpec],
    planners: Mapping[str, Planner],
    observer: ToolCallObserver | None,
    expand_call: CallExpander | None = None,
) -> list[Tool]:
    """Pair each of `specs` with the planner of the same name."""
    return [
        Tool(
            spec.name,
            spec.description,
            spec.parameters,
            planners[spec.name],
            observer=observer,
            expand_call=expand_call,
        )
        for spec in specs
    ]


class ToolSource(Protocol):
    def list_tools(self) -> Sequence[Tool]: ...

    def mark_results_read(self) -> None:
        """Record that the model has read all results. Until then, its calls refer to the older state."""

    async def render_view(self) -> str:
        """Return the full current state as text, for a model with no prior context. May be empty."""


def _forbid_unknown_fields(schema: Any, *, is_root: bool = False) -> Any:
    """Return `schema` with unknown fields forbidden in each object that does not itself allow them."""
    if not isinstance(schema, dict):
        return schema
    strict_schema = {key: value for key, value in schema.items() if key != "$schema"}
    for key in ("properties", "$defs", "definitions"):
        # With `allOf`, a definition may describe part of an object, and must allow the other fields.
        if isinstance(schema.get(key), dict) and (key == "properties" or "'allOf'" not in str(schema)):
            strict_schema[key] = {
                name: _forbid_unknown_fields(subschema) for name, subschema in schema[key].items()
            }
    if isinstance(schema.get("items"), list):  # the tuple syntax of older drafts
        strict_schema["prefixItems"] = strict_schema.pop("items")
    elif "items" in schema:
        strict_schema["items"] = _forbid_unknown_fields(schema["items"])
    if not (is_root or schema.get("properties")):
        return strict_schema | {
            key: list(map(_forbid_unknown_fields, schema[key])) for key in ("anyOf", "oneOf") if key in schema
        }
    composition_keywords = schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "if"}
    return {
        "unevaluatedProperties" if composition_keywords else "additionalProperties": False,
        **strict_schema,
    }


def _convert_argument(value: object, schema: object) -> object:
    """Convert `value` to the type of `schema` if its meaning is unambiguous, such as "2" or "[2]" to 2."""
    match schema, value:
        case {"type": "integer" | "number"}, str(text) if re.fullmatch(_INTEGER_TEXT, text.strip()):
            return int(text.strip().strip("[]"))
        case {"type": "number"}, str(text) if re.fullmatch(
            r"-?\d{1,15}\.(?:\d{1,2}|\d{4,15})", text, re.ASCII
        ):
            return float(text)  # not with three decimals, as "1.500" can mean 1500
        case {"type": "integer"}, float(number) if number.is_integer():
            return int(number)
        case {"type": "boolean"}, str(text) if text.lower() in ("true", "false"):
            return text.lower() == "true"
        case {"type": "string"} | {"anyOf": [{"type": "string"}, {"type": "array"}]}, int(number) if (
            not isinstance(number, bool)
        ):
            return str(number)
    return value


class Toolset:
    """The tools that a model may call. It is also the allowlist: any other name is rejected."""

    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self.specs = specs

    @cached_property
    def _schemas(self) -> dict[str, Json]:
        return {spec.name: spec.parameters for spec in self.specs}

    def validate_call(self, call: ToolCall) -> dict[str, Any]:
        """Return the arguments of `call`, or raise a ToolError that tells the model what to correct."""
        if call.name not in self._schemas:
            cause = f'There is no tool "{call.name}"' if call.name else "That was not a well-formed tool call"
            raise ToolError(f"{cause}. The tools are: {', '.join(self._schemas)}.")
        if not isinstance(call.arguments, dict):
            raise ToolError(f"The arguments of {call.name} must be a JSON object.")
        # In strict mode, providers send null for each omitted optional argument.
        schema = self._schemas[call.name]
        required_names = schema.get("required") or ()
        properties = schema.get("properties")
        arguments: Json = {
            name: _convert_argument(value, properties.get(name) if isinstance(properties, dict) else None)
            for name, value in call.arguments.items()
            if value is not None or name in required_names
        }
        try:
            errors = list(
                _get_validator_factory()(_forbid_unknown_fields(schema, is_root=True)).iter_errors(arguments)
            )
        except Exception as error:  # an external server's schema can be invalid in any way
            raise ToolError(
                f"{call.name} cannot be used: its schema is faulty ({truncate_text(str(error), 200)})."
            ) from error
        error_messages = [
            truncate_text(f"{'.'.join(map(str, error.path))}: {error.message}".removeprefix(": "), 200)
            for error in errors
        ]
        if error_messages:
            raise ToolError(f"Bad arguments for {call.name}: {'; '.join(error_messages[:5])}.")
        return arguments
