"""Compares the questions that Deskhand asks with the writes that real applications log."""

import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.real_apps.approvals.runner import run_scenario
from benchmarks.real_apps.approvals.scenarios import SCENARIOS
from benchmarks.real_apps.servers import LAUNCHERS
from tests.support.app import launch_runtime
from tests.support.model import ScriptedModel


def run_app_scenarios(app_name):
    """Prints the result of each scenario, and returns the number that failed."""
    failed_count = 0
    with (
        tempfile.TemporaryDirectory() as server_directory,
        tempfile.TemporaryDirectory() as home_directory,
        LAUNCHERS[app_name](Path(server_directory)) as server,
        ScriptedModel() as model,
        launch_runtime(Path(home_directory), model) as api,
    ):
        api.enable_browser()
        for scenario in SCENARIOS[app_name]:
            result = run_scenario(api, model, server, scenario)
            failed_count += bool(result.failures)
            lines = [
                f"{'FAIL' if result.failures else 'pass'} {app_name}: {scenario.name}",
                *(f"asked [{question['risk']}] {question['text']}" for question in result.questions),
                *(f"logged {count} x {entry}" for entry, count in Counter(result.logged_writes).items()),
                *(f"failure: {failure}" for failure in result.failures),
            ]
            print("\n    ".join(lines), flush=True)
    return failed_count
