"""Checks that a replayed action has the effect that was recorded for it."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from app.protocol.limits import truncate_text
from app.screens.matching import templates
from app.screens.matching.locator import Expectation
from app.screens.matching.resolver import (
    FIELD_ROLES,
    find_same_element,
    format_line,
    get_field_value,
    get_location,
    list_added_lines,
)
from app.screens.matching.templates import Values
from app.screens.snapshot import OMISSION_MARKER, Element, Snapshot, quote_text
from app.system.text import normalize_text

# Characters that an input mask adds, as in a phone number. A point or a leading minus would change an amount.
_INPUT_MASK_CHARACTERS = re.compile(r"[\s()]|(?<=[\w)\s])[-/]")
_TRUNCATED_SUFFIX = re.compile(rf"(?:{re.escape(OMISSION_MARKER)}.*|…)$", re.DOTALL)


def strip_url_query(url: str) -> str:
    return unquote(re.split(r"[?#]", url)[0]).rstrip("/")


def matches_field_value(value: str, pattern: str, values: Values) -> bool:
    if templates.matches_template(pattern, value, values):
        return True
    expected, prefix = templates.render_template(pattern, values), _TRUNCATED_SUFFIX.sub("", value)
    if prefix != value and len(prefix) > 100:
        return normalize_text(expected).startswith(normalize_text(prefix))
    if expected.count(".") > 1 and "." not in value:  # several points separate groups, as in 202.555.0199
        expected = expected.replace(".", "")
    return _INPUT_MASK_CHARACTERS.sub("", normalize_text(value)) == _INPUT_MASK_CHARACTERS.sub(
        "", normalize_text(expected)
    )


def list_content(snapshot: Snapshot) -> Iterator[str]:
    """Yield the lines of `snapshot` except its fields, which hold the routine's own input."""
    return (
        format_line(line) for line in snapshot.lines if isinstance(line, str) or line.role not in FIELD_ROLES
    )


class PostconditionCheck:
    """Accumulates the snapshots taken after an action, so that a transient message still counts."""

    def __init__(
        self, expectation: Expectation, values: Values, before: Snapshot, element: Element | None
    ) -> None:
        self.new_lines: dict[str, None] = {}  # an ordered set
        self._expectation = expectation
        self._values = values
        self._before = before
        self._element = element
        self._has_changed = False

    def describe_mismatch(
        self,
        snapshot: Snapshot,
        dialog_texts: Sequence[str],
        *,
        is_element_present: bool,
        has_downloaded: bool,
    ) -> str:
        """Return a message for the first expectation that `snapshot` does not meet, or "" if it meets all."""
        expectation, values, before = self._expectation, self._values, self._before
        self.new_lines |= dict.fromkeys(
            [*dialog_texts, *map(format_line, list_added_lines(before.lines, snapshot.lines))]
        )
        self._has_changed |= (
            bool(self.new_lines or list_added_lines(snapshot.lines, before.lines))
            or before.identity != snapshot.identity
        )
        element = self._element and find_same_element(self._element, before, snapshot)
        url = strip_url_query(get_location(snapshot))
        if expectation.address and not templates.matches_template(
            expectation.address.rstrip("/"), url, values
        ):
            return (
                f"It should lead to {self._format_pattern(expectation.address)}, but led to "
                f"{quote_text(url)}."
            )
        if expectation.value is not None and not (
            element and matches_field_value(get_field_value(element), expectation.value, values)
        ):
            actual = (
                f"holds {quote_text(truncate_text(get_field_value(element), 200))}" if element else "has gone"
            )
            return f"The field should hold {self._format_pattern(expectation.value)}, but {actual}."
        if expectation.state and not (element and expectation.state in element.states):
            return f"It should be {expectation.state}, and is not."
        missing = [pattern for pattern in expectation.shows if not self._has_appeared(pattern)]
        if missing or (expectation.one_of and not any(map(self._has_appeared, expectation.one_of))):
            new_text = ", ".join(quote_text(truncate_text(line, 120)) for line in list(self.new_lines)[:3])
            detail = f"New on the screen: {new_text}." if new_text else "Nothing new did."
            return (
                f"{self._format_pattern((missing or expectation.one_of)[0])} should have appeared. {detail}"
            )
        for pattern in expectation.contains:
            if not any(templates.matches_template(pattern, line, values) for line in list_content(snapshot)):
                return f"The screen should contain {self._format_pattern(pattern)}, and does not."
        if expectation.gone and is_element_present:
            return "The element should have gone, and is still there."
        if expectation.download and not has_downloaded:
            return "A file should have been downloaded."
        return (
            "Something should have changed, and nothing did."
            if expectation.change and not self._has_changed
            else ""
        )

    def _has_appeared(self, pattern: str) -> bool:
        return any(templates.matches_template(pattern, line, self._values) for line in self.new_lines)

    def _format_pattern(self, pattern: str) -> str:
        return quote_text(truncate_text(templates.render_template(pattern, self._values), 200))
