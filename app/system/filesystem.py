"""Path expansion and atomic writes. Imports little, because the CLI uses it."""

import os
import shutil
from pathlib import Path


def expand_path(path: str | Path) -> Path:
    """Expand a leading `~` or `~user`. Unlike `Path.expanduser`, accept a name such as `~notes.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(
    path: Path, content: bytes, *, mode: int = 0o600, permissions_from: Path | None = None
) -> None:
    """Replace `path` with `content`, so that a crash or a full disk leaves the previous file intact.

    The file gets the permissions of `permissions_from` (by default `path`) if that exists, and otherwise
    `mode` less the umask. A symbolic link is followed. Blocking.
    """
    target = Path(os.path.realpath(path))
    source = permissions_from or target
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".deskhand-{os.urandom(6).hex()}")
    try:
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if source.exists():
                shutil.copymode(source, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
