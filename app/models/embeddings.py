"""Embeddings from a local model in Ollama."""

import asyncio
from collections.abc import Sequence

import httpx
import numpy as np
import ollama
from numpy.typing import NDArray

from app.models.endpoint import build_response_error, has_cloud_tag
from app.models.model import ModelError
from app.models.ollama_client import create_client, fetch_model_details

BATCH_SIZE = 16
Vectors = NDArray[np.float32]


class EmbeddingClient:
    def __init__(self, model: str, url: str) -> None:
        self._model, self._url = model, url
        self._client = create_client(url)

    async def close_connection(self) -> None:
        await self._client.close()  # type: ignore[no-untyped-call]

    async def _require_local_model(self) -> None:
        """Checked before every request, since `ollama cp` can replace a model at any time."""
        try:
            is_remote = (
                has_cloud_tag(self._model) or (await fetch_model_details(self._url, self._model)).is_remote
            )
        except ollama.ResponseError as error:
            if error.status_code == 404:  # the embedding request reports a missing model
                return
            raise
        if is_remote:
            raise ModelError(
                f"Ollama forwards {self._model} to a remote host, which would receive the text of every "
                "indexed file. Set knowledge.embedding_model to a local model."
            )

    async def embed_texts(self, texts: Sequence[str], timeout_seconds: float) -> Vectors:
        """Return unit vectors, so that a dot product is the cosine similarity."""
        try:
            async with asyncio.timeout(timeout_seconds):
                await self._require_local_model()
                reply = await self._client.embed(self._model, texts, truncate=True)
            vectors = np.array(reply.embeddings, np.float32).reshape(len(texts), -1)
        except ollama.ResponseError as error:
            if error.status_code == 404:
                advice = f"Get it with `ollama pull {self._model}`."
                raise ModelError(f"Ollama does not have {self._model}. {advice}") from error
            raise build_response_error("Ollama", self._model, error.status_code, str(error.error)) from error
        except (ConnectionError, TimeoutError, httpx.HTTPError, ValueError, TypeError) as error:
            raise ModelError(f"Ollama is not giving embeddings at {self._url}. Is it running?") from error
        unit_vectors: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        return unit_vectors
