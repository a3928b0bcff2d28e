"""Routine models that identify an element, a value on the screen and a step's expected effect."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from app.screens.matching import templates
from app.screens.snapshot import quote_text

MAX_WILDCARDS = 4  # each multiplies the time that a failing match takes


def _validate_pattern(pattern: str) -> str:
    if templates.list_placeholders(pattern).count("*") > MAX_WILDCARDS:
        raise ValueError(f"it has more than {MAX_WILDCARDS} of {{*}}")
    return pattern


Pattern = Annotated[str, AfterValidator(_validate_pattern)]


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Locator(StrictModel):
    """Identifies an element. Every field that is set must match."""

    role: str
    name: Pattern | None = None
    label: Pattern | None = None  # the text that precedes the element
    place: str | None = None  # the element's site or program
    area: str | None = None  # form, dialog, nav, ...; empty for none of these
    section: Pattern | None = None  # the nearest heading above it; empty for none
    within: Pattern | None = None  # the heading of the enclosing section
    row: tuple[Pattern, ...] = ()  # texts that must all be in its row or card
    column: Pattern | None = None  # the column header of `row[0]`
    leads: bool | None = None  # without `column`: whether `row[0]` is the row's first text
    reach: int = Field(1, ge=0)  # ancestor levels in its card; 0 for the texts on its line
    beside: tuple[Pattern, ...] = ()  # at least half of these controls are in its container
    near: tuple[Pattern, ...] = ()  # at least one of these texts is in its container
    # For elements that no other field tells apart: it is number `nth`, from 1, of exactly `of` matches.
    nth: int | None = Field(None, ge=1)
    of: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _validate_position(self) -> Self:
        if (self.nth is None) != (self.of is None) or (self.nth or 0) > (self.of or 0):
            raise ValueError("nth and of must be set together, and nth cannot be greater than of")
        return self

    def select_matches[T](self, matches: list[T]) -> list[T]:
        """Apply `nth` and `of` to the elements that match the other fields."""
        if self.nth is None:
            return matches
        return [matches[self.nth - 1]] if len(matches) == self.of else []

    def describe_element(self, values: templates.Values) -> str:
        def format_pattern(pattern: str) -> str:
            return quote_text(templates.render_template(pattern, values))

        name_pattern = self.name or self.label
        location = f" in the row of {format_pattern(self.row[0])}" if self.row else ""
        location = location or (f" under {format_pattern(self.section)}" if self.section else "")
        return f"the {self.role}{f' {format_pattern(name_pattern)}' if name_pattern else ''}{location}"


class ValueLocator(StrictModel):
    """Identifies a value by its `line`, or by `row` and `column` in a table."""

    line: Pattern | None = None
    after: Pattern | None = None  # the preceding line
    before: Pattern | None = None
    row: tuple[Pattern, ...] = ()
    column: Pattern | None = None
    number: bool = False  # the value must contain a digit


class Expectation(StrictModel):
    value: Pattern | None = None  # the element's value
    state: str | None = None  # such as checked
    address: Pattern | None = None  # the page's URL without its query, or the foreground program
    shows: tuple[Pattern, ...] = ()  # each must match a new line
    one_of: tuple[Pattern, ...] = ()  # at least one must match a new line
    gone: bool = False  # the element must disappear
    change: bool = False  # the screen must change in some way
    download: bool = False
    contains: tuple[Pattern, ...] = ()  # each must match a line that is not a field, new or not
