"""How often the assessment model of your config.toml and environment starts a task wrongly, or misses one.

    uv run python -m benchmarks.routing

The turns of routing_turns.txt go through the real assessment in a seeded order, with Browser, Desktop, Swarm
and the shipped plugins on. A remote agent is on only for the turns that name it, since it has priority for
every task. No task is really run.
"""

import asyncio
import itertools
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from app.loop.context import TaskInput
from app.protocol.chat import ChatMessage
from app.protocol.events import AnalyzeRequest
from app.protocol.task import Task
from app.system.paths import AppPaths
from tests.support.app import launch_runtime, wait_until

NO_TASK_LABELS = ("none", "cancel", "correct")
REMOTE_CHANNELS = ("openclaw", "openfang")
_ids = itertools.count(1)


def load_turns():
    lines = Path(__file__).with_name("routing_turns.txt").read_text(encoding="utf-8").splitlines()
    rows = [[part.strip() for part in line.split("|")] for line in lines if not line.startswith("#")]
    return random.Random(1).sample(rows, len(rows))


def build_message(conversation, role, text):
    return ChatMessage(id=next(_ids), conversation=conversation, role=role, text=text, created_at=time.time())


async def report_ready():
    pass


async def run_forever(context):
    await asyncio.Event().wait()


def assess_turn(api, conversation, context, text):
    """Return the turn's actions (each started task's channel, "cancel" or "correct") and its error."""
    agent, messages, previous_task = api.runtime.agent, [], None
    state, _, previous_text = (
        context.partition(": ") if context.startswith(("running:", "done:")) else ("", "", context)
    )
    if previous_text:
        messages += [
            build_message(conversation, "user", previous_text),
            build_message(conversation, "assistant", "All right."),
        ]
    if state:
        task = Task(
            channel="browser_use", instruction=previous_text, conversation=conversation, turn=messages[0].id
        )
        previous_task = agent.registry.get_live_task(
            agent.run_blocking(agent.registry.submit_task(task, TaskInput([previous_text]))).id
        )
        api.wait_for_status(task.id, "running")
    if state == "done":
        agent.loop.call_soon_threadsafe(lambda: previous_task.end_task("completed", result="Done."))
        wait_until(lambda: previous_task.task.ended)
    turn = build_message(conversation, "user", text)
    result = agent.run_blocking(
        agent.assessor.assess_turn(AnalyzeRequest(turn=turn, messages=(*messages, turn)))
    )
    actions = [api.get_task(task_id)["channel"] for task_id in result.task_ids]
    actions += ["cancel"] * bool(previous_task and previous_task.task.status == "cancelled")
    actions += ["correct"] * bool(previous_task and previous_task.task_input.corrections)
    api.post("agent/stop")
    return actions, result.problem


def classify_actions(expected, actions):
    started_channels = [action for action in actions if action not in NO_TASK_LABELS]
    if actions == [expected] or (expected == "none" and not actions):
        return "right"
    if len(started_channels) > (expected not in NO_TASK_LABELS):
        return "false start"
    if expected not in NO_TASK_LABELS and not started_channels:
        return "miss"
    return (
        "wrong channel"
        if started_channels and expected not in started_channels
        else "wrong cancel or correction"
    )


def main():
    config_path = AppPaths.from_environment().config
    config = config_path.read_text(encoding="utf-8-sig") if config_path.exists() else ""
    counts = Counter(dict.fromkeys(("right", "false start", "miss", "wrong channel"), 0))
    with (
        tempfile.TemporaryDirectory() as data_directory,
        launch_runtime(Path(data_directory), config=config) as api,
    ):
        for name, channel in api.runtime.agent.channels.items():
            channel.run_task = run_forever
            if name != "user_plugin":
                channel.check_ready = report_ready
            api.set_channel_switch(name not in REMOTE_CHANNELS, name)
        api.enable_browser()
        for number, (expected, context, text) in enumerate(load_turns()):
            for name in REMOTE_CHANNELS:
                api.set_channel_switch(name == expected, name)
            actions, error_message = assess_turn(api, f"turn-{number}", context, text)
            counts[classification := "error" if error_message else classify_actions(expected, actions)] += 1
            if classification != "right":
                print(
                    f"{classification}: {text!r} should be {expected}, was "
                    f"{error_message or actions or 'none'}",
                    flush=True,
                )
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
