"""Stores routines as TOML files in one directory. Blocking; call from a worker thread.

Approvals are stored in a separate metadata file, so an imported routine cannot include its own approvals.
"""

import contextlib
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from app.protocol.errors import ConflictError, DeskhandError, InvalidInputError, NotFoundError
from app.routines import serialization
from app.routines.schema import Routine, validate_routine_name
from app.system.file_reading import read_text, translate_os_errors
from app.system.filesystem import write_atomically
from app.system.text import normalize_text


class RoutineMetadata(BaseModel):
    version: int = 1
    approved: list[str] = []  # the digests of the approved steps
    named: list[str] = []  # the origins that the user named during recording
    mended: str | None = None  # the TOML of the proposed repair
    mends: str = ""  # the last step digest of the version that was repaired
    # False until the user approves a `change` by an imported routine. Files without the key are trusted.
    trusted: bool = True


@dataclass(frozen=True)
class StoredRoutine:
    """A routine file and its metadata. If the file is invalid, it has `error_message` and no `routine`."""

    name: str
    path: Path
    routine: Routine | None = None
    error_message: str = ""
    approved: frozenset[int] = frozenset()  # step numbers, from 1
    named_origins: tuple[str, ...] = ()
    repaired: Routine | None = None
    is_trusted: bool = False  # its own steps do not ask for `change` on its own sites
    repairs: str = ""  # after `with_repair`: the last step digest of the stored version

    def require_routine(self) -> Routine:
        if not self.routine:
            raise InvalidInputError(f"{self.path.name}: {self.error_message}")
        return self.routine

    def with_repair(self) -> StoredRoutine:
        """Return the repaired routine, to run without storing it. Unchanged leading steps stay approved."""
        if not self.repaired:
            raise NotFoundError(f'No mended version of "{self.name}" is on offer.')
        old_digests = self.require_routine().step_digests
        approved_digests = {old_digests[number - 1] for number in self.approved}
        approved = frozenset(
            number
            for number, digest in enumerate(self.repaired.step_digests, 1)
            if digest in approved_digests
        )
        return replace(
            self,
            routine=self.repaired,
            repaired=None,
            approved=approved,
            repairs=self.repairs or old_digests[-1],
        )


class RoutineRepository:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.lock = threading.Lock()  # callers hold it while they use the repository
        self._parse_cache: dict[Path, tuple[str, Routine]] = {}

    def list_routines(self) -> list[StoredRoutine]:
        return [self._load_routine(path) for path in self._list_paths()]

    def get_routine(self, name: str) -> StoredRoutine:
        return self._load_routine(self._find_path(name))

    def read_source(self, name: str) -> str:
        with translate_os_errors(f'read the routine "{name}"'):
            return read_text(self._find_path(name))

    def validate_unused_name(self, name: str, *, ignored_path: Path | None = None) -> str:
        name = validate_routine_name(name)
        if any(
            normalize_text(path.stem) == normalize_text(name) and path != ignored_path
            for path in self._list_paths()
        ):
            raise ConflictError(
                f'There is already a routine "{name}". Choose another name, or delete that one.'
            )
        return name

    def add_routine(self, name: str, text: str, metadata: RoutineMetadata) -> StoredRoutine:
        path = self.directory / f"{self.validate_unused_name(name)}.toml"
        self._write_file(_get_metadata_path(path), metadata.model_dump_json())
        self._write_file(path, text)
        return self._load_routine(path)

    def replace_routine(self, name: str, text: str) -> StoredRoutine:
        self._write_file(path := self._find_path(name), text)
        digests = self._load_routine(path).require_routine().step_digests
        return self.update_metadata(
            name, approved=[digest for digest in self._load_metadata(path).approved if digest in digests]
        )

    def update_metadata(self, name: str, **changes: object) -> StoredRoutine:
        path = self._find_path(name)
        self._write_file(
            _get_metadata_path(path), self._load_metadata(path).model_copy(update=changes).model_dump_json()
        )
        return self._load_routine(path)

    def rename_routine(self, name: str, new_name: str) -> StoredRoutine:
        old_path = self._find_path(name)
        path = self.directory / f"{self.validate_unused_name(new_name, ignored_path=old_path)}.toml"
        metadata = self._load_metadata(old_path)
        with translate_os_errors(f'rename the routine "{name}"'):
            old_path.rename(path)
            _get_metadata_path(old_path).unlink(missing_ok=True)
        self._write_file(_get_metadata_path(path), metadata.model_dump_json())
        self._parse_cache.pop(old_path, None)
        return self._load_routine(path)

    def delete_routine(self, name: str) -> None:
        path = self._find_path(name)
        with translate_os_errors(f'delete the routine "{name}"'):
            _get_metadata_path(path).unlink(missing_ok=True)
            path.unlink()
        self._parse_cache.pop(path, None)

    def _list_paths(self) -> list[Path]:
        paths = (path for path in self.directory.glob("*.toml") if not path.name.startswith("."))
        return sorted(paths, key=lambda path: normalize_text(path.stem))

    def _find_path(self, name: str) -> Path:
        matching_paths = [
            path for path in self._list_paths() if normalize_text(path.stem) == normalize_text(name)
        ]
        if not matching_paths:
            raise NotFoundError(f'There is no routine "{name}". See `deskhand routines list`.')
        return next((path for path in matching_paths if path.stem == name), matching_paths[0])

    def _load_routine(self, path: Path) -> StoredRoutine:
        try:
            with translate_os_errors(f"read {path}"):
                text = read_text(path)
            if path not in self._parse_cache or self._parse_cache[path][0] != text:
                self._parse_cache[path] = text, serialization.parse_routine(text, path.stem)
        except DeskhandError as error:
            return StoredRoutine(path.stem, path, error_message=str(error))
        routine, metadata, repaired = self._parse_cache[path][1], self._load_metadata(path), None
        digests = routine.step_digests if metadata.approved or metadata.mended else []
        if metadata.mended and metadata.mends == digests[-1]:
            with contextlib.suppress(InvalidInputError):
                repaired = serialization.parse_routine(metadata.mended, path.stem)
        approved = frozenset(
            step_number for step_number, digest in enumerate(digests, 1) if digest in metadata.approved
        )
        return StoredRoutine(
            path.stem, path, routine, "", approved, tuple(metadata.named), repaired, metadata.trusted
        )

    def _load_metadata(self, path: Path) -> RoutineMetadata:
        """Return the metadata of an imported routine if the file is missing or invalid."""
        with contextlib.suppress(OSError, ValidationError):
            if (
                metadata := RoutineMetadata.model_validate_json(_get_metadata_path(path).read_bytes())
            ).version == 1:
                return metadata
        return RoutineMetadata(trusted=False)

    def _write_file(self, path: Path, text: str) -> None:
        with translate_os_errors(f"write {path}"):
            write_atomically(path, text.encode())


def _get_metadata_path(path: Path) -> Path:
    return path.parent / ".notes" / f"{path.stem}.json"
