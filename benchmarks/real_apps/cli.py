"""Installs and starts Gitea, Redmine, Wagtail and react-admin on loopback, and runs Deskhand on them.

uv run python -m benchmarks.real_apps MODE [--only NAME ...]

serve      start the applications with the chores' data, until Ctrl+C
approvals  compare the questions of scripted tasks with each server's access log
record     record each chore, and check the recording only
chores     record and keep each chore, and replay it with other values
rows       replay each chore through the batch runner
faults     replay each chore through a proxy that injects faults
workflows  record an export, two loops and a copy, and replay each on changed data
"""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.real_apps import modes
from benchmarks.real_apps.approvals import run_app_scenarios
from benchmarks.real_apps.chores import APPLICATIONS, CHORES
from benchmarks.real_apps.chores.values import VALUE_COUNT
from benchmarks.real_apps.proxy import Fault, FaultProxy
from benchmarks.real_apps.servers import LAUNCHERS, PASSWORD, USERNAME
from benchmarks.real_apps.verdicts import RunResult, Verdict
from benchmarks.real_apps.workflows import WORKFLOWS
from benchmarks.real_apps.workspace import ChoreError, KeepMode, open_workspace

REPLAY_FUNCTIONS = {
    "chores": modes.replay_single_runs,
    "rows": modes.replay_rows,
    "faults": modes.replay_with_faults,
}
DEFAULT_ROW_COUNTS = {"rows": 500, "faults": 100}
RUNS_PER_CHORE = 2


def serve_applications(chores_by_app, directory):
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        for app_name, chores in chores_by_app.items():
            (directory / app_name).mkdir()
            server = stack.enter_context(LAUNCHERS[app_name](directory / app_name))
            for owner in (APPLICATIONS[app_name], *chores):
                owner.seed_data(server)
            print(f"{app_name}: {server.url} (user {USERNAME}, password {PASSWORD})", flush=True)
        threading.Event().wait()


def run_chore(workspace, chore, chore_index, run_count, options):
    try:
        if options.mode == "record":
            workspace.record_chore(chore)
            return [RunResult(chore.name, Verdict.RIGHT)]
        kept = workspace.keep_chore(chore)
        return list(REPLAY_FUNCTIONS[options.mode](workspace, kept, run_count, chore_index))
    except ChoreError as error:
        return [RunResult(chore.name, Verdict.STOPPED, str(error))] * run_count


def run_application(app_name, run_counts, directory, options):
    """Runs in a process of its own. `run_counts` has the number of runs by chore name."""
    application, all_results = APPLICATIONS[app_name], []
    open_proxy = partial(FaultProxy, application) if options.mode == "faults" else None
    with open_workspace(application, directory / app_name, open_proxy) as workspace:
        workspace.keep_mode = options.keep
        for chore_index, chore in enumerate(CHORES[app_name]):
            if run_count := run_counts.get(chore.name):
                results = run_chore(workspace, chore, chore_index, run_count, options)
                all_results += results
                print_results(results)
    return all_results


def run_workflow(workflow, directory, options):
    with open_workspace(workflow.application, directory / workflow.name) as workspace:
        workspace.keep_mode = options.keep
        workspace.set_signed_in(True)
        try:
            result = RunResult(workflow.name, *workflow.run(workspace, workflow.name))
        except ChoreError as error:
            result = RunResult(workflow.name, Verdict.STOPPED, str(error))
    print_results([result])
    return [result]


def print_results(results):
    """Prints the counts of one chore, and each distinct failure."""
    failures = dict.fromkeys(
        f"{result.verdict} {result.condition and f'[{result.condition}] '}{result.detail}"
        for result in results
        if result.verdict is not Verdict.RIGHT
    )
    print("\n    ".join([f"{results[0].chore}: {format_counts(results)}", *failures]), flush=True)


def format_counts(results):
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict])


def print_summary(results):
    chore_names = {result.chore for result in results}
    failed_names = {result.chore for result in results if result.verdict is not Verdict.RIGHT}
    print(f"\nEvery run was right for {len(chore_names - failed_names)} of {len(chore_names)} chores.")
    for condition in sorted({result.condition for result in results} - {""}):
        print(f"{condition}: {format_counts(result for result in results if result.condition == condition)}")
    print(f"Total: {format_counts(results)}")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["serve", "approvals", "record", *REPLAY_FUNCTIONS, "workflows"])
    names = [*CHORES, *(chore.name for chores in (*CHORES.values(), WORKFLOWS) for chore in chores)]
    parser.add_argument("--only", nargs="+", choices=names, metavar="NAME", help="applications or chores")
    parser.add_argument(
        "--held-out", action="store_true", help="use the held-out chores instead of the others"
    )
    parser.add_argument(
        "--keep", type=KeepMode, choices=KeepMode, default=KeepMode.RULES, help="how a task is kept"
    )
    parser.add_argument("--rows", type=int, help="the number of runs, divided among the chores")
    parser.add_argument("--jobs", type=int, default=len(CHORES), help="applications that run at once")
    parser.add_argument(
        "--directory", type=Path, help="a new directory that keeps the routines and databases"
    )
    return parser.parse_args()


def select_chores(options):
    return {
        app_name: selected_chores
        for app_name, chores in CHORES.items()
        if (
            selected_chores := [
                chore
                for chore in chores
                if chore.is_held_out == options.held_out
                and (not options.only or {app_name, chore.name} & set(options.only))
            ]
        )
    }


def run_mode(options, directory):
    if options.mode == "workflows":
        workflows = [workflow for workflow in WORKFLOWS if not options.only or workflow.name in options.only]
        return run_in_processes(
            partial(run_workflow, directory=directory, options=options), workflows, options
        )
    if not (chores_by_app := select_chores(options)):
        sys.exit("--only and --held-out select no chore")
    if options.mode == "serve":
        serve_applications(chores_by_app, directory)
        return True
    if options.mode == "approvals":
        return not sum(map(run_app_scenarios, chores_by_app))
    chore_names = [chore.name for chores in chores_by_app.values() for chore in chores]
    row_count = options.rows or DEFAULT_ROW_COUNTS.get(options.mode, RUNS_PER_CHORE * len(chore_names))
    if row_count > (max_row_count := (VALUE_COUNT - 1) * len(chore_names)):
        sys.exit(f"--rows is {row_count}, but the selected chores have values for {max_row_count} rows")
    run_counts = Counter(itertools.islice(itertools.cycle(chore_names), row_count))
    run = partial(run_application, run_counts=run_counts, directory=directory, options=options)
    return run_in_processes(run, chores_by_app, options)


def run_in_processes(run, arguments, options):
    """Returns True if there was no failure. A run that stops at an injected fault is not a failure."""
    with ProcessPoolExecutor(options.jobs) as executor:
        results = list(itertools.chain.from_iterable(executor.map(run, arguments)))
    print_summary(results)
    return bool(results) and all(
        result.verdict is Verdict.RIGHT or (result.verdict is Verdict.STOPPED and result.condition in Fault)
        for result in results
    )


def main():
    options = parse_options()
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"  # the password stays in memory
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.directory or Path(temporary_directory)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if run_mode(options, directory) else 1)
