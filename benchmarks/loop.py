"""Counts the model requests of "comment on every waiting ticket", and replays the kept loop.

uv run python -m benchmarks.loop [--items 200]
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.support import routines
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel
from tests.support.tickets import TicketSite, start_comment_loop

PAGE_SIZE = 25
TIMEOUT_SECONDS = 1800


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=200, help="the number of waiting tickets")
    statuses = ["Waiting", "Open"] * parser.parse_args().items
    with (
        tempfile.TemporaryDirectory() as directory,
        TicketSite(statuses, PAGE_SIZE) as site,
        ScriptedModel() as model,
        launch_runtime(Path(directory), model) as api,
    ):
        expected_numbers = [number for number, status in site.statuses.items() if status == "Waiting"]

        def report_task(label: str, task_id: str, start_time: float) -> None:
            task = api.wait_for_status(task_id, "completed", timeout=TIMEOUT_SECONDS)
            if site.commented_numbers != expected_numbers:
                raise SystemExit(f"{label}: the site has comments on {site.commented_numbers}")
            print(
                f"{label}: {len(expected_numbers)} comments, {task['usage']['requests']} model requests, "
                f"{len(site.hits)} page requests, {time.perf_counter() - start_time:.1f} s"
            )
            site.comments.clear()
            site.hits.clear()

        api.enable_browser()
        start_time, task_id = time.perf_counter(), start_comment_loop(api, model, site)
        api.answer_request(task_id, approve=True)
        report_task("Model and loop", task_id, start_time)
        steps = api.post("agent/routines", task_id=task_id, name="Chase")["steps"]
        api.post(f"agent/routines/Chase/steps/{len(steps)}/approval", approved=True)
        start_time = time.perf_counter()
        report_task("Kept routine", routines.start_replay(api, "Chase"), start_time)


if __name__ == "__main__":
    main()
