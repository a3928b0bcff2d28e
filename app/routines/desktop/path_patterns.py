"""Turns the paths of a recorded task into parameters and patterns."""

from collections.abc import Mapping
from pathlib import Path

from app.routines.desktop.parameters import ParameterSource, generalize_exactly
from app.screens.matching import templates


class PathPatterns:
    """A path keeps the pattern of the step that first opened or typed it."""

    def __init__(self, parameters: ParameterSource) -> None:
        self._parameters = parameters
        self._patterns: dict[Path, str] = {}

    def add_parameters(self, hints_by_path: Mapping[str, str]) -> None:
        """Add a parameter for each path that the request names, in full or by its file name."""
        for path in sorted(hints_by_path, key=len, reverse=True):  # a path contains its directory
            for mention in (path, Path(path).name) if Path(path).suffix else (path,):
                if self._parameters.find_name(mention):
                    break
                if self._parameters.is_unused(mention):
                    self._parameters.add_parameter(hints_by_path[path], mention)
                    break

    def register_pattern(self, path: str, pattern: str) -> None:
        self._patterns.setdefault(Path(path), pattern)

    def find_known_pattern(self, path: str | Path) -> str | None:
        name = self._parameters.find_name(str(path))
        return self._patterns.get(Path(path)) or (f"{{{name}}}" if name else None)

    def build_pattern(self, path: str) -> str:
        file = Path(path)
        pattern = self.find_known_pattern(path)
        if not pattern and (typed_pattern := self._find_pattern_without_suffix(file)):
            pattern = typed_pattern + templates.escape_template(file.suffix)
        name_pattern = generalize_exactly(file.name, self._parameters)
        return self._patterns.setdefault(file, pattern or self.join_pattern(file.parent, name_pattern))

    def join_pattern(self, directory: Path, name_pattern: str) -> str:
        """Unlike a file name, a directory's name may equal a parameter's value by chance."""
        if not directory.name:
            return str(directory / name_pattern)
        pattern = self.find_known_pattern(directory)
        pattern = pattern or self.join_pattern(directory.parent, templates.escape_template(directory.name))
        return str(Path(pattern, name_pattern))

    def build_output_pattern(self, path: str, document: str) -> str:
        """A file that was named after `document` by default is written as its suffix, such as ".pdf"."""
        file = Path(path)
        is_typed = self.find_known_pattern(path) or self._find_pattern_without_suffix(file)
        if is_typed or not file.suffix or file.stem != Path(document).stem:
            return self.build_pattern(path)
        suffix = templates.escape_template(file.suffix)
        return suffix if file.parent == Path(document).parent else self.join_pattern(file.parent, suffix)

    def _find_pattern_without_suffix(self, file: Path) -> str | None:
        """A file dialog adds the suffix to a name that is typed without one."""
        return self._patterns.get(file.with_suffix("")) if file.suffix else None
