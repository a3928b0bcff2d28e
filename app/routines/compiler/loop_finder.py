"""Finds the actions that a task repeated for several items of a list."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.protocol.trace import ElementFingerprint
from app.routines.compiler.item_selection import LAYOUT_AREAS, is_record_element
from app.routines.compiler.parameters import ParameterExtractor
from app.routines.compiler.traced_actions import TracedAction
from app.screens.matching.postconditions import strip_url_query
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers, generalize_numbers


@dataclass(frozen=True)
class Repetition:
    iterations: Sequence[Sequence[TracedAction]]  # the actions for each item; the first one selects it
    actions: Sequence[TracedAction]  # all that the loop replaces, including those that return to the list
    conditions: tuple[str, ...] = ()  # row texts that a model gave as the filter
    is_proposed: bool = False
    partial_key: str = ""  # the key of its one item, if the task has yet to handle the others

    @property
    def first_action(self) -> TracedAction:
        return self.iterations[0][0]


def get_item_element(action: TracedAction) -> ElementFingerprint | None:
    """Return the element by which `action` selects an item: for a URL, the link that has the URL's id."""
    return action.trace.on or (action.trace.snapshots.link if action.trace.snapshots else None)


def find_repetition(actions: Sequence[TracedAction], extractor: ParameterExtractor) -> Repetition | None:
    """Return the first run of equal actions on different items, which the request does not name."""
    if not extractor.is_natural_language:
        return None
    for index, action in enumerate(actions):
        proposed = next(
            (loop for loop in extractor.proposal.loops if loop.first_step == action.step.number), None
        )
        if not (proposed or _may_select_item(action)):
            continue
        starts = [start for start in range(index, len(actions)) if _is_same_selection(action, actions[start])]
        starts = _skip_repeated_items(starts, actions)
        if len(starts) > 1 and not _are_items_named([actions[start] for start in starts], extractor):
            segments = [actions[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
            if repetition := _align_segments(segments):
                conditions = proposed.conditions if proposed else ()
                return Repetition(*repetition, conditions, is_proposed=bool(proposed))
        if proposed and (
            body := [later for later in actions[index:] if later.step.number <= proposed.last_step]
        ):
            return Repetition([strip_return(body)], body, proposed.conditions, is_proposed=True)
    return None


def strip_return(body: Sequence[TracedAction]) -> Sequence[TracedAction]:
    """Return `body` without its last actions that only lead back to the list, which a loop does itself.

    A link stays: it can change a record with a GET request, and then redirect to the list.
    """
    list_address = body[0].trace.address
    while len(body) > 1 and (last := body[-1]).spec.only_moves_view and not last.has_side_effect:
        if last.step.tool == "navigate" and last.trace.effect.address != list_address:
            break
        body = body[:-1]
    return body


def iter_key_lists(selections: Sequence[TracedAction]) -> Iterator[list[str]]:
    """Yield each way to identify the items of `selections`, as one key for each, the most likely first."""
    if selections[0].step.tool == "navigate":
        options = [find_numbers(" ".join(_split_url(action))) for action in selections]
    else:
        elements = [element for action in selections if (element := action.trace.on)]
        options = [
            [
                next(
                    (text for text in element.row if compile_whole_value_pattern(text).search(element.name)),
                    "",
                ),
                next(iter(find_numbers(element.name)), "") if len(element.name.split()) <= 2 else "",
                element.name,
                *element.row,
            ]
            for element in elements
        ]
    for keys in zip(*options, strict=False):
        if all(keys) and len(set(keys)) == len(selections):
            yield list(keys)


def _split_url(action: TracedAction) -> list[str]:
    url = str(action.step.arguments["url"])
    return "".join(" " if character in "/?&=#" else character for character in url.split("/", 3)[-1]).split()


def _may_select_item(action: TracedAction) -> bool:
    if action.step.tool == "navigate":  # its id was on the screen
        return any(source.value in _split_url(action) for source in action.trace.sources)
    element = action.trace.on
    if not element or action.is_in_popup or element.area in (*LAYOUT_AREAS, "aside"):
        return False
    is_listed_link = element.role == "link" and element.listed and bool(action.trace.effect.address)
    return is_listed_link or any(element.columns) or is_record_element(element, action.candidates)


def _get_signature(action: TracedAction) -> tuple[object, ...]:
    element = action.trace.on
    name = generalize_numbers(element.name) if element else ""
    url = generalize_numbers(" ".join(_split_url(action))) if action.step.tool == "navigate" else ""
    return action.step.tool, element and element.role, url, "" if element and element.role == "link" else name


def _is_same_selection(first: TracedAction, other: TracedAction) -> bool:
    if first.step.tool == "navigate" or not (first.trace.on and other.trace.on):
        return _get_signature(first) == _get_signature(other)
    is_same_list = strip_url_query(first.trace.address) == strip_url_query(other.trace.address)
    one, two = first.trace.on, other.trace.on
    has_same_name = generalize_numbers(one.name) == generalize_numbers(two.name)
    # A name that has the row's key, or is that key, differs from row to row.
    is_own_name = all(
        entry.role in ("link", "clickable") or any(text in entry.name for text in entry.row)
        for entry in (one, two)
    )
    return (
        is_same_list
        and (first.step.tool, one.role, one.area, set(one.columns))
        == (other.step.tool, two.role, two.area, set(two.columns))
        and (has_same_name or (is_own_name and _may_select_item(other) and bool(one.row) == bool(two.row)))
    )


def _skip_repeated_items(starts: Sequence[int], actions: Sequence[TracedAction]) -> list[int]:
    """Return `starts` without those that act on the same item again, which belong to its iteration."""

    def get_item(start: int) -> object:
        element = actions[start].trace.on
        return sorted([element.name, *element.row]) if element else actions[start].step.arguments.get("url")

    return [next(group) for _, group in itertools.groupby(starts, get_item)]


def _are_items_named(selections: Sequence[TracedAction], extractor: ParameterExtractor) -> bool:
    """Return True if the request has each item's key or its own text, as for the lines of an order."""
    texts = [action.text for action in selections]
    has_own_texts = len(set(texts)) > 1 and all(map(extractor.is_mentioned, texts))
    return has_own_texts or any(all(map(extractor.is_mentioned, keys)) for keys in iter_key_lists(selections))


def _align_segments(
    segments: Sequence[Sequence[TracedAction]],
) -> tuple[list[Sequence[TracedAction]], list[TracedAction]] | None:
    """Return the common actions of each segment and all the replaced actions, or None if they differ."""
    visible = [[action for action in segment if action.step.tool != "scroll"] for segment in segments]
    columns = zip(*(segment[1:] for segment in visible), strict=False)
    length = 1 + len(
        list(itertools.takewhile(lambda column: len(set(map(_get_signature, column))) == 1, columns))
    )
    if not all(_is_navigation(action) for segment in visible[:-1] for action in segment[length:]):
        return None
    body_length = len(strip_return(visible[0][:length]))
    # Opening a few pages is no chore for each item, unless something is done there.
    if all(_is_navigation(action) for action in visible[0][:body_length]):
        return None
    last_segment = list(segments[-1])
    end = last_segment.index(visible[-1][body_length - 1]) + 1
    # A return to the list after the last item is needed only if the task goes on there.
    end = len(last_segment) if all(map(_is_navigation, last_segment[end:])) else end
    replaced = [*itertools.chain(*segments[:-1]), *last_segment[:end]]
    return [segment[:body_length] for segment in visible], replaced


def _is_navigation(action: TracedAction) -> bool:
    element, effect = action.trace.on, action.trace.effect
    is_link = bool(element and element.role in ("link", "tab") and effect.address)
    # A button for the next page is in no row, and brings new rows.
    is_pager = bool(element and element.role == "button" and not element.in_row and len(effect.texts) > 1)
    is_pager &= bool(element and element.area in ("nav", "")) and all(
        "|" in line for line in effect.texts[:2]
    )
    return not action.has_side_effect and (action.spec.only_moves_view or is_link or is_pager)
