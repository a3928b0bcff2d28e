"""Removes the actions that only paged to a record. A replay finds its own record on any page."""

import re
from collections.abc import Sequence

from app.routines.compiler.item_selection import has_known_value, is_record_element
from app.routines.compiler.parameters import ParameterExtractor
from app.routines.compiler.traced_actions import TracedAction
from app.screens.matching.postconditions import strip_url_query

_PAGE_ARGUMENT = re.compile(r"(?<=[?&/])(?:\w*page|p|offset|start|skip)[=/]\d+", re.I)
_PAGER_NAME = re.compile(r"\d{1,3}|.*[»›→>]")


def remove_paging(actions: Sequence[TracedAction], extractor: ParameterExtractor) -> list[TracedAction]:
    """Call it once the parameters are known: only a record that a value identifies is searched for."""
    retained: list[TracedAction] = []
    for action in actions:
        element = action.trace.on
        if element and has_known_value([element.name, *element.row], extractor):
            # A replay does not leave a page on which it has ticked a row.
            has_ticked_row = any(
                earlier.trace.effect.state == "checked" and earlier.trace.on and earlier.trace.on.in_row
                for earlier in retained
            )
            is_listed = element.in_row or element.listed or is_record_element(element, action.candidates)
            while (
                is_listed and not has_ticked_row and len(retained) > 1 and _is_paging(retained[-1], extractor)
            ):
                retained.pop()
        retained.append(action)
    return retained


def _is_paging(action: TracedAction, extractor: ParameterExtractor) -> bool:
    element, before, after = action.trace.on, action.trace.address, action.trace.effect.address
    if action.has_side_effect or action.step.tool not in ("click", "navigate"):
        return False
    if element and (any(element.columns) or has_known_value([element.name], extractor)):
        return False
    if _PAGE_ARGUMENT.findall(after) not in ([], _PAGE_ARGUMENT.findall(before)):
        is_same_list = strip_url_query(_PAGE_ARGUMENT.sub("", after)) == strip_url_query(
            _PAGE_ARGUMENT.sub("", before)
        )
        # A filter or a sort order resets the page to the first.
        is_later_page = any(
            not re.search(r"[=/][01]$", argument) for argument in _PAGE_ARGUMENT.findall(after)
        )
        has_new_filter = not element and set(re.findall(r"[?&]([^&]+)", _PAGE_ARGUMENT.sub("", after))) - set(
            re.findall(r"[?&]([^&]+)", before)
        )
        return is_same_list and is_later_page and not has_new_filter
    return bool(
        element and not after and _PAGER_NAME.fullmatch(element.name) and len(action.trace.effect.texts) > 1
    )
