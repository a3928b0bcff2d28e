"""Tells from a page whether the site rejected a write that it answered with a success status."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from app.protocol.task import WriteOutcome
from app.routines.values.expected_write import ExpectedWrite
from app.screens.browser.write_policy import has_word
from app.screens.browser.write_report import EXPIRED_SESSION_MESSAGE
from app.screens.matching import templates
from app.screens.matching.locator import Expectation
from app.screens.matching.resolver import LOADING_PATTERN, split_cells
from app.screens.snapshot import Element, Snapshot
from app.system.text import normalize_text

MAX_MESSAGE_LINES = 3  # more new lines are content
MAX_MESSAGE_CHARS = 300
MIN_QUOTED_CHARS = 4
_ELEMENT_LINE = re.compile(r'[a-z]+ ".*"( \w+)*( = .*)?', re.DOTALL)


@dataclass
class WriteResponse:
    """The page before and after a write."""

    expectation: Expectation
    expected: ExpectedWrite | None
    values: templates.Values
    typed_texts: Collection[str]
    before: Snapshot
    after: Snapshot
    new_lines: Collection[str]  # including those that have disappeared again

    @cached_property
    def messages(self) -> list[str]:
        """The new text that the recording does not explain. Empty if the recorded confirmation is shown."""
        shows = [pattern for pattern in self.expectation.shows if _has_literal_words(pattern)]
        if shows and all(any(self._matches(pattern, line) for line in self.new_lines) for pattern in shows):
            return []
        patterns = [*shows, *filter(_has_literal_words, self.expectation.one_of)]
        old_lines = {_mask_digits(line) for line in self.before.lines if isinstance(line, str)}
        return [
            line
            for line in self.new_lines
            if not (_ELEMENT_LINE.fullmatch(line) or split_cells(line) or LOADING_PATTERN.search(line))
            and _mask_digits(line) not in old_lines
            and not any(self._matches(pattern, line) for pattern in patterns)
            and re.search(r"[^\W\d]", self._remove_texts(line, self._run_texts))
        ]

    @property
    def asks_to_sign_in(self) -> bool:
        """True if a password field has replaced the page, and no postcondition explains that."""
        had_password, has_password = (
            any(state.startswith("password") for element in snapshot.elements for state in element.states)
            for snapshot in (self.before, self.after)
        )
        expectation = self.expectation
        is_explained = expectation.address or expectation.shows or expectation.one_of
        return (
            has_password
            and not (had_password or is_explained)
            and self.before.identity != self.after.identity
        )

    @property
    def is_form_retained(self) -> bool:
        """True if the recorded write cleared the form, and this one has not."""
        old_fields, new_fields = (
            [
                element.label
                for element in snapshot.elements
                if _is_text_field(element) and " ".join((element.value or "").split()) in self.typed_texts
            ]
            for snapshot in (self.before, self.after)
        )
        return bool(self.expected and self.expected.clears and old_fields and old_fields == new_fields)

    def classify_outcome(
        self, error_texts: Sequence[str], alert_texts: Sequence[str]
    ) -> tuple[WriteOutcome, list[str]]:
        """`error_texts` are marked up as errors. `alert_texts` adds live regions, which can be either."""
        if self.asks_to_sign_in:
            return "unknown", [EXPIRED_SESSION_MESSAGE]  # the session may have expired after the write
        if not (messages := self.messages):
            return "accepted", []
        is_same_page = self.before.url.partition("?")[0] == self.after.url.partition("?")[0]
        is_short = len(messages) <= MAX_MESSAGE_LINES
        errors, alerts = (
            [line for line in messages if any(_overlaps(line, text) for text in texts)]
            for texts in (error_texts, alert_texts)
        )
        if is_same_page and errors:
            return "rejected", errors
        if rejections := list(filter(self._has_rejection_word, messages if is_short else alerts)):
            return "rejected", rejections
        if is_short and self.is_form_retained:
            return "rejected", messages
        if self.expected and self.expected.silent:
            return "unknown", alerts or messages
        return "accepted", []

    @cached_property
    def _run_texts(self) -> list[str]:
        return [*self.values.values(), *self.typed_texts]

    def _has_rejection_word(self, line: str) -> bool:
        """A message may quote the record, and its title may be "Login error"."""
        old_texts = [line if isinstance(line, str) else line.name for line in self.before.lines]
        titles = [text.lstrip("# ") for text in old_texts if " " in text.strip()]
        own_text = self._remove_texts(line, [*self._run_texts, *titles])
        return len(line) <= MAX_MESSAGE_CHARS and has_word("rejection", own_text)

    def _remove_texts(self, line: str, texts: Collection[str]) -> str:
        line = normalize_text(line)
        for text in sorted(map(normalize_text, texts), key=len, reverse=True):
            line = line.replace(text, " ") if len(text) >= MIN_QUOTED_CHARS else line
        return line

    def _matches(self, pattern: str, line: str) -> bool:
        return templates.matches_template(pattern, line, self.values)


def _has_literal_words(pattern: str) -> bool:
    """Return False for a pattern such as "{*}{name}{*}", which "Initech already exists" also matches."""
    return bool(re.search(r"[^\W\d_]", templates.render_template(pattern, {})))


def _is_text_field(element: Element) -> bool:
    return element.role in ("textbox", "spinbutton")


def _mask_digits(line: str) -> str:
    return re.sub(r"\d+", "#", line)


def _overlaps(line: str, text: str) -> bool:
    line, text = normalize_text(line).lstrip("#- "), normalize_text(text)
    return bool(text) and (line in text or text in line)
