"""File names that are valid on every platform and replace no existing file."""

import itertools
import ntpath
import re
from collections.abc import Iterator
from pathlib import Path

MAX_NAME_BYTES = 200  # leaves room for a number below the usual limit of 255
# Direction overrides can make "fdp.exe" look like "exe.pdf".
_FORBIDDEN_CHARACTERS = re.compile(r'[\\/:*?"<>|\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]')


def replace_forbidden_characters(text: str) -> str:
    """Return `text` as part of one path component: with no separator, and no dot or space at either end."""
    return _FORBIDDEN_CHARACTERS.sub("_", text).strip(". ")


def sanitize_file_name(name: str, fallback: str = "_") -> str:
    name = replace_forbidden_characters(name) or fallback
    if len(name.encode()) > MAX_NAME_BYTES:
        suffix = _get_suffix(name)[:20]
        name = name.encode()[: MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix
    return f"_{name}" if ntpath.isreserved(name) else name


def iterate_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, and then "name (1).ext" and so on."""
    yield path
    suffix = _get_suffix(path.name)
    for number in itertools.count(1):
        yield path.with_name(f"{path.name.removesuffix(suffix)} ({number}){suffix}")


def reserve_path(path: Path, own_path: Path | None = None) -> Path:
    """Create an empty file at the first unused numbered variant of `path`. `own_path` counts as unused."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for candidate in iterate_numbered_paths(path):
        try:
            candidate.touch(exist_ok=False)
        except FileExistsError:
            if candidate != own_path:
                continue
        break
    return candidate


def _get_suffix(name: str) -> str:
    return "".join(Path(name).suffixes[-2:]) if ".tar." in name else Path(name).suffix
