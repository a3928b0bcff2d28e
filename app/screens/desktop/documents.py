"""Determines which file a window shows. Every method is blocking."""

import contextlib
import os
import re
import time
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from urllib.request import url2pathname

import psutil

from app.screens.desktop.applications import is_file_manager
from app.screens.desktop.system import Window
from app.screens.desktop.tree import AccessibilityTree, normalize_label
from app.system.filesystem import expand_path

OPEN_FILES_CACHE_SECONDS = 1
MAX_TITLE_CHARS = 1000
# A title separates a file's name from the program's name and from marks such as "*" and "[Read-Only]".
_TITLE_START = r"(?:^[*\u2022\u25cf ]*| [-\u2013\u2014] )"
_TITLE_END = r"(?=\*?$|\*? [-\u2013\u2014:\u2022] |\*? ?\[|\*? \()"
_PATH_START = re.compile(rf"{_TITLE_START}(?=file://|/|~/|[A-Za-z]:\\)")
_NAME_AND_DIRECTORY = re.compile(r"[*\u2022 ]*(.+?) \(([~/].*)\)(?: - |$)")  # notes.txt (~/work) - gedit


class DocumentResolver:
    def __init__(self) -> None:
        self._known_paths: dict[Hashable, Path] = {}  # by window id; valid while the title shows the name
        self._open_files: dict[tuple[int, str], tuple[float, list[Path]]] = {}

    def remember_document(self, window: Window, path: Path) -> None:
        self._known_paths[window.id] = path

    def suggest_document(self, window: Window, path: Path) -> None:
        """Remember `path`, unless the document of `window` is already known."""
        self._known_paths.setdefault(window.id, path)

    def find_document(
        self, window: Window, windows: Sequence[Window], tree: AccessibilityTree | None = None
    ) -> Path | None:
        """Return the resolved path of the document of `window`, or of its owner if it is a dialog."""
        if window.kind == "dialog" or (tree and tree.is_dialog):
            owner = _find_owner(window, windows)
            return self.find_document(owner, windows) if owner else None
        known_paths = self._known_paths
        if window.id in known_paths and not is_named_in_title(known_paths[window.id], window):
            del known_paths[window.id]
        if path := _find_stated_path(window, tree):
            known_paths[window.id] = path
            return path
        candidates = self.list_open_documents(window)
        if (known_path := known_paths.get(window.id)) and (known_path in candidates or not candidates):
            return known_path
        if len(candidates) > 1:
            candidates -= {known_paths.get(other.id) for other in windows}
        if len(candidates) != 1:
            return None
        known_paths[window.id] = candidates.pop()
        return known_paths[window.id]

    def list_open_documents(self, window: Window) -> set[Path]:
        """Return the files that the process of `window` holds open, and that its title names."""
        key, now = (window.pid, window.title), time.monotonic()
        self._open_files = {key: entry for key, entry in self._open_files.items() if entry[0] > now}
        if key not in self._open_files:
            paths = []
            with contextlib.suppress(psutil.Error):
                paths = [Path(file.path) for file in psutil.Process(window.pid).open_files()]
            paths = [path for path in paths if is_named_in_title(path, window)]
            self._open_files[key] = now + OPEN_FILES_CACHE_SECONDS, paths
        return set(self._open_files[key][1])

    def invalidate_cache(self) -> None:
        self._open_files.clear()


def is_named_in_title(path: Path, window: Window) -> bool:
    """Return True if the title of `window` has the name of `path`. Windows and macOS may omit the suffix."""
    title = normalize_label(window.title)
    names = {path.name, path.stem} if os.name == "nt" or psutil.MACOS else {path.name}
    return any(
        name in title and re.search(rf"(?:{_TITLE_START}|[/\\]){re.escape(name)}{_TITLE_END}", title)
        for name in map(normalize_label, filter(None, names))
    )


def _find_owner(dialog: Window, windows: Sequence[Window]) -> Window | None:
    """A dialog that declares no owner belongs to the topmost main window of its process."""
    owners = {window.id: window.owner_id for window in windows}
    owner_id = dialog.owner_id
    for _ in windows:  # a dialog may be owned by another dialog
        owner_id = owners.get(owner_id) or owner_id
    main_windows = [window for window in windows if window.kind == "normal" and window.id != dialog.id]
    return next((window for window in main_windows if window.id == owner_id), None) or next(
        (window for window in main_windows if window.pid == dialog.pid), None
    )


def _find_stated_path(window: Window, tree: AccessibilityTree | None) -> Path | None:
    """Return the path that the title, the document element or a file manager's location field states."""
    texts = [tree.document_name if tree else "", window.title]
    # Checking a UNC path would make Windows authenticate to its host, and a web page can set a title.
    paths = [
        path
        for text in texts
        for path in _list_paths(text[:MAX_TITLE_CHARS])
        if path.is_absolute() and not path.drive.startswith("\\\\")
    ]
    is_expected_type = Path.is_file
    if is_file_manager(window.program):
        is_expected_type = Path.is_dir
        locations = (
            expand_path(node.value) for node in (tree.nodes if tree else ()) if node.role == "textbox"
        )
        paths += (path for path in locations if path.is_absolute() and is_named_in_title(path, window))
    return next((Path(os.path.realpath(path)) for path in paths if is_expected_type(path)), None)


def _list_paths(text: str) -> Iterator[Path]:
    """Yield the absolute paths that `text` may contain, longest first."""
    if match := _NAME_AND_DIRECTORY.match(text):
        yield expand_path(match[2]) / match[1]
    if start := _PATH_START.search(text):
        remainder = text[start.end() :]
        for end in reversed(list(re.finditer(_TITLE_END, remainder))):
            location = remainder[: end.start()]
            if location.startswith("file:///"):
                yield Path(url2pathname(location.removeprefix("file:")))
            yield expand_path(location.removeprefix("file://"))
