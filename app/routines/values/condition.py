"""The `when` field of an `if` or `skip` step."""

from typing import Self

from pydantic import model_validator

from app.screens.matching import templates
from app.screens.matching.locator import Locator, Pattern, StrictModel
from app.screens.snapshot import quote_text

COMPARISON_LABELS = frozendict(
    equals="equals",
    contains="contains",
    less_than="is less than",
    at_most="is at most",
    greater_than="is greater than",
    at_least="is at least",
)


class Condition(StrictModel):
    """Has one subject: an element (`on`), a `text` on the screen, or a `value` with its comparisons."""

    on: Locator | None = None
    state: str | None = None  # of `on`, such as checked
    text: Pattern | None = None
    value: Pattern | None = None
    equals: Pattern | None = None
    contains: Pattern | None = None
    less_than: Pattern | None = None
    at_most: Pattern | None = None
    greater_than: Pattern | None = None
    at_least: Pattern | None = None
    negate: bool = False

    @model_validator(mode="after")
    def _validate_subject(self) -> Self:
        if sum(subject is not None for subject in (self.on, self.text, self.value)) != 1:
            raise ValueError("it needs exactly one of on, text and value")
        if (self.value is None) == bool(self.comparisons):
            raise ValueError(f"value goes together with one of {', '.join(COMPARISON_LABELS)}")
        if self.state and not self.on:
            raise ValueError("state needs on")
        if self.text is not None and not self.text.strip():
            raise ValueError("text is empty")
        return self

    @property
    def comparisons(self) -> dict[str, str]:
        """The operand pattern of each comparison that is set."""
        return {name: operand for name in COMPARISON_LABELS if (operand := getattr(self, name)) is not None}

    def format_summary(self, values: templates.Values) -> str:
        def format_pattern(pattern: str) -> str:
            return quote_text(templates.render_template(pattern, values))

        if self.on:
            text = f"{self.on.describe_element(values)} is {self.state or 'present'}"
        elif self.text:
            text = f"the screen shows {format_pattern(self.text)}"
        else:
            comparisons = (
                f"{COMPARISON_LABELS[name]} {format_pattern(operand)}"
                for name, operand in self.comparisons.items()
            )
            text = f"{format_pattern(self.value or '')} {' and '.join(comparisons)}"
        return f"not ({text})" if self.negate else text
