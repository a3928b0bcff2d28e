"""Derives the outcome of a run, and of each item of its loops, from the outcomes of its writes."""

from collections import Counter
from collections.abc import Callable, Hashable

from app.protocol.task import RunOutcome, RunOutcomeKind


class WriteLedger:
    def __init__(self, publish_outcome: Callable[[RunOutcome], None]) -> None:
        self.item_number = 0
        self._publish_outcome = publish_outcome
        self._outcomes: list[RunOutcome] = []
        self._indices: dict[Hashable, int] = {}
        self._item_start = 0
        # These two make the run's outcome independent of the number of items.
        self._kind_counts: Counter[RunOutcomeKind] = Counter()
        self._messages: dict[int, str] = {}

    def begin_item(self) -> int:
        """Begin an item of a loop, and return the `mark` of `get_outcome`."""
        self.item_number += 1
        self._item_start = len(self._outcomes)
        return self._item_start

    def get_outcome(self, mark: int = 0) -> RunOutcome:
        """Return the outcome of the writes since `mark`."""
        return RunOutcome.combine(self._outcomes[mark:])

    def set_outcome(self, key: Hashable, outcome: RunOutcome) -> None:
        """Add or update the outcome of the write `key`. An update also counts for the current item."""
        if (index := self._indices.get(key)) is not None:
            self._kind_counts[self._outcomes[index].kind] -= 1
            self._messages.pop(index, None)
            self._outcomes[index] = outcome
        if index is None or index < self._item_start:
            index = self._indices[key] = len(self._outcomes)
            self._outcomes.append(outcome)
        self._kind_counts[outcome.kind] += 1
        if outcome.message:
            self._messages[index] = outcome.message
        self.publish_outcome()

    def publish_outcome(self) -> None:
        kind = RunOutcome.combine(RunOutcome(kind=kind) for kind in +self._kind_counts).kind
        self._publish_outcome(RunOutcome(kind=kind, message=next(reversed(self._messages.values()), "")))
