import asyncio
import json
import os
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.mcp.knowledge import service as library
from app.mcp.knowledge import text_search
from app.mcp.knowledge.parsers import process as parser
from app.protocol.errors import ConflictError, InvalidInputError, NotFoundError
from app.store import fts_tokenizer
from tests.support.servers import Response


async def wait_for_index(harness):
    current = await harness.servers.knowledge.refresh_index()
    while current.progress.stage != "idle":
        await asyncio.sleep(0.005)
    return await harness.servers.knowledge.get_status()


async def search_file_names(harness, query, **options):
    hits = (await harness.servers.knowledge.search_passages(query, **options)).passages
    return [hit.path.rpartition(os.sep)[2] for hit in hits]


async def test_first_question_indexes_and_is_answered_with_sources(harness, create_file):
    file = create_file("boiler.md", "# Boiler\n\n## Pressure\n\nRefill it when the gauge drops.")
    create_file("garden.txt", "Water the roses.")
    answer = await harness.call_tool("ask_knowledge_base", question="When is the boiler refilled?")
    assert answer == f"[1] {file}, line 5 (Boiler > Pressure)\nRefill it when the gauge drops."
    assert harness.context.task_input.read_local_data
    assert "No passage" in await harness.call_tool("query_documents", query="roses", path="boiler")
    assert "garden" in await harness.call_tool("query_documents", query="roses", path="Garden")


async def test_search_tokenizes_chinese_accents_and_identifiers(harness, create_file):
    create_file("zh.md", "知识库支持Python全文检索，也能找到猫。")
    create_file("other.md", "他知道这个常识。")
    create_file("de.txt", "Das Café ist ﬁnal.")
    create_file("code.go", "func parseInvoiceTotal(max_retries int) {}")
    for query, name in {
        "如何检索知识库？": "zh.md",
        "知识": "zh.md",
        "猫": "zh.md",
        "ｐｙｔｈｏｎ": "zh.md",
        "cafe": "de.txt",
        "final": "de.txt",
        "invoice totals": "code.go",
        "parseInvoiceTotal": "code.go",
        "retries": "code.go",
    }.items():
        assert await search_file_names(harness, query) == [name], query


@given(st.text() | st.text('"*():^-+ aNOTRD猫'))
def test_query_is_never_interpreted_as_fts_syntax(query):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE VIRTUAL TABLE t USING fts5 (a, tokenize = '{fts_tokenizer.TOKENIZER}')")
        for term in fts_tokenizer.tokenize_query(query):
            assert connection.execute("SELECT * FROM t(?)", (term,)).fetchall() == []


async def test_only_changes_are_read_again_even_after_a_restart(harness, start_harness, create_file):
    edited, deleted = create_file("a.md", "alpha [b](b.md)"), create_file("b.py", "class Beta(Base): ...")
    create_file("c.md", "gamma")
    assert (await wait_for_index(harness)).read == 3
    await harness.close_servers()
    restarted = start_harness()
    assert (await wait_for_index(restarted)).read == 0
    edited.write_text("omega")
    deleted.unlink()
    status = await wait_for_index(restarted)
    assert (status.read, status.removed, status.documents) == (1, 1, 2)
    assert await search_file_names(restarted, "alpha beta") == [] and await search_file_names(
        restarted, "omega"
    ) == ["a.md"]
    with closing(sqlite3.connect(restarted.paths.data_directory / "knowledge.db")) as connection:
        for table in ("edges", "classes", "bases", "words('alpha OR beta')"):
            assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


async def test_answers_never_quote_stale_content(harness, create_file, monkeypatch):
    file = create_file("a.md", "The meeting is on Monday.")
    assert "Monday" in await harness.call_tool("query_documents", query="meeting")
    file.write_text("The meeting is on Wednesday.")
    assert "Wednesday" in await harness.call_tool("query_documents", query="meeting")
    await harness.call_tool("write_file", path="own.md", content="yak")
    assert await search_file_names(harness, "yak") == ["own.md"]
    create_file("new.md", "zebra")
    monkeypatch.setattr(library, "MAX_INDEX_AGE_SECONDS", -1)
    assert await search_file_names(harness, "zebra") == ["new.md"]


