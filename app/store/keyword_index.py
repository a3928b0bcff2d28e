"""An in-memory BM25 index of tool descriptions, for ranking them against a chat message."""

import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import resources
from app.store import fts_tokenizer
from app.system.text import fold_case

EXCERPT_CHARS = 400  # from each end of a long message, since its middle is usually pasted content
CONTEXT_WEIGHT = 0.4  # of the surrounding messages
TOPIC_WEIGHT = 0.6  # of a topic in related_words.txt that lists one of the message's words
PREFIX_WEIGHT = 0.3
GROUP_WEIGHT = 0.5  # a document's share of its group's best score: a paraphrase often matches only the group
KEYWORD_SCORE = 4.0

_SCORES_QUERY = "SELECT rowid, -bm25(documents, 2, 1, 1) FROM documents WHERE documents MATCH ?"
_TOPICS_QUERY = "SELECT topic FROM topics WHERE topics MATCH ?"


@dataclass(frozen=True)
class Document:
    name: str
    description: str
    group_id: str = ""  # documents with the same non-empty id share part of their scores
    group_description: str = ""
    keywords: tuple[str, ...] = ()  # a non-ASCII one matches anywhere in a message, even inside a word


class KeywordIndex:
    """The constructor blocks; queries do not."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self._connection = connection = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, connection.close)
        tokenizer = f"tokenize='{fts_tokenizer.TOKENIZER}'"
        connection.execute(f"CREATE VIRTUAL TABLE documents USING fts5(name, body, parent, {tokenizer})")
        connection.execute(f"CREATE VIRTUAL TABLE topics USING fts5(topic UNINDEXED, words, {tokenizer})")
        self._non_ascii_topic_words: list[tuple[str, str]] = []
        for line in resources.read_text("related_words.txt").splitlines():
            if not line.startswith("#"):
                topic, words = line.split(": ")
                connection.execute("INSERT INTO topics VALUES (?, ?)", (topic, words))
                self._non_ascii_topic_words += ((word, topic) for word in words.split() if not word.isascii())
        self._indices_by_keyword: defaultdict[str, list[int]] = defaultdict(list)
        for index, document in enumerate(documents):
            columns = (document.name, document.description, document.group_description)
            connection.execute(
                "INSERT INTO documents (rowid, name, body, parent) VALUES (?, ?, ?, ?)",
                (index, *map(fts_tokenizer.tokenize_for_index, columns)),
            )
            for keyword in map(str.strip, document.keywords):
                if not keyword.isascii():
                    self._indices_by_keyword[fold_case(keyword)].append(index)

    def rank_documents(self, text: str, context: Sequence[str]) -> list[int]:
        """Return the indices of the documents that match `text` or `context`, best first."""
        scores = self._score_message(text)
        if len(text) <= EXCERPT_CHARS:  # a long message has enough exact terms
            for index, score in self._match_terms(_SCORES_QUERY, fts_tokenizer.tokenize_prefixes(text)):
                scores[index] += PREFIX_WEIGHT * score
        for message in context:
            for index, score in self._score_message(message).items():
                scores[index] += CONTEXT_WEIGHT * score
        group_scores: dict[str, float] = {}
        for index, score in scores.items():
            if group_id := self._documents[index].group_id:
                group_scores[group_id] = max(group_scores.get(group_id, 0), score)
        for index, document in enumerate(self._documents):
            if document.group_id in group_scores:
                scores[index] += GROUP_WEIGHT * group_scores[document.group_id]
        return sorted(scores, key=lambda index: (-scores[index], index))

    def _score_message(self, text: str) -> defaultdict[int, float]:
        excerpts = get_excerpts(text)
        terms = [term for excerpt in excerpts for term in fts_tokenizer.tokenize_query(excerpt)]
        folded = fold_case(" ".join(excerpts))
        topics = [topic for (topic,) in self._match_terms(_TOPICS_QUERY, terms)]
        topics += (topic for word, topic in self._non_ascii_topic_words if word in folded)
        scores = defaultdict[int, float](float, self._match_terms(_SCORES_QUERY, terms))
        for index, score in self._match_terms(_SCORES_QUERY, fts_tokenizer.tokenize_query(" ".join(topics))):
            scores[index] += TOPIC_WEIGHT * score
        for keyword, indices in self._indices_by_keyword.items():
            if keyword in folded:
                for index in indices:
                    scores[index] += KEYWORD_SCORE
        return scores

    def _match_terms(self, query: str, terms: Sequence[str]) -> list[Any]:
        expression = " OR ".join(dict.fromkeys(terms))
        return self._connection.execute(query, (expression,)).fetchall() if terms else []


def get_excerpts(text: str) -> list[str]:
    return [text[:EXCERPT_CHARS], text[-EXCERPT_CHARS:]] if len(text) > EXCERPT_CHARS else [text]
