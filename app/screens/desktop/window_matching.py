"""Finds the accessibility element of a window from the system's window list."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from app.screens.desktop.system import Window
from app.screens.desktop.tree import normalize_label
from app.screens.snapshot import Box

FRAME_TOLERANCE = 40  # per edge: some toolkits exclude the title bar from a window's bounds


@dataclass(frozen=True)
class WindowCandidate:
    """The properties that identify a window element."""

    id: Hashable  # comparable with `Window.id` on Windows and Wayland only
    name: str
    box: Box | None
    is_active: bool


def match_window(
    window: Window, other_windows: Sequence[Window], candidates: Sequence[WindowCandidate]
) -> int | None:
    """Return the index of the candidate that is `window`, or None if no candidate can be identified as it.

    The criteria, in order of precedence, are the id, the bounds, the active state and the title. Bounds
    precede the active state, which lags behind the window manager and may be set on the owner of a sheet.
    A title counts only if it is unique in the process: an alert can have the title of its owner.
    """
    siblings = [other for other in other_windows if other.pid == window.pid and other.id != window.id]
    title = normalize_label(window.title)
    has_unique_title = all(normalize_label(sibling.title) != title for sibling in siblings)
    scores = {}
    for index, candidate in enumerate(candidates):
        if candidate.id == window.id:
            return index
        distance = _compute_distance(candidate, window)
        has_same_bounds = distance <= FRAME_TOLERANCE
        is_sibling = any(
            candidate.id == sibling.id
            or (not has_same_bounds and _compute_distance(candidate, sibling) <= FRAME_TOLERANCE)
            for sibling in siblings
        )
        has_same_title = has_unique_title and normalize_label(candidate.name) == title
        if not is_sibling and (has_same_bounds or candidate.is_active or has_same_title):
            scores[index] = (has_same_bounds, candidate.is_active, has_same_title, -distance)
    return max(scores, key=scores.__getitem__, default=None)


def _compute_distance(candidate: WindowCandidate, window: Window) -> float:
    """Return the largest distance between corresponding edges."""
    if not candidate.box:
        return float("inf")
    return max(abs(first - second) for first, second in zip(candidate.box, window.box, strict=True))
