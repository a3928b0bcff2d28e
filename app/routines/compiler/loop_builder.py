"""Builds a `for_each` step from a repetition, and validates it on the recorded list and on each iteration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus

from app.protocol.errors import InvalidInputError
from app.protocol.trace import CandidateSet, ElementFingerprint
from app.routines.compiler import validation
from app.routines.compiler.loop_finder import Repetition, get_item_element, iter_key_lists
from app.routines.compiler.parameters import ParameterExtractor, extract_stems, slugify
from app.routines.compiler.traced_actions import TracedAction
from app.routines.schema import RoutineStep, render_url
from app.routines.serialization import validate_step
from app.screens.matching import resolver, templates
from app.screens.matching.locator import Locator, ValueLocator
from app.screens.snapshot import quote_text
from app.screens.tracing.provenance import compile_whole_value_pattern, find_numbers

UNFILTERED_WARNING = (
    "The task handled every item of the recorded list, so this loop has no condition. "
    "If it should skip some items, add a text that the others have to `row`."
)
_KEY = "loop_item_key"  # stands for the item's name until that is chosen


class LoopError(InvalidInputError):
    """The repetition is not a loop that a replay can run without a model."""


@dataclass(frozen=True)
class LoopPlan:
    repetition: Repetition
    keys: Sequence[str]  # of each iteration
    items: Locator | ValueLocator  # matches one key for each item
    conditions: Sequence[str]  # literal texts of an item's row

    @property
    def name_hint(self) -> str:
        return slugify(self.items.column or "", "item")

    def build_step(
        self, name: str, body: Sequence[RoutineStep], extractor: ParameterExtractor
    ) -> RoutineStep:
        """A condition that is a value of the request may have become a parameter since the plan was made."""
        own_row = self.items.row[: len(self.items.row) - len(self.conditions)]
        row = (*own_row, *(extractor.generalize_text(text) for text in self.conditions))
        fields = {
            "on" if isinstance(self.items, Locator) else "at": self.items.model_copy(update={"row": row})
        }
        is_confirmed = self.conditions or self.repetition.is_proposed
        step = validate_step(
            do="for_each", into=name, **fields, warnings=[] if is_confirmed else [UNFILTERED_WARNING]
        )
        step = step.map_patterns(lambda pattern: templates.rename_variable(pattern, _KEY, name))
        return step.model_copy(update={"steps": tuple(body)})


def plan_loop(repetition: Repetition, extractor: ParameterExtractor) -> LoopPlan:
    """Return a plan whose items, on the recorded list, are exactly those that the task handled."""
    selections = [iteration[0] for iteration in repetition.iterations]
    for keys in [[repetition.partial_key]] if repetition.partial_key else iter_key_lists(selections):
        for plan, listed_keys in _iter_plans(repetition, keys, extractor):
            is_exact = repetition.partial_key or set(listed_keys) <= set(keys)
            if is_exact and keys[0] in listed_keys and len(set(listed_keys)) == len(listed_keys):
                return plan
    raise LoopError(
        "No list on the recorded screen has a unique key for each item, and only the handled items."
    )


def require_no_threshold(plan: LoopPlan, extractor: ParameterExtractor) -> None:
    """A number that no step uses, as in "the first 3" or "over 100", is a limit that the loop lacks."""
    used_numbers = find_numbers(" ".join(plan.conditions))
    if not plan.repetition.partial_key and set(find_numbers(extractor.literal_text)) - set(used_numbers):
        raise LoopError("The request limits the items by a number.")


def validate_body(
    plan: LoopPlan, name: str, body: Sequence[tuple[RoutineStep, TracedAction]], values: templates.Values
) -> list[RoutineStep]:
    """Check the first iteration's steps on each later one. Return them with the shared postconditions.

    `body` pairs each step with its action, or for a read step with the action that follows it.
    """
    steps, first_iteration = [step for step, _ in body], list(plan.repetition.iterations[0])
    if any(step.do in ("model", "ask", "hand_over") for step in steps):
        raise LoopError("A step for each item needs a model or the user.")
    for key, iteration in zip(plan.keys[1:], plan.repetition.iterations[1:], strict=True):
        item_values = {**values, name: key}
        for index, (step, (_, first_action)) in enumerate(zip(steps, body, strict=True)):
            action = iteration[first_iteration.index(first_action)]
            if step.at and step.into:
                screens = list(filter(None, [action.before]))
                if not (value := validation.read_recorded_value(step.at, step.into, screens, item_values)):
                    raise LoopError(f"The value {step.into} cannot be read for the item {quote_text(key)}.")
                item_values[step.into] = value
            elif validation.list_locator_errors(step, action, item_values) or not _has_same_input(
                step, action, item_values
            ):
                raise LoopError(f"The task handled the item {quote_text(key)} in another way than the first.")
            else:
                expectation = validation.retain_valid_postconditions(step, action, item_values)
                steps[index] = step.model_copy(update={"expect": expectation})
    return steps


def _has_same_input(step: RoutineStep, action: TracedAction, values: templates.Values) -> bool:
    if step.url:
        return unquote_plus(render_url(step.url, values)) == unquote_plus(action.step.arguments["url"])
    paths = [step.path] if isinstance(step.path, str) else step.path or ()
    fields = [step.text, step.option, step.keys, step.source, *paths, *(step.cells or {}).values()]
    full_texts = (part.constant_prefix + part.text for part in action.parts or [action])
    texts = [*filter(None, [*full_texts, action.step.arguments.get("keys")])]
    patterns = [*filter(None, fields)]
    return len(patterns) == len(texts) and all(
        templates.matches_template(pattern, text, values)
        for pattern, text in zip(patterns, texts, strict=True)
    )


def _iter_plans(
    repetition: Repetition, keys: Sequence[str], extractor: ParameterExtractor
) -> Iterator[tuple[LoopPlan, list[str]]]:
    """Yield each plan, with the keys that its locator matches on the recorded list."""
    action = repetition.first_action
    element = get_item_element(action)
    if screen := action.before:
        rows = [
            dict(zip(resolver.split_cells(header), resolver.split_cells(text), strict=True))
            for text, header in resolver.pair_with_headers(screen.lines)
            if header
        ]
        for column in dict.fromkeys(
            title for row in rows for title, cell in row.items() if title and cell == keys[0]
        ):
            texts = [list(row.values()) for row in rows if row.get(column) in keys]
            conditions = _select_conditions(
                texts, repetition, [*keys, element.name if element else ""], extractor
            )
            cells = ValueLocator(
                column=templates.escape_template(column),
                row=tuple(map(templates.escape_template, conditions)),
            )
            yield LoopPlan(repetition, keys, cells, conditions), resolver.list_values(screen, cells, _KEY, {})
    if element and action.candidates and (fields := _build_key_fields(element, keys[0])):
        elements = [element, *action.candidates.others]
        texts = [list(other.row) for other in elements if _capture_key(fields, other) in keys]
        conditions = _select_conditions(texts, repetition, keys, extractor)
        row = (*fields.get("row", ()), *map(templates.escape_template, conditions))
        reach = max(
            (
                element.reach[element.row.index(text)]
                for text in (keys[0], *conditions)
                if text in element.row
            ),
            default=1,
        )
        scope = {"role": element.role, "place": element.place, "area": element.area, "reach": reach}
        for section in (None, extractor.generalize_text(element.section, mask_numbers=True)):
            locator = Locator(**(fields | scope | {"row": row, "section": section}))
            matches = [
                (key, other)
                for other in elements
                if (key := _capture_key(fields, other))
                and validation.is_unique(locator, other, CandidateSet(), {**extractor.values, _KEY: key})
            ]
            # A link outside the list, such as "New ticket", must not count as an item.
            if all(
                (other.in_row, bool(other.row)) == (element.in_row, bool(element.row)) for _, other in matches
            ):
                yield LoopPlan(repetition, keys, locator, conditions), [key for key, _ in matches]


def _build_key_fields(element: ElementFingerprint, key: str) -> dict[str, Any]:
    """Return the locator fields that capture `key`, or none if nothing marks its position in the row."""
    if match := compile_whole_value_pattern(key).search(element.name):
        before, after = map(
            templates.escape_template, (element.name[: match.start()], element.name[match.end() :])
        )
        name_fields = {"name": f"{before}{{{_KEY}}}{after}"}
        # A row can have two links with the key, such as a file's preview and its download.
        row_fields = {"row": (f"{{{_KEY}}}",), "leads": element.row[:1] == (key,)}
        return name_fields | row_fields if key in element.row else name_fields
    if key not in element.row:
        return {}
    index = element.row.index(key)
    column = templates.escape_template(element.columns[index])
    position = {"column": column} if column else {"leads": True}
    fields = {"name": templates.escape_template(element.name), "row": (f"{{{_KEY}}}",), **position}
    return fields if column or index == 0 else {}


def _capture_key(fields: dict[str, Any], element: ElementFingerprint) -> str | None:
    if _KEY in fields["name"]:
        return templates.capture_value(fields["name"], element.name, {}, _KEY)
    cells = zip(element.row, element.columns, strict=True)
    return next(
        (text for text, column in cells if fields.get("column") in (None, templates.escape_template(column))),
        None,
    )


def _select_conditions(
    rows: Sequence[Sequence[str]],
    repetition: Repetition,
    excluded: Sequence[str],
    extractor: ParameterExtractor,
) -> list[str]:
    """Return the texts of all the handled `rows` that the request names. Others are shared by chance."""
    request_stems = extract_stems(extractor.request_text)
    proposed = [text.casefold() for text in repetition.conditions]
    shared_texts = [text for text in rows[0] if text and all(text in row for row in rows)] if rows else []
    if missing := set(proposed) - {text.casefold() for text in shared_texts}:
        raise LoopError(f"The row of a handled item has no text {quote_text(min(missing))}.")
    return [
        text
        for text in dict.fromkeys(shared_texts)
        if text not in excluded
        and (text.casefold() in proposed or (extract_stems(text) and extract_stems(text) <= request_stems))
    ]
