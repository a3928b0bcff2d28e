"""The last write that a routine sent to each endpoint, so that a row can detect the previous row's record."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from app.protocol.task import WriteRecord

MAX_ENDPOINTS = 200


class PastWrite(NamedTuple):
    record: WriteRecord
    values: Mapping[str, str]  # the routine's values when it was sent


class WriteHistory:
    def __init__(self) -> None:
        self._writes: dict[Hashable, PastWrite] = {}

    def get_last_write(self, endpoint: Hashable) -> PastWrite | None:
        return self._writes.get(endpoint)

    def add_write(self, endpoint: Hashable, write: PastWrite) -> None:
        self._writes.pop(endpoint, None)
        self._writes[endpoint] = write
        if len(self._writes) > MAX_ENDPOINTS:
            del self._writes[next(iter(self._writes))]
