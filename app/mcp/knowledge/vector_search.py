"""Semantic search of passages, with an embedding model in Ollama.

Only each vector's sign bits are held in memory, at 1/32 of its size. Their Hamming distance selects
candidates, which are then reranked with the full vectors.
"""

import json
import sqlite3
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from app.mcp.knowledge.text_search import MAX_CANDIDATES, PATH_FILTER_SQL
from app.models.embeddings import BATCH_SIZE, EmbeddingClient, Vectors
from app.store.lazy_database import LazyDatabase

MAX_RERANKED = 500
QUERY_TIMEOUT_SECONDS = 10


class VectorIndex:
    def __init__(self, model: str, url: str, timeout: float) -> None:
        self._model, self._timeout = model, timeout
        self._client = EmbeddingClient(model, url)
        self._data_version = -1
        self._passage_ids: NDArray[np.int64] = np.empty(0, np.int64)
        self._signs: NDArray[np.uint8] = np.empty((0, 0), np.uint8)

    async def embed_missing_passages(
        self, database: LazyDatabase, on_progress: Callable[[int, int], None]
    ) -> None:
        """Embed the passages that have no vector for this model."""
        missing_rows = await database.execute_query(
            """SELECT id FROM passages WHERE id NOT IN (SELECT passage FROM vectors WHERE model = ?)
            AND NOT listing""",
            self._model,
        )
        for index in range(0, len(missing_rows), BATCH_SIZE):
            on_progress(index, len(missing_rows))
            rows = await database.execute_query(
                "SELECT id, heading, text FROM passages WHERE id IN (SELECT value FROM json_each(?))",
                json.dumps([row[0] for row in missing_rows[index : index + BATCH_SIZE]]),
            )
            vectors = await self._client.embed_texts(
                [f"{row['heading']}\n{row['text']}" for row in rows], self._timeout
            )
            await database.run_transaction(partial(self._save_vectors, [row["id"] for row in rows], vectors))

    async def rank_passages(self, database: LazyDatabase, query: str, path: str) -> list[int]:
        [vector] = await self._client.embed_texts([query], QUERY_TIMEOUT_SECONDS)
        return await database.run_transaction(partial(self._find_nearest, vector, path))

    async def close_client(self) -> None:
        await self._client.close_connection()

    def _save_vectors(
        self, passage_ids: Sequence[int], vectors: Vectors, connection: sqlite3.Connection
    ) -> None:
        connection.executemany(
            "REPLACE INTO vectors VALUES (?, ?, ?, ?)",
            (
                (passage_id, self._model, np.packbits(vector > 0).tobytes(), vector.astype("<f2").tobytes())
                for passage_id, vector in zip(passage_ids, vectors, strict=True)
            ),
        )

    def _find_nearest(self, vector: Vectors, path: str, connection: sqlite3.Connection) -> list[int]:
        self._load_signs(connection, len(query_signs := np.packbits(vector > 0)))
        passage_ids, signs = self._passage_ids, self._signs
        if path:
            allowed_rows = connection.execute(f"SELECT id FROM passages WHERE id {PATH_FILTER_SQL}", (path,))
            mask = np.isin(passage_ids, [row[0] for row in allowed_rows])
            passage_ids, signs = passage_ids[mask], signs[mask]
        if len(passage_ids) > MAX_RERANKED:
            distances = np.bitwise_count(signs ^ query_signs).sum(axis=1, dtype=np.uint16)
            passage_ids = passage_ids[np.argpartition(distances, MAX_RERANKED)[:MAX_RERANKED]]
        rows = connection.execute(
            "SELECT passage, vector FROM vectors WHERE passage IN (SELECT value FROM json_each(?))",
            (json.dumps(passage_ids.tolist()),),
        ).fetchall()
        full_vectors = np.frombuffer(b"".join(row[1] for row in rows), "<f2").reshape(len(rows), len(vector))
        return [
            rows[index][0]
            for index in np.argsort(-(full_vectors.astype(np.float32) @ vector))[:MAX_CANDIDATES]
        ]

    def _load_signs(self, connection: sqlite3.Connection, byte_count: int) -> None:
        version = connection.execute("PRAGMA data_version").fetchone()[0]
        if version != self._data_version or self._signs.shape[1] != byte_count:
            rows = connection.execute(
                "SELECT passage, signs FROM vectors WHERE model = ? AND length(signs) = ?",
                (self._model, byte_count),
            ).fetchall()
            self._passage_ids = np.array([row[0] for row in rows], np.int64)
            self._signs = np.frombuffer(b"".join(row[1] for row in rows), np.uint8).reshape(
                len(rows), byte_count
            )
            self._data_version = version
