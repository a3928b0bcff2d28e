"""Runs a `for_each` step: gives each item a status, and processes it at most once."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from app.loop.tool import Risk, ToolError
from app.protocol.errors import InvalidInputError
from app.protocol.limits import truncate_text
from app.protocol.task import ItemResult, ItemStatus, Step
from app.routines.flow.item_list import ItemList
from app.routines.flow.journal import ItemPath
from app.routines.flow.plan import StepNode
from app.routines.flow.run_state import EffectScope, RunState, SkipSignal, StepFailedError
from app.routines.flow.variables import Variables, contains_words
from app.routines.replay.errors import DryRunStop, StepMismatchError
from app.routines.schema import MAX_LOOP_ITEMS
from app.screens.snapshot import quote_text

MAX_CONSECUTIVE_FAILURES = 3
MAX_EXAMPLES = 5
STATUS_LABELS = frozendict(
    done="done", skipped="skipped", failed="failed", unsure="to check", waiting="not started"
)
EARLIER_MESSAGES = frozendict(
    done="An earlier task of this run did it.",
    unsure="An earlier task of this run may have done it, so it was not repeated.",
)


def format_examples(keys: Sequence[str]) -> str:
    examples = ", ".join(quote_text(truncate_text(key, 60)) for key in keys[:MAX_EXAMPLES])
    return examples + (f" and {len(keys) - MAX_EXAMPLES:,} more" if len(keys) > MAX_EXAMPLES else "")


def format_status_counts(results: Iterable[ItemResult]) -> str:
    counts = Counter[str](result.status for result in results)
    parts = [f"{counts[status]:,} {label}" for status, label in STATUS_LABELS.items() if counts[status]]
    return ", ".join(parts) or "no item matches"


@dataclass
class ItemLoop:
    node: StepNode
    state: RunState
    variables: Variables
    item_list: ItemList
    path: ItemPath  # of the loop
    retained_names: set[str]  # the names in the body that a sum or an output uses after the loop
    run_body: Callable[[ItemPath], Awaitable[None]]
    _results: dict[str, ItemResult] = field(default_factory=dict)  # by key
    _retained_values: dict[str, list[str]] = field(default_factory=dict)
    _earlier_count: int = 0
    _failure_count: int = 0

    async def run_items(self, *, needs_list: bool) -> str:
        """Return a summary. Raise ToolError unless every item is done or skipped.

        `needs_list` is False if the body opens each item's page itself.
        """
        state, outer_scope = self.state, self.state.scope
        keys = await self.item_list.collect_keys(state.example_key)
        if state.select_items:
            keys = await state.select_items(self.path, keys)
        for key, mark in state.journal.list_earlier_marks(self.path, keys).items():
            self._set_result(key, mark.status, EARLIER_MESSAGES[mark.status])
            self._retain_values(mark.values)
            self._earlier_count += mark.status == "done"
        # The items have marks of their own, so a crash among them leaves the outer steps safe to repeat.
        await state.journal.save_mark(outer_scope.path, "unsure" if state.has_scope_effect() else "failed")
        try:
            while keys:
                await self._run_batch(keys, needs_list)
                keys = await self._collect_revealed_keys()
        finally:
            state.scope, outer_scope.ledger_mark = outer_scope, state.task.ledger.begin_item()
            self.variables.item_values |= {name: [] for name in self.retained_names} | self._retained_values
        if outer_scope.path:
            await state.journal.save_mark(outer_scope.path, "unsure")
        summary = format_status_counts(self._results.values())
        if self._earlier_count:
            summary += f" ({self._earlier_count:,} by an earlier task of this run)"
        if any(result.status not in ("done", "skipped") for result in self._results.values()):
            raise ToolError(f"Items: {summary}.{self._format_problems()}")
        return summary

    async def _run_batch(self, keys: Sequence[str], needs_list: bool) -> None:
        for key in keys:
            if key not in self._results:
                self._set_result(key, "waiting", "")
        for index, key in enumerate(keys):
            if self._results[key].status != "waiting":
                continue
            if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
                return
            self.state.task.set_activity(f"Item {index + 1:,} of {len(keys):,}: {key}", index / len(keys))
            with self.variables.enter_item_scope():
                await self._run_item(key, needs_list)

    async def _run_item(self, key: str, needs_list: bool) -> None:
        state, path = self.state, (*self.path, key)
        state.scope = EffectScope(path, state.task.ledger.begin_item())
        status: ItemStatus = "done"
        message, fatal_error = "", None
        try:
            self.variables.set_value(self.node.step.into or "", key)
            if key in self.item_list.ambiguous_keys:
                raise InvalidInputError("Several rows have this text, so it does not identify one item.")
            if needs_list and not await self.item_list.show_item(key):
                raise SkipSignal("It is no longer in the list.")
            await state.journal.save_mark(path, "unsure")
            self._set_result(key, "unsure", "The task ended during this item.")
            await self.run_body(path)
        except DryRunStop:
            self._set_result(key, "waiting", "The dry run stopped at this item.")
            raise
        except SkipSignal as signal:
            status, message = "done" if state.has_scope_effect() else "skipped", str(signal)
        except (StepFailedError, StepMismatchError, ToolError, InvalidInputError) as error:
            status, message = "unsure" if state.has_scope_effect() else "failed", str(error)
            fatal_error = error if isinstance(error, StepFailedError) and error.is_fatal else None
            self.item_list.is_stale = True
        values = {name: self.variables.list_values(name) for name in self.retained_names if status == "done"}
        await state.journal.save_mark(path, status, values)
        self._retain_values(values)
        self._set_result(key, status, message)
        is_ok = status in ("done", "skipped")
        self._failure_count = 0 if is_ok else self._failure_count + 1
        result = self._results[key]
        summary = f"Item {quote_text(result.key)}: {STATUS_LABELS[status]}"
        state.task.record_step(
            Step(tool="for_each", summary=summary, ok=is_ok, output=result.message, planned=False)
        )
        if fatal_error:
            counts = format_status_counts(self._results.values())
            raise StepFailedError(f"{fatal_error}\nItems: {counts}.", is_fatal=True)

    async def _collect_revealed_keys(self) -> list[str]:
        """A list without pages may show only its first items, and reveal more as those are handled."""
        done_keys = [key for key, result in self._results.items() if result.status == "done"]
        if not done_keys or self.item_list.page_count > 1 or self._failure_count >= MAX_CONSECUTIVE_FAILURES:
            return []
        if not (keys := await self.item_list.recollect_keys()) or set(keys) & set(done_keys):
            return []
        # An item that the body renamed is not a new one.
        name = self.node.step.into or ""
        new_keys = [
            key
            for key in keys
            if key not in self._results
            and not any(contains_words(f"{{{name}}}", key, {name: done_key}) for done_key in done_keys)
        ]
        if not new_keys:
            return []
        question = (
            f"The list now shows {len(new_keys):,} more items: {format_examples(new_keys)}. "
            "They may be further items, or the results of those just done. Process them too?"
        )
        is_within_limit = len(self._results) + len(new_keys) <= (self.node.step.limit or MAX_LOOP_ITEMS)
        risk = Risk("confirm", f"further items of {' '.join(self.path[:2])}", question)
        if is_within_limit and await self.state.task.ask_for_approval(risk):
            return new_keys
        for key in new_keys:
            self._set_result(key, "waiting", "It appeared during the run.")
        return []

    def _retain_values(self, values: Mapping[str, list[str]]) -> None:
        for name, texts in values.items():
            self._retained_values.setdefault(name, []).extend(texts)

    def _set_result(self, key: str, status: ItemStatus, message: str) -> None:
        self._results[key] = self.state.journal.set_result(
            (*self.path, key), self.node.number, status, message
        )

    def _format_problems(self) -> str:
        problems = [result for result in self._results.values() if result.status in ("failed", "unsure")]
        return "".join(
            f"\n{quote_text(result.key)} ({STATUS_LABELS[result.status]}): {result.message}"
            for result in problems[:MAX_EXAMPLES]
        )
