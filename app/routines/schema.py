"""The routine schema and its validation. Field names and order are hashed into stored approvals."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, Field, JsonValue, model_validator

from app.loop.redaction import map_text
from app.loop.tool import Risk
from app.protocol.actions import ACTIONS, RoutineChannel
from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text, validate_text
from app.protocol.task import RiskKind
from app.routines.values.condition import Condition
from app.routines.values.dates import evaluate_date, format_date, parse_formatted_date
from app.routines.values.expected_write import ExpectedWrite
from app.routines.values.numbers import add_numbers, format_number
from app.screens.document_locator import CellLocator, DocumentCheck
from app.screens.lists import ListLocator
from app.screens.matching import templates
from app.screens.matching.locator import Expectation, Locator, Pattern, StrictModel, ValueLocator
from app.screens.snapshot import quote_text
from app.store.redaction import get_url_origin

VERSION = 2
MAX_STEPS = 1000
MAX_NESTING_DEPTH = 8
MAX_LOOP_ITEMS = 10_000
MAX_NAME_BYTES = 120
NON_APPROVABLE_RISKS: tuple[RiskKind, ...] = ("pay", "terminal")
# A site's kinds depend on the request that a step sends, so they can differ from the recorded `asks`.
_WRITE_RISKS: tuple[RiskKind, ...] = ("change", "send", "delete", "access", "confirm")

ParameterKind = Literal["text", "number", "boolean", "date"]
# The step fields that are passed to the tool unchanged.
VERBATIM_FIELDS = (
    *("how", "modifiers", "direction", "enter", "new_tab", "close"),
    *("risky", "times", "number", "dx", "dy"),
)
_LITERAL_FIELDS = (
    *("do", "into", "asks", "role", "place", "area", "state", "how", "modifiers", "direction"),
    *("warnings", "channel", "format", "outputs", "table"),
)
BLOCK_FIELDS = ("steps", "otherwise")
# The actions that may have each field. Other fields are ignored by an action that does not use them.
_ACTIONS_BY_FIELD = frozendict(
    steps=("for_each", "if"),
    otherwise=("if",),
    when=("if", "skip"),
    limit=("for_each",),
    date=("compute",),
    sum=("compute",),
    minus=("compute",),
    format=("compute",),
    outputs=("run",),
    cell=("set_cell", "read"),
)
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)


def validate_routine_name(name: str) -> str:
    """Return `name` normalized. It is also the file name, so it must be valid on every platform."""
    name = unicodedata.normalize("NFC", " ".join(validate_text(name, "routine's name").split()))
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidInputError(f"The routine's name is too long; the limit is {MAX_NAME_BYTES} bytes.")
    if re.search(r'[\\/:*?"<>|\x00-\x1f]|^\.|\.$', name) or _RESERVED_ON_WINDOWS.fullmatch(name):
        raise InvalidInputError(
            f'"{name}" cannot be a file\'s name. Leave out \\ / : * ? " < > | and a dot at either end.'
        )
    return name


def render_url(pattern: str, values: templates.Values) -> str:
    """Render `pattern` with percent-encoded values, except for a placeholder at its start."""
    prefix = re.match(rf"\{{{templates.NAME_PATTERN}\}}|", pattern)
    assert prefix
    remainder = templates.render_template(pattern[prefix.end() :], values, partial(quote, safe=""))
    return templates.render_template(prefix[0], values) + remainder


def _validate_identifier(name: str) -> str:
    if not re.fullmatch(templates.NAME_PATTERN, name):
        raise ValueError(f'"{name}" is no name for a value: use letters, digits and _, and no digit first')
    return name


Identifier = Annotated[str, AfterValidator(_validate_identifier)]


class Parameter(StrictModel):
    default: str | None = None  # if None, the parameter is required
    kind: ParameterKind = "text"
    # `default` is valid only with the defaults of these parameters.
    follows: tuple[Identifier, ...] = ()
    optional: bool = False  # if its value is empty, the steps that use it are skipped
    format: str | None = None  # of a date; the value is a date expression, such as "tomorrow"

    @model_validator(mode="after")
    def _validate_date_fields(self) -> Self:
        if self.kind == "date":
            is_formatted = parse_formatted_date(self.default or "", self.format)
            _validate_date("today" if is_formatted else self.default or "today", self.format)
        elif self.format:
            raise ValueError('format needs kind = "date"')
        return self

    def parse_date(self, text: str) -> date:
        """`text` is a date expression, or a date that is already in `format`."""
        return parse_formatted_date(text, self.format) or evaluate_date(text, date.today())

    def parse_value(self, name: str, text: str) -> JsonValue:
        """Convert `text` to the JSON type of `kind`, for a plugin entry."""
        if self.kind in ("text", "date"):
            return text
        if self.kind == "boolean":
            if (word := text.strip().casefold()) not in ("true", "false", "yes", "no"):
                raise InvalidInputError(f'The parameter "{name}" takes true or false.')
            return word in ("true", "yes")
        if re.fullmatch(r"\s*[-+]?\d{1,100}\s*", text):
            return int(text)
        if re.fullmatch(r"\s*[-+]?\d*\.?\d+(e[-+]?\d+)?\s*", text, re.I) and math.isfinite(float(text)):
            return float(text)
        raise InvalidInputError(f'The parameter "{name}" takes a number, such as 12 or 0.5.')


class RoutineStep(StrictModel):
    do: str
    url: Pattern | None = None
    name: Pattern | None = None  # a program, or plugin.entry
    title: Pattern | None = None  # of a window
    text: Pattern | None = None
    option: Pattern | None = None
    keys: Pattern | None = None
    path: Pattern | Annotated[tuple[Pattern, ...], Field(min_length=1)] | None = None
    direction: str | None = None
    how: str | None = None
    modifiers: list[Literal["ctrl", "shift", "alt", "cmd"]] = Field(default_factory=list)
    enter: bool = False
    new_tab: bool = False
    close: bool = False
    risky: bool = False
    times: int | None = None
    number: int | None = None
    dx: int | None = None
    dy: int | None = None
    into: Identifier | None = None  # the name that later steps use for what was read or asked
    optional: bool = False  # skipped if its element is absent
    asks: tuple[RiskKind, ...] = ()  # the approvals that it needed when it was recorded
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    on: Locator | None = None
    to: Locator | None = None
    at: ValueLocator | None = None
    expect: Expectation = Expectation()
    channel: RoutineChannel | None = None  # see Routine.get_step_channel
    next: Locator | None = None  # leads to the next page of a list
    limit: int | None = Field(None, ge=1, le=MAX_LOOP_ITEMS)  # a loop with more items does not start
    when: Condition | None = None
    date: Pattern | None = None
    sum: tuple[Pattern, ...] = ()
    minus: tuple[Pattern, ...] = ()
    format: str | None = None  # of the computed date or sum
    outputs: tuple[Identifier, ...] = ()  # the outputs of the called routine that later steps use
    document: DocumentCheck | None = None
    cell: CellLocator | None = None
    sends: tuple[ExpectedWrite, ...] | None = None  # None if its write requests were not recorded
    ignores: tuple[Pattern, ...] = ()  # the URLs of read requests that may fail or stay open
    table: ListLocator | None = None  # by default, the largest list
    source: Pattern | None = None  # the file to move
    cells: Annotated[dict[Pattern, Pattern], Field(min_length=1)] | None = None  # by heading
    sheet: Pattern | None = None
    warnings: tuple[str, ...] = ()  # what the compiler could not validate; not part of the digest
    steps: tuple[RoutineStep, ...] = ()
    otherwise: tuple[RoutineStep, ...] = ()

    @property
    def defined_names(self) -> tuple[str, ...]:
        return (self.into, *self.outputs) if self.into else self.outputs

    @property
    def reads_screen(self) -> bool:
        """Whether it is a control step that needs a screen."""
        return self.do == "for_each" or bool(self.when and self.when.value is None)

    @property
    def is_approvable(self) -> bool:
        return not set(self.asks) & set(NON_APPROVABLE_RISKS) and not ACTIONS[self.do].is_control

    def is_risk_approved(self, is_approved: bool, risk: Risk) -> bool:
        """A stored approval covers `asks` and writes to a site, or any approvable kind if `asks` is empty."""
        is_site_write = risk.kind in _WRITE_RISKS and bool(get_url_origin(risk.grant_target))
        return (
            is_approved
            and risk.kind not in NON_APPROVABLE_RISKS
            and (not self.asks or risk.kind in self.asks or is_site_write)
        )

    def map_patterns(self, transform: Callable[[str], str]) -> Self:
        """Apply `transform` to every pattern of this step and of its nested steps."""
        blocks = {
            block: [step.map_patterns(transform) for step in getattr(self, block)] for block in BLOCK_FIELDS
        }
        return self.model_validate(self._map_own_patterns(transform) | blocks)

    def _map_own_patterns(self, transform: Callable[[str], str]) -> dict[str, Any]:
        def map_fields(data: dict[str, Any]) -> dict[str, Any]:
            return {
                key: value if key in _LITERAL_FIELDS else map_field(key, value) for key, value in data.items()
            }

        def map_field(key: str, value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [map_field(key, item) for item in value]
            is_nested = isinstance(value, dict) and key not in ("arguments", "cells")
            return map_fields(value) if is_nested else map_text(value, transform)

        return map_fields(self.model_dump(exclude_defaults=True, exclude=set(BLOCK_FIELDS)))

    @property
    def referenced_names(self) -> list[str]:
        """The names in this step's own patterns, without those of its nested steps."""
        names: list[str] = []

        def collect_names(pattern: str) -> str:
            names.extend(templates.list_variable_names(pattern))
            return pattern

        # `sends` names the values of earlier steps, which this step checks but does not use.
        self.model_copy(update={"sends": None})._map_own_patterns(collect_names)
        return names

    def format_summary(self, values: templates.Values | None = None) -> str:
        """Describe the step for the user. A placeholder that is not in `values` keeps its braces."""
        display_values = {**{name: f"{{{name}}}" for name in self.referenced_names}, **(values or {})}
        path = ", ".join(self.path) if isinstance(self.path, tuple) else self.path
        pattern = self.url or path or self.name or self.text or self.option or self.keys or ""
        value_text, on = (
            truncate_text(templates.render_template(pattern, display_values), 200),
            self.on.describe_element(display_values) if self.on else "",
        )
        verb = {"double": "Double-click", "right": "Right-click", "hover": "Point at"}.get(self.how or "")
        condition = self.when.format_summary(display_values) if self.when else ""
        formula = self.date or " - ".join([" + ".join(self.sum), *self.minus])
        return ACTIONS[self.do].summary.format(
            step=self,
            value=value_text,
            quoted_value=quote_text(value_text),
            on=on,
            click_verb=verb or "Click",
            tab_verb="Close" if self.close else "Switch to",
            enter_suffix=" and press Enter" * self.enter,
            destination_suffix=f" to {self.to.describe_element(display_values)}" if self.to else "",
            items_suffix=f": {on}" if on else "",
            cell=templates.render_template(str(self.cell), display_values),
            source=templates.render_template(self.source or "", display_values),
            condition=condition,
            condition_suffix=condition and f" if {condition}",
            formula=templates.render_template(formula, display_values),
        )


