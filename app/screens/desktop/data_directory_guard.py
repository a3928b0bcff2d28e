"""Detects Deskhand's data directory in typed text, in window titles and in window content."""

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from app.screens.desktop.applications import is_file_manager
from app.screens.desktop.system import Window
from app.screens.desktop.tree import AccessibilityTree, normalize_label
from app.system.paths import AppPaths

# %NAME%, $env:NAME, ${env:NAME}, $NAME and ${NAME}
_VARIABLE_PATTERN = re.compile(r"%(\w+)%|\$\{?(?:env:)?(\w+)\}?", re.I)
_TITLE_SEPARATOR_PATTERN = re.compile(r" [-\u2013\u2014] ")


class DataDirectoryGuard:
    def __init__(self, paths: AppPaths) -> None:
        self._directory = _normalize_paths(str(paths.data_directory))
        self._directory_name = paths.data_directory.name.casefold()
        file_names = "|".join(re.escape(path.name) for path in (paths.runtime, paths.database, paths.log))
        self._file_name_pattern = re.compile(rf"(?<![\w.-])(?:{file_names})\b", re.I)
        runtime_info = paths.read_runtime_info()
        self._api_token = runtime_info.token if runtime_info else None

    def contains_path(self, text: str) -> bool:
        """Return True if `text` contains the path of the data directory, in any common notation."""
        text = _normalize_paths(text)
        return self._directory in text or self._directory in posixpath.normpath(text)

    def matches_title(self, window: Window) -> bool:
        """On Windows and macOS, a title usually has only the base name of a file or directory."""
        title = normalize_label(window.title)
        return bool(
            self.contains_path(title)
            or self._file_name_pattern.search(title)
            or (
                is_file_manager(window.program)
                and self._directory_name in _TITLE_SEPARATOR_PATTERN.split(title.casefold())
            )
        )

    def contains_api_token(self, tree: AccessibilityTree) -> bool:
        token = self._api_token
        return bool(token and any(token in node.name or token in node.value for node in tree.nodes))


def _normalize_paths(text: str) -> str:
    """Expand variables and `~`, and remove differences in quoting, separators and case."""
    variables = {name.casefold(): value for name, value in os.environ.items()}
    text = _VARIABLE_PATTERN.sub(
        lambda match: variables.get((match[1] or match[2]).casefold(), match[0]), text
    )
    text = re.sub(r"~(?=[/\\])", lambda _: str(Path.home()), unquote(text))
    text = re.sub(r"""["']|\\(?= )""", "", text)
    return re.sub(r"[/\\]+", "/", text).casefold()
