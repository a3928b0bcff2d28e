"""Lists and searches files, and formats the results for a model. All I/O is blocking."""

import contextlib
import fnmatch
import itertools
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from app.mcp.files.access_policy import PathAccessPolicy
from app.protocol.errors import DeskhandError, InvalidInputError, NotFoundError
from app.system.file_reading import format_path, is_inside, read_text, translate_os_errors, walk_files

PAGE_CHARS = 20_000
MAX_ENTRIES = 200
MAX_MATCHES = 80
MAX_MATCHES_PER_FILE = 5
SEARCH_TIMEOUT_SECONDS = 20


def list_directory(access_policy: PathAccessPolicy, raw_path: str, offset: int) -> str:
    if not raw_path and len(directories := access_policy.list_directories()) > 1:
        return "\n".join(["The granted folders:", *map(str, directories)])
    directory = access_policy.resolve_path(raw_path)
    with translate_os_errors(f"list {directory}"), os.scandir(directory) as scanned_entries:
        entries = sorted(scanned_entries, key=lambda entry: entry.name.casefold())
    end = offset + MAX_ENTRIES
    lines = [f"{directory} has {len(entries):,} entries.", *map(_format_entry, entries[offset:end])]
    return format_path("\n".join(lines)) + _format_continuation_hint(end, len(entries))


def read_page(text: str, offset: int) -> str:
    if offset and offset >= len(text):
        raise InvalidInputError(f"The offset is past the end: the file has {len(text):,} characters.")
    end = offset + PAGE_CHARS
    return text[offset:end] + _format_continuation_hint(end, len(text)) or "(The file is empty.)"


def search_files(
    access_policy: PathAccessPolicy, raw_path: str, name: str, text: str, stop_event: threading.Event
) -> str:
    if not name and not text:
        raise InvalidInputError("Give a name, a text, or both.")
    deadline = time.monotonic() + SEARCH_TIMEOUT_SECONDS
    lines: list[str] = []
    unreadable_count = 0
    for path, relative_path in _iterate_files(access_policy, raw_path):
        if len(lines) >= MAX_MATCHES or time.monotonic() > deadline or stop_event.is_set():
            lines.append("(The search stopped early. Narrow it to see the rest.)")
            break
        if not _matches_name(relative_path.casefold(), name.casefold()):
            continue
        try:
            lines += (
                itertools.islice(_find_matching_lines(path, text), MAX_MATCHES_PER_FILE)
                if text
                else [str(path)]
            )
        except DeskhandError, OSError:
            unreadable_count += 1
    note = (
        f"\n({unreadable_count:,} files were not searched, not being readable UTF-8 text.)"
        if unreadable_count
        else ""
    )
    return format_path("\n".join(lines) or "Nothing matches.") + note


def _iterate_files(access_policy: PathAccessPolicy, raw_path: str) -> Iterator[tuple[Path, str]]:
    for root in [access_policy.resolve_path(raw_path)] if raw_path else access_policy.list_directories():
        try:
            root.stat()  # exists() would hide the cause of any other OSError
        except FileNotFoundError:
            raise NotFoundError(f"There is no {root}.") from None
        if root.is_file():
            yield root, root.name
        elif not is_inside(root, access_policy.data_directory):
            for entry in walk_files(root, access_policy.data_directory):
                yield (path := Path(entry.path)), path.relative_to(root).as_posix()


def _matches_name(relative_path: str, pattern: str) -> bool:
    subject = relative_path if "/" in pattern else relative_path.rpartition("/")[2]
    # In fnmatch, * already matches separators, and **/ must also match zero directories.
    return pattern in subject or fnmatch.fnmatchcase(subject, pattern.replace("**/", "*"))


def _find_matching_lines(path: Path, text: str) -> Iterator[str]:
    search_text = text.casefold()
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if (index := line.casefold().find(search_text)) >= 0:
            yield f"{path}:{line_number}: {line[max(index - 80, 0) : index + 120].strip()}"


def _format_entry(entry: os.DirEntry[str]) -> str:
    with contextlib.suppress(OSError):  # the entry was deleted after the scan
        if entry.is_symlink():
            return f"{entry.name} (link)"
        if entry.is_dir():
            return f"{entry.name}/"
        stat_result = entry.stat()
        modified_at = time.strftime("%Y-%m-%d %H:%M", time.localtime(stat_result.st_mtime))
        return f"{entry.name} ({stat_result.st_size:,} bytes, {modified_at})"
    return entry.name


def _format_continuation_hint(end: int, total: int) -> str:
    return f"\n(There is more, up to {total:,}. Go on with offset={end}.)" if end < total else ""
