"""Indexing and searching Python's documentation, at its own size and at ten times that.

    uv run python -m benchmarks.knowledge [--copies 10] [--embedding-model NAME]

It needs Debian's python3.11-doc, or `--folder` with the same pages. A query is a call to the knowledge
server through a real MCP client. A question is recalled if one of the first five passages is from a page
that answers it.
"""

import argparse
import asyncio
import shutil
import statistics
import tempfile
import time
import tomllib
from pathlib import Path

import mcp

from app.config.settings import ConfigFile, Environment, Settings
from app.mcp.knowledge.server import build_server
from app.mcp.knowledge.service import KnowledgeService
from app.system.paths import AppPaths

QUESTIONS = tomllib.loads(Path(__file__).with_name("knowledge_questions.toml").read_text(encoding="utf-8"))
POLL_INTERVAL_SECONDS = 0.005


async def measure_indexing(knowledge):
    """Return the duration of an indexing pass and the longest event loop stall, in seconds."""
    start_time, max_stall_seconds = time.perf_counter(), 0
    indexer = await knowledge.refresh_index()
    while indexer.progress.stage != "idle":
        sleep_start_time = time.perf_counter()
        await asyncio.sleep(POLL_INTERVAL_SECONDS)
        max_stall_seconds = max(
            max_stall_seconds, time.perf_counter() - sleep_start_time - POLL_INTERVAL_SECONDS
        )
    assert not indexer.error, indexer.error
    return time.perf_counter() - start_time, max_stall_seconds


async def measure_queries(client, tool, argument):
    times = []
    for question in QUESTIONS:
        start_time = time.perf_counter()
        result = await client.call_tool(tool, {argument: question})
        times.append((time.perf_counter() - start_time) * 1000)
        assert result.content[0].text.startswith("[1]"), result.content[0].text
    times.sort()
    return f"median {statistics.median(times):.1f} ms, 95% {times[-3]:.1f} ms, slowest {times[-1]:.1f} ms"


async def list_missed_questions(knowledge):
    questions = []
    for question, pages in QUESTIONS.items():
        path_suffixes = tuple(f"/{page}{suffix}" for page in pages for suffix in (".html", ".rst.txt"))
        hits = (await knowledge.search_passages(question, 5)).passages
        if not any(Path(hit.path).as_posix().endswith(path_suffixes) for hit in hits):
            questions.append(question)
    return questions


async def measure_directory(directory, paths, model, with_recall):
    paths.create_data_directory()
    file = ConfigFile.model_validate({"knowledge": {"folders": [directory], "embedding_model": model}})
    knowledge = KnowledgeService(Settings(file, Environment()), paths)
    try:
        seconds, max_stall_seconds = await measure_indexing(knowledge)
        status = await knowledge.get_status()
        print(f"{status.documents:,} documents, {status.passages:,} passages, {len(status.skipped)} skipped")
        print(
            f"  indexing            {seconds:.1f} s; the loop stalled for at most "
            f"{max_stall_seconds * 1000:.0f} ms"
        )
        print(f"  nothing changed     {(await measure_indexing(knowledge))[0]:.2f} s")
        async with mcp.Client(build_server(knowledge, read_only=True)) as client:
            await client.list_tools()
            print(f"  query_documents     {await measure_queries(client, 'query_documents', 'query')}")
            print(f"  ask_knowledge_base  {await measure_queries(client, 'ask_knowledge_base', 'question')}")
        if with_recall:
            misses = await list_missed_questions(knowledge)
            print(f"  recall at 5         {len(QUESTIONS) - len(misses)} of {len(QUESTIONS)}")
            print("".join(f"    missed: {question}\n" for question in misses), end="")
    finally:
        await knowledge.close_connections()
    print(f"  index on disk       {(paths.data_directory / 'knowledge.db').stat().st_size / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("/usr/share/doc/python3.11/html"))
    parser.add_argument("--copies", type=int, default=10, help="the size of the second run; 1 leaves it out")
    parser.add_argument("--embedding-model", help="one that the Ollama at OLLAMA_HOST has")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        temporary_directory, model = Path(name), options.embedding_model
        asyncio.run(
            measure_directory(
                options.folder.resolve(), AppPaths(temporary_directory / "one"), model, with_recall=True
            )
        )
        if options.copies > 1:
            for copy in range(options.copies):
                shutil.copytree(options.folder, temporary_directory / "copies" / str(copy), symlinks=True)
            asyncio.run(
                measure_directory(
                    temporary_directory / "copies",
                    AppPaths(temporary_directory / "many"),
                    model,
                    with_recall=False,
                )
            )


if __name__ == "__main__":
    main()
