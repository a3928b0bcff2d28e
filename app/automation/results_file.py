"""The identity of a batch's results file. Blocking; call from a worker thread."""

import hashlib
import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from app.system.file_reading import translate_os_errors


@dataclass(frozen=True)
class ResultsFile:
    """A results file, with the digests that tell whether it still holds what Deskhand wrote."""

    path: Path
    requested_path: Path  # `path` is this, or this with a number if the name was taken
    digest: str | None = None
    pending_digest: str | None = None  # of a write that may or may not have happened

    @classmethod
    def create_unused(cls, requested_path: Path) -> ResultsFile:
        suffixes = itertools.chain([""], (f" {number}" for number in itertools.count(2)))
        paths = (requested_path.with_stem(requested_path.stem + suffix) for suffix in suffixes)
        return cls(next(path for path in paths if not path.exists(follow_symlinks=False)), requested_path)

    def is_unchanged(self) -> bool:
        return self._read_digest() in {self.digest, self.pending_digest} - {None}

    def resolve_writable(self) -> ResultsFile:
        """Return this file if replacing it loses nothing, and otherwise an unused one."""
        if self.is_unchanged():
            return replace(self, digest=self._read_digest(), pending_digest=None)
        return self.create_unused(self.requested_path) if self.path.exists(follow_symlinks=False) else self

    def with_pending_content(self, content: bytes) -> ResultsFile:
        return replace(self, pending_digest=hashlib.sha256(content).hexdigest())

    def _read_digest(self) -> str | None:
        if not self.path.is_file():
            return None
        with translate_os_errors(f"read {self.path}"), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
