"""Finds the observation that shows what the user saw at the time of an input."""

import bisect
from collections.abc import Hashable

from app.screens.desktop.observer import Observation, ObservedInput
from app.screens.desktop.system import Window, find_window_at
from app.screens.snapshot import Point

MAX_RECENT_OBSERVATIONS = 40
PINNED_COUNT = 2  # on each side of a pinned time
MAX_REMEMBERED_WINDOWS = 20


class ObservationHistory:
    def __init__(self) -> None:
        self._recent: list[Observation] = []
        self._last_by_window: dict[Hashable, Observation] = {}

    def add_observation(self, observation: Observation, pinned_time: float | None = None) -> None:
        """The observations around `pinned_time`, the start of a long run of typing, are not evicted."""
        if self._recent and (previous := self._recent[-1]).snapshot.identity != observation.snapshot.identity:
            self._last_by_window.pop(previous.snapshot.identity, None)
            entries = [*self._last_by_window.items(), (previous.snapshot.identity, previous)]
            self._last_by_window = dict(entries[-MAX_REMEMBERED_WINDOWS:])
        self._recent.append(observation)
        if len(self._recent) > MAX_RECENT_OBSERVATIONS:
            index = bisect.bisect(self._recent, pinned_time or 0, key=lambda other: other.start_time)
            del self._recent[index + PINNED_COUNT if pinned_time and index <= PINNED_COUNT else 0]

    def list_observations(self, window_id: Hashable, start_time: float, end_time: float) -> list[Observation]:
        """Return the observations of `window_id` that were read entirely between the two times."""
        return [
            observation
            for observation in self._recent
            if observation.snapshot.identity == window_id
            and start_time < observation.start_time
            and observation.end_time < end_time
        ]

    def find_pointer_window(self, observed: ObservedInput, previous_input_time: float) -> Window | None:
        """Prefer a window list from before the input, because `observed.window` may be its effect."""
        for observation in reversed(self._recent):
            if previous_input_time < observation.start_time < observed.time:
                return find_window_at(observation.state.windows, observed.event.point)
        return observed.window

    def find_key_window(self, observed: ObservedInput, previous_input_time: float) -> Window | None:
        """Like `find_pointer_window`, for a key such as Enter, which may already have closed its window."""
        for observation in reversed(self._recent):
            if previous_input_time < observation.start_time < observed.time:
                return observation.state.front_window
        return observed.window

    def find_observation(
        self, window: Window, time: float, previous_input_time: float, point: Point | None = None
    ) -> Observation | None:
        """Return the best observation of `window`, which may be a pop-up, for an input at `time`."""

        def shows_window(observation: Observation) -> bool:
            front = observation.state.front_window
            top = find_window_at(observation.state.windows, point) if point else front
            return bool(
                front
                and top
                and (top.id, top.box) == (window.id, window.box)
                and (top == front or (top.kind, top.pid) == ("popup", front.pid))
            )

        def get_rank(observation: Observation) -> tuple[bool, bool, float]:
            is_exact = previous_input_time < observation.start_time and observation.end_time < time
            return is_exact, observation.start_time < time, -abs(time - observation.start_time)

        candidates = filter(shows_window, (*self._last_by_window.values(), *self._recent))
        return max(candidates, key=get_rank, default=None)
