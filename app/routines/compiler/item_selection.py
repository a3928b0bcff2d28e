"""Determines how the request identifies the row or item that an action used: by a value, or by a rule."""

import re
from collections.abc import Sequence

from app.protocol.trace import CandidateSet, ElementFingerprint, ValueSource
from app.routines.compiler.parameter_names import choose_id_name
from app.routines.compiler.parameters import ParameterExtractor, extract_stems, slugify
from app.routines.compiler.traced_actions import TracedAction
from app.screens.matching import templates
from app.screens.matching.resolver import FIELD_ROLES, pair_with_headers, split_cells
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers, generalize_numbers

MIN_TITLE_WORDS = 3  # the entries of a menu are shorter
CHOICE_ROLES = ("radio", "option")
ITEM_ROLES = ("link", "clickable", "draggable", "treeitem", "listitem", "cell")
LAYOUT_AREAS = ("nav", "header", "footer")
_QUOTED_TEXT = re.compile(r"""(?<!\w)['"“‘„«](.{2,}?)['"”’“»](?!\w)""")


def add_selector_parameters(
    element: ElementFingerprint, action: TracedAction, extractor: ParameterExtractor
) -> None:
    """Add parameters for the values in the request that identify `element`, a target of `action`."""
    typed_text = action.text
    if element.area in LAYOUT_AREAS:
        return
    if element.role not in FIELD_ROLES:
        is_item = element.role in ITEM_ROLES and element.listed
        allow_full_text = element.role in CHOICE_ROLES or (
            is_item and extractor.is_mentioned(element.name, exact_case=True)
        )
        hint = (
            slugify(element.section or element.label, "choice")
            if element.role in CHOICE_ROLES
            else _choose_item_name(element.name, action, extractor)
        )
        _add_selector(
            element.name,
            "number" if element.name.isdigit() else hint,
            extractor,
            allow_full_text=allow_full_text or element.name.isdigit(),
        )
        _add_name_part(element, action, extractor)
    if (
        action.is_in_popup
        or not element.in_row
        or (typed_text and len(element.row) == 1 and extractor.is_followed_by(element.row[0], typed_text))
    ):
        return
    peers = list_peers(element, action.candidates) if action.candidates else []
    for text, column in zip(element.row, element.columns, strict=True):
        is_common, hint = text in element.common, slugify(column, "row")
        is_command = (
            not column and not extractor.is_mentioned(text, exact_case=True) and " " not in text and is_common
        )
        is_command |= (
            bool(peers)
            and all(text in peer.row for peer in peers)
            and not extractor.is_mentioned(text, exact_case=True)
        )
        # Of "Order 12", the number is the value.
        is_numbered = find_numbers(text) and all(
            word in element.common for word in re.findall(r"\b[^\W\d]+\b", text)
        )
        if is_numbered and _add_selector(text, slugify(text, hint), extractor, allow_full_text=False):
            continue
        if is_command or _add_selector(text, hint, extractor, allow_full_text=True) or is_common:
            continue
        distinct_texts = (word for word in re.findall(r"[^\W\d]{3,}", text) if word not in element.common)
        mention = next(
            (
                word
                for word in distinct_texts
                if word[0].isupper() and extractor.is_mentioned(word, exact_case=True)
            ),
            None,
        )
        if mention and extractor.is_unused(mention) and not has_known_value(element.row, extractor):
            extractor.selector_names.add(extractor.add_parameter(hint, text, mention=mention) or "")


def _add_name_part(element: ElementFingerprint, action: TracedAction, extractor: ParameterExtractor) -> None:
    """Add the record's name within the element's, as in "Edit 'News'", or in a clickable row's "| Globex"."""
    if has_known_value([element.name], extractor):
        return
    parts = find_quoted_texts(element.name)
    parts += [cell.strip() for cell in element.name.split("|")] if "|" in element.name else []
    if not any(
        _add_selector(part, _choose_item_name(part, action, extractor), extractor, allow_full_text=True)
        for part in parts
        if part
    ):
        is_row_named = any(extractor.is_mentioned(text) for text in element.row if text not in element.common)
        if element.in_row and not is_row_named and not extractor.is_mentioned(element.name):
            extractor.add_embedded_parameters("item", element.name)


