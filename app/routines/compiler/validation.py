"""Checks locators and postconditions against the snapshots that the task recorded."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from app.protocol.trace import CandidateSet, ElementFingerprint
from app.routines.compiler.traced_actions import TracedAction
from app.routines.schema import RoutineStep
from app.screens.element_context import RecordedContext
from app.screens.matching import resolver
from app.screens.matching.locator import Expectation, Locator, ValueLocator
from app.screens.matching.postconditions import PostconditionCheck, matches_field_value
from app.screens.matching.templates import Values
from app.screens.snapshot import Element, Snapshot

NO_SNAPSHOT_WARNING = "The task has no snapshot of this step, so its locator was not validated."
UNNAMED_ITEM_WARNING = "The request does not name this link of the list, so every run opens this same one."
USER_NAME_WARNING = "The URL has the recorded user name, and stays the same if another user logs in."
NO_VALUE_WARNING = "The recorded screen does not confirm that this step reads the right value."
NO_EFFECT_WARNING = (
    "The recorded screen shows no effect of this step, so a replay cannot check that it worked."
)


def find_matches(
    locator: Locator, element: ElementFingerprint, candidates: CandidateSet, values: Values
) -> list[ElementFingerprint]:
    """Resolve `locator` as a replay does, among `element` and the candidates that were recorded with it."""
    elements = [*candidates.others[: candidates.index], element, *candidates.others[candidates.index :]]
    return locator.select_matches(
        [
            other
            for other in elements
            if resolver.matches_name(locator, Element(None, other.role, other.name), values)
            and resolver.matches_context(locator, other.place, RecordedContext(other), values)
        ]
    )


def is_unique(
    locator: Locator, element: ElementFingerprint, candidates: CandidateSet, values: Values
) -> bool:
    matches = find_matches(locator, element, candidates, values)
    return len(matches) == 1 and matches[0] is element


def list_locator_errors(step: RoutineStep, action: TracedAction, values: Values) -> list[str]:
    """Return a message for each locator of `step` that does not resolve to the recorded element alone."""
    trace, errors = action.trace, []
    to_candidates = trace.snapshots.to if trace.snapshots else None
    for locator, element, candidates in (
        (step.on, trace.on, action.candidates),
        (step.to, trace.to, to_candidates),
    ):
        if not (locator and element):
            continue
        # A step that acts on the focused element only confirms that element.
        is_searched = candidates and not action.spec.targets_focus
        is_position_unknown = locator.nth and not is_searched
        matches = find_matches(
            locator.model_copy(update={"nth": None, "of": None}) if is_position_unknown else locator,
            element,
            candidates if candidates and is_searched else CandidateSet(),
            values,
        )
        if not any(match is element for match in matches):
            errors.append(f"The locator does not match the recorded {element.role}.")
        elif len(matches) > 1:
            errors.append(
                f"The locator matches {len(matches)} elements of the recorded screen. "
                "A replay stops here while several match."
            )
    return errors


def list_warnings(step: RoutineStep, action: TracedAction, values: Values) -> tuple[str, ...]:
    warnings = list_locator_errors(step, action, values)
    if step.on and not action.trace.snapshots:
        warnings.append(NO_SNAPSHOT_WARNING)
    is_checked = step.expect != Expectation() or action.writes or action.has_session_effect
    if step.do == "click" and action.trace.asks and not is_checked:
        warnings.append(NO_EFFECT_WARNING)
    return tuple(warnings)


def retain_valid_postconditions(step: RoutineStep, action: TracedAction, values: Values) -> Expectation:
    """Return the parts of `step.expect` that hold for the recorded effect of `action`."""
    expectation, effect = step.expect, action.trace.effect
    before, after = action.before or Snapshot(None, ""), action.after or Snapshot(None, "")
    after = replace(after, url=effect.address or action.trace.address)
    effect_lines = [*effect.texts, *effect.controls]  # a transient message is not in `after`

    def holds(**fields: object) -> bool:
        check = PostconditionCheck(Expectation.model_validate(fields), values, before, None)
        return not check.describe_mismatch(
            after, effect_lines, is_element_present=False, has_downloaded=False
        )

    on, others = step.on, (action.candidates or CandidateSet()).others
    is_still_present = bool(on and not on.row and not others) and any(
        on and resolver.matches_name(on, element, values) for element in after.elements
    )
    has_value = expectation.value is not None and matches_field_value(
        effect.value or "", expectation.value, values
    )
    return expectation.model_copy(
        update={
            "value": expectation.value if has_value else None,
            "address": expectation.address if holds(address=expectation.address) else None,
            "shows": tuple(pattern for pattern in expectation.shows if holds(shows=[pattern])),
            "one_of": tuple(pattern for pattern in expectation.one_of if holds(shows=[pattern])),
            "contains": tuple(pattern for pattern in expectation.contains if holds(contains=[pattern])),
            "gone": expectation.gone and not is_still_present,
        }
    )


def read_recorded_value(
    locator: ValueLocator, name: str, screens: Sequence[Snapshot], values: Values
) -> str | None:
    """Return what a read step finds on the newest of `screens` that has one unambiguous value."""
    for screen in reversed(screens):
        with contextlib.suppress(resolver.NoMatchError):
            return resolver.read_value(screen, locator, name, values)
    return None
