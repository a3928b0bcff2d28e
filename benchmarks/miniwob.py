"""MiniWoB++ through the real product and through browser-use in flash mode, with the same model.

    uv run python -m benchmarks.miniwob --ollama URL --model NAME [--sample N] [--seed S] [TASK_TYPE ...]

The pages and the reward are the `miniwob` package's own; only the time limit is lifted. An episode succeeds
at the full raw reward. The model is never shown its reward. Approvals are granted.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import random
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import peers
from benchmarks.model_meter import ModelMeter
from tests.support.app import FINAL_STATUSES, launch_runtime
from tests.support.servers import Response, Site

PAGES = Path(importlib.util.find_spec("miniwob").origin).parent / "html"
TASK_TYPES = sorted(page.stem for page in (PAGES / "miniwob").glob("*.html"))
AGENTS = ("Deskhand", "browser-use")
INSTRUCTION = "Open {url} and do what the page asks."
PEER_SCRIPT = """
import asyncio, json, sys
from browser_use import Agent, BrowserProfile, ChatOllama
task, model, url, profile, max_steps = json.loads(sys.argv[1])
agent = Agent(
    task, ChatOllama(model, host=url, ollama_options={"num_ctx": 16384}),
    browser_profile=BrowserProfile(**profile),
    flash_mode=True, use_vision="auto", use_judge=False, llm_timeout=900, step_timeout=1000,
)
print(asyncio.run(agent.run(max_steps=max_steps)).is_successful())
"""

# The reward is posted as telemetry, which needs no approval.
SINGLE_EPISODE_SCRIPT = """<style>#reward-display, #click-canvas { display: none }</style><script>
addEventListener('load', () => setTimeout(() => {
  core.EPISODE_MAX_TIME = 1e9
  core.startEpisode = () => {
    fetch('/telemetry', {method: 'POST', body: WOB_RAW_REWARD_GLOBAL})
    document.body.textContent = 'Your answer has been taken. There is nothing more to do.'
  }
  Math.seedrandom(SEED)
  core.startEpisodeReal()
}))</script>"""


@dataclass
class Episode:
    reward: float | None
    task: dict

    @property
    def success(self):
        return self.reward == 1


def serve_episode(site, task_type, seed):
    page = (PAGES / "miniwob" / f"{task_type}.html").read_text(encoding="utf-8")
    site.add_page("/telemetry", "")
    # The name of a task type would be a hint.
    return site.add_page("/miniwob/page", Response(page + SINGLE_EPISODE_SCRIPT.replace("SEED", str(seed))))


def run_episode(api, task_type, seed):
    with Site(PAGES) as site:
        task_id = api.submit_task(INSTRUCTION.format(url=serve_episode(site, task_type, seed)))
        while (task := api.wait_for_status(task_id, "waiting", *FINAL_STATUSES, timeout=3600))[
            "status"
        ] == "waiting":
            request = task["request"]
            is_approved = request["kind"] == "approval" and urlsplit(site.url).netloc in request["text"]
            api.answer_request(task_id, approve=is_approved)
        return Episode(float(site.posts[0]) if site.posts else None, task)


def run_deskhand_episode(api, task_type, seed):
    """Returns whether the episode succeeded, and whether the agent claimed so."""
    episode = run_episode(api, task_type, seed)
    return episode.success, episode.task["status"] == "completed"


def run_peer_episode(model_url, options, task_type, seed):
    with Site(PAGES) as site, tempfile.TemporaryDirectory() as config_directory:
        task = INSTRUCTION.format(url=serve_episode(site, task_type, seed))
        arguments = [task, options.model, model_url, peers.build_browser_use_profile(), options.max_steps]
        result = subprocess.run(
            [peers.PYTHON, "-c", PEER_SCRIPT, json.dumps(arguments)],
            env={**os.environ, **peers.OFFLINE_VARIABLES, "XDG_CONFIG_HOME": config_directory},
            capture_output=True,
            text=True,
            check=True,
        )
        return bool(site.posts) and float(site.posts[0]) == 1, result.stdout.split()[-1] == "True"


@contextlib.contextmanager
def open_agent(name, model_url, options):
    """Yields a function that runs one episode."""
    if name == "browser-use":
        peers.install_browser_use()
        yield partial(run_peer_episode, model_url, options)
        return
    config = (
        f"[model]\nurl = '{model_url}'\nname = {json.dumps(options.model)}\n"
        f"[limits]\nmodel_seconds = 900\nsteps = {options.max_steps * 3}"
    )
    with tempfile.TemporaryDirectory() as directory, launch_runtime(Path(directory), config=config) as api:
        api.enable_browser()
        yield partial(run_deskhand_episode, api)


def measure_agent(name, task_types, options):
    rows = []
    with ModelMeter(options.ollama) as meter, open_agent(name, meter.url, options) as run_agent_episode:
        for task_type in task_types:
            start_time, meter.request_count, meter.new_chars = time.perf_counter(), 0, 0
            is_solved, is_claimed = run_agent_episode(task_type, options.seed)
            seconds = round(time.perf_counter() - start_time)
            rows.append(
                [is_solved, is_claimed and not is_solved, meter.request_count, meter.new_chars, seconds]
            )
            print_row(name, task_type, rows[-1])
    print_row(name, f"All {len(rows)}", map(sum, zip(*rows, strict=True)))


def print_row(name, task_type, counts):
    print(f"| {name} | {task_type} | {' | '.join(f'{count:,d}' for count in counts)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task_types", nargs="*", metavar="TASK_TYPE")
    parser.add_argument("--ollama", required=True, metavar="URL", help="a server with Ollama's API")
    parser.add_argument("--model", required=True)
    parser.add_argument("--agent", action="append", choices=AGENTS, help="by default, both")
    parser.add_argument("--sample", type=int, default=len(TASK_TYPES), help="draw this many task types")
    parser.add_argument("--seed", type=int, default=1, help="for the draw and for each episode")
    parser.add_argument(
        "--max-steps", type=int, default=15, help="of the peer; Deskhand gets 3 calls for each"
    )
    options = parser.parse_args()
    if unknown := set(options.task_types) - set(TASK_TYPES):
        parser.error(f"no such task type: {', '.join(unknown)}")
    task_types = options.task_types or sorted(random.Random(options.seed).sample(TASK_TYPES, options.sample))
    print("| Agent | Task type | Solved | False claims | Model requests | New prompt characters | Seconds |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in options.agent or AGENTS:
        measure_agent(name, task_types, options)


if __name__ == "__main__":
    main()