def find_quoted_texts(text: str) -> list[str]:
    return [match[1] for match in _QUOTED_TEXT.finditer(text)]


def _choose_item_name(text: str, action: TracedAction, extractor: ParameterExtractor) -> str:
    """Return "issue" for `the issue "Printer jam"` in a list of issues, or else the title of its column."""
    element, noun = action.trace.on, extractor.get_preceding_word(text)
    list_name = f"{element.section} {element.within} {action.trace.address}" if element else ""
    if len(noun) > 3 and extract_stems(noun) <= extract_stems(list_name):
        return slugify(noun)
    titles = (
        title
        for line, header in pair_with_headers(action.before.lines if action.before else ())
        for title, cell in zip(split_cells(header), split_cells(line), strict=False)
        if cell == text
    )
    words = next(titles, "").split()
    return slugify(" ".join(words if len(words) <= 2 else words[:1]), "item")


def _add_selector(text: str, hint: str, extractor: ParameterExtractor, *, allow_full_text: bool) -> bool:
    if templates.list_variable_names(extractor.generalize_text(text)):
        return True
    for part in [text] * allow_full_text + find_numbers(text):
        part_hint = choose_id_name(part, extractor, hint) if hint in ("item", "row") else hint
        if extractor.is_unused(part) and (name := extractor.add_parameter(part_hint, part)):
            extractor.selector_names.add(name)
            return True
    return False


def has_known_value(texts: Sequence[str], extractor: ParameterExtractor) -> bool:
    return any(templates.list_variable_names(extractor.generalize_text(text)) for text in texts)


def add_row_selector_parameters(source: ValueSource, extractor: ParameterExtractor) -> None:
    other_cells = [
        cell
        for cell in split_cells(source.line)
        if cell and not compile_whole_value_pattern(source.value).search(cell)
    ]
    headings = dict(zip(split_cells(source.line), split_cells(source.header), strict=False))
    for text in other_cells if source.header or source.alike else ():
        _add_selector(text, slugify(headings.get(text, ""), "row"), extractor, allow_full_text=True)
    if source.alike and not other_cells and extractor.is_mentioned(source.above, exact_case=True):
        _add_selector(source.above, "item", extractor, allow_full_text=True)


def is_search_result(action: TracedAction, previous: TracedAction) -> bool:
    """Return True if `action` clicks a suggestion or result that appeared when `previous` typed a text."""
    element = action.trace.on
    if not (element and action.step.tool == "click" and previous.step.tool == "type") or previous.is_login:
        return False
    if element.role not in (*ITEM_ROLES, "option", "menuitem") or element.area in LAYOUT_AREAS[:1]:
        return False
    if previous.before:
        return all(line.name != element.name for line in previous.before.elements)
    return any(line.startswith(f'{element.role} "{element.name}"') for line in previous.trace.effect.controls)


def add_result_parameters(action: TracedAction, search: TracedAction, extractor: ParameterExtractor) -> None:
    """Add the values of the request that the result's label contains, as in "Ada Lovelace (#4711)"."""
    assert action.trace.on
    name, term = action.trace.on.name, search.text.strip()
    if search.parameter_name and compile_whole_value_pattern(term).search(name):
        extractor.selector_names.add(search.parameter_name)
    elif not has_known_value([name], extractor) and not extractor.add_label_parameter("item", name):
        extractor.add_embedded_parameters("item", name)


def list_peers(element: ElementFingerprint, candidates: CandidateSet) -> list[ElementFingerprint]:
    """Return the elements that are to other rows of the same list what `element` is to its own."""

    def is_peer(other: ElementFingerprint) -> bool:
        if other.area != element.area or other.row == element.row:
            return False
        has_same_name = generalize_numbers(other.name) == generalize_numbers(element.name)
        if any(element.columns):
            return any(other.columns) and (has_same_name or set(other.columns) == set(element.columns))
        has_numbers = all(find_numbers(" ".join(entry.row)) for entry in (element, other))
        is_same_section = other.section == element.section
        if has_same_name:
            return has_numbers or (is_same_section and len(other.row) == len(element.row))
        return (
            has_numbers
            and is_same_section
            and element.in_row
            and other.in_row
            and element.name not in other.row
        )

    return list(filter(is_peer, candidates.others))


