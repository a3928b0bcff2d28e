"""What the desktop compiler needs from the compiler's parameter extractor."""

from typing import Protocol

from app.screens.matching import templates


class ParameterSource(Protocol):
    request_text: str
    values: dict[str, str]
    selector_names: set[str]

    def add_parameter(self, hint: str, value: str) -> str | None: ...

    def find_name(self, value: str) -> str | None: ...

    def is_mentioned(self, text: str) -> bool: ...

    def is_unused(self, text: str) -> bool: ...

    def generalize_text(self, text: str, *, mask_numbers: bool = False) -> str: ...


def generalize_exactly(text: str, parameters: ParameterSource) -> str:
    """Replace known values in `text`, unless one of them matches only if case is ignored."""
    pattern = parameters.generalize_text(text)
    is_exact = templates.render_template(pattern, parameters.values) == text
    return pattern if is_exact else templates.escape_template(text)