@dataclass(frozen=True)
class NumberedStep:
    number: int  # depth-first, from 1
    step: RoutineStep
    blocks: tuple[str, ...]  # "steps" or "otherwise" for each enclosing step, outermost first


def number_steps(
    steps: Sequence[RoutineStep], first_number: int = 1, blocks: tuple[str, ...] = ()
) -> Iterator[NumberedStep]:
    """Yield `steps` and their nested steps, depth-first."""
    number = first_number
    for step in steps:
        yield NumberedStep(number, step, blocks)
        number += 1
        for block in BLOCK_FIELDS:
            for nested_step in number_steps(getattr(step, block), number, (*blocks, block)):
                yield nested_step
                number += 1


@dataclass(frozen=True)
class StepWarning:
    step: int
    message: str


class Routine(StrictModel):
    name: str
    channel: RoutineChannel
    request: Pattern = ""  # the description, for chat and for the fallback model
    answer: Pattern | None = None
    reason: bool = False  # a model derives the answer from the last screen
    patience: float = Field(15, gt=0, le=600)  # seconds to wait for an element or an effect
    decimal_separator: Literal[".", ","] | None = None  # decides a number such as 1,234
    outputs: tuple[Identifier, ...] = ()  # the values that are stored on the task
    parameters: dict[Identifier, Parameter] = Field(default_factory=dict)
    steps: tuple[RoutineStep, ...] = Field(min_length=1, max_length=MAX_STEPS)

    @model_validator(mode="after")
    def _validate_steps_and_names(self) -> Self:
        if (step_count := len(self.all_steps)) > MAX_STEPS:
            raise ValueError(f"it has {step_count:,} steps; the limit is {MAX_STEPS:,}")
        parameter_names = set(self.parameters)
        _require_defined_names("request", templates.list_variable_names(self.request), parameter_names)
        for name, parameter in self.parameters.items():
            _require_defined_names(f"parameter {name}", list(parameter.follows), parameter_names)
        scope = _StepValidator(self).validate_block(self.steps, _Scope(frozenset(parameter_names)))
        _require_defined_names("answer", templates.list_variable_names(self.answer or ""), scope.names)
        _require_defined_names("outputs", list(self.outputs), scope.names | scope.item_names)
        return self

    @property
    def all_steps(self) -> list[RoutineStep]:
        """Every step, depth-first. Step number n is at index n - 1."""
        return [entry.step for entry in number_steps(self.steps)]

    @property
    def warnings(self) -> list[StepWarning]:
        return [
            StepWarning(entry.number, message)
            for entry in number_steps(self.steps)
            for message in entry.step.warnings
        ]

    @property
    def channels(self) -> set[RoutineChannel]:
        """The channels of its own steps, without those of the routines that it runs."""
        steps = (step for step in self.all_steps if not ACTIONS[step.do].is_control or step.reads_screen)
        return {self.channel, *map(self.get_step_channel, steps)}

    def get_step_channel(self, step: RoutineStep) -> RoutineChannel:
        """A plugin or file step implies its channel. Any other step defaults to the routine's."""
        channels = ACTIONS[step.do].channels
        return step.channel or (channels[0] if channels in (("user_plugin",), ("swarm",)) else self.channel)

    def require_parameters(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self.parameters]:
            hint = f"Its parameters are: {', '.join(self.parameters)}." if self.parameters else "It has none."
            raise InvalidInputError(
                f'"{self.name}" has no parameter "{truncate_text(unknown[0], 80)}". {hint}'
            )

    def resolve_values(self, arguments: Mapping[str, object]) -> dict[str, str]:
        """Return the value of each parameter for one run, or raise InvalidInputError."""
        self.require_parameters(arguments)
        values = {}
        for name, parameter in self.parameters.items():
            value = parameter.default if arguments.get(name) is None else arguments[name]
            if parameter.optional and not str("" if value is None else value).strip():
                values[name] = ""
                continue
            if value is None:
                raise InvalidInputError(f'"{self.name}" needs a value for "{name}".')
            if not isinstance(value, str | int | float):
                raise InvalidInputError(f'The parameter "{name}" takes text or a number.')
            values[name] = str(value).lower() if isinstance(value, bool) else str(value)
            if values[name].strip():
                validate_text(values[name], f'parameter "{name}"')
            parameter.parse_value(name, values[name])
            if parameter.kind == "date":
                try:
                    values[name] = format_date(parameter.parse_date(values[name]), parameter.format)
                except InvalidInputError as error:
                    raise InvalidInputError(f'The parameter "{name}" takes a date. {error}') from error
        for name, parameter in self.parameters.items():
            for source_name in parameter.follows if arguments.get(name) is None else ():
                source = self.parameters[source_name]
                is_default = arguments.get(source_name) in (None, source.default)
                if not is_default and values[source_name] != source.default:
                    raise InvalidInputError(
                        f'"{self.name}" needs a value for "{name}" too: its recorded one, '
                        f"{quote_text(truncate_text(values[name], 80))}, goes with the "
                        f'recorded "{source_name}".'
                    )
        return values

    def with_parameter_renamed(self, old_name: str, new_name: str) -> Self:
        if old_name not in self.parameters:
            raise InvalidInputError(f'"{self.name}" has no parameter "{old_name}".')
        if new_name != old_name and (
            new_name in self.parameters or any(new_name in step.defined_names for step in self.all_steps)
        ):
            raise InvalidInputError(f'"{self.name}" already has a value called "{new_name}".')
        try:
            _validate_identifier(new_name)
        except ValueError as error:
            raise InvalidInputError(f"{error}.") from error

        def rename_placeholder(pattern: str) -> str:
            return templates.rename_variable(pattern, old_name, new_name)

        def get_new_name(name: str) -> str:
            return new_name if name == old_name else name

        parameters = {
            get_new_name(name): parameter.model_copy(
                update={"follows": tuple(map(get_new_name, parameter.follows))}
            )
            for name, parameter in self.parameters.items()
        }
        return self.model_copy(
            update={
                "request": rename_placeholder(self.request),
                "answer": self.answer and rename_placeholder(self.answer),
                "outputs": tuple(map(get_new_name, self.outputs)),
                "parameters": parameters,
                "steps": tuple(step.map_patterns(rename_placeholder) for step in self.steps),
            }
        )

    @property
    def step_digests(self) -> list[str]:
        """One digest per step. Each covers the step, all earlier steps and their parameter defaults."""
        digest, digests = hashlib.sha256(self.channel.encode()), []
        for entry in number_steps(self.steps):
            step = entry.step
            defaults = [
                self.parameters[name].default for name in step.referenced_names if name in self.parameters
            ]
            step_json = step.model_dump_json(exclude_defaults=True, exclude={"warnings", *BLOCK_FIELDS})
            digest.update(f"{'/'.join(entry.blocks)}{step_json}{defaults}".encode())
            digests.append(digest.hexdigest())
        return digests


