"""Builds an element's locator: the facts that identify its record, and the fewest that make it unique."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from app.protocol.trace import CandidateSet, ElementFingerprint
from app.routines.compiler.item_selection import CHOICE_ROLES, ITEM_ROLES, has_known_value
from app.routines.compiler.parameters import (
    MAX_SHORT_WIDTH,
    ParameterExtractor,
    has_letters,
    loosen_pattern,
)
from app.routines.compiler.traced_actions import TracedAction
from app.routines.compiler.validation import find_matches, is_unique
from app.screens.matching import templates
from app.screens.matching.locator import Locator
from app.screens.matching.resolver import FIELD_ROLES
from app.screens.tracing.provenance import find_numbers, generalize_numbers

MAX_CARD_TEXTS = 6
MAX_GUARD_TEXTS = 3
MAX_EXTRA_FACTS = 3
NON_CONTROL_ROLES = ("area", "window", "canvas", "video")
# In the name of a field or a choice, other numbers are a part of what it means, as in "Address line 2".
_COUNTER = re.compile(r"(?<=[(\[])\d+\+?(?=[)\]])|(?<=#)\d+")

Fact = dict[str, Any]  # fields of a Locator


def build_locator(action: TracedAction, extractor: ParameterExtractor, *, is_result: bool = False) -> Locator:
    """`is_result` is True for a suggestion or search result, whose label has more than the value."""
    element, candidates = action.trace.on, action.candidates
    assert element
    if element.role in NON_CONTROL_ROLES[:2]:
        return Locator(role=element.role, place=element.place)
    if action.is_in_popup and not has_known_value(element.row, extractor):  # its row is the rest of the menu
        element = element.model_copy(update={"row": (), "reach": (), "columns": (), "in_row": False})
    base_fields = _build_required_fields(
        element, extractor, is_on_record=action.is_on_record or _is_in_grouped_list(action, extractor)
    )
    facts = list(_iter_extra_facts(element, extractor, base_fields))
    locators = [
        Locator(**base_fields, name=name)
        for name in _list_name_patterns(action, extractor, is_result=is_result)
    ]
    if candidates is None:  # nothing shows which facts are needed
        return _add_unvalidated_facts(locators[-1] if action.trace.snapshots else locators[0], facts, element)
    with_beside = locators[-1].model_copy(update={"beside": _generalize_texts(element.beside, extractor)})
    # A toolbar above and below a record is the same twice, and the texts around each copy are the record's.
    is_copy = (
        len(with_beside.beside) > 1
        and not (with_beside.row or element.area)
        and find_matches(with_beside, element, candidates, extractor.values)
        == find_matches(locators[-1], element, candidates, extractor.values)
    )
    if is_copy:
        facts = [fact for fact in facts if fact.keys().isdisjoint(("label", "near", "beside"))]
    for size in range(MAX_EXTRA_FACTS + 1):
        for locator, combination in itertools.product(locators, itertools.combinations(facts, size)):
            extended = locator.model_copy(update={key: fact[key] for fact in combination for key in fact})
            if is_unique(extended, element, candidates, extractor.values):
                return extended
    if is_copy:  # further matches in a later run, such as a comment's own toolbar, have other neighbours
        return _add_position(with_beside, element, candidates, extractor)
    return _add_position(locators[-1], element, candidates, extractor)


def build_box_locator(box: TracedAction, extractor: ParameterExtractor) -> Locator:
    """Return the locator for one of a row of identical boxes, which only their order tells apart."""
    element = box.trace.on
    assert element
    name = templates.escape_template(element.name)
    name = name if element.named else generalize_numbers(name)  # from its markup, as in "digit3"
    locator = Locator(role=element.role, name=name, place=element.place, area=element.area)
    if not box.candidates:
        return build_locator(box, extractor)
    return _add_position(locator, element, box.candidates, extractor)


def build_drop_locator(action: TracedAction, extractor: ParameterExtractor) -> Locator:
    """Return a locator for a drop target, ignoring its content and neighbours, which vary between runs."""
    element, snapshots = action.trace.to, action.trace.snapshots
    assert element
    if element.name and not element.in_row:
        element = element.model_copy(update={"row": (), "reach": (), "columns": (), "near": ()})
    trace = action.trace.model_copy(
        update={"on": element, "snapshots": snapshots and snapshots.model_copy(update={"on": snapshots.to})}
    )
    return build_locator(TracedAction(action.step, trace, action.before), extractor)


def _list_name_patterns(
    action: TracedAction, extractor: ParameterExtractor, *, is_result: bool
) -> list[str | None]:
    """Return the patterns that the element's name can have, the most general first."""
    element = action.trace.on
    assert element
    if (not element.named and element.label) or not (element.name or element.named):
        return [None]
    is_selector = extractor.find_name(element.name) in (None, *extractor.selector_names)
    if element.role in FIELD_ROLES or (element.role == "button" and not is_selector):
        exact = templates.escape_template(element.name)  # "Save" may also be what was typed
        general = _COUNTER.sub("{#}", exact)
    else:
        exact = extractor.generalize_text(element.name)
        general = extractor.generalize_text(element.name, mask_numbers=True)
        if not templates.list_variable_names(exact):
            # The number or date of a choice, or of one of several items, is what identifies it.
            is_identity = element.role in (*CHOICE_ROLES, "checkbox") or element.name.isdigit()
            is_identity |= not has_letters(general) and "{*}" in general
            is_identity |= not find_numbers(exact) and not any(
                text in exact for text in extractor.varying_texts
            )
            is_identity |= any(map(extractor.is_mentioned, [element.name, *find_numbers(element.name)]))
            general = _COUNTER.sub("{#}", exact) if is_identity else general
        elif is_result or element.role == "option":
            general = loosen_pattern(general)
    recorded_names = {element.name, *(other.name for other in (action.candidates or CandidateSet()).others)}
    has_unknown_match = action.before and any(
        line.role == element.role
        and line.name not in recorded_names
        and templates.matches_template(general, line.name, extractor.values)
        for line in action.before.elements
    )
    return [exact] if has_unknown_match else list(dict.fromkeys([general, exact]))


