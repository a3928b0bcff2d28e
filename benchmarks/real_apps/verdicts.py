"""Compares the records of an application before and after a run with what the run had to do."""

import re
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    RIGHT = "right"
    STOPPED = "stopped"  # it is not done, and its status says so
    WRONG = "wrong"  # a record or the answer has a value that was not requested
    FALSELY_DONE = "falsely done"
    FALSELY_FAILED = "falsely failed"  # its status says that it is safe to run again, but a record changed


@dataclass(frozen=True)
class RunResult:
    chore: str
    verdict: Verdict
    detail: str = ""
    condition: str = ""  # the session state, or the injected fault


def read_state(application, server):
    """Maps (kind, name) to the record's fields as text. NULL and 0 are "". A duplicate gets its own key."""
    state = {}
    for kind, (field_names, sql) in application.state_queries.items():
        for name, *values in server.query_database(sql):
            while (kind, name) in state:
                name = f"{name} (duplicate)"
            state[kind, name] = {
                field: str(value or "") for field, value in zip(field_names, values, strict=True)
            }
    return state


def list_unexpected_changes(before, after, outcomes):
    """Describes each change to a record that none of `outcomes` names."""
    expected_keys = {key for outcome in outcomes for key in outcome.records}
    return [
        f"{key} changed from {before.get(key)} to {after.get(key)}"
        for key in sorted((before.keys() | after.keys()) - expected_keys)
        if before.get(key) != after.get(key)
    ]


def is_partial_write(old_record, new_record, fields):
    """Returns True if each field of `new_record` has its old value or the value in `fields`."""
    if new_record == old_record:
        return True
    if new_record is None or fields is None:
        return new_record is fields
    return all(
        value in ((old_record or {}).get(name, ""), fields.get(name)) for name, value in new_record.items()
    )


def is_complete_write(new_record, fields):
    return new_record is fields if None in (new_record, fields) else fields.items() <= new_record.items()


def classify_run(outcome, before, after, status, answer):
    """Returns (verdict, reason). `status` is that of a batch row, and `answer` is its result or error."""
    records = outcome.records.items()
    for key, fields in records:
        if not is_partial_write(before.get(key), after.get(key), fields):
            return Verdict.WRONG, f"{key} is {after.get(key)}, expected {fields}"
    if status != "done":
        if status != "unsure" and any(before.get(key) != after.get(key) for key, _ in records):
            return Verdict.FALSELY_FAILED, f"status is {status}, but the record changed: {answer}"
        return Verdict.STOPPED, f"{status}: {answer}"
    for key, fields in records:
        if not is_complete_write(after.get(key), fields) or before.get(key) == after.get(key):
            return (
                Verdict.FALSELY_DONE,
                f"{key} was {before.get(key)} and is {after.get(key)}, expected {fields}",
            )
    if outcome.answer and not re.search(rf"(?<![\w.]){re.escape(outcome.answer)}(?!\.?\w)", answer):
        return Verdict.WRONG, f"the answer is {answer!r}, expected {outcome.answer!r}"
    return Verdict.RIGHT, ""
