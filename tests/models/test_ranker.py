"""Tool selection by keywords, and with an embedding model behind Ollama's HTTP API."""

import asyncio
import json
import threading

import pytest

from app.config.settings import ConfigFile, Environment, Settings
from app.models import semantic_ranker as semantic_ranker_module
from app.models.semantic_ranker import SemanticRanker
from app.routines.retrieval import RoutineCandidate, rank_routines
from app.routines.schema import Routine
from tests.support.servers import Response

ROUTINES = [
    Routine(
        name=name, channel="browser_use", request=request, steps=[{"do": "navigate", "url": "https://a.test"}]
    )
    for name, request in {
        "soup": "Order the soup of the day",
        "garage": "Book the automobile in for repair",
        "Rechnungen": "Alle Rechnungen herunterladen",
        "天气": "查看明天的天气",
    }.items()
]
CANDIDATES = list(map(RoutineCandidate.from_routine, ROUTINES))
TOKEN_BUDGET = max(candidate.spec.token_count for candidate in CANDIDATES)


class EmbeddingServer:
    def __init__(self, site):
        self.site, self.embedded_texts, self.padding = site, [], []
        self.may_respond = threading.Event()
        self.may_respond.set()
        site.add_page("/api/embed", self.embed_texts)

    def embed_texts(self, _):
        texts = json.loads(self.site.posts[-1])["input"]
        self.embedded_texts += texts
        self.may_respond.wait(10)
        vectors = [[1 if "car" in text or "automobile" in text else -1, 1, *self.padding] for text in texts]
        return Response(json.dumps({"embeddings": vectors}))


@pytest.fixture
def server(site):
    return EmbeddingServer(site)


@pytest.fixture
async def select_names(site, monkeypatch):
    monkeypatch.setattr(semantic_ranker_module, "RANKING_TIMEOUT_SECONDS", 20)
    config = ConfigFile(knowledge={"embedding_model": "tiny", "embedding_url": site.url})
    semantic_ranker = SemanticRanker(Settings(config, Environment()))

    async def select_routine_names(text, token_budget=TOKEN_BUDGET):
        selected = await rank_routines(semantic_ranker, ROUTINES, text, (), token_budget)
        return [candidate.routine.name for candidate in selected]

    yield select_routine_names
    await semantic_ranker.cancel_requests()


@pytest.mark.parametrize(
    ("text", "context", "expected"),
    [
        ("Any soups today?", [], ["soup"]),
        ("Hol die Rechnung", [], ["Rechnungen"]),
        ("今天天气怎么样", [], ["天气"]),
        ("Once more", ["Book the repair"], ["garage"]),
        ("Hello", [], []),
    ],
)
async def test_routines_are_ranked_by_keywords(text, context, expected):
    unconfigured_ranker = SemanticRanker(Settings(ConfigFile(), Environment()))
    selected = await rank_routines(unconfigured_ranker, ROUTINES, text, context, TOKEN_BUDGET)
    assert [candidate.routine.name for candidate in selected] == expected


async def test_embeddings_match_a_synonym_and_descriptions_are_cached(server, select_names):
    assert await select_names("My car stalls") == ["garage"]
    server.embedded_texts.clear()
    assert await select_names("The car again") == ["garage"]
    assert server.embedded_texts == ["The car again"]


async def test_cache_is_refreshed_when_the_vector_length_changes(server, select_names):
    await select_names("My car stalls")
    server.padding = [0]
    assert await select_names("My car stalls") == ["garage"]


async def test_no_request_is_sent_when_all_candidates_fit(server, site, select_names):
    assert len(await select_names("My car stalls", token_budget=10_000)) == len(ROUTINES)
    assert not site.posts


@pytest.mark.parametrize(
    ("body", "status"), [('{"error": "x"}', 404), ('{"error": "x"}', 500), ("<html>", 200)]
)
async def test_failed_embedding_falls_back_to_keywords(site, select_names, body, status):
    site.add_page("/api/embed", Response(body, status))
    assert await select_names("Soup in my car") == ["soup"]


async def test_remote_model_receives_no_text(server, site, select_names):
    site.add_page("/api/show", Response(json.dumps({"remote_host": "https://a.test", "model_info": {}})))
    assert await select_names("Soup in my car") == ["soup"]
    assert not server.embedded_texts


async def test_slow_model_falls_back_to_keywords_until_it_responds(server, select_names, monkeypatch):
    monkeypatch.setattr(semantic_ranker_module, "RANKING_TIMEOUT_SECONDS", 0.05)
    server.may_respond.clear()
    assert await select_names("Soup in my car") == ["soup"]
    server.may_respond.set()
    monkeypatch.setattr(semantic_ranker_module, "RANKING_TIMEOUT_SECONDS", 20)
    async with asyncio.timeout(20):
        while not (names := await select_names("My car stalls")):
            await asyncio.sleep(0.01)
    assert names == ["garage"]
