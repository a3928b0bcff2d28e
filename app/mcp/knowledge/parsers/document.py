"""The format-independent document model: chunks under headings, with their references."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from app.protocol.limits import truncate_text

MAX_CHUNK_CHARS = 1200
MAX_HEADING_CHARS = 120
_ABSOLUTE_URL_PATTERN = re.compile(r"[A-Za-z][\w+.-]*:|[/\\]")
_SEPARATORS = ("\n\n", "\n", ". ", "。", " ")

# The target is a path for "link", a file name for "wiki", and a module for "import" (see ClassDefinition).
Relation = Literal["link", "wiki", "import"]

type Location = int | str  # a line number, or a label such as "page 3"


@dataclass
class ClassDefinition:
    """The module of a base is `a/b` for `a.b`, or empty if the base is not imported.

    For a relative import, it is the absolute path without `.py`.
    """

    name: str
    line: int
    bases: list[tuple[str, str]]  # module and name


@dataclass
class Chunk:
    heading: str
    section: int
    place: str  # "line 3", "page 2", "#anchor" or empty
    text: str = ""
    listing: bool = False  # mostly links, like a table of contents
    anchors: list[str] = field(default_factory=list)
    edges: list[tuple[Relation, str, str]] = field(default_factory=list)  # (relation, target, anchor)
    classes: list[ClassDefinition] = field(default_factory=list)


class ParsedDocument:
    """Builds chunks. Add anchors, edges and classes to `next_chunk` before adding their text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.next_chunk = Chunk("", 0, "")
        self._chunks: list[Chunk] = []
        self._heading_stack: list[tuple[int, str]] = []
        self._section_number = 0
        self._current_chunk: Chunk | None = None
        self._link_char_count = 0
        self._empty_heading_location: Location | None = None  # set while a heading has no text yet

    def add_heading(self, level: int, title: str, location: Location = "") -> None:
        title = " ".join(title.split())
        if self._heading_stack and level <= self._heading_stack[-1][0]:
            self._flush_empty_heading()
        self._heading_stack = [entry for entry in self._heading_stack if entry[0] < level]
        self._section_number += 1
        self._current_chunk, self._empty_heading_location = None, location if title else None
        if title:
            self._heading_stack.append((level, truncate_text(title, MAX_HEADING_CHARS)))
        if len(title) > MAX_HEADING_CHARS:
            self.add_text(title, location)

    def add_text(self, text: str, location: Location = "", link_char_count: int = 0) -> None:
        """`link_char_count` is the number of characters in `text` that are inside links."""
        for line_offset, fragment in _split_text(text):
            if self._current_chunk is None or len(self._current_chunk.text) + len(fragment) > MAX_CHUNK_CHARS:
                heading = " > ".join(title for _, title in self._heading_stack)
                self._current_chunk = Chunk(
                    heading, self._section_number, _format_location(location, line_offset)
                )
                self._chunks.append(self._current_chunk)
                self._link_char_count = 0
            chunk, next_chunk = self._current_chunk, self.next_chunk
            chunk.text += f"\n{fragment}" if chunk.text else fragment
            self._link_char_count += link_char_count * len(fragment) // len(text)
            chunk.listing = self._link_char_count > max(len(chunk.text) * 0.6, 100)
            chunk.anchors += next_chunk.anchors
            chunk.edges += next_chunk.edges
            chunk.classes += next_chunk.classes
            self.next_chunk, self._empty_heading_location = Chunk("", 0, ""), None

    def split_chunk(self, min_length: int = 0) -> None:
        """End the current chunk if it has at least `min_length` characters."""
        if self._current_chunk and len(self._current_chunk.text) >= min_length:
            self._current_chunk = None

    def add_link(self, url: str) -> None:
        if url and not _ABSOLUTE_URL_PATTERN.match(url):
            file, _, anchor = url.partition("#")
            file = unquote(file.partition("?")[0])
            target = os.path.normpath(f"{self.path.parent}/{file}") if file else str(self.path)
            self.next_chunk.edges.append(("link", target, unquote(anchor)))

    def finish_chunks(self) -> list[Chunk]:
        self._flush_empty_heading()
        return self._chunks

    def _flush_empty_heading(self) -> None:
        if self._empty_heading_location is not None:
            next_chunk, self.next_chunk = self.next_chunk, Chunk("", 0, "")
            self.add_text(self._heading_stack[-1][1], self._empty_heading_location)
            self.next_chunk = next_chunk


def _split_text(text: str) -> Iterator[tuple[int, str]]:
    """Yield (line offset, fragment) for fragments of `text` of at most MAX_CHUNK_CHARS characters."""
    start = line_offset = 0
    while start < len(text):
        end = start + MAX_CHUNK_CHARS
        if end < len(text):
            split_points = (
                (text.rfind(separator, start + MAX_CHUNK_CHARS // 2, end), len(separator))
                for separator in _SEPARATORS
            )
            end = next((index + width for index, width in split_points if index >= 0), end)
        fragment = text[start:end]
        if fragment.strip():
            yield line_offset + len(fragment) - len(fragment.lstrip("\n")), fragment.lstrip("\n").rstrip()
        start, line_offset = end, line_offset + fragment.count("\n")


def _format_location(location: Location, line_offset: int) -> str:
    return f"line {location + line_offset}" if isinstance(location, int) else location
