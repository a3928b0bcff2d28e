"""Resolves Python imports to files, and base class names to classes, in the index."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from app.protocol.errors import NotFoundError

MAX_LINES = 150
_SELECT_CLASSES = """SELECT classes.id, classes.name, line, passage, path FROM classes
    JOIN passages ON passages.id = passage JOIN documents ON documents.id = document"""


@dataclass(frozen=True)
class ResolvedClass:
    id: int
    name: str
    line: int
    passage_id: int
    path: str

    def __str__(self) -> str:
        return f"{self.name} ({self.path}, line {self.line})"


class ClassResolver:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def format_hierarchy(self, name: str) -> str:
        *qualifiers, class_name = name.strip().split(".")
        candidates = self._find_by_name(class_name)
        candidates = [candidate for candidate in candidates if candidate.name == class_name] or candidates
        candidates = [
            candidate for candidate in candidates if "/".join(qualifiers) in Path(candidate.path).as_posix()
        ] or candidates
        lines = list(islice(self._format_classes(class_name, candidates), MAX_LINES + 1))
        if not lines:
            raise NotFoundError(f'No indexed Python file defines or extends a class "{name}".')
        return "\n".join([*lines[:MAX_LINES], "(There is more.)"] if len(lines) > MAX_LINES else lines)

    def list_passage_classes(self, passage_id: int) -> list[ResolvedClass]:
        return self._select_classes("passage = ?", passage_id)

    def list_bases(self, child: ResolvedClass) -> list[ResolvedClass | str]:
        """Return the bases of `child`. A base that is not in the index is returned as a dotted name."""
        rows = self._connection.execute("SELECT module, name FROM bases WHERE class = ?", (child.id,))
        return [
            self._resolve_base(child, module, name) or f"{module}/{name}".lstrip("/").replace("/", ".")
            for module, name in rows.fetchall()
        ]

    def resolve_module(self, module: str, importer: str) -> str | None:
        """Return the path of `module`. If several files match, choose the nearest to `importer`."""
        rows = self._connection.execute(
            "SELECT path FROM documents WHERE name = ?", (module.rpartition("/")[2].casefold(),)
        )
        files = [path for (path,) in rows.fetchall() if self._is_module(path, module)]
        importer_parents = set(Path(importer).parents)
        return max(files, key=lambda path: len(importer_parents & set(Path(path).parents)), default=None)

    def _is_module(self, path: str, module: str) -> bool:
        file = Path(path)
        stem = (file.parent if file.stem == "__init__" else file.with_suffix("")).as_posix()
        if file.suffix not in (".py", ".pyi", ".pyw") or not (stem == module or stem.endswith(f"/{module}")):
            return False
        # `import json` does not refer to a json.py inside a package.
        init_path = str(Path(stem.removesuffix(module), "__init__.py"))
        is_in_package = self._connection.execute(
            "SELECT 1 FROM documents WHERE path = ?", (init_path,)
        ).fetchone()
        return not is_in_package

    def _resolve_base(self, child: ResolvedClass, module: str, name: str) -> ResolvedClass | None:
        candidates = [
            candidate
            for candidate in self._find_by_name(name)
            if candidate.name == name and candidate != child
        ]
        if not candidates:
            return None
        file = self.resolve_module(module, child.path) if module else child.path
        files, seen = [file] if file else [], {file}
        for file in files:  # `file` may only re-export the name, as a package's __init__.py does
            if file_candidates := [candidate for candidate in candidates if candidate.path == file]:
                preceding_candidates = [
                    candidate
                    for candidate in file_candidates
                    if file != child.path or candidate.line < child.line
                ]
                return (preceding_candidates or file_candidates)[-1]
            for source in self._find_reexport_sources(file, name):
                if source not in seen:
                    seen.add(source)
                    files.append(source)
        return None

    def _find_reexport_sources(self, file: str, name: str) -> Iterator[str]:
        rows = self._connection.execute(
            """SELECT target FROM documents JOIN passages ON document = documents.id
            JOIN edges ON passage = passages.id WHERE path = ? AND relation = 'import'""",
            (file,),
        )
        for (target,) in rows.fetchall():
            module, _, imported = target.rpartition("/")
            if imported in (name, "*") and (source := self.resolve_module(module, file)):
                yield source

    def _format_classes(self, name: str, candidates: list[ResolvedClass]) -> Iterator[str]:
        for candidate in candidates:
            yield str(candidate)
            yield from _prepend_title("Inherits from", self._format_ancestors(candidate, 2, {candidate}))
            yield from _prepend_title(
                "Subclasses", self._format_descendants(candidate.name, candidate, 2, {candidate})
            )
        if not candidates and (
            children := list(islice(self._format_descendants(name, None, 2, set()), MAX_LINES))
        ):
            yield f"{name} (not in the index)"
            yield from _prepend_title("Subclasses", iter(children))

    def _format_ancestors(self, child: ResolvedClass, depth: int, seen: set[ResolvedClass]) -> Iterator[str]:
        for base in self.list_bases(child):
            yield f"{'  ' * depth}{base}{' (not in the index)' if isinstance(base, str) else ''}"
            if isinstance(base, ResolvedClass) and base not in seen:
                yield from self._format_ancestors(base, depth + 1, seen | {base})

    def _format_descendants(
        self, name: str, parent: ResolvedClass | None, depth: int, seen: set[ResolvedClass]
    ) -> Iterator[str]:
        for child in self._select_classes("classes.id IN (SELECT class FROM bases WHERE name = ?)", name):
            if child not in seen and (parent is None or parent in self.list_bases(child)):
                yield f"{'  ' * depth}{child}"
                yield from self._format_descendants(child.name, child, depth + 1, seen | {child})

    def _find_by_name(self, name: str) -> list[ResolvedClass]:
        return self._select_classes("classes.name = ? COLLATE NOCASE", name)

    def _select_classes(self, condition: str, value: object) -> list[ResolvedClass]:
        rows = self._connection.execute(f"{_SELECT_CLASSES} WHERE {condition} ORDER BY path, line", (value,))
        return [ResolvedClass(*row) for row in rows]


def _prepend_title(title: str, lines: Iterator[str]) -> Iterator[str]:
    first_line = next(lines, None)
    yield f"  {title}:{'' if first_line else ' none'}"
    if first_line:
        yield first_line
        yield from lines
