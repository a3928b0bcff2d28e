"""Extracts parameters from a task's request, and converts text to patterns with placeholders for them."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date

from app.routines.compiler.calendar_text import replace_calendar_text
from app.routines.compiler.proposal import Proposal
from app.routines.schema import Parameter, ParameterKind
from app.screens.matching import templates
from app.screens.matching.locator import MAX_WILDCARDS
from app.screens.tracing.provenance import EMAIL_PATTERN, compile_whole_value_pattern, generalize_numbers
from app.store.fts_tokenizer import tokenize_for_index
from app.store.secrets import SECRET_PLACEHOLDER
from app.system.text import normalize_text

Span = tuple[int, int]
MAX_SHORT_WIDTH = 2  # a value of at most this width matches by chance
_URL = re.compile(r"https?://[!#-;=?-~À-ӿ]*[!#-;=?-~À-ӿ](?<![.,;:!?)])")
_FILE_PATH = re.compile(r"(?<!\S)\W?(?:~?/|[A-Za-z]:\\)[^\s/]\S*")
# Likely parameter values: a quotation, an e-mail address, a number or code, a proper name.
_ENTITY = re.compile(
    rf'"([^"]+)"|[„«]([^“»]+)[“»]|[“「]([^”」]+)[”」]|({EMAIL_PATTERN})'
    rf"|(?<![{templates.SPACED_SCRIPT_CHARACTERS}_])({templates.NUMBER_PATTERN})|(?<=[a-z,] "
    rf")([A-Z][^\W\d]+(?: [A-Z][^\W\d]+)*)"
)


def is_short(text: str) -> bool:
    """A wide character counts twice, since two Chinese characters can be a full name."""
    return (
        sum(1 + (unicodedata.east_asian_width(character) == "W") for character in text[: MAX_SHORT_WIDTH + 1])
        <= MAX_SHORT_WIDTH
    )


def slugify(text: str, default: str = "value") -> str:
    """Return an identifier derived from `text`, or `default` if it has no letters."""
    return "_".join(re.findall(r"[^\W\d_][^\W_]*", normalize_text(text))[:3])[:30] or default


def extract_stems(text: str) -> set[str]:
    """Return the stems of the words in `text`, without the shortest words, which occur in any text."""
    words = re.findall(r"\w+", tokenize_for_index(normalize_text(text)))
    return {word.rstrip("s")[:5] for word in words if word.isdigit() or not is_short(word)}


def has_letters(pattern: str) -> bool:
    """Return True if `pattern` has a letter outside its placeholders."""
    return any(map(str.isalpha, templates.render_template(pattern, {})))


class ParameterExtractor:
    def __init__(
        self,
        request: str,
        *,
        is_natural_language: bool = True,
        today: date | None = None,
        proposal: Proposal | None = None,
    ) -> None:
        """If `is_natural_language` is False, `request` is only values. `today` is the task's date."""
        self.request_text = request
        self.is_frozen = False
        self.is_natural_language = is_natural_language
        self.today = today or date.today()
        self.proposal = proposal or Proposal()
        self.login_names: set[str] = set()  # the parameters that are typed into a login form
        self.varying_texts = set(self.proposal.varying)  # screen texts that differ between runs
        self.parameters: dict[str, Parameter] = {}
        # The values of parameters, and of read and ask steps so far.
        self.values: dict[str, str] = {}
        self.selector_names: set[str] = set()  # the parameters that select an element
        self._spans: dict[Span, str] = {}
        self._url_spans = [match.span() for match in _URL.finditer(request)]
        self._used_names: set[str] = set()
        self._preferred_names: list[str] = []

    @classmethod
    def create_frozen(
        cls, request: str, values: Mapping[str, str], preferred_names: Sequence[str]
    ) -> ParameterExtractor:
        """Return an extractor that adds no parameters. `preferred_names` orders names with equal values."""
        extractor = cls(request)
        extractor.values, extractor._used_names = dict(values), set(values)
        extractor.is_frozen, extractor._preferred_names = True, list(preferred_names)
        return extractor

    @property
    def request_template(self) -> str:
        spans = dict(self._spans)
        # A selector parameter replaces every occurrence of its value.
        for name in self.selector_names & self.parameters.keys():
            spans |= {span: name for span in self._find_spans(self.values[name]) if _is_disjoint(span, spans)}
        unmentioned_names = [name for name in self.parameters if name not in spans.values()]
        return _insert_placeholders(self.request_text, spans) + (
            f" (but with {_format_placeholders(unmentioned_names)})" if unmentioned_names else ""
        )

    @property
    def literal_text(self) -> str:
        """The request without its parameter values, URLs and file paths."""
        text = templates.render_template(self.generalize_text(self.request_text), {})
        return _FILE_PATH.sub(" ", _URL.sub(" ", text))

    def format_summary(self, name: str) -> str:
        """Return a substitute for a request that is missing or must not be stored."""
        return templates.escape_template(name) + (
            f", with {_format_placeholders(self.parameters)}" if self.parameters else ""
        )

    def is_mentioned(self, text: str, *, exact_case: bool = False) -> bool:
        """Return True if the request contains `text` outside its URLs.

        With `exact_case`, the case must match, and a match at the start of the request does not count.
        """
        spans = self._find_spans(text)
        return any(not exact_case or (start and self.request_text[start:end] == text) for start, end in spans)

    def is_followed_by(self, first: str, second: str) -> bool:
        """Return True if `second` follows `first` in the request, as a value follows its label."""
        return bool(
            re.search(rf"{re.escape(first)}\W*(?:\w\w\w?\W+)?{re.escape(second)}", self.request_text, re.I)
        )

    def get_preceding_word(self, value: str) -> str:
        """Return the word before `value` in the request, or "" if `value` is not in it."""
        span = self._find_unused_span(value) or next(iter(self._find_spans(value)), (0, 0))
        word = re.search(r"([^\W\d_]+)[^\w,.;]*$", self.request_text[max(span[0] - 60, 0) : span[0]])
        return word[1] if word else ""

    def find_name(self, value: str) -> str | None:
        """Return the name of a known value that equals `value`. A login's user name is the last choice."""
        names = [
            name for name, known in self.values.items() if normalize_text(known) == normalize_text(value)
        ]
        return min(names, key=self.login_names.__contains__, default=None)

    def reserve_name(self, hint: str, value: str = "") -> str:
        """Return an unused name for `value`: the proposed one, or else one based on `hint`."""
        proposed_names = (
            slugify(entry.name, "")
            for entry in self.proposal.parameters
            if entry.value.casefold() == value.casefold()
        )
        hint = next((name for name in proposed_names if name and name not in self._used_names), hint)
        names = (
            hint if number == 1 else f"{hint}_{number}" for number in range(1, len(self._used_names) + 2)
        )
        self._used_names.add(name := next(name for name in names if name not in self._used_names))
        return name

    def add_parameter(
        self,
        hint: str,
        value: str,
        *,
        mention: str = "",
        kind: ParameterKind = "text",
        required: bool = False,
        follows: tuple[str, ...] = (),
        default: str | None = None,
        date_format: str | None = None,
    ) -> str | None:
        """Return the parameter name for `value`, adding a parameter for each occurrence in the request.

        `mention` is the text that refers to `value` in the request, if it differs from `value`.
        `default` is a date expression for `value`, and `date_format` renders it.
        """
        if self.is_frozen:
            matching_names = [
                name
                for name, known_value in self.values.items()
                if normalize_text(known_value) == normalize_text(value)
            ]
            if name := next((name for name in self._preferred_names if name in matching_names), None):
                self._preferred_names.remove(name)
            return name or next(iter(matching_names), None)
        unused_span = self._find_unused_span(mention or value)
        if not unused_span and (name := self.find_name(value)):
            return name
        name = self.reserve_name(hint, value)
        self.parameters[name] = Parameter(
            default=None if required else default or value, kind=kind, follows=follows, format=date_format
        )
        self.values[name] = value
        if unused_span:
            self._spans[unused_span] = name
        return name

    @contextlib.contextmanager
    def bind_value(self, name: str, value: str | None) -> Iterator[None]:
        """Within the block, `value` is known as `name` and selects elements, as a loop's item does."""
        if value is not None:
            self.values[name] = value
            self.selector_names.add(name)
        try:
            yield
        finally:
            self.values.pop(name, None)

    def is_unused(self, text: str) -> bool:
        """Return True if the request has an occurrence of `text` that is not yet a parameter."""
        return self._find_unused_span(text) is not None

    def add_embedded_parameters(self, hint: str, text: str) -> None:
        """Add a parameter for each entity of the request that occurs within `text`."""
        known_text = " ".join(value for value in self.values.values() if value in text).casefold()
        for match in _ENTITY.finditer(self.request_text):
            part = match[match.lastindex or 0].strip()
            if (
                not is_short(part)
                and self.is_unused(part)
                and part.casefold() not in known_text
                and (occurrence := compile_whole_value_pattern(part).search(text))
            ):
                self.add_parameter(hint, occurrence[0])

    def add_label_parameter(self, hint: str, label: str) -> str | None:
        """Add a parameter for the part of an option's `label` that the request has, and return its name.

        The other parts are details of that option, such as the id in "Ada Lovelace (#4711)".
        """
        parts = [part.strip() for part in re.split(r"[()\[\]<>|,;:#·]|\s[-–—]\s", label)]
        # A user name can precede the full name, as in "ada Ada Lovelace".
        parts += [piece for part in parts for piece in part.partition(" ")[::2]]
        for part in sorted(parts, key=len, reverse=True):
            if part != label and (part.isdigit() or not is_short(part)) and self.is_unused(part):
                self.selector_names.add(name := self.add_parameter(hint, part) or "")
                return name or None
        return None

    def generalize_text(
        self, text: str, *, mask_numbers: bool = False, extra_placeholders: Mapping[str, str] | None = None
    ) -> str:
        """Replace known values and `extra_placeholders` by placeholders.

        With `mask_numbers`, also replace numbers, dates and `varying_texts` by wildcards.
        """
        placeholders = dict.fromkeys(self.varying_texts if mask_numbers else (), "*") | {
            known_value: name
            for name, known_value in reversed(self.values.items())
            if not is_short(known_value.strip()) or name in self.selector_names
            if name not in self.login_names or name == self.find_name(known_value)
        }
        placeholders |= extra_placeholders or {}
        spans = {match.span(): "" for match in SECRET_PLACEHOLDER.finditer(text)}
        for value in sorted(filter(str.strip, placeholders), key=len, reverse=True):
            for match in compile_whole_value_pattern(value.strip()).finditer(text):
                if _is_disjoint(match.span(), spans):
                    spans[match.span()] = placeholders[value]
        pattern = _insert_placeholders(
            text, {span: name for span, name in spans.items() if name}, mask_numbers=mask_numbers
        )
        return limit_wildcards(pattern) if mask_numbers else pattern

    def _find_spans(self, text: str) -> list[Span]:
        spans = (
            [match.span() for match in compile_whole_value_pattern(text.strip()).finditer(self.request_text)]
            if text.strip()
            else []
        )
        secret_spans = [secret.span() for secret in SECRET_PLACEHOLDER.finditer(self.request_text)]
        excluded_spans = [*self._url_spans, *secret_spans]
        return [
            span
            for span in spans
            if not any(
                start <= span[0] and span[1] <= end and span != (start, end) for start, end in excluded_spans
            )
        ]

    def _find_unused_span(self, text: str) -> Span | None:
        return next((span for span in self._find_spans(text) if _is_disjoint(span, self._spans)), None)


