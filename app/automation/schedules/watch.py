"""Detects the new, complete files of a watched directory.

A file that has been handled is stored as keys (see `FileState.keys`), and a file is new if none of its keys
is stored. Renaming a file, editing it in place, or moving it away and back therefore does not make it new.
"""

import asyncio
import contextlib
import fnmatch
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

lazy import psutil

from app.automation.repository import AutomationRepository
from app.protocol.errors import InvalidInputError
from app.protocol.task import Task
from app.system.file_reading import translate_os_errors
from app.system.filesystem import expand_path

STABLE_SECONDS = 4.0  # for which a file's size and modification time must stay the same
TIMESTAMP_TOLERANCE_SECONDS = 0.05  # file timestamps come from a coarser clock than `time.time`
_EXPRESSION = re.compile(r"\s*(?:watch|(?:each |every )?new files? in)\s+(.+?)\s*", re.I | re.S)
_PARTIAL_SUFFIXES = (
    *(".part", ".partial", ".crdownload", ".download", ".opdownload", ".filepart", ".aria2", ".!qb", ".!ut"),
    *(".tmp", ".temp", ".crswap", ".swp", ".lock", "~"),
)
_TEMPORARY_PREFIXES = (".", "~")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_PRESENT_PREFIX = "present-"


@dataclass(frozen=True)
class FileState:
    path: Path
    inode: int
    size: int
    modified_ns: int
    changed_at: float
    identity: float  # the creation time, or the inode where the platform reports none

    @classmethod
    def from_path(cls, path: Path) -> FileState:
        stat = path.lstat()
        identity = getattr(stat, "st_birthtime", stat.st_ino)
        return cls(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime, identity)

    @property
    def keys(self) -> set[str]:
        """Inodes are reused, so the key with _PRESENT_PREFIX is deleted once its file is gone."""
        name, version = self.path.name, (self.size, self.modified_ns)
        return {
            _hash_key(name, version),
            _hash_key(self.inode, version),
            _PRESENT_PREFIX + _hash_key(name, self.identity),
        }

    def was_changed_during(self, task: Task) -> bool:
        start_time = (task.started_at or task.created_at) - TIMESTAMP_TOLERANCE_SECONDS
        return start_time <= self.changed_at <= (task.ended_at or self.changed_at)


@dataclass(frozen=True)
class Watch:
    """The trigger of a schedule that runs once for each new file."""

    directory: Path
    pattern: str = "*"

    @property
    def description(self) -> str:
        return f"For each new {'file' if self.pattern == '*' else f'{self.pattern} file'} in {self.directory}"

    def list_files(self) -> list[FileState]:
        """Return the regular files that match, except temporary and partial ones, oldest first. Blocking."""
        with translate_os_errors(f"read the directory {self.directory}"), os.scandir(self.directory) as scan:
            entries = list(scan)
        names = {entry.name.lower() for entry in entries}
        files = []
        for entry in entries:
            name = entry.name.lower()
            if fnmatch.fnmatchcase(name, self.pattern.lower()) and not _is_temporary(name, names):
                with contextlib.suppress(FileNotFoundError):  # removed since the scan
                    if entry.is_file(follow_symlinks=False):
                        files.append(FileState.from_path(Path(entry.path)))
        return sorted(files, key=lambda file: (file.modified_ns, file.path))


def parse_watch(text: str) -> Watch | None:
    """Parse "watch DIRECTORY" or "watch DIRECTORY/*.pdf". Return None for any other expression."""
    if not (match := _EXPRESSION.fullmatch(text)):
        return None
    path = expand_path(match[1].strip('"'))
    if "\0" in text or not path.is_absolute():
        raise InvalidInputError(f'The directory to watch, "{match[1]}", is not an absolute path.')
    return Watch(path.parent, path.name) if re.search(r"[*?]", path.name) else Watch(path)


class DirectoryWatcher:
    """The handled files of one schedule, and the files that are waiting to become stable."""

    def __init__(self, schedule_id: str, watch: Watch, repository: AutomationRepository) -> None:
        self._schedule_id = schedule_id
        self._watch = watch
        self._repository = repository
        self._keys: set[str] | None = None
        self._scanned_keys: dict[FileState, set[str]] = {}  # so that an unchanged file is hashed once
        self._first_seen_times: dict[FileState, float] = {}

    async def find_new_file(self, now: float) -> FileState | None:
        """Return the oldest new file that is complete."""
        if self._keys is None:
            self._keys = await self._repository.list_file_keys(self._schedule_id)
        file_keys = self._scanned_keys = await asyncio.to_thread(
            lambda: {file: self._scanned_keys.get(file) or file.keys for file in self._watch.list_files()}
        )
        gone_keys = {key for key in self._keys if key.startswith(_PRESENT_PREFIX)}.difference(
            *file_keys.values()
        )
        if gone_keys:
            await self._repository.delete_file_keys(self._schedule_id, gone_keys)
            self._keys -= gone_keys
        self._first_seen_times = {
            file: min(self._first_seen_times.get(file, now), now)
            for file, keys in file_keys.items()
            if not keys <= self._keys
        }
        stable_files = [file for file, time in self._first_seen_times.items() if now - time >= STABLE_SECONDS]
        new_files = [file for file in stable_files if self._keys.isdisjoint(file_keys[file])]
        # The other stable files were renamed or edited after their run.
        await self.mark_handled(key for file in set(stable_files) - set(new_files) for key in file_keys[file])
        # Browsers create an empty file to reserve the name of a download.
        new_files = [file for file in new_files if file.size]
        return await asyncio.to_thread(_find_complete_file, new_files) if new_files else None

    async def mark_handled(self, keys: Iterable[str]) -> None:
        if new_keys := set(keys):
            await self._repository.add_file_keys(self._schedule_id, new_keys)
            if self._keys is not None:
                self._keys |= new_keys

    async def classify_changes(self, task: Task) -> tuple[set[str], set[str]]:
        """Return the keys of the files that `task` reports, and of the others that changed while it ran."""

        def classify_files() -> tuple[set[str], set[str]]:
            directory = self._watch.directory.resolve()
            output_paths = {Path(path).resolve() for path in task.files}
            output_keys, concurrent_keys = set[str](), set[str]()
            for file in self._watch.list_files():
                if directory / file.path.name in output_paths:
                    output_keys |= file.keys
                elif file.was_changed_during(task):
                    concurrent_keys |= file.keys
            return output_keys, concurrent_keys

        return await asyncio.to_thread(classify_files)


def _hash_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _is_temporary(name: str, sibling_names: Collection[str]) -> bool:
    return (
        name.startswith(_TEMPORARY_PREFIXES)
        or name.endswith(_PARTIAL_SUFFIXES)
        or name in _SYSTEM_FILES
        or any(name + suffix in sibling_names for suffix in _PARTIAL_SUFFIXES if suffix != "~")
    )


def _find_complete_file(files: Iterable[FileState]) -> FileState | None:
    """Return the first of `files` that can be read, and that no process has open for writing."""
    # Windows reports no open modes, but it refuses to open a file that is being copied.
    processes = psutil.process_iter(["open_files"]) if os.name == "posix" else ()
    open_paths = {
        open_file.path
        for process in processes
        for open_file in process.info["open_files"] or ()
        if getattr(open_file, "mode", "w") != "r"
    }
    for file in files:
        if str(file.path.resolve()) not in open_paths:
            with contextlib.suppress(OSError), file.path.open("rb"):
                return file
    return None
