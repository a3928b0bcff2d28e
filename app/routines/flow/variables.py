"""The values of one call of a routine, and the expressions and comparisons over them."""

import contextlib
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from typing import Any

from pydantic import JsonValue

from app.protocol.errors import InvalidInputError
from app.routines.schema import Parameter, Routine, RoutineStep
from app.routines.values.condition import Condition
from app.routines.values.dates import AmbiguousDateError, evaluate_date, format_date
from app.routines.values.numbers import (
    AmbiguousNumberError,
    Number,
    add_numbers,
    format_number,
    parse_number,
    require_same_unit,
)
from app.screens.matching import templates
from app.screens.matching.locator import Expectation
from app.store.secrets import SECRET_PLACEHOLDER
from app.system.text import normalize_text

_ORDER_OPERATORS: Mapping[str, Callable[[Any, Any], bool]] = frozendict(
    less_than=operator.lt, at_most=operator.le, greater_than=operator.gt, at_least=operator.ge
)
# These fields describe a step's effect, or hold several independent values.
_NON_OPERAND_FIELDS = ("expect", "arguments", "cells", "sum", "minus")


class Variables:
    """Methods raise InvalidInputError for a value that is missing, ambiguous or of the wrong type."""

    def __init__(self, routine: Routine, arguments: Mapping[str, object]) -> None:
        self.values = routine.resolve_values(arguments)  # shared with the executors, which add what they read
        self.item_values: dict[str, list[str]] = {}  # of finished loops, with one entry for each item
        # Optional parameters without a value, and the results of the steps that were skipped for them.
        self.empty_names = {
            name
            for name, parameter in routine.parameters.items()
            if parameter.optional and not self.values[name]
        }
        self.user_names = set(routine.parameters)  # only their values may be whole paths
        # With dates as they were written, so that a run which is continued on the next day is the same run.
        self.given_values = dict(self.values)
        self._routine = routine
        self._today = date.today()
        # By name and text. The text alone may be ambiguous, as in 03/04/2027 or 1.250.
        self._typed_values: dict[tuple[str, str], Number | date] = {}
        for name, parameter in routine.parameters.items():
            if parameter.kind == "date" and self.values[name]:
                text = str(parameter.default if arguments.get(name) is None else arguments[name])
                self._typed_values[name, self.values[name]] = parameter.parse_date(text)
                self.given_values[name] = text

    def render_argument(self, value: JsonValue, parameter: Parameter) -> JsonValue:
        """Render `value` for `parameter` of another routine, which may use another date format."""
        if not isinstance(value, str):
            return value
        text = self.render_template(value)
        typed_value = self._typed_values.get((_get_sole_name(value), text))
        return str(typed_value) if parameter.kind == "date" and isinstance(typed_value, date) else text

    def render_json(self, value: JsonValue) -> JsonValue:
        """Render the arguments of a plugin. A string that is one placeholder gets its value's type."""
        if isinstance(value, dict):
            return {self.render_template(key): self.render_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.render_json, value))
        if not isinstance(value, str):
            return value
        name, text = _get_sole_name(value), self.render_template(value)
        if text and (parameter := self._routine.parameters.get(name)):
            return parameter.parse_value(name, text)
        number = self._typed_values.get((name, text))
        is_plain_sum = isinstance(number, Number) and text == format_number(number, None)
        return Parameter(kind="number").parse_value(name, text.replace(",", ".")) if is_plain_sum else text

    def copy_outputs(self, source: Variables, names: Collection[str]) -> None:
        for name in names:
            if name in source.values or name in source.item_values:
                self.values[name] = text = source.outputs[name]
                if typed_value := source._typed_values.get((name, text)):
                    self._typed_values[name, text] = typed_value

    def set_value(self, name: str, text: str) -> None:
        if SECRET_PLACEHOLDER.search(text):  # otherwise a page or a plugin could make a step type a secret
            raise InvalidInputError("The value is the placeholder of a secret.")
        self.values[name] = text

    def render_template(self, pattern: str) -> str:
        """A name without a value renders as empty text."""
        names = templates.list_variable_names(pattern)
        return templates.render_template(pattern, dict.fromkeys(names, "") | self.values)

    def list_values(self, name: str) -> list[str]:
        return [self.values[name]] if name in self.values else self.item_values.get(name, [])

    @property
    def outputs(self) -> dict[str, str]:
        return {name: "\n".join(self.list_values(name)) for name in self._routine.outputs}

    @contextlib.contextmanager
    def enter_item_scope(self) -> Iterator[None]:
        """Discard the values that the block defines, so that none carries over to the next item."""
        outer_names, outer_state = set(self.values), (dict(self.item_values), set(self.empty_names))
        try:
            yield
        finally:
            for name in self.values.keys() - outer_names:
                del self.values[name]
            self.item_values, self.empty_names = outer_state

    def prepare_step(self, step: RoutineStep) -> RoutineStep | None:
        """Return `step` without the parts that use an empty name, or None if the step is to be skipped."""
        names = set(step.referenced_names) - set(step.defined_names)
        if missing_names := names - self.values.keys() - self.item_values.keys():
            if step.optional:  # such as the code of a login whose question was skipped
                return None
            raise InvalidInputError(
                f"{{{min(missing_names)}}} has no value, because the step that sets it did not run."
            )
        if not names & self.empty_names or (step.when and step.when.equals == ""):
            return step
        other_names = set(step.model_copy(update={"expect": Expectation()}).referenced_names)
        if list_operand_names(step) & self.empty_names or (other_names and other_names <= self.empty_names):
            self.values |= dict.fromkeys(step.defined_names, "")
            self.empty_names.update(step.defined_names)
            return None

        def has_values(value: object) -> bool:
            return not (
                isinstance(value, str) and self.empty_names & set(templates.list_variable_names(value))
            )

        def is_provided(value: object) -> bool:
            return not (isinstance(value, str) and _get_sole_name(value) in self.empty_names)

        expect = step.expect
        lines = {
            name: tuple(filter(has_values, getattr(expect, name))) for name in ("shows", "one_of", "contains")
        }
        texts = {name: None for name in ("value", "address") if not has_values(getattr(expect, name))}
        return step.model_copy(
            update={
                "expect": expect.model_copy(update=lines | texts),
                "sum": tuple(filter(is_provided, step.sum)),
                "minus": tuple(filter(is_provided, step.minus)),
                "arguments": {
                    name: value
                    for name, value in step.arguments.items()
                    if step.do == "run" or is_provided(value)
                },
            }
        )

    def compute_value(self, step: RoutineStep) -> str:
        assert step.into
        result: Number | date
        if step.date:
            iso_dates = {
                name: str(value)
                for (name, text), value in self._typed_values.items()
                if isinstance(value, date) and self.values.get(name) == text
            }
            result = evaluate_date(templates.render_template(step.date, self.values | iso_dates), self._today)
            self.values[step.into] = format_date(result, step.format)
        else:
            result = add_numbers(self._list_numbers(step.sum), self._list_numbers(step.minus))
            self.values[step.into] = format_number(result, step.format)
        self._typed_values[step.into, self.values[step.into]] = result
        return self.values[step.into]

    def compare_values(self, condition: Condition) -> bool:
        """Return whether `condition.value` satisfies every comparison. `negate` is not applied."""
        return all(
            self._compare_operands(condition.value or "", name, operand)
            for name, operand in condition.comparisons.items()
        )

    def _compare_operands(self, left: str, comparison: str, right: str) -> bool:
        left_text, right_text = (normalize_text(self.render_template(side)) for side in (left, right))
        if comparison == "contains":
            return contains_words(right, self.render_template(left), self.values)
        if comparison in _ORDER_OPERATORS:
            return _ORDER_OPERATORS[comparison](*self._parse_operands(left, right))
        if "" in (left_text, right_text):
            return left_text == right_text
        if templates.matches_template(right, self.render_template(left), self.values):
            return True
        try:
            operands = self._parse_operand(left), self._parse_operand(right)
        except InvalidInputError as error:
            is_ambiguous = isinstance(error, AmbiguousDateError | AmbiguousNumberError)
            if is_ambiguous and all(any(map(str.isdecimal, text)) for text in (left_text, right_text)):
                raise
            return False
        match operands:
            case Number() as first, Number() as second:
                # A word or a leading zero makes it a code: "Room 7" is not 7, and neither is "007".
                is_code = any(text[0] == "0" and text[1:2].isdecimal() for text in (left_text, right_text))
                units = {first.unit, second.unit} - {""}
                has_word = first.unit != second.unit and any(len(unit) > 3 for unit in units)
                return first.amount == second.amount and len(units) < 2 and not (is_code or has_word)
        return operands[0] == operands[1]

    def _parse_operands(self, left: str, right: str) -> tuple[Any, Any]:
        match self._parse_operand(left), self._parse_operand(right):
            case Number() as first, Number() as second:
                require_same_unit([first, second])
                return first.amount, second.amount
            case date() as first_date, date() as second_date:
                return first_date, second_date
        raise InvalidInputError("A date cannot be compared with a number.")

    def _parse_operand(self, pattern: str) -> Number | date:
        text = self.render_template(pattern)
        if typed_value := self._typed_values.get((_get_sole_name(pattern), text)):
            return typed_value
        try:
            return evaluate_date(text, self._today)
        except AmbiguousDateError:
            raise
        except InvalidInputError:
            return parse_number(text, self._routine.decimal_separator)

    def _list_numbers(self, patterns: Collection[str]) -> list[Number]:
        numbers = []
        for pattern in patterns:
            name = _get_sole_name(pattern)
            for text in self.list_values(name) if name else [self.render_template(pattern)]:
                value = self._typed_values.get((name, text))
                if not isinstance(value, Number):
                    value = parse_number(text, self._routine.decimal_separator)
                numbers.append(value)
        return numbers


def list_operand_names(step: RoutineStep) -> set[str]:
    """Return the names without whose values `step` cannot act."""
    defaults = {name: getattr(RoutineStep(do=step.do), name) for name in _NON_OPERAND_FIELDS}
    return set(step.model_copy(update=defaults).referenced_names)


def contains_words(pattern: str, text: str, values: templates.Values) -> bool:
    """Match on word boundaries, so that "Inactive" does not contain "Active"."""
    return templates.matches_template(f"{{*}}{pattern}{{*}}", text, values)


def _get_sole_name(pattern: str) -> str:
    """Return the name if `pattern` is one placeholder and nothing else, or ""."""
    return pattern[1:-1] if templates.list_variable_names(pattern) == [pattern[1:-1]] else ""