def _build_required_fields(
    element: ElementFingerprint, extractor: ParameterExtractor, *, is_on_record: bool
) -> Fact:
    """Return the facts that stay even if the element is unique without them.

    They identify its record, or keep a replay from using a similar element elsewhere once this one is gone.
    """
    fields: Fact = {"role": element.role, "place": element.place, "area": element.area}
    row_fact = _build_row_fact(element, extractor)
    is_row_named = has_known_value(element.row, extractor) or any(map(extractor.is_mentioned, element.row))
    name_variables = set(templates.list_variable_names(extractor.generalize_text(element.name)))
    row_variables = {name for text in row_fact.get("row", ()) for name in templates.list_variable_names(text)}
    # The element's own name may identify the record as well as its row does.
    is_identified_by_name = (
        element.role in ITEM_ROLES and bool(name_variables) and row_variables <= name_variables
    )
    if not is_identified_by_name and (
        is_row_named or element.role not in FIELD_ROLES or any(element.columns)
    ):
        fields |= row_fact
    if not element.named and element.label and not (element.in_row and "row" in fields):
        fields["label"] = extractor.generalize_text(element.label, mask_numbers=True)
    section = _generalize_heading(element.section, extractor)
    # On a record's screen, any other heading may be a text of that record.
    if templates.list_variable_names(section) or not is_on_record:
        fields["section"] = section
    is_anonymous = not (element.name or fields.keys() & {"label", "row"})
    is_in_untitled_form = element.area in ("form", "dialog") and not (
        element.section or is_on_record or name_variables
    )
    if element.place.startswith("http") and "row" not in fields and (is_anonymous or is_in_untitled_form):
        fields["near"] = _generalize_texts([*element.beside, *element.near], extractor)[:MAX_GUARD_TEXTS]
    return fields


def _is_in_grouped_list(action: TracedAction, extractor: ParameterExtractor) -> bool:
    """Return True if a value selects the element, and other values have theirs under other headings."""
    element = action.trace.on
    if not (element and action.candidates and has_known_value([element.name, *element.row], extractor)):
        return False
    return any(
        other.section != element.section
        and (other.area, other.in_row, other.columns) == (element.area, element.in_row, element.columns)
        and bool(element.section and other.section)
        for other in action.candidates.others
    )


def _iter_extra_facts(
    element: ElementFingerprint, extractor: ParameterExtractor, fields: Fact
) -> Iterator[Fact]:
    """Yield the facts that can tell the element from similar ones, the most stable first."""
    if "section" not in fields:
        yield {"section": _generalize_heading(element.section, extractor)}
    if element.section:
        yield {"within": _generalize_heading(element.within, extractor)}
    if "row" not in fields and (row_fact := _build_row_fact(element, extractor)):
        yield row_fact
    is_named_record = (
        element.in_row and element.role in ITEM_ROLES and has_known_value([element.name], extractor)
    )
    if is_named_record or any(templates.list_variable_names(pattern) for pattern in fields.get("row", ())):
        return  # the neighbours in its row are those of the recorded record
    if element.label and "label" not in fields:
        yield {"label": extractor.generalize_text(element.label, mask_numbers=True)}
    neighbours = _generalize_texts([*element.beside, *element.near], extractor)
    yield from ({"near": (text,)} for text in neighbours)
    if beside := _generalize_texts(element.beside, extractor):
        yield {"beside": beside}
    if find_numbers(element.section):  # as in "Passenger 2"
        yield {"section": extractor.generalize_text(element.section)}


