"""Parses source code. Python is split at its definitions, and its imports and classes are extracted."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from app.mcp.knowledge.parsers.document import ClassDefinition, ParsedDocument
from app.protocol.errors import InvalidInputError
from app.system.file_reading import read_text

MAX_MEAN_LINE_LENGTH = 1000
Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def parse_source(document: ParsedDocument) -> None:
    text = read_text(document.path)
    if len(text) > max(text.count("\n"), 10) * MAX_MEAN_LINE_LENGTH:
        raise InvalidInputError(f"{document.path} is minified or generated code.")
    document.add_text(text, "line 1")


def parse_python(document: ParsedDocument) -> None:
    text = read_text(document.path)
    try:
        tree = ast.parse(text)
    except SyntaxError, RecursionError:  # incomplete or newer syntax: index it as plain source
        return parse_source(document)
    lines = text.split("\n")
    imported_names: dict[str, str] = {}
    for module, alias, qualified_name in _iterate_imports(tree, document.path):
        document.next_chunk.edges.append(("import", module, ""))
        imported_names[alias] = qualified_name
    added_line_count = 0

    def add_lines_until(line: int) -> None:
        nonlocal added_line_count
        document.add_text("\n".join(lines[added_line_count:line]), added_line_count + 1)
        added_line_count = max(added_line_count, line)

    def visit_definitions(parent: ast.AST, level: int) -> None:
        for node in _iterate_definitions(parent):
            first_line = min(part.lineno for part in [node, *node.decorator_list])
            add_lines_until(first_line - 1)
            document.add_heading(level, node.name, first_line)
            if level == 1:
                document.next_chunk.anchors.append(node.name)
            if isinstance(node, ast.ClassDef):
                bases = [_resolve_base(base, imported_names) for base in node.bases]
                document.next_chunk.classes.append(ClassDefinition(node.name, node.lineno, bases))
                visit_definitions(node, level + 1)
            else:
                document.next_chunk.classes += [
                    ClassDefinition(
                        inner.name,
                        inner.lineno,
                        [_resolve_base(base, imported_names) for base in inner.bases],
                    )
                    for inner in ast.walk(node)
                    if isinstance(inner, ast.ClassDef)
                ]
            add_lines_until(node.end_lineno or first_line)
            document.add_heading(level, "")

    visit_definitions(tree, 1)
    return add_lines_until(len(lines))


def _iterate_definitions(parent: ast.AST) -> Iterator[Definition]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Definition):
            yield node
        elif not isinstance(node, ast.expr):  # such as an `if` or a `try` statement
            yield from _iterate_definitions(node)


def _iterate_imports(tree: ast.AST, path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield (possible module, bound name, qualified name) for each import in `tree`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top_package = alias.name.replace(".", "/"), alias.name.partition(".")[0]
                yield module, alias.asname or top_package, module if alias.asname else top_package
        elif isinstance(node, ast.ImportFrom):
            module = (node.module or "").replace(".", "/")
            if node.level:
                module = Path(os.path.normpath(path.joinpath(*[".."] * node.level, module))).as_posix()
            yield module, "", ""
            for alias in node.names:
                yield f"{module}/{alias.name}", alias.asname or alias.name, f"{module}/{alias.name}"


def _resolve_base(node: ast.expr, imported_names: dict[str, str]) -> tuple[str, str]:
    while isinstance(node, ast.Subscript):
        node = node.value
    first, *rest = (expression := ast.unparse(node)).split(".")
    if not expression.replace(".", "_").isidentifier():
        return "", expression
    if first not in imported_names:
        return "", [first, *rest][-1]
    module, _, name = "/".join([imported_names[first], *rest]).rpartition("/")
    return module, name
