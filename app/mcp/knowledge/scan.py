"""Finds the documents in the indexed directories. All functions are blocking."""

import functools
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from app.mcp.knowledge.file_types import get_file_type
from app.mcp.knowledge.index import compute_signature
from app.system.file_reading import format_path, is_inside, walk_files


@dataclass
class ScanResult:
    signatures: dict[str, str] = field(default_factory=dict)  # by path
    errors: dict[str, str] = field(default_factory=dict)  # by path


def scan_directories(
    directories: Sequence[Path], data_directory: Path, exclude: Sequence[str], stop_event: threading.Event
) -> ScanResult:
    result = ScanResult()

    def record_error(path: Path, error: OSError) -> None:
        result.errors[format_path(path)] = format_path(f"Cannot read {path}: {error.strerror}.")

    for directory in directories:
        if is_inside(directory, data_directory):
            result.errors[str(directory)] = (
                f"{directory} is in Deskhand's own folder, which is never indexed."
            )
            continue
        for entry in walk_files(
            directory, data_directory, _EntryFilter(directory, exclude, stop_event).is_excluded, record_error
        ):
            if (path := format_path(entry.path)) != entry.path:
                result.errors[path] = f"The name of {path} is not valid text. Rename it."
                continue
            try:
                result.signatures[path] = compute_signature(entry.stat())
            except OSError as error:
                record_error(Path(path), error)
    return result


class _EntryFilter:
    def __init__(self, directory: Path, exclude: Sequence[str], stop_event: threading.Event) -> None:
        self._root_prefix = os.path.join(directory, "")  # noqa: PTH118 (with a separator at its end)
        self._exclude = _compile_patterns(exclude)
        self._stop_event = stop_event
        self._get_ignore_rules = functools.cache(self._load_ignore_rules)

    def is_excluded(self, entry: os.DirEntry[str]) -> bool:
        is_directory = entry.is_dir(follow_symlinks=False)
        if self._stop_event.is_set() or not (is_directory or get_file_type(entry.name)):
            return True
        if is_directory and os.access(Path(entry.path, "pyvenv.cfg"), os.F_OK):
            return True
        relative_path = entry.path[len(self._root_prefix) :].replace(os.sep, "/")
        path = relative_path + "/" * is_directory
        if self._exclude.match_file(path):
            return True
        for prefix_length, rules in self._get_ignore_rules(relative_path.rpartition("/")[0]):
            if (is_ignored := rules.check_file(path[prefix_length:]).include) is not None:
                return is_ignored
        return False

    def _load_ignore_rules(self, directory: str) -> list[tuple[int, GitIgnoreSpec]]:
        """Return (prefix length, rules) for each .gitignore that applies to `directory`, nearest first."""
        parent_rules = self._get_ignore_rules(directory.rpartition("/")[0]) if directory else []
        file = Path(self._root_prefix, directory, ".gitignore")
        if not (os.access(file, os.R_OK) and file.is_file()):
            return parent_rules
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        return [(len(directory) + bool(directory), _compile_patterns(lines)), *parent_rules]


def _compile_patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    def is_valid_pattern(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError, re.error:  # git also ignores an invalid pattern
            return False
        return True

    return GitIgnoreSpec.from_lines(filter(is_valid_pattern, lines))
