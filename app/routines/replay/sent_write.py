"""A write that a replay has released, and whether a later request repeats it."""

from dataclasses import dataclass

from app.protocol.task import WriteRecord
from app.routines.replay.endpoints import get_endpoint_key
from app.routines.values.expected_write import ExpectedWrite
from app.screens.browser.input_log import InputLog
from app.screens.browser.write_request import PausedRequest
from app.screens.browser.write_values import list_plain_fields, list_record_ids


@dataclass(eq=False)
class SentWrite:
    request: PausedRequest
    record: WriteRecord
    expected: ExpectedWrite | None  # set if it has all that was expected
    is_counted: bool  # False for a sign-in
    is_replayed: bool  # a step of the routine sent it, and not a model
    is_pending: bool = True

    @property
    def may_have_applied(self) -> bool:
        return self.record.outcome in ("accepted", "unknown")

    def is_retried_by(self, later: SentWrite) -> bool:
        """A page sends a rejected request again after it has renewed a token."""
        return self.record.outcome == "rejected" and later.may_have_applied and self._equals(later.request)

    def is_repeated_by(
        self, request: PausedRequest, input_log: InputLog, *, compares_related_ids: bool
    ) -> bool:
        """Return True if `request` is this write again, also if the page has given it a new nonce."""
        if self._equals(request):
            return True
        # PUT and PATCH change the record again, so only an identical one is a repeat.
        if request.effective_method != "POST" or not self._has_same_endpoint(request):
            return False
        texts = {carried.text for carried in input_log.list_carried_texts(request)}
        texts &= {entry.text for entry in input_log.list_inputs()}
        ids = list_record_ids(request, input_log.list_entered_values())
        digests = {record_id.digest for record_id in ids if record_id.is_primary or compares_related_ids}
        has_same_texts = bool(texts) and texts <= {carried.text for carried in self.record.carried}
        return has_same_texts and digests <= set(self.record.id_digests)

    def _has_same_endpoint(self, request: PausedRequest) -> bool:
        is_same_path = self.request.path_segments == request.path_segments
        return is_same_path and get_endpoint_key(self.request) == get_endpoint_key(request)

    def _equals(self, request: PausedRequest) -> bool:
        """Tokens are not compared."""
        return (
            self._has_same_endpoint(request)
            and list_plain_fields(self.request) == list_plain_fields(request)
            and (bool(request.body_fields) or self.request.body == request.body)
        )
