"""Ranks short texts by their similarity to a query, with the embedding model if one is configured."""

import asyncio
import itertools
import logging
from collections.abc import Sequence

from app.config.settings import Settings
from app.models.model import ModelError
from app.system.background_tasks import BackgroundTasks
lazy from app.models.embeddings import BATCH_SIZE, EmbeddingClient, Vectors

log = logging.getLogger(__name__)
RANKING_TIMEOUT_SECONDS = 3  # the longest that a chat turn waits for one ranking


class SemanticRanker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._endpoint: tuple[str, str] | None = None
        self._vectors_by_text: dict[str, Vectors] = {}  # from `_endpoint`; queries are not cached
        self._background = BackgroundTasks()
        self._request: asyncio.Task[list[int]] | None = None

    async def rank_texts(self, query: str, texts: Sequence[str]) -> list[int]:
        """Return the indices of `texts`, most similar first, or [] if the model is absent, failing or slow.

        A request that outlasts RANKING_TIMEOUT_SECONDS continues in the background and fills the cache.
        """
        endpoint = self._settings.get_embedding_endpoint()
        if not endpoint or not query.strip() or (self._request and not self._request.done()):
            return []
        if endpoint != self._endpoint:
            self._endpoint, self._vectors_by_text = endpoint, {}
        request = self._request = self._background.start_task(self._request_ranking(endpoint, query, texts))
        await asyncio.wait([request], timeout=RANKING_TIMEOUT_SECONDS)
        return request.result() if request.done() and not request.cancelled() else []

    async def cancel_requests(self) -> None:
        await self._background.cancel_all()

    async def _request_ranking(
        self, endpoint: tuple[str, str], query: str, texts: Sequence[str]
    ) -> list[int]:
        # The lambda resolves the lazy import of numpy and ollama off the event loop.
        client = await asyncio.to_thread(lambda: EmbeddingClient(*endpoint))
        timeout_seconds, cache = self._settings.limits.model_seconds, self._vectors_by_text
        try:
            [query_vector] = await client.embed_texts([query], timeout_seconds)
            # A vector of another length comes from a model that has been replaced under the same name.
            missing = [text for text in texts if len(cache.get(text, ())) != len(query_vector)]
            for batch in itertools.batched(missing, BATCH_SIZE, strict=False):
                cache.update(zip(batch, await client.embed_texts(batch, timeout_seconds), strict=True))
            return sorted(range(len(texts)), key=lambda index: -float(cache[texts[index]] @ query_vector))
        except (ModelError, ValueError) as error:  # ValueError: the vectors differ in length
            log.warning("Ranking by keywords only, because embedding failed: %s", error)
            return []
        finally:
            await client.close_connection()
