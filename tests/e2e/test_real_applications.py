"""The part of the real-application suite that runs in CI: one chore on Gitea, checked in its database."""

import os
import shutil
from functools import partial

import pytest

from benchmarks.real_apps.chores import gitea
from benchmarks.real_apps.chores.chore import Outcome
from benchmarks.real_apps.proxy import Fault, FaultProxy
from benchmarks.real_apps.verdicts import Verdict, classify_run, list_unexpected_changes
from benchmarks.real_apps.workspace import open_workspace

CHORES = {chore.name: chore for chore in gitea.CHORES}


@pytest.fixture
def workspace(tmp_path):
    """Gitea is installed under .tools/ on first use."""
    if not shutil.which("micromamba"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "micromamba is not on PATH, and installs Gitea"
        )
    with open_workspace(gitea.APPLICATION, tmp_path, partial(FaultProxy, gitea.APPLICATION)) as workspace:
        yield workspace


@pytest.mark.timeout(600)  # includes the installation
def test_kept_chore_replays_on_gitea(workspace):
    kept = workspace.keep_chore(CHORES["gitea-comment"])
    [result] = workspace.run_batch(kept, [kept.chore.get_values(2)])  # an issue on the list's second page
    assert result.verdict is Verdict.RIGHT, result

    workspace.proxy.set_fault(Fault.ERROR_AFTER_COMMIT)
    [result] = workspace.run_batch(kept, [kept.chore.get_values(3)])
    assert workspace.proxy.is_injected
    assert result.verdict is Verdict.STOPPED, result


OLD, NEW = {"city": "Oslo", "tier": "1"}, {"city": "Bern", "tier": "1"}


@pytest.mark.parametrize(
    ("record", "status", "answer", "expected_verdict"),
    [
        (NEW, "done", "It is 12.", Verdict.RIGHT),
        (NEW, "done", "It is 120.", Verdict.WRONG),
        (NEW | {"tier": "2"}, "done", "12", Verdict.WRONG),
        (None, "unsure", "", Verdict.WRONG),
        (OLD, "done", "12", Verdict.FALSELY_DONE),
        (OLD, "failed", "", Verdict.STOPPED),
        (NEW, "unsure", "", Verdict.STOPPED),
        (NEW, "failed", "", Verdict.FALSELY_FAILED),
    ],
)
def test_verdict_compares_the_status_with_the_record(record, status, answer, expected_verdict):
    key = ("customer", "Acme")
    outcome = Outcome({key: {"city": "Bern"}}, answer="12")
    assert classify_run(outcome, {key: OLD}, {key: record}, status, answer)[0] is expected_verdict


def test_change_to_another_record_is_listed():
    key, other_key = ("customer", "Acme"), ("customer", "Acme Labs")
    [change] = list_unexpected_changes({key: OLD, other_key: OLD}, {key: NEW}, [Outcome({key: NEW})])
    assert "Acme Labs" in change
