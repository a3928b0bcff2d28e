"""Selects the tools that a chat message may refer to, within a token budget."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from app.models.model import ToolSpec
from app.models.semantic_ranker import SemanticRanker
from app.store.keyword_index import Document, KeywordIndex, get_excerpts

FUSION_OFFSET = 10  # `k` of reciprocal rank fusion; small, so that the best of either ranking is selected


class Candidate(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def document(self) -> Document: ...


class ToolRanker[T: Candidate]:
    """The constructor blocks."""

    def __init__(self, candidates: Sequence[T]) -> None:
        self._candidates = candidates
        self._token_counts = [candidate.spec.token_count for candidate in candidates]
        self._keyword_index = KeywordIndex([candidate.document for candidate in candidates])

    def exceeds_budget(self, token_budget: int) -> bool:
        return sum(self._token_counts) > token_budget

    async def select_with_embeddings(
        self, semantic_ranker: SemanticRanker, text: str, context: Sequence[str], token_budget: int
    ) -> list[T]:
        semantic_ranking: list[int] = []
        if self.exceeds_budget(token_budget):
            descriptions = [candidate.spec.description for candidate in self._candidates]
            semantic_ranking = await semantic_ranker.rank_texts("\n".join(get_excerpts(text)), descriptions)
        return self.select_candidates(text, context, token_budget, semantic_ranking)

    def select_candidates(
        self, text: str, context: Sequence[str], token_budget: int, semantic_ranking: Sequence[int] = ()
    ) -> list[T]:
        """Return all candidates if they fit, or else the best first. The first may exceed `token_budget`."""
        if not self.exceeds_budget(token_budget):
            return list(self._candidates)
        scores: defaultdict[int, float] = defaultdict(float)
        for ranking in (self._keyword_index.rank_documents(text, context), semantic_ranking):
            for rank, index in enumerate(ranking):
                scores[index] += 1 / (FUSION_OFFSET + rank)
        selected: list[T] = []
        for index in sorted(scores, key=lambda index: -scores[index]):
            if self._token_counts[index] <= token_budget or not selected:
                token_budget -= self._token_counts[index]
                selected.append(self._candidates[index])
        return selected
