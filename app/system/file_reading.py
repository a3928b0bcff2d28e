"""Directory traversal and size-limited file reading. Blocking; call from a worker thread."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from app.protocol.errors import InvalidInputError, SizeLimitError

MAX_FILE_BYTES = 50 * 1024 * 1024
_GENERATED_DIRECTORIES = frozenset({"node_modules", "__pycache__"})


def is_inside(path: Path, directory: Path) -> bool:
    """Return True if `path` is in `directory`. Both must be resolved paths.

    File identity is compared too, because a case-insensitive file system has many paths for one directory.
    """
    if path.is_relative_to(directory):
        return True
    return any(_is_same_file(ancestor, directory) for ancestor in (path, *path.parents))


def walk_files(
    directory: Path,
    data_directory: Path,
    is_excluded: Callable[[os.DirEntry[str]], bool] = lambda _: False,
    on_error: Callable[[Path, OSError], None] = lambda *_: None,
) -> Iterator[os.DirEntry[str]]:
    """Yield the regular files under `directory`, skipping links, hidden names and `data_directory`."""
    pending_directories = [directory]
    while pending_directories:
        current_directory = pending_directories.pop()
        try:
            with os.scandir(current_directory) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            on_error(current_directory, error)
            continue
        for entry in entries:
            if (
                entry.name.startswith((".", "~$"))
                or entry.name in _GENERATED_DIRECTORIES
                or is_excluded(entry)
            ):
                continue
            if entry.is_file(follow_symlinks=False):
                yield entry
            elif entry.is_dir(follow_symlinks=False):
                child = Path(entry.path)
                # A Windows junction is reported as a directory, but resolves to another path.
                if Path(os.path.realpath(child)) == child and not _is_same_file(child, data_directory):
                    pending_directories.append(child)


def read_bytes(path: Path, max_bytes: int | None = None) -> bytes:
    file_status, max_bytes = path.stat(), max_bytes or MAX_FILE_BYTES
    if not stat.S_ISREG(file_status.st_mode):  # reading a pipe or a device may block forever
        raise InvalidInputError(
            f"{path} is {'a folder' if stat.S_ISDIR(file_status.st_mode) else 'not an ordinary file'}."
        )
    if file_status.st_size > max_bytes:
        raise SizeLimitError(f"{path} has {file_status.st_size:,} bytes; the limit is {max_bytes:,}.")
    return path.read_bytes()


def decode_utf8(content: bytes, path: Path) -> str:
    """Keep the byte order mark and line endings of `content`, which was read from `path`."""
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def read_text(path: Path, max_bytes: int | None = None) -> str:
    text = decode_utf8(read_bytes(path, max_bytes), path).removeprefix("\ufeff")
    if "\0" in text:
        raise InvalidInputError(f"{path} holds null characters, so it is not text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def format_path(path: str | Path) -> str:
    """Replace the undecodable bytes that a Linux path may contain, which JSON and SQLite reject."""
    return str(path).encode(errors="replace").decode()


@contextlib.contextmanager
def translate_os_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot {action}: {error.strerror or error}.") from error


def _is_same_file(first_path: Path, second_path: Path) -> bool:
    try:
        return first_path.samefile(second_path)
    except OSError:
        return False
