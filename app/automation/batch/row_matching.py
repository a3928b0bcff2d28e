"""Matches the rows of a table to the stored records of an earlier run.

A key is `NORMALIZED-EXACT-OCCURRENCE`: a digest of the values with numbers and dates normalized, a digest of
the exact values, and a count of equal rows. A legacy key has no `EXACT` part.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from app.automation.batch.value_formats import canonicalize_value
from app.automation.repository import REMOVED_ROW_NUMBER
from app.protocol.automation import RowState
from app.store.tasks import TaskRepository

STARTED_STATUSES = ("done", "unsure")


@dataclass(frozen=True)
class RowIdentity:
    key: str
    exact_digest: str
    normalized_digest: str
    legacy_values: dict[str, str]
    legacy_digest: str


@dataclass
class RowMatches:
    keys: dict[int, str] = field(default_factory=dict)  # the record key of each matched row number
    ambiguous: list[list[int]] = field(default_factory=list)  # groups of rows that match the same records


def build_identities(
    values_by_row: Mapping[int, dict[str, str]], legacy_values_by_row: Mapping[int, dict[str, str]]
) -> dict[int, RowIdentity]:
    """A row is identified by its values, so sorting the file or adding to it changes no key."""
    identities, occurrences = {}, Counter[str]()
    for row_number, values in values_by_row.items():
        legacy_values = values | legacy_values_by_row[row_number]
        exact, normalized = (
            _hash_values(values.values()),
            _hash_values(map(canonicalize_value, values.values())),
        )
        occurrences[exact] += 1
        identities[row_number] = RowIdentity(
            key=f"{normalized}-{exact}-{occurrences[exact]}",
            exact_digest=exact,
            normalized_digest=normalized,
            legacy_values=legacy_values,
            legacy_digest=_hash_values(map(canonicalize_value, legacy_values.values())),
        )
    return identities


def get_digests(identities: Mapping[int, RowIdentity]) -> set[str]:
    """Return the prefixes of all record keys that can match these rows."""
    return {digest for row in identities.values() for digest in (row.normalized_digest, row.legacy_digest)}


async def match_rows(
    identities: Mapping[int, RowIdentity],
    records: Mapping[str, RowState],
    history: TaskRepository,
    exact_only: Collection[int],
) -> RowMatches:
    """Match by exact values, then the remaining rows, except `exact_only`, by normalized values."""
    matches = RowMatches(
        {row_number: row.key for row_number, row in identities.items() if row.key in records}
    )
    await _match_legacy_tasks(matches, identities, records, history)
    for is_legacy in (False, True):
        matched_keys = set(matches.keys.values())
        keys_by_digest: dict[str, list[str]] = defaultdict(list)
        for key, record in records.items():
            # A row that was removed from the file cannot have been reformatted since.
            is_candidate = (
                _is_legacy_key(key)
                if is_legacy
                else not _is_legacy_key(key) and record.number != REMOVED_ROW_NUMBER
            )
            if is_candidate and key not in matched_keys:
                keys_by_digest[key.partition("-")[0]].append(key)
        numbers_by_digest: dict[str, list[int]] = defaultdict(list)
        for row_number, row in identities.items():
            if row_number not in matches.keys and row_number not in exact_only:
                numbers_by_digest[row.legacy_digest if is_legacy else row.normalized_digest].append(
                    row_number
                )
        for digest, row_numbers in numbers_by_digest.items():
            keys = sorted(
                keys_by_digest[digest],
                key=lambda key: (records[key].status not in STARTED_STATUSES, records[key].number),
            )
            started_count = sum(records[key].status in STARTED_STATUSES for key in keys)
            has_distinct_rows = len({identities[row_number].exact_digest for row_number in row_numbers}) > 1
            if (has_distinct_rows and 0 < started_count < len(row_numbers)) or (
                len(row_numbers) < len(keys) and 0 < started_count < len(keys)
            ):
                matches.ambiguous.append(row_numbers)
            else:
                matches.keys.update(zip(row_numbers, keys, strict=False))
    return matches


async def _match_legacy_tasks(
    matches: RowMatches,
    identities: Mapping[int, RowIdentity],
    records: Mapping[str, RowState],
    history: TaskRepository,
) -> None:
    """A legacy key lacks the exact values, but the record's task has them while it is in history."""
    keys_by_task = {row.task_id: key for key, row in records.items() if row.task_id and _is_legacy_key(key)}
    if not keys_by_task:
        return
    numbers_by_values: dict[frozenset[tuple[str, str]], list[int]] = defaultdict(list)
    for row_number, row in identities.items():
        if row_number not in matches.keys:
            numbers_by_values[frozenset(row.legacy_values.items())].append(row_number)
    tasks = await history.list_by_ids(keys_by_task)
    for task in sorted(tasks, key=lambda task: records[keys_by_task[task.id]].number):
        if row_numbers := numbers_by_values.get(frozenset(task.params.items())):
            matches.keys[row_numbers.pop(0)] = keys_by_task[task.id]


def _is_legacy_key(key: str) -> bool:
    return key.count("-") == 1


def _hash_values(values: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(values)).encode()).hexdigest()
