"""Edits values in a hand-maintained TOML file, preserving its comments, order and layout."""

import contextlib
import copy
import functools
import operator
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

lazy import tomlkit

from app.protocol.errors import InvalidInputError
from app.system.file_reading import decode_utf8, translate_os_errors
from app.system.filesystem import write_atomically

Key = tuple[str, ...]
Changes = Mapping[Key, Any]  # None removes the key; a callable maps the current value to the new one
_BOM = "\ufeff"
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'"""
    r"|(?P<comment>#[^\n]*)",
    re.DOTALL,
)


def read_source(path: Path) -> str:
    """Return the text of `path` with its BOM and line endings intact, or "" if it does not exist."""
    with translate_os_errors(f"read {path}"):
        try:
            return decode_utf8(path.read_bytes(), path)
        except FileNotFoundError:
            return ""


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_normalize_source(text))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}.{_get_syntax_hint(error)}") from error


def _get_syntax_hint(error: tomllib.TOMLDecodeError) -> str:
    """Return a hint for syntax errors that are hard to see in the reported line, or ""."""
    line = error.doc.split("\n")[error.lineno - 1]
    if re.search("[\u00a0\u3000\u2018\u2019\u201c\u201d]", line):
        return " That line has a curly quote or a special space. Type it again."
    return " Put a Windows path in single quotes." if "\\" in line else ""


def apply_changes(values: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    result = copy.deepcopy(dict(values))
    for (*parents, name), value in changes.items():
        table = result
        for parent in parents:
            child_table = table.get(parent, {}) if value is None else table.setdefault(parent, {})
            if not isinstance(table := child_table, dict):
                raise InvalidInputError(f"{parent} must be a table.")
        if (value := value(table.get(name)) if callable(value) else value) is None:
            table.pop(name, None)
        else:
            table[name] = value
    return result


def update_document(text: str, values: Mapping[str, Any]) -> str:
    """Return the TOML document `text` with the minimal edits that make it parse to `values`."""
    normalized = _normalize_source(text).removesuffix("\n") + "\n" if _normalize_source(text) else ""
    with contextlib.suppress(ValueError, KeyError, tomlkit.exceptions.TOMLKitError):
        # Deleting a table's last dotted key deletes the table. The second pass restores it.
        for _ in range(2):
            for key, value in _diff_tables(tomllib.loads(normalized), values):
                normalized = _restore_comments(normalized, _apply_change(normalized, key, value))
        # For some layouts, such as a table among dotted keys, tomlkit silently writes other values.
        if tomllib.loads(normalized) == values:
            return _BOM * text.startswith(_BOM) + (
                normalized.replace("\n", "\r\n") if "\r\n" in text else normalized
            )
    raise InvalidInputError(
        "This change cannot be made in the TOML file's layout. Edit the file by hand, "
        "or replace its dotted keys and inline tables with [table] headers."
    )


def write_source(path: Path, text: str) -> None:
    """Write `text` atomically. If `path` is a symbolic link, its target is replaced."""
    try:
        if path.exists() and not os.access(path, os.W_OK):
            raise InvalidInputError(f"Cannot write {path}: it is read-only.")
        write_atomically(path, text.encode())
    except UnicodeEncodeError as error:
        raise InvalidInputError("A value has characters that a TOML file cannot hold.") from error
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error


def _normalize_source(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix(_BOM))


def _diff_tables(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[Key, Any]]:
    """Yield each key that differs, with its value in `new`, or None if it was removed."""
    for name in {**new, **old}:
        old_value, new_value = old.get(name), new.get(name)
        if isinstance(old_value, dict) and isinstance(new_value, dict):
            yield from (((name, *key), value) for key, value in _diff_tables(old_value, new_value))
        elif old_value != new_value or type(old_value) is not type(new_value):
            yield (name,), new_value


def _apply_change(text: str, key: Key, value: Any) -> str:
    *parents, name = key
    document = tomlkit.parse(text)
    table: Any = functools.reduce(operator.getitem, parents, document)
    old_value = table.get(name)
    if value is None:
        del table[name]
    elif isinstance(old_value, list) and isinstance(value, list) and value[: len(old_value)] == old_value:
        old_value.extend(value[len(old_value) :])
    elif isinstance(value, str) and "\n" in value:
        table[name] = tomlkit.string(value, multiline="\r" not in value and value[0] != "\n")
    else:
        table[name] = value
    return document.as_string()


def _restore_comments(original: str, edited: str) -> str:
    """tomlkit deletes a key's comments with it. Insert them again, above the first line that differs."""
    before, after = (Counter(filter(None, _STRING_OR_COMMENT.findall(text))) for text in (original, edited))
    lines = edited.split("\n")
    pairs = enumerate(zip(original.split("\n"), lines, strict=False))
    index = next((index for index, (old_line, new_line) in pairs if old_line != new_line), len(lines) - 1)
    return "\n".join([*lines[:index], *(before - after).elements(), *lines[index:]])
