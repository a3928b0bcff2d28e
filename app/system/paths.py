"""Paths in the user's data directory. Imports little, because the CLI uses it."""

import contextlib
import json
import os
import stat
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import platformdirs

from app.protocol.errors import InvalidInputError
from app.system.filesystem import expand_path, write_atomically

_OWN_ENTRIES = ("*.db", "*.db-*", "deskhand.*", "config.toml", "browser", "routines", "profiles")


@dataclass(frozen=True)
class RuntimeInfo:
    """The contents of runtime.json: how to connect to the running app."""

    url: str
    token: str
    pid: int


class AppPaths:
    def __init__(self, data_directory: Path) -> None:
        self.data_directory = expand_path(data_directory).resolve()
        self.config = self.data_directory / "config.toml"
        self.database = self.data_directory / "deskhand.db"
        self.log = self.data_directory / "deskhand.log"
        self.lock = self.data_directory / "deskhand.lock"
        self.browser_profile = self.data_directory / "browser"
        self.first_run_marker = self.data_directory / "first-run-done"
        self.runtime = self.data_directory / "runtime.json"

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Path(os.environ.get("DESKHAND_HOME") or platformdirs.user_data_path("Deskhand", False)))

    def create_data_directory(self) -> None:
        try:
            self.data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._restrict_permissions()
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use {self.data_directory} as the data directory: {error.strerror}. "
                f"Check DESKHAND_HOME."
            ) from error

    def _restrict_permissions(self) -> None:
        """Remove group and other access from the directory and from Deskhand's own entries in it."""
        if sys.platform == "win32":  # the user profile's access control list is inherited
            return
        for path in (
            self.data_directory,
            *(path for pattern in _OWN_ENTRIES for path in self.data_directory.glob(pattern)),
        ):
            with contextlib.suppress(FileNotFoundError):  # a running app removes its temporary files
                status = path.stat()
                # A shared directory such as /tmp, or another user's, is not Deskhand's to change.
                is_own = status.st_uid == os.getuid() and not status.st_mode & stat.S_ISVTX
                if is_own and status.st_mode & 0o077:
                    path.chmod(stat.S_IMODE(status.st_mode) & ~0o077)
        self.log.touch(mode=0o600)

    def write_runtime_info(self, runtime_info: RuntimeInfo) -> None:
        self.runtime.unlink(missing_ok=True)
        write_atomically(self.runtime, json.dumps(asdict(runtime_info)).encode())

    def read_runtime_info(self) -> RuntimeInfo | None:
        try:
            return RuntimeInfo(**json.loads(self.runtime.read_bytes()))
        except OSError, ValueError, TypeError:
            return None