def is_record_element(element: ElementFingerprint, candidates: CandidateSet | None) -> bool:
    """Return True if `element` belongs to one of several records, and is not a part of a menu or a form."""
    if element.role in FIELD_ROLES or element.area in (*LAYOUT_AREAS, "aside"):
        return False
    if not any(map(str.isalpha, "".join(element.row))):  # as in a calendar or a list of page numbers
        return False
    if any(element.columns):
        return True
    if candidates:
        return bool(list_peers(element, candidates))
    return element.in_row and element.name not in element.row and element.section not in element.row


def is_named_in_request(
    element: ElementFingerprint, candidates: CandidateSet | None, extractor: ParameterExtractor
) -> bool:
    """Return True if the texts of `element` that the request contains tell it from the other records."""
    request_stems = extract_stems(extractor.request_text)

    def is_named(text: str) -> bool:
        stems = extract_stems(text)
        return has_known_value([text], extractor) or bool(stems and stems <= request_stems)

    peers = list_peers(element, candidates) if candidates else []
    has_own_name = (element.role != "button" or bool(peers)) and all(
        peer.name != element.name for peer in peers
    )
    if has_known_value([element.name], extractor) or (candidates and has_own_name and is_named(element.name)):
        return True
    named_texts = set(filter(is_named, element.row))
    if not candidates:
        return bool(named_texts - set(element.common))
    if named_texts and not any(named_texts <= set(peer.row) for peer in peers):
        return True
    # A row without numbers cannot be the cheapest or the newest, so a word of its own is enough.
    own_stems = extract_stems(" ".join(element.row)) - extract_stems(
        " ".join(text for peer in peers for text in peer.row)
    )
    has_own_word = any(len(stem) > 3 for stem in own_stems & request_stems)
    return bool(peers) and has_own_word and not find_numbers(" ".join(element.row))


def is_unexplained_choice(action: TracedAction, extractor: ParameterExtractor) -> bool:
    """Return True for a title in a plain list of links, which nothing in the request leads to."""
    element = action.trace.on
    if not (element and action.candidates and extractor.is_natural_language) or action.is_in_popup:
        return False
    if (
        element.role != "link"
        or not element.in_row
        or element.area
        or action.step.number in extractor.proposal.fixed
    ):
        return False
    titles = [
        other.name
        for other in (element, *action.candidates.others)
        if other.in_row and other.section == element.section and len(other.name.split()) >= MIN_TITLE_WORDS
    ]
    is_named = any(
        len(stem) > 3
        for stem in extract_stems(" ".join([element.name, *element.row]))
        & extract_stems(extractor.request_text)
    )
    return (
        element.name in titles
        and len(set(titles)) > 2
        and not (is_named or has_known_value([element.name, *element.row], extractor))
    )


def is_selected_by_rule(
    action: TracedAction, previous: TracedAction | None, extractor: ParameterExtractor
) -> bool:
    """Return True if the model picked the element by a rule that has no locator, such as "the cheapest"."""
    element, number = action.trace.on, action.step.number
    if not (element and extractor.is_natural_language) or action.step.tool not in ("click", "drag"):
        return False
    if number in (*extractor.proposal.fixed, *extractor.proposal.judged):
        return number in extractor.proposal.judged
    if action.is_in_popup:
        return False
    is_result = bool(previous and previous.parameter_name and is_search_result(action, previous))
    is_result &= element.listed and element.role == "link" and element.area not in LAYOUT_AREAS
    if not (is_result or is_record_element(element, action.candidates)):
        return False
    return not is_named_in_request(element, action.candidates, extractor) and not (
        is_result and extractor.is_mentioned(element.name)
    )