def _add_unvalidated_facts(locator: Locator, facts: Sequence[Fact], element: ElementFingerprint) -> Locator:
    is_identified = (
        (element.in_row and locator.row)
        or templates.list_variable_names(locator.name or "")
        or (element.listed and element.role in ITEM_ROLES)
    )
    keys = ("section", "within", "row") if is_identified else ("section", "within", "row", "beside")
    # Of two facts for one field, the first is the more general.
    fields = {key: fact[key] for fact in reversed(facts) if not fact.keys().isdisjoint(keys) for key in fact}
    return locator.model_copy(
        update={key: value for key, value in fields.items() if key not in locator.model_fields_set}
    )


def _add_position(
    locator: Locator, element: ElementFingerprint, candidates: CandidateSet, extractor: ParameterExtractor
) -> Locator:
    """Add `nth` and `of`, unless the matches are different records, whose order proves nothing."""
    matches = find_matches(locator, element, candidates, extractor.values)
    has_other_records = any(sorted(match.row) != sorted(element.row) for match in matches) and bool(
        locator.row or templates.list_variable_names(locator.name or "")
    )
    index = next((index for index, match in enumerate(matches) if match is element), None)
    if index is None or len(matches) == 1 or has_other_records or not candidates.is_complete:
        return locator
    return locator.model_copy(update={"nth": index + 1, "of": len(matches)})


def _build_row_fact(element: ElementFingerprint, extractor: ParameterExtractor) -> Fact:
    if not (key_indices := _find_row_key_indices(element, extractor)):
        return {}
    column, reach = element.columns[key_indices[0]], max(element.reach[index] for index in key_indices)
    first_index = next(index for index, level in enumerate(element.reach) if level <= reach)
    return {
        "row": tuple(build_cell_pattern(element.row[index], extractor) for index in key_indices),
        "column": templates.escape_template(column) or None,
        # Another row may have the same name in a different cell, for example as its author.
        "leads": key_indices[0] == first_index if element.in_row and not column else None,
        "reach": reach,
    }


def _generalize_heading(text: str, extractor: ParameterExtractor) -> str:
    return loosen_pattern(extractor.generalize_text(text, mask_numbers=True))


def _generalize_texts(texts: Sequence[str], extractor: ParameterExtractor) -> tuple[str, ...]:
    patterns = (extractor.generalize_text(text, mask_numbers=True) for text in texts)
    return tuple(dict.fromkeys(filter(has_letters, patterns)))


def _find_row_key_indices(element: ElementFingerprint, extractor: ParameterExtractor) -> list[int]:
    """Return the indices of the texts in `element.row` that identify the row."""
    indices = range(len(element.row))
    if not element.in_row and (
        element.role in FIELD_ROLES or element.area or len(element.row) > MAX_CARD_TEXTS
    ):
        return []
    value_indices = [index for index in indices if has_known_value([element.row[index]], extractor)]
    if not element.in_row:  # a single card may be one of many on a later run
        mentioned_indices = [
            index for index in indices if extractor.is_mentioned(element.row[index], exact_case=True)
        ]
        mentioned_indices = [
            index for index in mentioned_indices if extractor.is_unused(element.row[index])
        ]  # not within another value
        return [
            index for index in value_indices if extractor.find_name(element.row[index])
        ] or mentioned_indices
    if any(element.row[index] not in element.common for index in value_indices):
        # Prefer exact matches: a cell that only contains the value differs from row to row.
        exact_indices = [
            index
            for index in value_indices
            if extractor.find_name(element.row[index]) or element.row[index] in element.common
        ]
        covered_names = {
            name
            for index in exact_indices
            for name in templates.list_variable_names(extractor.generalize_text(element.row[index]))
        }
        extra_indices = [
            index
            for index in value_indices
            if not set(templates.list_variable_names(extractor.generalize_text(element.row[index])))
            <= covered_names
        ]
        return [*exact_indices, *extra_indices[:1]]
    if value_indices:
        return value_indices
    if has_known_value([element.name], extractor):
        return []
    distinct_indices = [index for index in indices if element.row[index] not in element.common]
    stable_indices = [index for index in distinct_indices if not find_numbers(element.row[index])]
    if stable_indices[:1] == distinct_indices[:1] or not stable_indices:
        return distinct_indices[:1] or [
            index for index in indices if has_letters(templates.escape_template(element.row[index]))
        ]
    return (
        [distinct_indices[0], stable_indices[0]]
        if len(element.row[distinct_indices[0]]) > MAX_SHORT_WIDTH + 1
        else stable_indices[:1]
    )  # a code, not a count


def build_cell_pattern(text: str, extractor: ParameterExtractor) -> str:
    """Return a pattern for `text`. A search term gets wildcards, as it may match only part of a result."""
    pattern = extractor.generalize_text(text)
    names = templates.list_variable_names(pattern)
    is_search_term = (
        len(names) == 1 and names[0] not in extractor.selector_names and pattern != f"{{{names[0]}}}"
    )
    return f"{{*}}{{{names[0]}}}{{*}}" if is_search_term else pattern
