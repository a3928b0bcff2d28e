"""Compares replay speed with browser-use's, and measures the success rate on changed pages.

    uv run python -m benchmarks.routines [speed | changes] [--alone] [--cases 250] [--first 0]

Speed: ten steps on a form (open it, seven fields, a checkbox, a button), with the browser warm. Each side
first does the task with a scripted model, and then replays its own recording. The server checks each result.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs

from benchmarks import peers
from tests.support import changes, routines
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel
from tests.support.servers import Response, Server, Site

RUN_COUNT = 7  # after one warm-up run
STEP_TIMEOUT_SECONDS = 3  # short, so that unsolvable cases fail sooner
VALUES = {
    "Name": "Ada Lovelace",
    "Email": "ada@example.com",
    "Phone": "5550100",
    "Company": "Engines",
    "Street": "Elm Street",
    "City": "London",
    "Postcode": "N1 9GU",
}
FORM = (
    "<title>Register</title><h1>Register</h1><form>"
    + "".join(f"<p><label>{name} <input name={name}></label>" for name in VALUES)
    + """<p><label><input type=checkbox name=Terms> Terms</label><p><button type=button onclick="
    fetch('/done', {method: 'POST', body: new URLSearchParams(new FormData(form))})
    .then(() => said.textContent = 'Registered')">Register</button></form><p id=said>"""
)

RERUN_SCRIPT = """
import asyncio, json, sys, time
from browser_use import Agent, BrowserProfile, BrowserSession, ChatOllama
model, profile, runs = json.loads(sys.argv[1])

async def measure(session):
    def agent():
        return Agent("Fill in the form", ChatOllama("scripted", host=model), browser_session=session,
                     use_judge=False, flash_mode=True, use_vision=False)
    history = await agent().run()
    history.history.pop()  # its `done`, which is none of the ten steps
    seconds = []
    for _ in range(runs):
        again = agent()
        async def stop_the_clock(*_, summarise=again._generate_rerun_summary, **__):
            seconds.append(time.perf_counter() - began)  # before it asks a model for a summary
            return await summarise(*_, **__)
        again._generate_rerun_summary = stop_the_clock
        began = time.perf_counter()
        await again.rerun_history(history, delay_between_actions=0, max_step_interval=0)
    print(json.dumps(seconds))

async def main():
    session = BrowserSession(browser_profile=BrowserProfile(**profile, keep_alive=True))
    try:
        await measure(session)
    finally:
        await session.kill()
asyncio.run(main())
"""


class _BrowserUseModel(Server):
    def __init__(self, url):
        super().__init__()
        self._url, self._step = url, 0

    def handle_request(self, handler, body):
        text = "\n".join(message.get("content", "") for message in json.loads(body)["messages"])
        step, self._step = self._step, self._step + 1
        refs = [int(ref) for ref in re.findall(r"\[(\d+)\]<(?:input|button)", text)][-len(VALUES) - 2 :]
        if step == 0:
            action = {"navigate": {"url": self._url}}
        elif step <= len(VALUES):
            action = {"input": {"index": refs[step - 1], "text": list(VALUES.values())[step - 1]}}
        elif step <= len(VALUES) + 2:
            action = {"click": {"index": refs[step - 1]}}
        else:
            action = {"done": {"text": "Done.", "success": True}}
        summary = {"summary": "Done.", "success": True, "completion_status": "complete"}
        content = json.dumps(summary if step > len(VALUES) + 3 else {"memory": "", "action": [action]})
        Response(json.dumps({"message": {"role": "assistant", "content": content}, "done": True})).send(
            handler
        )


def _assert_submissions(site, submission_count):
    expected_fields = {name: [value] for name, value in {**VALUES, "Terms": "on"}.items()}
    assert [parse_qs(post.decode()) for post in site.posts] == [expected_fields] * submission_count, (
        site.posts
    )
    site.posts.clear()


def measure_browser_use(site, url):
    peers.install_browser_use()
    with _BrowserUseModel(url) as model, tempfile.TemporaryDirectory() as temporary_directory:
        profile = {
            **peers.build_browser_use_profile(),
            **peers.ZERO_WAIT_OPTIONS,
            "highlight_elements": False,
        }
        command = [peers.PYTHON, "-c", RERUN_SCRIPT, json.dumps([model.url, profile, RUN_COUNT + 1])]
        environment = {**os.environ, **peers.OFFLINE_VARIABLES, "XDG_CONFIG_HOME": temporary_directory}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "ERROR" not in result.stderr, result.stderr
    _assert_submissions(site, RUN_COUNT + 2)
    return json.loads(result.stdout.splitlines()[-1])[1:]


