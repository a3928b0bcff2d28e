"""Regenerates snapshot_traces.jsonl by running the scenarios in test_recorded_kinds.py.

    python -m tests.routines.compiler.record_traces

Each line of the file is one task that a scenario saved as a routine. Regenerate it after a change to what
a step or its trace stores, or after adding a scenario. The file is left unchanged if a scenario fails.
traces.jsonl has tasks of a version that stored no snapshots, and is never regenerated.
"""

import json
import re
import sys
from pathlib import Path

import pytest

# Lazy, because pytest must be the first to import the packages that provide its plugins.
lazy from app.loop.context import CORRECTION_TOOL_NAME
lazy from app.protocol.task import Task
lazy from tests.support.app import AppClient

TRACES_PATH = Path(__file__).with_name("traces.jsonl")
SNAPSHOT_TRACES_PATH = Path(__file__).with_name("snapshot_traces.jsonl")
SITE_ORIGIN = "http://127.0.0.1:8000"


def serialize_task(task, temporary_directory):
    """Returns one line of JSON with what the compiler reads, without ports, timings and tool output."""
    data = task.model_dump(
        mode="json",
        include={"channel", "instruction", "steps"},
        exclude={"steps": {"__all__": {"number", "usage", "action_ms", "reply", "said"}}},
        exclude_defaults=True,
    )
    for step in data["steps"]:
        step |= {"summary": "", "output": step["output"] if step["tool"] == CORRECTION_TOOL_NAME else ""}
    line = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    line = re.sub(r"http://127\.0\.0\.1:\d+", SITE_ORIGIN, line)
    return line.replace(str(temporary_directory), "/files")


class TraceCollector:
    """A pytest plugin that collects each screen task that is saved through POST /api/agent/routines."""

    def __init__(self):
        self.lines = []

    @pytest.fixture(autouse=True)
    def collect_saved_tasks(self, monkeypatch, tmp_path):
        original_post = AppClient.post

        def post_and_collect(api, path, /, **body):
            if path == "agent/routines":
                task = Task.model_validate(api.get(f"agent/tasks/{body['task_id']}"))
                self.lines.append(serialize_task(task, tmp_path))
                pytest.skip("The trace is recorded; the rest of the test only replays it.")
            return original_post(api, path, **body)

        monkeypatch.setattr(AppClient, "post", post_and_collect)


def main():
    collector = TraceCollector()
    arguments = [str(TRACES_PATH.with_name("test_recorded_kinds.py"))]
    if exit_code := pytest.main(arguments, plugins=[collector]):
        sys.exit(exit_code)
    SNAPSHOT_TRACES_PATH.write_text(
        "".join(f"{line}\n" for line in sorted(set(collector.lines))), encoding="utf-8"
    )


if __name__ == "__main__":
    main()
