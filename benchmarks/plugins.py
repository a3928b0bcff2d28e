"""Routing among 500 entries, and what Deskhand adds to a call of a running plugin.

    uv run --group benchmarks python -m benchmarks.plugins [EMBEDDING_MODEL OLLAMA_URL]

With an embedding model, it also reports recall with that model.

The entries and the model-labelled requests are in plugin_data/. Only held_out_requests.txt evaluates the
filter, which was tuned on the other two sets; its misses are not printed, so that it stays held out. Tokens
are SmolLM2's, counted in the messages and the tool JSON that the real app sends to a scripted model.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

from huggingface_hub import hf_hub_download
from mcp import Client, StdioServerParameters
from tokenizers import Tokenizer

from app.channels.plugins.retrieval import MAX_PROMPT_TOKENS, build_entry_ranker
from app.config.settings import ConfigFile, Environment, Settings
from app.models.semantic_ranker import SemanticRanker
from tests.support import plugins, trial_server
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel

CALL_COUNT = 200
HELD_OUT_FILE = "held_out_requests.txt"


def measure_filter_times():
    ranker, times = build_entry_ranker(plugins.build_synthetic_plugins()), []
    for *_, text in plugins.load_labelled_requests(HELD_OUT_FILE):
        start_time = time.perf_counter()
        ranker.select_candidates(text, (), MAX_PROMPT_TOKENS)
        times.append((time.perf_counter() - start_time) * 1000)
    return times


def list_tuned_hits(name):
    ranker = build_entry_ranker(plugins.build_synthetic_plugins())
    return [
        label.replace("/", "__")
        in (candidate.spec.name for candidate in ranker.select_candidates(text, (), MAX_PROMPT_TOKENS))
        for _, label, text in plugins.load_labelled_requests(name)
    ]


async def count_hits_with_embeddings(model_name, url):
    config = ConfigFile(knowledge={"embedding_model": model_name, "embedding_url": url})
    semantic_ranker = SemanticRanker(Settings(config, Environment()))
    ranker, hit_count = build_entry_ranker(plugins.build_synthetic_plugins()), 0
    with mock.patch(
        "app.models.semantic_ranker.RANKING_TIMEOUT_SECONDS", None
    ):  # wait until the catalogue is embedded
        assert await semantic_ranker.rank_texts("a", ["a"]), f"{model_name} at {url} returned no embedding"
        for _, label, text in plugins.load_labelled_requests(HELD_OUT_FILE):
            selected = await ranker.select_with_embeddings(semantic_ranker, text, (), MAX_PROMPT_TOKENS)
            hit_count += label.replace("/", "__") in (candidate.spec.name for candidate in selected)
    return hit_count


def measure_routing(api, model):
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    encoder = tokenizer.compile()
    hits_by_kind, token_counts, entry_counts = defaultdict(list), [], []
    for number, (kind, label, text) in enumerate(plugins.load_labelled_requests(HELD_OUT_FILE)):
        api.send_message(text, f"c{number}")
        request = model.list_requests("assessment")[-1]
        assert request.newest_turn == text
        hits_by_kind[kind].append(label.replace("/", "__") in request.tools)
        prompt_text = request.text + json.dumps(
            request.body["tools"], ensure_ascii=False, separators=(",", ":")
        )
        token_counts.append(len(encoder.encode(prompt_text).ids))
        entry_counts.append(sum("__" in name for name in request.tools))
    return hits_by_kind, token_counts, entry_counts


async def measure_warm_calls(agent):
    """Alternate direct calls and tasks on one loop, so that both run under the same load."""
    direct_times, task_times, arguments = [], [], {"a": 1, "b": 2}
    async with Client(StdioServerParameters(command=sys.executable, args=[trial_server.__file__])) as client:
        for _ in range(CALL_COUNT + 5):
            start_time = time.perf_counter()
            await client.call_tool("add", arguments)
            task_start_time = time.perf_counter()
            task = await agent.run_entry("trial", "add", arguments, wait=True)
            direct_times.append((task_start_time - start_time) * 1000)
            task_times.append((time.perf_counter() - task_start_time) * 1000)
            assert task.result == "3"
            await asyncio.sleep(0.01)  # exclude result delivery from the next direct call's time
    return statistics.median(direct_times[5:]), statistics.median(task_times[5:])


def main():
    times = measure_filter_times()
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as directory:
        data_directory = Path(directory).resolve()
        plugins.remove_bundled_plugins(data_directory)
        plugins.install_synthetic_plugins(data_directory)
        with launch_runtime(data_directory, model) as api:
            api.enable_browser()
            plugins.enable_plugins(api)
            hits_by_kind, token_counts, entry_counts = measure_routing(api, model)
            plugins.add_plugin(api, plugins.write_plugin(data_directory / "more"))
            direct_ms, task_ms = api.runtime.agent.run_blocking(measure_warm_calls(api.runtime.agent))
    hits = sum(map(sum, hits_by_kind.values()))
    kinds = ", ".join(f"{kind} {sum(kind_hits)}/{len(kind_hits)}" for kind, kind_hits in hits_by_kind.items())
    print("| 500 entries | Measured | Target | Measured / target |\n|---|--:|--:|--:|")
    for name, value, target, unit in (
        ("Filter, median", statistics.median(times), 5, "ms"),
        ("Filter, slowest", max(times), 5, "ms"),
        (
            f"Assessment prompt, largest (up to {max(entry_counts)} entries)",
            max(token_counts),
            2500,
            "tokens",
        ),
        (f"Right entry on the shortlist, held out ({kinds})", hits, 95, "of 100"),
        (
            f"Added to a warm call, median (bare {direct_ms:.1f} ms, as a task {task_ms:.1f} ms)",
            task_ms - direct_ms,
            10,
            "ms",
        ),
    ):
        print(f"| {name} | {round(value, 2):,} {unit} | {target:,} {unit} | {value / target:.2f} |")
    for name, file in (("first", "requests.txt"), ("harder", "later_requests.txt")):
        tuned = list_tuned_hits(file)
        print(
            f"| The same for the {name} requests, which it was tuned to | {sum(tuned)} of {len(tuned)} | | |"
        )
    if sys.argv[1:]:
        model_name, url = sys.argv[1:]
        hit_count = asyncio.run(count_hits_with_embeddings(model_name, url))
        print(f"| Held out, with {model_name} | {hit_count} of 100 | 95 of 100 | {hit_count / 95:.2f} |")


if __name__ == "__main__":
    main()
