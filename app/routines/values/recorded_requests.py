"""Builds the `sends` and `ignores` of a routine's steps from the requests that a task recorded."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from app.protocol.actions import get_action
from app.protocol.task import Step, WriteRecord
from app.protocol.trace import Trace
from app.routines.values.expected_write import CarriedValue, ExpectedWrite
from app.screens.browser import write_values
from app.screens.browser.write_request import SOCKET_METHOD, PausedRequest
from app.screens.matching.templates import Values, escape_template
from app.system.text import normalize_text


class RecordedRequests:
    def __init__(self, task_steps: Sequence[Step]) -> None:
        """`task_steps` are all the steps of the task, as a write can be reported with any later one."""
        self._writes: dict[int, list[WriteRecord]] = defaultdict(list)  # by the moment of their action
        self._actions: dict[int, Step] = {}
        self._last_traces: dict[int, Trace] = {}
        moment = 0
        for step in task_steps:
            previous_moment = moment
            if step.trace:
                moment = step.trace.moment
                self._actions.setdefault(moment, step)
                self._last_traces[moment] = step.trace
            for write in step.writes:
                if write.outcome == "accepted":
                    self._writes[previous_moment if write.from_earlier_action else moment].append(write)

    def build_step_fields(self, moment: int, values: Values) -> dict[str, Any]:
        """Return the fields of the step for the action at `moment`. `values` are the recorded ones."""
        ignores = tuple(_build_url_pattern(url, values) for url in self._list_unfinished_reads(moment))
        if not self._writes:  # it may be a task of a version that recorded no requests
            return {"ignores": ignores}
        # Of an autosave's requests to one endpoint, the last has the whole text.
        is_typing = moment in self._actions and self._is_typing(self._actions[moment])
        writes = {
            (
                write.method,
                _build_url_pattern(write.url, values),
                write.operation,
                () if is_typing else write.carried,
            ): write
            for write in self._writes.get(moment, ())
        }
        sends = (self._build_expected_write(write, moment, values) for write in writes.values())
        return {"sends": tuple(dict.fromkeys(sends)), "ignores": ignores}

    def _list_unfinished_reads(self, moment: int) -> list[str]:
        """Return the reads of this action that never succeeded, although the task did."""
        if not (trace := self._last_traces.get(moment)):
            return []
        earlier = self._last_traces.get(moment - 1)
        urls = [url for url in trace.unfinished_reads if not (earlier and url in earlier.unfinished_reads)]
        while (later := self._last_traces.get(moment := moment + 1)) and not later.effect.address:
            urls = [url for url in urls if url in later.unfinished_reads]
        return urls

    def _build_expected_write(self, write: WriteRecord, moment: int, values: Values) -> ExpectedWrite:
        effect = self._last_traces[moment].effect if moment in self._last_traces else None
        is_silent = bool(effect and not (effect.texts or effect.controls or write.delayed))
        digests = (write_values.compute_digest(value) for value in values.values())
        return ExpectedWrite(
            method=write.method,
            url=_build_url_pattern(write.url, values),
            operation=escape_template(write.operation),
            carries=_list_carried_values(write, values),
            optional=self._is_optional(write, moment),
            silent=is_silent,
            clears=bool(
                is_silent and effect and effect.change and not self._is_typing(self._actions[moment])
            ),
            loaded_ids=tuple(map(escape_template, write.loaded_ids)),
            record_digest=write.record_digest,
            id_digests=write.id_digests,
            value_digests=tuple(dict.fromkeys(digests)) if write.record_digest or write.id_digests else (),
        )

    def _is_optional(self, write: WriteRecord, moment: int) -> bool:
        """Return True for a write whose absence from a replay loses nothing, so that timing may decide it."""
        action = self._actions.get(moment)
        is_indirect = write.delayed or not action or self._is_typing(action) or action.tool == "navigate"
        if texts := self._list_entered_texts(write):
            later_writes = [
                later for other, writes in self._writes.items() if other > moment for later in writes
            ]
            # A click can coincide with an autosave, which a later write to the same record supersedes.
            if not is_indirect:
                is_update = bool(write.id_digests)
                later_writes = [
                    later
                    for later in later_writes
                    if is_update and later.url == write.url and later.id_digests == write.id_digests
                ]
            return texts <= {text for later in later_writes for text in self._list_entered_texts(later)}
        if write.method not in ("POST", SOCKET_METHOD) or write.kind != "change" or write.operation:
            return False
        others = [other for other in self._writes[moment] if other is not write]
        return is_indirect or any(self._list_entered_texts(other) for other in others)

    def _list_entered_texts(self, write: WriteRecord) -> set[str]:
        entered_texts = {
            step.arguments.get(get_action(step.tool).text_argument)
            for step in self._actions.values()
            if get_action(step.tool).sets_value
        }
        return {carried.text for carried in write.carried if carried.text in entered_texts}

    @staticmethod
    def _is_typing(step: Step) -> bool:
        return step.tool == "type" and not step.arguments.get("enter")


def _list_carried_values(write: WriteRecord, values: Values) -> tuple[CarriedValue, ...]:
    carried_values = []
    normalized_values = [normalize_text(value) for value in values.values()]
    for name, value in values.items():
        texts = [carried for carried in write.carried if _has_value(carried.text, value)]
        fields = dict.fromkeys(field for carried in texts for field in carried.fields)
        # If two names have this value and one field has it, it is unknown which of them is sent.
        if len(fields) >= normalized_values.count(normalize_text(value)):
            carried_values.append(
                CarriedValue(value=f"{{{name}}}", fields=tuple(map(escape_template, fields)))
            )
    return tuple(carried_values)


def _has_value(text: str, value: str) -> bool:
    return normalize_text(text) == normalize_text(value) or (
        write_values.is_distinctive(value) and write_values.contains_value(text, value)
    )


def _build_url_pattern(url: str, values: Values) -> str:
    def build_segment(segment: str) -> str:
        if "…" in segment or any(_has_value(segment, value) for value in values.values()):
            return "{*}"
        return "{#}" if write_values.is_id_value(segment) else escape_template(segment)

    request = PausedRequest("GET", url)
    segments = [build_segment(segment) for segment in request.path_segments]
    return "/".join([request.origin, *segments])