@dataclass(frozen=True)
class _Scope:
    names: frozenset[str]
    item_names: frozenset[str] = frozenset()  # defined in a finished loop, with one value for each item
    depth: int = 0


class _StepValidator:
    """Checks each step's fields, and that it uses only names that are defined before it."""

    def __init__(self, routine: Routine) -> None:
        self._routine = routine
        self._step_number = 0

    def validate_block(self, steps: Sequence[RoutineStep], scope: _Scope) -> _Scope:
        """Return the scope after `steps`."""
        for step in steps:
            self._step_number += 1
            try:
                self._validate_fields(step)
                self._validate_names(step, scope)
            except (ValueError, InvalidInputError) as error:
                raise ValueError(f"step {self._step_number}: {str(error).removesuffix('.')}") from error
            names, item_names = scope.names | set(step.defined_names), scope.item_names
            inner_scope = _Scope(names, item_names, scope.depth + 1)
            blocks = [self.validate_block(block, inner_scope) for block in (step.steps, step.otherwise)]
            names = names.union(*(block.names for block in blocks))
            item_names = item_names.union(*(block.item_names for block in blocks))
            if step.do == "for_each":
                names, item_names = scope.names, item_names | names
            scope = _Scope(names, item_names - names, scope.depth)
        return scope

    def _validate_fields(self, step: RoutineStep) -> None:
        action = ACTIONS.get(step.do)
        channel = self._routine.get_step_channel(step) if action else self._routine.channel
        if not action or not (action.is_control or channel in action.channels):
            allowed_actions = [
                name for name, spec in ACTIONS.items() if spec.is_control or channel in spec.channels
            ]
            raise ValueError(
                f'do cannot be "{step.do}"; use one of {", ".join(allowed_actions)}'
                + (f', or set channel = "{action.channels[0]}"' if action and action.channels else "")
            )
        if missing := [field for field in action.required_fields if getattr(step, field) is None]:
            raise ValueError(f"{step.do} needs {' and '.join(missing)}")
        for field, actions in _ACTIONS_BY_FIELD.items():
            if getattr(step, field) and step.do not in actions:
                raise ValueError(f"{step.do} cannot have {field}; only {' and '.join(actions)} can")
        if step.do in _ACTIONS_BY_FIELD["steps"] and not step.steps:
            raise ValueError(f"{step.do} needs steps")
        if step.into and step.do in ("if", "skip"):
            raise ValueError(f"{step.do} cannot have into")
        if step.do == "run" and templates.list_placeholders(step.name or ""):
            raise ValueError("the name of the routine to run cannot contain a placeholder")
        if step.reads_screen and channel not in ACTIONS["read"].channels:
            raise ValueError(
                f'{step.do} reads a screen, so it needs channel = "browser_use" or "computer_use"'
            )
        if step.do == "read" and not (step.at or step.cell):
            raise ValueError("read needs at")
        if step.at and not step.at.column and _count_uses(step.into, [step.at.line]) != 1:
            raise ValueError(f"at needs a column, or a line with {{{step.into}}} once")
        if step.do == "for_each":
            if bool(step.on) == bool(step.at):
                raise ValueError("for_each needs either on or at")
            if step.on and not _count_uses(step.into, [step.on.name, step.on.label, *step.on.row]):
                raise ValueError(f"on needs {{{step.into}}} in its name, label or row, to identify each item")
            line = step.at.line if step.at else None
            patterns = [step.on.name, step.on.label, *step.on.row] if step.on else [line]
            if any(_count_uses(step.into, [pattern]) > 1 for pattern in patterns):
                raise ValueError(f"a pattern has {{{step.into}}} more than once")
        if step.do == "compute":
            if bool(step.date) == bool(step.sum) or (step.minus and not step.sum):
                raise ValueError("compute needs either date or sum")
            if step.date:
                _validate_date("today" if templates.list_placeholders(step.date) else step.date, step.format)
            else:
                format_number(add_numbers([]), step.format)

    def _validate_names(self, step: RoutineStep, scope: _Scope) -> None:
        if step.steps and scope.depth >= MAX_NESTING_DEPTH:
            raise ValueError(f"steps are nested more than {MAX_NESTING_DEPTH} deep")
        if used_names := [name for name in step.defined_names if name in scope.names]:
            raise ValueError(f'the name "{used_names[0]}" is already in use')
        captures_own_name = step.into and (step.at or step.do == "for_each")
        summed_names = {name for name in scope.item_names if f"{{{name}}}" in (*step.sum, *step.minus)}
        for name in step.referenced_names:
            if name in scope.names | summed_names or (captures_own_name and name == step.into):
                continue
            if name in scope.item_names:
                raise ValueError(
                    f"{{{name}}} has one value for each item, so only sum can use it after the loop"
                )
            raise ValueError(f"{{{name}}} is neither a parameter nor a value read before")


def _count_uses(name: str | None, patterns: Sequence[str | None]) -> int:
    return sum(templates.list_variable_names(pattern or "").count(name or "") for pattern in patterns)


def _validate_date(expression: str, date_format: str | None) -> None:
    try:
        format_date(evaluate_date(expression, date.today()), date_format)
    except InvalidInputError as error:
        raise ValueError(str(error).removesuffix(".")) from error


def _require_defined_names(location: str, names: list[str], defined_names: Set[str]) -> None:
    if unknown := [name for name in names if name not in defined_names]:
        raise ValueError(f"{location}: {{{unknown[0]}}} is neither a parameter nor a value read before")
