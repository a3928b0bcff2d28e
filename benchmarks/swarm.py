"""Measures the speedup of parallel delegation, and the overhead of one delegation.

    uv run python -m benchmarks.swarm

It uses the real runtime, database and built-in MCP servers, and a scripted model. A delegation's overhead is
the duration of its step, minus the time for which the specialist waited for its model.
"""

import queue
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.model import ScriptedModel, finish
from tests.support.swarm import build_delegation, launch_swarm

ROUND_COUNT = 30
MODEL_DELAY_SECONDS = 1


def run_task(swarm, instruction, *replies):
    """Waits for the result's event: polling over HTTP would load the loop that is being measured."""
    ended_tasks = queue.Queue()
    unsubscribe = swarm.api.runtime.agent.add_subscriber(
        lambda event: event.type == "task_result" and ended_tasks.put(event.task)
    )
    task_id = swarm.submit_task(instruction, *replies)
    assert ended_tasks.get(timeout=120).status == "completed"
    unsubscribe()
    return swarm.api.get_task(task_id)


def list_overheads(task):
    steps = [step for step in task["steps"] if step["tool"] == "delegate_task"]
    assert all(step["ok"] for step in steps)
    children = task["agents"][1:]
    return [
        step["action_ms"] - agent_run["usage"]["model_ms"]
        for step, agent_run in zip(steps, children, strict=True)
    ]


def finish_after_delay(request):
    time.sleep(MODEL_DELAY_SECONDS)
    return finish()


def main():
    with (
        ScriptedModel() as model,
        tempfile.TemporaryDirectory() as root,
        launch_swarm(Path(root), model) as swarm,
    ):
        swarm.add_profile(
            "clerk", 'description = "C"\nprompt = "C"\nservers = ["knowledge", "files", "memory"]'
        )
        run_task(swarm, "Load the libraries")
        cold = [
            list_overheads(run_task(swarm, f"Cold {n}", [build_delegation("clerk", "Work")]))[0]
            for n in range(ROUND_COUNT)
        ]
        warm = list_overheads(
            run_task(
                swarm, "Warm", *([build_delegation("clerk", f"Work {n}")] for n in range(ROUND_COUNT + 1))
            )
        )[1:]
        slow_delegations = [build_delegation("librarian", f"Slow {n}") for n in range(4)]
        swarm.scripts |= {f"Slow {n}": finish_after_delay for n in range(4)}
        serial, parallel = (
            task["ended_at"] - task["started_at"]
            for task in (
                run_task(swarm, "In turn", *([delegation] for delegation in slow_delegations)),
                run_task(swarm, "Together", slow_delegations),
            )
        )
    print(f"Four delegations of {MODEL_DELAY_SECONDS} s: {serial:.2f} s in turn, {parallel:.2f} s together.")
    print(f"That is {serial / parallel:.2f} times as fast (target 3.5).\n")
    print(f"| {ROUND_COUNT} rounds | Median | Slowest | Target | Median / target |\n|---|--:|--:|--:|--:|")
    for name, times, target in (("Warm delegation", warm, 10), ("Cold, three built-in servers", cold, 50)):
        median = statistics.median(times)
        print(f"| {name} | {median:.1f} ms | {max(times):.1f} ms | {target} ms | {median / target:.2f} |")


if __name__ == "__main__":
    main()
