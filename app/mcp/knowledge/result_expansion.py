"""Expands search results to adjacent passages, and along links, imports and base classes."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from app.mcp.knowledge.class_hierarchy import ClassResolver, ResolvedClass
from app.mcp.knowledge.index import get_document_name
from app.mcp.knowledge.text_search import Hit, load_hits
from app.store import fts_tokenizer

MAX_RELATED_PASSAGES = 4
MAX_EDGES = 12
_STEM_LENGTH = 5


def expand_results(
    connection: sqlite3.Connection, question: str, hits: Sequence[Hit]
) -> list[tuple[str, Hit]]:
    """Return the passages related to `hits` that best match `question`, each with its relation label."""
    graph = _PassageGraph(connection)
    relations: dict[int, tuple[int, str]] = {}
    for rank, hit in enumerate(hits, 1):
        for relation, passage_id in graph.find_neighbours(hit):
            relations.setdefault(passage_id, (rank, f"{relation} [{rank}]"))
    stems = [term.strip('"*')[:_STEM_LENGTH] for term in fts_tokenizer.tokenize_query(question)]

    def score_hit(hit: Hit) -> float:
        text = f"{hit.heading} {hit.text}".lower()
        return (1 + sum(stem in text for stem in stems)) / relations[hit.id][0]

    hit_texts = {hit.text for hit in hits}
    related = {hit.text: hit for hit in load_hits(connection, relations) if hit.text not in hit_texts}
    return [
        (relations[hit.id][1], hit)
        for hit in sorted(related.values(), key=score_hit, reverse=True)[:MAX_RELATED_PASSAGES]
    ]


class _PassageGraph:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._class_resolver = ClassResolver(connection)

    def find_neighbours(self, hit: Hit) -> Iterator[tuple[str, int]]:
        for find_related in (
            self._find_adjacent_passages,
            self._find_base_classes,
            self._find_outgoing_edges,
            self._find_incoming_edges,
        ):
            yield from islice(find_related(hit), MAX_EDGES)

    def _find_adjacent_passages(self, hit: Hit) -> Iterator[tuple[str, int]]:
        for passage_id in self._query_column(
            "SELECT id FROM passages WHERE id IN (?1 - 1, ?1 + 1) AND document = ?2 AND section = ?3",
            *(hit.id, hit.document, hit.section),
        ):
            yield "follows" if passage_id > hit.id else "precedes", passage_id

    def _find_base_classes(self, hit: Hit) -> Iterator[tuple[str, int]]:
        for child in self._class_resolver.list_passage_classes(hit.id):
            for base in self._class_resolver.list_bases(child):
                if isinstance(base, ResolvedClass):
                    yield "base class of", base.passage_id

    def _find_outgoing_edges(self, hit: Hit) -> Iterator[tuple[str, int]]:
        # A file's imports are stored on its first passage, and apply to all of its passages.
        rows = self._connection.execute(
            """SELECT relation, target, anchor FROM edges WHERE passage = ?1 UNION
            SELECT relation, target, anchor FROM edges
            WHERE passage = (SELECT min(id) FROM passages WHERE document = ?2) AND relation = 'import'""",
            (hit.id, hit.document),
        )
        for relation, target, anchor in rows.fetchall():
            if relation == "import":
                module, _, anchor = target.rpartition("/")
                if anchor not in hit.text:
                    continue
                path = self._class_resolver.resolve_module(
                    target, hit.path
                ) or self._class_resolver.resolve_module(module, hit.path)
            elif relation == "wiki":
                path = self._query_value("SELECT path FROM documents WHERE name = ? ORDER BY path", target)
            else:
                path = target
            if path and (passage_id := self._find_passage_id(path, anchor)):
                yield "imported by" if relation == "import" else "linked from", passage_id

    def _find_incoming_edges(self, hit: Hit) -> Iterator[tuple[str, int]]:
        anchors = self._query_column(
            "SELECT name FROM anchors WHERE document = ? AND passage = ?", hit.document, hit.id
        )
        if self._find_passage_id(hit.path, "") == hit.id:
            anchors.append("")
        for anchor in anchors:
            for passage_id in self._query_column(
                """SELECT passage FROM edges WHERE target IN (?, ?) AND anchor = ? AND relation != 'import'
                LIMIT ?""",
                *(hit.path, get_document_name(hit.path), anchor, MAX_EDGES),
            ):
                yield "links to", passage_id

    def _find_passage_id(self, path: str, anchor: str) -> Any:
        return self._query_value(
            """SELECT coalesce(
                (SELECT passage FROM anchors WHERE document = documents.id AND name = ?),
                (SELECT min(id) FROM passages WHERE document = documents.id))
            FROM documents WHERE path = ?""",
            *(anchor, path),
        )

    def _query_value(self, sql: str, *values: object) -> Any:
        return next(iter(self._query_column(sql, *values)), None)

    def _query_column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self._connection.execute(sql, values)]
