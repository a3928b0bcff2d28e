"""Finds the screen lines from which the parts of a text were copied."""

import itertools
import re
from collections.abc import Container, Iterator, Sequence

from app.protocol.trace import ValueSource
from app.screens.matching.resolver import MAX_LINE_LENGTH, format_line, pair_with_headers, split_cells
from app.screens.matching.templates import NUMBER_PATTERN, SPACED_SCRIPT_CHARACTERS
from app.screens.snapshot import Element, Line
from app.system.text import normalize_text

MAX_SOURCES = 24
MAX_LINES_PER_VALUE = 4
MAX_NUMBERS = 60
EMAIL_PATTERN = (
    rf"[{SPACED_SCRIPT_CHARACTERS}_.+-]+@"
    rf"[{SPACED_SCRIPT_CHARACTERS}-]+\.[{SPACED_SCRIPT_CHARACTERS}.-]*[{SPACED_SCRIPT_CHARACTERS}]"
)
_NUMBER = re.compile(
    rf"(?:(?<![{SPACED_SCRIPT_CHARACTERS}_.,])[-−])?(?<![{SPACED_SCRIPT_CHARACTERS}\d_]){NUMBER_PATTERN}"
)
_AMOUNT = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"\w+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
_DATA_ROLES = ("link", "clickable", "cell", "listitem")  # their names are content, not commands


def compile_whole_value_pattern(value: str) -> re.Pattern[str]:
    """Return a regex for `value` as a whole token: not 5 in 15, 5.50 or 1,5, nor Ann in Anna."""
    start = (
        rf"(?<![{SPACED_SCRIPT_CHARACTERS}])" * bool(re.match(f"[{SPACED_SCRIPT_CHARACTERS}]", value))
        + r"(?<!\d[.,])" * value[0].isdigit()
    )
    end = (
        rf"(?![{SPACED_SCRIPT_CHARACTERS}])" * bool(re.match(f"[{SPACED_SCRIPT_CHARACTERS}]", value[-1]))
        + r"(?![.,]\d)" * value[-1].isdigit()
    )
    return re.compile(start + r"\s+".join(map(re.escape, value.split())) + end, re.IGNORECASE)


def find_numbers(text: str) -> list[str]:
    return _NUMBER.findall(text)


def generalize_numbers(text: str) -> str:
    """Replace each number in the escaped template `text` with the `{#}` wildcard."""
    return re.sub(r"(\{\{secret:[\w.-]+\}\})|" + _NUMBER.pattern, lambda match: match[1] or "{#}", text)


def find_value_sources(
    text: str, screens: Sequence[tuple[int, Sequence[Line]]], typed_keys: Container[object]
) -> tuple[ValueSource, ...]:
    """`screens` is ordered newest first.

    Elements in `typed_keys` hold the task's own input and are skipped.
    """
    if not (text := " ".join(text.split())) or len(text) > MAX_LINE_LENGTH:
        return ()
    words, sources = set(_ASCII_WORD.findall(normalize_text(text))), list[ValueSource]()
    for moment, lines in screens:
        known_values = {source.value for source in sources}
        lines_with_headers: list[tuple[str, str]] = []  # built on demand: most screens have no match
        for index, screen_line in enumerate(lines):
            content = (
                screen_line
                if isinstance(screen_line, str)
                else ""
                if screen_line.key in typed_keys
                else _get_content(screen_line)
            )
            if content.isascii() and words.isdisjoint(_WORD.findall(content.lower())):
                continue
            lines_with_headers = lines_with_headers or list(pair_with_headers(lines))
            line, header = lines_with_headers[index]
            if len(line) > MAX_LINE_LENGTH:
                continue
            above, below = (
                format_line(lines[neighbour_index])[:200] if 0 <= neighbour_index < len(lines) else ""
                for neighbour_index in (index - 1, index + 1)
            )
            for value in dict.fromkeys(_find_shared_values(" ".join(content.split()), text)):
                if (
                    value not in known_values
                    and sum(other_source.value == value for other_source in sources) < MAX_LINES_PER_VALUE
                ):
                    line_context = {"line": line, "above": above, "below": below, "header": header}
                    has_similar_lines = _has_similar_lines(line, value, lines_with_headers)
                    sources.append(
                        ValueSource(value=value, moment=moment, alike=has_similar_lines, **line_context)
                    )
            if len(sources) >= MAX_SOURCES:
                return tuple(sources)
    return tuple(sources)


def _get_content(element: Element) -> str:
    return element.value or (element.name if element.role in _DATA_ROLES else "")


def _has_similar_lines(line: str, value: str, lines_with_headers: Sequence[tuple[str, str]]) -> bool:
    match = compile_whole_value_pattern(value).search(line)
    start, end = (
        (generalize_numbers(line[: match.start()]), generalize_numbers(line[match.end() :]))
        if match
        else ("", "")
    )
    literal_prefix = start.partition("{")[0]
    others = (
        generalize_numbers(text)
        for text, _ in lines_with_headers
        if text != line and text.startswith(literal_prefix)
    )
    return any(other.startswith(start) and other.endswith(end) for other in others)


def _find_shared_values(content: str, text: str) -> Iterator[str]:
    """Yield the self-contained values in `content` (cells, numbers, emails) that also occur in `text`."""
    if full_match := compile_whole_value_pattern(text).search(content):
        yield full_match[0]
    parts = split_cells(content) or [content]
    values_without_labels = [re.split(r": |：", part, maxsplit=1)[-1] for part in parts]
    for value in (*values_without_labels, *find_numbers(content), *re.findall(EMAIL_PATTERN, content)):
        if _WORD.search(value) and compile_whole_value_pattern(value := value.rstrip(".。")).search(text):
            yield value


def is_computed_number(text: str, screens: Sequence[tuple[int, Sequence[Line]]]) -> bool:
    """Return True if `text` is a reformatted number from `screens`, or a sum, difference or product."""
    if not _AMOUNT.fullmatch(text := text.strip("$€£¥ ")):
        return False
    expected = _parse_amount(text)
    for _, lines in screens:
        amounts = (
            amount_text for line in lines if isinstance(line, str) for amount_text in _AMOUNT.findall(line)
        )
        visible_amounts = list(map(_parse_amount, itertools.islice(amounts, MAX_NUMBERS)))
        pair_results = (
            x for a, b in itertools.combinations(visible_amounts, 2) for x in (a + b, abs(a - b), a * b)
        )
        if visible_amounts and any(
            abs(result - expected) < 0.005
            for result in (sum(visible_amounts), *visible_amounts, *pair_results)
        ):
            return True
    return False


def _parse_amount(text: str) -> float:
    """Parse 1,200.50 or 1.200,50. A single kind of separator before three digits separates thousands."""
    *groups, last_group = re.split(r"[.,]", text)
    is_integer = len(last_group) == 3 and len(set(re.findall(r"[.,]", text))) == 1 and groups != ["0"]
    return float("".join(groups) + ("" if is_integer or not groups else ".") + last_group)
