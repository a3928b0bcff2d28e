"""Marks the part of a file action's path that is the same on every run."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from app.routines.compiler.traced_actions import FILE_TOOLS, TracedAction

_ABSOLUTE_DIRECTORY = re.compile(r"(?:[/\\~]|[A-Za-z]:)(?:.*[/\\])?")


def mark_constant_directories(actions: Sequence[TracedAction], request: str) -> None:
    """Set each path's `constant_prefix`, so that no word or number in its directory is taken for a value."""
    download_output = ""
    for action in actions:
        if action.step.tool == "save_download":
            _keep_download_name(action, download_output, request)
        if action.trace.effect.download:
            download_output = action.step.output
        if action.step.tool in FILE_TOOLS:
            path_count = 2 if action.step.tool == "move_file" else 1
            for part in (action.parts or [action])[:path_count]:
                part.constant_prefix = _find_constant_prefix(part.text, request)


def _keep_download_name(action: TracedAction, download_output: str, request: str) -> None:
    """A download that keeps the site's name for it needs only a directory."""
    name = PurePath(path := action.text).name
    if name not in request and re.search(rf"[/\\]{re.escape(name)}(?!\S)", download_output):
        action.step = action.step.model_copy(update={"arguments": {"path": path.removesuffix(name) or "./"}})


def _find_constant_prefix(path: str, request: str) -> str:
    """Return the longest directory of `path` that `request` names, or else its whole absolute directory."""
    if path.endswith(("/", "\\")):
        return path
    if path in request or not (directory := _ABSOLUTE_DIRECTORY.match(path)):
        return ""
    separators = re.finditer(r"(?<=\w)[/\\]", path)
    ends = (
        match.end()
        for match in separators
        if re.search(rf"{re.escape(path[: match.start()])}(?![/\\]?\w)", request)
    )
    return path[: max(ends, default=directory.end())]