@pytest.mark.skipif(os.name != "posix", reason="needs links")
async def test_hidden_ignored_and_linked_files_are_not_indexed(start_harness, create_file, directory):
    harness = start_harness(exclude=["drafts/"])
    excluded_paths = [".env.txt", ".git/a.md", "node_modules/a.js", "env/a.py", "drafts/a.md", "build/a.md"]
    for name in [
        *excluded_paths,
        "src/a.gen.py",
        "apps/deskhand/config.toml",
        "../out/a.md",
        "src/keep.gen.py",
    ]:
        create_file(name, f"needle = '{name}'")
    create_file("env/pyvenv.cfg")
    create_file(".gitignore", "\ufeff/build/\r\n!\r\n*.gen.py\r\n")
    create_file("src/.gitignore", "!keep.gen.py")
    (directory / "link.md").symlink_to(directory.parent / "out" / "a.md")
    (directory / "door").symlink_to(directory.parent / "out")
    assert await search_file_names(harness, "needle", limit=20) == ["keep.gen.py"]
    with pytest.raises(ConflictError, match="own folder"):
        await harness.servers.knowledge.add_directory(str(harness.paths.data_directory))
    await harness.close_servers()
    status = await wait_for_index(start_harness(folders=[harness.paths.data_directory]))
    assert status.documents == 0 and "own folder" in status.skipped[str(harness.paths.data_directory)]


async def test_adding_and_removing_indexed_directories(start_harness, create_file, directory):
    harness = start_harness(folders=[])
    knowledge, inner = harness.servers.knowledge, create_file("in/a.md", "needle one").parent
    create_file("b.md", "needle two")
    assert "knowledge add" in await harness.call_expecting_error("query_documents", query="needle")
    for invalid_path in (str(directory / "none"), str(directory / "b.md"), "relative"):
        with pytest.raises(InvalidInputError):
            await knowledge.add_directory(invalid_path)
    await asyncio.gather(knowledge.add_directory(str(directory)), knowledge.add_directory(str(inner)))
    assert sorted(await search_file_names(harness, "needle")) == ["a.md", "b.md"]
    await knowledge.remove_directory(str(directory))
    assert await search_file_names(harness, "needle") == ["a.md"]
    with pytest.raises(NotFoundError):
        await knowledge.remove_directory(str(directory))


async def test_answers_expand_along_links_imports_and_base_classes(harness, create_file):
    create_file("trip.md", "# Trip\n\nThe ferry needs [papers](docs/rules.md#visas) and [[Cash]].")
    create_file("docs/rules.md", "# Rules\n\nBe kind.\n\n## Visas\n\nApply a month ahead.")
    create_file("cash.md", "Bring kroner.")
    create_file("diary.md", "Booked [it](trip.md).")
    create_file("shop/base.py", "class Basket:\n    '''Holds goods.'''\n\ndef vat():\n    return 0.19\n")
    create_file(
        "shop/cart.py", "from .base import Basket, vat\n\nclass Trolley(Basket):\n    wheels = vat()\n"
    )
    answer = await harness.call_tool("ask_knowledge_base", question="ferry")
    assert "(Rules > Visas) - linked from [1]\nApply a month ahead." in answer
    assert "kroner" in answer and "links to [1]\nBooked" in answer and "Be kind" not in answer
    answer = await harness.call_tool("ask_knowledge_base", question="wheels")
    assert "base class of [1]\nclass Basket" in answer and "imported by [1]\ndef vat" in answer


async def test_class_hierarchy_resolves_imports(harness, create_file, directory):
    create_file("zoo/__init__.py", "from .base import Animal")
    create_file("zoo/base.py", "import abc\nclass Animal(abc.ABC): ...")
    create_file("zoo/abc.py", "class ABC: ...")
    create_file("pets.py", "from zoo import Animal as A\nclass Dog(A[int]): ...\nclass Puppy(Dog): ...")
    create_file("toys.py", "class Animal: ...\nclass Teddy(Animal): ...\nclass X(Y): ...\nclass Y(X): ...")
    output = (await harness.call_tool("get_class_hierarchy", name="zoo.base.Animal")).replace(
        f"{directory}{os.sep}", ""
    )
    assert output.replace(os.sep, "/").split("\n") == [
        "Animal (zoo/base.py, line 2)",
        "  Inherits from:",
        "    abc.ABC (not in the index)",
        "  Subclasses:",
        "    Dog (pets.py, line 2)",
        "      Puppy (pets.py, line 3)",
    ]
    assert "abc.ABC" in await harness.call_tool("get_class_hierarchy", name="puppy")
    assert "Y (" in await harness.call_tool("get_class_hierarchy", name="X")
    assert "No indexed" in await harness.call_expecting_error("get_class_hierarchy", name="Unicorn")