def measure_deskhand(api, model, site, url):
    def fill_form(driver):
        driver.call_tool("navigate", url=url)
        for name, value in VALUES.items():
            driver.act_on(name, "type", text=value)
        driver.act_on("Terms")
        driver.call_tool("click", ref=driver.find_ref("Register", "button"))

    routines.record_routine(
        api, model, f"Register {', '.join(VALUES.values())} at {url}", fill_form, "Register"
    )
    seconds = []
    for _ in range(RUN_COUNT + 1):
        with api.http.stream("GET", "/api/agent/events") as events:
            start_time = time.perf_counter()
            task_id = routines.start_replay(api, "Register")
            lines = events.iter_lines()
            next(line for line in lines if line == "event: task_result" and task_id in next(lines))
            seconds.append(time.perf_counter() - start_time)
        task = api.get_task(task_id)
        assert task["status"] == "completed" and task["step_count"] == 10, task
        time.sleep(0.5)  # its old tab closes meanwhile
    assert not model.requests
    _assert_submissions(site, RUN_COUNT + 2)
    return seconds[1:]


def compare_speed(api, model, site, *, alone):
    url = site.add_page("/", FORM)
    site.add_page("/done", "")
    times_by_agent = {
        "Deskhand, from the HTTP request to the result": measure_deskhand(api, model, site, url)
    }
    if not alone:
        times_by_agent["browser-use rerun_history, no delays, without its summary"] = measure_browser_use(
            site, url
        )
    deskhand_median = statistics.median(next(iter(times_by_agent.values())))
    print(f"| Ten steps, {RUN_COUNT} runs | Median | Range | Ratio |\n|---|---|---|---|")
    for name, seconds in times_by_agent.items():
        median = statistics.median(seconds)
        print(
            f"| {name} | {median:.2f} s | {min(seconds):.2f} to {max(seconds):.2f} s | "
            f"{median / deskhand_median:.1f}x |"
        )


def replay_changed_pages(api, model, site, seeds):
    parameters = {
        scenario: changes.record_scenario(api, model, site, scenario) for scenario in changes.SCENARIOS
    }
    for scenario in changes.SCENARIOS:
        routines.set_step_timeout(api, scenario.title, STEP_TIMEOUT_SECONDS)
    counts = Counter()
    for seed in seeds:
        case = changes.build_case(seed)
        outcome, task = changes.replay_case(api, site, case, parameters[case.scenario])
        counts.update((kind, case.is_solvable, outcome) for kind in (*case.kinds, "all"))
        if outcome != ("finished" if case.is_solvable else "stopped"):
            detail = task.get("acted") or task["error"]
            print(
                f"seed {seed}, {case.scenario.title}, {'+'.join(case.kinds)}: {outcome}: {detail}", flush=True
            )
    assert not model.requests
    print(
        "\n| Change | Doable | Finished | Not doable | Stopped | Wrong element |\n|---|---|---|---|---|---|"
    )
    for kind in (*changes.MUTATION_KINDS, "all"):
        solvable_count, unsolvable_count = (
            sum(n for key, n in counts.items() if key[:2] == (kind, is_solvable))
            for is_solvable in (True, False)
        )
        finished, wrong = (
            counts[kind, True, "finished"],
            counts[kind, True, "wrong"] + counts[kind, False, "wrong"],
        )
        share = f" ({finished / solvable_count:.1%})" if solvable_count else ""
        stopped = counts[kind, False, "stopped"]
        print(f"| {kind} | {solvable_count} | {finished}{share} | {unsolvable_count} | {stopped} | {wrong} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "changes"])
    parser.add_argument("--alone", action="store_true", help="leave browser-use out")
    parser.add_argument("--cases", type=int, default=250)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    with (
        ScriptedModel() as model,
        Site() as site,
        tempfile.TemporaryDirectory() as temporary_directory,
        launch_runtime(Path(temporary_directory), model) as api,
    ):
        api.enable_browser()
        if options.part != "changes":
            compare_speed(api, model, site, alone=options.alone)
        if options.part != "speed":
            replay_changed_pages(api, model, site, range(options.first, options.first + options.cases))


if __name__ == "__main__":
    main()
