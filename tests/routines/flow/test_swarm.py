"""Keeping a swarm task."""

import pytest

from app.protocol.errors import ConflictError
from app.protocol.task import Step, Task
from app.routines.flow.task_compiler import compile_composite_task
from tests.support import routines
from tests.support.model import call, finish
from tests.support.swarm import build_delegation, build_script, launch_swarm


def test_value_that_one_specialist_read_is_read_again_for_a_later_step(tmp_path, model, site):
    site.add_page("/", "<h1>Billing</h1><p>Invoice number: INV-4471</p>")
    with launch_swarm(tmp_path, model) as swarm:
        api, directory = swarm.api, swarm.directory
        api.enable_browser()
        (scan_path := directory / "scan.pdf").write_text("first")
        swarm.scripts["Read it"] = build_script([call("navigate", url=site.url)], finish("It is INV-4471."))
        task = swarm.run_task(
            f"Name the scan after the invoice number on {site.url}",
            [build_delegation("browser", "Read it")],
            [call("move_file", source=str(scan_path), destination=str(directory / "INV-4471.pdf"))],
            finish(),
        )
        api.post("agent/routines", task_id=task["id"], name="File scan")
        model.reset()

        site.add_page("/", "<h1>Billing</h1><p>Invoice number: INV-5002</p>")
        scan_path.write_text("second")
        task = routines.replay_routine(api, "File scan")
        assert task["status"] == "completed", task["error"]
        assert (directory / "INV-5002.pdf").read_text() == "second" and not model.requests


def test_task_with_a_tool_that_has_no_step_is_refused():
    step = Step(number=2, tool="read_file", summary="Read plan.md", ok=True, output="")
    with pytest.raises(ConflictError, match=r"Step 2 \(Read plan.md\) cannot be kept"):
        compile_composite_task(Task(channel="swarm", instruction="Summarize", steps=(step,)), "Test")