async def test_frequent_terms_affect_ranking_in_a_large_index(harness, create_file, monkeypatch):
    monkeypatch.setattr(text_search, "MAX_SCORED_PASSAGES", 3)
    for number in range(12):
        create_file(f"{number}.txt", f"{'apple pear' if number < 4 else 'plum'} {number}")
    create_file("rare.txt", "quince fig")
    create_file("both.txt", "quince apple")
    assert await search_file_names(harness, "apple quince") == ["both.txt", "rare.txt"]
    assert len(await search_file_names(harness, "apple")) == 5
    assert len(await search_file_names(harness, "pear plum", limit=4)) == 4


def patch_pdf_reader(monkeypatch, expression):
    """Run the real parser worker with its PDF reader replaced by `expression`."""
    script = f"""import os, time
from app.mcp.knowledge.parsers import worker
worker._PARSERS["pdf"] = lambda document: {expression}
worker.main()"""
    monkeypatch.setattr(parser, "COMMAND", [sys.executable, "-c", script])


@pytest.mark.parametrize(
    ("expression", "expected_error"), [("os._exit(1)", "crashed"), ("1 / 0", "ZeroDivisionError")]
)
async def test_parser_failure_skips_only_that_file(
    harness, create_file, monkeypatch, expression, expected_error
):
    patch_pdf_reader(monkeypatch, expression)
    invalid_path = create_file("a.pdf")
    create_file("b.md", "fine")
    status = await wait_for_index(harness)
    assert expected_error in status.skipped[str(invalid_path)] and status.documents == 1


async def test_answer_reports_ongoing_indexing_and_close_terminates_the_parser(
    harness, create_file, monkeypatch
):
    patch_pdf_reader(monkeypatch, "time.sleep(600)")
    monkeypatch.setattr(library, "INDEX_TIMEOUT_SECONDS", 0)
    create_file("a.md", "early")
    create_file("b.pdf")
    others = set(psutil.Process().children())
    while "a.md" not in (answer := await harness.call_tool("query_documents", query="early")):
        await asyncio.sleep(0.005)
    assert "under way" in answer and set(psutil.Process().children()) - others
    await harness.close_servers()
    assert not set(psutil.Process().children()) - others


async def test_parser_startup_failure_marks_no_file_as_skipped(harness, create_file, monkeypatch):
    monkeypatch.setattr(parser, "COMMAND", [sys.executable, "-c", ""])
    create_file("a.md", "text")
    status = await wait_for_index(harness)
    assert "did not start" in status.error and not status.skipped


async def test_hybrid_search_uses_embeddings_and_reports_their_failure(start_harness, create_file, site):
    def embed_texts(_):
        texts = json.loads(site.posts[-1])["input"]
        vehicles = [any(word in text for word in ("car", "automobile")) for text in texts]
        return Response(json.dumps({"embeddings": [[1, -1] if one else [-1, 1] for one in vehicles]}))

    site.add_page("/api/embed", embed_texts)
    create_file("a.md", "Soup needs salt.")
    create_file("b.md", "The automobile is blue.")
    harness = start_harness(embedding_model="tiny", embedding_url=site.url)
    await wait_for_index(harness)
    requests = len(site.posts)
    await wait_for_index(harness)
    assert len(site.posts) == requests
    assert await search_file_names(harness, "car", limit=1) == ["b.md"]
    assert await search_file_names(harness, "car", path="a.md") == ["a.md"]
    site.add_page("/api/embed", Response('{"error": "not found"}', 404))
    answer = await harness.call_tool("query_documents", query="salt")
    assert "ollama pull tiny" in answer and "Soup" in answer
