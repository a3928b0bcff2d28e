"""Detects a write request that is about another record than the one that this run chose."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from app.protocol.limits import truncate_text
from app.protocol.task import WriteRecord
from app.routines.replay.write_history import PastWrite
from app.routines.values.expected_write import ExpectedWrite
from app.screens.browser import write_values
from app.screens.browser.input_log import InputLog
from app.screens.browser.write_report import mask_secrets
from app.screens.browser.write_request import PausedRequest
from app.screens.browser.write_values import PATH_FIELD, RecordId
from app.screens.matching.templates import Values
from app.screens.snapshot import quote_text
from app.system.text import normalize_text


@dataclass(frozen=True)
class Selector:
    """A value with which a step chose a record: a row, a link, a URL, or a field that loads one."""

    name: str
    action_number: int


@dataclass
class RecordCheck:
    request: PausedRequest
    values: Values
    input_log: InputLog

    def find_fields(self, value: str) -> list[str]:
        """Return the fields that carry `value`, as text or as the value of the option that it selected."""
        entries = self.input_log.list_inputs()
        aliases = [
            alias
            for entry in entries
            if entry.aliases and write_values.contains_value(entry.text, value)
            for alias in entry.aliases
        ]
        return write_values.find_carrying_fields(self.request, value, aliases)

    def describe_missing_value(
        self, value: str, recorded_fields: Collection[str], *, is_unchanged: bool
    ) -> str:
        """With `is_unchanged`, the field already held `value`, so a request of changed fields omits it."""
        parts = [part for part in write_values.list_parts(self.request) if part[0] in recorded_fields]
        fields = self.find_fields(value)
        if any(name in recorded_fields for name in fields) or (not parts and (fields or is_unchanged)):
            return ""
        location = f" in {parts[0][0]}" if parts and not parts[0][0].startswith("(") else ""
        found = ", ".join(_quote_value(text) for _, text in parts[:3]) if location else ""
        return (
            f"It should carry {_quote_value(value)}{location}, but {f'has {found}' if found else 'does not'}."
        )

    def describe_old_value(self, name: str, old_values: Collection[str], since: int = 0) -> str:
        """Report a request that has an earlier run's value of `name` instead of this run's.

        `since` is the first action of this run or item. An old value that it entered again is not stale.
        """
        value = self.values[name]
        current_texts = [*self.values.values(), *(entry.text for entry in self.input_log.list_inputs(since))]
        for old_value in old_values:
            if (
                write_values.is_distinctive(old_value)
                and not any(write_values.contains_value(text, old_value) for text in current_texts)
                and self._has_single_value(old_value)
                and not self.find_fields(value)
            ):
                return f"It should be about {_quote_value(value)}, but carries {_quote_value(old_value)}."
        return ""

    def _has_single_value(self, value: str) -> bool:
        """Return True if a field carries `value` and is no list. A list may hold the other records."""
        parts = write_values.list_parts(self.request)
        name_counts = Counter(name for name, _ in parts if not name.startswith("("))
        return any(
            write_values.contains_value(text, value)
            and name_counts[name] < 2
            and not ("," in text and value in text.split(","))
            for name, text in parts
        )

    def describe_stale_id(
        self, selectors: Sequence[Selector], expected: ExpectedWrite | None, last_write: PastWrite | None
    ) -> str:
        ids = write_values.list_record_ids(self.request, self.input_log.list_entered_values())
        for selector in selectors:
            value = self.values[selector.name]
            expectation = f"It should be about {_quote_value(value)}, but"
            if stale_id := self._find_unloaded_id(ids, selector, expected):
                location = "its URL" if stale_id.field == PATH_FIELD else stale_id.field
                return (
                    f"{expectation} {location} has the id {_quote_value(stale_id.value)}, of another record."
                )
            if self._has_loaded_ids(ids, selector):
                continue
            last_value = last_write.values.get(selector.name, value) if last_write else value
            is_changed = normalize_text(last_value) != normalize_text(value)
            if last_write and is_changed and self._is_same_record(ids, selector, last_write.record):
                return f"{expectation} has the id of the previous record, {_quote_value(last_value)}."
            is_changed = bool(expected and write_values.compute_digest(value) not in expected.value_digests)
            if expected and is_changed and self._is_same_record(ids, selector, expected):
                return f"{expectation} has the id of the record with which the routine was recorded."
        return ""

    def is_loaded_by_value(self, selector: Selector) -> bool:
        """Return True if the page has requested data with the value of `selector`, or its option's value."""
        loads, value = self.input_log.list_loads(selector.action_number), self.values[selector.name]
        return any(replace(self, request=load.request).find_fields(value) for load in loads)

    def _is_same_record(
        self, ids: Sequence[RecordId], selector: Selector, earlier: ExpectedWrite | WriteRecord
    ) -> bool:
        """Return True if the request has the ids of `earlier`, which `selector` should have changed."""
        digest = write_values.compute_record_digest(self.request, self.input_log.list_entered_values())
        if digest and digest == earlier.record_digest and not self.find_fields(self.values[selector.name]):
            return True  # nothing in the request depends on the selector
        # An id that the page had before the selector's step can be a constant, such as that of a project.
        known_values = {value for _, value in self._list_loaded_ids(selector)[0]}
        known_values |= {entry.text for entry in self.input_log.entries}
        own_ids = [
            record_id
            for record_id in ids
            if record_id.value not in known_values
            and (record_id.is_primary or record_id.noun == write_values.get_noun(selector.name))
        ]
        is_repeated = bool(own_ids) and all(record_id.digest in earlier.id_digests for record_id in own_ids)
        return is_repeated and self.is_loaded_by_value(selector)

    def _list_loaded_ids(self, selector: Selector) -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
        """Return the ids that were loaded before the step of `selector`, and those loaded since."""
        earlier: set[tuple[str, str]] = set()
        later: set[tuple[str, str]] = set()
        for load in self.input_log.list_loads():
            (earlier if load.action_number < selector.action_number else later).update(load.list_ids())
        return earlier, later

    def _has_loaded_ids(self, ids: Sequence[RecordId], selector: Selector) -> bool:
        """Return True if this run's own reads lead to `ids`, so they are right even if they are not new."""
        earlier, later = ({value for _, value in pairs} for pairs in self._list_loaded_ids(selector))
        values = {record_id.value for record_id in ids}
        return bool(values and (values <= later or values & (later - earlier)))

    def _find_unloaded_id(
        self, ids: Sequence[RecordId], selector: Selector, expected: ExpectedWrite | None
    ) -> RecordId | None:
        earlier_ids, loaded_ids = self._list_loaded_ids(selector)
        current_values = {value for _, value in self.input_log.list_current_ids() | loaded_ids}
        sent_values = {text for _, text in write_values.list_parts(self.request)}
        for record_id in ids if loaded_ids else ():
            if any(write_values.contains_value(record_id.value, value) for value in self.values.values()):
                continue
            # A URL can have a record's number, and a field its database id. They may be equal by coincidence.
            is_comparable = record_id.is_primary or (record_id.noun, record_id.value) in earlier_ids
            if expected:
                is_comparable |= record_id.digest in expected.id_digests
                is_stale = record_id.field in expected.loaded_ids and record_id.value not in current_values
            else:  # the step loaded /customers/23, and the request is about /customers/17 only
                same_kind = {
                    value
                    for noun, value in loaded_ids
                    if noun and noun == record_id.noun and value.isdecimal() == record_id.value.isdecimal()
                }
                is_stale = bool(same_kind) and not same_kind & sent_values
            if is_stale and is_comparable:
                return record_id
        return None


def _quote_value(value: str) -> str:
    return quote_text(truncate_text(mask_secrets(value), 80))
