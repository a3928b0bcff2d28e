"""Compares the latency and prompt size of one browser step with those of the peers.

    uv run --group benchmarks python -m benchmarks.browser_steps [--alone] [PAGE.html ...]

A step is one action plus the next observation, without model time. For an agent, that is the time from
the model's reply to the model's next request. Each extra PAGE is scrolled, like the docs page.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks import peers
from benchmarks.peers import Measurement, Workload
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel, call, finish
from tests.support.servers import Site

DOCS = Path("/usr/share/doc/python3.11/html/library/functions.html")
FORM = """<title>Form</title><h1>Guests</h1><p><label>Name <input></label><p><label>City <input></label>
    <p><button onclick="count.textContent++">Add one</button><p>Added: <span id=count>0</span>"""
ROW = """<tr><td>Item {0}<td>{0}<td>
    <button onclick="this.parentNode.previousSibling.textContent++">Add {0}</button>"""
TABLE = "<table>" + "".join(map(ROW.format, range(10_000))) + "</table>"
FLAT = "".join(f"<p onclick='this.append(1)'>Add {number}</p>" for number in range(50_000))

WORDS = "Ada London Grace Paris Alan Oslo Edsger Rome Barbara Bern Tony Cairo Donald Lima"
TYPE_ACTIONS = [("type", ("Name", "City")[number % 2], word) for number, word in enumerate(WORDS.split())]
ADD_ACTIONS = [("click", "Add one", "")] * 14
SCROLL_ACTIONS = [("scroll", "", "")] * 10
CLICK_ACTIONS = [*(("click", f"Add {number}", "") for number in range(5)), *SCROLL_ACTIONS[:5]]


def measure_deskhand(workload: Workload) -> Measurement:
    actions, reply_times, measurement = iter(workload.actions), [], Measurement()

    def reply_to_step(request):
        measurement.prompts.append(json.dumps(request.body["tools"]) + request.text)
        if not request.reply_count:
            return [call("navigate", url=workload.url)]
        if reply_times:
            measurement.seconds.append(request.arrival_time - reply_times[-1])
        match next(actions, None):
            case None:
                return finish()
            case ("scroll", _, _):
                reply = call("scroll", direction="down")
            case (tool, name, text):
                reply = call(tool, ref=request.find_ref(name), **({"text": text} if text else {}))
        reply_times.append(time.perf_counter())
        return [reply]

    with (
        ScriptedModel(("completion", "tools", "vision")) as model,
        tempfile.TemporaryDirectory() as data_directory,
        launch_runtime(Path(data_directory), model, "model.context = 100000") as api,
    ):
        model.step = reply_to_step
        api.enable_browser()
        with api.http.stream("GET", "/api/agent/events") as events:
            task_id = api.submit_task(f"Use {workload.url}")
            next(line for line in events.iter_lines() if line == "event: task_result")
        task = api.get_task(task_id)
    assert task["status"] == "completed" and all(reply_to_step["ok"] for reply_to_step in task["steps"]), task
    del measurement.prompts[0]  # from before the page was open
    return measurement


def get_uncached_suffix(previous_prompt: str, current_prompt: str) -> str:
    """Return the part of `current_prompt` that follows its common prefix with `previous_prompt`."""
    pairs = enumerate(zip(previous_prompt, current_prompt, strict=False))
    return current_prompt[next((index for index, (old, new) in pairs if old != new), len(previous_prompt)) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("pages", nargs="*", type=Path)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(
        hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    ).compile()

    def count_tokens(text):
        return len(tokenizer.encode(text).ids)

    peer_runners = {} if options.alone else peers.install_peers()
    with Site("/usr/share") as site:
        form = site.add_page("/form", FORM)
        workloads = {"form, click": Workload(form, ADD_ACTIONS), "form, type": Workload(form, TYPE_ACTIONS)}
        for page in (DOCS, *options.pages):
            workloads[page.name] = Workload(f"{site.url}/{page.relative_to(site.directory)}", SCROLL_ACTIONS)
        large_pages = {"50,000 in a table": TABLE, "50,000 in a row": FLAT}
        for number, (name, html) in enumerate(large_pages.items()):
            workloads[name] = Workload(site.add_page(f"/large{number}", html), CLICK_ACTIONS)

        print("| Page | Agent | Step, median | Slowest | Times Deskhand's | First prompt | New per step |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for page, workload in workloads.items():
            deskhand_median = None
            for name, measure in {
                "Deskhand": measure_deskhand,
                **({} if page in large_pages else peer_runners),
            }.items():
                measurement = measure(workload)
                assert len(measurement.seconds) == len(workload.actions), (
                    f"{name} measured {len(measurement.seconds)} steps, expected {len(workload.actions)}"
                )
                median = statistics.median(measurement.seconds)
                deskhand_median = deskhand_median or median
                pairs = zip(measurement.prompts, measurement.prompts[1:], strict=False)
                new_token_counts = [
                    count_tokens(get_uncached_suffix(previous_prompt, current_prompt))
                    for previous_prompt, current_prompt in pairs
                ]
                counts = (
                    f"{count_tokens(measurement.prompts[0]):,} | {statistics.median(new_token_counts):,.0f}"
                    if new_token_counts
                    else " | "
                )
                times = (
                    f"{median * 1000:,.0f} ms | {max(measurement.seconds) * 1000:,.0f} ms | "
                    f"{median / deskhand_median:.1f}"
                )
                print(f"| {page} | {name} | {times} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
