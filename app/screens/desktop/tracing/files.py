"""Detects the files that a desktop step creates, modifies or removes. Every function is blocking."""

import contextlib
import stat
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from app.system.filesystem import expand_path

MAX_NAME_CHARS = 1024


class FileVersion(NamedTuple):
    inode: int
    size: int
    modified_ns: int


def read_file_version(path: str) -> FileVersion | None:
    """Return None if `path` does not exist. A directory's version ignores its content."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return FileVersion(status.st_ino, 0, 0)
    return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns)


def _list_names(directory: str) -> list[str]:
    """Return the entries of `directory`, without hidden files, lock files and backup files."""
    with contextlib.suppress(OSError, ValueError):
        names = (path.name for path in Path(directory).iterdir())
        return [name for name in names if not name.startswith((".", "~$")) and not name.endswith("~")]
    return []


class FileWatcher:
    def __init__(self) -> None:
        self._versions: dict[str, FileVersion] = {}
        self._paths: set[str] = set()
        self._stems: dict[str, set[str]] = {}  # by directory
        self._listings: dict[str, set[str]] = {}  # by directory
        self._collected_ns = time.time_ns()

    def watch_document(self, path: str) -> None:
        """Watch a file's content, or a directory's listing."""
        if not path or path in self._paths or path in self._listings:
            return
        if Path(path).is_dir():
            self._listings[path] = set(_list_names(path))
        else:
            self._paths.add(path)
            self._store_versions([path])

    def watch_names(self, names: Iterable[str], directories: Iterable[str]) -> None:
        """Watch the files that a file dialog may derive from `names`, with any suffix."""
        paths = {
            Path(directory, expand_path(name))
            for directory in directories
            for name in names
            if 0 < len(name) <= MAX_NAME_CHARS and name.isprintable()
        }
        for path in paths:
            stems = self._stems.setdefault(str(path.parent), set())
            if new_stems := {path.name, path.stem} - stems:
                stems |= new_stems
                self._store_versions(self._list_matching_paths(str(path.parent), new_stems))

    def collect_changes(self) -> tuple[list[str], list[str]]:
        """Return the paths that were saved and those that were removed since the last call."""
        paths, self._collected_ns = set(self._paths), time.time_ns()
        for directory, stems in self._stems.items():
            paths.update(self._list_matching_paths(directory, stems))
        versions = {path: version for path in paths if (version := read_file_version(path))}
        saved = {path for path, version in versions.items() if version != self._versions.get(path)}
        self._versions, removed = versions, set[str]()
        for directory, old_names in self._listings.items():
            self._listings[directory] = names = set(_list_names(directory))
            saved.update(str(Path(directory, name)) for name in names - old_names)
            removed.update(str(Path(directory, name)) for name in old_names - names)
        return sorted(saved), sorted(removed)

    def _store_versions(self, paths: Iterable[str]) -> None:
        """A file that was modified since the last collection, as by Save As, counts as saved by the next."""
        for path in paths:
            version = read_file_version(path)
            if version and not self._collected_ns < version.modified_ns <= time.time_ns():
                self._versions.setdefault(path, version)

    @staticmethod
    def _list_matching_paths(directory: str, stems: set[str]) -> list[str]:
        names = (name for name in _list_names(directory) if {name, Path(name).stem} & stems)
        return [str(Path(directory, name)) for name in names]
