"""Verifies on disk that a step saved or removed its files."""

import os.path
import re
from collections.abc import Iterable
from pathlib import Path

from app.routines.desktop.document_checks import render_path
from app.routines.desktop.errors import DocumentMismatchError
from app.screens.desktop.tracing.files import FileVersion, read_file_version
from app.screens.document_locator import DocumentCheck
from app.screens.matching import templates
from app.screens.snapshot import quote_text


def list_saved_paths(check: DocumentCheck, values: templates.Values) -> list[str]:
    document, paths = Path(render_path(check.path or "", values)), []
    for pattern in check.saves:
        path = Path(render_path(pattern, values))
        if document.name and re.fullmatch(r"\.\w+", Path(pattern).name):
            path = document.parent / path.with_name(document.stem + path.name)
        paths.append(str(path))
    return paths


class FileVerifier:
    """Every method is blocking."""

    def __init__(self) -> None:
        self._initial_versions: dict[str, FileVersion | None] = {}
        self._polled_versions: dict[str, FileVersion | None] = {}

    def record_versions(self, paths: Iterable[str]) -> None:
        """Record the version that a save must change, unless one is recorded and not yet verified."""
        for path in paths:
            if path not in self._initial_versions:
                self._initial_versions[path] = read_file_version(path)

    def is_saved(self, path: str) -> bool:
        return read_file_version(path) not in (None, self._initial_versions.get(path))

    def require_changes(self, saved_paths: list[str], removed_paths: list[str]) -> None:
        """A file that is still being written differs between two calls, so the first call always raises."""
        previous_versions = self._polled_versions
        self._polled_versions = {path: read_file_version(path) for path in saved_paths}
        for path, version in self._polled_versions.items():
            if not self.is_saved(path):
                problem = "has not changed" if version else "does not exist"
                raise DocumentMismatchError(f"{quote_text(path)} should have been saved, but {problem}.")
            if version != previous_versions.get(path):
                raise DocumentMismatchError(f"{quote_text(path)} is still being written.")
        for path in removed_paths:
            if os.path.lexists(path):
                raise DocumentMismatchError(f"{quote_text(path)} should be gone, but still exists.")
        for path in saved_paths:
            self._initial_versions.pop(path, None)