def loosen_pattern(pattern: str) -> str:
    """Replace the words around the variables of `pattern` by wildcards, but keep adjacent punctuation."""
    if not templates.list_variable_names(pattern):
        return pattern
    parts = re.split(rf"(\{{{templates.NAME_PATTERN}\}})", pattern)
    for index in range(0, len(parts), 2):
        if has_letters(parts[index]):
            start, end = (re.findall(edge, parts[index])[0] for edge in (r"^[^\w{}]*", r"[^\w{}]*$"))
            start, end = (edge if edge.strip() else "" for edge in (start, end))
            parts[index] = f"{start * (index > 0)}{{*}}{end * (index < len(parts) - 1)}"
    loosened = limit_wildcards("".join(parts))
    return pattern if "{{" in pattern or "}}" in pattern else loosened


def limit_wildcards(pattern: str) -> str:
    """Merge adjacent wildcards, and let the last one that is allowed match the rest of the text."""
    parts = re.sub(r"\{\*\}(?:[\s,]*\{\*\})+", "{*}", pattern).split("{*}")
    return "{*}".join(parts if len(parts) <= MAX_WILDCARDS + 1 else [*parts[:MAX_WILDCARDS], ""])


def _format_placeholders(names: Iterable[str]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {{{name}}}" for name in names)


def _is_disjoint(span: Span, others: Iterable[Span]) -> bool:
    return all(span[1] <= start or end <= span[0] for start, end in others)


def _insert_placeholders(text: str, placeholders: Mapping[Span, str], *, mask_numbers: bool = False) -> str:
    def escape_literal(part: str) -> str:
        return (
            generalize_numbers(replace_calendar_text(templates.escape_template(part), "{*}"))
            if mask_numbers
            else templates.escape_template(part)
        )

    parts, offset = [], 0
    for (start, end), name in sorted(placeholders.items()):
        parts += [escape_literal(text[offset:start]), f"{{{name}}}"]
        offset = end
    return "".join([*parts, escape_literal(text[offset:])])
