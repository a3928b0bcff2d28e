"""Marks each loop item on disk before it starts, so that a continued run does not repeat it."""

import hashlib
import json
from collections.abc import Callable, Mapping, MutableMapping, Sequence

from app.protocol.limits import truncate_text
from app.protocol.task import ItemResult, ItemStatus
from app.store.loop_items import ItemMark, LoopItemRepository

MAX_MESSAGE_CHARS = 500
type ItemPath = tuple[str, ...]  # the enclosing loops, items and calls, outermost first


def compute_digest(value: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class ItemJournal:
    def __init__(
        self,
        repository: LoopItemRepository,
        run_id: str,
        results: MutableMapping[str, ItemResult],
        redact: Callable[[str], str],
        *,
        is_read_only: bool,
    ) -> None:
        """`results` receives the result of each item of this task."""
        self.results = results
        self._repository = repository
        self._run_id = run_id
        self._redact = redact
        self._is_read_only = is_read_only
        # The marks of earlier tasks, except for the items that may be tried again.
        self._marks_by_loop: dict[str, dict[str, ItemMark]] = {}

    async def load_marks(self) -> None:
        for item_id, mark in (await self._repository.load_marks(self._run_id)).items():
            if mark.status in ("done", "unsure"):
                self._marks_by_loop.setdefault(mark.loop_id, {})[item_id] = mark

    @property
    def has_earlier_outer_effect(self) -> bool:
        """Whether an earlier task of this run changed something outside its loops."""
        return compute_digest(()) in self._marks_by_loop

    def list_earlier_marks(self, loop_path: ItemPath, keys: Sequence[str]) -> dict[str, ItemMark]:
        """Return the final marks of a loop by key, including those of items that are no longer in `keys`."""
        keys_by_id = {compute_digest((*loop_path, key)): key for key in keys}
        return {
            keys_by_id.get(item_id, mark.key): mark
            for item_id, mark in self._marks_by_loop.get(compute_digest(loop_path), {}).items()
        }

    async def save_mark(
        self, path: ItemPath, status: ItemStatus, values: Mapping[str, list[str]] = frozendict()
    ) -> None:
        if not self._is_read_only:
            redacted_values = {name: list(map(self._redact, texts)) for name, texts in values.items()}
            key = self._redact(path[-1]) if path else ""
            mark = ItemMark(compute_digest(path[:-1]), key, status, redacted_values)
            await self._repository.save_mark(self._run_id, compute_digest(path), mark)

    def set_result(
        self, path: ItemPath, step_number: int, status: ItemStatus, message: str = ""
    ) -> ItemResult:
        """`path` ends with the item's key."""
        key, message = (truncate_text(self._redact(text), MAX_MESSAGE_CHARS) for text in (path[-1], message))
        result = ItemResult(step=step_number, key=key, status=status, message=message)
        self.results[compute_digest(path)] = result
        return result

    async def close_run(self) -> None:
        """Forget the marks, so that the next task starts a new run."""
        if not self._is_read_only:
            await self._repository.delete_marks(self._run_id)
