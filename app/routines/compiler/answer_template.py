"""Selects the values that a replay reads from the screen, and detects answers that need a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from app.protocol.trace import ValueSource
from app.routines.compiler.parameters import ParameterExtractor, extract_stems
from app.routines.compiler.value_locators import get_value_label
from app.screens.matching import templates
from app.screens.matching.resolver import split_cells
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers
from app.system.text import normalize_text

MAX_CONNECTING_WORDS = 2  # in a sentence around values; more words can state a judgement
# Of the words that the request does not have: in a report of success, and around an unlabelled value.
MAX_REPORT_WORDS = 12
MAX_UNEXPLAINED_WORDS = 4
_VERDICT = re.compile(r"[^\W\d]{1,3}[,，]")  # as in "Yes, it is open"
_QUESTION_MARK = re.compile(r"[?？¿؟](?!\S*=)")
_CLAUSE_END = re.compile(r"[,;.!:](?:\s+|$)|[，；。！\n]|\s[-–—]\s")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")  # a character of Chinese or Japanese counts as a word


def select_sources(
    text: str, sources: Sequence[ValueSource], extractor: ParameterExtractor
) -> list[ValueSource]:
    """Return one source for each part of `text` that is screen data and is not already a known value."""
    remaining_text = templates.render_template(extractor.generalize_text(text), {})
    full_text = " ".join(text.split()).rstrip(".")

    def is_data(source: ValueSource) -> bool:
        is_entire_line = normalize_text(source.line).rstrip(".") == normalize_text(source.value).rstrip(".")
        if is_entire_line and any(
            other.line == source.line and len(other.value) < len(source.value) for other in sources
        ):
            return False
        row = split_cells(source.line)
        is_title = row and (source.value == row[0] if len(row) == 2 else not source.header)
        if is_title and not find_numbers(source.value):
            return False
        has_label = not is_entire_line and not re.match(r'\w+ "[^"]*"$', source.line)
        return bool(
            has_label
            or find_numbers(source.value)
            or "@" in source.value
            or normalize_text(source.value) == normalize_text(full_text)
        )

    def get_sort_key(source: ValueSource) -> tuple[int, int, bool]:
        return (
            -len(source.value),
            -len(extract_stems(get_value_label(source)) & extract_stems(f"{extractor.request_text} {text}")),
            source.alike,
        )

    selected: list[ValueSource] = []
    for source in sorted(filter(is_data, sources), key=get_sort_key):
        is_in_request = extractor.find_name(source.value) or extractor.is_mentioned(source.value)
        shared_stems = extract_stems(get_value_label(source)) & extract_stems(
            f"{extractor.request_text} {text}"
        )
        # A count of 3 is still read when the request happens to have a 3 in it.
        if is_in_request and not (shared_stems and source.value.isdigit() and len(source.value) < 3):
            continue
        if compile_whole_value_pattern(source.value).search(remaining_text):
            selected.append(source)
            remaining_text = compile_whole_value_pattern(source.value).sub("…", remaining_text)
    return selected


@dataclass(frozen=True)
class AnswerClassification:
    needs_model: bool = False  # only a model can produce the answer
    is_template: bool = False  # its literal text is valid for any values


def classify_answer(
    answer: str,
    sources: Sequence[ValueSource],
    extractor: ParameterExtractor,
    *,
    is_lookup: bool,
    final_text: str,
) -> AnswerClassification:
    """`is_lookup` is True if the task changed nothing, so that its answer is its purpose.

    `final_text` is the text of its last screen. An answer that quotes none only reports success.
    """
    request, proposed = extractor.literal_text, extractor.proposal.answer
    pattern = extractor.generalize_text(answer, extra_placeholders={source.value: "*" for source in sources})
    literal_text = templates.render_template(pattern, {})
    screen_words = _list_words(" ".join(f"{source.line} {get_value_label(source)}" for source in sources))
    known_numbers = find_numbers(" ".join([request, *(source.line for source in sources)]))
    has_unread_number = any(number not in known_numbers for number in find_numbers(literal_text))
    extra_words = [word for word in _list_words(literal_text) if word not in screen_words]
    unexplained_words = [word for word in extra_words if word not in _list_words(request)]
    # A clause without a value, such as "Yes", holds only for the recorded values.
    has_bare_clause = any(
        _WORD.search(clause) and not templates.list_placeholders(clause)
        for clause in _CLAUSE_END.split(pattern)
    )
    is_located = all(_is_located_by_request(source, extractor) for source in sources)
    if proposed == "judgement" or (proposed == "none" and not sources):
        return AnswerClassification(needs_model=proposed == "judgement")
    if proposed == "values" and sources and not has_unread_number:
        return AnswerClassification(is_template=True)
    is_template = bool(sources) and not (has_unread_number or has_bare_clause)
    is_template &= len(extra_words) <= MAX_CONNECTING_WORDS
    has_question_mark = bool(_QUESTION_MARK.search(request))
    if not (has_question_mark or is_lookup):
        return AnswerClassification(needs_model=not is_located, is_template=is_template)
    if not sources:
        quoted_text = "".join(
            set(unexplained_words) & {*_list_words(final_text)} - {*filter(_is_short_word, unexplained_words)}
        )
        is_report = (
            not (len(quoted_text) > 1 or _VERDICT.match(answer))
            and len(unexplained_words) <= MAX_REPORT_WORDS
        )
        return AnswerClassification(needs_model=has_question_mark or has_unread_number or not is_report)
    # A number of the request that no step used, and that labels no value, is a threshold.
    has_threshold = not set(find_numbers(request)) <= set(
        find_numbers(" ".join(source.line for source in sources))
    )
    is_labelled = all(extract_stems(get_value_label(source)) & extract_stems(request) for source in sources)
    is_plain = is_template or (
        not has_bare_clause and (is_labelled or len(unexplained_words) <= MAX_UNEXPLAINED_WORDS)
    )
    needs_model = has_unread_number or has_threshold or not (is_located and is_plain)
    return AnswerClassification(needs_model=needs_model, is_template=is_template and not needs_model)


def _is_short_word(word: str) -> bool:
    return word.isascii() and len(word) <= 4


def _list_words(text: str) -> list[str]:
    return _WORD.findall(normalize_text(text))


def _is_located_by_request(source: ValueSource, extractor: ParameterExtractor) -> bool:
    """Return False for one of several similar values, if the model had to choose it by a rule."""
    if len(split_cells(source.header)) > 2:
        other_cells = (
            cell
            for cell in split_cells(source.line)
            if cell and not compile_whole_value_pattern(source.value).search(cell)
        )
        return any(
            extractor.is_mentioned(cell) or templates.list_variable_names(extractor.generalize_text(cell))
            for cell in other_cells
        )
    if not source.alike:
        return True
    context_text = f"{compile_whole_value_pattern(source.value).sub(' ', source.line)} {source.above}"
    return bool(
        templates.list_variable_names(extractor.generalize_text(context_text))
        or extract_stems(source.above) & extract_stems(extractor.literal_text)
    )
