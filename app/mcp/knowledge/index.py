"""The index schema, and functions that store and remove documents."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

from app.mcp.knowledge.parsers.document import Chunk
from app.store import fts_tokenizer

MIGRATIONS = [
    f"""
    CREATE TABLE folders (path TEXT PRIMARY KEY);
    CREATE TABLE documents (
        id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, name TEXT NOT NULL, signature TEXT NOT NULL,
        passages INTEGER NOT NULL, problem TEXT);
    CREATE INDEX documents_by_name ON documents (name);
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER NOT NULL, section INTEGER NOT NULL,
        heading TEXT NOT NULL, place TEXT NOT NULL, listing INTEGER NOT NULL, text TEXT NOT NULL);
    CREATE INDEX passages_by_document ON passages (document);
    CREATE VIRTUAL TABLE words USING fts5 (
        heading, body, listing, content = '', tokenize = '{fts_tokenizer.TOKENIZER}');
    CREATE TABLE anchors (
        document INTEGER, name TEXT, passage INTEGER NOT NULL, PRIMARY KEY (document, name)) WITHOUT ROWID;
    CREATE TABLE edges (
        passage INTEGER, relation TEXT, target TEXT, anchor TEXT,
        PRIMARY KEY (passage, relation, target, anchor)) WITHOUT ROWID;
    CREATE INDEX edges_by_target ON edges (target, anchor);
    CREATE TABLE classes (
        id INTEGER PRIMARY KEY, passage INTEGER NOT NULL, name TEXT NOT NULL, line INTEGER NOT NULL);
    CREATE INDEX classes_by_name ON classes (name COLLATE NOCASE);
    CREATE INDEX classes_by_passage ON classes (passage);
    CREATE TABLE bases (class INTEGER NOT NULL, module TEXT NOT NULL, name TEXT NOT NULL);
    CREATE INDEX bases_by_class ON bases (class);
    CREATE INDEX bases_by_name ON bases (name);
    CREATE TABLE vectors (
        passage INTEGER PRIMARY KEY, model TEXT NOT NULL, signs BLOB NOT NULL, vector BLOB NOT NULL);
    CREATE INDEX vector_signs ON vectors (model, signs);
    CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
        DELETE FROM edges WHERE passage = old.id;
        DELETE FROM bases WHERE class IN (SELECT id FROM classes WHERE passage = old.id);
        DELETE FROM classes WHERE passage = old.id;
        DELETE FROM vectors WHERE passage = old.id;
    END
    """
]


def compute_signature(stat_result: os.stat_result) -> str:
    """The ctime also detects a file whose mtime was restored, or that has become readable."""
    return f"{stat_result.st_size} {stat_result.st_mtime_ns} {stat_result.st_ctime_ns}"


def get_document_name(path: str) -> str:
    """Return the name by which a wiki link or an import refers to `path`."""
    file = Path(path)
    return (file.parent.name if file.stem == "__init__" else file.stem).casefold()


def store_document(
    connection: sqlite3.Connection,
    path: str,
    signature: str,
    chunks: Sequence[Chunk],
    error_message: str | None,
) -> None:
    remove_documents(connection, [path])
    name = get_document_name(path)
    document_id = connection.execute(
        "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?)",
        (path, name, signature, len(chunks), error_message),
    ).lastrowid
    passage_ids = [_store_passage(connection, document_id, chunk) for chunk in chunks]
    # Batched separately from other writes: FTS5 flushes its buffer whenever a statement opens a savepoint.
    connection.executemany(
        "INSERT INTO words (rowid, heading, body, listing) VALUES (?, ?, ?, ?)",
        (
            (passage_id, *_build_fts_columns(name, chunk.heading, chunk.text, chunk.listing))
            for passage_id, chunk in zip(passage_ids, chunks, strict=True)
        ),
    )


def remove_documents(connection: sqlite3.Connection, paths: Iterable[str]) -> None:
    for path in paths:
        if not (
            document_row := connection.execute(
                "SELECT id, name FROM documents WHERE path = ?", (path,)
            ).fetchone()
        ):
            continue
        document_id, name = document_row
        rows = connection.execute("SELECT * FROM passages WHERE document = ?", (document_id,)).fetchall()
        # The FTS5 table is contentless, so a delete must supply the original column values.
        connection.executemany(
            "INSERT INTO words (words, rowid, heading, body, listing) VALUES ('delete', ?, ?, ?, ?)",
            (
                (row["id"], *_build_fts_columns(name, row["heading"], row["text"], row["listing"]))
                for row in rows
            ),
        )
        connection.execute("DELETE FROM passages WHERE document = ?", (document_id,))
        connection.execute("DELETE FROM anchors WHERE document = ?", (document_id,))
        connection.execute("DELETE FROM documents WHERE id = ?", (document_id,))


def _store_passage(connection: sqlite3.Connection, document_id: int | None, chunk: Chunk) -> int | None:
    passage_id = connection.execute(
        "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (document_id, chunk.section, chunk.heading, chunk.place, chunk.listing, chunk.text),
    ).lastrowid
    connection.executemany(
        "INSERT OR IGNORE INTO anchors VALUES (?, ?, ?)",
        ((document_id, name, passage_id) for name in chunk.anchors),
    )
    # An index page or table of contents links to everything, so its links do not indicate relevance.
    edges = [] if chunk.listing else chunk.edges
    connection.executemany(
        "INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?)", ((passage_id, *edge) for edge in edges)
    )
    for definition in chunk.classes:
        cursor = connection.execute(
            "INSERT INTO classes VALUES (NULL, ?, ?, ?)", (passage_id, definition.name, definition.line)
        )
        connection.executemany(
            "INSERT INTO bases VALUES (?, ?, ?)", ((cursor.lastrowid, *base) for base in definition.bases)
        )
    return passage_id


def _build_fts_columns(name: str, heading: str, text: str, is_listing: bool) -> tuple[str, str, str]:
    title, body = (
        fts_tokenizer.tokenize_for_index(f"{name} {heading}"),
        fts_tokenizer.tokenize_for_index(text),
    )
    return ("", "", f"{title} {body}") if is_listing else (title, body, "")
