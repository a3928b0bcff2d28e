"""Restricts an agent's file access to the granted directories."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from app.protocol.errors import ConflictError, InvalidInputError
from app.system.file_names import sanitize_file_name
from app.system.file_reading import is_inside
from app.system.filesystem import expand_path


class PathAccessPolicy:
    def __init__(self, directories: Sequence[Path], data_directory: Path) -> None:
        self.configured_directories = directories
        self.data_directory = data_directory

    def list_directories(self) -> list[Path]:
        if not self.configured_directories:
            raise ConflictError("No folder is granted. The user can add one in Settings (files.folders).")
        return list(
            dict.fromkeys(Path(os.path.realpath(directory)) for directory in self.configured_directories)
        )

    def resolve_path(self, raw_path: str) -> Path:
        """Resolve the symlinks in `raw_path`. Raises ConflictError if the result is not accessible."""
        path = Path(os.path.realpath(self._make_absolute(raw_path)))
        self.find_granted_directory(path, raw_path)
        return path

    def resolve_entry(self, raw_path: str) -> Path:
        """Like `resolve_path`, but a symlink in the last component is returned instead of its target."""
        target, path = self.resolve_path(raw_path), self._make_absolute(raw_path)
        return self.resolve_path(str(path.parent)) / path.name if path.is_symlink() else target

    def find_granted_directory(self, path: Path, raw_path: str = "") -> Path:
        if is_inside(path, self.data_directory):
            raise ConflictError(f"{raw_path or path} is in Deskhand's own folder, which no agent may use.")
        for directory in self.list_directories():
            if is_inside(path, directory):
                return directory
        raise ConflictError(
            f"{raw_path or path} leads outside the granted folders: {self._format_directories()}."
        )

    def _make_absolute(self, raw_path: str) -> Path:
        if "\0" in raw_path:
            raise InvalidInputError("A path cannot hold a null character.")
        path, directories = expand_path(raw_path), self.list_directories()
        if not path.is_absolute() and len(directories) > 1:
            raise InvalidInputError(f"Give a full path, inside one of: {self._format_directories()}.")
        path = directories[0] / path
        # Resolving \\host\share is enough to make Windows authenticate to that host.
        if path.drive.startswith("\\\\") and not any(
            path.drive.lower() == directory.drive.lower() for directory in directories
        ):
            raise ConflictError(
                f"{raw_path} leads outside the granted folders: {self._format_directories()}."
            )
        return path

    def _format_directories(self) -> str:
        return ", ".join(map(str, self.list_directories()))


class OutputAccessPolicy(PathAccessPolicy):
    """Adds the downloads directory to the granted ones, and resolves a relative path in it."""

    def __init__(self, granted: PathAccessPolicy, downloads_directory: Path) -> None:
        super().__init__([downloads_directory], granted.data_directory)
        self._granted = granted
        self._downloads_directory = downloads_directory

    def list_directories(self) -> list[Path]:
        self.configured_directories = [self._downloads_directory, *self._granted.configured_directories]
        return super().list_directories()

    def find_granted_directory(self, path: Path, raw_path: str = "") -> Path:
        downloads_directory = self.list_directories()[0]
        if is_inside(path, downloads_directory) and not is_inside(self.data_directory, downloads_directory):
            return downloads_directory
        try:
            return super().find_granted_directory(path, raw_path)
        except ConflictError as error:
            raise ConflictError(f"{error} The user can grant one in Settings (files.folders).") from error

    def resolve_destination(self, raw_path: str) -> Path:
        """Return the path of a file to write, with a name that is valid on every platform."""
        if ".." in re.split(r"[/\\]", raw_path):
            raise InvalidInputError(f'The path {raw_path} cannot contain "..".')
        path = self._make_absolute(raw_path)
        existing_directory = next((parent for parent in path.parents if parent.is_dir()), path)
        new_names = map(sanitize_file_name, path.relative_to(existing_directory).parts)
        if not os.path.lexists(path):
            path = existing_directory.joinpath(*new_names)
        # A link in the last component is not followed, so that it cannot redirect the write.
        path = Path(os.path.realpath(path.parent)) / path.name
        self.find_granted_directory(path, raw_path)
        return path

    def _make_absolute(self, raw_path: str) -> Path:
        if not raw_path.strip():
            raise InvalidInputError("The path is empty.")
        return super()._make_absolute(str(self.list_directories()[0] / expand_path(raw_path)))
