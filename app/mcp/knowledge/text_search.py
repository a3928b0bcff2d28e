"""Full-text search of passages, and rank fusion with the results of vector search."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import Field, computed_field

from app.protocol.task import Record
from app.store import fts_tokenizer

MAX_CANDIDATES = 100
MAX_SCORED_PASSAGES = 8000
MAX_HITS_PER_DOCUMENT = 2
_FUSION_OFFSET = 60  # the usual constant of reciprocal rank fusion
PATH_FILTER_SQL = """IN (SELECT passages.id FROM documents JOIN passages ON document = documents.id
    WHERE instr(lower(replace(path, '\\', '/')), lower(replace(?, '\\', '/'))))"""


class Hit(Record):
    id: int = Field(exclude=True)
    document: int = Field(exclude=True)
    section: int = Field(exclude=True)
    signature: str = Field(exclude=True)
    path: str
    place: str
    heading: str
    text: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def source(self) -> str:
        location = self.place if self.place[:1] in ("", "#") else f", {self.place}"
        return f"{self.path}{location}{f' ({self.heading})' if self.heading else ''}"


def load_hits(connection: sqlite3.Connection, passage_ids: Iterable[int]) -> list[Hit]:
    """Return the hits in the order of `passage_ids`."""
    rows = connection.execute(
        """SELECT passages.*, documents.path, signature FROM json_each(?) AS wanted
        JOIN passages ON passages.id = wanted.value JOIN documents ON documents.id = document
        ORDER BY wanted.key""",
        (json.dumps(list(passage_ids)),),
    )
    return [Hit(**row) for row in rows]


def search_full_text(connection: sqlite3.Connection, query: str, path: str = "") -> list[int]:
    """Rank passages by BM25. Scoring is slow, so a large index scores only passages with a rare term."""
    terms = fts_tokenizer.tokenize_query(query)
    counts = {term: count for term in terms if (count := _count_matches(connection, term))}
    terms = sorted(counts, key=counts.__getitem__)
    total = 0
    rare_terms = [term for term in terms if path or (total := total + counts[term]) <= MAX_SCORED_PASSAGES]
    common_terms = terms[len(rare_terms) :]
    if not terms:
        return []
    if not rare_terms:
        all_terms_query = " AND ".join(terms)
        for match_query in (f"({all_terms_query}) AND heading: ({' OR '.join(terms)})", all_terms_query):
            if len(scores := _score_matches(connection, match_query, path)) >= MAX_CANDIDATES:
                return list(scores)
        rare_terms, common_terms = terms[:1], terms[1:]
    rare_terms_query = " OR ".join(rare_terms)
    scores = (
        _score_matches(connection, f"({rare_terms_query}) AND ({' OR '.join(common_terms)})", path)
        if common_terms
        else {}
    )
    scores |= _score_matches(
        connection,
        f"({rare_terms_query}) NOT ({' OR '.join(common_terms)})" if common_terms else rare_terms_query,
        path,
    )
    return sorted(scores, key=scores.__getitem__)[:MAX_CANDIDATES]


def merge_rankings(
    connection: sqlite3.Connection, rankings: Sequence[Sequence[int]], limit: int
) -> list[Hit]:
    """Fuse `rankings` without duplicate texts. A document's hits beyond MAX_HITS_PER_DOCUMENT rank last."""
    fused_scores: dict[int, float] = {}
    for ranking in rankings:
        for rank, passage_id in enumerate(ranking):
            fused_scores[passage_id] = fused_scores.get(passage_id, 0) - 1 / (_FUSION_OFFSET + rank)
    distinct_hits: dict[tuple[str, str], Hit] = {}
    for hit in load_hits(connection, sorted(fused_scores, key=fused_scores.__getitem__)):
        distinct_hits.setdefault((hit.heading, hit.text), hit)
    hit_counts: Counter[int] = Counter()

    def is_surplus(hit: Hit) -> bool:
        hit_counts[hit.document] += 1
        return hit_counts[hit.document] > MAX_HITS_PER_DOCUMENT

    return sorted(distinct_hits.values(), key=is_surplus)[:limit]


def _count_matches(connection: sqlite3.Connection, term: str) -> int:
    count: int = connection.execute("SELECT count(*) FROM words(?)", (term,)).fetchone()[0]
    return count


def _score_matches(connection: sqlite3.Connection, match_query: str, path: str) -> dict[int, float]:
    """Return BM25 scores, where lower is better. Headings have the highest weight, link lists the lowest."""
    rows = connection.execute(
        f"""SELECT rowid, bm25(words, 3, 1, 0.1) AS score FROM words(?)
        {f"WHERE +rowid {PATH_FILTER_SQL}" if path else ""} ORDER BY score LIMIT {MAX_CANDIDATES}""",
        (match_query, path) if path else (match_query,),
    )
    return dict(map(tuple, rows))
